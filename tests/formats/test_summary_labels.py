import pytest

from ceara.formats.tables import is_summary_label


@pytest.mark.parametrize(
    "label",
    [
        *("Total", "TOTAL:", "Sub-total", "Grand Mean", "GrandMean", "Mean of checks", "Std. Dev.", "S.E.M."),
        *("C.V. (%)", "CV%", "LSD 5%", "LSD0.05", "LSD (p<0.05)", "Écart-type", "Moyenne générale"),
        *("Média geral", "Desvio-padrão", "Desviación estándar", "Promedio", "Mittelwert", "平均", "ค่าเฉลี่ย"),
    ],
)
def test_statistics_are_recognised(label):
    assert is_summary_label(label)


@pytest.mark.parametrize(
    "label", ["", "SD 12", "CV-1", "SE05", "Total Red", "Maxima", "Check", "TME419", "5%"]
)
def test_names_are_not(label):
    assert not is_summary_label(label)
