"""The models of each trial alone, and the verdict of the curation rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from ceara.analyses.kinships import fit_memory
from ceara.analyses.results import Results
from ceara.analyses.trials.datasets import Dataset, fit_each, note_aliased
from ceara.analyses.trials.fit_rows import FitRows
from ceara.analyses.trials.kinship_sets import KinshipSet
from ceara.conf.sections.trials import TrialSettings
from ceara.execution.executor import Executor
from ceara.execution.operands import Shared
from ceara.genome.errors import some_of
from ceara.models.trials.curation import judge_trial
from ceara.models.trials.design import TraitPlots
from ceara.models.trials.genetic_models import GENETIC_TERMS, Fits, fit_genetic_models, models_for

# A trial with fewer genotyped clones gets the models without kinships, on all of its plots.
LEAST_GENOTYPED = 10


def fit_trials(
    results: Results,
    sets: Sequence[Dataset],
    kinships: KinshipSet | None,
    settings: TrialSettings,
    executor: Executor,
) -> pd.Index:
    """Add `trial_fits`, `trial_variances` and `trial_curation`. Return the rows that curation drops."""
    plain, genomic = [], []
    for dataset in sets if settings.per_trial or settings.curate else ():
        indexed = dataset.indexed_by([] if kinships is None else kinships.clones)
        fitted = {}
        for code, trial in enumerate(dataset.trials):
            inside = dataset.plots.trial == code
            genotyped = indexed.take(inside & (indexed.clone >= 0))
            key, rows = dataset.key | {"trial": trial}, dataset.rows[inside]
            if len(np.unique(genotyped.clone)) >= LEAST_GENOTYPED:
                fitted[trial] = genotyped
                genomic.append((key, rows, genotyped))
            else:
                fitted[trial] = dataset.plots.take(inside)
                plain.append((key, rows, fitted[trial]))
        _note_aliased(results, dataset, fitted)
    fits = cast(list[Fits], fit_each(executor, _fit_trial, [plots for *_, plots in plain]))
    if kinships is not None:
        items = [plots for *_, plots in genomic]
        memory = fit_memory(len(np.unique(plots.clone)) for plots in items)
        fits += executor.map(partial(_fit_trial, shared=kinships.matrices), items, memory)

    fit_rows, verdicts, dropped = FitRows("trial_fits", "trial_variances"), [], []
    for (key, rows, plots), fit in sorted(zip(plain + genomic, fits, strict=True), key=lambda p: p[0][1][0]):
        fit_rows.add(key, plots, fit)
        constant = len(plots) > 1 and np.ptp(plots.value) == 0
        verdict = judge_trial(
            fit, constant=constant, alpha=settings.curation_alpha, aic_margin=settings.curation_aic
        )
        used = verdict.rule is None or not settings.curate
        verdicts.append(key | {"used": used, "failed_rule": verdict.rule, "reason": verdict.reason})
        if not used:
            dropped.append(rows)
    fit_rows.add_to(results)
    results.add_rows("trial_curation", verdicts)
    if dropped:
        results.note(
            f"Curation dropped {len(dropped):,} of {len(verdicts):,} trait-trials, with "
            f"{sum(map(len, dropped)):,} values; see trial_curation.",
            count=len(dropped),
        )
    return pd.Index(np.concatenate(dropped) if dropped else [])


def _note_aliased(results: Results, dataset: Dataset, trials: Mapping[str, TraitPlots]) -> None:
    """Name the covariates that only some trials' own models leave out."""
    aliased = {trial: plots.aliased_covariates() for trial, plots in trials.items()}
    in_some = {index for indices in aliased.values() for index in indices}
    for index in sorted(in_some - set(dataset.plots.aliased_covariates())):
        names = [trial for trial, indices in aliased.items() if index in indices]
        note_aliased(results, dataset, [index], f"the models of the trial(s) {some_of(names)}")


def _fit_trial(plots: TraitPlots, shared: Shared[Mapping[str, np.ndarray]] | None = None) -> Fits:
    kinships = {} if shared is None else shared.load()
    models = models_for(kinships, list(GENETIC_TERMS))
    return fit_genetic_models(plots, kinships, models)
