"""The kinship models of each programme and trait, across its trials."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ceara.analyses.kinships import fit_memory
from ceara.analyses.results import Results
from ceara.analyses.trials.datasets import Dataset, note_aliased
from ceara.analyses.trials.fit_rows import FitRows, warn_of_failures
from ceara.analyses.trials.kinship_sets import KinshipSet
from ceara.execution.executor import Executor
from ceara.execution.operands import Shared
from ceara.models.trials.design import TraitPlots
from ceara.models.trials.genetic_models import Fits, fit_genetic_models, models_for

_MODELS = ("null", "all", "background", "partitioned")


def fit_across_trials(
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
