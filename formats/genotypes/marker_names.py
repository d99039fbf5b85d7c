"""The chromosome and position inside a marker's name, such as S12_7926132."""

from __future__ import annotations

import re

from ceara.formats.genotypes.grid import parse_position
from ceara.genome.chromosomes import chromosome_key

# After the position may come alleles (PLINK, Breedbase) or the number that R gives to a repeated name.
_POSITION = r"(\d{1,13}|\d(?:\.\d{1,12})?[eE][+.]\d\d)(?:[_:./>-][ACGTacgt*]+){0,2}(?:\(/\w+\))?"
_USUAL = re.compile(
    r"(?:[SX](?=\d)|S(?=chr))?((?:(?:chromosome|chrom|chr|ch)[_ ]?)?\d{1,3}[A-Z]?|chr[_ ]?[A-Z]{1,2})"
    rf"[_:.-]{_POSITION}(?:\.\d)?",
    re.ASCII | re.IGNORECASE,
)
_ANY = re.compile(rf"([\w.|-]{{1,100}}?)[_:]{_POSITION}", re.ASCII)
_LETTERED = re.compile(r"S?(X|Y|Z|W|MT|PT|UN|UNKNOWN)", re.IGNORECASE)
_LONGEST = 400


def is_usual(name: str) -> bool:
    """Whether a name has a position on a numbered chromosome. A sample's name seldom does."""
    return len(name) <= _LONGEST and _USUAL.fullmatch(name) is not None


def locate_marker(name: str) -> tuple[str, int] | None:
    """The chromosome and position, or None. TASSEL's leading S is no part of a numbered chromosome.

    >>> [locate_marker(name) for name in ["S1_84637", "chr2:1e+05", "Scaffold_12_7_A_G", "snp_12"]]
    [('1', 84637), ('chr2', 100000), ('Scaffold_12', 7), None]
    """
    if len(name) > _LONGEST or not (found := _USUAL.fullmatch(name) or _ANY.fullmatch(name)):
        return None
    chrom = found.group(1)
    if lettered := _LETTERED.fullmatch(chrom):
        chrom = lettered.group(1)
    elif chromosome_key(chrom) == chrom.lower() and not any(map(str.isdigit, chrom)):
        return None
    try:
        position = parse_position(found.group(2))
    except ValueError:
        return None
    return None if position is None else (chrom, position)
