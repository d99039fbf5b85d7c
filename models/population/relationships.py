"""IBS distance and IBD sharing between clones, as PLINK 1.9 computes them from hard calls.

Pairs are in the order of ``np.triu_indices(clones, 1)``. No allele is special.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit

from ceara.genome.bits import popcount
from ceara.models.population.diversity import as_words, ratio


def bit_planes(calls: np.ndarray) -> np.ndarray:
    """For each row of calls, three planes of bits (rows x 3 x words): at least one ALT, two, and called."""
    calls = np.ascontiguousarray(calls)
    return np.stack([as_words(np.packbits(calls > least, axis=1)) for least in (0, 1, -1)], axis=1)


@dataclass
class Sharing:
    """Sums over markers, which add up across parts of a panel."""

    states: np.ndarray  # 3 x pairs: markers called in both; with an allele that differs; with both differing.
    lost_weight: np.ndarray  # For each pair, the weight of the markers that either clone lacks.
    totals: np.ndarray  # Markers; their weight; those that inform on IBD; and their three expectations.

    @classmethod
    def empty(cls, clones: int) -> Sharing:
        pairs = clones * (clones - 1) // 2
        return cls(np.zeros((3, pairs), np.int64), np.zeros(pairs), np.zeros(6))

    @property
    def informative(self) -> int:
        """The markers that vary, and so inform on IBD."""
        return int(self.totals[2])

    def add(self, calls: np.ndarray, counts: np.ndarray) -> None:
        """Count in some markers (markers x clones, -1 missing), whose genotype counts are given."""
        _count_states(bit_planes(calls.T), self.states)
        alt, ref = (counts[:, 1] + 2.0 * counts[:, column] for column in (2, 0))
        varies = (alt > 0) & (ref > 0)
        pq = alt * ref / np.maximum(alt + ref, 1) ** 2
        weight = np.where(varies, pq * (1 - pq), 1.0)
        gaps = counts.sum(axis=1) < calls.shape[1]
        if gaps.any():
            missing = (calls[gaps] < 0) * np.sqrt(weight[gaps, None])
            _add_lost_weight(missing.T @ missing, self.lost_weight)
        informs = varies & (alt + ref > 3)
        a, b = alt[informs], ref[informs]
        three = (a + b) * (a + b - 1) * (a + b - 2)
        four = three * (a + b - 3)
        self.totals += [
            len(calls),
            weight.sum(),
            informs.sum(),
            (2 * a * (a - 1) * b * (b - 1) / four).sum(),
            (4 * a * b * ((a - 1) * (a - 2) + (b - 1) * (b - 2)) / four).sum(),
            (2 * a * b * (a + b - 2) / three).sum(),
        ]

    def distances(self) -> np.ndarray:
        """PLINK's ``1-ibs``: sum |g_i - g_j| over shared markers / (2 x all markers), NaN if none is shared.

        Missing calls are made up for by scaling with the total weight over the shared weight. A marker
        weighs pq(1 - pq), or 1 if it does not vary.
        """
        markers, weight = self.totals[:2]
        shared = np.where(self.states[0] > 0, weight - self.lost_weight, 0)
        return ratio((self.states[1] + self.states[2]) * weight, 2 * markers * shared)

    def ibd(self) -> np.ndarray:
        """Z0, Z1 and Z2 (3 x pairs) by the method of moments of Purcell et al. (2007), kept within 0 and 1.

        Each pair uses the markers called in both. The expected IBS of unrelated clones comes from the
        panel's own allele counts, so population structure reads as kinship.
        """
        shared, some, both = self.states
        e00, e01, e11 = ratio(self.totals[3:], self.totals[2])
        z0 = ratio(ratio(both, shared), e00)
        z1 = ratio(ratio(some - both, shared) - z0 * e01, e11)
        z2 = ratio(shared - some, shared) - z0 * (1 - e00 - e01) - z1 * (1 - e11)
        z = np.array([z0, z1, z2])
        for state in range(3):
            z[:, z[state] > 1] = np.eye(3)[:, [state]]
        for state in range(3):
            negative = z[state] < 0
            z[state, negative] = 0
            z[:, negative] /= z[:, negative].sum(axis=0)
        return z


@njit(cache=True, nogil=True)
def _count_states(planes: np.ndarray, states: np.ndarray) -> None:
    clones = len(planes)
    for tile in range(0, clones, 64):  # A tile of partners stays in the cache while all others meet it.
        for i in range(min(tile + 64, clones)):
            before = i * (2 * clones - i - 3) // 2 - 1
            for j in range(max(tile, i + 1), min(tile + 64, clones)):
                shared = some = both = 0
                for w in range(planes.shape[2]):
                    called = planes[i, 2, w] & planes[j, 2, w]
                    low = (planes[i, 0, w] ^ planes[j, 0, w]) & called
                    high = (planes[i, 1, w] ^ planes[j, 1, w]) & called
                    shared += popcount(called)
                    some += popcount(low | high)
                    both += popcount(low & high)
                states[0, before + j] += shared
                states[1, before + j] += some
                states[2, before + j] += both


@njit(cache=True, nogil=True)
def _add_lost_weight(missing_in_both: np.ndarray, lost: np.ndarray) -> None:
    own = np.diag(missing_in_both)
    pair = 0
    for i in range(len(own)):
        for j in range(i + 1, len(own)):
            lost[pair] += own[i] + own[j] - missing_in_both[i, j]
            pair += 1
