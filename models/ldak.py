"""LDAK's weights (Speed et al. 2012): a marker that many others tag counts for less in a kinship.

With C_jk the squared correlation of markers within a window of each other, the weights are the w >= 0
that bring Cw closest to 1 by least squares. Missing calls count as the marker's mean.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

# Markers solved at a time, and the most that are looked at on either side.
SECTION = 1000
THINNING_R2 = 0.98


@dataclass(frozen=True)
class Markers:
    """Markers in order of position. `index` is the caller's own; `unit` rows are centred, of length 1."""

    index: np.ndarray
    pos: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, index: np.ndarray, pos: np.ndarray, dosages: np.ndarray) -> Markers:
        """From markers x samples dosages, NaN where missing. Markers that do not vary are left out."""
        called = np.maximum(np.isfinite(dosages).sum(axis=1), 1)
        centred = np.nan_to_num(dosages - (np.nansum(dosages, axis=1, dtype=float) / called)[:, None])
        lengths = np.linalg.norm(centred, axis=1)
        varies = lengths > 1e-4
        return cls(index[varies], pos[varies], centred[varies] / lengths[varies, None])

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | np.ndarray) -> Markers:
        return Markers(self.index[rows], self.pos[rows], self.unit[rows])

    def __add__(self, later: Markers) -> Markers:
        pairs = (self.index, later.index), (self.pos, later.pos), (self.unit, later.unit)
        return Markers(*map(np.concatenate, pairs))

    def tagging(self, others: Markers, window: int) -> np.ndarray:
        """Squared correlations with `others`, and 0 for pairs more than `window` base pairs apart."""
        return (self.unit @ others.unit.T) ** 2 * (np.abs(self.pos[:, None] - others.pos) <= window)


def thin(stream: Iterable[Markers], window: int) -> Iterator[Markers]:
    """Drop each marker that a kept one before it, within the window and SECTION kept markers, duplicates."""
    recent = None
    for markers in stream:
        for start in range(0, len(markers), 256):
            new = markers[start : start + 256]
            recent = new[:0] if recent is None else recent[recent.pos >= new.pos[0] - window][-SECTION:]
            pool = recent + new
            duplicates = new.tagging(pool, window) > THINNING_R2
            kept = list(range(len(recent)))
            for row in range(len(new)):
                if not (duplicates[row].sum() > 1 and duplicates[row, kept[-SECTION:]].any()):
                    kept.append(len(recent) + row)
            yield pool[np.array(kept[len(recent) :], dtype=np.int64)]
            recent = pool[np.array(kept)]


def ldak_weights(stream: Iterable[Markers], window: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices and weights of one chromosome's thinned markers, a section at a time.

    Each section is solved with a window's width of markers on each side. Markers not returned weigh 0.
    """
    held, done = None, 0
    for markers in thin(stream, window):
        held = markers if held is None else held + markers
        while len(held) >= done + 2 * SECTION:
            yield _solve_section(held, done, window)
            held, done = held[done:], SECTION
    while held is not None and done < len(held):
        yield _solve_section(held, done, window)
        done += SECTION


def _solve_section(held: Markers, start: int, window: int) -> tuple[np.ndarray, np.ndarray]:
    end = min(start + SECTION, len(held))
    left = max(int(np.searchsorted(held.pos, held.pos[start] - window)), start - SECTION)
    right = min(int(np.searchsorted(held.pos, held.pos[end - 1] + window, side="right")), end + SECTION)
    buffered = held[left:right]
    weights = equalising_weights(buffered.tagging(buffered, window))
    return held.index[start:end], weights[start - left : end - left]


def equalising_weights(tagging: np.ndarray) -> np.ndarray:
    """The w >= 0 that minimises |Cw - 1|, by block pivoting (Portugal, Judice and Vicente 1994).

    Many markers change sides at each step. Should that go in circles, Lawson and Hanson's method decides.
    """
    gram, target = tagging.T @ tagging, tagging.sum(axis=0)
    gram[np.diag_indices_from(gram)] *= 1 + 1e-10
    free = np.ones(len(target), dtype=bool)
    for _ in range(40):
        weights = np.zeros(len(target))
        weights[free] = cho_solve(cho_factor(gram[np.ix_(free, free)], check_finite=False), target[free])
        wrong = np.where(free, weights < 0, gram @ weights - target < -1e-9)
        if not wrong.any():
            return weights
        free ^= wrong
    from scipy.optimize import nnls  # Slow to import, and seldom needed.

    return nnls(tagging, np.ones(len(target)), maxiter=30 * len(target))[0]
