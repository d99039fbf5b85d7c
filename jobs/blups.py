"""The blups stage: one value for each clone, from the curated plots of each programme and trait."""

from __future__ import annotations

from ceara.analyses.plot_input import study_traits
from ceara.analyses.results import Results, Skip
from ceara.analyses.trials.clone_values import FIT_TABLES, clone_values
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit


def run(context: Context) -> None:
    if not context.has("plot_values"):
        raise Skip("The study has no plots with traits.")
    curated, traits = Results(), context.settings.traits
    for name in ("plot_values", "plot_covariates"):
        curated.add(name, context.read_arrow(name, ordered=True))
    # Only the plot files know what a column in long form holds.
    if not set(curated.arrow("plot_values")["trait"].unique().to_pylist()) <= set(traits):
        traits = study_traits(context.settings.plots, traits)
    results = clone_values(curated, traits=traits, settings=context.settings.blups, spark=context.executor)
    context.save(results, extend=FIT_TABLES)


if __name__ == "__main__":
    submit("blups")
