"""One direction of a field: first-order autoregressive between whole-numbered positions, or independent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ceara.models.reml.optimise import Limits

LARGEST_CORRELATION = 0.999
# The neighbours' correlations in rows and columns at each start. A field may have a maximum near each.
STARTS = ((0.3, 0.3), (0.9, 0.9), (-0.6, -0.6), (-0.6, 0.6), (0.6, -0.6))


class AxisInverse(NamedTuple):
    """The inverse's entries on an axis's pattern, the matrix's log-determinant, and their derivatives."""

    entries: np.ndarray
    slopes: np.ndarray
    log_determinant: float
    log_determinant_slope: float


@dataclass(frozen=True)
class Axis:
    """`places` are the distinct positions, in order, and `index` has each record's among them.

    The correlation of two places is rho^distance, and the parameter is atanh(rho). The process is Markov, so
    the inverse is tridiagonal whatever the gaps.
    """

    places: np.ndarray
    index: np.ndarray
    is_correlated: bool

    @classmethod
    def of(cls, positions: np.ndarray, is_correlated: bool) -> Axis:
        places, index = np.unique(positions, return_inverse=True)
        return cls(places, index, is_correlated and len(places) > 1)

    def __len__(self) -> int:
        return len(self.places)

    def limits(self) -> Limits:
        edge = np.full(int(self.is_correlated), np.arctanh(LARGEST_CORRELATION))
        return Limits.of_others(-edge, edge, reach=0.7)

    def start(self, neighbours: float) -> np.ndarray:
        """The parameter at which places a usual gap apart have this correlation, or its size if the gap is even."""
        if not self.is_correlated:
            return np.empty(0)
        return np.arctanh([np.sign(neighbours) * abs(neighbours) ** (1 / np.median(self._gaps))])

    @cached_property
    def pattern(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the inverse's entries: the diagonal, and then the two beside it."""
        own = np.arange(len(self))
        if not self.is_correlated:
            return own, own
        return np.concatenate([own, own[:-1], own[1:]]), np.concatenate([own, own[1:], own[:-1]])

    @cached_property
    def _gaps(self) -> np.ndarray:
        return np.diff(self.places)

    @cached_property
    def _distances(self) -> np.ndarray:
        return np.abs(self.places[:, None] - self.places)

    def correlations(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrix between places, and its derivative."""
        if not self.is_correlated:
            return np.eye(len(self)), np.zeros((len(self), len(self)))
        return _powers(float(np.tanh(theta[0])), self._distances)

    def inverse(self, theta: np.ndarray) -> AxisInverse:
        if not self.is_correlated:
            return AxisInverse(np.ones(len(self)), np.zeros(len(self)), 0.0, 0.0)
        links, slopes = _powers(float(np.tanh(theta[0])), self._gaps)
        rest = 1 - links**2

        def entries(extra: np.ndarray, beside: np.ndarray, base: float) -> np.ndarray:
            diagonal = np.full(len(self), base)
            diagonal[:-1] += extra
            diagonal[1:] += extra
            return np.concatenate([diagonal, beside, beside])

        return AxisInverse(
            entries(links**2 / rest, -links / rest, 1.0),
            entries(2 * links * slopes / rest**2, -(1 + links**2) * slopes / rest**2, 0.0),
            float(np.log(rest).sum()),
            float(-2 * (links * slopes / rest).sum()),
        )


def _powers(rho: float, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """rho^distances, and its derivative by atanh(rho)."""
    lower = rho ** np.maximum(distances - 1, 0)
    return np.where(distances > 0, lower * rho, 1.0), distances * lower * (1 - rho**2)
