"""Kinship matrices as sums over markers, so that any blocks of markers can be added in any order.

With g the ALT dosage, p its mean over the called samples divided by 2, and q = 1 - p, each method codes a
marker as w and divides sum(w w') by the sum of a scale. A missing call is coded 0, the mean.

| method      | w                                              | scale   | source                          |
|-------------|------------------------------------------------|---------|---------------------------------|
| `additive`  | g - 2p                                         | 2pq     | rrBLUP's A.mat; VanRaden (2008) |
| `gcta`      | (g - 2p) / sqrt(2pq)                           | 1       | GCTA's --make-grm               |
| `scaled`    | (g - 2p) / sd(g), on the mean-filled dosages   | 1       | R's prcomp(scale. = TRUE)       |
| `dominance` | -2p^2, 2pq and -2q^2 for g = 0, 1 and 2        | (2pq)^2 | Vitezica et al. (2013)          |

`gcta` divides each pair by the markers called in both. `dominance` rounds the dosages. A marker counts if its
minor allele frequency is at least 1/(2n), as in A.mat, and at least ``maf``.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numba import njit
from scipy.linalg.blas import get_blas_funcs

from ceara.genome.bits import popcount
from ceara.models import integer_products, integer_tiles

Method = Literal["additive", "gcta", "scaled", "dominance"]
_SINGLE_PRECISION_MARKERS = 16_384  # Sums move to double precision this often.


@dataclass(frozen=True)
class Kinship:
    """A clones x clones matrix. It is singular: never invert it. ``scale`` is the divisor that it has had."""

    clones: list[str]
    matrix: np.ndarray
    markers: int = 0
    scale: float = 1.0

    def of(self, clones: Iterable[str]) -> np.ndarray:
        """The matrix of these clones, in their order."""
        places = {clone: place for place, clone in enumerate(self.clones)}
        chosen = np.array([places[clone] for clone in clones], np.int64)
        return self.matrix[np.ix_(chosen, chosen)]


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _called_mean(row: np.ndarray) -> float:
    total, called = 0.0, 0
    for j in range(len(row)):
        total += row[j] if row[j] == row[j] else 0.0
        called += row[j] == row[j]
    return total / max(called, 1)


@njit(cache=True, nogil=True)
def row_means(values: np.ndarray) -> np.ndarray:
    """Each row's mean without NaN, or 0."""
    means = np.empty(len(values))
    for i in range(len(values)):
        means[i] = _called_mean(values[i])
    return means


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def centre(dosages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Subtract each row's mean in place, with 0 for NaN. Returns the means and the sums of squares."""
    means, squares = np.zeros(len(dosages)), np.zeros(len(dosages))
    for i in range(len(dosages)):
        row, mean, square = dosages[i], _called_mean(dosages[i]), 0.0
        for j in range(len(row)):
            centred = row[j] - mean if row[j] == row[j] else 0.0
            row[j] = centred
            square += centred * centred
        means[i], squares[i] = mean, square
    return means, squares


def is_common(frequency: np.ndarray, samples: int, maf: float) -> np.ndarray:
    """A.mat's filter, and ``maf``. The slack keeps a singleton whose frequency is rounded down."""
    return np.minimum(frequency, 1 - frequency) >= max(maf, 0.5 / samples) * (1 - 1e-6)


def code_markers(dosages: np.ndarray, method: Method, maf: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """w (markers x samples; ``dosages`` is overwritten) and each marker's scale: 0 if it is left out."""
    samples = dosages.shape[1]
    if method == "dominance":
        dosages = np.rint(dosages)
        calls = dosages.copy()
    means, squares = centre(dosages)
    p = means / 2
    used, variance = is_common(p, samples, maf), 2 * p * (1 - p)
    if method == "additive":
        return dosages, variance * used
    if method == "dominance":
        codes = np.stack([-2 * p**2, variance, -2 * (1 - p) ** 2, 0 * p], axis=1).astype(np.float32)
        genotypes = np.nan_to_num(calls, nan=3).astype(np.intp)
        return np.take_along_axis(codes, genotypes, axis=1), variance**2 * used
    if method == "scaled":
        variance = squares / max(samples - 1, 1)
        used &= variance > 1e-10
    dosages /= np.sqrt(np.where(used, variance, 1)).astype(dosages.dtype)[:, None]
    return dosages, used.astype(float)


class CrossProduct:
    """sum(w w') as a packed lower triangle, row by row."""

    def __init__(self, samples: int) -> None:
        self._samples = samples
        self._recent: np.ndarray | None = None
        self._in_integers: integer_products.CentredProducts | None = None
        self._recent_markers = 0
        self._total = np.zeros(samples * (samples + 1) // 2)

    def add(self, codes: np.ndarray) -> None:
        """``codes`` is markers x samples in C order, in single or double precision."""
        if not len(codes):
            return
        if self._recent is None:
            self._recent = np.zeros((self._samples, self._samples), codes.dtype, order="F")
        self._recent = get_blas_funcs("syrk", [codes])(
            1.0, codes.T, beta=1.0, c=self._recent, overwrite_c=True
        )
        self._count(len(codes))

    def add_centred_dosages(self, codes: np.ndarray) -> None:
        """The same for `additive` codes, which are rounded (``models.integer_products``) where that is quicker."""
        if not integer_tiles.IS_FASTER:
            return self.add(codes)
        self._in_integers = self._in_integers or integer_products.CentredProducts(self._samples)
        self._in_integers.add(codes)
        return self._count(len(codes))

    def _count(self, markers: int) -> None:
        self._recent_markers += markers
        if self._recent_markers >= _SINGLE_PRECISION_MARKERS:
            self.triangle()

    def add_flags(self, flags: np.ndarray) -> None:
        """The same for rows of booleans, by counting bits."""
        bits = np.packbits(flags, axis=0)
        words = np.pad(bits, ((0, -len(bits) % 8), (0, 0))).T.copy().view(np.int64)
        _add_shared_bits(words, self._total)

    def triangle(self) -> np.ndarray:
        if self._recent is not None and self._recent_markers:
            _move_triangle(self._recent.T, self._total)
        if self._in_integers is not None and self._recent_markers:
            self._in_integers.move_to(self._total)
        self._recent_markers = 0
        return self._total


@njit(cache=True, nogil=True)
def _add_shared_bits(words: np.ndarray, triangle: np.ndarray) -> None:
    for i in range(len(words)):
        own, out = words[i], triangle[i * (i + 1) // 2 :]
        for j in range(i + 1):
            other, shared = words[j], 0
            for word in range(len(own)):
                shared += popcount(own[word] & other[word])
            out[j] += shared


@njit(cache=True, nogil=True)
def _move_triangle(square: np.ndarray, triangle: np.ndarray) -> None:
    for i in range(len(square)):
        row, out = square[i], triangle[i * (i + 1) // 2 :]
        for j in range(i + 1):
            out[j] += row[j]
            row[j] = 0


@njit(cache=True, nogil=True)
def from_triangle(triangle: np.ndarray, size: int) -> np.ndarray:
    """The symmetric matrix of a packed lower triangle."""
    square = np.empty((size, size), triangle.dtype)
    for i in range(size):
        for j in range(i + 1):
            square[i, j] = square[j, i] = triangle[i * (i + 1) // 2 + j]
    return square


@njit(cache=True, nogil=True)
def among_triangle(triangle: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Some rows and columns of that matrix, in double precision."""
    square = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            later, earlier = max(rows[i], rows[j]), min(rows[i], rows[j])
            square[i, j] = square[j, i] = triangle[later * (later + 1) // 2 + earlier]
    return square


@dataclass
class KinshipSum:
    """A kinship before its division. Sums of disjoint groups of markers add up to the sum of their union."""

    triangle: np.ndarray
    markers: int = 0
    scale: float = 0.0
    unshared: np.ndarray | None = field(default=None, repr=False)  # For `gcta`: each pair's missing markers.

    def __add__(self, other: KinshipSum) -> KinshipSum:
        missing = [part.unshared for part in (self, other) if part.unshared is not None]
        unshared = np.sum(missing, axis=0) if missing else None
        return KinshipSum(
            self.triangle + other.triangle, self.markers + other.markers, self.scale + other.scale, unshared
        )

    def divided(self) -> np.ndarray:
        """The kinship's packed lower triangle; zeros without markers."""
        divisor = self.scale if self.unshared is None else self.scale - self.unshared
        return self.triangle / np.where(divisor > 1e-9, divisor, np.inf)

    def kinship(self, clones: list[str]) -> Kinship:
        return Kinship(clones, from_triangle(self.divided(), len(clones)), self.markers, self.scale)
