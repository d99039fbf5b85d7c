import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import xlogy

from ceara.models.population.admixture import cross_validation_error, fit_admixture, log_likelihood
from ceara.models.population.admixture_steps import FLOOR, _newton, relax
from tests.population_support import admixed, share_error


def plain_loglik(calls, frequencies, shares):
    m = frequencies @ shares.T
    return np.where(calls < 0, 0, xlogy(calls, m) + xlogy(2 - calls, 1 - m)).sum()


def plain_em_step(calls, f, q):
    m = f @ q.T
    alt, ref = np.where(calls < 0, 0, calls / m), np.where(calls < 0, 0, (2 - calls) / (1 - m))
    carried, lacked = f * (alt @ q), (1 - f) * (ref @ q)
    q = q * (alt.T @ f + ref.T @ (1 - f))
    return np.clip(carried / (carried + lacked), FLOOR, 1 - FLOOR), q / q.sum(axis=1, keepdims=True)


def test_the_fit_beats_long_plain_em_and_reports_its_true_likelihood():
    calls, truth = admixed(1, clones=40, markers=200, missing=0.1)
    fit = fit_admixture(calls, 3)
    assert fit.converged and np.allclose(fit.shares.sum(axis=1), 1) and fit.shares.min() > 0
    assert fit.loglik == pytest.approx(plain_loglik(calls, fit.frequencies, fit.shares), rel=1e-12)
    assert relax(calls, fit.frequencies, fit.shares)[0] == pytest.approx(fit.loglik, rel=1e-6)
    f, q = np.full((200, 3), 0.5), 0.9 * truth + 0.1 / 3
    for _ in range(1500):
        f, q = plain_em_step(calls, f, q)
    assert fit.loglik > plain_loglik(calls, f, q) - 0.1


def test_one_population_has_the_allele_frequencies():
    calls, _ = admixed(2, clones=30, markers=100, missing=0.2)
    expected = np.ma.masked_less(calls, 0).mean(axis=1) / 2
    np.testing.assert_allclose(fit_admixture(calls, 1).frequencies[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("simplex", [False, True])
def test_newton_steps_solve_their_quadratic_programmes(simplex):
    random = np.random.default_rng(3)
    for _ in range(20):
        k = random.integers(2, 7)
        root, gradient, start = (
            random.normal(size=(k + 3, k)),
            random.normal(0, 3, k),
            random.dirichlet(np.ones(k)),
        )
        h, moved = root.T @ root, start[None].copy()
        _newton(moved, gradient[None], h[np.triu_indices(k)][None], simplex)
        best = minimize(
            lambda d, h, g: d @ h @ d / 2 - g @ d,
            np.zeros(k),
            (h, gradient),
            bounds=[(-0.9 * x, 1 if simplex else 0.9 * (1 - x)) for x in start],
            constraints=[{"type": "eq", "fun": np.sum}] * simplex,
            method="SLSQP",
            tol=1e-13,
        )
        np.testing.assert_allclose(moved[0] - start, best.x, atol=1e-4)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_cross_validation_finds_three_populations_and_their_shares(seed):
    calls, truth = admixed(seed, missing=0.05 * (seed % 2))
    fits = {k: fit_admixture(calls, k) for k in range(1, 6)}
    errors = {k: cross_validation_error(calls, fit) for k, fit in fits.items()}
    print(f"RMSE of Q: {share_error(fits[3].shares, truth):.4f}")
    assert min(errors, key=errors.get) == 3
    assert share_error(fits[3].shares, truth) < 0.03


def test_cross_validation_finds_no_structure_in_one_population():
    calls, _ = admixed(4, clones=60, markers=400, k=1)
    errors = [cross_validation_error(calls, fit_admixture(calls, k)) for k in (1, 2, 3)]
    assert errors == sorted(errors)


def test_degenerate_genotypes_give_finite_fits():
    calls = np.tile(admixed(5, clones=2, markers=30)[0], 4)
    calls[0], calls[1], calls[2], calls[:, -1] = 0, 2, -1, -1
    for k in (1, 2, 5):
        fit = fit_admixture(calls, k)
        assert np.isfinite(
            [log_likelihood(calls, fit.frequencies, fit.shares), cross_validation_error(calls, fit)]
        ).all()
        np.testing.assert_allclose(fit.shares.sum(axis=1), 1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_embrapa_fits_as_well_as_fastmixture(shared, seed):
    import pandas as pd

    calls = pd.read_csv(shared / "data/embrapa/dosage.tsv.gz", sep="\t", index_col=0).to_numpy(np.int8)
    # fastmixture 1.3.0: fastmixture --bfile embrapa --K 3 (and 6), on all 22,779 markers.
    for k, theirs in ((3, -6738926.9), (6, -6310148.6)):
        ours = fit_admixture(calls, k, seed=seed).loglik
        print(f"K = {k}: {ours:.1f}")
        assert ours > theirs * 1.0001


def test_warm_started_folds_give_the_error_of_fits_that_never_saw_the_masked_calls():
    calls, _ = admixed(6, clones=60, markers=300)
    fold_of, total = np.random.default_rng(0).integers(3, size=calls.shape, dtype=np.int8), 0
    for fold in range(3):
        cold = fit_admixture(np.where(fold_of == fold, -1, calls), 3)
        g, m = calls[fold_of == fold], (cold.frequencies @ cold.shares.T)[fold_of == fold]
        total += (xlogy(g, g / (2 * m)) + xlogy(2 - g, (2 - g) / (2 - 2 * m))).sum()
    warm = cross_validation_error(calls, fit_admixture(calls, 3), folds=3)
    assert warm == pytest.approx(total / calls.size, rel=0.005)
