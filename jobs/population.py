"""The population stage: structure, relationships, diversity, sweeps and LD of one panel."""

from __future__ import annotations

import pandas as pd

from ceara.analyses.clone_choice import require_known
from ceara.analyses.clone_names import CloneNames
from ceara.analyses.population.description import describe_population, named_by_clone
from ceara.analyses.population.pca import SITE
from ceara.analyses.results import Skip
from ceara.conf.sections.population import PopulationSettings
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_clone_values, load_names, load_plot_values
from ceara.jobs.study import submit


def run(context: Context) -> None:
    if context.target is None:
        raise Skip("the study has no genotypes")
    settings = context.settings.population or PopulationSettings.model_validate({})
    if settings.panel in (None, context.settings.target_panel, context.target):
        panel = context.clone_panel()
        populations = context.read("clones", ["clone", "population"]).set_index("clone")["population"]
    else:
        require_known([str(settings.panel)], context.panel_names, "population.panel")
        panel = context.clone_panel(settings.panel)
        panel, populations = named_by_clone(panel, context.read("samples", where={"panel": panel.name}))
    diagnostic = tags = None
    if settings.uses_diagnostic_markers:
        discovered = panel.name == context.settings.markers.discover_in and context.has("discovered_markers")
        table = "discovered_markers" if discovered else "diagnostic_markers"
        diagnostic = context.read(table, [*SITE, "donor_allele"]) if context.has(table) else None
    if settings.uses_tags and context.has("markers"):
        tags = context.read("markers", SITE, {"kind": "tag"})
    if (observations := load_plot_values(context, settings.traits)) is None:
        observations = load_clone_values(context) if settings.traits else pd.DataFrame()
    lists_clones = any(subset.clones for subset in settings.subsets.values())
    results = describe_population(
        panel,
        populations,
        settings,
        names=load_names(context) if lists_clones else CloneNames.of(panel.samples),
        observations=observations,
        diagnostic_markers=diagnostic,
        tags=tags,
        seed=context.settings.seed if settings.admixture or settings.ld else 0,
    )
    context.save(results)


if __name__ == "__main__":
    submit("population")
