"""The null model y = Xb + g + e, with Var(y) = variance * V and V = ratio * K + I.

Everything happens in the space of error contrasts: the n - k eigenvectors U of K that remain once the k
columns of X are projected out. There V is diagonal, with entries ratio * eigenvalue + 1, and the matrix
P = V^-1 - V^-1 X (X'V^-1 X)^-1 X'V^-1 is U diag(1 / entries) U'. So one rotation of a block of markers
serves every trait and every ratio, and K is never inverted.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ceara.models.pca import principal_components
from ceara.models.reml.optimise import Limits, maximise
from ceara.models.reml.spectral import SpectralLikelihood

# TASSEL and GEMMA both search ratios from 1e-5 to 1e5. The margin lets interpolation reach the ends.
GRID_MARGIN = 3
GRID_STEP = np.log(1e5) / 46
LOG_RATIOS = GRID_STEP * np.arange(-46 - GRID_MARGIN, 47 + GRID_MARGIN)
# A triangular factor of weights that lie further apart would magnify the rounding of single precision.
_MOST_WEIGHT_RANGE = 1e4
_SINGLE_FROM, _MOST_ROUNDING = 1000, 1e-3
_FEW_ROWS = 4  # They are rotated one by one, since a matrix product first copies all the vectors.


@dataclass(frozen=True)
class Contrasts:
    """The rotation for one set of clones, covariates and kinship. Without a kinship it is a projection."""

    fixed: np.ndarray  # Q, an orthonormal basis of X: n x k.
    vectors: np.ndarray | None  # U, float32: n x (n - k).
    eigenvalues: np.ndarray  # With a mean of 1, so that a ratio means the same for any kinship.
    kinship_fixed: np.ndarray  # KQ, on the same scale.
    scale: float = 1.0  # What K was divided by.
    is_triangular: bool = False  # Whether `vectors` is square and lower triangular.
    may_round: bool = False  # Whether a scan may rotate its markers in integers.

    @classmethod
    def of(
        cls, design: np.ndarray, kinship: np.ndarray | None = None, precision: type = np.float64
    ) -> Contrasts:
        """``design`` has full rank and includes the intercept. Negative eigenvalues become zero."""
        fixed = np.linalg.qr(design)[0]
        count, rank = fixed.shape
        if kinship is None:
            return cls(fixed, None, np.zeros(count), np.zeros_like(fixed))
        spread = kinship @ fixed
        # The shift sends the directions of X below every other eigenvalue, K's zeros included.
        inner = fixed.T @ spread - (1 + 2 * np.linalg.norm(kinship)) * np.eye(rank)
        shifted = linalg.blas.dsyr2k(-1, spread - fixed @ inner / 2, fixed, beta=1, c=kinship.T, lower=True)
        values, vectors = linalg.eigh(shifted.astype(precision, copy=False), overwrite_a=True, driver="evd")
        # What single precision cannot tell from zero is zero, since a large ratio would magnify it.
        least = 0 if precision is np.float64 else np.finfo(np.float32).eps * abs(values[0])
        values = np.where(values > least, values, 0)[rank:].astype(float)
        scale = float(values.mean()) if values.mean() > 1e-10 else 1.0
        return cls(
            fixed, vectors[:, rank:].astype(np.float32, copy=False), values / scale, spread / scale, scale
        )

    @property
    def degrees(self) -> int:
        return self.fixed.shape[0] - self.fixed.shape[1]

    def rotate(self, rows: np.ndarray) -> np.ndarray:
        """Rows of values for the clones, as rows of contrasts. Centre float32 rows first."""
        if self.vectors is not None and self.is_triangular:
            return linalg.blas.strmm(1, self.vectors.T, rows.T).T.astype(rows.dtype, copy=False)
        if self.vectors is not None and rows.ndim == 2 and 1 < len(rows) <= _FEW_ROWS:
            return np.array([self.rotate(row) for row in rows])
        if self.vectors is not None:
            return (rows.astype(np.float32, copy=False) @ self.vectors).astype(rows.dtype, copy=False)
        fixed = self.fixed.astype(rows.dtype)
        return rows - (rows @ fixed) @ fixed.T

    def restore(self, columns: np.ndarray) -> np.ndarray:
        """Columns of contrasts, as columns of values for the clones."""
        return columns if self.vectors is None else (self.vectors @ columns.astype(np.float32)).astype(float)


@dataclass(frozen=True)
class RemlProjection:
    """P = diag(weights) - corrections corrections' in the rotated space, at each of several ratios."""

    weights: np.ndarray  # ratios x contrasts
    corrections: np.ndarray  # ratios x cofactors x contrasts
    residuals: np.ndarray  # Py: ratios x contrasts
    squares: np.ndarray  # y'Py
    log_determinant: np.ndarray  # ln|V| + ln|C'V^-1 C|

    @classmethod
    def at(
        cls, ratios: np.ndarray, eigenvalues: np.ndarray, response: np.ndarray, cofactors: np.ndarray
    ) -> RemlProjection:
        """``cofactors`` (C) are rotated rows that are fitted as further fixed effects."""
        weights = 1 / (np.outer(ratios, eigenvalues) + 1)
        corrections = weights[:, None, :] * cofactors
        log_determinant = -np.log(weights).sum(axis=1)
        if len(cofactors):
            root = np.linalg.cholesky(corrections @ cofactors.T)
            corrections = np.linalg.inv(root) @ corrections
            log_determinant += 2 * np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        residuals = weights * response - np.einsum("gq,gqr->gr", corrections @ response, corrections)
        return cls(weights, corrections, residuals, np.maximum(residuals @ response, 1e-300), log_determinant)

    def loglik(self, degrees: int) -> np.ndarray:
        """The REML log-likelihood with the variance profiled out."""
        return -0.5 * (self.log_determinant + degrees * (np.log(2 * np.pi * self.squares / degrees) + 1))


