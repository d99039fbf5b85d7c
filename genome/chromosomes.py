"""Chromosome names: which spellings mean the same one, and their order."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

_NUMBERED = re.compile(r"(?:(?:chromosome|chrom|chr|ch)[\s_.-]?|s(?=\d\d?$))?0*(\d+[a-z]?)")
_LETTERED = re.compile(r"(?:chromosome|chrom|chr)[\s_.-]?([a-z]{1,4})")
_DIGITS = re.compile(r"(\d{1,18})")


@lru_cache(maxsize=1 << 16)
def chromosome_key(name: str) -> str:
    """One key for every spelling of a chromosome. Scaffolds keep their whole name, in lower case.

    >>> {chromosome_key(name) for name in ["1", "chr1", "Chromosome01", "S1"]}
    {'1'}
    """
    text = str(name).strip().lower()
    found = _NUMBERED.fullmatch(text) or _LETTERED.fullmatch(text)
    return found.group(1) if found else text


def natural_order(name: str) -> tuple[str | int, ...]:
    """A sort key that puts 2 before 10, and numbered chromosomes before named ones."""
    pieces = _DIGITS.split(chromosome_key(name))
    return tuple(int(piece) if index % 2 else piece for index, piece in enumerate(pieces))


def sort_chromosomes(names: Iterable[str]) -> list[str]:
    """The distinct names, in natural order."""
    return sorted(set(names), key=lambda name: (natural_order(name), name))
