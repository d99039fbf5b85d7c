"""Each trait's valid plot values, and every value that was left out."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from ceara.analyses.results import Results
from ceara.analyses.trials.datasets import Dataset, datasets, fit_each
from ceara.analyses.trials.traits import TraitValues, describe_drops
from ceara.conf.sections.trials import TrialSettings
from ceara.execution.executor import Executor
from ceara.formats.plots import DESCRIPTORS
from ceara.models.trials.clone_values import find_outliers

# Fewer outliers than this may all be on one side by chance.
_ONE_SIDED_FROM = 10


def clean_values(
    results: Results, plots: pd.DataFrame, source: TraitValues, settings: TrialSettings, executor: Executor
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add `plot_covariates`, `dropped_plots` and `trial_summaries`. Return the valid values and the covariates."""
    traits = source.traits
    analysed = [name for name, trait in traits.items() if trait.analyse]

    def records_of(name: str) -> pd.DataFrame:
        rows = source.analysed(name, covariates=name in analysed)
        return plots[[*DESCRIPTORS, "plot"]].join(rows, how="inner").assign(trait=name)

    records = {name: records_of(name) for name in analysed}
    if empty := [name for name, rows in records.items() if not (rows["reason"] == "").any()]:
        results.warn(
            f"No plot has a valid value of {', '.join(empty)}. Check the columns and ranges in traits."
        )
    values = pd.concat(records.values(), ignore_index=True).assign(residual=np.nan)
    wanted = dict.fromkeys(covariate for name in analysed for covariate in traits[name].covariates)
    results.add_frames(
        "plot_covariates",
        [plots[["plot"]].assign(covariate=name, value=source.valid(name)).dropna() for name in wanted],
    )
    covariates = results["plot_covariates"]
    if settings.outlier_limit is not None:
        sets = datasets(values[values["reason"] == ""], covariates, traits)
        sets = [dataset for dataset in sets if traits[dataset.trait].remove_outliers]
        search = partial(find_outliers, limit=settings.outlier_limit, rounds=settings.outlier_rounds)
        for dataset, scores in zip(sets, fit_each(executor, search, [s.plots for s in sets]), strict=True):
            _mark_outliers(results, values, dataset, scores)
    unanalysed = [records_of(name) for name in traits if name not in analysed]
    invalid = [rows[rows["reason"] != ""] for rows in [values, *unanalysed]]
    results.add_frames("dropped_plots", [rows.assign(value=rows["recorded"]) for rows in invalid])
    for trait, reasons in results["dropped_plots"].groupby("trait", sort=False)["reason"]:
        results.note(f"{describe_drops(trait, reasons)}; see dropped_plots.", count=len(reasons))
    results.add("trial_summaries", _summaries(values))
    return values[values["reason"] == ""], covariates


def _mark_outliers(
    results: Results, values: pd.DataFrame, dataset: Dataset, scores: np.ndarray | str
) -> None:
    if isinstance(scores, str):
        results.warn(f"{dataset.label}: outliers could not be looked for: {scores}.")
        return
    residuals = scores[scores != 0]
    values.loc[dataset.rows[scores != 0], "reason"] = "outlier"
    values.loc[dataset.rows[scores != 0], "residual"] = residuals
    if len(residuals) >= _ONE_SIDED_FROM and abs(np.sign(residuals).mean()) > 0.9:
        results.warn(
            f"{dataset.label}: nearly all of its {len(residuals):,} outliers are "
            f"{'high' if np.median(residuals) > 0 else 'low'} values, so it is skewed and they may be real. "
            "Consider a transform, or remove_outliers: false."
        )


def _summaries(values: pd.DataFrame) -> pd.DataFrame:
    dropped = values["reason"] != ""
    kept = values.assign(
        dropped=dropped, value=values["value"].mask(dropped), clone=values["clone"].mask(dropped)
    )
    return kept.groupby(["program", "trait", "trial"], sort=False, as_index=False).agg(
        plots=("value", "count"),
        clones=("clone", "nunique"),
        dropped=("dropped", "sum"),
        mean=("value", "mean"),
        sd=("value", "std"),
        min=("value", "min"),
        max=("value", "max"),
    )
