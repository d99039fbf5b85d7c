"""Which of a genetic map's columns is which: by the words in their headers or, without any, by their values."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ceara.formats.headers import CHROMOSOME, MARKER
from ceara.formats.tables import TextTable, column_key, read_table
from ceara.formats.tables.cells import looks_numeric
from ceara.genome.errors import InputError, some_of

MAP_SYNONYMS: dict[str, tuple[str, ...]] = {
    "chrom": CHROMOSOME,
    "pos": ("position", "bp", "position_bp", "physical_position", "pposition", "ppos"),
    "marker": ("snp", "snp_id", "id", "name", *MARKER),
    "cm": ("map_cm", "genetic_position", "position_cm", "centimorgans", "genetic_map_cm", "gposition", "gpos"),
    "sequence": ("flanking_sequence", "flank"),
}  # fmt: skip
LONGEST_CM = 2500  # No chromosome is as long in cM, or in Mb.
_GENETIC_COLUMN = "genetic_position"  # Not cm: PLINK allows Morgans too.
_UNNAMED = {width: [f"column {number + 1}" for number in range(width)] for width in (3, 4, 6)}
_UNITS = {
    "bp": "bp|pb|bases?|basepairs?|nt",
    "kb": "kbp?|kpb|kilobases?",
    "Mb": "mbp?|mpb|megabases?",
    "cM": "cm|centimorgans?",
    "M": "m|morgans?",
}
_PLACE = r"pos(ition|i[cç][aã]o|ici[oó]n)?|loc(ation)?|coord(inate)?|dist(ance|[aâ]ncia)?|map"
_GENETIC = rf"(gen(etic)?|g[eé]n[eé]ti(que|ca|co)|linkage)({_PLACE})?"
_PHYSICAL = rf"(phys?(ical|ique)?|f[ií]sic[ao]|genom(e|ic))({_PLACE})?"
_NO_PLACE = r"r?rate|taux|ta[sx]a|per|cmmb|interval|gap|diff|delta|length|next|previous|se|sd"
_BOTH_SEXES = r"(sex)?(av|ave|avg|averaged?)|mean|consensus|combined|integrated"


def open_map(path: str, also: Mapping[str, Sequence[str]] | None = None) -> TextTable:
    """A table of markers whose chrom, pos, marker and cm can be asked for by those names, where it has them.

    ``also`` gives other columns that the caller knows, with their synonyms.
    """
    synonyms = {**MAP_SYNONYMS, **(also or {})}
    table = read_table(path, synonyms=synonyms, headerless=_UNNAMED)
    if table.headers == _UNNAMED.get(len(table.headers)):
        if any(looks_numeric(table.text(column)[0]) for column in range(len(table.headers))):
            # Trying the columns as numbers must leave no notes.
            headers = _layout(replace(table, notes=[]))
            if headers[:2] == ["chrom", "pos"]:
                table.notes.append(
                    f"{path} has no header. Its columns 1, 2 and {headers.index(_GENETIC_COLUMN) + 1} are read "
                    "as chromosome, position and genetic position."
                )
            return replace(table, headers=headers)
        table = read_table(path, synonyms=synonyms)
    return replace(table, synonyms={**synonyms, **_by_words(table)})


def unit_of(header: str) -> str | None:
    """The unit that a header names: bp, kb, Mb, cM or M."""
    for unit, spellings in _UNITS.items():
        joined = rf"({_GENETIC}|{_PHYSICAL}|{_PLACE})+({spellings})|({spellings})({_PLACE})"
        if _says(header, f"{spellings}|{joined}"):
            return unit
    return None


def _says(header: str, pattern: str) -> bool:
    words = " ".join(re.findall(r"[^\W\d_]+", header.casefold()))
    words = re.sub(
        r"\b(c|centi|[km](?= b)) (m|morgans?|bp?)\b", r"\1\2", words
    )  # snake_case makes c_m of cM.
    return any(re.fullmatch(pattern, word) for word in words.split())


def _by_words(table: TextTable) -> dict[str, tuple[str, ...]]:
    """The header for each of pos and cm that is under none of its usual ones."""
    taken = {table.find(column) for column in MAP_SYNONYMS}
    free = [
        header
        for header in table.columns
        if header not in taken and not _says(header, _NO_PLACE) and "cmmb" not in column_key(header)
    ]
    genetic = [header for header in free if unit_of(header) == "cM"]
    genetic = genetic or [header for header in free if unit_of(header) == "M" and table.is_numeric(header)]
    physical = [header for header in free if unit_of(header) in ("bp", "kb", "Mb")]
    bare = [header for header in free if not unit_of(header) and table.is_numeric(header)]
    genetic = genetic or [header for header in bare if _says(header, _GENETIC)]
    placed = [
        header
        for header in bare
        if _says(header, f"{_PHYSICAL}|{_PLACE}") and not _says(header, f"{_GENETIC}|map|dist.*")
    ]
    choices = {
        "cm": [header for header in genetic if _says(header, _BOTH_SEXES)] or genetic,
        "pos": [header for header in physical if unit_of(header) == "bp"] or physical or placed,
    }
    found: dict[str, tuple[str, ...]] = {}
    for column, headers in choices.items():
        if headers and column not in table:
            if len(headers) > 1:
                raise InputError(
                    f"{table.path}: the columns {some_of(map(repr, headers))} could each be {column!r}. "
                    f"Rename the one to use to {column}."
                )
            found[column] = (headers[0],)
    return found


def _layout(table: TextTable) -> list[str]:
    """Names for the columns of a map without a header. Bases are told from cM by their size."""
    width = len(table.headers)
    in_bases = [_holds_bases(table, column) for column in range(width)]
    if width == 3:
        last = ["pos", _GENETIC_COLUMN]
        return ["marker", *(last[::-1] if in_bases[1:] == [False, True] else last)]
    names, second = table.text(0), table.text(1)
    by_marker = len(set(names)) == len(names) > len(set(second)) and not table.is_numeric(0)
    first = ["marker", "chrom"] if by_marker and set(second) != {"."} else ["chrom", "marker"]
    if width == 6:
        return [*first, _GENETIC_COLUMN, "pos", "allele 1", "allele 2"]
    if in_bases[2] and not in_bases[3]:
        return [*first, "pos", _GENETIC_COLUMN]
    if in_bases[1] and not in_bases[3]:
        return _after_position(table)
    if table.is_numeric(1) and (table.numbers(1) % 1 > 0).any() and not in_bases[3]:
        raise _unknown_layout(table)
    return [*first, _GENETIC_COLUMN, "pos"]


def _holds_bases(table: TextTable, column: int) -> bool:
    if not table.is_numeric(column):
        return False
    try:
        return bool((table.numbers(column) > LONGEST_CM).any())
    except InputError:  # Names that look like numbers. A faulty position is refused when it is read.
        return False


def _after_position(table: TextTable) -> list[str]:
    """Chromosome and position, then cM beside a linkage group (ALLMAPS), a rate (HapMap) or a name."""
    numeric = [column for column in (2, 3) if table.is_numeric(column)]
    order = {column: _order(table, column) for column in numeric}
    fitting = [column for column in numeric if order[column] > 0.8] or [c for c in numeric if order[c]]
    if len(fitting) != 1:
        raise _unknown_layout(table)
    return ["chrom", "pos", *(_GENETIC_COLUMN if c in fitting else f"column {c + 1}" for c in (2, 3))]


def _order(table: TextTable, column: int) -> float:
    """How closely a column follows the positions within chromosomes: the mean size of the rank correlation."""
    rows = pd.DataFrame({"chrom": table.text(0), "pos": table.numbers(1), "value": table.numbers(column)})
    groups = [group[["pos", "value"]] for _, group in rows.dropna().groupby("chrom") if len(group) > 1]
    sizes = [abs(group.corr(method="spearman").iloc[0, 1]) for group in groups]
    return float(np.average(np.nan_to_num(sizes), weights=list(map(len, groups)))) if groups else 0.0


def _unknown_layout(table: TextTable) -> InputError:
    return InputError(
        f"{table.path} has no header, and its columns are not those of a PLINK .map (chromosome, name, cM, "
        "position). Add a first row that names chrom, pos and cm."
    )
