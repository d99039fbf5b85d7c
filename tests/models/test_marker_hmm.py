from itertools import product

import numpy as np
import pytest
from scipy.linalg import expm

from benchmarks.known_segments import KnownSegments, copies_on_grid
from ceara.genome.places import chromosome_of, places_at, position_of
from ceara.models.ancestry.ends import _median_changes, sharpen_ends
from ceara.models.ancestry.hmm_fitting import fit_marker_hmm
from ceara.models.ancestry.kernels import encode_dosages
from ceara.models.ancestry.marker_hmm import Chain, HmmOptions, Loci, MarkerHmm, MarkerPriors
from ceara.models.ancestry.segments import PLACE_COLUMNS, call_segments, segments_from_posterior


def strict_markers(pos):
    pos = np.asarray(pos)
    return MarkerPriors(pos, pos / 1e6, np.ones(len(pos), bool), np.ones(len(pos)))


def fit_and_call(dosages, markers, length, **options):
    codes = encode_dosages(np.asarray(dosages, np.float32))
    model = fit_marker_hmm(codes, markers, HmmOptions(**options))
    return model, call_segments(model, codes, (1, length))


def test_the_posterior_equals_a_sum_over_every_path():
    rng = np.random.default_rng(0)
    pos = np.array([1, 4, 5, 9, 20]) * 100_000
    donor, recipient = np.array([1, 0.4, 0.9, 0.7, 0.99]), np.array([0, 0.02, 0.1, 0, 0.01])
    errors = np.array([[0.9, 0.07, 0.03], [0.1, 0.8, 0.1], [0.01, 0.04, 0.95]])
    loci, chain = Loci.group(strict_markers(pos), 1000), Chain.outbred(0.2, 0.8)
    model = MarkerHmm(loci, chain, errors[None], donor, recipient, np.ones(5))
    dosages = rng.choice([0, 1, 2, 0.3, 1.75, np.nan], (5, 6))
    rates = chain.flux[0] / chain.stationary[0, :, None]
    steps = [expm((rates - np.diag(rates.sum(axis=1))) * gap) for gap in np.diff(loci.cm)]

    def emission(marker, copies, dosage):
        if np.isnan(dosage):
            return 1.0
        first, second = [donor[marker]] * copies + [recipient[marker]] * (2 - copies)
        calls = np.convolve([1 - first, first], [1 - second, second]) @ errors
        return np.interp(dosage, [0, 1, 2], calls)

    expected = np.zeros((5, 3, 6))
    for clone, path in product(range(6), product(range(3), repeat=5)):
        chance = chain.stationary[0, path[0]] * np.prod([steps[i][path[i], path[i + 1]] for i in range(4)])
        chance *= np.prod([emission(i, path[i], dosages[i, clone]) for i in range(5)])
        expected[np.arange(5), path, clone] += chance
    (found,) = model.posteriors(encode_dosages(dosages))
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-10)


@pytest.mark.parametrize(("divergence", "share"), [(0.05, 0.07), (0.17, 0.07), (0.17, 0.15), (0.3, 0.2)])
def test_at_gbs_density_at_most_three_bases_in_a_thousand_are_miscalled(divergence, share):
    wrong = KnownSegments.simulate(divergence=divergence, donor_share=share, clones=100, seed=1).miscalled()
    assert wrong["segments"] <= 0.003
    assert wrong["segments"] < wrong["strict_windows"] < wrong["windows"]


@pytest.mark.parametrize(("spacing", "share"), [(16_000, 0.07), (64_000, 0.07), (64_000, 0.25)])
def test_sparse_markers_still_beat_strict_windows(spacing, share):
    wrong = KnownSegments.simulate(spacing=spacing, donor_share=share, seed=2).miscalled()
    assert wrong["segments"] < wrong["strict_windows"]


def test_the_bounds_of_the_ends_hold_the_true_ends():
    bench = KnownSegments.simulate(clones=100, seed=3)
    _, segments = fit_and_call(bench.calls, bench.markers, bench.length)
    inner = segments[segments["start_low"] > 1]
    change = np.diff(bench.truth, axis=0) != 0
    held = [
        change[slice(*np.searchsorted(bench.grid, [row.start_low - 5000, row.start_high])), row.clone].any()
        for row in inner.itertuples()
    ]
    assert len(held) > 100 and np.mean(held) > 0.95
    assert (inner["start_high"] - inner["start_low"]).median() < 100_000
    assert (segments[["start_low", "start", "start_high"]].diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)
    assert (segments[["end_low", "end", "end_high"]].diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)


