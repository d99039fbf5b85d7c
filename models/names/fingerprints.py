"""Comparing samples at a bounded set of markers, 32 markers a machine word.

A fingerprint is a row of int64: two bits a marker, 0, 1 and 2 counting ALT and 3 for missing. The difference
of two samples is the share of the markers called in both at which their calls are not the same.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from itertools import product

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


def best_class(ranks: np.ndarray, enough: int) -> np.ndarray:
    """Which of these sorted ranks to use. Rare alleles make samples look alike, and only fill a lack."""
    classes = ranks >> 60
    informative = classes[classes < 2][:enough]
    return classes <= (informative[-1] if len(informative) else 2)


def fingerprints_of(packed: Mapping[int, bytes], markers: int, samples: int) -> np.ndarray:
    """Fingerprints (samples x words) from each marker's packed calls, by its number. The rest are missing."""
    words = -(-markers // MARKERS_A_WORD)
    by_marker = np.full((words * MARKERS_A_WORD, -(-samples // 4)), 0xFF, np.uint8)
    for marker, calls in packed.items():
        by_marker[marker] = np.frombuffer(calls, np.uint8)
    by_sample = np.zeros((by_marker.shape[1] * 4, words * 8), np.uint8)
    for sample, marker in product(range(4), repeat=2):
        by_sample[sample::4] |= ((by_marker[marker::4] >> 2 * sample & 3) << 2 * marker).T
    return by_sample[:samples].view(np.int64)


def as_bytes(prints: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in prints]


def stacked(rows: Collection[bytes]) -> np.ndarray:
    """The reverse of ``as_bytes``. A short row was read before later markers were chosen, and lacks them."""
    width = max(map(len, rows), default=0)
    joined = bytearray().join(row.ljust(width, b"\xff") for row in rows)
    return np.frombuffer(joined, np.int64).reshape(len(rows), width // 8)


def markers_with_calls(prints: np.ndarray) -> int:
    """How many markers are called in any of these samples."""
    called = np.bitwise_or.reduce(~(prints & prints >> 1) & LOW_BITS, axis=0)
    return int(np.unpackbits(called.view(np.uint8)).sum())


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


def usual_difference(prints: np.ndarray) -> float:
    """The median difference of 2,000 fixed random pairs of samples."""
    first, second = np.random.default_rng(0).integers(0, len(prints), (2, 2000))
    markers, difference = compare_pairs(prints, first, second)
    return (
        float(np.median(difference[measured]))
        if (measured := (first != second) & (markers > 0)).any()
        else 0.0
    )


def called_markers(prints: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return compare_pairs(prints, rows, rows)[0]


@njit(cache=True)
def _unlike_so_far(by_word: np.ndarray, row: int) -> np.ndarray:
    """Unlike calls between a row and each earlier one. With words x samples, the loop is vectorised."""
    unlike = np.zeros(row, np.int64)
    for word in range(len(by_word)):
        own, others = by_word[word, row], by_word[word]
        for other in range(row):
            unlike[other] += _compare_words(own, others[other])[1]
    return unlike


def earlier_matches(prints: np.ndarray, rows: range, most: float, min_markers: int) -> np.ndarray:
    """(earlier row, row, markers, unlike calls) for each row's nearest earlier rows within ``most``.

    A row's matches do not depend on later rows, so those of old samples stay true when a batch is added.
    """
    matches = [np.empty((0, 4), np.int64)]
    # Unrelated samples use up the allowed differences in a part of the markers, which rules them out exactly.
    part = np.ascontiguousarray(prints[:, : math.ceil(4 * most * prints.shape[1]) + 1].T)
    for row, called in zip(rows, called_markers(prints, np.array(rows)), strict=True):
        if called < min_markers:
            continue
        others = np.flatnonzero(_unlike_so_far(part, row) <= most * called + 1)
        if len(others):
            markers, unlike = _compare_pairs(prints, others, np.full(len(others), row))
            difference = unlike / np.maximum(markers, 1)
            near = np.flatnonzero((markers >= min_markers) & (difference <= most))
            near = near[np.argsort(difference[near], kind="stable")[:NEAREST_KEPT]]
            matches.append(
                np.column_stack([others[near], np.full(len(near), row), markers[near], unlike[near]])
            )
    return np.concatenate(matches)
