"""Linkage disequilibrium among one chromosome's markers, summed into bins as it is computed.

r2 is PLINK's ``--r2``: the squared Pearson correlation of two markers' hard calls, over the clones called
at both. It is undefined, and the pair left out, if either marker does not vary among those clones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.optimize import isotonic_regression

from ceara.genome.bits import popcount
from ceara.models.population.diversity import ratio
from ceara.models.population.relationships import bit_planes

BLOCK_REACH = 3  # Blocks are judged on pairs from one to this many block lengths apart.
_FEWEST_SPANNING = 30  # Pairs that must span a place before their share means anything.
_STRIP = 1 << 19


@dataclass(frozen=True)
class MarkerPlanes:
    """Markers in order of position, with their calls as ``bit_planes``."""

    pos: np.ndarray
    planes: np.ndarray

    @classmethod
    def of_calls(cls, pos: np.ndarray, calls: np.ndarray) -> MarkerPlanes:
        """From int8 calls (markers x clones, -1 missing)."""
        return cls(np.asarray(pos, np.int64), bit_planes(calls))

    def take(self, rows: np.ndarray | slice) -> MarkerPlanes:
        return MarkerPlanes(self.pos[rows], np.ascontiguousarray(self.planes[rows]))

    def pairs(self, nearest: int = 0, farthest: int = 1 << 41) -> Iterator[tuple[np.ndarray, ...]]:
        """The rows i < j, and r2, of the pairs at these distances: a bounded strip of them at a time."""
        first = np.maximum(np.searchsorted(self.pos, self.pos + nearest), np.arange(len(self.pos)) + 1)
        stop = np.maximum(np.searchsorted(self.pos, self.pos + farthest, "right"), first)
        strips = np.cumsum(stop - first) // _STRIP
        for rows in np.split(np.arange(len(self.pos)), np.flatnonzero(np.diff(strips)) + 1):
            yield _correlate(self.planes, rows, first, stop)


@njit(cache=True, nogil=True, error_model="numpy")
def _correlate(
    planes: np.ndarray, rows: np.ndarray, first: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size, words = (stop[rows] - first[rows]).sum(), planes.shape[2]
    left, right, r2 = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    if size == 0:
        return left, right, r2
    own = np.zeros((stop[rows[-1]] - rows[0], 3), np.int64)
    for i in range(len(own)):
        for plane in range(3):
            for w in range(words):
                own[i, plane] += popcount(planes[rows[0] + i, plane, w])
    found = 0
    for i in rows:
        for j in range(first[i], stop[i]):
            n = xy = 0
            for w in range(words):  # A call is the sum of its two bits, and the second implies the first.
                n += popcount(planes[i, 2, w] & planes[j, 2, w])
                xy += popcount(planes[i, 0, w] & planes[j, 0, w])
                xy += popcount((planes[i, 0, w] & planes[j, 1, w]) ^ (planes[i, 1, w] & planes[j, 0, w]))
                xy += 3 * popcount(planes[i, 1, w] & planes[j, 1, w])
            x_some, x_two, x_called = own[i - rows[0], 0], own[i - rows[0], 1], own[i - rows[0], 2]
            y_some, y_two, y_called = own[j - rows[0], 0], own[j - rows[0], 1], own[j - rows[0], 2]
            if n != x_called or n != y_called:
                x_some = x_two = y_some = y_two = 0
                for w in range(words):
                    x_some += popcount(planes[i, 0, w] & planes[j, 2, w])
                    x_two += popcount(planes[i, 1, w] & planes[j, 2, w])
                    y_some += popcount(planes[j, 0, w] & planes[i, 2, w])
                    y_two += popcount(planes[j, 1, w] & planes[i, 2, w])
            x, y = x_some + x_two, y_some + y_two
            spread = float(n * (x + 2 * x_two) - x * x) * float(n * (y + 2 * y_two) - y * y)
            if spread > 0:
                left[found], right[found], r2[found] = i, j, float(n * xy - x * y) ** 2 / spread
                found += 1
    return left[:found], right[:found], r2[:found]


def distance_bins(max_distance: int, width: int | None = None) -> np.ndarray:
    """The longest distance of each bin: equal bins, or ten a decade from 10 bases.

    >>> distance_bins(25).tolist()
    [10, 13, 16, 20, 25]
    """
    powers = np.arange(1, np.log10(max_distance), 0.1)
    ends = np.arange(width, max_distance, width) if width else np.round(10**powers)
    return np.unique(np.append(ends, max_distance).astype(np.int64))


def decay_sums(markers: MarkerPlanes, bins: np.ndarray) -> np.ndarray:
    """For each distance bin (3 x bins): its pairs, their summed distance and their summed r2."""
    sums = np.zeros((3, len(bins)))
    for left, right, r2 in markers.pairs(0, int(bins[-1])):
        _add_by_distance(markers.pos[right] - markers.pos[left], r2, bins, sums)
    return sums


@njit(cache=True, nogil=True)
def _add_by_distance(distance: np.ndarray, r2: np.ndarray, bins: np.ndarray, sums: np.ndarray) -> None:
    at = 0
    for pair in range(len(r2)):
        if pair and distance[pair] < distance[pair - 1]:  # Distances rise until the next marker's turn.
            at = 0
        while bins[at] < distance[pair]:
            at += 1
        sums[0, at] += 1
        sums[1, at] += distance[pair]
        sums[2, at] += r2[pair]


def decay_distance(
    distance: np.ndarray, r2: np.ndarray, pairs: np.ndarray, threshold: float
) -> tuple[float, str]:
    """Where a binned curve falls to the threshold, with `reached`; or NaN, with `always_above` or `_below`.

    Neighbouring bins are pooled until the curve never rises (isotonic regression), so that one noisy bin
    cannot decide. The crossing is then interpolated in a straight line.

    >>> decay_distance(np.array([10, 30]), np.array([0.75, 0.25]), np.array([9, 9]), 0.5)
    (20.0, 'reached')
    """
    curve = isotonic_regression(r2, weights=pairs, increasing=False).x
    below = np.flatnonzero(curve <= threshold)
    if not len(below) or below[0] == 0:
        return np.nan, "always_below" if len(below) else "always_above"
    around = [below[0], below[0] - 1]
    return float(np.interp(threshold, curve[around], distance[around])), "reached"


def heat_map(markers: MarkerPlanes, cells: int) -> dict[str, np.ndarray]:
    """Mean r2 between equal runs of consecutive markers, for the cells on and above the diagonal."""
    cells = min(cells, len(markers.pos))
    cell = np.arange(len(markers.pos)) * cells // len(markers.pos)
    pairs, sums = np.zeros(cells * cells, np.int64), np.zeros(cells * cells)
    for left, right, r2 in markers.pairs():
        index = cell[left] * cells + cell[right]
        pairs += np.bincount(index, minlength=cells * cells)
        sums += np.bincount(index, r2, cells * cells)
    filled = np.flatnonzero(pairs)
    row, column = np.divmod(filled, cells)
    starts = markers.pos[np.searchsorted(cell, np.arange(cells))]
    return {
        "row": row,
        "column": column,
        "row_start": starts[row],
        "column_start": starts[column],
        "pairs": pairs[filled],
        "r2": sums[filled] / pairs[filled],
    }


def find_blocks(
    markers: MarkerPlanes, length: int, min_r2: float, min_share: float
) -> list[dict[str, float]]:
    """Stretches of at least ``length`` bases across which distant markers stay in strong LD.

    Take the pairs one to ``BLOCK_REACH`` lengths apart, and call those with r2 >= ``min_r2`` linked. A place
    is in a block if at least ``min_share`` of the pairs that span it are linked. Runs of such places are
    taken to the outermost markers, within a length, that are themselves often linked inwards; and
    they are joined across gaps shorter than a length.
    """
    pos, count = markers.pos, len(markers.pos)
    tested, linked = np.zeros((2, 2, count))  # Each marker's partners ahead, and behind.
    for left, right, r2 in markers.pairs(length, BLOCK_REACH * length):
        for side, rows in enumerate((left, right)):
            tested[side] += np.bincount(rows, minlength=count)
            linked[side] += np.bincount(rows[r2 >= min_r2], minlength=count)
    spanning, spanning_linked = (np.cumsum(ends[0] - ends[1]) for ends in (tested, linked))
    inside = (spanning >= _FEWEST_SPANNING) & (spanning_linked >= min_share * spanning)
    # If a share f of markers makes a block, f^2 of pairs are linked, and f of such a marker's partners.
    anchors = ratio(linked, tested) >= np.sqrt(min_share) / 2
    spans: list[list[int]] = []
    for first, last in np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2):
        # Pairs that leave the block dilute the share near its ends, so its last markers lie outside the run.
        low, high = np.searchsorted(pos, [pos[first] - length, pos[last] + length + 1])
        opening, closing = (low + np.flatnonzero(anchors[side, low:high]) for side in (0, 1))
        if not len(opening) or not len(closing) or pos[closing[-1]] - pos[opening[0]] < length:
            continue
        if spans and pos[opening[0]] - pos[spans[-1][1]] < length:
            spans[-1][1] = closing[-1]
        else:
            spans.append([opening[0], closing[-1]])
    blocks = []
    for first, last in spans:
        within = markers.take(slice(first, last + 1, 1 + (last - first) // 1000))
        blocks.append(
            {
                "start": pos[first],
                "end": pos[last],
                "markers": last - first + 1,
                "linked_markers": anchors[:, first : last + 1].any(axis=0).sum(),
                "r2": heat_map(within, 1)["r2"].sum(),
            }
        )
    return blocks
