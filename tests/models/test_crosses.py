from itertools import combinations

import numpy as np
import pytest

from ceara.models.selection import gametes
from ceara.models.selection.crosses import (
    choose_crosses,
    donor_shares,
    possible_crosses,
    predict_crosses,
    selection_intensity,
)
from ceara.models.selection.index import index_coefficients, index_reliability, selection_index
from tests.breeding import Genome


@pytest.mark.parametrize("unphased", [0, 0.4, 1])
def test_gamete_covariance_equals_the_dense_sum(unphased):
    rng = np.random.default_rng(0)
    haplotypes = Genome(1, 700).population(rng, 60, founders=6, generations=2)
    calls = haplotypes.sum(axis=2, dtype=np.int8)
    calls[rng.random(calls.shape) < 0.05] = -1
    parents = np.array([7, 2, 30])
    phase = np.where(rng.random((700, 3)) < unphased, -1, haplotypes[:, parents, 0])
    place, effects = np.sort(rng.uniform(0, 250, 700).round()), rng.normal(size=(700, 2))
    result = gametes.gamete_covariance(calls, phase, parents, effects, place)
    decay = 1 - 2 * gametes.recombination_fraction(place[:, None] - place)
    for column, parent in enumerate(parents):
        signs, known = 2 * phase[:, column] - 1, phase[:, column] >= 0
        guessed = gametes.expected_coupling(calls, slice(None), slice(None))
        products = np.where(np.outer(known, known), np.outer(signs, signs), guessed)
        np.fill_diagonal(products, 1)
        terms = effects * (calls[:, [parent]] == 1)
        np.testing.assert_allclose(result[column], terms.T @ (products * decay) @ terms / 4, atol=2e-3)


def test_expected_coupling_matches_the_true_phases():
    rng = np.random.default_rng(1)
    kinds = np.array([[1, 1], [1, 0], [0, 1], [0, 0]], np.int8)
    haplotypes = kinds[rng.choice(4, (20_000, 2), p=[0.3, 0.1, 0.2, 0.4])].transpose(2, 0, 1)
    calls = haplotypes.sum(axis=2)
    signs = (haplotypes[:, :, 0] - haplotypes[:, :, 1])[:, (calls == 1).all(axis=0)]
    expected = gametes.expected_coupling(calls, slice(0, 1), slice(1, 2))
    assert expected[0, 0] == pytest.approx(np.mean(signs[0] * signs[1]), abs=0.03)


def test_sampling_dense_unphased_markers_keeps_the_variance(monkeypatch):
    rng = np.random.default_rng(2)
    genome = Genome(1, 1200)
    haplotypes = genome.population(rng, 80, founders=2)
    effects = (haplotypes[:, 0, :1] - haplotypes[:, 0, 1:]).astype(float)
    whole = genome.gamete_covariances(haplotypes, np.arange(20), effects, phased=False)
    monkeypatch.setattr(gametes, "_PAIRED_MARKERS", 400)
    sampled = genome.gamete_covariances(haplotypes, np.arange(20), effects, phased=False)
    assert sampled.mean() == pytest.approx(whole.mean(), rel=0.25)


def test_predicted_variances_match_simulated_progeny():
    rng = np.random.default_rng(3)
    genome = Genome(10, 60)
    haplotypes = genome.population(rng, 200, founders=20, generations=2)
    effects = rng.normal(size=(genome.markers, 2)) * (rng.random((genome.markers, 1)) < 0.2)
    weights, female, male = np.array([2.0, -1.0]), np.arange(40), np.arange(40, 80)
    values = haplotypes.sum(axis=2).T @ effects
    progeny = np.array(
        [
            genome.cross(rng, haplotypes, np.full(3000, one), np.full(3000, other)).sum(axis=2).T
            @ (effects @ weights)
            for one, other in zip(female, male, strict=True)
        ]
    )
    for phased in (False, True):
        covariances = genome.gamete_covariances(haplotypes, np.arange(80), effects, phased)
        predicted = predict_crosses(female, male, values, covariances, weights, selection_intensity(0.05))
        correlation = np.corrcoef(predicted.variance, progeny.var(axis=1))[0, 1]
        level = predicted.variance.mean() / progeny.var(axis=1).mean()
        print(f"phased {phased}: correlation {correlation:.3f}, level {level:.3f}")
        assert level == pytest.approx(1, abs=0.02 if phased else 0.15)
    assert correlation >= 0.95
    np.testing.assert_allclose(predicted.mean, progeny.mean(axis=1), atol=1.5)
    best = np.sort(progeny, axis=1)[:, -150:].mean(axis=1)
    assert np.mean(predicted.usefulness - best) == pytest.approx(0, abs=0.05 * progeny.std(axis=1).mean())


