"""The value of each clone that association, prediction and selection work from."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from ceara.conf.sections.trials import TraitSettings, plot_variables
from ceara.formats.tables import column_key
from ceara.genome.errors import InputError, some_of
from ceara.jobs.support.name_lookup import load_clone_table
from ceara.jobs.support.trials.traits import TraitValues, describe_drops

if TYPE_CHECKING:
    from ceara.jobs.context import Context

COLUMNS = ["program", "trait", "clone", "value", "deregressed", "weight"]


def clone_values(context: Context) -> pd.DataFrame:
    """COLUMNS from the study's `clone_values` file if it has one, or else from `blups`. Empty with neither.

    A file's values are taken as they are: `deregressed` repeats them, with a weight of 1, in the programme
    `all`. A BLUP too unreliable to de-regress has null for both.
    """
    if context.settings.clone_values is not None:
        return _from_file(context, context.settings.clone_values)
    if not context.has("blups"):
        return pd.DataFrame(columns=COLUMNS)
    return context.read("blups").rename(columns={"blup": "value"})[COLUMNS]


def _from_file(context: Context, path: str) -> pd.DataFrame:
    table = load_clone_table(context, path)
    # Covariates adjust plots. Clone values are past that.
    traits = {
        name: how.model_copy(update={"covariates": []}) for name, how in context.settings.traits.items()
    }
    traits = traits or {column: TraitSettings() for column in table.columns}
    headers = {column_key(header): header for header in table.columns}
    for column in plot_variables(traits):
        if column not in table.columns and column_key(column) in headers:
            table[column] = table[headers[column_key(column)]]
    if absent := [column for column in plot_variables(traits) if column not in table.columns]:
        raise InputError(
            f"{path} has no column {some_of(absent)}, which traits needs. Its columns of numbers are "
            f"{some_of(table.columns)}. Name the right one with column: under the trait."
        )
    source, found = TraitValues(table, traits), []
    for name in [name for name, how in traits.items() if how.analyse]:
        rows = source.analysed(name).reset_index()
        invalid = rows[rows["reason"] != ""]
        if len(invalid):
            drops = describe_drops(name, invalid["reason"])
            context.note(f"{path}: {drops}: {some_of(invalid['clone'])}.", count=len(invalid))
        rows = rows[rows["reason"] == ""]
        found.append(rows.assign(program="all", trait=name, deregressed=rows["value"], weight=1.0)[COLUMNS])
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=COLUMNS)
