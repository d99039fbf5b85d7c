"""Gene models, a reference sequence that agrees with them and with every site, and their expression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.models.simulation.design import Design
from ceara.models.simulation.sites import reference_bases

_UTR, _CODING, _INTRON = 120, (301, 350, 249), 400
GENE_LENGTH = 2 * _UTR + sum(_CODING) + 2 * _INTRON
_FLANK = 150
_LETTERS = np.frombuffer(b"ACGT", np.uint8)
_A, _C, _G, _T = range(4)
_STOPS = ([_T, _A, _A], [_T, _A, _G], [_T, _G, _A])
TISSUES = ("leaf", "stem", "fibrous_root", "storage_root")


@dataclass(frozen=True)
class Gene:
    """Three exons from ``start``, a place. Ranges are half-open places, in ascending order."""

    name: str
    start: int
    forward: bool

    @property
    def coding(self) -> list[tuple[int, int]]:
        starts = self.start + _UTR + np.cumsum([0, *(length + _INTRON for length in _CODING[:-1])])
        return [(int(start), int(start) + length) for start, length in zip(starts, _CODING, strict=True)]

    @property
    def exons(self) -> list[tuple[int, int]]:
        first, middle, last = self.coding
        return [(self.start, first[1]), middle, (last[0], self.start + GENE_LENGTH)]

    def reading_frame(self, variants: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Places and bases of an open frame that leaves the variants' REF alone; None if there is none."""
        place = np.concatenate([np.arange(*part) for part in self.coding])[:: 1 if self.forward else -1]
        bases = reference_bases(place)
        codons = (bases if self.forward else 3 - bases).reshape(-1, 3)
        free = ~np.isin(place, variants).reshape(-1, 3)
        stops = np.flatnonzero(np.any([(codons == stop).all(axis=1) for stop in _STOPS], axis=0))
        if not (free[[0, -1]].all() and free[stops].any(axis=1).all()):
            return None
        codons[stops, free[stops].argmax(axis=1)] = _C
        codons[0], codons[-1] = [_A, _T, _G], _STOPS[0]
        return place, (codons if self.forward else 3 - codons).ravel()


def place_genes(design: Design, markers: np.ndarray, causes: np.ndarray, variants: np.ndarray) -> list[Gene]:
    """A gene over each cause and over one marker in four. All three arguments are sorted places."""
    rng, length = design.random("genes"), design.chromosome_length
    genes: list[Gene] = []
    for anchor in np.union1d(causes, markers[rng.random(len(markers)) < 0.25]):
        start = int(anchor - rng.integers(GENE_LENGTH))
        gene = Gene(f"Sim{anchor // length + 1:02}G{len(genes) + 1:05}", start, bool(rng.random() < 0.5))
        clear = not genes or start >= genes[-1].start + GENE_LENGTH
        on_one_chromosome = start // length == (start + GENE_LENGTH) // length
        if clear and on_one_chromosome and gene.reading_frame(_near(variants, gene)) is not None:
            genes.append(gene)
    return genes


def _near(variants: np.ndarray, gene: Gene) -> np.ndarray:
    return variants[slice(*np.searchsorted(variants, [gene.start, gene.start + GENE_LENGTH]))]


def chromosome_sequence(
    design: Design, chromosome: int, genes: list[Gene], markers: np.ndarray, variants: np.ndarray
) -> np.ndarray:
    """The letters of a chromosome, counted from 0. Away from genes and sites it is N, which packs well."""
    length = design.chromosome_length
    first = chromosome * length
    genes = [gene for gene in genes if gene.start // length == chromosome]
    flanks = markers[markers // length == chromosome, None] + np.arange(-_FLANK, _FLANK + 1)
    bodies = [gene.start + np.arange(GENE_LENGTH) for gene in genes]
    known = np.concatenate([variants, flanks.ravel(), *bodies])
    known = known[known // length == chromosome]
    letters = np.full(length, ord("N"), np.uint8)
    letters[known - first] = _LETTERS[reference_bases(known)]
    for gene in genes:
        if frame := gene.reading_frame(_near(variants, gene)):
            letters[frame[0] - first] = _LETTERS[frame[1]]
    return letters


def expression(design: Design, genes: list[Gene], causes: np.ndarray) -> pd.DataFrame:
    """Genes x tissues, log-normal. A gene that holds a cause is strongly expressed in the last tissue."""
    rng = design.random("expression")
    levels = np.exp(rng.normal(1.5, 1.2, (len(genes), 1)) + rng.normal(0, 0.7, (len(genes), len(TISSUES))))
    levels[[len(_near(causes, gene)) > 0 for gene in genes], -1] *= 8
    return pd.DataFrame(levels.round(2), pd.Index([gene.name for gene in genes], name="gene"), list(TISSUES))
