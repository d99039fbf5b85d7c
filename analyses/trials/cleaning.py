"""Each trait's valid plot values, and every value that was left out."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ceara.analyses.trials.datasets import datasets, fit_each
from ceara.analyses.trials.fit_rows import stacked
from ceara.analyses.trials.traits import TraitValues, describe_drops
from ceara.conf.sections.trials import TraitSettings
from ceara.models.reml import FitError
from ceara.models.trials.clone_values import find_outliers
from ceara.models.trials.design import Plots

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context

_PLACE = ["program", "trial", "location", "year", "replicate", "block"]
_DESCRIPTORS = [*_PLACE, "clone", "entry_type", "plot", "file", "line"]
# Fewer outliers than this may all be on one side by chance.
_ONE_SIDED_FROM = 10


def clean_values(
    context: Context, plots: pd.DataFrame, columns: pd.DataFrame, traits: Mapping[str, TraitSettings]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write `plot_covariates`, `dropped_plots` and `trial_summaries`. Return the values and covariates."""
    source = TraitValues(columns, traits)
    analysed = [name for name, trait in traits.items() if trait.analyse]
    records = [
        plots[_DESCRIPTORS].join(source.analysed(name), how="inner").assign(trait=name) for name in analysed
    ]
    if empty := [
        name for name, rows in zip(analysed, records, strict=True) if not (rows["reason"] == "").any()
    ]:
        context.warn(
            f"No plot has a valid value of {', '.join(empty)}. Check the columns and ranges in traits."
        )
    values = pd.concat(records, ignore_index=True).assign(residual=np.nan)
    wanted = dict.fromkeys(covariate for name in analysed for covariate in traits[name].covariates)
    covariates = stacked(
        "plot_covariates",
        [plots[["plot"]].assign(covariate=c, value=source.valid(c)).dropna() for c in wanted],
    )
    if (limit := context.settings.trials.outlier_limit) is not None:
        _mark_outliers(context, values, covariates, traits, limit)
    helpers = [
        plots[_DESCRIPTORS].join(source.analysed(name, covariates=False), how="inner").assign(trait=name)
        for name in traits
        if name not in analysed
    ]
    dropped = stacked(
        "dropped_plots",
        [
            rows[rows["reason"] != ""].assign(value=lambda left: left["recorded"])
            for rows in [values, *helpers]
        ],
    )
    for trait, reasons in dropped.groupby("trait", sort=False)["reason"]:
        context.note(f"{describe_drops(trait, reasons)}; see dropped_plots.", count=len(reasons))
    context.write("plot_covariates", covariates)
    context.write("dropped_plots", dropped)
    context.write("trial_summaries", _summaries(values))
    return values[values["reason"] == ""], covariates


def _mark_outliers(
    context: Context,
    values: pd.DataFrame,
    covariates: pd.DataFrame,
    traits: Mapping[str, TraitSettings],
    limit: float,
) -> None:
    settings = context.settings.trials
    sets = datasets(values[values["reason"] == ""], covariates, traits)
    sets = [one for one in sets if traits[one.trait].remove_outliers]
    search = partial(_outliers, limit=limit, rounds=settings.outlier_rounds)
    for one, scores in zip(sets, fit_each(context, search, [one.plots for one in sets]), strict=True):
        if isinstance(scores, str):
            context.warn(f"{one.trait} ({one.program}): outliers could not be looked for: {scores}.")
            continue
        found = scores[scores != 0]
        values.loc[one.rows[scores != 0], "reason"] = "outlier"
        values.loc[one.rows[scores != 0], "residual"] = found
        if len(found) >= _ONE_SIDED_FROM and abs(np.sign(found).mean()) > 0.9:
            context.warn(
                f"{one.trait} ({one.program}): nearly all of its {len(found):,} outliers are "
                f"{'high' if np.median(found) > 0 else 'low'} values, so it is skewed and they may be real. "
                "Consider a transform, or remove_outliers: false."
            )


def _outliers(plots: Plots, limit: float, rounds: int) -> np.ndarray | str:
    try:
        return find_outliers(plots, limit=limit, rounds=rounds)
    except FitError as error:
        return str(error)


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
