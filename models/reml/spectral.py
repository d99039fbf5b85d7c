"""Models with one kernel, in its eigenvectors, where the covariance is diagonal.

The scans' null model, cross-validation and several traits on one record a clone all take this path. A record
that is missing or held out gets a fixed effect of its own, which removes it from REML exactly, so one
eigendecomposition serves every pattern.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, eigh, lapack

from ceara.models.reml.dense import cholesky, log_determinant
from ceara.models.reml.model import Model, Solution, side_by_side
from ceara.models.reml.optimise import Evaluation


class DiagonalProjection:
    """Multiplication of rows by P, where V = diag(`spread`) and `fixed` has a row for each fixed effect."""

    def __init__(self, spread: np.ndarray, fixed: np.ndarray) -> None:
        self.root = 1 / np.sqrt(spread)
        self.basis, self.fixed_root = (fixed * self.root).T, np.empty((0, 0))
        self.log_determinants = float(np.log(spread).sum())
        if len(fixed):
            factor = cholesky(blas.dsyrk(1.0, self.basis, trans=True, lower=True).T)
            self.fixed_root = inverse = lapack.dtrtri(factor, lower=True)[0]
            self.basis = blas.dtrmm(
                1.0, inverse, self.basis, side=1, lower=True, trans_a=True, overwrite_b=True
            )
            self.log_determinants += log_determinant(factor)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        scaled = rows * self.root
        return (scaled - (scaled @ self.basis) @ self.basis.T) * self.root


class SpectralLikelihood:
    """One trait with V = diag(s_g `eigenvalues` + s_e). The log-likelihood lacks its constant.

    `spare` counts further contrasts whose eigenvalue, response and fixed effects are all zero.
    """

    def __init__(
        self, eigenvalues: np.ndarray, response: np.ndarray, fixed: np.ndarray, spare: int = 0
    ) -> None:
        self.derivatives = np.vstack([eigenvalues, np.ones(len(eigenvalues))])
        self.response, self.fixed, self.spare = response, fixed, spare

    def evaluate(self, variances: np.ndarray) -> Evaluation:
        spread = variances @ self.derivatives
        project = DiagonalProjection(spread, self.fixed)
        projected = project(self.response)
        working = self.derivatives * projected
        slopes = project(working).T
        traces = self.derivatives @ ((1 - np.einsum("ij,ij->i", project.basis, project.basis)) / spread)
        traces[-1] += self.spare / variances[-1]
        deviance = project.log_determinants + self.response @ projected + self.spare * np.log(variances[-1])
        return Evaluation(
            -0.5 * deviance, working @ projected, traces, 0.5 * working @ slopes, projected, slopes
        )


@dataclass(frozen=True)
class _Rotated:
    eigenvalues: np.ndarray
    vectors: np.ndarray
    response: np.ndarray  # traits x eigenvectors
    fixed: np.ndarray  # effects x traits x eigenvectors


class TraitSpectrum:
    """G (x) K + R (x) I, with one record a level and trait. The canonical traits make G and R diagonal too."""

    name = "one eigendecomposition"

    @staticmethod
    def suits(model: Model) -> bool:
        if len(model.effects) != 1 or len(model.sections) != 1:
            return False
        effect, section = model.effects[0], model.sections[0]
        if (
            not isinstance(effect.kernel, np.ndarray)
            or section.is_field
            or len(effect.records) < len(model.response)
        ):
            return False
        levels, cells = len(effect.observed), len(np.unique(effect.levels * effect.width + effect.groups))
        is_paired = effect.width == 1 or (
            levels
            == len(np.unique(section.plots))
            == len(np.unique(section.plots * effect.count + effect.levels))
        )
        is_even = effect.width == 1 or (effect.multipliers == 1).all()
        return (
            is_paired
            and is_even
            and cells == len(effect.records)
            and np.array_equal(effect.groups, section.traits)
        )

    def __init__(self, model: Model) -> None:
        self.model, self.effect = model, model.effects[0]
        levels, traits = len(self.effect.observed), self.effect.width
        self.level = np.searchsorted(self.effect.observed, self.effect.levels)
        fixed = model.fixed.shape[1] + levels * traits - len(model.response)
        self.arithmetic = 0.5 * levels**3 + 2.0 * levels * traits * fixed * (fixed + 100) + fixed**3
        self.memory = 8.0 * (4 * levels**2 + 4 * levels * traits * fixed)

    @cached_property
    def _multipliers(self) -> np.ndarray:
        multipliers = np.ones(len(self.effect.observed))
        multipliers[self.level] = self.effect.multipliers
        return multipliers

    @cached_property
    def _rotated(self) -> _Rotated:
        effect, model = self.effect, self.model
        kernel = effect.dense_kernel[np.ix_(effect.observed, effect.observed)] * self._multipliers
        values, vectors = eigh(kernel * self._multipliers[:, None], driver="evd", overwrite_a=True)
        known = np.zeros((1 + model.fixed.shape[1], effect.width, len(values)))
        known[:, effect.groups, self.level] = np.vstack([model.response, model.fixed.T.toarray()])
        known = known @ vectors
        is_missing = np.ones(known.shape[1:], dtype=bool)
        is_missing[effect.groups, self.level] = False
        trait, level = np.nonzero(is_missing)
        missing = np.zeros((len(trait), *known.shape[1:]))
        missing[np.arange(len(trait)), trait] = vectors[level]
        return _Rotated(np.maximum(values, 0), vectors, known[0], np.concatenate([known[1:], missing]))

    def _project(self, theta: np.ndarray) -> tuple[DiagonalProjection, np.ndarray, np.ndarray, float]:
        """P for the canonical traits, the matrix that makes them, their values, and ln|R (x) I|."""
        model, rotated = self.model, self._rotated
        genetic, residual = (
            s.matrix(theta[span]) for s, span in zip(model.structures, model.spans, strict=True)
        )
        ratios, mixing = eigh(genetic, residual)
        spread = np.outer(np.maximum(ratios, 0), rotated.eigenvalues) + 1
        project = DiagonalProjection(spread.ravel(), (mixing.T @ rotated.fixed).reshape(-1, spread.size))
        response = (mixing.T @ rotated.response).ravel()
        return project, mixing, response, spread.shape[1] * np.linalg.slogdet(residual)[1]

    def _by_record(self, table: np.ndarray) -> np.ndarray:
        return (table @ self._rotated.vectors.T)[self.effect.groups, self.level]

    def evaluate(self, theta: np.ndarray) -> Evaluation:
        model, values, traits = self.model, self._rotated.eigenvalues, self.effect.width
        project, mixing, response, deviance = self._project(theta)
        canonical = project(response)
        deviance += project.log_determinants + response @ canonical
        table = mixing @ canonical.reshape(traits, -1)
        basis = (project.basis.T * project.root).reshape(-1, traits, len(values)).transpose(2, 1, 0).copy()
        # Minus the block of P between the traits of each eigenvector.
        blocks = basis @ basis.swapaxes(1, 2)
        blocks[:, np.arange(traits), np.arange(traits)] -= (project.root**2).reshape(traits, -1).T
        group, level = np.divmod(cells := np.arange(len(response)), len(values))
        parts, derivatives = [], []
        for structure, span, weights in zip(model.structures, model.spans, (values, values**0), strict=True):
            sensitivity = (table * weights) @ table.T + mixing @ np.tensordot(weights, blocks, 1) @ mixing.T
            derivatives.append(structure.derivatives(theta[span], sensitivity / 2))
            parts.append((cells, structure.working(theta[span], table.T, level, group, weights[level])))
        working = side_by_side(parts, len(cells)).T.reshape(len(theta), traits, len(values))
        working = (mixing.T @ working).reshape(len(theta), len(cells))
        information = working @ project(working).T / 2
        return model.evaluation(
            theta, deviance, derivatives, working @ canonical, information, self._by_record(table)
        )

    def solve(self, theta: np.ndarray) -> Solution:
        model, effect, count = self.model, self.effect, self.model.fixed.shape[1]
        project, mixing, response, _ = self._project(theta)
        genetic = model.structures[0].matrix(theta[model.spans[0]])
        projected = self._by_record(mixing @ project(response).reshape(effect.width, -1))
        related = (effect.dense_kernel[:, effect.observed] * self._multipliers) @ self._rotated.vectors
        roots = project.root.reshape(effect.width, -1)
        basis = np.ascontiguousarray(project.basis).reshape(*roots.shape, project.basis.shape[1])
        errors = np.outer(effect.dense_kernel.diagonal(), genetic.diagonal())
        for trait, covariances in enumerate(genetic @ mixing):
            scaled = covariances[:, None] * roots
            errors[:, trait] -= related**2 @ (scaled**2).sum(axis=0)
            errors[:, trait] += ((related @ np.einsum("ti,tif->if", scaled, basis)) ** 2).sum(axis=1)
        root = project.fixed_root[:, :count]
        fixed = (response * project.root) @ project.basis @ root
        return Solution(fixed, root.T @ root, [effect.related_sums(projected) @ genetic], [errors])