def best_ratio(
    eigenvalues: np.ndarray, response: np.ndarray, cofactors: np.ndarray, degrees: int
) -> tuple[float, float]:
    """The REML estimate of the ratio, from 1e-5 to 1e5, and its log-likelihood.

    The likelihood may have several maxima, so the climb starts from the best point of a grid.
    """
    ratios = np.exp(LOG_RATIOS[GRID_MARGIN:-GRID_MARGIN:2])
    grid = RemlProjection.at(ratios, eigenvalues, response, cofactors)
    best = int(np.argmax(logliks := grid.loglik(degrees)))
    unit, spare = np.sqrt(grid.squares[best] / degrees), degrees + len(cofactors) - len(response)
    if grid.squares[0] <= 1e-12 * (response @ response) + 1e-200:  # Nothing is left to explain.
        return float(ratios[best]), float(logliks[best])
    likelihood = SpectralLikelihood(eigenvalues, response / unit, cofactors, spare)
    optimum = maximise(
        likelihood.evaluate, np.array([ratios[best], 1]), Limits.with_residual(2, 1), warm=True
    )
    genetic, residual = optimum.parameters + optimum.step
    ratio = np.clip([genetic / residual], ratios[0], ratios[-1])
    return float(ratio[0]), float(
        RemlProjection.at(ratio, eigenvalues, response, cofactors).loglik(degrees)[0]
    )


