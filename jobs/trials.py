"""The trials stage: plots to clean values, models for each trial, curation, and models across trials."""

from __future__ import annotations

from ceara.analyses.plot_input import load_plots, study_traits
from ceara.analyses.results import Skip
from ceara.analyses.trials.cleaning import clean_values
from ceara.analyses.trials.datasets import datasets, note_aliased
from ceara.analyses.trials.fit_rows import stacked
from ceara.analyses.trials.layout import lay_out
from ceara.analyses.trials.multi_trial import fit_across_trials
from ceara.analyses.trials.partitions import compared_partitions, real_partition
from ceara.analyses.trials.per_trial import fit_trials
from ceara.conf.sections.trials import plot_variables
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit


def run(context: Context) -> None:
    settings = context.settings
    if settings.plots is None:
        raise Skip("The study has no plots.")
    if not any(trait.analyse for trait in settings.traits.values()):
        raise Skip("The study lists no traits.")
    traits = study_traits(settings.plots, settings.traits)
    read = load_plots(context, plot_variables(traits)).reset_index(drop=True)
    plots, designs = lay_out(read)
    context.write("trial_designs", designs)
    values, covariates = clean_values(context, plots, read, traits)

    real = real_partition(context)
    rejected = fit_trials(context, datasets(values, covariates, traits), real)
    values = values.assign(used=~values.index.isin(rejected))
    context.write("plot_values", stacked("plot_values", [values]))
    for (program, trait), used in values.groupby(["program", "trait"], sort=False)["used"].any().items():
        if not used:
            context.warn(
                f"{trait} ({program}): curation dropped every trial, so it has no results. trial_curation has "
                "the reasons; trials.curate: false keeps them."
            )
    sets = datasets(values[values["used"]], covariates, traits)
    for one in sets:
        note_aliased(context, one, one.plots.aliased_covariates(), "every model")
    fit_across_trials(context, sets, compared_partitions(context, real))


if __name__ == "__main__":
    submit("trials")
