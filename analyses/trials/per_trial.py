"""The models of each trial alone, and the verdict of the curation rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ceara.analyses.kinships import fit_memory
from ceara.analyses.trials.datasets import Dataset, fit_each, note_aliased
from ceara.analyses.trials.fit_rows import FitRows, table_of
from ceara.analyses.trials.partitions import Partition
from ceara.execution.operands import Shared
from ceara.genome.errors import some_of
from ceara.models.trials.curation import judge_trial
from ceara.models.trials.design import Plots
from ceara.models.trials.genetic_models import (
    GENETIC_TERMS,
    Fits,
    fit_genetic_models,
    models_for,
)

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context

# A trial with fewer genotyped clones gets the models without kinships, on all of its plots.
LEAST_GENOTYPED = 10


def fit_trials(context: Context, sets: Sequence[Dataset], real: Partition | None) -> pd.Index:
    """Write `trial_fits`, `trial_variances` and `trial_curation`. Return the rows that curation drops."""
    settings = context.settings.trials
    plain, genomic = [], []
    for one in sets if settings.per_trial or settings.curate else ():
        indexed = one.indexed_by([] if real is None else real.clones)
        fitted = {}
        for code, trial in enumerate(one.trials):
            inside = one.plots.trial == code
            genotyped = indexed.take(inside & (indexed.clone >= 0))
            key, rows = one.key | {"trial": trial}, one.rows[inside]
            if len(np.unique(genotyped.clone)) >= LEAST_GENOTYPED:
                fitted[trial] = genotyped
                genomic.append((key, rows, genotyped))
            else:
                fitted[trial] = one.plots.take(inside)
                plain.append((key, rows, fitted[trial]))
        _note_aliased(context, one, fitted)
    fits = fit_each(context, _fit_trial, [plots for *_, plots in plain])
    if real is not None:
        items = [plots for *_, plots in genomic]
        memory = fit_memory(len(np.unique(plots.clone)) for plots in items)
        fits += context.executor.map(partial(_fit_trial, shared=real.kinships), items, memory)

    results, verdicts, dropped = FitRows("trial_fits", "trial_variances"), [], []
    for (key, rows, plots), fit in sorted(zip(plain + genomic, fits, strict=True), key=lambda p: p[0][1][0]):
        results.add(key, plots, fit)
        constant = len(plots) > 1 and np.ptp(plots.value) == 0
        verdict = judge_trial(
            fit, constant=constant, alpha=settings.curation_alpha, aic_margin=settings.curation_aic
        )
        used = verdict.rule is None or not settings.curate
        verdicts.append(key | {"used": used, "failed_rule": verdict.rule, "reason": verdict.reason})
        if not used:
            dropped.append(rows)
    results.write(context)
    context.write("trial_curation", table_of("trial_curation", verdicts))
    if dropped:
        context.note(
            f"Curation dropped {len(dropped):,} of {len(verdicts):,} trait-trials, with "
            f"{sum(map(len, dropped)):,} values; see trial_curation.",
            count=len(dropped),
        )
    return pd.Index(np.concatenate(dropped) if dropped else [])


def _note_aliased(context: Context, one: Dataset, trials: Mapping[str, Plots]) -> None:
    """Name the covariates that only some trials' own models leave out."""
    aliased = {trial: plots.aliased_covariates() for trial, plots in trials.items()}
    for index in sorted({i for own in aliased.values() for i in own} - set(one.plots.aliased_covariates())):
        names = [trial for trial, own in aliased.items() if index in own]
        note_aliased(context, one, [index], f"the models of the trial(s) {some_of(names)}")


def _fit_trial(plots: Plots, shared: Shared[Mapping[str, np.ndarray]] | None = None) -> Fits:
    kinships = {} if shared is None else shared.load()
    models = models_for(kinships, list(GENETIC_TERMS))
    return fit_genetic_models(plots, kinships, models)
