"""The kinship models of each programme and trait, across its trials."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ceara.analyses.kinships import fit_memory
from ceara.analyses.trials.datasets import Dataset, note_aliased
from ceara.analyses.trials.fit_rows import FitRows, warn_of_failures
from ceara.analyses.trials.partitions import Partition
from ceara.execution.operands import Shared
from ceara.models.trials.design import Plots
from ceara.models.trials.genetic_models import Fits, fit_genetic_models, models_for

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context

_MODELS = ("null", "all", "background", "partitioned")


def fit_across_trials(context: Context, sets: Sequence[Dataset], partitions: Sequence[Partition]) -> None:
    """Write the fits of the first partition, which is the real one, and those of the others to compare."""
    work = []
    for one in sets if partitions else ():
        indexed = one.indexed_by(partitions[0].clones)
        plots = indexed.take(indexed.clone >= 0)
        if lost := len(indexed) - len(plots):
            context.note(
                f"{one.trait} ({one.program}): {lost:,} of {len(indexed):,} plots are of clones without "
                "genotypes. They count in the clone values, but not in the kinship models.",
                count=lost,
            )
        aliased = sorted(set(plots.aliased_covariates()) - set(one.plots.aliased_covariates()))
        note_aliased(context, one, aliased, "the kinship models")
        work += [(one.key, partition, plots) for partition in partitions]
    items = [(plots, partition.kinships) for _, partition, plots in work]
    fits = context.executor.map(_fit, items, fit_memory(len(np.unique(plots.clone)) for plots, _ in items))
    main = FitRows("model_fits", "variance_components")
    others = FitRows("comparison_fits", "comparison_variances")
    for (key, partition, plots), fit in zip(work, fits, strict=True):
        if partition is partitions[0]:
            main.add(key, plots, fit)
        else:
            labels = {"weighting": partition.weighting, "partition": partition.name}
            others.add(key | labels, plots, fit, hidden="null")
    warn_of_failures(context, "model_fits", main.fits)
    main.write(context)
    others.write(context)


def _fit(item: tuple[Plots, Shared[Mapping[str, np.ndarray]]]) -> Fits:
    plots, kinships = item[0], item[1].load()
    return fit_genetic_models(plots, kinships, models_for(kinships, _MODELS))
