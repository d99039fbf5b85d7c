"""Pedigrees: Breedbase's download, or any table of a clone and its two parents."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from ceara.formats import headers
from ceara.formats.tables import read_table
from ceara.formats.tables.cells import plain_digits
from ceara.genome.errors import InputError

HEADERS = {
    "clone": ("progeny name", "progeny", "offspring", *headers.CLONE, *headers.ROW_NAME),
    "female": ("female parent", "female parent accession", "mother", "dam", "seed parent", "parent 1"),
    "male": ("male parent", "male parent accession", "father", "sire", "pollen parent", "parent 2"),
    "cross_type": ("type",),
}
_UNKNOWN = frozenset({"0", "?", "unknown", "unk", "none", "op", "open", "open pollinated"})


def read_pedigree(path: str) -> pd.DataFrame:
    """One row a clone: clone, female, male and cross_type, with None for what is unknown.

    ``0``, ``unknown`` and ``OP`` are unknown parents. A self with one parent named has it twice.
    ``attrs["notes"]`` is for the caller to report.
    """
    table = read_table(path, ["clone", "female", "male"], synonyms=HEADERS)
    crosses = table.names("cross_type") if "cross_type" in table else [None] * len(table)
    columns = {"clone": list(table.names("clone", required=True))}
    for parent in ("female", "male"):
        columns[parent] = [
            None if (name or "0").casefold() in _UNKNOWN else name for name in table.names(parent)
        ]
    columns["cross_type"] = [cross and plain_digits(cross).casefold().rstrip(".") for cross in crosses]
    pedigree = pd.DataFrame(columns, dtype=object)
    selfed = (pedigree["cross_type"] == "self") & pedigree["male"].isna()
    pedigree["male"] = np.where(selfed, pedigree["female"], pedigree["male"])
    again = pedigree.duplicated("clone")
    clash = again & ~pedigree.duplicated(["clone", "female", "male"])
    if clash.any():
        row = int(clash.argmax())
        name = pedigree["clone"][row]
        first = table.lines[int((pedigree["clone"] == name).argmax())]
        raise table.error(
            row, "clone", f"{name!r} is also on line {first}, with other parents. Keep one row."
        )
    if again.any():
        table.notes.append(f"{path}: {again.sum():,} row(s) repeat a clone, and count once.")
    pedigree = pedigree[~again].reset_index(drop=True)
    refuse_loops(pedigree, path)
    pedigree.attrs["notes"] = table.notes
    return pedigree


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
