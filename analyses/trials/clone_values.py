"""One value for each clone, from the curated plots of each programme and trait."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ceara.analyses.kinships import Kinships
from ceara.analyses.plot_input import as_plots
from ceara.analyses.results import Results, settings_of
from ceara.analyses.trials.datasets import Dataset, datasets, fit_each
from ceara.analyses.trials.fit_rows import FitRows, warn_of_failures
from ceara.analyses.trials.kinship_sets import KinshipSource
from ceara.analyses.trials.trial_models import analyse_trials
from ceara.conf.sections.trials import BlupSettings, TraitSettings, TrialSettings, plot_variables
from ceara.conf.settings import Settings
from ceara.execution.engines import executor_for
from ceara.execution.executor import Executor
from ceara.formats.plots import DESCRIPTORS
from ceara.genome.errors import InputError, some_of
from ceara.models.trials.clone_values import CloneValues, correlate, environment_terms, fit_clone_values
from ceara.models.trials.design import TraitPlots

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# The trial models and the clone values both have rows in these.
FIT_TABLES = ("model_fits", "variance_components")


def clone_values(
    plots: pd.DataFrame | Results,
    *,
    traits: str | Sequence[str] | Mapping[str, TraitSettings | Mapping[str, Any] | None] | None = None,
    kinship: Results | pd.DataFrame | None = None,
    trials: TrialSettings | Mapping[str, Any] | None = None,
    settings: BlupSettings | Mapping[str, Any] | None = None,
    spark: SparkSession | Executor | None = None,
) -> Results:
    """Estimate one value for each clone, trait and breeding programme from its plots: a BLUP.

    ``plots`` is the frame of ``read_plots``, or any frame with a row for each plot, whose columns are
    recognised as a file's would be. ``traits`` lists columns, or maps names to a study's keys for a trait, as
    in ``{"RTWT": {"transform": "log", "covariates": ["NOHAV"]}}``. By default, every column of numbers is one.
    A plot without a value is left out for that trait. Invalid values are counted, and listed in ``dropped_plots``.

    The model is y = mean + covariates + clone + trial + replicate + block + error, fitted by REML with
    independent random effects; a term that the plots cannot support is left out. ``settings`` takes the keys
    of ``blups``, for models of genotype by environment. Reliability is 1 - (the BLUP's conditional variance) / Vg.
    The de-regressed value is BLUP / reliability, and has the weight of Garrick et al. (2009).

    ``trials`` takes the keys for outliers, each trial's own models and curation. A ``kinship`` adds the
    genomic models to those; it changes the BLUPs only through curation. Given its own earlier results as
    ``plots``, with the same ``traits``, the function keeps their curated plots and fits only the BLUPs.

    ``to_frame()`` returns ``blups``. The heritabilities are in ``trait_summaries``. There are also
    ``trait_correlations``, ``model_fits``, ``variance_components``, and the tables of the trials stage.

    >>> plots = pd.DataFrame({"clone": ["Kola", "Miru"] * 2, "DM": [29, 39, 31, 41]})
    >>> ceara.clone_values(plots).to_frame()[["clone", "blup", "reliability"]].round(2)
      clone  blup  reliability
    0  Kola -4.9          0.98
    1  Miru  4.9          0.98
    """
    executor, model = executor_for(spark), settings_of(BlupSettings, settings)
    listed = list(traits) if isinstance(traits, tuple | pd.Index) else traits
    chosen = settings_of(Settings, {"traits": listed or {}}).traits
    results, fits = Results(main="blups"), FitRows(*FIT_TABLES)
    if isinstance(plots, Results):
        curated = plots
    else:
        frame = as_plots(plots, plot_variables(chosen) or None)
        chosen = chosen or {name: TraitSettings() for name in frame if name not in DESCRIPTORS}
        if not any(trait.analyse for trait in chosen.values()):
            raise InputError("There is no trait to analyse. Name a column of numbers in traits.")
        source = None if kinship is None else KinshipSource(Kinships.of(kinship), executor)
        if source and not frame["clone"].isin(source.given.clones).any():
            raise InputError(
                f"The plots have {some_of(frame['clone'].unique())}, but the kinship has "
                f"{some_of(source.given.clones)}. Spell their names alike."
            )
        curated = analyse_trials(frame, chosen, settings_of(TrialSettings, trials), executor, source)
        results.include(curated)
        fits = FitRows(*FIT_TABLES, *(curated.arrow(name).to_pylist() for name in FIT_TABLES))
    values, covariates = curated["plot_values"], curated["plot_covariates"]
    if unknown := [trait for trait in values["trait"].unique() if trait not in chosen]:
        if chosen or len(covariates):
            raise InputError(f"Give traits as they were for these results, with {some_of(unknown)}.")
        chosen = dict.fromkeys(unknown, TraitSettings())
    _add_blups(results, datasets(values[values["used"]], covariates, chosen), model, executor, fits)
    return results


def _add_blups(
    results: Results, sets: Sequence[Dataset], settings: BlupSettings, executor: Executor, fits: FitRows
) -> None:
    fitted = fit_each(executor, partial(_fit, settings=settings), [dataset.plots for dataset in sets])
    earlier, blups, summaries = len(fits.fits), [], []
    for dataset, result in zip(sets, fitted, strict=True):
        fits.add(
            dataset.key, dataset.plots, {settings.model: result if isinstance(result, str) else result.fit}
        )
        summaries.append(_summary(dataset, result) | {"model": settings.model})
        if not isinstance(result, str):
            _add_notes(results, dataset, result)
            blups.append(_blups(dataset, result))
    warn_of_failures(results, "model_fits", fits.fits[earlier:])
    fits.add_to(results)
    results.add_frames("blups", blups)
    results.add_rows("trait_summaries", summaries)
    results.add_rows("trait_correlations", _correlation_rows(results["blups"]))


def _fit(plots: TraitPlots, settings: BlupSettings) -> CloneValues:
    terms = plots.design_terms() if settings.model == "iid" or settings.design_terms else []
    if settings.model == "genotype_by_environment":
        terms = environment_terms(plots, separate=settings.environments == "separate") + terms
    return fit_clone_values(plots, terms)


def _add_notes(results: Results, dataset: Dataset, result: CloneValues) -> None:
    if absent := [term for term in result.left_out if term not in ("trial", "replicate", "block")]:
        results.note(
            f"{dataset.label}: the model has no {', '.join(absent)} term. Such a term has one level, or one plot a "
            "level, or repeats another term."
        )
    if result.fit.variances["clone"] == 0:
        results.warn(
            f"{dataset.label}: the clone variance is zero, so every BLUP is 0 and nothing can be selected."
        )
    elif unusable := int(np.isnan(result.deregressed).sum()):
        results.note(
            f"{dataset.label}: {unusable:,} clone(s) are too unreliable to de-regress.", count=unusable
        )


def _blups(dataset: Dataset, result: CloneValues) -> pd.DataFrame:
    return pd.DataFrame(
        {
            **dataset.key,
            "clone": dataset.clones[result.clones],
            "plots": result.plots,
            "blup": result.effects.blups,
            "se": np.sqrt(result.effects.error_variances),
            "reliability": result.reliability,
            "deregressed": result.deregressed,
            "weight": result.weight,
        }
    )


def _summary(dataset: Dataset, result: CloneValues | str) -> dict[str, Any]:
    value = dataset.plots.value
    row: dict[str, Any] = dict(dataset.key, min=value.min(), mean=value.mean(), max=value.max())
    row.update(records=len(value), clones=len(dataset.clones), trials=len(dataset.trials))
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


def _correlation_rows(blups: pd.DataFrame) -> list[dict[str, Any]]:
    rows = []
    for program, values in blups.groupby("program", sort=False):
        wide = values.pivot(index="clone", columns="trait", values="blup")
        for first, second in combinations(values["trait"].unique(), 2):
            both = wide[[first, second]].dropna().to_numpy()
            correlation, p = correlate(both[:, 0], both[:, 1])
            pair = {"program": program, "trait_a": first, "trait_b": second}
            rows.append(pair | {"clones": len(both), "correlation": correlation, "p": p})
    return rows
