"""The measures that quality control judges sites by, and thinning."""

from __future__ import annotations

import numpy as np
from numba import njit

_TIE = 1 + 1e-9  # Outcomes that are equally likely may differ in their last bits.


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


def hardy_weinberg_p(genotype_counts: np.ndarray) -> np.ndarray:
    """Two-sided exact p-values from the samples called with 0, 1 and 2 ALT alleles (variants x 3).

    With n called samples and a minor alleles, P(h heterozygotes) is proportional to
    2^h / (((a - h)/2)! h! (n - (a + h)/2)!). The p-value sums the outcomes that are no likelier than the
    one seen (Wigginton, Cutler and Abecasis 2005), without the mid-p correction. No calls give 1.

    >>> hardy_weinberg_p(np.array([[1, 0, 1]])).round(4).tolist()
    [0.3333]
    """
    return _exact_p(np.array(genotype_counts, np.int64, order="C"))


@njit(cache=True, nogil=True)
def _exact_p(counts: np.ndarray) -> np.ndarray:
    p = np.ones(len(counts))
    weights = np.empty(counts.sum(axis=1).max() // 2 + 1 if len(counts) else 0)  # By heterozygotes // 2.
    for i in range(len(counts)):
        seen = counts[i, 1]
        minor, major = seen + 2 * min(counts[i, 0], counts[i, 2]), seen + 2 * max(counts[i, 0], counts[i, 2])
        if minor < 2:
            continue
        # Walk out from the likeliest outcome, so that nothing overflows.
        start = minor * major // (minor + major)
        start += (start + minor) % 2
        weights[start // 2] = 1.0
        for h in range(start, 1, -2):
            weights[h // 2 - 1] = weights[h // 2] * (h * (h - 1.0) / ((minor - h + 2.0) * (major - h + 2.0)))
        for h in range(start, minor - 1, 2):
            weights[h // 2 + 1] = weights[h // 2] * ((minor - h) * (major - h) / ((h + 2.0) * (h + 1.0)))
        bound, tail, total = weights[seen // 2] * _TIE, 0.0, 0.0
        for k in range(minor // 2 + 1):
            total += weights[k]
            if weights[k] <= bound:
                tail += weights[k]
        p[i] = tail / total
    return p