@pytest.mark.parametrize("seed", range(12))
def test_the_plan_equals_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    female, male = possible_crosses(rng.random(6) < 0.8, rng.random(6) < 0.8, selfs=seed % 2 == 1)
    merit, caps = rng.normal(size=len(female)), rng.integers(0, 3, 6)

    def allowed(plan):
        return (np.bincount(np.append(female[plan], male[plan]), minlength=6) <= caps).all()

    plans = [list(plan) for size in range(4) for plan in combinations(range(len(female)), size)]
    best = max((len(plan), merit[plan].sum()) for plan in plans if allowed(plan))
    chosen = choose_crosses(female, male, merit, count=3, max_uses=caps)
    assert allowed(chosen)
    assert (len(chosen), merit[chosen].sum()) == pytest.approx(best)


def test_a_male_sterile_parent_is_only_ever_the_female():
    female, male = possible_crosses(np.array([True, True, True]), np.array([True, False, False]))
    assert list(zip(female, male, strict=True)) == [(1, 0), (2, 0)]


def test_donor_shares_follow_mendel_along_the_region():
    copies = np.array([[1, 1], [1, 1], [2, 2], [1, 0], [0, 1]])
    homozygous, carriers = donor_shares(
        np.array([0, 0, 3, 0]), np.array([1, 2, 4, 3]), copies, np.array([3, 1])
    )
    np.testing.assert_allclose(homozygous, [0.25, 0.5, 0, 0.25 * 0.75])
    np.testing.assert_allclose(carriers, [0.75, 1, 0.5, 0.75 * 0.75 + 0.5 * 0.25])


def test_index_reliability_is_the_squared_accuracy_of_the_index():
    rng = np.random.default_rng(4)
    spread, reliability, weights = np.array([3.0, 0.5]), np.array([0.8, 0.2]), np.array([1.0, -8.0])
    values = rng.normal(size=(20_000, 2)) * spread * np.sqrt(reliability)
    truth = values + rng.normal(size=values.shape) * spread * np.sqrt(1 - reliability)
    accuracy = np.corrcoef(selection_index(values, weights), truth @ weights)[0, 1]
    result = index_reliability(values, np.broadcast_to(reliability, values.shape), weights)
    assert result[0] == pytest.approx(accuracy**2, abs=0.02)
    np.testing.assert_allclose(
        (values * index_coefficients(values, weights, standardize=True)).std(0), [1, 8]
    )


def five_cycles(seed, planned):
    """Gain in founder SDs and loss of heterozygosity, with 20 crosses of 15 progeny a cycle."""
    rng = np.random.default_rng(seed)
    genome = Genome(10, 60)
    haplotypes = founders = genome.population(rng, 300)
    effects = rng.normal(size=(genome.markers, 1)) * (rng.random((genome.markers, 1)) < 0.3)
    for _ in range(5):
        calls = haplotypes.sum(axis=2).T
        values = calls @ effects
        top = np.argsort(-values[:, 0])[:60]
        if planned:
            p = calls.mean(axis=0) / 2
            coancestry = (calls[top] - 2 * p) @ (calls[top] - 2 * p).T / (4 * p @ (1 - p))
            female, male = np.nonzero(np.triu(coancestry <= 0.0625, 1))
            covariances = genome.gamete_covariances(haplotypes, top, effects)
            merit = predict_crosses(female, male, values[top], covariances, np.ones(1), 2.06).usefulness
            chosen = choose_crosses(female, male, merit, count=20, max_uses=np.full(60, 4))
        else:  # The top ten: the fewest parents that the plan's cap allows, so no weaker a rival.
            female, male = np.triu_indices(10, 1)
            chosen = rng.choice(len(female), 20, replace=False)
        haplotypes = genome.cross(
            rng, haplotypes, *np.repeat(top[[female[chosen], male[chosen]]], 15, axis=1)
        )
    before, after = founders.sum(axis=2), haplotypes.sum(axis=2)
    gain = ((after.T @ effects).mean() - (before.T @ effects).mean()) / (before.T @ effects).std()
    return gain, 1 - (after == 1).mean() / (before == 1).mean()


def test_the_plan_gains_as_much_as_random_crosses_of_the_best_with_less_inbreeding():
    plan, rival = (np.mean([five_cycles(seed, way) for seed in range(20)], axis=0) for way in (True, False))
    print(f"gain and inbreeding: plan {plan}, random {rival}")
    assert plan[0] >= rival[0]
    assert plan[1] < rival[1]
