import numpy as np
import pytest

from ceara.models.selection.assays import kasp_sequence, tracking_errors, worst_family
from ceara.models.selection.recombinants import (
    Profile,
    donor_burden,
    donor_span,
    overlap_counts,
    progeny_to_screen,
)


def profile(*segments, min_length=10):
    return Profile.of_segments(*np.array(segments).T, (101, 200), min_length)


def test_a_profile_shows_breaks_but_not_noise_or_ragged_edges():
    assert profile((104, 150, 1), (151, 153, 2), (154, 160, 1), (163, 300, 1)).breakpoints.tolist() == []
    broken = profile((50, 140, 2), (141, 197, 1))
    assert (broken.breakpoints.tolist(), broken.intact_copies) == ([141], 1)
    assert (broken.kept, broken.donor_length) == ((101, 140), 140)
    assert broken.keeps(np.array([90, 140, 141, 250])).tolist() == [True, True, False, False]


def test_a_breakpoint_that_may_lie_outside_the_region_does_not_count():
    broken = profile((120, 180, 1))
    for lows, highs, kept in (
        ([110, 175], [125, 190], [120, 181]),
        ([90, 175], [125, 190], [181]),
        ([110, 175], [125, 200], [120]),
        ([90, 175], [125, 230], []),
    ):
        sure = broken.sure_of(np.array(lows), np.array(highs))
        assert sure.breakpoints.tolist() == kept
        assert sure.copies.max() == 1


@pytest.mark.parametrize("seed", range(10))
def test_a_profile_equals_painting_every_base(seed):
    rng = np.random.default_rng(seed)
    edges = np.sort(rng.choice(np.arange(80, 220), 8, replace=False))
    segments = [(a, b - 1, rng.integers(3)) for a, b in zip(edges, edges[1:], strict=False)]
    painted = np.zeros(300, int)
    for start, end, copies in segments:
        painted[start : end + 1] = copies
    exact = profile(*segments, min_length=1)
    assert np.repeat(exact.copies, np.diff(exact.edges)).tolist() == painted[101:201].tolist()
    assert np.diff(profile(*segments, min_length=15).edges).min() >= 15


def test_a_region_is_trimmed_to_its_haplotype():
    starts, ends = np.array([300] * 20 + [100, 500]), np.array([800] * 22)
    assert donor_span(starts, ends, 1, 2**31 - 1) == (300, 800)
    assert donor_span(starts, ends, 400, 700) == (400, 700)
    assert donor_span(starts, ends, 900, 1000) is None


def test_overlaps_are_counted():
    assert overlap_counts(np.array([1, 5, 3, 20]), np.array([5, 9, 4, 30])).tolist() == [2, 1, 1, 0]


def test_burden_leaves_out_what_is_unknown():
    length, unknown = np.array([0.2, 0.4]), np.full(2, np.nan)
    np.testing.assert_allclose(donor_burden(length, unknown, unknown), length)
    np.testing.assert_allclose(donor_burden(length, unknown, np.array([30.0, 10.0])), [0.6, 0.2])


def test_screening_that_many_progeny_finds_the_crossover():
    rng = np.random.default_rng(0)
    shape = (20_000, progeny_to_screen(10, 0.95))
    wanted = (rng.poisson(0.1, shape) % 2 == 1) & (rng.random(shape) < 0.5)
    assert wanted.any(axis=1).mean() == pytest.approx(0.95, abs=0.006)
    assert progeny_to_screen(0, 0.95) is None


def test_tracking_errors_equal_counting_clone_by_clone():
    rng = np.random.default_rng(1)
    copies = rng.integers(-1, 3, 200)
    calls = np.where(rng.random((8, 200)) < 0.2, rng.integers(-1, 3, (8, 200)), copies)
    calls[::2] = np.where(calls[::2] < 0, -1, 2 - calls[::2])
    result = tracking_errors(calls, copies)
    assert result["tracks_alt"].tolist() == [False, True] * 4
    for row, marker in enumerate(calls):
        used = (marker >= 0) & (copies >= 0)
        count, truth = marker[used] if row % 2 else 2 - marker[used], copies[used]
        expected = {
            "r2": np.corrcoef(count, truth)[0, 1] ** 2,
            "error_rate": np.mean(count != truth),
            "false_positive_rate": np.mean(count[truth == 0] > 0),
            "false_negative_rate": np.mean(count[truth > 0] == 0),
            "call_rate": used.sum() / (copies >= 0).sum(),
        }
        assert {name: result[name][row] for name in expected} == pytest.approx(expected)


def test_the_worst_family_must_be_large_enough_to_judge():
    family = np.repeat([0, 1, 2, -1], [10, 20, 3, 10])
    counts = np.concatenate([[1] + [0] * 9, [1] * 5 + [0] * 15, [1] * 13])
    assert worst_family(counts, np.zeros(43, int), family) == (1, 0.25)
    assert worst_family(counts, np.zeros(43, int), np.full(43, -1))[0] == -1


def test_kasp_sequence_marks_neighbours():
    neighbours = [(-1, "GA", "G"), (1, "C", "T"), (1, "C", "A"), (4, "A", "G"), (6, "G", "GT"), (9, "A", "C")]
    assert kasp_sequence("acgtacg", 3, ("T", "C"), neighbours) == "NHG[T/C]RCN"
