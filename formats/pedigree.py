"""Pedigrees: Breedbase's download, or any table of a clone and its two parents."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.formats import headers
from ceara.formats.parent_cells import candidates, means_self, means_unknown
from ceara.formats.tables import TextTable, read_table
from ceara.formats.tables.cells import clean_text, plain_digits
from ceara.genome.errors import InputError, some_of

Parents = list[str | None]

_FEMALE = (
    "female parent", "mother", "dam", "seed parent", "parent 1", "female", "maternal parent", "maternal", "mat",
    "parent female", "mum", "mom", "p1", "par1", "parent a", "mère", "mere", "femelle", "parent femelle", "mãe",
    "mae", "genitor feminino", "parental feminino", "progenitor feminino", "fêmea", "femea", "madre", "hembra",
    "progenitor femenino", "parental femenino", "Mutter", "moeder", "tetua betina", "母本", "parent 1 female",
)  # fmt: skip
_MALE = (
    "male parent", "father", "sire", "pollen parent", "parent 2", "male", "paternal parent", "paternal", "pat",
    "parent male", "dad", "p2", "par2", "parent b", "pollen donor", "pollen source", "possible male",
    "possible father", "père", "pere", "mâle", "parent mâle", "pai", "genitor masculino", "parental masculino",
    "progenitor masculino", "macho", "padre", "Vater", "vader", "tetua jantan", "父本",
    "parent 2 male",
)  # fmt: skip
_OTHER_PROGENY = (
    "child", "seedling", "ind", "indiv", "individual id", "individual name", "progeny id",
    "offspring id", "seedling id", "designation", "individu", "descendant", "génotype", "indivíduo", "individuo",
    "progênie", "progenie", "genótipo", "genotipo", "acesso", "clon", "Klon", "nom", "nome", "nombre", "animal",
)  # fmt: skip
_CROSS_TYPE = ("type", "type of cross", "type de croisement", "tipo de cruzamento", "tipo de cruce", "tipo")
_IDENTIFIERS = ("gid", "id", "germplasmDbId", "clone id", "genotype id", "accession id", "stock id")


def _parent_headers(roles: tuple[str, ...]) -> tuple[str, ...]:
    """Each role alone and with what follows it in a header. Names come before identifiers."""
    endings = ("", "accession", "name", "accession name", "clone", "genotype", "designation", "id", "gid")
    written = (f"{role} {ending}".strip() for ending in endings for role in roles)
    return tuple(header + plural for header in written for plural in ("", "(s)"))


HEADERS = {
    "clone": ("progeny name", "progeny", "offspring", *headers.CLONE, *headers.ROW_NAME, *_OTHER_PROGENY),
    "female": _parent_headers(_FEMALE),
    "male": _parent_headers(_MALE),
    "cross_type": _CROSS_TYPE,
}


def read_pedigree(path: str) -> pd.DataFrame:
    """One row a clone: clone, female, male and cross_type, with None for what is unknown.

    A parent is unknown if its cell says so, or lists several candidates. A self with one parent named has it
    twice. ``attrs["notes"]`` is for the caller to report.
    """
    return _pedigree(read_table(path, ["clone", "female"], synonyms=HEADERS))


def frame_pedigree(frame: pd.DataFrame) -> pd.DataFrame:
    """Read a DataFrame as ``read_pedigree`` reads a file. Without known headers, the first three columns count."""
    if frame.empty:
        raise InputError("The pedigree has no rows.")
    table = _frame_table(frame)
    # The clones may be the index, unless that only numbers the rows.
    if "clone" not in table and (frame.index.name or frame.index.dtype.kind not in "iu"):
        indexed = _frame_table(frame.reset_index(allow_duplicates=True))
        starts_with_parent = table.headers[0] in (table.find("female"), table.find("male"))
        if "clone" in indexed or starts_with_parent or frame.shape[1] == 2:
            table = indexed
    taken = {table.find(role) for role in HEADERS}
    roles = ["clone"] * ("clone" not in table)
    roles += ["female", "male"] * ("female" not in table and "male" not in table)
    free = [header for header in table.headers[:3] if header not in taken]
    if len(free) >= len(roles):
        table.synonyms = HEADERS | {role: (header,) for role, header in zip(roles, free, strict=False)}
    table.require(["clone", "female"])
    return _pedigree(table)


def name_text(value: Any) -> str:
    """A name in a DataFrame as text, empty if missing. pandas makes 7 into 7.0 where a column has a gap."""
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float | np.floating) and value.is_integer() else value)


def _frame_table(frame: pd.DataFrame) -> TextTable:
    cells = [pa.chunked_array([list(map(name_text, column))], pa.string()) for _, column in frame.items()]
    names = [clean_text(str(header)) for header in frame.columns]
    rows = np.arange(1, len(frame) + 1)
    return TextTable("The pedigree", names, cells, rows, HEADERS, {}, [], from_workbook=True)


def _pedigree(table: TextTable) -> pd.DataFrame:
    path = table.path
    # Breedbase's uploads of open crosses have no males. But any other column may be theirs.
    if set(table.columns) - {table.find(column) for column in HEADERS}:
        table.require(["male"])
    if "male" not in table:
        table.notes.append(f"{path} has no column of male parents.")
    # Cassavabase's download has a row in which the clone and its mother are NA.
    roles = [role for role in ("clone", "female", "male") if role in table]
    nameless = pd.isna([table.names(role) for role in roles]).all(axis=0)
    if nameless.any() and not nameless.all():
        table.notes.append(f"{path}: skipped {nameless.sum():,} row(s) that name no clone and no parent.")
        table = table.take(~nameless)
    clones = list(table.names("clone", required=True))
    written = table.names("cross_type") if "cross_type" in table else [None] * len(table)
    crosses = [cross and plain_digits(cross).casefold().rstrip(".") for cross in written]
    females, males = _by_name(table, clones, _parents(table, clones, crosses))
    pedigree = pd.DataFrame(
        {"clone": clones, "female": females, "male": males, "cross_type": crosses}, dtype=object
    )
    again = table.repeats(pedigree, "clone", ["female", "male"], "with other parents. Keep one row.")
    pedigree = pedigree[~again].reset_index(drop=True)
    refuse_loops(pedigree, path)
    pedigree.attrs["notes"] = table.notes
    return pedigree


def _parents(table: TextTable, clones: list[str], crosses: list[str | None]) -> list[Parents]:
    """The females and the males, with a note of the cells that are not taken as names."""
    cells = [table.names(role) if role in table else [None] * len(table) for role in ("female", "male")]
    own, names = set(clones), {*clones, *cells[0], *cells[1]}
    unknown: Counter[str] = Counter()
    lists: Counter[str] = Counter()
    is_self = cache(means_self)
    zero_is_clone = _numbered_from_zero(clones, *cells)

    @cache
    def listed(cell: str, cross: str | None) -> list[str]:
        if (means_unknown(cell, own) and not (zero_is_clone and cell == "0")) or is_self(cell):
            return []
        return [cell] if cell in own else candidates(cell, cross, names)

    def parent(cell: str | None, cross: str | None) -> str | None:
        if cell is None or is_self(cell):
            return None
        found = listed(cell, cross)
        if len(found) == 1:
            return found[0]
        (lists if found else unknown)[cell] += 1
        return None

    females, males = [], []
    for *pair, cross in zip(*cells, crosses, strict=True):
        female, male = (parent(cell, cross) for cell in pair)
        if any(cell and is_self(cell) for cell in (*pair, cross)):
            female, male = female or male, male or female
        females.append(female)
        males.append(male)
    for counts, what in ((unknown, "name no clone"), (lists, "list several possible clones")):
        if counts:
            table.notes.append(
                f"{table.path}: {counts.total():,} parent(s) are taken as unknown, since their cells {what}: "
                f"{some_of(map(repr, counts), 8)}."
            )
    return [females, males]


def _numbered_from_zero(
    clones: list[str], females: Iterable[str | None], males: Iterable[str | None]
) -> bool:
    """Whether 0 is a clone: it and 1 have rows, and neither is written as a founder with 0 for its parents."""
    parents = dict(zip(clones, zip(females, males, strict=True), strict=True))
    return "0" in parents and "1" in parents and "0" not in parents["0"] and parents["1"] != ("0", "0")


def _by_name(table: TextTable, clones: list[str], parents: list[Parents]) -> list[Parents]:
    """The parents as names, where the file gives them by the identifiers in another of its columns."""
    named = {parent for column in parents for parent in column if parent}
    for header in filter(None, map(table.find, _IDENTIFIERS)) if named.isdisjoint(clones) else ():
        clone_of = dict(zip(table.names(header), clones, strict=True))
        if len(clone_of) == len(set(clones)) and not named.isdisjoint(clone_of):
            table.notes.append(f"{table.path}: the parents are given by {header!r}.")
            return [[parent and clone_of.get(parent, parent) for parent in column] for column in parents]
    return parents


def refuse_loops(pedigree: pd.DataFrame, path: str) -> None:
    """No clone may be its own ancestor."""
    parents = {clone: {female, male} for clone, female, male in pedigree[["clone", "female", "male"]].values}
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        loop = error.args[1]
        raise InputError(
            f"{path}: {loop[0]!r} is its own ancestor ({' > '.join(loop[:12])}). Correct one of the parents."
        ) from None
