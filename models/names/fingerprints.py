"""Comparing samples at a bounded set of markers, 32 markers a machine word.

A fingerprint is a row of int64: two bits a marker, 0, 1 and 2 counting ALT and 3 for missing. The difference
of two samples is the share of the markers called in both at which their calls are not the same.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from ceara.genome.bits import popcount
from ceara.genome.packing import LOW_BITS

MARKERS_A_WORD = 32
NEAREST_KEPT = 20  # Bounds the output where thousands of samples are alike.
_FEW_SAMPLES = 10


def marker_ranks(counts: np.ndarray, keys: np.ndarray, samples: int) -> np.ndarray:
    """A rank for each variant, lowest for the best to compare at, from its counts of 0, 1 and 2 ALT alleles.

    Best are those called in half of the samples with MAF >= 0.1, then those with MAF >= 0.01, then the rest.
    Inside a class the order is a hash of ``keys``, so the choice is spread over the genome and does not
    depend on partitioning. Fewer than ten samples say nothing of frequencies, so there only calls count.
    """
    called = counts.sum(axis=1)
    frequency = (counts[:, 1] + 2 * counts[:, 2]) / np.maximum(2 * called, 1)
    minor = np.minimum(frequency, 1 - frequency) if samples >= _FEW_SAMPLES else np.full(len(called), 0.5)
    classes = np.where((2 * called >= samples) & (minor >= 0.1), 0, np.where(minor >= 0.01, 1, 2))
    mixed = keys.astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return (classes.astype(np.int64) << 60) | (mixed >> np.uint64(4)).astype(np.int64)


def is_informative(ranks: np.ndarray) -> np.ndarray:
    return ranks >> 60 < 2


def fingerprints_of(calls: np.ndarray) -> np.ndarray:
    """Fingerprints (samples x words) from int8 calls (markers x samples, -1 missing)."""
    words = -(-len(calls) // MARKERS_A_WORD)
    codes = np.full((words * MARKERS_A_WORD, calls.shape[1]), 3, np.uint8)
    codes[: len(calls)] = calls.view(np.uint8) & 3
    packed = codes[0::4] | codes[1::4] << 2 | codes[2::4] << 4 | codes[3::4] << 6
    return np.ascontiguousarray(packed.T).view(np.int64).reshape(calls.shape[1], words)


@njit(cache=True, inline="always")
def _compare_words(a: int, b: int) -> tuple[int, int]:
    both = ~((a & a >> 1) | (b & b >> 1)) & LOW_BITS
    unlike = a ^ b
    return popcount(both), popcount((unlike | unlike >> 1) & both)


@njit(cache=True)
def _compare_pairs(prints: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    counts = np.zeros((2, len(first)), np.int64)
    for pair in range(len(first)):
        for word in range(prints.shape[1]):
            called, unlike = _compare_words(prints[first[pair], word], prints[second[pair], word])
            counts[0, pair] += called
            counts[1, pair] += unlike
    return counts


def compare_pairs(prints: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of rows, the markers called in both and their difference (NaN if there are none)."""
    markers, unlike = _compare_pairs(prints, first.astype(np.int64), second.astype(np.int64))
    return markers, np.divide(unlike, markers, out=np.full(len(markers), np.nan), where=markers > 0)


def called_markers(prints: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return compare_pairs(prints, rows, rows)[0]


@njit(cache=True)
def _differences_to_earlier(prints: np.ndarray, row: int, most_unlike: int, counts: np.ndarray) -> int:
    """Fill ``counts`` with (earlier row, called, unlike) for the rows that stay within ``most_unlike``."""
    found = 0
    for other in range(row):
        called = unlike = 0
        for word in range(prints.shape[1]):
            in_both, differing = _compare_words(prints[row, word], prints[other, word])
            called += in_both
            unlike += differing
            if unlike > most_unlike:  # Unrelated samples get here within a few words.
                break
        if unlike <= most_unlike:
            counts[found, 0], counts[found, 1], counts[found, 2] = other, called, unlike
            found += 1
    return found


def earlier_matches(prints: np.ndarray, rows: range, most: float, min_markers: int) -> np.ndarray:
    """(earlier row, row, markers, unlike calls) for each row's nearest earlier rows with a difference <= most.

    A row's matches do not depend on later rows, so those of old samples stay true when a batch is added.
    """
    matches = [np.empty((0, 4), np.int64)]
    counts = np.empty((len(prints), 3), np.int64)
    for row, called in zip(rows, called_markers(prints, np.array(rows)), strict=True):
        if called >= min_markers and (
            found := _differences_to_earlier(prints, row, int(most * called) + 1, counts)
        ):
            near = counts[:found][counts[:found, 1] >= min_markers]
            near = near[near[:, 2] / near[:, 1] <= most]
            near = near[np.argsort(near[:, 2] / near[:, 1], kind="stable")[:NEAREST_KEPT]]
            matches.append(np.insert(near, 1, row, axis=1))
    return np.concatenate(matches)
