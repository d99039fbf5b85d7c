import numpy as np
from scipy.optimize import minimize

from ceara.models.imputation import assign_folds, fill_by_lasso, fill_with_means


def linked_dosages(rng, markers=60, samples=120):
    """Two haplotypes a sample, each a mosaic of five founders."""
    founders = rng.integers(0, 2, (markers, 5))
    switches = np.cumsum(rng.random((markers, 2 * samples)) < 0.02, axis=0)
    copied = rng.integers(0, 5, (markers + 1, 2 * samples))[switches, np.arange(2 * samples)]
    return np.take_along_axis(founders, copied, axis=1).reshape(markers, samples, 2).sum(axis=2).astype(float)


def slow_lasso(x, y, penalty):
    """The same objective for a general optimiser, with each slope as a difference of two positive parts."""
    z, count = (x - x.mean(axis=0)) / x.std(axis=0), x.shape[1]

    def objective(parts):
        residual = y - y.mean() - z @ (parts[:count] - parts[count:])
        pull = z.T @ residual / len(y)
        return residual @ residual / (2 * len(y)) + penalty * parts.sum(), np.r_[-pull, pull] + penalty

    options = {"ftol": 1e-14, "gtol": 1e-9}
    parts = minimize(
        objective, np.zeros(2 * count), jac=True, bounds=[(0, None)] * 2 * count, options=options
    ).x
    return lambda new: y.mean() + (new - x.mean(axis=0)) / x.std(axis=0) @ (parts[:count] - parts[count:])


def test_the_lasso_equals_a_slow_cross_validation():
    rng = np.random.default_rng(3)
    dosages = linked_dosages(rng, markers=20)
    dosages = dosages[dosages.std(axis=1) > 0]
    dosages[rng.random(dosages.shape) < 0.15] = np.nan
    fold_of, row = assign_folds(120, 3, seed=1), 7
    called = ~np.isnan(dosages[row])
    covariances = [
        np.cov(dosages[row, both], other[both])[0, 1]
        for other in dosages
        for both in [called & ~np.isnan(other)]
    ]
    chosen = [other for other in np.argsort(-np.abs(covariances)) if other != row][:6]
    filled = fill_with_means(dosages)[chosen].T
    x, y, folds = filled[called], dosages[row, called], fold_of[called]
    largest = np.abs(((x - x.mean(axis=0)) / x.std(axis=0)).T @ y / len(y)).max()
    penalties = largest * np.logspace(0, -3, 40)
    errors = [
        sum(
            ((slow_lasso(x[folds != k], y[folds != k], p)(x[folds == k]) - y[folds == k]) ** 2).sum()
            for k in range(3)
        )
        for p in penalties
    ]
    expected = np.clip(slow_lasso(x, y, penalties[np.argmin(errors)])(filled[~called]), 0, 2)
    found = fill_by_lasso(dosages, slice(row, row + 1), fold_of, predictors=6, flank=100)[0]
    assert expected.std() > 0.2
    np.testing.assert_allclose(found[~called], expected, atol=0.006)  # It rounds to two decimals.
    assert np.array_equal(found[called], y)


def test_the_lasso_beats_the_mean_on_linked_markers():
    rng = np.random.default_rng(4)
    truth = linked_dosages(rng)
    hidden = rng.random(truth.shape) < 0.1
    dosages = np.where(hidden, np.nan, truth)
    lasso = fill_by_lasso(dosages, slice(None), assign_folds(120, 10, 1), predictors=60, flank=30)
    assert ((lasso - truth) ** 2).sum() < 0.4 * ((fill_with_means(dosages) - truth) ** 2).sum()


def test_markers_that_cannot_be_regressed():
    nan = np.nan
    dosages = np.array([[nan] * 5, [1, 1, 1, nan, 1], [0, 1, nan, nan, nan], [0, 1, 2, 2, 0]], np.float32)
    expected = [[nan] * 5, [1] * 5, [0, 1, 0.5, 0.5, 0.5], [0, 1, 2, 2, 0]]
    np.testing.assert_array_equal(fill_with_means(dosages), expected)
    lasso = fill_by_lasso(dosages, slice(None), assign_folds(5, 10, 1), predictors=60, flank=9)
    np.testing.assert_array_equal(lasso, expected)
