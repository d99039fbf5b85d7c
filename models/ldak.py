"""LDAK's weights (Speed et al. 2012): a marker that many others tag counts for less in a kinship.

With C_jk the squared correlation of markers within a window of each other, the weights are the w >= 0
that bring Cw closest to 1 by least squares. Missing calls count as the marker's mean.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy.linalg import blas, cho_solve_banded, cholesky_banded

from ceara.models.kinship import centre

# Markers solved at a time, and the most that are looked at on either side.
SECTION = 1000
THINNING_R2 = 0.98
_TILE = 96


@dataclass(frozen=True)
class Markers:
    """Markers in order of position. `index` is the caller's own; `unit` rows are centred, of length 1."""

    index: np.ndarray
    pos: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, index: np.ndarray, pos: np.ndarray, dosages: np.ndarray, maf: float = 0) -> Markers:
        """From markers x samples dosages, NaN where missing. Markers that do not vary, or are below `maf`, go."""
        unit = np.array(dosages, float, order="C")
        means, squares = centre(unit)
        varies = (squares > 1e-8) & (np.minimum(means / 2, 1 - means / 2) >= maf)
        unit /= np.sqrt(np.where(varies, squares, 1))[:, None]
        return cls(index[varies], pos[varies], unit if varies.all() else unit[varies])


class _Kept(NamedTuple):
    """A marker, and its r2 with the kept markers before it that are within the window, the nearest last."""

    label: Any
    pos: int
    tagging: np.ndarray


def _thinned(stream: Iterable[Markers], window: int) -> Iterator[_Kept]:
    """Drop each marker that a kept one before it, within the window and SECTION kept markers, duplicates."""
    recent: list[tuple[np.ndarray, np.ndarray]] = []  # The positions and unit rows that each tile has kept.
    for markers in stream:
        for start in range(0, len(markers.pos), _TILE):
            pos, unit = markers.pos[start : start + _TILE], markers.unit[start : start + _TILE]
            while recent and (
                recent[0][0][-1] < pos[0] - window or sum(len(own) for own, _ in recent[1:]) >= 3 * SECTION
            ):
                del recent[0]
            places = np.concatenate([*(own for own, _ in recent), pos])
            squares = np.hstack([*(unit @ rows.T for _, rows in recent), unit @ unit.T]) ** 2
            earlier, is_kept = len(places) - len(pos), np.ones(len(places), bool)
            for row, first in enumerate(np.searchsorted(places, pos - window)):
                near = squares[row, first : earlier + row][is_kept[first : earlier + row]]
                is_kept[earlier + row] = not (near[-SECTION:] > THINNING_R2).any()
                if is_kept[earlier + row]:
                    yield _Kept(markers.index[start + row], pos[row], near)
            if (kept := is_kept[earlier:]).any():
                recent.append((pos[kept], unit if kept.all() else unit[kept]))


def ldak_weights(stream: Iterable[Markers], window: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices and weights of one chromosome's thinned markers, a section at a time.

    Each section is solved with a window's width of markers on each side. Markers not returned weigh 0.
    """
    held: list[_Kept] = []
    done = 0
    for marker in _thinned(stream, window):
        held.append(marker)
        if len(held) == done + 2 * SECTION:
            yield _solve_section(held, done, window)
            held, done = held[done:], SECTION
    for start in range(done, len(held), SECTION):
        yield _solve_section(held, start, window)


def _solve_section(held: list[_Kept], start: int, window: int) -> tuple[np.ndarray, np.ndarray]:
    end, pos = min(start + SECTION, len(held)), np.array([marker.pos for marker in held])
    left = max(int(np.searchsorted(pos, pos[start] - window)), start - SECTION)
    right = min(int(np.searchsorted(pos, pos[end - 1] + window, side="right")), end + SECTION)
    tagging, reach = np.eye(right - left), 0
    for row, marker in enumerate(held[left:right]):
        near = marker.tagging[max(len(marker.tagging) - row, 0) :]
        tagging[row, row - len(near) : row] = tagging[row - len(near) : row, row] = near
        reach = max(reach, len(near))
    weights = equalising_weights(tagging, reach)
    return np.array([marker.label for marker in held[start:end]]), weights[start - left : end - left]


def equalising_weights(tagging: np.ndarray, reach: int) -> np.ndarray:
    """The w >= 0 that minimises |Cw - 1|, by block pivoting (Portugal, Judice and Vicente 1994).

    C is symmetric, and 0 more than `reach` places from its diagonal. Many markers change sides at each step.
    Should that go in circles, Lawson and Hanson's method decides.
    """
    gram, target = np.zeros_like(tagging), tagging.sum(axis=0)  # The upper triangle of CC.
    for start in range(0, len(target), _TILE):
        rows, stop = slice(start, start + _TILE), start + _TILE + reach
        inner, columns = slice(max(start - reach, 0), stop), slice(start, stop + reach)
        gram[rows, columns] = tagging[rows, inner] @ tagging[inner, columns]
    gram[np.diag_indices_from(gram)] *= 1 + 1e-10
    free = np.ones(len(target), dtype=bool)
    for _ in range(40):
        weights = np.zeros(len(target))
        band = _band_among(gram, np.flatnonzero(free), 2 * reach).T
        factor = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
        weights[free] = cho_solve_banded((factor, True), target[free], check_finite=False)
        wrong = np.where(free, weights < 0, blas.dsymv(1, gram.T, weights, lower=True) - target < -1e-9)
        if not wrong.any():
            return weights
        free ^= wrong
    from scipy.optimize import nnls  # Slow to import, and seldom needed.

    return nnls(tagging, np.ones(len(target)), maxiter=30 * len(target))[0]


@njit(cache=True, nogil=True)
def _band_among(upper: np.ndarray, chosen: np.ndarray, reach: int) -> np.ndarray:
    """The chosen rows and columns of a banded matrix, with each row moved to start at its diagonal."""
    widths = np.searchsorted(chosen, chosen + reach + 1) - np.arange(len(chosen))
    band = np.zeros((len(chosen), widths.max()))
    for row in range(len(chosen)):
        source = upper[chosen[row]]
        for offset in range(widths[row]):
            band[row, offset] = source[chosen[row + offset]]
    return band
