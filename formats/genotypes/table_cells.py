"""What the cells of a genotype table mean: dosages, Axiom's codes, A and B, or pairs of bases."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from enum import Enum
from functools import lru_cache

import numpy as np

from ceara.formats.genotypes import grid
from ceara.genome.records import NO_ALT

IUPAC = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
ROUNDING = 0.05
NO_CALL = (
    grid.MISSING
    | {"-9", "-99", "-999", "./.", ".|.", "N", "NN", "---", "#DIV/0!", "UNKNOWN"}
    | {"NOCALL", "NO CALL", "NO_CALL", "NC", "OTV", "NOCALL_1", "OTV_1", "FAIL", "FAILED", "UNDETERMINED"}
    | {"UNCALLABLE", "UNCALLED", "UNUSED", "MISSING", "BAD", "DUPE", "SHORT", "OVER", "NTC", "EMPTY"}
)
NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GT = re.compile(r"[01][/|][01]")
_AXIOM_NO_CALL = (-1, -2, -3, -4)
_ALLELE = re.compile(r"[ACGT]+|INS|DEL|[ID+-]")
_UNKNOWN_ALLELES = ("N", "?", ".", "0", "")
_AB_CALLS = {0: ("A", "AA", "XX"), 1: ("H", "AB", "BA", "XY", "YX"), 2: ("B", "BB", "YY")}
_COPIES_OF_B = {call: copies for copies, calls in _AB_CALLS.items() for call in calls}
_HETEROZYGOTE = ("H", "H")
Pair = tuple[str, str]


class Coding(Enum):
    DOSAGES = "0 to 2"
    AXIOM = "0, 1 and 2, with -1 for no call"
    AB = "A and B"
    BASES = "bases"


def dosage(cell: str, coding: Coding) -> float:
    """A cell's dosage, or NaN. Raises ValueError with the rest of a sentence about the cell."""
    text = cell.upper()
    if text in NO_CALL:
        return math.nan
    if coding is Coding.AB:
        if (letters := re.sub(r"[:/|]", "", text)) in _COPIES_OF_B:
            return _COPIES_OF_B[letters]
        if letters in NO_CALL or letters in ("U", "00"):
            return math.nan
        raise ValueError("is not a call such as AA, AB or BB, as the first rows have. Use one coding.")
    if _GT.fullmatch(cell):
        return cell.count("1")
    if not NUMBER.fullmatch(cell):
        raise ValueError("is not a dosage. Give a number from 0 to 2, or NA.")
    value = float(cell.replace(",", "."))
    if coding is Coding.AXIOM and value in _AXIOM_NO_CALL:
        return math.nan
    if value < -ROUNDING:
        raise ValueError(
            "is below 0. If the table is coded -1, 0, 1, add 1; if this is a missing call, write NA."
        )
    if value > 2 + ROUNDING:
        raise ValueError("is above 2. Dosages must be diploid; write NA for a missing call.")
    return value


def allele_pair(cell: str, dash_is_allele: bool = False) -> Pair | None:
    """A call's two alleles, '' for an unknown one; None if neither is known. Raises ValueError.

    A dash is a deletion in KASP's ``A:-``, and wherever ``dash_is_allele``. Elsewhere it is unknown.
    """
    text = cell.upper().replace(" ", "")
    if cell.upper() in NO_CALL or text in ("0", "00"):
        return None
    if text in ("H", "HET"):
        return _HETEROZYGOTE
    alleles = re.split(r"[:/|]", text)
    if len(alleles) == 1:
        alleles = (
            [text] * 2 if text in ("INS", "DEL") else list(IUPAC.get(text, text * (1 + (len(text) == 1))))
        )
    if not dash_is_allele and ":" not in text and "+" not in text:
        alleles = ["" if allele == "-" else allele for allele in alleles]
    if not all(allele in _UNKNOWN_ALLELES or _ALLELE.fullmatch(allele) for allele in alleles):
        raise ValueError("is not a call such as A, AG, A/G or A:G. Write NA for a missing call.")
    if len(alleles) != 2:
        raise ValueError(f"has ploidy {len(alleles)}. Give diploid calls.")
    first, second = ("" if allele in _UNKNOWN_ALLELES else allele for allele in alleles)
    return (first, second) if first or second else None


@lru_cache(maxsize=1 << 12)
def is_call(cell: str, coding: Coding) -> bool | None:
    """True for a call, None for a missing one, and False for anything else."""
    try:
        if coding is Coding.BASES:
            return allele_pair(cell) is not None or None
        return not math.isnan(dosage(cell, coding)) or None
    except ValueError:
        return False


def coding_of(cells: Mapping[str, int], axiom: bool) -> Coding:
    """The coding that explains most of some cells, given with their counts."""
    calls: Counter[Coding] = Counter()
    for cell, count in cells.items():
        for coding in (Coding.DOSAGES, Coding.BASES, Coding.AB):
            calls[coding] += count * bool(is_call(cell, coding))
    best = max((Coding.DOSAGES, Coding.BASES, Coding.AB), key=lambda coding: calls[coding])
    if best is not Coding.DOSAGES:
        return best
    # A table coded -1, 0, 1 has no 2, bar a slip of the hand.
    missing, twos = (cells.get(text, 0) + cells.get(f"{text}.0", 0) for text in ("-1", "2"))
    return Coding.AXIOM if axiom or (missing and twos >= max(0.02 * calls[best], 1)) else best


class BaseCalls:
    """Numbers the distinct calls of a table of bases, and turns a marker's numbers into allele counts."""

    def __init__(self, dash_is_allele: bool) -> None:
        self.dash_is_allele = dash_is_allele
        self._numbers: dict[Pair | None, int] = {None: 0}
        self._pairs: list[Pair] = [("", "")]

    def number(self, cell: str) -> int:
        pair = allele_pair(cell, self.dash_is_allele)
        if pair is not None and pair not in self._numbers:
            self._numbers[pair] = len(self._pairs)
            self._pairs.append(pair)
        return self._numbers[pair]

    def half_missing(self, numbers: np.ndarray) -> int:
        return int(np.array([any(pair) and not all(pair) for pair in self._pairs])[numbers].sum())

    def count(self, numbers: np.ndarray, listed: Collection[str]) -> list[tuple[str, str, np.ndarray]]:
        """REF, ALT and each sample's count of ALT, for each ALT of a marker. With one allele, ALT is '.'.

        The alleles are the ``listed`` ones if the calls show no other, or else those seen, in alphabetical order.
        """
        present = np.flatnonzero(np.bincount(numbers)).tolist()
        pairs = {number: self._pairs[number] for number in present if all(self._pairs[number])}
        seen = {allele for pair in pairs.values() for allele in pair} - {"H"}
        if len(seen) > 2:  # Beside two alleles, a dash is a failed call.
            seen.discard("-")
        alleles = (
            list(listed) if seen <= set(listed) else sorted(seen, key=lambda allele: (allele == "-", allele))
        )
        variants = []
        for alt in alleles[1:] or [NO_ALT] * len(alleles):
            counts = np.full(present[-1] + 1, -1, np.int8)
            for number, pair in pairs.items():
                if pair == _HETEROZYGOTE and len(alleles) == 2:
                    counts[number] = 1
                elif set(pair) <= set(alleles):
                    counts[number] = pair.count(alt)
            variants.append((alleles[0], alt, counts[numbers]))
        return variants
