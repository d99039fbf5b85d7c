"""Each SNP's sum and maximum of r2 with a set of markers, without keeping the r2 themselves.

Most clones lack a diagnostic marker's donor allele. A centred SNP's product with a marker is the same from any
origin of the marker's dosage, so only the clones that differ from its commonest genotype need be visited.
Markers in a common segment are visited where they differ from a pattern, whose product counts as one more clone.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numba import njit

from ceara.genome.bits import LANES, add_weighted_rows, aligned_zeros
from ceara.models.call_patterns import CONSTANTS, Patterns, shared_patterns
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
    The numbers of the clones go on through the `patterns`.
    """

    dense: np.ndarray
    patterns: np.ndarray
    groups: np.ndarray
    starts: np.ndarray
    clones: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray], samples: int, maf: float) -> MarkerSet:
        """From blocks of float32 dosages, markers x samples with NaN missing."""
        dense, shared = ([np.empty((0, samples), np.float32)] for _ in range(2))
        groups, runs, most = [], [], _MOST_SPARSE * samples
        for dosages in blocks:
            patterns, unit = shared_patterns(dosages, most), dosages.copy()
            means, multipliers = unit_rows(unit, maf)
            dense.append(unit[(multipliers > 0) & (patterns.differing > most)])
            chosen, first = (
                np.flatnonzero((multipliers > 0) & (patterns.differing <= most)),
                sum(map(len, shared)),
            )
            shared.append(patterns.calls[CONSTANTS:].astype(np.float32))
            for rows in (chosen[start : start + _GROUP] for start in range(0, len(chosen), _GROUP)):
                groups.append(len(rows))
                runs.append(_runs(dosages, rows, means, multipliers, patterns, samples + first))
        empty = np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32)
        lengths, clones, values = map(np.concatenate, zip(empty, *runs, strict=True))
        return cls(
            np.vstack(dense),
            np.vstack(shared),
            np.array(groups, np.int64),
            np.cumsum(lengths),
            clones,
            values,
        )

    @property
    def products(self) -> float:
        """The work for one SNP, in products of a dense matrix."""
        return self.dense.size + self.patterns.size + len(self.values) / _MOST_SPARSE

    def squared_correlations(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum and the largest of each of these ``unit_rows``' r2 with the markers."""
        total, largest = np.zeros((2, len(rows)))
        for start in range(0, len(rows), _TILE):
            band = slice(start, start + _TILE)
            for first in range(0, len(self.dense), _TILE):
                _add_squares(rows[band] @ self.dense[first : first + _TILE].T, total[band], largest[band])
        if len(self.values):
            extended = np.hstack([rows, rows @ self.patterns.T])
            runs = self.groups, -(-rows.shape[1] // _BAND), self.starts, self.clones, self.values
            turned, sums = (
                aligned_zeros((count, LANES), np.float32) for count in (extended.shape[1], _GROUP)
            )
            _add_sparse(extended, *runs, turned, sums, total, largest)
        return total, np.minimum(largest, 1)


@njit(cache=True, nogil=True)
def _runs(
    dosages: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    multipliers: np.ndarray,
    patterns: Patterns,
    first: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One group's lengths of runs, clones and values. `first` is the number of the first pattern as a clone."""
    samples, room, place = dosages.shape[1], patterns.differing[rows].sum() + len(rows) + 1, 0
    lengths = np.zeros((-(-samples // _BAND), len(rows)), np.int64)
    clones, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    for band in range(len(lengths)):
        for number, row in enumerate(rows):
            began, own, sign = place, patterns.own[row], 1 - 2 * patterns.flipped[row]
            if band == 0 and own >= CONSTANTS:
                clones[place], values[place], place = (
                    first + own - CONSTANTS,
                    sign * multipliers[row],
                    place + 1,
                )
            for clone in range(band * _BAND, min((band + 1) * _BAND, samples)):
                dosage, call = dosages[row, clone], 1 + sign * (patterns.calls[own, clone] - 1)
                clones[place] = clone
                values[place] = ((dosage if dosage == dosage else means[row]) - call) * multipliers[row]
                place += dosage != call
            lengths[band, number] = place - began
    return lengths.ravel(), clones[:place], values[:place]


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
    bands: int,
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
            for _ in range(bands):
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
