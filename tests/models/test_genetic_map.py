import numpy as np
import pandas as pd
import pytest

from ceara.models.genetic_map import GeneticMap, monotone_map


def test_a_noisy_map_becomes_the_least_squares_monotone_one():
    cm = 1 + np.arange(30) / 5 + np.random.default_rng(0).normal(0, 0.4, 30)
    minimax = [max(min(cm[a : b + 1].mean() for b in range(i, 30)) for a in range(i + 1)) for i in range(30)]
    np.testing.assert_allclose(monotone_map("1", np.arange(30) + 1, cm).cm, minimax)


@pytest.mark.parametrize("cm", [[0, 30.0], [0, 25, 60, 61, 130.0], np.arange(40.0) ** 2])
def test_a_sound_map_is_unchanged_however_coarse(cm):
    mended = monotone_map("1", np.arange(len(cm)) + 1, cm)
    assert mended.cm.tolist() == list(cm) and (mended.misplaced, mended.adjusted) == (0, 0)


@pytest.mark.parametrize(("row", "value"), [(0, 90), (20, 90), (99, 1)])
def test_a_misplaced_marker_does_not_drag_its_neighbours(row, value):
    cm = np.arange(100.0)
    cm[row] = value
    mended = monotone_map("1", np.arange(100), cm)
    assert mended.misplaced == 1 and (mended.cm == mended.pos).all()


def test_a_linkage_group_against_the_assembly_is_turned_round():
    mended = monotone_map("1", [10, 20, 30], [9.0, 6.0, 0.0])
    assert mended.reversed and mended.cm.tolist() == [0, 3, 9]


def test_interpolation_windows_and_suppression_by_hand():
    anchors = {
        "chrom": "Chromosome01",
        "pos": [1_000_000, 2_000_000, 4_000_000, 4_500_000],
        "cm": [3, 7, 8, 10],
    }
    genetic_map = GeneticMap.from_markers(pd.DataFrame(anchors))
    np.testing.assert_allclose(genetic_map.centimorgans("1", [500_000, 3_000_000, 5_500_000]), [2, 7.5, 12])
    assert genetic_map.centimorgans("chr2", [1_000_000]) == pytest.approx([2]) and not genetic_map.covers("2")
    np.testing.assert_allclose(genetic_map.windows()["cm_per_mb"].iloc[-4:], [4, 0.5, 0.5, 4])
    regions = pd.DataFrame(
        {"region": ["cold", "off"], "chrom": ["1", "9"], "start": 2_000_001, "end": 4_000_000}
    )
    assert genetic_map.suppression(regions).to_numpy().tolist() == [["cold", 1.0, 0.5, 4.0, 0.875]]
