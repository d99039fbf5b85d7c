"""Rotating markers in 16-bit integers, each row and column in the finest unit that cannot overflow.

A marker's unit divides an allele evenly, so rounding only shifts its calls, and contrasts ignore a shift.
The rounding of the vectors moves x'Px by about 1e-5 of itself.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from ceara.genome.bits import aligned_zeros
from ceara.models.integer_tiles import PAIRS_IN_PASS, PAIRS_IN_SUM, PANELS_HELD, SIDE, add_to_tile

_BAND = 4 * SIDE  # Of columns, which are copied to be rounded.
_LARGEST = 32_000
_LONGEST = (
    46_000  # Of the numbers in one sum. By Cauchy and Schwarz, the product of two such fits in 32 bits.
)


class RoundedRotation:
    """Multiplication by clones x contrasts ``vectors``. Of lower triangular ones, the large diagonal is not rounded.

    Its layout suits one kind of processor, so each task makes its own.
    """

    def __init__(self, vectors: np.ndarray, is_triangular: bool) -> None:
        self._diagonal = vectors.diagonal().copy() if is_triangular else np.empty(0, np.float32)
        self._words, steps = _panels_for(vectors.T), []
        for first in range(0, vectors.shape[1], _BAND):
            columns = np.array(vectors[:, first : first + _BAND].T, np.float32, order="C")
            if is_triangular:
                np.fill_diagonal(columns[:, first:], 0)
            steps.append(_fill(columns, False, self._words[first // SIDE :]))
        self._steps = np.concatenate(steps)

    def times(self, rows: np.ndarray) -> np.ndarray:
        """``rows`` is markers x clones of centred dosages, in single precision and C order."""
        words = _panels_for(rows)
        return _product(rows, words, _fill(rows, True, words), self._words, self._steps, self._diagonal)


def _panels_for(rows: np.ndarray) -> np.ndarray:
    return aligned_zeros((-(-len(rows) // SIDE), (rows.shape[1] + 1) // 2, SIDE), np.int32)


@njit(cache=True, nogil=True, fastmath=True)
def _fill(rows: np.ndarray, are_markers: bool, words: np.ndarray) -> np.ndarray:
    """Round the rows into these panels, and return what a step of 1 stands for in each."""
    steps, lines = np.empty(len(rows), np.float32), np.zeros((SIDE, 2 * words.shape[1]), np.int16)
    paired, bits = lines.view(np.int32), rows.view(np.int32)
    for first in range(0, len(rows), SIDE):
        for number in range(first, min(first + SIDE, len(rows))):
            row, line, longest = rows[number], lines[number - first], np.float32(1e-30)
            for start in range(0, len(row), 2 * PAIRS_IN_SUM):
                part, squares = row[start : start + 2 * PAIRS_IN_SUM], np.float32(0)
                for clone in range(len(part)):
                    squares += part[clone] * part[clone]
                longest = max(longest, squares)
            farthest = _farthest(row, bits[number])
            units = np.float32(
                np.floor(min(_LONGEST / np.sqrt(longest), _LARGEST / max(abs(farthest), 1e-15)))
            )
            # From one of the calls the others are whole steps away, and none falls half way between two.
            origin = np.float32(farthest * are_markers)
            shift = np.rint(origin * units)
            for clone in range(len(row)):
                line[clone] = np.int32(np.rint((row[clone] - origin) * units) + shift)
            steps[number] = 1 / units
        panel = words[first // SIDE]
        for pair in range(len(panel)):
            for lane in range(SIDE):
                panel[pair, lane] = paired[lane, pair]
    return steps


@njit(cache=True, nogil=True)
def _farthest(row: np.ndarray, bits: np.ndarray) -> float:
    """The value that is farthest from 0. Sizes are compared as integers, which the compiler can do many at once."""
    largest = np.int32(0)
    for clone in range(len(bits)):
        largest = max(largest, np.int32(bits[clone] & 0x7FFFFFFF))
    clone = 0
    while bits[clone] & 0x7FFFFFFF != largest:
        clone += 1
    return row[clone]


@njit(cache=True, nogil=True)
def _product(
    rows: np.ndarray,
    markers: np.ndarray,
    marker_steps: np.ndarray,
    vectors: np.ndarray,
    vector_steps: np.ndarray,
    diagonal: np.ndarray,
) -> np.ndarray:
    pairs, rotated = markers.shape[1], np.empty((len(rows), len(vector_steps)), np.float32)
    tiles = np.empty((len(markers), PANELS_HELD, SIDE, SIDE), np.float32)
    for group in range(0, len(vectors), PANELS_HELD):
        tiles[:] = 0
        held = min(PANELS_HELD, len(vectors) - group)
        for start in range(0, pairs, PAIRS_IN_PASS):
            for i in range(len(markers)):
                for j in range(held):
                    zeros = (group + j) * SIDE // 2 if len(diagonal) else 0
                    stop = min(start + PAIRS_IN_PASS, pairs)
                    if zeros < stop:
                        add_to_tile(tiles[i, j], markers[i], vectors[group + j], max(start, zeros), stop)
        columns = slice(group * SIDE, (group + held) * SIDE)
        steps, own = vector_steps[columns], diagonal[columns]
        for marker in range(len(rows)):
            out, row, sums = rotated[marker, columns], rows[marker, columns], tiles[marker // SIDE]
            for j in range(held):
                for lane in range(min(SIDE, len(out) - j * SIDE)):
                    out[j * SIDE + lane] = sums[j, marker % SIDE, lane]
            for column in range(len(out)):
                out[column] *= marker_steps[marker] * steps[column]
            for column in range(len(own)):
                out[column] += own[column] * row[column]
    return rotated
