"""The association stage: scans of clone values, their thresholds, and the loci that they find."""

from __future__ import annotations

import pandas as pd

from ceara.analyses.association.scan import scan
from ceara.analyses.results import Skip
from ceara.conf.sections.association import AssociationSettings
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_clone_values, load_kinships, load_names, load_plot_values
from ceara.jobs.study import submit

_DOSAGES = ["clone", "chrom", "start", "end", "dosage"]
_COLUMNS = {"window_dosages": _DOSAGES, "ancestry_dosages": _DOSAGES, "clones": ["clone", "population"]}


def run(context: Context) -> None:
    if context.target is None:
        raise Skip("the study has no genotypes.")
    settings = context.settings.association or AssociationSettings()
    values = load_clone_values(context)
    if values.empty:
        raise Skip("there are no clone values: give plots and traits, or clone_values.")
    scans, methods = settings.scans.values(), context.settings.methods
    tables: dict[str, pd.DataFrame] = {
        name: _read(context, name) for name in settings.tables(methods) if context.has(name)
    }
    if (
        plots := load_plot_values(context, [how.subset.trait for how in scans if how.subset.trait])
    ) is not None:
        tables["plot_values"] = plots
    results = scan(
        context.clone_panel(),
        values,
        kinship=load_kinships(context) if settings.uses_kinships else None,
        better=context.directions,
        tables=tables,
        settings=settings,
        kinship_settings=context.settings.kinship if settings.uses_kinships else None,
        methods=methods,
        names=load_names(context) if any(how.covariates or how.kinship_file for how in scans) else None,
        store=context.large_tables,
    )
    context.save(results)


def _read(context: Context, name: str) -> pd.DataFrame:
    if (columns := _COLUMNS.get(name)) == _DOSAGES:  # Millions of rows, in any order.
        return context.read_arrow(name, columns).to_pandas(strings_to_categorical=True)
    return context.read(name, columns)


if __name__ == "__main__":
    submit("association")
