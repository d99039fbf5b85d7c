"""What the copies of a donor region do to clone values.

The model is y = Xb + g + u + e, with Var(g) = Vg K, Var(u) = Vu I and Var(e) = Ve / weight. u takes the clone
variance that no kinship explains, which the weights do not know of. The three variances are fitted once for a
trait, by REML. Each region is then tested by generalised least squares, with its own markers taken out of K and
the scale of the variances estimated again.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from ceara.models.association.null import independent_columns
from ceara.models.reml import FitError, Records
from ceara.models.reml.dense import DenseLikelihood, check_order, lower_triangle
from ceara.models.reml.fit import even_start
from ceara.models.reml.optimise import Limits, maximise

FEWEST_CLONES = 3  # With fewer of one copy number, a single odd value would pass for an effect.
_FEWEST_DEGREES = 8
_SINGLE_FROM, _LEAST_PIVOT = 1000, 0.01
_LEAST_INDEPENDENT = 1e-3  # Of the genetic variance. It keeps V positive definite, though K is singular.


def clone_variances(
    values: np.ndarray, weights: np.ndarray, kinship: np.ndarray, covariates: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return Vg, and each clone's independent variance Vu + Ve / weight, by REML. Raises FitError."""
    check_order(len(values))
    weights = weights / weights.mean()
    records = Records.of(values, covariates[:, independent_columns(covariates)], weights)
    root, size = records.root_weights, float(kinship.diagonal().mean())
    if not size > 0:
        raise FitError("the kinship is zero for these clones")
    kernels, sizes = [lower_triangle(kinship * root * root[:, None])], [size]
    if is_weighted := weights.std() > 0.01:  # With equal weights, u and e are one term.
        kernels, sizes = [*kernels, lower_triangle(np.diag(weights))], [size, 1.0]
    likelihood = DenseLikelihood(records.response, records.fixed, kernels, records.loglik_constant)
    start = even_start(records, sizes)
    fitted = maximise(
        likelihood.evaluate, start, Limits.with_residual(len(start), records.variance)
    ).parameters
    independent = fitted[-1] / weights + (fitted[1] if is_weighted else 0.0)
    return float(fitted[0]), np.maximum(independent, _LEAST_INDEPENDENT * fitted[0] * size)


def _root_of(covariance: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor. That of a large matrix is taken in single precision, if no pivot is small."""
    if len(covariance) >= _SINGLE_FROM:
        unit = covariance.diagonal().mean()
        rounded = np.multiply(covariance, 1 / unit, out=np.empty_like(covariance, np.float32))
        root, failed = linalg.lapack.spotrf(rounded.T, lower=True, overwrite_a=True)
        if not failed and (root.diagonal() ** 2 > _LEAST_PIVOT / unit * covariance.diagonal()).all():
            return np.multiply(root, np.sqrt(unit), dtype=float)
    return linalg.cholesky(covariance.T, lower=True, check_finite=False)


class Decorrelated:
    """Clone values made independent with equal variance, and freed of the mean and the covariates."""

    def __init__(self, values: np.ndarray, covariance: np.ndarray, covariates: np.ndarray) -> None:
        self._root = _root_of(covariance)
        self._set_up(values, covariates)

    def _set_up(self, values: np.ndarray, covariates: np.ndarray) -> None:
        fixed = np.column_stack([np.ones(len(values)), covariates[:, independent_columns(covariates)]])
        self._fixed, self.degrees = np.linalg.qr(self._whiten(fixed))[0], len(values) - fixed.shape[1]
        self.response = self.transform(values - values.mean())

    def transform(self, columns: np.ndarray) -> np.ndarray:
        """Return columns with a row for each clone, treated as the values were."""
        whitened = self._whiten(columns)
        return whitened - self._fixed @ (self._fixed.T @ whitened)

    def _whiten(self, columns: np.ndarray) -> np.ndarray:
        return linalg.solve_triangular(self._root, columns.astype(float), lower=True, check_finite=False)


@dataclass(frozen=True)
class _Regression:
    effects: np.ndarray
    covariance: np.ndarray
    degrees: int

    @classmethod
    def of(cls, model: Decorrelated, columns: np.ndarray) -> _Regression:
        design = model.transform(columns)
        degrees, information = model.degrees - design.shape[1], design.T @ design
        if degrees < _FEWEST_DEGREES:
            raise FitError("too few clones")
        if np.linalg.eigvalsh(information)[0] <= 1e-10 * np.trace(information):
            raise FitError("its copies follow from those of other regions")
        effects = np.linalg.solve(information, design.T @ model.response)
        variance = max(np.sum((model.response - design @ effects) ** 2) / degrees, 1e-300)
        return cls(effects, variance * np.linalg.inv(information), degrees)

    def contrast(self, name: str, weights: np.ndarray) -> dict[str, float]:
        """Return a linear function of the effects as ``name``, with its error and two-sided p by Student's t."""
        estimate, error = weights @ self.effects, np.sqrt(weights @ self.covariance @ weights)
        p = 2 * special.stdtr(self.degrees, -abs(estimate) / error)
        return {name: float(estimate), f"{name}_se": float(error), f"{name}_p": float(p)}

    @property
    def p(self) -> float:
        """The F test that every effect is zero."""
        count = len(self.effects)
        ratio = self.effects @ np.linalg.solve(self.covariance, self.effects) / count
        return float(special.fdtrc(count, self.degrees, max(ratio, 0)))


def tested_classes(copies: np.ndarray) -> np.ndarray:
    """Return the copy numbers that enough clones have. ``copies`` is NaN where it is unknown."""
    return np.flatnonzero([np.sum(copies == count) >= FEWEST_CLONES for count in range(3)])


def copy_effects(model: Decorrelated, copies: np.ndarray) -> dict[str, float]:
    """Return the contrasts between clones with 0, 1 and 2 donor copies that can be estimated, and ``p``.

    With m0, m1 and m2 the three means: ``one_copy`` is m1 - m0, ``two_copies`` m2 - m0 and ``second_copy``
    m2 - m1. ``additive`` is (m2 - m0) / 2 and ``dominance`` m1 - (m0 + m2) / 2. ``per_copy`` is the slope of a line
    on the copies, which is also ``additive`` where only two numbers occur. Each has a ``_se`` and a ``_p``.
    ``p`` tests that the means are equal. ``copies`` needs two numbers or more, and none missing. Raises FitError.
    """
    classes = np.unique(copies).astype(int)
    means, line = (
        _Regression.of(model, copies[:, None] == classes[1:]),
        _Regression.of(model, copies[:, None]),
    )
    found = {"p": means.p, **line.contrast("per_copy", np.ones(1)), **line.contrast("additive", np.ones(1))}
    contrasts = {
        "one_copy": (-1, 1, 0),
        "two_copies": (-1, 0, 1),
        "second_copy": (0, -1, 1),
        "additive": (-0.5, 0, 0.5),
        "dominance": (-0.5, 1, -0.5),
    }
    for name, weights in contrasts.items():
        if set(np.flatnonzero(weights)) <= set(classes):
            found |= means.contrast(name, np.array(weights)[classes[1:]])
    return found
