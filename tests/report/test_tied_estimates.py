"""Estimates that tie are told in the same words, whichever way their last digits fall."""

import pandas as pd
import pytest

from ceara.report.sections.trials import _partition_finding
from ceara.report.sections.trials_trend import _least_alike

pytestmark = pytest.mark.parametrize("noise", [-1e-9, 0, 1e-9])


def test_every_pair_of_locations_with_the_lowest_correlation_is_named(noise):
    correlations = pd.DataFrame(
        [
            ("YIELD", "Plain", "Forest", 16, 0.4307 + noise),
            ("YIELD", "Plain", "Coast", 4, 0.1),
            ("YIELD", "Forest", "Coast", 16, 0.4307),
            ("DM", "Plain", "Forest", 16, 0.45),
        ],
        columns=["trait", "location_a", "location_b", "clones", "correlation"],
    )
    assert _least_alike(correlations, {"YIELD": "yield", "DM": "dry matter"}) == [
        "The lowest genetic correlation between locations is 0.43: for yield at Plain and Forest, which share "
        "16 clones. It is as low for yield at Forest and Coast."
    ]
    assert _least_alike(correlations[correlations["clones"] < 10], {}) == []


def test_equal_donor_shares_keep_the_order_of_the_traits(noise):
    split = pd.DataFrame({"name": ["A", "B", "C"], "donor_share": [0.5, 1 + noise, 1], "partition_p": 0.01})
    assert "100% for B, 100% for C, 50% for A" in _partition_finding(split)
