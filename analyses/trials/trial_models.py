"""From plots to clean values, models for each trial, curation, and models across trials."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from ceara.analyses.results import Results
from ceara.analyses.trials.cleaning import clean_values
from ceara.analyses.trials.datasets import datasets, note_aliased
from ceara.analyses.trials.kinship_sets import KinshipSource, correlation_rows
from ceara.analyses.trials.layout import lay_out
from ceara.analyses.trials.multi_trial import fit_across_trials
from ceara.analyses.trials.per_trial import fit_trials
from ceara.analyses.trials.traits import TraitValues
from ceara.conf.sections.trials import TraitSettings, TrialSettings
from ceara.execution.executor import Executor


def analyse_trials(
    plots: pd.DataFrame,
    traits: Mapping[str, TraitSettings],
    settings: TrialSettings,
    executor: Executor,
    source: KinshipSource | None = None,
    seed: int = 0,
) -> Results:
    """Return the trials stage's tables, from the frame of `read_plots`. `seed` draws the random partitions."""
    results, columns = Results(main="plot_values"), plots.reset_index(drop=True)
    for note in columns.attrs.pop("notes", ()):
        results.note(note)
    plots, designs = lay_out(columns)
    results.add("trial_designs", designs)
    values, covariates = clean_values(results, plots, TraitValues(columns, traits), settings, executor)

    sets = datasets(values, covariates, traits)
    rejected = fit_trials(results, sets, source.given if source else None, settings, executor)
    values = values.assign(used=~values.index.isin(rejected))
    results.add_frames("plot_values", [values])
    for (program, trait), used in values.groupby(["program", "trait"], sort=False)["used"].any().items():
        if not used:
            results.warn(
                f"{trait} ({program}): curation dropped every trial, so it has no results. trial_curation has "
                "the reasons; trials.curate: false keeps them."
            )
    sets = datasets(values[values["used"]], covariates, traits)
    for dataset in sets:
        note_aliased(results, dataset, dataset.plots.aliased_covariates(), "every model")

    kinship_sets = []
    if source is not None:
        kinship_sets = [source.given, *([source.ldak_weighted(results, settings)] if settings.ldak else [])]
        kinship_sets += source.random_partitions(settings.random_partitions, seed)
    results.add_rows("kinship_correlations", list(correlation_rows(kinship_sets)))
    fit_across_trials(results, sets, kinship_sets, executor)
    return results
