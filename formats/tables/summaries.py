"""Words that mark a row or column as a summary of the others, such as a total or a mean."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ceara.formats.tables.cells import plain_words

# English, French, Portuguese, Spanish, German, Italian, Dutch, Indonesian, Swahili, Vietnamese, Turkish,
# Polish, Chinese, Thai and Russian. Accents, letter case and punctuation do not count.
_STATISTICS = """
    total, totals, subtotal, subtotals, sub total, sum, count, mean, means, average, averages, avg, overall,
    median, min, max, minimum, maximum, range, variance, sd, std, stdev, stddev, std dev, st dev,
    standard deviation, se, sem, sed, std err, std error, stderr, standard error, cv, coefficient of variation,
    coeff var, lsd, hsd, msd, mse, least significant difference, heritability, repeatability, p value,
    f value, f test, f pr, f prob, significance, summary, statistics, critical difference, r square,
    r squared,
    totaux, sous total, somme, moyenne, moyennes, moy, mediane, ecart type, erreur type, erreur standard, ppds,
    coefficient de variation, heritabilite,
    totais, soma, media, medias, mediana, minimo, maximo, desvio padrao, erro padrao, dp, dms, variancia,
    coeficiente de variacao, herdabilidade, contagem,
    totales, suma, promedio, promedios, desviacion estandar, desviacion tipica, desv est, error estandar,
    varianza, coeficiente de variacion, heredabilidad, recuento,
    summe, zwischensumme, gesamtsumme, gesamt, insgesamt, ergebnis, gesamtergebnis, mittel, mittelwert,
    gesamtmittel, versuchsmittel, durchschnitt, standardabweichung, stabw, standardfehler, varianz,
    variationskoeffizient, grenzdifferenz, anzahl,
    totale, subtotale, somma, massimo, deviazione standard,
    totaal, subtotaal, eindtotaal, gemiddelde, gemiddeld, standaardafwijking,
    jumlah, rata rata, rerata, rataan, jumla, wastani, tong, tong cong, trung binh,
    ortalama, toplam, srednia, razem,
    合计, 总计, 小计, 平均, 平均值, 均值, 标准差, 变异系数, รวม, เฉลี่ย, ค่าเฉลี่ย, итого, всего, сумма, среднее
"""
# These may stand beside a statistic, as in "Grand mean" and "Média das testemunhas".
_QUALIFIERS = """
    grand, general, generale, geral, global, gran, complessivo, of, the, all, for, at, per, de, des, du, da, do,
    das, dos, del, la, le, les, los, las, der, trial, trials, site, location, experiment, rep, replicate, block,
    plot, plots, check, checks, control, controls, entry, entries, clone, clones, genotype, genotypes, sample,
    samples, marker, markers, row, column, value, values, essai, bloc, temoin, temoins, ensaio, bloco,
    testemunha, testemunhas, ensayo, bloque, testigo, testigos, versuch, p, alpha, tukey, pct, percent
"""
_INITIALS = frozenset({"c v", "s d", "s e", "s e m", "s e d", "l s d", "d p", "d m s", "p p d s"})
_DIGIT = re.compile(r"\d")
_BRACKETS = re.compile(r"\([^)]*\)|\[[^\]]*\]")
# A significance level, as in "LSD 5%" and "LSD0.05". Any other number makes a name, as in "SD 12".
_LEVEL = re.compile(r"(?<![0-9])(0?[.,](05|01|10?)(?![0-9])|(1|5|10) ?%)")
_NUMBERED_GROUP = re.compile(r"\b(rep|replicate|replication|block|bloc|bloco|bloque|trial)[ .]*\d+\b", re.I)
_FOOTNOTE = re.compile(
    r"[*†‡]+ ?\w+\W+\w|(sources?|notes?|nb|n\.b\.|key|legend|remarks?|obs\.?|fonte|fuente|notas?|remarques?|"
    r"l[eé]gend[ea]|leyenda|quelle|anmerkung|hinweis) ?:",
    flags=re.IGNORECASE,
)


def _any_of(listed: str) -> str:
    return "|".join(" ?".join(plain_words(phrase)) for phrase in listed.split(","))


_STATISTIC, _QUALIFIER = _any_of(_STATISTICS), _any_of(_QUALIFIERS)
_SUMMARY = re.compile(rf"(({_QUALIFIER}) )*({_STATISTIC})( ({_QUALIFIER}|{_STATISTIC}))*")
_RUN_TOGETHER = re.compile(rf"(grand|overall|trial|row|column)({_STATISTIC})")


def is_summary_label(label: str) -> bool:
    """Whether a label names a statistic and nothing else, in one of the usual languages.

    "Total", "Grand mean", "C.V. (%)", "LSD 5%", "Écart-type" and "Média geral" do. "SD 12" and "Total Red"
    do not. A clone can still be called "Max", so a caller reports whatever it leaves out.
    """
    if len(label) > 60:
        return False
    if _DIGIT.search(bare := _NUMBERED_GROUP.sub(" ", _LEVEL.sub(" ", _BRACKETS.sub(" ", label)))):
        return False
    text = " ".join(plain_words(bare))
    return bool(_SUMMARY.fullmatch(text) or _RUN_TOGETHER.fullmatch(text) or text in _INITIALS)


def is_footnote(text: str) -> bool:
    """Whether a cell starts as a footnote does: "Source: field book", "* not harvested"."""
    return _FOOTNOTE.match(text) is not None


def is_prose(text: str) -> bool:
    """Whether a cell reads like a remark rather than a name: three words or more, or "NA = not scored"."""
    return is_footnote(text) or " = " in text or len(re.findall(r"(?<!\S)[^\W\d_]{2,}", text)) >= 3


def are_like_others(
    columns: Iterable[np.ndarray], rows: np.ndarray, data: np.ndarray, groups: Sequence[np.ndarray]
) -> bool:
    """Whether the values of ``rows`` lie among those of the rows of ``data``, and are not just their means.

    Both are masks. Each of ``groups`` numbers the rows by a grouping over which a mean may have been taken.
    """
    inside: list[bool] = []
    central: list[bool] = []
    for values in columns:
        others = data & np.isfinite(values)
        if not others.any() or not (span := np.ptp(values[others])):
            continue
        for row in np.flatnonzero(rows & np.isfinite(values)):
            inside.append(values[others].min() - span / 2 <= values[row] <= values[others].max() + span / 2)
            peers = [values[others & (group == group[row])] for group in groups]
            central.append(
                any(abs(values[row] - own.mean()) <= 0.1 * own.std() + 1e-9 for own in peers if len(own))
            )
    return 2 * sum(inside) > len(inside) and not all(central)
