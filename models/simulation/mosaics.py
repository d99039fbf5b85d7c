"""Haplotypes as mosaics of the ancestral ones: their crossovers, and their alleles at any sites."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from ceara.models.simulation.design import Design


@dataclass(frozen=True)
class Mosaic:
    """One haplotype of the whole genome: from each of ``starts`` it copies the ancestor in ``sources``."""

    starts: np.ndarray
    sources: np.ndarray

    @classmethod
    def drawn(cls, design: Design, chances: np.ndarray, first: int, rng: np.random.Generator) -> Mosaic:
        """Copy ancestors ``first``, ``first + 1``, ... with the given chances."""
        cuts = rng.integers(
            design.genome_length, size=rng.poisson(design.genome_length / design.haplotype_length)
        )
        starts = np.union1d(cuts, np.arange(design.chromosomes) * design.chromosome_length)
        return cls(starts, (first + rng.choice(len(chances), len(starts), p=chances)).astype(np.uint8))

    def at(self, place: np.ndarray) -> np.ndarray:
        return self.sources[np.searchsorted(self.starts, place, "right") - 1]

    def crossed(self, other: Mosaic, switches: np.ndarray) -> Mosaic:
        """This haplotype up to the first of the sorted ``switches``, the other to the second, and so on."""
        starts = np.sort(np.concatenate([self.starts, other.starts, switches]), kind="stable")
        on_other = np.searchsorted(switches, starts, "right") % 2 == 1
        sources = np.where(on_other, other.at(starts), self.at(starts))
        changed = np.concatenate([[True], sources[1:] != sources[:-1]])
        return Mosaic(starts[changed], sources[changed])


class Recombination:
    """A genetic map, fast near the chromosomes' ends and slow in the common segments. No interference."""

    KNOTS = 100

    def __init__(self, design: Design) -> None:
        self.design = design
        self.place = np.linspace(0, design.genome_length, design.chromosomes * self.KNOTS + 1)
        middle = (self.place[1:] + self.place[:-1]) / 2
        rate = 0.5 + 1.5 * (2 * (middle % design.chromosome_length) / design.chromosome_length - 1) ** 2
        for start, stop in map(design.span, design.common_segments):
            rate[(middle >= start) & (middle < stop)] *= design.segment_recombination
        self.distance = np.concatenate([[0], np.cumsum(rate)]) * design.chromosome_centimorgans / self.KNOTS

    def centimorgans(self, place: np.ndarray) -> np.ndarray:
        """The distance from the start of each place's chromosome."""
        first = place - place % self.design.chromosome_length
        return np.interp(place, self.place, self.distance) - np.interp(first, self.place, self.distance)

    def gamete(self, pair: Sequence[Mosaic], rng: np.random.Generator) -> Mosaic:
        total, design = self.distance[-1], self.design
        crossovers = np.interp(rng.uniform(0, total, rng.poisson(total / 100)), self.distance, self.place)
        assorted = np.flatnonzero(rng.random(design.chromosomes) < 0.5) * design.chromosome_length
        return pair[0].crossed(pair[1], np.sort(np.concatenate([crossovers.astype(np.int64), assorted])))


class Painter:
    """Gives the alleles of many haplotypes at any run of sites, without holding any."""

    def __init__(self, mosaics: Sequence[Mosaic]) -> None:
        self._starts = np.concatenate([mosaic.starts for mosaic in mosaics])
        self._sources = np.concatenate([mosaic.sources for mosaic in mosaics])
        self._edges = np.cumsum([0, *(len(mosaic.starts) for mosaic in mosaics)])

    def alleles(self, place: np.ndarray, bits: np.ndarray) -> np.ndarray:
        """Sites x individuals x 2 of int8, for ascending places and each site's ancestral alleles."""
        out = np.empty((len(place), len(self._edges) - 1), np.int8)
        _paint(self._starts, self._sources, self._edges, place.astype(np.int64), bits.copy(), out)
        return out.reshape(len(place), out.shape[1] // 2, 2)


@njit(cache=True, nogil=True)
def _paint(
    starts: np.ndarray,
    sources: np.ndarray,
    edges: np.ndarray,
    place: np.ndarray,
    bits: np.ndarray,
    out: np.ndarray,
) -> None:
    count = out.shape[1]
    source, valid_until = np.zeros(count, np.uint64), np.zeros(count, np.int64)
    never = 1 << 62
    next_change = 0
    for row in range(len(place)):
        here = place[row]
        if here >= next_change:
            next_change = never
            for haplotype in range(count):
                if valid_until[haplotype] <= here:
                    low, high = edges[haplotype], edges[haplotype + 1]
                    while high - low > 1:
                        middle = (low + high) // 2
                        low, high = (middle, high) if starts[middle] <= here else (low, middle)
                    source[haplotype] = sources[low]
                    valid_until[haplotype] = starts[high] if high < edges[haplotype + 1] else never
                next_change = min(next_change, valid_until[haplotype])
        site, line = bits[row], out[row]
        for haplotype in range(count):
            line[haplotype] = (site >> source[haplotype]) & np.uint64(1)
