"""What to simulate. The defaults have the size and shape of the data of Wolfe et al. (2019)."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Segment:
    """A large donor segment that many clones share. Its ends are shares of the chromosome's length."""

    name: str
    chromosome: int  # Counted from 1.
    start: float
    end: float
    frequency: float  # Among the founders' haplotypes, before a population's `introgression` scales it.


@dataclass(frozen=True)
class Population:
    """Unrelated founders or, with ``parents``, the progeny of the best clones of an earlier population."""

    name: str
    clones: int
    introgression: float = 1.0  # Scales the founders' chance of carrying any donor segment.
    parents: str | None = None


@dataclass(frozen=True)
class Programme:
    """A breeding programme, which tests the clones of some populations."""

    name: str
    populations: tuple[str, ...]
    trials: int
    advanced_trials: int = 0  # How many of them, the last, test the best clones in more replicates.


@dataclass(frozen=True)
class Trait:
    """A trait. For a ``logged`` one, ``mean``, ``sd`` and all true values are on the natural-log scale."""

    name: str
    column: str  # Its heading in the plot file.
    mean: float
    sd: float  # Of a plot, within a replicate.
    heritability: float  # Additive variance over sd squared, among the founders.
    donor_share: float  # Of the additive variance: donor / (donor + background).
    weight: float = 0.0  # In the index that chooses parents, for one genetic standard deviation.
    logged: bool = False  # A yield: it grows with the plants harvested, and suffers from genetic load.
    limits: tuple[float, float] = (-np.inf, np.inf)
    programmes: tuple[str, ...] | None = None  # Who scores it; everyone by default.


SCORE = (1.0, 5.0)
TRAITS = (
    Trait("DM", "dry matter content percentage|CO_334:0000092", 30, 4, 0.5, 0.35, 1.5),
    Trait("RTWT", "fresh storage root weight per plot|CO_334:0000012", 2.6, 0.55, 0.35, 0.1, 2, True),
    Trait("MCMDS", "mean cassava mosaic disease severity", 2.6, 0.6, 0.6, 0, -1, limits=SCORE),
    Trait("RTNO", "root number counting|CO_334:0000011", 3.3, 0.5, 0.35, 0.25, 1, True),
    Trait(
        "SHTWT", "fresh shoot weight measurement in kg per plot|CO_334:0000016", 2.7, 0.5, 0.3, 0.1, 1, True
    ),
    Trait("HI", "harvest index variable|CO_334:0000015", 0.5, 0.1, 0.4, 0.05, 1, limits=(0.01, 0.99)),
    Trait("MCBBS", "mean cassava bacterial blight severity", 2.4, 0.5, 0.15, 0, limits=SCORE),
    Trait("MCBSDS", "mean brown streak severity", 2.5, 0.6, 0.4, 0.2, limits=SCORE, programmes=("South",)),
    Trait("CBSDRS", "brown streak root necrosis", 2.6, 0.6, 0.45, 0.3, limits=SCORE, programmes=("South",)),
)


