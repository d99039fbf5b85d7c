"""Filling missing dosages: with the marker's mean, or by a lasso on the markers that vary with it."""

from __future__ import annotations

import numpy as np
from numba import njit

FEWEST_CALLED = 0.05  # A marker with a lower call rate gets its mean.
_PENALTIES = 40
_SMALLEST_PENALTY = 1e-3  # As a share of the one that leaves every coefficient at zero.
_PATIENCE = 5  # Penalties tried past the best one.
_TOLERANCE = 1e-7
_MOST_SWEEPS = 1000


def fill_with_means(dosages: np.ndarray) -> np.ndarray:
    """Replace NaN in ALT dosages (markers x samples) by the marker's mean. One without calls stays NaN."""
    missing = np.isnan(dosages)
    with np.errstate(invalid="ignore"):
        means = np.nansum(dosages, axis=1, dtype=np.float64) / (~missing).sum(axis=1)
    return np.where(missing, means[:, None].astype(dosages.dtype), dosages)


def assign_folds(samples: int, folds: int, seed: int) -> np.ndarray:
    """A fold for each sample, in near-equal shares."""
    return np.random.default_rng(seed).permutation(samples) % folds


def fill_by_lasso(
    dosages: np.ndarray, targets: slice, fold_of: np.ndarray, *, predictors: int, flank: int
) -> np.ndarray:
    """The ``targets`` rows of ALT dosages (markers in genome order x samples), with NaN predicted.

    A marker is regressed on the ``predictors`` others, within ``flank`` rows either side, that have the
    largest absolute covariance with it over the samples called in both. Predictors are mean-filled and
    standardised. The fit minimises RSS / (2n) + lambda * sum|b|, as glmnet does, with the lambda of least
    cross-validated error. Predictions are clipped to 0..2 and rounded to two decimals. A marker with
    under 5% of its calls gets its mean; one without calls stays NaN.
    """
    called = ~np.isnan(dosages)
    filled = fill_with_means(dosages.astype(np.float64))
    centred = np.nan_to_num(filled - filled.mean(axis=1, keepdims=True))
    rows = np.arange(len(dosages))[targets]
    out = filled[rows]
    counts = called[rows].sum(axis=1)
    wanted = np.flatnonzero((counts < called.shape[1]) & (counts >= max(FEWEST_CALLED * called.shape[1], 3)))
    # Rounding keeps ties between equal markers from depending on the order of BLAS's sums.
    strengths = np.abs(_pairwise_covariance(centred, called, rows[wanted])).round(9)
    for at, strength in zip(wanted, strengths, strict=True):
        row = rows[at]
        near = np.arange(max(row - flank, 0), min(row + flank + 1, len(dosages)))
        near = near[(near != row) & (strength[near] > 0)]
        chosen = near[np.lexsort((np.abs(near - row), -strength[near]))[:predictors]]
        if not len(chosen):
            continue
        design = np.vstack([centred[chosen], centred[row], np.ones(called.shape[1])])
        members = [np.flatnonzero(called[row] & (fold_of == fold)) for fold in range(fold_of.max() + 1)]
        products = np.array([(part := design[:, samples]) @ part.T for samples in members if len(samples)])
        missing = ~called[row]
        change = cross_validated_lasso(products) @ design[:, missing]
        out[at, missing] = np.clip(out[at, missing] + change, 0, 2).round(2)
    return out.astype(dosages.dtype)


def _pairwise_covariance(centred: np.ndarray, called: np.ndarray, rows: np.ndarray) -> np.ndarray:
    present = called.astype(np.float64)
    values = centred * present
    both = present[rows] @ present.T
    sums = (values[rows] @ present.T) * (present[rows] @ values.T)
    return np.where(
        both > 1, (values[rows] @ values.T - sums / np.maximum(both, 1)) / np.maximum(both - 1, 1), 0
    )


def cross_validated_lasso(products: np.ndarray) -> np.ndarray:
    """Coefficients over the columns (predictors, response, 1); the response's own is 0.

    ``products`` holds each fold's cross-products of those columns, which is all that a fit needs.
    """
    folds = len(products)
    total = products.sum(axis=0)
    training = np.concatenate([total - products, total[None]]) if folds > 1 else total[None]
    counts = training[:, -1, -1]
    means = training[:, -1, :-1] / counts[:, None]
    covariances = training[:, :-1, :-1] / counts[:, None, None] - means[:, :, None] * means[:, None, :]
    return _lasso_path(covariances, means, products if folds > 1 else products[:0])


@njit(cache=True, nogil=True, fastmath=True)
def _lasso_path(covariances: np.ndarray, means: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Lower the penalty in every fold, and in the last fit (all samples), until the error stops falling."""
    fits, count = len(means), means.shape[1] - 1
    slopes, gradients = np.zeros((fits, count)), np.empty((fits, count))
    largest = 0.0
    for j in range(count):
        for fit in range(fits):
            gradients[fit, j] = covariances[fit, count, j]
        if covariances[-1, j, j] > 1e-10:
            largest = max(largest, abs(gradients[-1, j]) / np.sqrt(covariances[-1, j, j]))
    best, weights = np.zeros(count + 2), np.zeros(count + 2)
    least_error, best_step = 1e300, 0
    for step in range(_PENALTIES):
        penalty, error = largest * _SMALLEST_PENALTY ** (step / (_PENALTIES - 1)), 0.0
        for fit in range(fits):
            descend(covariances[fit], penalty, slopes[fit], gradients[fit])
            weights[count], weights[count + 1] = -1.0, means[fit, count]
            for j in range(count):
                weights[j] = slopes[fit, j]
                weights[count + 1] -= slopes[fit, j] * means[fit, j]
            if fit < len(held_out):
                for j in range(count + 2):
                    if weights[j] != 0:
                        for k in range(count + 2):
                            error += weights[j] * held_out[fit, j, k] * weights[k]
        if error < least_error:
            least_error, best_step = error, step
            for j in range(count + 2):
                best[j] = 0.0 if j == count else weights[j]
        elif step - best_step >= _PATIENCE:
            break
    return best


@njit(cache=True, nogil=True, fastmath=True)
def descend(covariance: np.ndarray, penalty: float, slopes: np.ndarray, gradient: np.ndarray) -> None:
    """Coordinate descent in place. ``gradient`` is each predictor's covariance with the residual."""
    count = len(slopes)
    enough = _TOLERANCE * max(covariance[count, count], 1e-10)
    for _ in range(_MOST_SWEEPS):
        moved = 0.0
        for j in range(count):
            variance = covariance[j, j]
            if variance <= 1e-10:
                continue
            pull, bound = gradient[j] + variance * slopes[j], penalty * np.sqrt(variance)
            slope = (pull - bound if pull > bound else pull + bound if pull < -bound else 0.0) / variance
            change = slope - slopes[j]
            if change != 0:
                slopes[j] = slope
                row = covariance[j]
                for k in range(count):
                    gradient[k] -= change * row[k]
                moved = max(moved, variance * change * change)
        if moved < enough:
            break
