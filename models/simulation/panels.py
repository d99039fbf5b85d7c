"""Genotyped panels: the true alleles of some individuals, and the calls that a laboratory would return."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ceara.models.simulation.design import Design
from ceara.models.simulation.founders import Individual
from ceara.models.simulation.mosaics import Painter
from ceara.models.simulation.sites import (
    BASES,
    DONOR_BITS,
    DONOR_POLYMORPHIC,
    KINDS,
    RARE,
    RECIPIENT_HAPLOTYPES,
    Sites,
)

_PIECE_CALLS = 1 << 21
_READ_PATTERNS = 1 << 12


@dataclass(frozen=True)
class Calls:
    """Part of one chromosome as genotyped. Matrices are sites x samples."""

    chrom: str
    pos: np.ndarray
    sites: Sites
    alleles: np.ndarray  # A last axis of 2, in true phase; -1 missing.
    dosages: np.ndarray | None = None  # ALT copies; NaN missing.
    reads: dict[str, np.ndarray] | None = None  # AD, DP, GQ and PL, each with a last axis of its values.


@dataclass(frozen=True)
class Assay:
    """How a panel is genotyped."""

    name: str
    site_count: int
    sites: Callable[[int, int], Sites]  # Those in a half-open range of places.
    error: float
    missing: float
    depth: float


def site_table(design: Design, sites: Sites) -> pd.DataFrame:
    """chrom, pos (from 1), ref, alt, the true kind, and the donor allele where only the donor has it."""
    chromosome, offset = np.divmod(sites.place, design.chromosome_length)
    ref, alt = BASES[sites.ref].astype(object), BASES[sites.alt].astype(object)
    donor = np.where(sites.donor_is_alt, alt, ref)
    donor[sites.kind > DONOR_POLYMORPHIC] = None
    columns = {"chrom": np.array(design.chromosome_names, object)[chromosome], "pos": offset + 1}
    kind = np.array(KINDS, object)[sites.kind]
    return pd.DataFrame({**columns, "ref": ref, "alt": alt, "kind": kind, "donor_allele": donor})


class SimulatedPanel:
    """Samples under one assay. Calls come in pieces of bounded size, which can be made in any order."""

    def __init__(
        self, design: Design, assay: Assay, samples: Sequence[str], individuals: Sequence[Individual]
    ) -> None:
        self.design = design
        self.assay = assay
        self.samples = list(samples)
        self.individuals = list(individuals)

    @cached_property
    def _painter(self) -> Painter:
        return Painter([haplotype for one in self.individuals for haplotype in one.haplotypes])

    def sample_table(self) -> pd.DataFrame:
        """sample, clone, population and role."""
        rows = [(one.name, one.population, one.role) for one in self.individuals]
        table = pd.DataFrame(rows, columns=["clone", "population", "role"])
        table.insert(0, "sample", self.samples)
        return table

    def pieces(self) -> list[tuple[int, int]]:
        """Ranges of places that tile the genome, none across two chromosomes."""
        design, length = self.design, self.design.chromosome_length
        each = self.assay.site_count * len(self.samples) // (design.chromosomes * _PIECE_CALLS) + 1
        edges = [length * piece // each for piece in range(design.chromosomes * each + 1)]
        return list(zip(edges, edges[1:], strict=False))

    def true_alleles(self, sites: Sites) -> np.ndarray:
        """Sites x samples x 2, with 1 for ALT. The carrier of a rare site follows from its place."""
        alleles = self._painter.alleles(sites.place, sites.bits)
        rare = np.flatnonzero(sites.kind == RARE)
        alleles[(rare, *np.divmod(sites.place[rare] % (2 * len(self.samples)), 2))] = 1
        return alleles

    def true_ancestry(self, place: np.ndarray) -> np.ndarray:
        """Places x samples x 2, with 1 where the haplotype is the donor's."""
        return self._painter.alleles(place, np.full(len(place), DONOR_BITS))

    def calls(self, piece: tuple[int, int], *, dosages: bool = False, reads: bool = False) -> Calls:
        """One of ``pieces()``, with errors. With ``reads``, calls follow from them, unphased."""
        sites = self.assay.sites(*piece)
        rng = self.design.random(f"{self.assay.name} calls", piece[0])
        alleles = self.true_alleles(sites)
        cells, shape = alleles.reshape(-1, 2), alleles.shape[:2]
        wrong = _scattered(len(cells), self.assay.error, rng)
        alleles.reshape(-1)[2 * wrong + rng.integers(2, size=len(wrong))] ^= 1
        alleles.view(np.int16).reshape(-1)[_scattered(len(cells), self.assay.missing, rng)] = -1
        fields = None
        if reads:
            genotype = (cells[:, 0] + cells[:, 1]).astype(np.int32) % 5
            drawn = genotype * _READ_PATTERNS + rng.integers(_READ_PATTERNS, size=len(cells), dtype=np.int32)
            values = self._read_patterns.take(drawn, axis=0).reshape(*shape, 9)
            alleles = values[:, :, 7:].astype(np.int8)
            fields = {
                "AD": values[..., :2],
                "DP": values[..., 2:3],
                "GQ": values[..., 3:4],
                "PL": values[..., 4:7],
            }
        chromosome = piece[0] // self.design.chromosome_length
        pos = sites.place - chromosome * self.design.chromosome_length + 1
        blurred = self._dosages(alleles, rng) if dosages else None
        return Calls(self.design.chromosome_names[chromosome], pos, sites, alleles, blurred, fields)

    def all_calls(self, *, dosages: bool = False) -> Iterator[Calls]:
        return (self.calls(piece, dosages=dosages) for piece in self.pieces())

    def _dosages(self, alleles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        dosages = (alleles[:, :, 0] + alleles[:, :, 1]).astype(np.float32)
        flat = dosages.reshape(-1)
        flat[flat < 0] = np.nan
        unsure = _scattered(len(flat), self.design.uncertain_dosages, rng)
        moved = flat[unsure] + np.clip(rng.normal(0, 0.15, len(unsure)), -0.45, 0.45)
        flat[unsure] = np.round(2 - np.abs(2 - np.abs(moved)), 2)
        return dosages

    @cached_property
    def _read_patterns(self) -> np.ndarray:
        """AD, DP, GQ, PL and the called alleles, drawn ahead for genotypes 0, 1, 2 and missing."""
        rng = self.design.random(f"{self.assay.name} reads")
        chances = np.array([0.005, 0.5, 0.995])
        depth = np.minimum(1 + rng.negative_binomial(6, 6 / (5 + self.assay.depth), 4 * _READ_PATTERNS), 999)
        depth[3 * _READ_PATTERNS :] = 0
        alt = rng.binomial(depth, np.repeat([*chances, 0], _READ_PATTERNS))
        phred = -10 * (np.outer(alt, np.log10(chances)) + np.outer(depth - alt, np.log10(1 - chances)))
        phred = np.round(phred - phred.min(axis=1, keepdims=True))
        called = np.where(depth[:, None] == 0, -1, phred.argmin(axis=1)[:, None] > [1, 0])
        quality = np.minimum(np.sort(phred, axis=1)[:, 1], 99)
        return np.column_stack([depth - alt, alt, depth, quality, phred, called]).astype(np.int16)

    def segments(self) -> pd.DataFrame:
        """The true donor segments: clone, chrom, start, end (from 1, inclusive) and copies (1 or 2)."""
        length, names = self.design.chromosome_length, self.design.chromosome_names
        borders = np.arange(self.design.chromosomes) * length
        rows = []
        for one in {one.name: one for one in self.individuals}.values():
            starts = np.unique(np.concatenate([borders, *(mosaic.starts for mosaic in one.haplotypes)]))
            starts = starts[starts < self.design.genome_length]
            copies = np.sum([mosaic.at(starts) >= RECIPIENT_HAPLOTYPES for mosaic in one.haplotypes], axis=0)
            new = (np.diff(copies, prepend=-1) != 0) | (starts % length == 0)
            stops = np.append(starts[new][1:], self.design.genome_length)
            for start, stop, count in zip(starts[new], stops, copies[new], strict=True):
                if count:
                    rows.append(
                        (one.name, names[start // length], start % length + 1, (stop - 1) % length + 1, count)
                    )
        return pd.DataFrame(rows, columns=["clone", "chrom", "start", "end", "copies"])


def _scattered(cells: int, share: float, rng: np.random.Generator) -> np.ndarray:
    """Random cells, some more than once, such that each is hit with the given chance."""
    if share >= 1 or cells == 0:
        return np.arange(cells)
    return rng.integers(cells, size=rng.poisson(-cells * np.log1p(-share)))