@dataclass(frozen=True)
class Design:
    """Every parameter of a simulation. Change some with ``dataclasses.replace``."""

    seed: int = 2019

    chromosomes: int = 18
    chromosome_length: int = 29_000_000
    chromosome_centimorgans: float = 120.0
    wgs_sites: int = 28_000_000
    gbs_sites: int = 120_990  # All of them are WGS sites too.

    divergence: float = 0.17  # Share of GBS sites at which the two species are fixed for different alleles.
    donor_polymorphism: float = 0.143  # Share that varies in the donor alone.
    shared_polymorphism: float = 0.03  # Share that varies in both. The rest vary in the recipient alone.
    rare_sites: float = 0.06  # Share of the other WGS sites whose allele is in one sample alone.
    ld_length: int = 150_000  # Distance over which the ancestral haplotypes share a genealogy.
    haplotype_length: int = 3_000_000  # Mean length that a founder copies from one ancestral haplotype.
    drift: float = 0.04  # Roughly the Fst between founder populations.

    common_segments: tuple[Segment, ...] = (
        Segment("chr1", 1, 0.7, 1.0, 0.22),
        Segment("chr4", 4, 0.17, 0.8, 0.12),
    )
    broken_segments: float = 0.15  # Share of the founders' common segments that an old crossover cut short.
    segment_recombination: float = 0.5  # Crossover rate inside the common segments, relative to normal.
    scattered_share: float = 0.015  # Share of a founder's genome in donor segments at random places.
    segment_length: int = 3_000_000  # Their mean length.

    wgs_donors: int = 8
    wgs_hybrids: int = 11
    wgs_recipients: int = 219  # Labelled as cultivated, and introgressed as the founders are.

    populations: tuple[Population, ...] = (
        Population("Elite", 500),
        Population("Landrace", 442, 0.4),
        Population("East", 500, 0.8),
        Population("South", 400, 0.6),
        Population("Cycle1", 300, parents="Elite"),
        Population("Cycle2", 300, parents="Cycle1"),
        Population("Cycle3", 300, parents="Cycle2"),
    )
    family_size: int = 12
    selected_share: float = 0.15
    pedigree_errors: float = 0.04  # Share of progeny whose recorded male is another clone.
    repeated_samples: int = 0  # Clones that are genotyped twice.

    genotype_error: float = 0.005  # Share of GBS calls with one wrong allele.
    uncertain_dosages: float = 0.08  # Share of GBS calls whose dosage is not a whole number.
    missing_calls: float = 0.01
    wgs_genotype_error: float = 0.001
    wgs_missing_calls: float = 0.02
    gbs_depth: float = 8.0  # Mean reads a call, where reads are asked for.
    wgs_depth: float = 20.0

    traits: tuple[Trait, ...] = TRAITS
    qtl: int = 60  # For each trait, outside the common segments.
    donor_qtl: int = 6  # For each trait, inside them.
    major_qtl_share: float = 0.3  # Of the background variance, for each trait's largest QTL.
    deleterious_sites: int = 2_000
    load_variance: float = 0.05  # Share of a yield's plot variance that is due to homozygous load.

    programmes: tuple[Programme, ...] = (
        Programme("West", ("Elite", "Landrace", "Cycle1", "Cycle2"), 42),
        Programme("East", ("East",), 21),
        Programme("South", ("South",), 5),
    )
    trial_clones: int = 300
    replicates: int = 2
    checks: int = 3
    interaction_variance: float = 0.08  # Share of the plot variance that is clone by trial.
    missing_plots: float = 0.03

    def __post_init__(self) -> None:
        if not self.chromosomes <= self.gbs_sites <= self.wgs_sites <= self.genome_length // 2:
            raise ValueError(
                f"A design needs chromosomes ({self.chromosomes}) <= gbs_sites ({self.gbs_sites:,}) <= "
                f"wgs_sites ({self.wgs_sites:,}) <= half of the genome's {self.genome_length:,} bases."
            )
        if self.divergence + self.donor_polymorphism + self.shared_polymorphism > 1:
            raise ValueError("divergence, donor_polymorphism and shared_polymorphism add up to more than 1.")
        for segment in self.common_segments:
            if not (1 <= segment.chromosome <= self.chromosomes and 0 <= segment.start < segment.end <= 1):
                raise ValueError(f"{segment} is not on one of the {self.chromosomes} chromosomes.")
        earlier: list[str | None] = [None]
        for population in self.populations:
            if population.parents not in earlier:
                raise ValueError(
                    f"{population.name}'s parents, {population.parents}, must be listed before it."
                )
            earlier.append(population.name)

    @property
    def genome_length(self) -> int:
        return self.chromosomes * self.chromosome_length

    @property
    def chromosome_names(self) -> list[str]:
        return [str(number + 1) for number in range(self.chromosomes)]

    def span(self, segment: Segment) -> tuple[int, int]:
        """A common segment's half-open range on the chromosomes laid end to end, counted from 0."""
        before = (segment.chromosome - 1) * self.chromosome_length
        return (
            before + round(segment.start * self.chromosome_length),
            before + round(segment.end * self.chromosome_length),
        )

    def random(self, purpose: str, *numbers: int) -> np.random.Generator:
        """A stream of its own for each purpose, so that no piece depends on which others were made."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *numbers])

    def with_clones(self, clones: int) -> Design:
        """The same populations, grown or shrunk to this many clones in all."""
        edges = np.cumsum([0, *(population.clones for population in self.populations)])
        sizes = np.diff(np.round(edges * clones / edges[-1]).astype(int))
        resized = (replace(p, clones=int(size)) for p, size in zip(self.populations, sizes, strict=True))
        return replace(self, populations=tuple(resized))


_DEMO = Design(
    chromosomes=6,
    chromosome_length=30_000_000,
    wgs_sites=90_000,
    gbs_sites=4_800,
    ld_length=400_000,
    wgs_hybrids=4,
    wgs_recipients=48,
    populations=(
        Population("Elite", 130),
        Population("Landrace", 60, 0.4),
        Population("East", 110, 0.8),
        Population("Cycle1", 80, parents="Elite"),
        Population("Cycle2", 70, parents="Cycle1"),
    ),
    family_size=8,
    repeated_samples=3,
    traits=TRAITS[:3],
    qtl=30,
    donor_qtl=4,
    deleterious_sites=200,
    programmes=(Programme("West", ("Elite", "Landrace", "Cycle1"), 7, 2), Programme("East", ("East",), 3)),
    trial_clones=180,
)
_TINY = replace(
    _DEMO.with_clones(150),
    chromosomes=4,
    chromosome_length=10_000_000,
    wgs_sites=12_000,
    gbs_sites=1_200,
    segment_length=1_500_000,
    haplotype_length=1_500_000,
    wgs_hybrids=2,
    wgs_recipients=30,
    family_size=5,
    repeated_samples=1,
    traits=TRAITS[:2],
    qtl=15,
    deleterious_sites=60,
    programmes=(Programme("West", ("Elite", "Landrace", "East", "Cycle1"), 3),),
    trial_clones=110,
)
DESIGNS = {"tiny": _TINY, "demo": _DEMO, "paper": Design()}
