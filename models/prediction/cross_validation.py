"""Each fold's predictions, with variances refitted on the other folds alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from ceara.models.prediction.gblup import mean_diagonals, weighted_kernel
from ceara.models.reml import FitError, Records
from ceara.models.reml.dense import DenseLikelihood, check_order, lower_triangle, submatrix
from ceara.models.reml.fit import even_start
from ceara.models.reml.optimise import Limits, maximise
from ceara.models.reml.spectral import SpectralLikelihood

# Iteration stops within a seventieth of a standard error, and the last step is taken to first order.
TOLERANCE = 1e-4
# Random partitions are many, and only their mean counts: a fifth of a standard error is near enough.
ROUGH_TOLERANCE = 2e-2


@dataclass(frozen=True)
class FoldFit:
    """Predictions for the clones `held_out` and the variances behind them, or the `reason` for none."""

    held_out: np.ndarray
    gebv: np.ndarray
    variances: np.ndarray | None = None
    reason: str | None = None


def fit_folds(
    values: np.ndarray,
    weights: np.ndarray,
    kernels: Sequence[np.ndarray],
    folds: Sequence[np.ndarray],
    starts: Sequence[np.ndarray | None] | None = None,
    tolerance: float = TOLERANCE,
) -> list[FoldFit]:
    """Weighted GBLUP for the clones of each fold (indices into `values` and the kernels), without the mean.

    A fold's values are cut away before anything is computed for it. `starts` may give each fold's starting
    variances, which must come from that fold's training clones alone.
    """
    everyone = np.arange(len(values))
    try:
        check_order(len(values))
    except FitError as error:
        return [FoldFit(fold, np.full(len(fold), np.nan), reason=str(error)) for fold in folds]
    matrices = [weighted_kernel(kernel, everyone, np.sqrt(weights)) for kernel in kernels]
    spectrum = eigh(matrices[0], driver="evd", check_finite=False) if len(kernels) == 1 else None
    if spectrum is not None:
        spectrum = np.maximum(spectrum[0], 0), np.ascontiguousarray(spectrum[1])
    fits = []
    for number, held_out in enumerate(folds):
        training = np.setdiff1d(everyone, held_out)
        start = None if starts is None else starts[number]
        try:
            records = Records.of(values[training], weights=weights[training])
            cold = even_start(records, mean_diagonals(kernels, training))
            if spectrum is None:
                parts = [lower_triangle(submatrix(m, training)) for m in matrices]
                evaluate = DenseLikelihood(records.response, records.fixed, parts, 0.0).evaluate
            else:
                padded = np.zeros((2, len(values)))
                padded[:, training] = records.response, records.fixed[:, 0]
                response, mean = padded @ spectrum[1]
                # A fixed effect for each held-out clone removes it, so one eigendecomposition serves every fold.
                fixed = np.vstack([mean, spectrum[1][held_out]])
                evaluate = SpectralLikelihood(spectrum[0], response, fixed).evaluate
            variances, projected = maximise(
                evaluate,
                cold if start is None else start,
                Limits.with_residual(len(cold), records.variance),
                warm=start is not None,
                tolerance=tolerance,
            ).extrapolate()
        except FitError as error:
            fits.append(FoldFit(held_out, np.full(len(held_out), np.nan), reason=str(error)))
            continue
        coefficients = np.zeros(len(values))
        coefficients[training] = projected if spectrum is None else (spectrum[1] @ projected)[training]
        summed = [
            variance * (m[held_out] @ coefficients) for variance, m in zip(variances, matrices, strict=False)
        ]
        fits.append(FoldFit(held_out, np.sum(summed, axis=0) / np.sqrt(weights[held_out]), variances))
    return fits


def split_starts(background: Sequence[FoldFit], donor_fraction: float) -> list[np.ndarray | None]:
    """Starts for the partitioned model, from the same folds' fits of the background model."""
    split = np.array([[donor_fraction, 0], [1 - donor_fraction, 0], [0, 1]])
    return [None if fit.variances is None else split @ fit.variances for fit in background]
