"""The sets of clones, and the look that each keeps in every figure."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ceara.genome.chromosomes import natural_order
from ceara.report.page import StudyResults
from ceara.report.style import BLACK, colours

_DASHES = {"all": ":", "population": "-", "group": "--", "subset": "-."}


def labels_of(results: StudyResults, grouping: str) -> pd.Series:
    """Each clone's population, group or (first) subset, in the panel's order of clones."""
    members = results.table("population_members", where={"grouping": ["all", grouping]})
    labels = (
        members[members["grouping"] == grouping].drop_duplicates("clone").set_index("clone")["population"]
    )
    return labels.reindex(members["clone"].unique()).dropna().astype(object).rename(grouping)


def colours_of(labels: pd.Series) -> dict[str, str]:
    """Populations go by first appearance, as in the other sections; groups as in the admixture figure."""
    names = labels.dropna().unique()
    return colours(sorted(names, key=natural_order) if labels.name == "group" else names)


def line_styles(results: StudyResults, sets: pd.DataFrame) -> list[dict[str, Any]]:
    """A colour and a dash for each row's grouping and population. One grouping alone is drawn solid."""
    groupings = set(sets["grouping"]) - {"all"}
    tints = {grouping: colours_of(labels_of(results, grouping)) for grouping in groupings}
    solid = groupings if len(groupings) == 1 else set() if groupings else {"all"}
    return [
        {
            "color": tints.get(grouping, {}).get(name, BLACK),
            "linestyle": "-" if grouping in solid else _DASHES[grouping],
        }
        for grouping, name in zip(sets["grouping"], sets["population"], strict=True)
    ]
