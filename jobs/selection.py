"""The selection stage: which clones to advance, which to cross, and which markers to assay."""

from __future__ import annotations

from functools import partial

from ceara.analyses.selection.decisions import select
from ceara.analyses.selection.inputs import SelectionInputs, selected_traits, tables_to_read
from ceara.conf.sections.selection import SelectionSettings
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_clone_values, load_kinships, load_map, load_names
from ceara.jobs.study import submit
from ceara.models.genetic_map import GeneticMap


def run(context: Context) -> None:
    study = context.settings
    settings = study.selection or SelectionSettings()
    has_given_values = bool(selected_traits(settings) and study.clone_values)
    tables = {
        name: context.read(name, columns, where)
        for name, (columns, where) in tables_to_read(settings, has_given_values=has_given_values).items()
        if context.has(name)
    }
    can_cross = settings.weights and context.has("marker_effects")
    needs_map = can_cross or "segments" in tables or settings.recombinants.intervals
    lists_clones = settings.checks or settings.crossing.parents
    inputs = SelectionInputs(
        genotypes=context.clone_panel() if context.target else None,
        tables=tables,
        given_values=load_clone_values(context) if has_given_values else None,
        traits=list(study.traits),
        marker_effects=partial(context.read, "marker_effects", None) if can_cross else None,
        kinships=load_kinships(context) if can_cross else None,
        genetic_map=load_map(context)[0] if needs_map else GeneticMap(),
        names=load_names(context) if lists_clones and context.has("names") else None,
        lower_is_better=study.association.lower_is_better if study.association else [],
        genome=study.annotation.genome if study.annotation else None,
    )
    context.save(select(inputs, settings))


if __name__ == "__main__":
    submit("selection")
