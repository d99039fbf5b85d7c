"""The population stage: structure, relationships, diversity, sweeps and LD of one panel."""

from __future__ import annotations

from ceara.analyses.population import admixture, diversity, linkage, pca, relationships
from ceara.analyses.population.cohort import load_cohort
from ceara.analyses.results import Skip
from ceara.conf.sections.population import PopulationSettings
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit


def run(context: Context) -> None:
    if context.target is None:
        raise Skip("the study has no genotypes")
    settings = context.settings.population or PopulationSettings.model_validate({})
    cohort = load_cohort(context, settings)
    if len(cohort.panel.samples) < 2 or not cohort.panel.chromosomes:
        raise Skip(f"the panel {cohort.panel.name} has no variants, or fewer than two clones")
    if settings.admixture:
        cohort.add_groups(admixture.run(context, cohort, settings.admixture))
    cohort.add_subsets(context)
    context.write("population_members", cohort.members())
    if settings.pca:
        pca.run(context, cohort, settings.pca)
    if settings.relationships:
        relationships.run(context, cohort, settings.relationships)
    if settings.diversity:
        diversity.run(context, cohort, settings.diversity)
    if settings.sweeps:
        diversity.run_sweeps(context, cohort, settings.sweeps)
    if settings.ld:
        linkage.run(context, cohort, settings.ld)


if __name__ == "__main__":
    submit("population")
