import pandas as pd

from ceara.conf.settings import Settings
from ceara.report.page import Chart, Facts
from ceara.report.sections.names import sections
from tests.support import report_results


def test_a_conflict_reaches_the_opening_page():
    pairs = [("K", "k1", "k2", 500, 0.45, 0.2, "conflict"), ("A", "a1", "a2", 500, 0.02, 0.2, "same")]
    tables = {
        "names": pd.DataFrame({"source": "plots", "clone": ["A", "K", "Z"]}),
        "clones": pd.DataFrame({"clone": ["A", "k1"]}),
        "repeated_samples": pd.DataFrame(
            pairs, columns=["clone", "sample_a", "sample_b", "markers", "difference", "tolerance", "verdict"]
        ),
    }
    (section,) = sections(report_results(tables, Settings()))
    assert section.parts[0] == Facts(
        {"Clones with genotypes": 2, "Clones with plots or values": 3, "Clones with both": 1}
    )
    assert len(section.findings) == 1 and "samples of K do not agree" in section.findings[0]
    assert any(isinstance(part, Chart) for part in section.parts)
    assert sections(report_results({})) == []
