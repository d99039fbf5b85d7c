"""The inverse of the residual covariance, which is sparse on each section's full grid of plots and traits.

A cell without a record gets a fixed effect of its own, which removes it from the REML likelihood exactly.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ceara.models.reml.model import Block, Derivatives, Model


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
                    for row, column, trait in zip(section.rows.pattern, section.columns.pattern, pairs, strict=True)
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

    def inverse(self, theta: np.ndarray) -> tuple[np.ndarray, float]:
        """The entries of R^-1, and ln|R|."""
        entries, log_determinant = [], 0.0
        for section, structure, own, by_row, by_column in self.model.sections_at(theta):
            height, width, traits = section.shape
            between = structure.matrix(own)
            rows, columns = section.rows.inverse(by_row), section.columns.inverse(by_column)
            entries.append((np.outer(rows[0], columns[0])[:, :, None] * np.linalg.inv(between).ravel()).ravel())
            log_determinant += height * width * np.linalg.slogdet(between)[1]
            log_determinant += traits * (width * rows[2] + height * columns[2])
        return np.concatenate(entries), log_determinant

    def working(self, theta: np.ndarray, residuals: np.ndarray) -> list[Block]:
        """The working variables R_k R^-1 e of the sections' parameters."""
        blocks = []
        for cells, (section, structure, own, *along) in zip(self.cells, self.model.sections_at(theta), strict=True):
            grid, traits = residuals[cells].reshape(section.shape), section.shape[2]
            table = grid.reshape(-1, traits) @ np.linalg.inv(structure.matrix(own))
            plot, trait = np.divmod(np.arange(len(cells)), traits)
            blocks.append((cells, structure.working(own, table, plot, trait, np.ones(len(cells)))))
            for direction, axis in enumerate((section.rows, section.columns)):
                if axis.is_correlated:
                    inverse = np.zeros((len(axis), len(axis)))
                    inverse[axis.pattern] = axis.inverse(along[direction])[0]
                    lines = grid.swapaxes(0, direction)
                    moved = axis.correlations(along[direction])[1] @ (inverse @ lines.reshape(len(axis), -1))
                    blocks.append((cells, moved.reshape(lines.shape).swapaxes(0, direction).reshape(-1, 1)))
        return blocks

    def derivatives(self, theta: np.ndarray, moments: np.ndarray) -> list[Derivatives]:
        """From `moments`, the entries of ee' + WC^-1W' on the pattern of R^-1."""
        found, start = [], 0
        for section, structure, own, by_row, by_column in self.model.sections_at(theta):
            height, width, traits = section.shape
            inverse = np.linalg.inv(structure.matrix(own))
            rows, columns = section.rows.inverse(by_row), section.columns.inverse(by_column)
            span = slice(start, start := start + len(rows[0]) * len(columns[0]) * traits**2)
            by_pair = moments[span].reshape(-1, traits**2)
            sums = (np.outer(rows[0], columns[0]).ravel() @ by_pair).reshape(traits, traits)
            found.append(structure.derivatives(own, (inverse @ sums @ inverse - height * width * inverse) / 2))
            if section.is_field:
                plane = (by_pair @ inverse.ravel()).reshape(len(rows[0]), -1)
                slopes = np.array(
                    [
                        traits * width * rows[3] + rows[1] @ plane @ columns[0],
                        traits * height * columns[3] + rows[0] @ plane @ columns[1],
                    ]
                )[[section.rows.is_correlated, section.columns.is_correlated]]
                found.append((-slopes / 2, np.zeros((len(slopes), len(slopes)))))
        return found
