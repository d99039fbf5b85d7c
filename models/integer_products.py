"""Cross-products of centred dosages in 16-bit integers.

In units of 0.0005, a marker's calls and its dosages of up to three decimals differ by whole numbers. So rounding
only shifts the marker, and centring the sum undoes that. Other dosages, and the mean that stands for a missing
call, move by at most 0.00025. So may a genotype class, where the mean lies half way between two units.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from ceara.genome.bits import aligned_zeros
from ceara.models.integer_tiles import PAIRS_IN_PASS, PANELS_HELD, SIDE, add_to_tile

_UNITS = 2000  # A sum of products of two dosages of 2 just fits in 32 bits.


class CentredProducts:
    """sum(w w') over rows w that sum to 0 and lie between -2 and 2."""

    def __init__(self, samples: int) -> None:
        panels = -(-samples // SIDE)
        self._samples = samples
        self._tiles = np.zeros((panels * (panels + 1) // 2, SIDE, SIDE), np.float32)
        self._words = aligned_zeros((panels, PAIRS_IN_PASS, SIDE), np.int32)

    def add(self, codes: np.ndarray) -> None:
        """``codes`` is markers x samples, in single precision."""
        for start in range(0, len(codes), 2 * PAIRS_IN_PASS):
            _add_pass(codes[start : start + 2 * PAIRS_IN_PASS], self._words, self._tiles)

    def move_to(self, triangle: np.ndarray) -> None:
        """Add the sum to a packed lower triangle, and start again from 0."""
        _move_centred(self._tiles, self._samples, triangle)
        self._tiles[:] = 0


@njit(cache=True, nogil=True)
def _add_pass(codes: np.ndarray, words: np.ndarray, tiles: np.ndarray) -> None:
    pairs, line = (len(codes) + 1) // 2, np.zeros((len(words), SIDE, 2), np.int16)
    flat, paired = line.reshape(-1), line.reshape(len(words), -1).view(np.int32)
    for pair in range(pairs):
        first, second = codes[2 * pair], codes[min(2 * pair + 1, len(codes) - 1)]
        units = np.float32(_UNITS * (2 * pair + 1 < len(codes)))
        for sample in range(len(first)):
            flat[2 * sample] = np.int32(np.rint(first[sample] * np.float32(_UNITS)))
            flat[2 * sample + 1] = np.int32(np.rint(second[sample] * units))
        for panel in range(len(words)):
            for lane in range(SIDE):
                words[panel, pair, lane] = paired[panel, lane]
    for group in range(0, len(words), PANELS_HELD):
        for i in range(group, len(words)):
            for j in range(group, min(group + PANELS_HELD, i + 1)):
                add_to_tile(tiles[i * (i + 1) // 2 + j], words[i], words[j], 0, pairs)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _move_centred(tiles: np.ndarray, samples: int, triangle: np.ndarray) -> None:
    means, rows = np.zeros(samples), np.empty(samples + SIDE, np.float32)
    for centring in range(2):
        overall = means.mean()
        for i in range(samples):
            first = (i // SIDE) * (i // SIDE + 1) // 2
            for panel in range(i // SIDE + 1):
                for lane in range(SIDE):
                    rows[panel * SIDE + lane] = tiles[first + panel, i % SIDE, lane]
            if centring:
                out, own = triangle[i * (i + 1) // 2 :], overall - means[i]
                for j in range(i + 1):
                    out[j] += (rows[j] - means[j] + own) * _UNITS**-2.0
                continue
            total = np.float64(rows[i])
            for j in range(i):
                total += rows[j]
                means[j] += rows[j] * (1 / samples)
            means[i] += total / samples
