"""Finding the markers that tell a donor species from a recipient (Wolfe et al. 2019)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

from ceara.genome.bits import WINDOW, lowest_bit, matching_bytes, popcount
from ceara.genome.packing import LOW_BITS, pack_calls

_SITES_IN_A_BYTE = 127


class DonorDistance:
    """Hamming distances from every sample to the donors, added up over sites, as PLINK 1.9's ``--distance``.

    A pair's distance is the sum of |g_i - g_j| over the sites called in both, scaled up by
    sum_all(w) / sum_shared(w), with w = pq(1 - pq), or 1 at a monomorphic site. The unit is allele counts.
    """

    def __init__(self, samples: int, donors: np.ndarray) -> None:
        self._donors = donors
        self._differences = np.zeros((len(donors), samples), np.int32)
        self._unshared = np.zeros((len(donors), samples))
        self._weight = 0.0

    def add(self, calls: np.ndarray) -> None:
        """``calls`` is sites x samples, int8, with -1 for missing."""
        self._weight += _add_distances(calls, self._donors, self._differences, self._unshared)

    def mean(self) -> np.ndarray:
        """Each sample's mean over the donors that it shares a site with; NaN if there is none."""
        shared = self._weight - self._unshared
        known = shared > 1e-9 * self._weight
        scaled = np.divide(self._differences * self._weight, shared, out=np.zeros(shared.shape), where=known)
        counts = known.sum(axis=0)
        return np.divide(scaled.sum(axis=0), counts, out=np.full(len(counts), np.nan), where=counts > 0)


@njit(cache=True, nogil=True)
def _add_distances(
    calls: np.ndarray, donors: np.ndarray, differences: np.ndarray, unshared: np.ndarray
) -> float:
    total, samples = 0.0, calls.shape[1]
    row, absent = np.zeros(samples + WINDOW, np.int8), np.empty(samples, np.int64)
    recent, lacking = np.zeros((len(donors), len(row)), np.uint8), np.zeros(samples)
    for number, site in enumerate(calls):
        missing, alt = 0, np.int32(0)
        for sample in range(samples):
            row[sample] = site[sample]
            alt = np.int32(alt + max(site[sample], np.int8(0)))
        for start in range(0, samples, WINDOW):
            found = matching_bytes(row, start, 0x80, 0x80)
            while found:
                absent[missing], missing, found = start + lowest_bit(found), missing + 1, found & found - 1
        p = alt / max(2 * (samples - missing), 1)
        weight = p * (1 - p) * (1 - p * (1 - p)) if 0 < p < 1 else 1.0
        total += weight
        for k in range(missing):
            lacking[absent[k]] += weight
        for index in range(len(donors)):
            donor = row[donors[index]]
            if donor < 0:  # The sites that both lack are counted for each.
                for k in range(missing):
                    unshared[index, absent[k]] -= weight
                continue
            for sample in range(-(-samples // WINDOW) * WINDOW):
                apart = np.int8(max(row[sample], donor) - min(row[sample], donor))
                recent[index, sample] += np.uint8(0) if row[sample] < 0 else np.uint8(apart)
        if (number + 1) % _SITES_IN_A_BYTE == 0 or number + 1 == len(calls):
            for index in range(len(donors)):
                for sample in range(samples):
                    differences[index, sample] += recent[index, sample]
            recent[:] = 0
    for index in range(len(donors)):
        for sample in range(samples):
            unshared[index, sample] += lacking[sample] + lacking[donors[index]]
    return total


@dataclass(frozen=True)
class RecipientPanels:
    """For each distance window: its panel, and the window that chose it (-1: the whole genome did)."""

    members: np.ndarray  # windows x panel size, as columns of the distances.
    distances: np.ndarray  # The members' distances, where they were chosen.
    chosen_in: np.ndarray
    dropped: np.ndarray
    totals: np.ndarray  # Each sample's distance, summed over the windows that count.


def choose_panels(
    windows: pd.DataFrame, distances: np.ndarray, size: int, least_mean: float
) -> RecipientPanels:
    """The ``size`` samples most distant from the donor in each window (``chrom``, ``start``, ``end``).

    A window whose mean distance is below ``least_mean`` is dropped, and borrows the panel of the nearest kept
    window on its chromosome. Where there is none, the samples most distant over the genome serve. A sample
    without a distance comes last, and ties go to the earlier sample.
    """
    dropped = ~(pd.DataFrame(distances).mean(axis=1).to_numpy() >= least_mean)
    totals = np.nansum(distances if dropped.all() else distances[~dropped], axis=0)
    middle = (windows["start"] + windows["end"]).to_numpy() / 2
    chosen_in = np.where(dropped, -1, np.arange(len(windows)))
    for rows in windows.groupby("chrom", sort=False).indices.values():
        if len(kept := rows[~dropped[rows]]):
            for row in rows[dropped[rows]]:
                chosen_in[row] = kept[np.argmin(np.abs(middle[kept] - middle[row]))]
    ranked = np.vstack([distances, totals])[chosen_in]
    # Rounded, so that the order of summing cannot break a tie.
    members = np.argsort(-np.nan_to_num(ranked, nan=-1.0).round(6), axis=1, kind="stable")[:, :size]
    return RecipientPanels(members, np.take_along_axis(ranked, members, axis=1), chosen_in, dropped, totals)


def sample_masks(members: np.ndarray, samples: int) -> np.ndarray:
    """Each row of sample numbers as a mask over packed calls."""
    chosen = np.zeros((len(members), samples), np.int8)
    np.put_along_axis(chosen, members, 1, axis=1)
    return pack_calls(chosen)


@njit(cache=True, nogil=True)
def masked_counts(packed: np.ndarray, masks: np.ndarray, mask_of: np.ndarray) -> np.ndarray:
    """For each site, the called samples and their ALT alleles (sites x 2) under ``masks[mask_of[site]]``."""
    counts = np.empty((len(packed), 2), np.int64)
    used, current = np.empty(0, np.int64), -1
    for i in range(len(packed)):
        if mask_of[i] != current:
            current = mask_of[i]
            used = np.flatnonzero(masks[current])  # A panel is a few samples, so few bytes count.
        called = alt = 0
        for j in used:
            low, high, mask = packed[i, j] & LOW_BITS, packed[i, j] >> 1 & LOW_BITS, masks[current, j]
            mask &= ~(low & high)
            called += popcount(mask)
            alt += popcount(low & mask) + 2 * popcount(high & mask)
        counts[i, 0], counts[i, 1] = called, alt
    return counts


def donor_frequencies(
    donor: np.ndarray, recipient: np.ndarray, least_donors: float, least_recipients: float
) -> tuple[np.ndarray, np.ndarray]:
    """Whether the donor allele is ALT, and its frequency in the donor panel: 0 at a site that is no marker.

    ``donor`` and ``recipient`` are ``masked_counts``. A marker is fixed among the called recipients, and the
    donor allele is the one that they lack. It is Strict at frequency 1, and donor-polymorphic below that.
    Each panel needs its least number of called samples.
    """
    is_alt = recipient[:, 1] == 0
    fixed = is_alt | (recipient[:, 1] == 2 * recipient[:, 0])
    enough = (donor[:, 0] >= max(least_donors, 1)) & (recipient[:, 0] >= max(least_recipients, 1))
    copies = np.where(is_alt, donor[:, 1], 2 * donor[:, 0] - donor[:, 1])
    return is_alt, np.where(fixed & enough, copies / np.maximum(2 * donor[:, 0], 1), 0.0)
