"""Clone values that the user gives, instead of plots."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from ceara.analyses.clone_names import CloneNames
from ceara.analyses.trials.traits import TraitValues, describe_drops
from ceara.conf.sections.trials import TraitSettings, plot_variables
from ceara.formats.tables import column_key
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes

COLUMNS = ["program", "trait", "clone", "value", "deregressed", "weight"]


def values_from_file(
    path: str, traits: Mapping[str, TraitSettings], names: CloneNames, notes: Notes
) -> pd.DataFrame:
    """Return ``COLUMNS`` for a file of clone values, which are taken as they are.

    ``deregressed`` repeats them, with a weight of 1, in the programme ``all``.
    """
    table = names.read_table(path, notes)
    # Covariates adjust plots. Clone values are past that.
    traits = {name: how.model_copy(update={"covariates": []}) for name, how in traits.items()}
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
            notes.note(f"{path}: {drops}: {some_of(invalid['clone'])}.", count=len(invalid))
        rows = rows[rows["reason"] == ""]
        found.append(rows.assign(program="all", trait=name, deregressed=rows["value"], weight=1.0)[COLUMNS])
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=COLUMNS)
