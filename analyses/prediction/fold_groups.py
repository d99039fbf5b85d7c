"""The groups that cross-validation holds out: a file's folds, or families, cycles, populations or years."""

from __future__ import annotations

import pandas as pd

from ceara.analyses.clone_names import CloneNames
from ceara.formats import headers
from ceara.formats.tables import read_table
from ceara.genome.errors import InputError
from ceara.genome.notes import Notes
from ceara.models.pedigree import Pedigree


def read_folds(path: str, names: CloneNames, notes: Notes) -> pd.DataFrame:
    """Read each clone's fold, as a frame of clones x repeats."""
    table = read_table(path, required=("clone", "fold"), synonyms={"clone": headers.CLONE, "repeat": ()})
    for note in table.notes:
        notes.note(note)
    rows = pd.DataFrame(
        {
            "clone": names.reconcile(table.names("clone", required=True), path, notes),
            "fold": table.names("fold"),
            "repeat": table.integers("repeat") if table.has("repeat") else 1,
        }
    ).drop_duplicates()
    if len(again := rows[rows.duplicated(["repeat", "clone"])]):
        problem = (
            f"{again['clone'].iloc[0]!r} is in two folds. Keep one, or tell them apart in a repeat column."
        )
        raise table.error(int(again.index[0]), "fold", problem)
    if names.clones is None or not rows["clone"].isin(names.clones["clone"]).any():
        raise InputError(f"{path}: none of its clones is genotyped. Use the names of the clones table.")
    return rows.pivot(index="clone", columns="repeat", values="fold")


def clone_groups(
    kind: str, sheet: pd.DataFrame, pedigree: pd.DataFrame | None, years: pd.DataFrame | None
) -> pd.Series:
    """Return each clone's family, cycle, population or first year, as text.

    `sheet` has the samples file's rows, indexed by the genotyped clones; `years` has each plot's clone and year.
    """
    sheet, groups = sheet.rename(columns=str.lower), pd.Series(dtype=object)
    if kind == "year":
        if years is not None:
            groups = years.dropna().sort_values("year").groupby("clone")["year"].first()
    elif kind in sheet:
        groups = sheet[kind]
    elif pedigree is not None and len(pedigree):
        groups = _families(pedigree) if kind == "family" else _generations(pedigree, sheet.index)
    groups = groups.reindex(sheet.index).dropna().astype(str)
    if groups.nunique() < 2:
        origin = {
            "year": "a year column in the plots",
            "population": "a population column in the samples file",
        }
        raise InputError(
            f"prediction.folds: {kind} needs at least two groups among the genotyped clones, and there are "
            f"{groups.nunique()}. Add {origin.get(kind, f'a pedigree, or a {kind} column in the samples file')}."
        )
    return groups


def _families(pedigree: pd.DataFrame) -> pd.Series:
    """Label alike the clones that have the same known parents, whichever was the female."""
    parents = zip(pedigree["female"].fillna(""), pedigree["male"].fillna(""), strict=True)
    families = [repr(sorted(pair)) if any(pair) else None for pair in parents]
    return pd.Series(families, index=pedigree["clone"])


def _generations(pedigree: pd.DataFrame, clones: pd.Index) -> pd.Series:
    """Return 0 for a clone without known parents, and otherwise one more than its later parent."""
    ordered = Pedigree.of(pedigree[["clone", "female", "male"]].to_numpy(), clones)
    return pd.Series(ordered.generations, index=ordered.names)
