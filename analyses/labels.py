"""The named regions and the populations that a public function is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pandas as pd

from ceara.analyses.results import settings_of
from ceara.conf.settings import Settings
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.genome.regions import Region


def named_regions(given: Mapping[str, Region | str] | None) -> dict[str, Region]:
    """Return regions by name. They may be written as in a study file, such as ``"4:5-25Mb"``."""
    return settings_of(Settings, {"regions": dict(given or {})}).regions


def populations_of(
    clones: Sequence[str], given: pd.Series | Mapping[str, str] | None, notes: Notes
) -> pd.Series:
    """Return each clone's population, by its name: ``all`` for a clone that is given none."""
    labels = pd.Series(given, dtype=object).rename(index=str)
    if labels.index.has_duplicates:
        raise InputError(
            f"populations lists {some_of(labels.index[labels.index.duplicated()])} twice. Keep one."
        )
    if len(labels) and (unlisted := [clone for clone in clones if clone not in labels.index]):
        notes.note(f"{len(unlisted):,} clone(s) have no population: {some_of(unlisted)}.", len(unlisted))
    return labels.map(str, na_action="ignore").reindex(clones).astype(object).fillna("all")
