"""The blups stage: one value for each clone, from the curated plots of each programme and trait."""

from __future__ import annotations

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ceara.analyses.plot_input import study_traits
from ceara.analyses.results import Skip
from ceara.analyses.trials.datasets import Dataset, datasets, fit_each
from ceara.analyses.trials.fit_rows import FitRows, stacked, table_of, warn_of_failures
from ceara.conf.sections.trials import BlupSettings
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit
from ceara.models.reml import FitError
from ceara.models.trials.clone_values import CloneValues, correlate, environment_terms, fit_clone_values
from ceara.models.trials.design import Plots


def run(context: Context) -> None:
    if not context.has("plot_values"):
        raise Skip("The study has no plots with traits.")
    settings = context.settings.blups
    values = context.read("plot_values")
    traits = context.settings.traits
    if not set(values["trait"]) <= set(traits):  # Only the plot files know what a column in long form holds.
        traits = study_traits(context.settings.plots, traits)
    sets = datasets(values[values["used"]], context.read("plot_covariates"), traits)
    results = fit_each(context, partial(_fit, settings=settings), [one.plots for one in sets])
    fits, blups, summaries = FitRows("model_fits", "variance_components"), [], []
    for one, result in zip(sets, results, strict=True):
        fits.add(one.key, one.plots, {settings.model: result if isinstance(result, str) else result.fit})
        summaries.append(_summary(one, result) | {"model": settings.model})
        if not isinstance(result, str):
            _report(context, one, result)
            blups.append(_blups(one, result))
    warn_of_failures(context, "model_fits", fits.fits)
    fits.write(context)
    table = stacked("blups", blups)
    context.write("blups", table)
    context.write("trait_summaries", table_of("trait_summaries", summaries))
    context.write("trait_correlations", _correlations(table))


def _fit(plots: Plots, settings: BlupSettings) -> CloneValues | str:
    terms = plots.design_terms() if settings.model == "iid" or settings.design_terms else []
    if settings.model == "genotype_by_environment":
        terms = environment_terms(plots, separate=settings.environments == "separate") + terms
    try:
        return fit_clone_values(plots, terms)
    except FitError as error:
        return str(error)


def _report(context: Context, one: Dataset, result: CloneValues) -> None:
    subject = f"{one.trait} ({one.program})"
    if absent := [term for term in result.left_out if term not in ("trial", "replicate", "block")]:
        context.note(
            f"{subject}: the model has no {', '.join(absent)} term. Such a term has one level, or one plot a "
            "level, or repeats another term."
        )
    if result.fit.variances["clone"] == 0:
        context.warn(
            f"{subject}: the clone variance is zero, so every BLUP is 0 and nothing can be selected."
        )
    elif unusable := int(np.isnan(result.deregressed).sum()):
        context.note(f"{subject}: {unusable:,} clone(s) are too unreliable to de-regress.", count=unusable)


def _blups(one: Dataset, result: CloneValues) -> pd.DataFrame:
    return pd.DataFrame(
        {
            **one.key,
            "clone": one.clones[result.clones],
            "plots": result.plots,
            "blup": result.effects.blups,
            "se": np.sqrt(result.effects.error_variances),
            "reliability": result.reliability,
            "deregressed": result.deregressed,
            "weight": result.weight,
        }
    )


def _summary(one: Dataset, result: CloneValues | str) -> dict[str, Any]:
    value = one.plots.value
    row: dict[str, Any] = {
        **one.key,
        "records": len(value),
        "clones": len(one.clones),
        "trials": len(one.trials),
    }
    row.update(min=value.min(), mean=value.mean(), max=value.max())
    if not isinstance(result, str):
        row.update(
            intercept=result.effects.intercept,
            heritability=result.fit.share("clone"),
            entry_mean_heritability=result.entry_mean_heritability,
            cullis_heritability=result.cullis_heritability,
            interaction_ratio=result.ratio("clone_by_"),
            residual_ratio=result.ratio("residual"),
        )
    return row


def _correlations(blups: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for program, own in blups.groupby("program", sort=False):
        wide = own.pivot(index="clone", columns="trait", values="blup")
        for first, second in combinations(own["trait"].unique(), 2):
            both = wide[[first, second]].dropna().to_numpy()
            correlation, p = correlate(both[:, 0], both[:, 1])
            pair = {"program": program, "trait_a": first, "trait_b": second}
            rows.append(pair | {"clones": len(both), "correlation": correlation, "p": p})
    return table_of("trait_correlations", rows)


if __name__ == "__main__":
    submit("blups")
