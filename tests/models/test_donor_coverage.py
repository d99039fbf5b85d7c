from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.known_segments import copies_on_grid
from ceara.models.ancestry.coverage import (
    find_regions,
    frequency_track,
    mean_copies,
    region_states,
    track_peak,
)
from ceara.models.ancestry.cycles import load_changes, shortage_p, stratified_trend, summarise_states


def frame(rows):
    return pd.DataFrame(rows, columns=["clone", "start", "end", "copies"])


@pytest.mark.parametrize("seed", range(5))
def test_sums_over_segments_equal_sums_over_bases(seed):
    rng = np.random.default_rng(seed)
    cuts = [np.sort(rng.choice(101, 8, replace=False)) for _ in range(6)]
    segments = frame(
        [
            (clone, cut[i] + 1, cut[i + 1], rng.integers(1, 3))
            for clone, cut in enumerate(cuts)
            for i in (0, 1, 3, 6)
        ]
    )
    bases = copies_on_grid(segments, np.arange(1, 101), 7)
    edges = [5, 6, 30, 31, 90]
    expected = [bases[low:high].mean(axis=0) for low, high in zip(edges, edges[1:], strict=False)]
    np.testing.assert_allclose(mean_copies(segments, 7, edges), np.transpose(expected))
    track = frequency_track(segments, 7, 100)
    np.testing.assert_allclose(np.repeat(track[1], np.diff(track[0])), bases.mean(axis=1) / 2, atol=1e-12)
    peak, height = track_peak(*track, 20, 60)
    assert 20 <= peak <= 60 and bases[peak - 1].mean() / 2 == pytest.approx(height)
    assert height == pytest.approx(bases[19:60].mean(axis=1).max() / 2)
    states = region_states(segments, 7, 20, 60, peak)
    np.testing.assert_allclose(states["homozygosity"], (bases[19:60] == 2).mean(axis=0))
    assert states["peak_copies"].tolist() == bases[peak - 1].tolist()
    assert states["copies"].tolist() == np.median(bases[19:60], axis=0).tolist()


def test_regions_stand_above_the_background_and_are_joined_over_small_gaps():
    tracks = {
        "1": (
            np.array([0, 100, 150, 160, 200, 600, 605, 1000]),
            np.array([0.1, 0.3, 0.1, 0.3, 0.1, 0.9, 0.12]),
        ),
        "2": (np.array([0, 1000]), np.array([0.1])),
    }
    assert find_regions(tracks, 0.05, 0.0, 10) == [("1", 101, 200)]
    assert find_regions(tracks, 0.05, 0.5, 10) == []


@pytest.mark.parametrize("counts", [(10, 10, 0), (5, 12, 3), (0, 9, 0), (8, 0, 8), (7, 0, 0), (1, 5, 14)])
def test_the_shortage_test_counts_the_ways_to_pair_alleles(counts):
    clones, donor = sum(counts), counts[1] + 2 * counts[2]
    ways = sum(
        comb(clones, two) * comb(clones - two, donor - 2 * two) * 2 ** (donor - 2 * two)
        for two in range(counts[2] + 1)
    )
    assert shortage_p(*counts) == pytest.approx(ways / comb(2 * clones, donor))


def test_the_expected_homozygotes_are_the_mean_over_shuffled_alleles():
    copies = np.repeat([0, 1, 2], [5, 9, 1])
    summary = summarise_states(
        pd.DataFrame({"dosage": copies, "homozygosity": copies == 2, "peak_copies": copies})
    )
    shuffled = np.random.default_rng(0).permuted(np.tile(np.arange(30) < 11, (20_000, 1)), axis=1)
    homozygotes = (shuffled[:, ::2] & shuffled[:, 1::2]).sum(axis=1)
    assert summary["expected_homozygotes"] == pytest.approx(homozygotes.mean(), abs=0.03)
    assert summary["shortage_p"] == pytest.approx((homozygotes <= 1).mean(), abs=0.015)


def test_the_trend_matches_permutations_and_ignores_differences_between_generations():
    rng = np.random.default_rng(1)
    generation = np.repeat([0, 1], 150)
    plots = rng.poisson(np.where(generation, 3, 30))
    values = rng.random(300) < np.where(generation, 0.5, 0.1)
    assert stratified_trend(values, plots, np.zeros(300))[1] < 1e-6
    correlation, p = stratified_trend(values, plots, generation)
    ranks = stats.rankdata(plots.reshape(2, 150), axis=1) - 75.5
    shuffled = rng.permuted(np.tile(values.reshape(2, 150), (5000, 1, 1)), axis=2)
    observed = (ranks * values.reshape(2, 150)).sum()
    assert p == pytest.approx((np.abs((ranks * shuffled).sum(axis=(1, 2))) >= abs(observed)).mean(), abs=0.03)
    assert np.sign(correlation) == np.sign(observed)
    assert np.isnan(stratified_trend(np.zeros(300), plots, generation)[1])


def test_load_changes_scale_for_missing_calls_and_match_welch():
    old, new = np.array([10, 12, 9, 14.0]), np.array([15, 13, 19.0])
    loads = pd.DataFrame({"population": ["new"] * 3 + ["old"] * 4, "total": np.r_[new, old], "sites": 100})
    loads.loc[0, ["total", "sites"]] = [7.5, 50]
    changes = load_changes(loads.assign(region="genome", homozygous=0), ["old", "absent", "new"])
    row = changes[changes["measure"] == "total"].iloc[1]
    assert (row["population"], row["previous"]) == ("new", "old")
    assert row["change"] == pytest.approx(new.mean() / old.mean() - 1)
    assert row["p"] == pytest.approx(stats.ttest_ind(new, old, equal_var=False).pvalue)
