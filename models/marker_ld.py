"""Each SNP's sum and maximum of r2 with a set of markers, without keeping the r2 themselves.

Most clones lack a diagnostic marker's donor allele. A centred SNP's product with a marker is the same from any
origin of the marker's dosage, so only the clones that differ from its commonest genotype need be visited.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numba import njit

from ceara.genome.bits import LANES, add_weighted_rows
from ceara.models.kinship import centre, is_common

_MOST_SPARSE = 0.45  # Where more of the clones differ, a dense product is quicker.
_TILE = 2048
_BAND, _GROUP = 384, 256  # Clones and markers whose numbers stay in the processor's cache together.


def unit_rows(dosages: np.ndarray, maf: float) -> tuple[np.ndarray, np.ndarray]:
    """Centre each row in place and scale it to length 1, so that a product is a correlation.

    Return the means and the multipliers. A missing dosage is the mean. A row that does not vary, or is rarer
    than `maf`, becomes 0, and so does its multiplier.
    """
    means, squares = centre(dosages)
    varies = (squares > 1e-9) & (is_common(means / 2, dosages.shape[1], maf) | (maf == 0))
    multipliers = np.where(varies, 1 / np.sqrt(np.maximum(squares, 1e-9)), 0).astype(np.float32)
    dosages *= multipliers[:, None]
    return means, multipliers


@dataclass(frozen=True)
class MarkerSet:
    """Unit rows, each either `dense` or as `values` at some `clones`.

    The latter lie in the order in which they are visited: by groups of markers, then bands of clones, then markers.
    `starts` has where each such run begins, and `groups` each group's number of markers.
    """

    dense: np.ndarray
    groups: np.ndarray
    starts: np.ndarray
    clones: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray], samples: int, maf: float) -> MarkerSet:
        """From blocks of float32 dosages, markers x samples with NaN missing, which are overwritten."""
        dense, groups, runs = [np.empty((0, samples), np.float32)], [], []
        for dosages in blocks:
            counts = np.array([(dosages == level).sum(axis=1) for level in range(3)])
            commonest, is_sparse = counts.argmax(axis=0), counts.max(axis=0) >= (1 - _MOST_SPARSE) * samples
            differs = dosages != commonest[:, None].astype(np.float32)
            means, multipliers = unit_rows(dosages, maf)
            dense.append(dosages[(multipliers > 0) & ~is_sparse])
            chosen, origins = np.flatnonzero((multipliers > 0) & is_sparse), (commonest - means) * multipliers
            for rows in (chosen[start : start + _GROUP] for start in range(0, len(chosen), _GROUP)):
                groups.append(len(rows))
                runs.append(
                    _runs(dosages, differs, origins, rows, int((samples - counts.max(axis=0)[rows]).sum()))
                )
        empty = np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32)
        lengths, clones, values = map(np.concatenate, zip(empty, *runs, strict=True))
        return cls(np.vstack(dense), np.array(groups, np.int64), np.cumsum(lengths), clones, values)

    @property
    def products(self) -> float:
        """The work for one SNP, in products of a dense matrix."""
        return self.dense.size + len(self.values) / _MOST_SPARSE

    def squared_correlations(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum and the largest of each of these ``unit_rows``' r2 with the markers."""
        total, largest = np.zeros((2, len(rows)))
        for start in range(0, len(rows), _TILE):
            band = slice(start, start + _TILE)
            for first in range(0, len(self.dense), _TILE):
                _add_squares(rows[band] @ self.dense[first : first + _TILE].T, total[band], largest[band])
        if len(self.values):
            room = _aligned(rows.shape[1]), _aligned(_GROUP)
            _add_sparse(rows, self.groups, self.starts, self.clones, self.values, *room, total, largest)
        return total, np.minimum(largest, 1)


@njit(cache=True, nogil=True)
def _runs(
    unit: np.ndarray, differs: np.ndarray, origins: np.ndarray, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One group's lengths of runs, clones and values, for the `count` places where these rows differ."""
    lengths = np.zeros((-(-unit.shape[1] // _BAND), len(rows)), np.int64)
    clones, values, place = np.empty(count + 1, np.uint32), np.empty(count + 1, np.float32), 0
    for band in range(len(lengths)):
        for number, row in enumerate(rows):
            first = place
            for clone in range(band * _BAND, min((band + 1) * _BAND, unit.shape[1])):
                clones[place], values[place] = clone, unit[row, clone] - origins[row]
                place += differs[row, clone]
            lengths[band, number] = place - first
    return lengths.ravel(), clones[:count], values[:count]


def _aligned(samples: int) -> np.ndarray:
    """Room for samples x ``LANES`` numbers. A row that straddles cache lines takes twice as long to load."""
    room = np.zeros(samples * LANES + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: samples * LANES].reshape(samples, LANES)


@njit(cache=True, nogil=True, fastmath=True)
def _add_squares(correlations: np.ndarray, total: np.ndarray, largest: np.ndarray) -> None:
    for i in range(len(correlations)):
        row, row_total, row_largest = correlations[i], np.float32(0), np.float32(0)
        for j in range(len(row)):
            square = row[j] * row[j]
            row_total += square
            row_largest = square if square > row_largest else row_largest
        total[i] += row_total
        largest[i] = max(largest[i], row_largest)


# It allocates nothing, and counting references to each row would slow the short runs.
@njit(cache=True, nogil=True, fastmath=True, _nrt=False)
def _add_sparse(
    rows: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    clones: np.ndarray,
    values: np.ndarray,
    turned: np.ndarray,
    sums: np.ndarray,
    total: np.ndarray,
    largest: np.ndarray,
) -> None:
    for first in range(0, len(rows), LANES):
        snps, run, totals, maxima = min(LANES, len(rows) - first), 0, total[first:], largest[first:]
        for clone in range(len(turned)):
            for lane in range(snps):
                turned[clone, lane] = rows[first + lane, clone]
        for count in groups:
            for _ in range(0, len(turned), _BAND):
                for marker in range(count):
                    add_weighted_rows(sums[marker], turned, clones, values, starts[run], starts[run + 1])
                    run += 1
            for marker in range(count):
                own = sums[marker]
                for lane in range(snps):
                    square = own[lane] * own[lane]
                    totals[lane] += square
                    maxima[lane] = square if square > maxima[lane] else maxima[lane]
                for lane in range(LANES):
                    own[lane] = 0
