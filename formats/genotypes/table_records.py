"""From the cells of a genotype table to records."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ceara.formats.genotypes import grid
from ceara.formats.genotypes.source import INVARIANT, Tally
from ceara.formats.genotypes.table_cells import BaseCalls, Coding, dosage
from ceara.formats.genotypes.table_shape import Shape
from ceara.genome.records import NO_ALT, make_records

_NO_ALLELE = ("0", ".")
_LETTERS = re.compile(r"[ACGT]")


class Marker(NamedTuple):
    """A placed marker. ``alt`` is the allele that is counted; an unknown allele is ''."""

    name: str | None
    chrom: str
    pos: int
    ref: str = ""
    alt: str = ""


def are_letters(alleles: Sequence[tuple[str, str]]) -> bool:
    """Whether markers know both their alleles, and by bases rather than as 1 and 2, or A and B."""
    named = {allele for pair in alleles for allele in pair}
    return "" not in named and "B" not in named and any(map(_LETTERS.match, named))


@dataclass
class Decoder:
    """Turns a table's cells into numbers, and a marker's numbers into records."""

    shape: Shape
    has_alleles: bool
    tally: Tally
    bases: BaseCalls = field(init=False)

    def __post_init__(self) -> None:
        self.bases = BaseCalls(dash_is_allele=self.shape.is_axiom)

    def numbers(self, rows: grid.Rows) -> np.ndarray:
        if self.shape.coding is Coding.BASES:
            numbers = rows.decode(self.bases.number, np.int32)
            if half := self.bases.half_missing(numbers):
                self.tally.notes["half-missing calls, read as missing"] += half
            return numbers
        dosages = rows.decode(partial(dosage, coding=self.shape.coding), np.float32)
        if outside := np.count_nonzero((dosages < 0) | (dosages > 2)):
            self.tally.notes["dosages just outside 0 to 2, moved to the bound"] += int(outside)
        return np.clip(dosages, 0, 2, out=dosages)

    def records(self, markers: Sequence[Marker], numbers: np.ndarray) -> Iterator[pa.RecordBatch]:
        if self.shape.coding is Coding.BASES:
            yield from self._base_records(markers, numbers)
            return
        names, chroms, positions, refs, alts = map(list, zip(*markers, strict=True))
        numbers = np.ascontiguousarray(numbers)
        if not self.has_alleles:
            refs = [""] * len(markers)
        elif self.shape.is_plink or self.shape.counted_in_names:
            # PLINK names an absent allele 0 or '.', and may count it or the one that is there.
            for row, (ref, alt) in enumerate(zip(refs, alts, strict=True)):
                if alt in _NO_ALLELE:
                    refs[row], alts[row] = "N" if ref in _NO_ALLELE else ref, NO_ALT
                elif ref in _NO_ALLELE:
                    refs[row], alts[row], numbers[row] = alt, NO_ALT, 2 - numbers[row]
        self._count_invariant(alts)
        yield make_records(chroms, positions, refs, alts, dosages=numbers, marker=names)

    def _base_records(self, markers: Sequence[Marker], numbers: np.ndarray) -> Iterator[pa.RecordBatch]:
        variants, calls = [], []
        for marker, row in zip(markers, numbers, strict=True):
            listed = [x for x in dict.fromkeys([marker.ref, *marker.alt.split(",")]) if x not in grid.MISSING]
            if not (counted := self.bases.count(row, listed)):
                self.tally.notes[grid.NO_ALLELE] += 1
            for ref, alt, counts in counted:
                variants.append((marker.chrom, marker.pos, ref, alt, marker.name))
                calls.append(counts)
        if variants:
            *columns, names = map(list, zip(*variants, strict=True))
            self._count_invariant(columns[3])
            yield make_records(*columns, calls=np.array(calls), marker=names)

    def _count_invariant(self, alts: list[str]) -> None:
        if count := alts.count(NO_ALT):
            self.tally.notes[INVARIANT] += count
