"""The inverse of the residual covariance, which is sparse on each section's full grid of plots and traits.

A cell without a record gets a fixed effect of its own, which removes it from the REML likelihood exactly.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ceara.models.reml.covariance import Structure
from ceara.models.reml.dense import cholesky, log_determinant
from ceara.models.reml.model import Block, Derivatives, Model, Section, field_derivatives, lift_slopes
from ceara.models.reml.structures import Identity


class ResidualGrid:
    """`cell_of` has each record's cell. The inverse's entries are at `rows` and `columns`, section by section."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.cell_of = np.empty(len(model.response), dtype=np.int64)
        self.cells: list[np.ndarray] = []
        self.size, ends = 0, []
        for section in model.sections:
            _, width, traits = section.shape
            self.cell_of[section.records] = self.size + section.plots * traits + section.traits
            pairs = np.divmod(np.arange(traits**2), traits)
            ends.append(
                [
                    (self.size + (row[:, None, None] * width + column[:, None]) * traits + trait).ravel()
                    for row, column, trait in zip(
                        section.rows.pattern, section.columns.pattern, pairs, strict=True
                    )
                ]
            )
            self.cells.append(self.size + np.arange(np.prod(section.shape)))
            self.size += len(self.cells[-1])
        self.rows, self.columns = (np.concatenate(side) for side in zip(*ends, strict=True))
        self.empty = np.flatnonzero(np.bincount(self.cell_of, minlength=self.size) == 0)
        self.by_row = np.argsort(self.rows, kind="stable")
        self.starts = np.append(0, np.cumsum(np.bincount(self.rows)))
        self.neighbours = self.columns[self.by_row]

    def matrix(self, entries: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix((entries[self.by_row], self.neighbours, self.starts), (self.size, self.size))

    def at(self, theta: np.ndarray) -> list[PlainInverse | SectionInverse]:
        """Each section's inverse at these parameters."""
        return [
            PlainInverse(cells, structure, own[0])
            if isinstance(structure, Identity) and not section.is_field and structure.size == 1
            else SectionInverse(cells, section, structure, own)
            for cells, (section, structure, *own) in zip(
                self.cells, self.model.sections_at(theta), strict=True
            )
        ]


class PlainInverse:
    """Independent residuals with one variance. A programme has hundreds of these, so they are kept cheap."""

    def __init__(self, cells: np.ndarray, structure: Structure, theta: np.ndarray) -> None:
        self.cells, self.share = cells, float(theta[0])
        self.variance = self.share * structure.scales[0] ** 2
        self.entries = np.full(len(cells), 1 / self.variance)
        self.log_determinant = len(cells) * np.log(self.variance)

    def working(self, residuals: np.ndarray) -> list[Block]:
        return [(self.cells, residuals[self.cells, None] / self.share)]

    def derivatives(self, moments: np.ndarray) -> list[Derivatives]:
        slope = (moments.sum() / self.variance - len(moments)) / (2 * self.share)
        return [(np.array([slope]), np.zeros((1, 1)))]


class SectionInverse:
    """The Kronecker product of the inverses between rows, between columns and between traits."""

    def __init__(
        self, cells: np.ndarray, section: Section, structure: Structure, parts: list[np.ndarray]
    ) -> None:
        self.cells, self.section, self.structure = cells, section, structure
        self.theta, *self.along = parts
        height, width, traits = section.shape
        factor = cholesky(structure.matrix(self.theta))
        self.between = lapack.dpotrs(factor, np.eye(traits), lower=True)[0]
        self.rows, self.columns = section.rows.inverse(parts[1]), section.columns.inverse(parts[2])
        self.plane = (self.rows.entries[:, None] * self.columns.entries).ravel()
        self.entries = (self.plane[:, None] * self.between.ravel()).ravel()
        self.log_determinant = height * width * log_determinant(factor)
        self.log_determinant += traits * (
            width * self.rows.log_determinant + height * self.columns.log_determinant
        )

    def working(self, residuals: np.ndarray) -> list[Block]:
        """The working variables R_k R^-1 e of the section's parameters."""
        cells, section, traits = self.cells, self.section, len(self.between)
        grid = residuals[cells].reshape(section.shape)
        plot, trait = np.divmod(np.arange(len(cells)), traits)
        table = grid.reshape(-1, traits) @ self.between
        blocks = [(cells, self.structure.working(self.theta, table, plot, trait, np.ones(len(cells))))]
        for direction, (axis, own) in enumerate([(section.rows, self.rows), (section.columns, self.columns)]):
            if axis.is_correlated:
                inverse, lines = np.zeros((len(axis), len(axis))), grid.swapaxes(0, direction)
                inverse[axis.pattern] = own.entries
                moved = axis.correlations(self.along[direction])[1] @ (inverse @ lines.reshape(len(axis), -1))
                moved = moved.reshape(lines.shape).swapaxes(0, direction).reshape(table.shape)
                moved += table * lift_slopes(self.structure, self.along[direction])
                blocks.append((cells, moved.reshape(-1, 1)))
        return blocks

    def derivatives(self, moments: np.ndarray) -> list[Derivatives]:
        """From `moments`, the entries of ee' + WC^-1W' on the section's pattern."""
        (height, width, traits), between, rows, columns = (
            self.section.shape,
            self.between,
            self.rows,
            self.columns,
        )
        by_pair = moments.reshape(-1, traits**2)
        sums = (self.plane @ by_pair).reshape(traits, traits)
        sensitivity = (between @ sums @ between - height * width * between) / 2
        plane = (by_pair @ between.ravel()).reshape(len(rows.entries), -1)
        by_row = traits * width * rows.log_determinant_slope + rows.slopes @ plane @ columns.entries
        by_column = traits * height * columns.log_determinant_slope + rows.entries @ plane @ columns.slopes
        return [self.structure.derivatives(self.theta, sensitivity)] + [
            field_derivatives(-slope / 2, sensitivity.diagonal() @ lift_slopes(self.structure, along))
            for slope, along in zip((by_row, by_column), self.along, strict=True)
            if len(along)
        ]
