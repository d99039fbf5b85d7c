"""Individuals without recorded parents: the WGS panel, and the founders of the breeding populations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ceara.models.simulation.design import Design
from ceara.models.simulation.mosaics import Mosaic
from ceara.models.simulation.sites import DONOR_HAPLOTYPES, RECIPIENT_HAPLOTYPES


@dataclass(frozen=True)
class Individual:
    """A plant. The first haplotype came from its ``female`` parent."""

    name: str
    population: str
    haplotypes: tuple[Mosaic, Mosaic]
    role: str | None = None
    female: str | None = None
    male: str | None = None


def wgs_individuals(design: Design) -> list[Individual]:
    """Pure donors, first-generation hybrids, and cultivated samples whose label hides their introgression."""
    rng = design.random("wgs individuals")
    even = np.full(RECIPIENT_HAPLOTYPES, 1 / RECIPIENT_HAPLOTYPES)

    def wild() -> Mosaic:
        return Mosaic.drawn(
            design, np.full(DONOR_HAPLOTYPES, 1 / DONOR_HAPLOTYPES), RECIPIENT_HAPLOTYPES, rng
        )

    def cultivated() -> Mosaic:
        return _introgressed(design, Mosaic.drawn(design, even, 0, rng), 1.0, rng)

    panel = [
        Individual(f"WILD{i + 1:03}", "Wild", (wild(), wild()), "donor") for i in range(design.wgs_donors)
    ]
    for i in range(design.wgs_hybrids):
        panel.append(Individual(f"HYB{i + 1:03}", "Hybrid", (Mosaic.drawn(design, even, 0, rng), wild())))
    for i in range(design.wgs_recipients):
        panel.append(Individual(f"CULT{i + 1:03}", "Cultivated", (cultivated(), cultivated()), "recipient"))
    return panel


def founder_individuals(design: Design) -> list[Individual]:
    """Each population favours its own ancestral haplotypes, and each clone borrows from the others."""
    rng = design.random("founders")
    populations = [population for population in design.populations if population.parents is None]
    concentration = (1 / max(design.drift, 1e-6) - 1) / RECIPIENT_HAPLOTYPES
    favoured = rng.dirichlet(np.full(RECIPIENT_HAPLOTYPES, concentration), len(populations))
    founders = []
    for index, population in enumerate(populations):
        for number in range(population.clones):
            mixture = rng.dirichlet(0.2 + 4.0 * (np.arange(len(populations)) == index))
            first, second = (
                _introgressed(
                    design, Mosaic.drawn(design, mixture @ favoured, 0, rng), population.introgression, rng
                )
                for _ in range(2)
            )
            founders.append(Individual(clone_name(population.name, number), population.name, (first, second)))
    return founders


def clone_name(population: str, number: int) -> str:
    return f"{population.upper()}-{number + 1:04}"


def _introgressed(design: Design, haplotype: Mosaic, scale: float, rng: np.random.Generator) -> Mosaic:
    pieces = []
    expected = scale * design.scattered_share * design.genome_length / design.segment_length
    for start in rng.integers(design.genome_length, size=rng.poisson(expected)):
        chromosome_end = (start // design.chromosome_length + 1) * design.chromosome_length
        stop = min(start + 1 + int(rng.gamma(3, design.segment_length / 3)), chromosome_end)
        pieces.append((start, stop, int(rng.integers(DONOR_HAPLOTYPES))))
    for segment in design.common_segments:
        if rng.random() < scale * segment.frequency:
            start, stop = design.span(segment)
            if rng.random() < design.broken_segments:
                cut = rng.integers(start + 1, stop)
                start, stop = (start, cut) if rng.random() < 0.5 else (cut, stop)
            # The common segments descend from one hybridisation, so from one plant's two haplotypes.
            pieces.append((start, stop, int(rng.random() < 0.2)))
    for start, stop, donor in pieces:
        whole = Mosaic(np.zeros(1, np.int64), np.array([RECIPIENT_HAPLOTYPES + donor], np.uint8))
        haplotype = haplotype.crossed(whole, np.array([start, stop]))
    return haplotype
