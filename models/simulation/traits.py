"""QTL, deleterious alleles, and the true values that they give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ceara.models.simulation.design import Design, Trait
from ceara.models.simulation.founders import Individual
from ceara.models.simulation.mosaics import Painter
from ceara.models.simulation.sites import (
    DONOR_POLYMORPHIC,
    RECIPIENT_HAPLOTYPES,
    RECIPIENT_POLYMORPHIC,
    STRICT,
    Sites,
)


def alt_counts(individuals: Sequence[Individual], sites: Sites) -> np.ndarray:
    """True ALT counts, sites x individuals."""
    painter = Painter([haplotype for individual in individuals for haplotype in individual.haplotypes])
    alleles = painter.alleles(sites.place, sites.bits)
    return alleles[:, :, 0] + alleles[:, :, 1]


@dataclass(frozen=True)
class Qtl:
    """Additive loci. The value is the sum of effect x (ALT count - the founders' mean count)."""

    sites: Sites
    effects: np.ndarray
    founder_means: np.ndarray

    def values(self, individuals: Sequence[Individual]) -> np.ndarray:
        return self.effects @ alt_counts(individuals, self.sites) - self.effects @ self.founder_means


class Architecture:
    """The causes of every trait. All of them are GBS sites, and are scaled on the founders."""

    def __init__(self, design: Design, sites: Sites, founders: Sequence[Individual]) -> None:
        self.design = design
        self._founders = founders
        rng = design.random("deleterious")
        ancestors = np.unpackbits(sites.bits.copy().view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")
        recipient_alt = ancestors[:, :RECIPIENT_HAPLOTYPES].mean(axis=1)
        minor = np.minimum(recipient_alt, 1 - recipient_alt)
        inside = np.zeros(len(sites), bool)
        for start, stop in map(design.span, design.common_segments):
            inside |= (sites.place >= start) & (sites.place < stop)
        in_donor = np.flatnonzero((sites.kind == STRICT) & inside)
        in_background = np.flatnonzero((sites.kind == RECIPIENT_POLYMORPHIC) & ~inside & (minor >= 0.15))

        harmful = np.isin(sites.kind, [STRICT, DONOR_POLYMORPHIC]) | (minor <= 0.15)
        rows = _some(np.flatnonzero(harmful), design.deleterious_sites, rng)
        self.deleterious, self.deleterious_is_alt = sites.take(rows), recipient_alt[rows] < 0.5
        founders_load = self.load(founders)
        self._load_mean, self._load_sd = founders_load.mean(), founders_load.std() or 1.0

        self.donor: dict[str, Qtl] = {}
        self.background: dict[str, Qtl] = {}
        for trait in design.traits:
            rng = design.random(f"qtl of {trait.name}")
            variance = trait.heritability * trait.sd**2
            chosen = sites.take(_some(in_donor, design.donor_qtl if trait.donor_share else 0, rng))
            self.donor[trait.name] = self._scaled(chosen, variance * trait.donor_share, trait, rng)
            chosen = sites.take(_some(in_background, design.qtl, rng))
            self.background[trait.name] = self._scaled(chosen, variance * (1 - trait.donor_share), None, rng)

    def _scaled(self, sites: Sites, variance: float, donor_of: Trait | None, rng: np.random.Generator) -> Qtl:
        counts = alt_counts(self._founders, sites)
        effects = rng.normal(size=len(sites))
        if donor_of is not None:
            # Mostly favourable: that is why breeders kept the segments.
            effects = (
                (0.6 * effects + 1) * np.where(sites.donor_is_alt, 1, -1) * np.sign(donor_of.weight or -1)
            )
        elif len(sites) > 1 and 0 < self.design.major_qtl_share < 1:
            major, share = np.argmax(counts.var(axis=1)), self.design.major_qtl_share
            effects[major] = 0
            effects[major] = np.sqrt(share / (1 - share) * (effects @ counts).var() / counts[major].var())
        reached = (effects @ counts).var()
        return Qtl(sites, effects * np.sqrt(variance / reached if reached else 0), counts.mean(axis=1))

    def load(self, individuals: Sequence[Individual]) -> np.ndarray:
        """The number of sites at which each is homozygous for the deleterious allele."""
        counts = alt_counts(individuals, self.deleterious)
        return (counts == 2 * self.deleterious_is_alt[:, None]).sum(axis=0)

    def load_effect(self, trait: Trait, load: np.ndarray) -> np.ndarray:
        size = trait.sd * np.sqrt(self.design.load_variance) if trait.logged else 0
        return -size * (load - self._load_mean) / self._load_sd

    def index(self, individuals: Sequence[Individual]) -> np.ndarray:
        """The true selection index."""
        total = np.zeros(len(individuals))
        for trait in self.design.traits:
            if trait.weight and trait.heritability:
                value = sum(qtl[trait.name].values(individuals) for qtl in (self.donor, self.background))
                total += trait.weight * value / (trait.sd * np.sqrt(trait.heritability))
        return total


def _some(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(rows, min(count, len(rows)), replace=False))