@dataclass(frozen=True)
class NullModel:
    """One trait's fit without the tested marker."""

    contrasts: Contrasts
    values: np.ndarray  # y, centred and in standard deviations.
    unit: float  # That standard deviation.
    response: np.ndarray  # y, rotated.
    cofactors: np.ndarray  # Rotated rows.
    ratio: float

    @classmethod
    def fit(cls, contrasts: Contrasts, values: np.ndarray, cofactors: np.ndarray | None = None) -> NullModel:
        """``cofactors`` are complete rows of marker values to condition on; they need no new rotation."""
        rows = np.vstack([values] if cofactors is None else [values, cofactors]).astype(float)
        rows -= rows.mean(axis=1, keepdims=True)
        unit = float(rows[0].std()) or 1.0
        rows[0] /= unit
        rotated = contrasts.rotate(rows)
        ratio = 0.0
        if contrasts.vectors is not None:
            degrees = contrasts.degrees - len(rows) + 1
            ratio = best_ratio(contrasts.eigenvalues, rotated[0], rotated[1:], degrees)[0]
        return cls(contrasts, rows[0], unit, rotated[0], rotated[1:], ratio)

    def given(self, cofactors: np.ndarray) -> NullModel:
        """The fit with these centred rows as its cofactors."""
        return NullModel.fit(self.contrasts, self.values * self.unit, cofactors)

    def with_triangular_rotation(self) -> NullModel:
        """The same P at this ratio alone, in contrasts that take half the arithmetic to rotate into.

        With U diag(weights)^(1/2) = TQ' for a triangular T and an orthogonal Q, P = TT'.
        """
        space, weights = self.contrasts, self.fitted.weights[0]
        if space.vectors is None or len(self.cofactors) or weights.max() > _MOST_WEIGHT_RANGE * weights.min():
            return self
        count = len(self.values)
        root, scales = (
            np.zeros((count, count), np.float32),
            np.sqrt(weights / weights.max()).astype(np.float32),
        )
        np.multiply(space.vectors, scales, out=root[:, : len(weights)])
        lower = linalg.lapack.sgeqrf(root.T, lwork=64 * count, overwrite_a=True)[0].T
        lower *= np.tri(count, dtype=bool)
        even = np.full(count, space.eigenvalues.min())  # So that each weight is the largest of the old ones.
        space = replace(space, vectors=lower, eigenvalues=even, is_triangular=True)
        response = space.rotate(self.values[None])[0]
        return replace(self, contrasts=space, response=response, cofactors=np.empty((0, count)))

    @property
    def degrees(self) -> int:
        return self.contrasts.degrees - len(self.cofactors)

    @cached_property
    def fitted(self) -> RemlProjection:
        return RemlProjection.at(
            np.array([self.ratio]), self.contrasts.eigenvalues, self.response, self.cofactors
        )

    @cached_property
    def projected(self) -> np.ndarray:
        """Py, with a value for each clone."""
        return self.contrasts.restore(self.fitted.residuals[0]).astype(np.float32)

    @cached_property
    def grid(self) -> RemlProjection:
        return RemlProjection.at(
            np.exp(LOG_RATIOS), self.contrasts.eigenvalues, self.response, self.cofactors
        )

    @property
    def residual_variance(self) -> float:
        return float(self.fitted.squares[0]) / self.degrees * self.unit**2

    @property
    def genetic_variance(self) -> float:
        """On the scale of the kinship as it was given."""
        return self.residual_variance * self.ratio / self.contrasts.scale

    @property
    def heritability(self) -> float:
        """The kinship's share of the variance that the covariates leave."""
        return self.ratio / (self.ratio + 1)

    @cached_property
    def fixed_part(self) -> np.ndarray:
        """B, clones x fixed effects, such that V^-1 = P + BB'. It comes from V's Schur complement."""
        space, weights = self.contrasts, self.fitted.weights[0]
        cross = self.ratio * space.rotate(space.kinship_fixed.T).T
        weighted = weights[:, None] * cross
        schur = self.ratio * space.fixed.T @ space.kinship_fixed - cross.T @ weighted
        values, vectors = np.linalg.eigh(schur)
        part = (space.fixed - space.restore(weighted)) @ (vectors / np.sqrt(1 + np.maximum(values, 0)))
        return np.hstack([part, space.restore(self.fitted.corrections[0].T)])

    @cached_property
    def dense(self) -> np.ndarray:
        """P itself, clones x clones."""
        space = self.contrasts
        if space.vectors is None:
            return np.eye(len(self.values)) - self.fixed_part @ self.fixed_part.T
        root = space.vectors * np.sqrt(self.fitted.weights[0])
        correction = space.restore(self.fitted.corrections[0].T)
        return root @ root.T - correction @ correction.T

    @cached_property
    def total_squares(self) -> float:
        """(y - mean)' V^-1 (y - mean), the denominator of TASSEL's marker R2."""
        return float(self.fitted.squares[0] + np.sum((self.values @ self.fixed_part) ** 2))


def fit_nulls(
    design: np.ndarray, kinship: np.ndarray | None, traits: np.ndarray, is_exact: bool = False
) -> list[NullModel]:
    """Each trait's null model, in the same contrasts.

    A large kinship is first decomposed in single precision. That stands if its rounding of the eigenvalues is far
    below the residual variance of every trait, and markers may then be rotated in integers.
    ``is_exact`` says that each marker will have a ratio of its own.
    """
    if kinship is not None and len(kinship) >= _SINGLE_FROM and not is_exact:
        contrasts = replace(Contrasts.of(design, kinship, np.float32), may_round=True)
        rounding = np.finfo(np.float32).eps * (1 + 2 * np.linalg.norm(kinship)) / contrasts.scale
        nulls = [NullModel.fit(contrasts, values) for values in traits]
        if rounding * max(1, *(null.ratio for null in nulls)) < _MOST_ROUNDING:
            return nulls
    contrasts = Contrasts.of(design, kinship)
    return [NullModel.fit(contrasts, values) for values in traits]


def structure_scores(kinship: np.ndarray, count: int) -> np.ndarray:
    """The leading principal components of these clones alone: their kinship is centred again first."""
    means = kinship.mean(axis=0)
    return principal_components(kinship - means - means[:, None] + means.mean(), count).vectors


def independent_columns(matrix: np.ndarray, tolerance: float = 1e-3) -> list[int]:
    """The columns that keep more than ``tolerance`` of their variance after an intercept and earlier ones.

    The default drops the last column of shares that sum to 1, even when they were rounded to two decimals.
    """
    kept: list[int] = []
    columns = np.array(matrix.T, float, order="C")
    least = 1e-20 * np.einsum("ij,ij->i", columns, columns)
    columns -= columns.sum(axis=1, keepdims=True) / max(len(matrix), 1)
    least = np.maximum(least, tolerance * np.einsum("ij,ij->i", columns, columns))
    for index, column in enumerate(columns):
        basis = columns[: len(kept)]  # It takes the place of the columns that are done with.
        rest = column - (basis @ column) @ basis
        if (square := rest @ rest) > least[index]:
            columns[len(kept)] = rest / np.sqrt(square)
            kept.append(index)
    return kept
