"""The general model through the records' own covariance matrix.

It suits dense kernels with fewer records than effects, as in sparse testing across many sites. No kernel is
inverted.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from ceara.models.reml.dense import Projection
from ceara.models.reml.model import (
    Block,
    Derivatives,
    Effect,
    Model,
    Section,
    Solution,
    field_derivatives,
    lift_slopes,
    side_by_side,
)
from ceara.models.reml.optimise import Evaluation


def _indicators(codes: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


class _Pairs:
    """A term with independent levels: the pairs of records that share one."""

    def __init__(self, effect: Effect) -> None:
        same = (_indicators(effect.levels) @ _indicators(effect.levels).T).tocoo()
        self.places, self.width = (effect.records[same.row], effect.records[same.col]), effect.width
        self.cells = effect.groups[same.row] * effect.width + effect.groups[same.col]
        self.products = effect.multipliers[same.row] * effect.multipliers[same.col]

    def add(self, covariance: np.ndarray, between: np.ndarray) -> None:
        covariance[self.places] += between.ravel()[self.cells] * self.products

    def collect(self, slopes: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.cells, slopes[self.places] * self.products, self.width**2)
        return sums.reshape(self.width, self.width)


class _Related:
    """A term whose `kernel` between its `records` is dense."""

    def __init__(self, records: np.ndarray, groups: np.ndarray, kernel: np.ndarray, total: int) -> None:
        self.places = ... if len(records) == total else np.ix_(records, records)
        self.groups, self.kernel = groups, kernel

    def scaled(self, between: np.ndarray) -> np.ndarray:
        spread = between[self.groups].take(self.groups, axis=1)
        return np.multiply(spread, self.kernel, out=spread)

    def add(self, covariance: np.ndarray, between: np.ndarray) -> None:
        covariance[self.places] += self.scaled(between)

    def collect(self, slopes: np.ndarray) -> np.ndarray:
        indicators = _indicators(self.groups).T
        return indicators @ (indicators @ (slopes[self.places] * self.kernel)).T


def _plots(section: Section) -> Effect:
    ones = np.ones(len(section.records))
    return Effect(section.name, section.records, section.plots, section.traits, ones, section.plots.max() + 1)


class RecordSpace:
    """The terms have dense kernels or independent levels."""

    name = "the records' covariance"

    def __init__(self, model: Model) -> None:
        self.model, self.size = model, len(model.response)
        kernels = sum(effect.kernel is not None for effect in model.effects)
        self.arithmetic = self.size**3 + 200.0 * self.size**2 * (2 + kernels)
        self.memory = 8.0 * self.size**2 * (4 + kernels)

    @cached_property
    def _terms(self) -> list[_Pairs | _Related]:
        terms: list[_Pairs | _Related] = []
        for effect in self.model.effects:
            if isinstance(effect.kernel, np.ndarray):
                kernel = effect.dense_kernel[effect.levels].take(effect.levels, axis=1) * effect.multipliers
                terms.append(
                    _Related(effect.records, effect.groups, kernel * effect.multipliers[:, None], self.size)
                )
            else:
                terms.append(_Pairs(effect))
        return terms

    @cached_property
    def _independent(self) -> dict[int, _Pairs]:
        return {
            n: _Pairs(_plots(section))
            for n, section in enumerate(self.model.sections)
            if not section.is_field
        }

    def _field(self, section: Section, rows: np.ndarray, columns: np.ndarray) -> _Related:
        row, column = section.rows.index, section.columns.index
        kernel = rows[row].take(row, axis=1) * columns[column].take(column, axis=1)
        return _Related(section.records, section.traits, kernel, self.size)

    def _project(self, theta: np.ndarray) -> tuple[Projection, list[_Pairs | _Related]]:
        covariance, residuals = np.zeros((self.size, self.size)), []
        for term, (_, structure, own) in zip(self._terms, self.model.effects_at(theta), strict=True):
            term.add(covariance, structure.matrix(own))
        for number, (section, structure, own, by_row, by_column) in enumerate(self.model.sections_at(theta)):
            residual = self._independent.get(number) or self._field(
                section, section.rows.correlations(by_row)[0], section.columns.correlations(by_column)[0]
            )
            residual.add(covariance, structure.matrix(own))
            residuals.append(residual)
        return Projection(covariance, self.model.fixed.toarray()), residuals

    @staticmethod
    def _whole(project: Projection) -> np.ndarray:
        """P itself, in the place of the factor."""
        lower = lapack.dpotri(project.factor, lower=True, overwrite_c=True)[0]
        if project.fixed_part.size:
            lower = blas.dsyrk(-1.0, project.fixed_part, beta=1.0, c=lower, lower=True, overwrite_c=True)
        whole = np.add(lower, lower.T, order="C")
        np.fill_diagonal(whole, lower.diagonal())
        return whole

    def evaluate(self, theta: np.ndarray) -> Evaluation:
        model, (project, residuals) = self.model, self._project(theta)
        projected, whole = project(model.response), self._whole(project)
        # Twice the derivative of the log-likelihood by each entry of V.
        slopes = np.outer(projected, projected)
        slopes -= whole
        blocks: list[Block] = []
        derivatives: list[Derivatives] = []
        for term, (effect, structure, own) in zip(self._terms, model.effects_at(theta), strict=True):
            table = effect.related_sums(projected)
            blocks.append(
                (
                    effect.records,
                    structure.working(own, table, effect.levels, effect.groups, effect.multipliers),
                )
            )
            derivatives.append(structure.derivatives(own, term.collect(slopes) / 2))
        for term, (section, structure, own, by_row, by_column) in zip(
            residuals, model.sections_at(theta), strict=True
        ):
            plots, records = _plots(section), section.records
            table, levels = plots.sums(projected), plots.levels
            if isinstance(term, _Related):
                by_trait = _indicators(plots.groups).toarray() * projected[records, None]
                table, levels = term.kernel @ by_trait, np.arange(len(records))
            blocks.append((records, structure.working(own, table, levels, plots.groups, plots.multipliers)))
            sensitivity = term.collect(slopes) / 2
            derivatives.append(structure.derivatives(own, sensitivity))
            for direction, along in enumerate((by_row, by_column)):
                if len(along):
                    rows, columns = section.rows.correlations(by_row), section.columns.correlations(by_column)
                    moved = self._field(section, rows[1 - direction], columns[direction])
                    change, lifts = moved.scaled(structure.matrix(own)), lift_slopes(structure, along)
                    working = change @ projected[records] + (table * lifts)[levels, plots.groups]
                    blocks.append((records, working[:, None]))
                    slope = np.vdot(change, slopes[moved.places]) / 2
                    derivatives.append(field_derivatives(slope, sensitivity.diagonal() @ lifts))
        working = side_by_side(blocks, self.size)
        deviance = project.log_determinants + model.response @ projected
        information = working.T @ (whole @ working) / 2
        return model.evaluation(theta, deviance, derivatives, projected @ working, information, projected)

    def solve(self, theta: np.ndarray) -> Solution:
        model, project = self.model, self._project(theta)[0]
        fixed_root = np.linalg.inv(project.fixed_part.T @ model.fixed)
        projected, whole = project(model.response), self._whole(project)
        blups, errors = [], []
        for effect, structure, own in model.effects_at(theta):
            between = structure.matrix(own)
            blups.append(effect.related_sums(projected) @ between)
            diagonal = np.ones(effect.count) if effect.kernel is None else effect.dense_kernel.diagonal()
            errors.append(np.outer(diagonal, between.diagonal()))
            for group, covariances in enumerate(between):
                entries = effect.multipliers * covariances[effect.groups], (effect.levels, effect.records)
                design = sparse.csr_matrix(entries, (effect.count, self.size))[effect.observed]
                inner = design @ (design @ whole).T
                if effect.kernel is None:
                    errors[-1][effect.observed, group] -= inner.diagonal()
                else:
                    related = effect.dense_kernel[effect.observed]
                    errors[-1][:, group] -= np.einsum("ij,ij->j", related, inner @ related)
        return Solution(
            fixed_root @ (model.response @ project.fixed_part), fixed_root @ fixed_root.T, blups, errors
        )
