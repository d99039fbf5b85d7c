"""A population's segments over the whole genome, and the summaries that need all chromosomes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ceara.models.ancestry.coverage import (
    find_regions,
    frequency_track,
    mean_copies,
    region_states,
    track_peak,
)

_LEAST_HAPLOTYPES = 3  # In a handful of clones, one carrier does not make a region common.
_CELLS = 2_000_000


@dataclass(frozen=True)
class PaintedChromosome:
    """``start``..``end`` is the genotyped span. ``called`` marks the clones with any diagnostic call."""

    chrom: str
    start: int
    end: int
    segments: pd.DataFrame  # clone is a row number
    called: NDArray[np.bool_]
    markers: pd.DataFrame  # the rows of marker_reliability
    errors: NDArray[np.float64]

    def reliable(self, start: int, end: int) -> int:
        """The number of reliable markers in a span."""
        return int((self.markers["pos"].between(start, end) & (self.markers["reliability"] > 0.5)).sum())

    def window_dosages(self, window: int) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float64]]]:
        """Starts and mean copies (windows x clones) of the windows that hold a segment, a few at a time."""
        borders = np.arange((self.start - 1) // window * window, self.end + window, window)
        step = max(_CELLS // len(self.called), 1)
        for first in range(0, len(borders) - 1, step):
            some = borders[first : first + step + 1]
            dosages = mean_copies(self.segments, len(self.called), np.clip(some, self.start - 1, self.end)).T
            held = dosages.any(axis=1)
            yield some[:-1][held] + 1, np.where(self.called, dosages[held], np.nan)


@dataclass(frozen=True)
class Painting:
    """``counted`` marks the clones that make up frequencies: all but the donor's own samples."""

    chromosomes: Mapping[str, PaintedChromosome]
    counted: NDArray[np.bool_]

    @cached_property
    def tracks(self) -> dict[str, tuple[NDArray[np.int64], NDArray[np.float64]]]:
        """``frequency_track`` from position 1 of each chromosome."""
        return {
            chrom: frequency_track(
                painted.segments[self.counted[painted.segments["clone"].to_numpy(np.int64)]],
                int((self.counted & painted.called).sum()),
                painted.end,
            )
            for chrom, painted in self.chromosomes.items()
        }

    def frequency(self, chrom: str, start: int, end: int) -> float:
        """The mean donor frequency over a span."""
        edges, frequency = self.tracks[chrom]
        return float(np.average(frequency, weights=np.diff(np.clip(edges, start - 1, end)).astype(float)))

    def regions(self, named: pd.DataFrame, excess: float, window: int) -> pd.DataFrame:
        """The ``named`` regions (region, chrom, start, end) that touch a painted span, then those found."""
        spans = []
        for name, chrom, start, end in named[["region", "chrom", "start", "end"]].to_numpy():
            if (painted := self.chromosomes.get(chrom)) and start <= painted.end and end >= painted.start:
                spans.append((name, chrom, max(start, 1), min(end, painted.end), "named"))
        least = _LEAST_HAPLOTYPES / (2 * self.counted.sum())
        decimals = max(1, int(np.ceil(6 - np.log10(window))))
        for chrom, start, end in find_regions(self.tracks, excess, least, window):
            name = f"{chrom}:{start / 1e6:.{decimals}f}-{end / 1e6:.{decimals}f}Mb"
            spans.append((name + " (found)" * (name in set(named["region"])), chrom, start, end, "found"))
        rows = []
        for name, chrom, start, end, source in spans:
            painted = self.chromosomes[chrom]
            seen = max(start, painted.start), end
            measures = painted.reliable(*seen), self.frequency(chrom, *seen)
            rows.append((name, chrom, start, end, source, *measures, *track_peak(*self.tracks[chrom], *seen)))
        measured = ["markers", "frequency", "peak", "peak_frequency"]
        return pd.DataFrame(rows, columns=["region", "chrom", "start", "end", "source", *measured])

    def states(self, regions: pd.DataFrame) -> pd.DataFrame:
        """``region_states`` for the ``genome`` and each region; a clone has rows only where it has calls."""
        clones = len(self.counted)
        length, copies, homozygous = np.zeros((3, clones))
        for painted in self.chromosomes.values():
            clone, count = painted.segments[["clone", "copies"]].to_numpy(np.int64).T
            bases = (painted.segments["end"] - painted.segments["start"] + 1).to_numpy(np.float64)
            length += painted.called * (painted.end - painted.start + 1)
            copies += np.bincount(clone, bases * count, clones)
            homozygous += np.bincount(clone, bases * (count == 2), clones)
        divisor = np.maximum(length, 1)
        genome = pd.DataFrame({"dosage": copies / divisor, "homozygosity": homozygous / divisor})
        pieces = [genome[length > 0].assign(region="genome")]
        for name, chrom, start, end, peak in regions[["region", "chrom", "start", "end", "peak"]].to_numpy():
            painted = self.chromosomes[chrom]
            states = region_states(painted.segments, clones, max(start, painted.start), end, peak)
            pieces.append(states[painted.called].assign(region=name))
        columns = ["region", "dosage", "homozygosity", "copies", "peak_copies"]
        return pd.concat(pieces).reindex(columns=columns).rename_axis("clone").reset_index()
