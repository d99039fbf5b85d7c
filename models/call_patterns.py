"""Markers as a pattern of calls that they share with their neighbours, and the few clones that differ from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

CONSTANTS = 3  # The first patterns give every clone 0, 1 or 2.
_LOOKED_BACK = 48
_LEAST_GAIN = 0.06  # Of the clones. A marker that a pattern of its own would spare fewer starts none.


class Patterns(NamedTuple):
    """Each marker follows row ``own`` of ``calls``, or 2 minus it if ``flipped``, in all but ``differing`` clones."""

    calls: np.ndarray
    own: np.ndarray
    flipped: np.ndarray
    differing: np.ndarray


def shared_patterns(dosages: np.ndarray, most: float) -> Patterns:
    """Patterns for markers x clones in order of position. An uncertain or missing call differs from all.

    A pattern costs as much as ``most`` differing clones, and so at most does a marker. It must repay that.
    """
    calls, own, flipped, differing, constant, alone = _nearest(dosages)
    savings = np.bincount(own, np.minimum(alone, most) - np.minimum(differing, most), len(calls))
    is_kept = (savings > most) | (np.arange(len(calls)) < CONSTANTS)
    follows = is_kept[own]
    own = np.where(follows, np.cumsum(is_kept)[own] - 1, constant)
    return Patterns(calls[is_kept], own, flipped & follows, np.where(follows, differing, alone))


@njit(cache=True, nogil=True)
def _nearest(dosages: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fields of ``Patterns``, and then each marker's best constant and the clones that differ from that."""
    markers, clones = dosages.shape
    calls, count, exact = (
        np.empty((markers + CONSTANTS, clones), np.int8),
        CONSTANTS,
        np.empty(clones, np.int8),
    )
    own, flipped, differing = (
        np.zeros(markers, np.int64),
        np.zeros(markers, np.bool_),
        np.full(markers, clones),
    )
    constant, alone = own.copy(), differing.copy()
    for level in range(CONSTANTS):
        calls[level] = level
    for marker in range(markers):
        row, uncertain = dosages[marker], 0
        for clone in range(clones):
            exact[clone] = (row[clone] == 0) + 2 * (row[clone] == 1) + 3 * (row[clone] == 2) - 1
            uncertain += exact[clone] < 0
        for level in range(CONSTANTS):
            found = _differing(exact, calls[level])[0]
            if found < alone[marker]:
                constant[marker], alone[marker] = level, found
        own[marker], differing[marker], enough = (
            constant[marker],
            alone[marker],
            uncertain + _LEAST_GAIN * clones,
        )
        if differing[marker] <= enough:
            continue
        for pattern in range(max(count - _LOOKED_BACK, CONSTANTS), count):
            direct, turned = _differing(exact, calls[pattern])
            if min(direct, turned) < differing[marker]:
                own[marker], flipped[marker], differing[marker] = (
                    pattern,
                    turned < direct,
                    min(direct, turned),
                )
        if differing[marker] > enough:
            for clone in range(clones):
                calls[count, clone] = int(row[clone] + 0.5) if row[clone] >= 0 else constant[marker]
            own[marker], flipped[marker], differing[marker], count = count, False, uncertain, count + 1
    return calls[:count], own, flipped, differing, constant, alone


@njit(cache=True, nogil=True)
def _differing(exact: np.ndarray, pattern: np.ndarray) -> tuple[int, int]:
    direct = turned = np.int32(0)
    for clone in range(len(exact)):
        direct = np.int32(direct + (exact[clone] != pattern[clone]))
        turned = np.int32(turned + (np.int8(exact[clone] + pattern[clone]) != 2))
    return int(direct), int(turned)
