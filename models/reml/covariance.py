"""Covariance matrices between the groups of a term, such as sites or traits, as functions of parameters.

Parameters are in units of `scales`, a rough standard deviation for each group, so all are near 1. The
sensitivity S is the derivative of the log-likelihood by each entry of the matrix.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ceara.models.reml.optimise import Limits

# A root of the matrix is given this much more variance, so that it can be inverted at the boundary.
TINY = 1e-13


class Quantity(NamedTuple):
    """Something to report, with its derivatives by the parameters. A group of -1 stands for all."""

    parameter: str
    group: int
    other_group: int
    value: float
    slopes: np.ndarray


@dataclass(frozen=True)
class Structure(ABC):
    """What every structure offers. `floor` is the least variance, which keeps a residual invertible.

    `lift` is added to every variance: see `Section.lifted`.
    """

    scales: np.ndarray
    floor: float = 0.0
    lift: float = field(default=0.0, kw_only=True)

    @property
    def size(self) -> int:
        return len(self.scales)

    @property
    def is_diagonal(self) -> bool:
        return self.size == 1

    @abstractmethod
    def limits(self) -> Limits:
        """The bounds of the parameters."""

    @abstractmethod
    def start(self, share: float, attempt: int) -> np.ndarray:
        """Parameters that give each group `share` of its variance. Each `attempt` may start elsewhere."""

    @abstractmethod
    def unit_matrix(self, theta: np.ndarray) -> np.ndarray:
        """The matrix in units of the scales."""

    @abstractmethod
    def unit_derivatives(self, theta: np.ndarray, sensitivity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the part of minus the Hessian that comes from the matrix's second derivatives."""

    def matrix(self, theta: np.ndarray) -> np.ndarray:
        return (self.unit_matrix(theta) + self.lift * np.eye(self.size)) * np.outer(self.scales, self.scales)

    def derivatives(self, theta: np.ndarray, sensitivity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`unit_derivatives` for a sensitivity in the data's units."""
        symmetric = (sensitivity + sensitivity.T) / 2
        return self.unit_derivatives(theta, symmetric * np.outer(self.scales, self.scales))

    @abstractmethod
    def working(
        self, theta: np.ndarray, table: np.ndarray, levels: np.ndarray, groups: np.ndarray, by: np.ndarray
    ) -> np.ndarray | sparse.spmatrix:
        """Records x parameters: the cell of each record in `table` times each derivative, times `by`."""

    def rotations(self, theta: np.ndarray) -> np.ndarray:
        """Rows of unit length along which the parameters can move without changing the matrix."""
        return np.empty((0, len(theta)))

    def root_pattern(self) -> np.ndarray:
        """Where `root` may be other than zero."""
        return np.ones((self.size, self.size), dtype=bool)

    def root(self, theta: np.ndarray) -> np.ndarray:
        """B with BB' the matrix. Its last `size` columns are an invertible block."""
        values, vectors = np.linalg.eigh(self.unit_matrix(theta))
        return self.scales[:, None] * vectors * np.sqrt(np.maximum(values, 0) + TINY)

    def root_derivatives(
        self, theta: np.ndarray, root: np.ndarray, product: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`derivatives` from the `product` SB, which is known only on the root's pattern."""
        unit, scaled = root / self.scales[:, None], product * self.scales[:, None]
        sensitivity = scaled @ (unit / (unit**2).sum(axis=0)).T
        return self.unit_derivatives(theta, (sensitivity + sensitivity.T) / 2)

    def entries(self, theta: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The derivatives of these entries of the matrix: entries x parameters."""
        slopes = self.working(theta, np.eye(self.size), columns, rows, np.ones(len(rows)))
        return slopes if isinstance(slopes, np.ndarray) else slopes.toarray()

    def _report(self, name: str, theta: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> list[Quantity]:
        values, slopes = self.matrix(theta)[rows, columns], self.entries(theta, rows, columns)
        others = np.where(rows == columns, -1, columns)
        return [Quantity(name, *cells) for cells in zip(rows, others, values, slopes, strict=True)]

    def quantities(self, theta: np.ndarray) -> list[Quantity]:
        """What a table of variances shows."""
        return self._report("variance", theta, np.arange(self.size), np.arange(self.size))


class RowwiseStructure(Structure):
    """A structure whose gradient and working vectors follow from the rows of its derivatives."""

    @abstractmethod
    def unit_rows(self, theta: np.ndarray, groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """For each i, row `groups[i]` of each derivative of the unit matrix, times `vectors[i]`."""

    def unit_derivatives(self, theta: np.ndarray, sensitivity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient = self.unit_rows(theta, np.arange(self.size), sensitivity).sum(axis=0)
        return gradient, np.zeros((len(theta), len(theta)))

    def working(
        self, theta: np.ndarray, table: np.ndarray, levels: np.ndarray, groups: np.ndarray, by: np.ndarray
    ) -> np.ndarray | sparse.spmatrix:
        return (
            self.unit_rows(theta, groups, table[levels] * self.scales) * (by * self.scales[groups])[:, None]
        )
