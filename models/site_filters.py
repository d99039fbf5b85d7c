"""The measures that quality control judges sites by, and thinning."""

from __future__ import annotations

import numpy as np


def minor_allele_frequency(genotype_counts: np.ndarray) -> np.ndarray:
    """The rarer allele's share of the called alleles, from counts of 0, 1 and 2 ALT. No calls give 0."""
    none, one, two = genotype_counts.astype(np.int64).T
    return (one + 2 * np.minimum(none, two)) / np.maximum(2 * (none + one + two), 1)


def thinned(pos: np.ndarray, distance: int, last_kept: int | None = None) -> np.ndarray:
    """Which of these rising positions lie at least ``distance`` after the last one that was kept.

    >>> thinned(np.array([1, 4, 6, 6, 10, 11]), 5).tolist()
    [True, False, True, False, False, True]
    """
    keep = np.zeros(len(pos), bool)
    following = np.searchsorted(pos, pos + distance).tolist()
    row = 0 if last_kept is None else int(np.searchsorted(pos, last_kept + distance))
    kept = []
    while row < len(following):
        kept.append(row)
        row = following[row]
    keep[kept] = True
    return keep
