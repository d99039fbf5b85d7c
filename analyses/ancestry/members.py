"""Who a panel's columns are, and the order of their populations."""

from __future__ import annotations

import pandas as pd

from ceara.formats.samples import read_samples
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.store.panel import Panel


def chosen_panel(context: Context, name: str | None, key: str) -> tuple[Panel, pd.DataFrame]:
    """A panel (by default the target) and, for each of its columns: sample, clone, population and role.

    ``key`` is the setting that names it. The frame's index is the panel's own name for the column.
    """
    settings = context.settings
    if name is not None and name not in (*settings.genotypes, *context.panel_names):
        raise InputError(
            f"{key} names the panel '{name}', but the panels are: {some_of(settings.genotypes)}."
        )
    columns = ["sample", "clone", "population", "role"]
    if name in (None, settings.target_panel, context.target):
        panel, rows = context.clone_panel(), context.read("clones", columns).set_index("clone", drop=False)
    else:
        panel = context.clone_panel(name)
        rows = context.read("samples", columns, {"panel": panel.layout.origin or name})
        rows = rows.set_index("sample", drop=False)
    members = rows.reindex(panel.samples).rename_axis(None)
    return panel, members.assign(population=members["population"].fillna("all"))


def population_order(context: Context, members: pd.DataFrame) -> list[str]:
    """``ancestry.generations``, then the other populations in the order of the samples file."""
    settings = context.settings
    sheet = read_samples(settings.samples)["population"].dropna() if settings.samples else []
    present = dict.fromkeys(members["population"])
    return [
        name for name in dict.fromkeys([*settings.ancestry.generations, *sheet, *present]) if name in present
    ]
