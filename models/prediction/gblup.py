"""Weighted GBLUP: y = mean + sum_k g_k + e, with g_k ~ N(0, s_k K_k) and Var(e_i) = s_e / w_i."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ceara.models.reml import FitError, Records
from ceara.models.reml.dense import DenseLikelihood, check_order, lower_triangle, submatrix
from ceara.models.reml.fit import even_start
from ceara.models.reml.optimise import RESIDUAL_FLOOR, Limits, maximise


def weighted_kernel(kernel: np.ndarray, rows: np.ndarray, root_weights: np.ndarray) -> np.ndarray:
    """W^1/2 K[rows, rows] W^1/2, as a new array."""
    part = np.asarray(submatrix(kernel, rows), dtype=float)
    part *= root_weights
    part *= root_weights[:, None]
    return part


def mean_diagonals(kernels: Sequence[np.ndarray], rows: np.ndarray) -> list[float]:
    """Each kernel's size among these clones. Raises FitError if one has none."""
    sizes = [float(np.diag(kernel)[rows].mean()) for kernel in kernels]
    if not min(sizes) > 0:
        raise FitError("a kinship is zero for these clones")
    return sizes


@dataclass(frozen=True)
class Gblup:
    """`parts[k]` = s_k K_k[:, trained] `coefficients`, for every clone of the kinships, without the mean."""

    variances: dict[str, float]
    loglik: float
    coefficients: np.ndarray
    parts: dict[str, np.ndarray]
    reliability: np.ndarray
    without_error: bool  # The residual variance ended at zero, which takes the values as exact.

    @property
    def total(self) -> np.ndarray:
        return np.sum(list(self.parts.values()), axis=0)


def fit_gblup(
    values: np.ndarray,
    weights: np.ndarray,
    trained: np.ndarray,
    kernels: Mapping[str, np.ndarray],
    sampling_variances: np.ndarray | float = 0.0,
) -> Gblup:
    """Estimate the variances by REML on the clones `trained`, and predict every clone. Raises FitError.

    Reliability is 1 - PEV / G_ii with G = sum_k s_k K_k, and allows for the mean being estimated.

    With one value a clone, only relatives tell s_e from the s_k, and its estimate can be below
    mean(w_i x `sampling_variances`_i), the error that the values are known to have from their plots. The
    reliabilities then come from a fit that keeps s_e there, and so does all else if the estimate was zero.
    """
    check_order(len(trained))
    records = Records.of(values, weights=weights)
    root = records.root_weights
    triangles = [lower_triangle(weighted_kernel(kernel, trained, root)) for kernel in kernels.values()]
    likelihood = DenseLikelihood(records.response, records.fixed, triangles, records.loglik_constant)
    start = even_start(records, mean_diagonals(list(kernels.values()), trained))
    limits = Limits.with_residual(len(start), records.variance)
    optimum, known = maximise(likelihood.evaluate, start, limits), np.mean(root**2 * sampling_variances)
    bounded = optimum
    if optimum.parameters[-1] < known:
        is_zero, limits.lower[-1] = optimum.parameters[-1] <= 1.01 * limits.lower[-1], known
        bounded = maximise(likelihood.evaluate, optimum.parameters, limits, warm=True)
        optimum = bounded if is_zero else optimum
    variances = dict(zip([*kernels, "residual"], optimum.parameters.tolist(), strict=True))
    coefficients = root * optimum.evaluation.projected
    size, parts = len(next(iter(kernels.values()))), {}
    prior, covariance = np.zeros(size), np.zeros((len(trained), size))
    for (name, kernel), variance in zip(kernels.items(), bounded.parameters, strict=False):
        parts[name] = variances[name] * (coefficients @ kernel[trained])
        prior += variance * np.diag(kernel)
        covariance += variance * root[:, None] * kernel[trained]
    explained = likelihood.projection(bounded.parameters).quadratics(covariance)
    reliability = np.clip(np.divide(explained, prior, out=np.zeros(len(prior)), where=prior > 0), 0, 1)
    without_error = variances["residual"] <= 1.01 * RESIDUAL_FLOOR * records.variance
    return Gblup(variances, float(optimum.evaluation.loglik), coefficients, parts, reliability, without_error)