def test_false_markers_and_undercalled_heterozygotes_are_learnt():
    rng = np.random.default_rng(4)
    bench = KnownSegments.simulate(error=0.0, donor_share=0.1, length=15_000_000, seed=4)
    calls = bench.calls.copy()
    false = np.zeros(len(calls), bool)
    false[rng.choice(len(calls), 100, replace=False)] = True
    calls[false] = rng.binomial(2, 0.35, (false.sum(), calls.shape[1]))
    false[500:504] = True
    calls[500:504] = rng.binomial(2, 0.4, calls.shape[1])  # a cluster in perfect LD
    shallow = (calls == 1) & (rng.random(calls.shape) < 0.25)
    calls[shallow] = 2 * rng.integers(0, 2, shallow.sum())
    model, segments = fit_and_call(calls, bench.markers, bench.length)
    assert model.reliability[false].max() < 0.1
    assert np.mean(model.reliability[~false] > 0.9) > 0.95
    assert 1 - model.errors[0, 1, 1] == pytest.approx(0.25, abs=0.04)
    assert (copies_on_grid(segments, bench.grid, 200) != bench.truth).mean() < 0.006


@pytest.mark.parametrize("copies", [0, 1, 2])
@pytest.mark.parametrize("clones", [1, 30])
def test_a_population_of_one_kind_is_called_as_it_is(copies, clones):
    markers = strict_markers(np.arange(1, 101) * 20_000)
    _, segments = fit_and_call(np.full((100, clones), copies), markers, 2_100_000)
    expected = [[clone, 1, 2_100_000, copies] for clone in range(clones)] if copies else []
    assert segments[["clone", "start", "end", "copies"]].to_numpy().tolist() == expected


def test_a_clone_without_calls_gets_no_segment_even_among_hybrids():
    dosages = np.ones((100, 60))
    dosages[:, 7] = np.nan
    _, segments = fit_and_call(dosages, strict_markers(np.arange(1, 101) * 20_000), 2_100_000)
    assert set(range(60)) - set(segments["clone"]) == {7}


@pytest.mark.parametrize("seed", range(25))
def test_any_small_input_gives_ordered_segments_inside_the_chromosome(seed):
    rng = np.random.default_rng(seed)
    count, clones = rng.integers(1, 40), rng.integers(1, 15)
    pos = np.sort(rng.integers(1, 10 ** rng.integers(1, 9), count))
    dosages = np.repeat(rng.choice([0, 1, 2, np.nan], (count, clones)), 8, axis=0)[:count]
    known = rng.choice([np.nan, 0, 0.5, 1], count)
    markers = MarkerPriors(pos, np.sort(rng.choice([0.0, 50.0], count)), rng.random(count) < 0.7, known)
    model, segments = fit_and_call(dosages, markers, pos[-1], locus_span=rng.choice([1, 1000]))
    assert np.isfinite(model.reliability).all()
    assert ((segments["start"] >= 1) & (segments["start"] <= segments["end"])).all()
    assert (segments["end"] <= pos[-1]).all() and segments["probability"].between(1 / 3, 1 + 1e-9).all()
    assert not (segments["start"] <= segments.groupby("clone")["end"].shift()).any()


def test_learning_on_a_sample_of_clones_serves_them_all():
    bench = KnownSegments.simulate(clones=400, length=10_000_000, seed=5)
    _, segments = fit_and_call(bench.calls, bench.markers, bench.length, training_clones=50)
    assert (copies_on_grid(segments, bench.grid, 400) != bench.truth).mean() < 0.003


def test_scaffolds_fitted_together_get_the_very_numbers_that_they_get_alone():
    bench = KnownSegments.simulate(clones=60, length=12_000_000, donor_share=0.15, seed=2)
    codes, sizes = encode_dosages(bench.calls.astype(np.float32)), [1, 2, 3, 5, 8, 21, 60, 4, 200, 1]
    numbers = np.arange(len(sizes)).repeat(sizes)

    def painted(rows, chromosomes):
        pos, *others = (values[rows] for values in vars(bench.markers).values())
        model = fit_marker_hmm(codes[rows], MarkerPriors(places_at(chromosomes, pos), *others), HmmOptions())
        extents = places_at(np.unique(chromosomes)[:, None], [1, bench.length])
        return model, call_segments(model, codes[rows], extents)

    together, segments = painted(np.arange(len(numbers)), numbers)
    assert chromosome_of(segments["start"].to_numpy()).std() > 0
    for number in range(len(sizes)):
        rows = np.flatnonzero(numbers == number)
        alone, own = painted(rows, 0 * rows)
        assert np.array_equal(alone.reliability, together.reliability[rows])
        assert np.array_equal(alone.errors[0], together.errors[number])
        found = segments[chromosome_of(segments["start"].to_numpy()) == number]
        found = found.assign(**{name: position_of(found[name]) for name in PLACE_COLUMNS})
        assert np.array_equal(own, found)


