"""What segments add up to: dosages in windows, the state of a region, and the common regions.

``segments`` has the columns clone (a row number), start, end and copies, for one chromosome. Positions
are 1-based and inclusive, and whatever no segment covers has no donor copy.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def covered_lengths(segments: pd.DataFrame, clones: int, edges: ArrayLike) -> Floats:
    """Base pairs with one and with two copies in each (edges[i], edges[i + 1]]: 2 x clones x intervals."""
    borders = np.asarray(edges, dtype=np.int64)
    slope, offset = np.zeros((2, 2, clones, len(borders) + 1), dtype=np.int64)
    rows = (segments["copies"].to_numpy(np.int64) - 1, segments["clone"].to_numpy(np.int64))
    for sign, at in ((1, segments["start"].to_numpy(np.int64) - 1), (-1, segments["end"].to_numpy(np.int64))):
        cell = (*rows, np.searchsorted(borders, at))
        np.add.at(slope, cell, sign)
        np.add.at(offset, cell, sign * at)
    up_to = slope.cumsum(axis=2)[..., :-1] * borders - offset.cumsum(axis=2)[..., :-1]
    return np.diff(up_to, axis=2).astype(np.float64)


def mean_copies(segments: pd.DataFrame, clones: int, edges: ArrayLike) -> Floats:
    """The mean number of donor copies in each interval of ``covered_lengths``: clones x intervals."""
    one, two = covered_lengths(segments, clones, edges)
    return (one + 2 * two) / np.diff(np.asarray(edges))


def frequency_track(segments: pd.DataFrame, clones: int, length: int) -> tuple[NDArray[np.int64], Floats]:
    """Edges from 0 to ``length``, and the donor frequency in each (edges[i], edges[i + 1]]."""
    starts, ends = segments["start"].to_numpy(np.int64) - 1, segments["end"].to_numpy(np.int64)
    copies = segments["copies"].to_numpy(np.float64)
    edges, at = np.unique(np.r_[starts, ends, 0, length], return_inverse=True)
    return edges, np.bincount(at, np.r_[copies, -copies, 0, 0]).cumsum()[:-1] / (2 * max(clones, 1))


def track_peak(edges: NDArray[np.int64], frequency: Floats, start: int, end: int) -> tuple[int, float]:
    """The middle of the longest stretch of ``start``..``end`` at its top frequency, and that frequency."""
    inside = np.clip(edges, start - 1, end)
    lengths = np.diff(inside)
    best = int(np.lexsort((lengths, np.where(lengths > 0, frequency, -1.0)))[-1])
    return int(inside[best] + inside[best + 1] + 1) // 2, float(frequency[best])


def find_regions(
    tracks: dict[str, tuple[NDArray[np.int64], Floats]], excess: float, least: float, window: int
) -> list[tuple[str, int, int]]:
    """Where the frequency is ``excess`` above the genome's lower quartile, and at least ``least``.

    Stretches under four windows apart are joined, and a region needs one window's length above the line.
    If nothing stands out, as when all that was genotyped is introgressed, the quartile counts as 0.
    """
    lengths = np.concatenate([np.diff(edges) for edges, _ in tracks.values()])
    heights = np.concatenate([frequency for _, frequency in tracks.values()])
    order = np.argsort(heights)
    background = heights[order[np.searchsorted(lengths[order].cumsum(), lengths.sum() / 4)]]
    line = max(background + excess, least)
    return _stretches_above(tracks, line, window) or _stretches_above(tracks, max(excess, least), window)


def _stretches_above(
    tracks: dict[str, tuple[NDArray[np.int64], Floats]], line: float, window: int
) -> list[tuple[str, int, int]]:
    regions = []
    for chrom, (edges, frequency) in tracks.items():
        high = np.flatnonzero(frequency >= line - 1e-12)
        for run in np.split(high, np.flatnonzero(edges[high[1:]] - edges[high[:-1] + 1] >= 4 * window) + 1):
            if np.diff(edges)[run].sum() >= window:
                regions.append((chrom, int(edges[run[0]]) + 1, int(edges[run[-1] + 1])))
    return regions


def region_states(segments: pd.DataFrame, clones: int, start: int, end: int, peak: int) -> pd.DataFrame:
    """Each clone's dosage, homozygosity, median copies along the region, and copies at ``peak``."""
    one, two = covered_lengths(segments, clones, [start - 1, end])[..., 0] / (end - start + 1)
    states = {
        "dosage": one + 2 * two,
        "homozygosity": two,
        "copies": (one + two > 0.5).astype(np.int64) + (two > 0.5),
        "peak_copies": mean_copies(segments, clones, [peak - 1, peak])[:, 0].astype(np.int64),
    }
    return pd.DataFrame(states)
