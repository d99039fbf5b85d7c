"""The named regions, and the populations or other labels by clone, that a public function is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from ceara.analyses.results import Results, settings_of
from ceara.conf.settings import Settings
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.genome.regions import Region

ByClone: TypeAlias = "pd.Series | pd.DataFrame | Mapping[str, Any] | Results"


def named_regions(given: Mapping[str, Region | str] | None) -> dict[str, Region]:
    """Return regions by name. They may be written as in a study file, such as ``"4:5-25Mb"``."""
    return settings_of(Settings, {"regions": given or {}}).regions


def populations_of(
    clones: Sequence[str], given: pd.Series | Mapping[str, str] | None, notes: Notes
) -> pd.Series:
    """Return each clone's population, by its name: ``all`` for a clone that is given none."""
    labels = population_labels({} if given is None else given, clones)
    if len(labels) and (unlisted := [clone for clone in clones if clone not in labels.index]):
        notes.note(f"{len(unlisted):,} clone(s) have no population: {some_of(unlisted)}.", len(unlisted))
    return labels.reindex(clones).astype(object).fillna("all")


def population_labels(given: ByClone, clones: Sequence[str]) -> pd.Series:
    """Return the populations that are given, as text and indexed by clone. A missing one stays missing."""
    table = table_by_clone(given, clones, "populations")
    if "population" not in table and table.shape[1] != 1:
        raise InputError("A frame of populations needs a column named population.")
    return table.get("population", table.iloc[:, 0]).astype(object).map(str, na_action="ignore")


def table_by_clone(given: ByClone, clones: Sequence[str], argument: str) -> pd.DataFrame:
    """Return an argument as a frame indexed by clone. The results of ``admixture`` stand for their groups."""
    if isinstance(given, Results | Mapping):
        given = given["groups"] if isinstance(given, Results) else pd.Series(given, dtype=object)
    if not isinstance(given, pd.Series | pd.DataFrame):
        raise InputError(f"Give the {argument} as a Series or a DataFrame, indexed by clone.")
    table = pd.DataFrame(given)
    table = (table.set_index("clone") if "clone" in table else table).rename(index=str)
    if len(repeated := table.index[table.index.duplicated()]):
        raise InputError(f"The {argument} list {some_of(repeated)} more than once. Give each clone one row.")
    if len(table) and not table.index.isin(clones).any():
        raise InputError(
            f"The {argument} are given for {some_of(table.index)}, but the genotypes have {some_of(clones)}. "
            "Index them by those names."
        )
    return table
