"""From plots to clean values, models for each trial, curation, and models across trials."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ceara.analyses.kinships import fit_memory
from ceara.analyses.results import Results
from ceara.analyses.trials.checks import TrialChecks
from ceara.analyses.trials.cleaning import add_dropped, mark_outliers, recorded_values
from ceara.analyses.trials.datasets import Dataset, datasets, note_aliased
from ceara.analyses.trials.findings import warn_of
from ceara.analyses.trials.fit_rows import FitRows, warn_of_failures
from ceara.analyses.trials.kinship_sets import KinshipSet, KinshipSource, correlation_rows
from ceara.analyses.trials.kinship_subsets import MOST_ACROSS_TRIALS, kinship_subsets, sampled_kinships
from ceara.analyses.trials.per_trial import fit_trials
from ceara.analyses.trials.screening import Screen
from ceara.analyses.trials.traits import TraitValues
from ceara.conf.fields import Methods
from ceara.conf.sections.trials import TraitSettings, TrialSettings, plot_variables
from ceara.execution.executor import Executor
from ceara.execution.operands import Shared
from ceara.formats.plots import AXES
from ceara.genome.chromosomes import natural_order
from ceara.genome.errors import InputError, some_of
from ceara.models.evaluation.cohort_levels import cohort_levels
from ceara.models.trials.design import TraitPlots, infer_design
from ceara.models.trials.genetic_models import Fits, Starts, fit_genetic_models, models_for, starts_from

_MODELS = ("null", "all", "background", "partitioned")


def analyse_trials(
    plots: pd.DataFrame,
    traits: Mapping[str, TraitSettings],
    settings: TrialSettings,
    executor: Executor,
    source: KinshipSource | None = None,
    seed: int = 0,
    *,
    methods: Methods = "default",
) -> Results:
    """Return the trials stage's tables, from the frame of `read_plots`. `seed` draws the random partitions."""
    results, columns = Results(main="plot_values"), plots.reset_index(drop=True)
    for note in columns.attrs.pop("notes", ()):
        results.note(note)
    if (headers := columns.attrs.pop("axes", ())) and methods == "published":
        results.note(
            f"The column(s) {some_of(map(repr, headers))} give the field's rows and columns, and are not used: "
            "the published methods fit none."
        )
    # A trait or covariate that is called row or column holds that column.
    unknown = {axis: np.nan for axis in AXES if axis in plot_variables(traits) or axis not in columns}
    plots, designs = _lay_out(columns.assign(**unknown))
    results.add("trial_designs", designs)
    if absent := sorted(set(settings.trusted) - set(plots["trial"])):
        raise InputError(
            f"trials.trusted names {some_of(map(repr, absent))}, which no plot has. Spell each as trial_designs does."
        )
    screen = None if methods == "published" else Screen(plots, settings.trusted)
    trait_values, kinships = TraitValues(columns, traits, screen), None
    if source is not None:
        is_split = settings.random_partitions > 0 and "donor" in source.kinships.names
        kinships = source.for_models(methods, settings.ldak or is_split)
    values, checks = recorded_values(results, plots, trait_values), TrialChecks(settings.trusted)
    covariates = results["plot_covariates"]
    checks.run(values, covariates, trait_values, kinships)
    warn_of(results, checks.findings)
    mark_outliers(results, values, checks.sound(values), trait_values, settings, executor)
    add_dropped(results, plots, values, trait_values)

    valid = values[values["reason"] == ""]
    spoilt = valid.index[checks.left_out(valid)]
    curation = fit_trials(
        results, datasets(valid, covariates, traits), spoilt, kinships, settings, executor, methods
    )
    checks.narrow(values, trait_values)
    values["used"] = values.index.isin(valid.index.difference(spoilt).difference(curation.unused))
    values, recorded = values[values["reason"] == ""], values
    results.add_frames("plot_values", [values])
    results.add_frames("trial_checks", [checks.table(recorded)] if screen else [])
    for (program, trait), used in values.groupby(["program", "trait"], sort=False)["used"].any().items():
        if not used:
            results.warn(
                f"{trait} ({program}): the checks or curation dropped every trial, so it has no results. "
                "Check the reasons in trial_checks and trial_curation."
            )
    sets = datasets(values[values["used"]], covariates, traits)
    for dataset in sets:
        note_aliased(results, dataset, dataset.plots.aliased_covariates(), "every model")

    kinship_sets = []
    if source is not None and kinships is not None:
        kinship_sets = [kinships, *([source.ldak_weighted(results, settings)] if settings.ldak else [])]
        kinship_sets += source.random_partitions(settings.random_partitions, seed)
    results.add_rows(
        "kinship_correlations", list(correlation_rows(list(map(sampled_kinships, kinship_sets))))
    )
    genomic = values[values["used"] & ~values.index.isin(curation.not_genomic)]
    sets = datasets(genomic, covariates, traits) if kinship_sets else []
    if not settings.blocks:
        sets = [replace(dataset, plots=dataset.plots.without_blocks()) for dataset in sets]
    _fit_across_trials(results, sets, genomic["year"], kinship_sets, executor, methods)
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
    results: Results,
    sets: Sequence[Dataset],
    years: pd.Series,
    kinship_sets: Sequence[KinshipSet],
    executor: Executor,
    methods: Methods,
) -> None:
    """Add `model_fits` for the first set of kinships, and `comparison_fits` for the others, with their variances."""
    work, items, genotyped, cohorts = [], [], [], []
    times = years.map(
        {year: time for time, year in enumerate(sorted(years.dropna().unique(), key=natural_order))}
    )
    for dataset in sets:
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
        levels = {}
        if methods == "default":
            levels = cohort_levels(dataset.plots, times.loc[dataset.rows].to_numpy(float))
        genotyped.append(plots)
        cohorts.append({name: level[indexed.clone >= 0] for name, level in levels.items()})
    subsets = [
        kinship_subsets(kinships, genotyped, MOST_ACROSS_TRIALS, executor) for kinships in kinship_sets
    ]
    for dataset, levels, *own in zip(sets, cohorts, *subsets, strict=True):
        for kinships, (kept, plots, matrices) in zip(kinship_sets, own, strict=True):
            work.append((dataset.key, kinships, plots))
            items.append((plots, {name: level[kept] for name, level in levels.items()}, matrices))
        if not kept.all():
            results.note(
                f"{dataset.label}: the kinship models in model_fits are of a sample of {len(plots):,} of the "
                f"{len(kept):,} plots, as the study is large. Clone values and predictions use every plot."
            )
    memory = fit_memory(len(np.unique(plots.clone)) for plots, *_ in items)
    # The given kinships come first, since the fits with all the others start from theirs.
    fit_all, count = partial(_fit, methods=methods), len(kinship_sets)
    firsts = executor.map(fit_all, [(*item, None) for item in items[:: count or 1]], memory)
    later = [
        (*item, starts_from(firsts[number // count], None if own.partition == "real" else own.donor_fraction))
        for number, (item, (_, own, _)) in enumerate(zip(items, work, strict=True))
        if number % count
    ]
    first_fits, later_fits = iter(firsts), iter(executor.map(fit_all, later, memory))
    main = FitRows("model_fits", "variance_components")
    others = FitRows("comparison_fits", "comparison_variances")
    for key, kinships, plots in work:
        if kinships is kinship_sets[0]:
            main.add(key, plots, next(first_fits))
        else:
            labels = {"weighting": kinships.weighting, "partition": kinships.partition}
            others.add(key | labels, plots, next(later_fits), hidden="null")
    warn_of_failures(results, "model_fits", main.fits)
    main.add_to(results)
    others.add_to(results)


def _fit(
    item: tuple[TraitPlots, Mapping[str, np.ndarray], Shared[Mapping[str, np.ndarray]], Starts | None],
    methods: Methods,
) -> Fits:
    plots, cohorts, kinships = item[0], item[1], item[2].load()
    return fit_genetic_models(
        plots, kinships, models_for(kinships, _MODELS), cohorts=cohorts, methods=methods, starts=item[3]
    )
