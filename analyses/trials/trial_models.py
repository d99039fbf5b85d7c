"""From plots to clean values, models for each trial, curation, and models across trials."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ceara.analyses.kinships import fit_memory
from ceara.analyses.results import Results
from ceara.analyses.trials.cleaning import clean_values
from ceara.analyses.trials.datasets import Dataset, datasets, note_aliased
from ceara.analyses.trials.fit_rows import FitRows, warn_of_failures
from ceara.analyses.trials.kinship_sets import KinshipSet, KinshipSource, correlation_rows
from ceara.analyses.trials.per_trial import fit_trials
from ceara.analyses.trials.traits import TraitValues
from ceara.conf.sections.trials import TraitSettings, TrialSettings
from ceara.execution.executor import Executor
from ceara.execution.operands import Shared
from ceara.models.trials.design import TraitPlots, infer_design
from ceara.models.trials.genetic_models import Fits, fit_genetic_models, models_for

_MODELS = ("null", "all", "background", "partitioned")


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
    plots, designs = _lay_out(columns)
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
    _fit_across_trials(results, sets, kinship_sets, executor)
    return results


def _lay_out(plots: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the plots, numbered and with the levels of their design terms, and the rows of `trial_designs`."""
    plots = plots.assign(plot=np.arange(1, len(plots) + 1))
    codes = [pd.factorize(plots[column])[0] for column in ("clone", "replicate", "block")]
    replicate, block = np.zeros(len(plots)), np.zeros(len(plots))
    designs = []
    for (program, trial), rows in plots.groupby(["program", "trial"]).indices.items():
        design = infer_design(*(levels[rows] for levels in codes))
        replicate[rows], block[rows] = design.replicate + 1, design.block + 1
        designs.append(
            {
                "program": program,
                "trial": trial,
                "location": plots["location"].iat[rows[0]],
                "year": plots["year"].iat[rows[0]],
                "design": design.kind,
                "plots": len(rows),
                "clones": len(np.unique(codes[0][rows])),
                "replicates": design.replicate.max() + 1,
                "blocks": design.block.max() + 1,
            }
        )
    return plots.assign(replicate=replicate, block=np.where(block > 0, block, np.nan)), pd.DataFrame(designs)


def _fit_across_trials(
    results: Results, sets: Sequence[Dataset], kinship_sets: Sequence[KinshipSet], executor: Executor
) -> None:
    """Add `model_fits` for the first set of kinships, and `comparison_fits` for the others, with their variances."""
    work = []
    for dataset in sets if kinship_sets else ():
        indexed = dataset.indexed_by(kinship_sets[0].clones)
        plots = indexed.take(indexed.clone >= 0)
        if lost := len(indexed) - len(plots):
            results.note(
                f"{dataset.label}: {lost:,} of {len(indexed):,} plots are of clones without "
                "genotypes. They count in the clone values, but not in the kinship models.",
                count=lost,
            )
        aliased = sorted(set(plots.aliased_covariates()) - set(dataset.plots.aliased_covariates()))
        note_aliased(results, dataset, aliased, "the kinship models")
        work += [(dataset.key, kinships, plots) for kinships in kinship_sets]
    items = [(plots, kinships.matrices) for _, kinships, plots in work]
    fits = executor.map(_fit, items, fit_memory(len(np.unique(plots.clone)) for plots, _ in items))
    main = FitRows("model_fits", "variance_components")
    others = FitRows("comparison_fits", "comparison_variances")
    for (key, kinships, plots), fit in zip(work, fits, strict=True):
        if kinships is kinship_sets[0]:
            main.add(key, plots, fit)
        else:
            labels = {"weighting": kinships.weighting, "partition": kinships.partition}
            others.add(key | labels, plots, fit, hidden="null")
    warn_of_failures(results, "model_fits", main.fits)
    main.add_to(results)
    others.add_to(results)


def _fit(item: tuple[TraitPlots, Shared[Mapping[str, np.ndarray]]]) -> Fits:
    plots, kinships = item[0], item[1].load()
    return fit_genetic_models(plots, kinships, models_for(kinships, _MODELS))