def test_a_segment_neither_reaches_far_into_a_gap_nor_bridges_a_vast_one():
    pos = np.r_[np.arange(1, 11) * 10_000, 30_000_000 + np.arange(10) * 10_000]
    posterior = np.zeros((20, 3, 2))
    posterior[:, 1, 0] = posterior[:10, 1, 1] = posterior[10:, 0, 1] = 1
    found = segments_from_posterior(posterior, pos, pos / 1e6, (1, 30_200_000), np.ones(20))
    spans = [[0, 1, 600_000], [0, 29_500_000, 30_200_000], [1, 1, 600_000]]
    assert found[["clone", "start", "end"]].to_numpy().tolist() == spans
    assert found["end_high"].iloc[2] == 29_999_999


def test_ordinary_snps_sharpen_the_ends_and_keep_every_segment():
    bench = KnownSegments.simulate(divergence=0.05, donor_share=0.15, clones=100, length=15_000_000, seed=6)
    model, rough = fit_and_call(bench.calls, bench.markers, bench.length)
    dosages = np.where(
        np.random.default_rng(0).random(bench.site_calls.shape) < 0.05, np.nan, bench.site_calls
    )
    sharp = sharpen_ends(
        rough, model, bench.pos, encode_dosages(dosages), bench.diagnostic, (1, bench.length)
    )
    before, after = (
        (copies_on_grid(found, bench.grid, 100) != bench.truth).mean() for found in (rough, sharp)
    )
    assert after < 0.7 * before
    assert sharp["start"].between(sharp["start_low"], sharp["start_high"]).all()
    assert sharp["end"].between(sharp["end_low"], sharp["end_high"]).all()
    assert (sharp["start"] <= sharp["end"]).all()
    gaps = [found["start"] - found.groupby("clone")["end"].shift() for found in (rough, sharp)]
    assert not (gaps[1] < 1).any() and (gaps[1][gaps[0] == 1] == 1).all()


def test_an_end_moves_to_the_median_of_a_base_by_base_posterior():
    rng = np.random.default_rng(7)
    pos, dosages = np.sort(rng.integers(1, 300, 12)), rng.choice([0, 0.4, 1, 1.5, 2, np.nan], (12, 20))
    table = rng.uniform(0.05, 1, (12, 3, 3))
    changes = np.c_[
        np.arange(20), rng.integers(0, 3, (20, 2)), rng.integers(0, 150, 20), rng.integers(150, 320, 20)
    ]
    expected = []
    for clone, before, after, low, high in changes:
        seen = [
            [np.interp(dosages[j, clone], range(3), table[j, k]) for j in range(12)] for k in (before, after)
        ]
        chances = np.cumsum([np.nanprod(np.where(pos <= last, *seen)) for last in range(low, high + 1)])
        expected.append(low + np.searchsorted(chances, chances[-1] / 2))
    np.testing.assert_allclose(
        _median_changes(changes, pos, encode_dosages(dosages), table), expected, atol=1
    )


@pytest.mark.parametrize(("frequency", "false_share"), [(0.5, 0), (0.8, 0), (0.8, 0.2)])
def test_a_short_common_segment_is_not_taken_for_false_markers(frequency, false_share):
    rng = np.random.default_rng(8)
    pos, copies = np.sort(rng.integers(1, 30_000_000, 300)), rng.binomial(2, frequency, 200)
    inside, false = np.abs(pos - 15_000_000) < 1_000_000, rng.random(300) < false_share
    calls = np.outer(inside, copies)
    calls += rng.binomial(2 - calls, 0.3 * false[:, None])
    wrong = rng.random(calls.shape) < 0.03
    calls[wrong] = (calls[wrong] + rng.integers(1, 3, wrong.sum())) % 3
    model, segments = fit_and_call(calls, strict_markers(pos), 30_000_000)
    assert model.useful[inside & ~false].mean() > 0.9 and not model.useful[false].any()
    called = copies_on_grid(segments, np.array([10, 15, 20]) * 1_000_000, 200)
    assert np.mean(called == np.outer([0, 1, 0], copies), axis=1).min() > 0.98


def test_a_block_of_linked_markers_among_false_ones_is_no_segment():
    rng = np.random.default_rng(9)
    calls = rng.binomial(2, rng.uniform(0.15, 0.6, (70, 1)), (70, 200))
    calls[30:42] = rng.binomial(2, 0.55, 200)
    assert fit_and_call(calls, strict_markers(np.arange(1, 71) * 400_000), 30_000_000)[1].empty


def test_segments_come_near_the_best_possible_where_ends_are_many():
    bench = KnownSegments.simulate(divergence=0.1, donor_share=0.25, clones=100, length=15_000_000, seed=1)
    best = bench.miscalled_knowing_the_model()
    assert best < bench.miscalled()["segments"] < 1.3 * best
