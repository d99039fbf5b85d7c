"""Stretches of a chromosome. Positions are 1-based and both ends are included."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_POSITION

if TYPE_CHECKING:
    import numpy as np

_POSITION = r"\s*(\d[\d,_]*(?:\.\d+)?)?\s*(bp|kb|mb|k|m)?\s*"
_SPAN = re.compile(rf"{_POSITION}(?:-|–|\.\.){_POSITION}", re.IGNORECASE)
_UNITS = {"b": 1, "k": 1_000, "m": 1_000_000}


@dataclass(frozen=True)
class Region:
    """``chrom`` from ``start`` to ``end``; without an end it runs to the end of the chromosome."""

    chrom: str
    start: int = 1
    end: int = MAX_POSITION

    @classmethod
    def parse(cls, text: str) -> Region:
        """Read ``4``, ``1:25000000-``, ``4:5,000,000-25,000,000`` or ``4:5-25Mb``."""
        chrom, colon, span = str(text).strip().rpartition(":")
        if not colon and span:
            return cls(span)
        found = _SPAN.fullmatch(span)
        if not chrom or not found:
            raise InputError(f"'{text}' is no region. Write it as 4:5000000-25000000, 1:25000000- or 4.")
        first, first_unit, last, last_unit = found.groups()
        start = _bases(first, first_unit) if first else 1
        end = _bases(last, last_unit) if last else MAX_POSITION
        if first and last and not first_unit and _bases(first, last_unit) <= end:
            start = _bases(first, last_unit)  # In 5-25Mb the unit serves both ends.
        if start > end:
            raise InputError(f"The region '{text}' ends before it starts. Put the smaller position first.")
        return cls(chrom.strip(), start, end)

    def is_on(self, chrom: str) -> bool:
        """Whether the region lies on this chromosome, however it is spelled."""
        return chromosome_key(chrom) == chromosome_key(self.chrom)

    def contains(self, chrom: str, pos: np.ndarray) -> np.ndarray:
        """Which of one chromosome's positions lie inside."""
        return (pos >= self.start) & (pos <= self.end) & self.is_on(chrom)

    def __str__(self) -> str:
        if self.end < MAX_POSITION:
            return f"{self.chrom}:{self.start}-{self.end}"
        return f"{self.chrom}:{self.start}-" if self.start > 1 else self.chrom


def _bases(number: str, unit: str | None) -> int:
    return int(Decimal(re.sub("[,_]", "", number)) * _UNITS[(unit or "b")[0].lower()])
