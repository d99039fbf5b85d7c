"""What a marker's name holds: a chromosome and position, as in S12_7926132, and PLINK's counted allele."""

from __future__ import annotations

import re
import unicodedata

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
_COUNTED = re.compile(r"(.+)_([^_()]+)(?:\(/([^()]*)\))?")
_SPELLED_OUT = re.compile(r"\d[_:]([ACGT]+)[_:/>]([ACGT]+)$", re.IGNORECASE)
_ONE_ALLELE = re.compile(r"(?:\d|:[ACGT]+:[ACGT]+)_[ACGT0](?:\(/[^()]*\))?$")
_EFFECTS = ("_HET", "_DOMDEV")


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


def is_dominance_column(name: str) -> bool:
    """Whether a column is the second of a marker's two in PLINK's ``--recode AD``."""
    return name[-7:].upper().endswith(_EFFECTS)


def ends_in_counted_allele(name: str) -> bool:
    """Whether a name is a position and then one allele, as in a .raw file that was saved again."""
    return len(name) <= _LONGEST and bool(_ONE_ALLELE.search(name)) and is_usual(split_counted(name)[0])


def split_counted(name: str) -> tuple[str, str, str]:
    """A heading of PLINK's .raw as the marker, the other allele and the counted one. Unknown is ''.

    >>> [split_counted(name) for name in ["my_snp_G", "S1_5_0(/A)", "1:9:C:T_T", "S1_5"]]
    [('my_snp', '', 'G'), ('S1_5', 'A', '0'), ('1:9:C:T', 'C', 'T'), ('S1_5', '', '')]
    """
    found = _COUNTED.fullmatch(unicodedata.normalize("NFKC", name)) if len(name) <= _LONGEST else None
    if not found:
        return name, "", ""
    marker, counted, other = found.group(1), found.group(2).upper(), (found.group(3) or "").upper()
    if counted.isdigit() and counted not in ("0", "1", "2", "3", "4"):  # A position, with no allele after it.
        return name, "", ""
    if not other and (spelled := _SPELLED_OUT.search(marker)) and counted in spelled.group().upper():
        others = set(map(str.upper, spelled.groups())) - {counted}
        other = others.pop() if len(others) == 1 else ""
    return marker, other.partition(",")[0], counted
