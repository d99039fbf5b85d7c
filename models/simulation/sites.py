"""Sites, and their alleles on 64 ancestral haplotypes: 48 of the recipient species and 16 of the donor.

A site's alleles are the bits of one uint64. A ``place`` counts bases from 0 along the chromosomes laid end
to end. Within a species, a site is a mutation on the coalescent tree of its neighbourhood, which gives the
neutral frequency spectrum and LD that decays with distance.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ceara.models.simulation.design import Design

RECIPIENT_HAPLOTYPES, DONOR_HAPLOTYPES = 48, 16
RECIPIENT_BITS = np.uint64((1 << RECIPIENT_HAPLOTYPES) - 1)
DONOR_BITS = ~RECIPIENT_BITS
KINDS = ("strict", "donor_polymorphic", "shared", "recipient_polymorphic", "rare")
STRICT, DONOR_POLYMORPHIC, SHARED, RECIPIENT_POLYMORPHIC, RARE = range(5)
BASES = np.array(list("ACGT"))
# The reference genome is one recipient haplotype, but has the other allele at this share of sites.
_SWAPPED = 0.1


@dataclass(frozen=True)
class Sites:
    """Sites in order of place. ``bits`` has a 1 for each ancestral haplotype with the ALT allele."""

    place: np.ndarray
    kind: np.ndarray
    bits: np.ndarray
    ref: np.ndarray  # Indices into BASES.
    alt: np.ndarray

    def __len__(self) -> int:
        return len(self.place)

    def take(self, rows: Any) -> Sites:
        return Sites(*(getattr(self, field.name)[rows] for field in fields(self)))

    def between(self, start: int, stop: int) -> Sites:
        return self.take(slice(*np.searchsorted(self.place, [start, stop])))

    @property
    def donor_is_alt(self) -> np.ndarray:
        """Whether ALT is the allele that the recipient lacks; meaningful where the recipient is fixed."""
        return (self.bits & RECIPIENT_BITS) == 0


def reference_bases(place: np.ndarray) -> np.ndarray:
    """The reference genome as a function of place, so that no file has to hold it."""
    mixed = (place.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return (mixed >> np.uint64(62)).astype(np.uint8)


class Genealogies:
    """One species' coalescent trees, one for each ``ld_length`` of the genome."""

    def __init__(self, design: Design, tips: int, first_bit: int) -> None:
        rng = design.random("genealogies", first_bit)
        self.spacing = design.ld_length
        trees = np.arange(design.genome_length // self.spacing + 1)
        bits = np.tile(
            np.uint64(1) << np.arange(first_bit, first_bit + tips, dtype=np.uint64), (len(trees), 1)
        )
        size, born, now = np.ones(bits.shape), np.zeros(bits.shape), np.zeros(len(trees))
        branches = []
        for alive in range(tips, 1, -1):
            now = now + rng.exponential(2 / (alive * (alive - 1)), len(trees))
            one = rng.integers(alive, size=len(trees))
            other = (one + rng.integers(1, alive, size=len(trees))) % alive
            kept, gone = (trees, np.minimum(one, other)), (trees, np.maximum(one, other))
            branches += [(bits[at], size[at] / tips, now - born[at]) for at in (kept, gone)]
            bits[kept], size[kept], born[kept] = bits[kept] | bits[gone], size[kept] + size[gone], now
            for values in (bits, size, born):
                values[gone] = values[:, alive - 1]
        self.bits, frequency, length = (np.stack(values, axis=1) for values in zip(*branches, strict=True))
        self._neutral = _cumulative(length)
        self._common = _cumulative(length * frequency * (1 - frequency))

    def mutate(self, place: np.ndarray, common: bool, rng: np.random.Generator) -> np.ndarray:
        """The carriers of a mutation at each place; ``common`` favours those that make good markers."""
        tree = np.clip(place / self.spacing + rng.normal(0, 0.5, len(place)), 0, len(self.bits) - 1).astype(
            int
        )
        if len(tree) == 0:
            return np.empty(0, np.uint64)
        near = slice(tree.min(), tree.max() + 1)
        weights = (self._common if common else self._neutral)[near].ravel()
        return self.bits[near].ravel()[
            np.searchsorted(weights, tree + rng.uniform(1e-9, 1 - 1e-9, len(tree)))
        ]


def _cumulative(weights: np.ndarray) -> np.ndarray:
    """Row t climbs from t to t + 1, so that one search draws a branch from any tree."""
    return np.cumsum(weights, axis=1) / weights.sum(axis=1, keepdims=True) + np.arange(len(weights))[:, None]


class Genome:
    """The sites of a design. GBS sites are held; the far more numerous WGS sites are made on demand."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._recipient = Genealogies(design, RECIPIENT_HAPLOTYPES, 0)
        self._donor = Genealogies(design, DONOR_HAPLOTYPES, RECIPIENT_HAPLOTYPES)

    @cached_property
    def gbs(self) -> Sites:
        design, rng = self.design, self.design.random("gbs sites")
        counts = np.diff(np.arange(design.chromosomes + 1) * design.gbs_sites // design.chromosomes)
        places = [
            number * design.chromosome_length + np.sort(rng.choice(design.chromosome_length, count, False))
            for number, count in enumerate(counts)
        ]
        return self._sites(np.concatenate(places), rng, common=True)

    def wgs(self, start: int, stop: int) -> Sites:
        """The WGS sites in a range of places. Ranges that tile the genome hold exactly ``wgs_sites``."""
        design, rng = self.design, self.design.random("wgs sites", start)
        shared = self.gbs.between(start, stop)
        others = design.wgs_sites - design.gbs_sites
        count = others * stop // design.genome_length - others * start // design.genome_length
        free = np.sort(rng.choice(stop - start - len(shared), count, replace=False, shuffle=False))
        # The nth free place lies after every GBS site that has at most n free places before it.
        place = start + free + np.searchsorted(shared.place - start - np.arange(len(shared)), free, "right")
        own = self._sites(place, rng, common=False)
        both = Sites(*(np.concatenate([getattr(s, f.name) for s in (shared, own)]) for f in fields(Sites)))
        return both.take(np.argsort(both.place, kind="stable"))

    def _sites(self, place: np.ndarray, rng: np.random.Generator, common: bool) -> Sites:
        design, count = self.design, len(place)
        edges = np.cumsum([design.divergence, design.donor_polymorphism, design.shared_polymorphism])
        kind = np.searchsorted(edges, rng.random(count), "right").astype(np.int8)
        if not common:
            kind[rng.random(count) < design.rare_sites] = RARE
        bits = np.where(kind == STRICT, DONOR_BITS, np.uint64(0))
        for species, own in ((self._donor, DONOR_POLYMORPHIC), (self._recipient, RECIPIENT_POLYMORPHIC)):
            rows = np.flatnonzero((kind == own) | (kind == SHARED))
            bits[rows] |= species.mutate(place[rows], common, rng)
        swap = ((bits & np.uint64(1)) == 1) ^ ((rng.random(count) < _SWAPPED) & (kind != RARE))
        ref = reference_bases(place)
        # Two transitions for each transversion.
        change = np.array([2, 2, 2, 2, 1, 3], np.uint8)[rng.integers(6, size=count)]
        return Sites(place, kind, np.where(swap, ~bits, bits), ref, (ref + change) % 4)
