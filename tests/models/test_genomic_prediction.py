import numpy as np
import pytest

from ceara.models.prediction.cross_validation import fit_folds, split_starts
from ceara.models.prediction.folds import join_groups, keep_together, random_folds
from ceara.models.prediction.gblup import fit_gblup
from ceara.models.reml import Term
from tests import mixed_models as obvious

CLONES = 120
FOLDS = np.array_split(np.random.default_rng(0).permutation(CLONES), 4)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(1)
    donor, background = obvious.centred_markers(rng, CLONES, 20), obvious.centred_markers(rng, CLONES, 90)
    weights = rng.uniform(0.4, 3, CLONES)
    values = 3 + donor @ rng.normal(size=20) + background @ rng.normal(size=90)
    values += rng.normal(size=CLONES) / np.sqrt(weights)
    return values, weights, {"donor": donor @ donor.T, "background": background @ background.T}


def test_gblup_and_reliability_match_the_obvious_algebra(study):
    values, weights, kernels = study
    trained = np.arange(5, 80)
    y, w, x = values[trained], weights[trained], np.ones((75, 1))
    fit = fit_gblup(y, w, trained, kernels)
    terms = [Term(name, trained, kernel) for name, kernel in kernels.items()]
    variances, loglik = obvious.maximum(y, x, terms, w)
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    p = obvious.projector(obvious.covariance(terms, variances, w), x)
    donor, background = variances[0] * kernels["donor"], variances[1] * kernels["background"]
    g = donor + background
    np.testing.assert_allclose(fit.parts["donor"], donor[:, trained] @ p @ y, atol=1e-3)
    np.testing.assert_allclose(fit.total, g[:, trained] @ p @ y, atol=1e-3)
    np.testing.assert_allclose(
        fit.reliability, np.diag(g[:, trained] @ p @ g[trained]) / np.diag(g), atol=1e-3
    )


def both_models(values, weights, kernels):
    background = fit_folds(values, weights, [kernels["background"]], FOLDS)
    starts = split_starts(background, 0.2)
    return background, fit_folds(values, weights, list(kernels.values()), FOLDS, starts)


def test_cross_validation_equals_refitting_each_fold_from_scratch(study):
    values, weights, kernels = study
    for fits, used in zip(both_models(*study), ({"background": kernels["background"]}, kernels), strict=True):
        for fold in fits:
            rest = np.setdiff1d(np.arange(CLONES), fold.held_out)
            exact = fit_gblup(values[rest], weights[rest], rest, used)
            np.testing.assert_allclose(fold.gebv, exact.total[fold.held_out], atol=5e-3)
            np.testing.assert_allclose(fold.variances, list(exact.variances.values()), rtol=0.01)


def test_a_held_out_phenotype_cannot_reach_its_own_prediction(study):
    values, weights, kernels = study
    changed = values.copy()
    changed[FOLDS[0]] = np.random.default_rng(2).normal(0, 1000, len(FOLDS[0]))
    poisoned = values.copy()
    poisoned[FOLDS[0]] = np.nan  # Any arithmetic on these would spread.
    for other in changed, poisoned:
        for before, after in zip(both_models(*study), both_models(other, weights, kernels), strict=True):
            assert np.array_equal(before[0].gebv, after[0].gebv) and np.ptp(after[0].gebv) > 0
            assert not np.allclose(before[1].gebv, after[1].gebv)


def test_a_fold_that_cannot_be_fitted_has_a_reason_and_the_others_go_on(study):
    _, weights, kernels = study
    values = np.ones(CLONES)
    values[FOLDS[0]] = np.arange(30)
    fits = fit_folds(values, weights, [kernels["background"]], FOLDS)
    assert [fit.reason for fit in fits] == ["the trait is constant", None, None, None]
    assert np.isnan(fits[0].gebv).all() and np.isfinite(fits[1].gebv).all()


def test_duplicates_and_families_stay_in_one_fold_and_folds_stay_even():
    rng = np.random.default_rng(3)
    duplicates = np.arange(100)
    duplicates[[50, 99]] = 3
    families = np.where(np.arange(100) < 60, np.arange(100) // 5, -1)
    for groups in duplicates, join_groups(duplicates, families):
        folds = random_folds(groups, 5, rng)
        assert all(len(set(folds[groups == group])) == 1 for group in groups)
        assert np.ptp(np.bincount(folds)) <= 5
    assert np.flatnonzero(groups == groups[0]).tolist() == [*range(5), *range(50, 55), 99]
    assert keep_together(np.array([0, 1, 1, -1, 0]), np.array([0, 0, 0, 0, 1])).tolist() == [1, 1, 1, 1, 0]
