"""The tables of admixture fits and groups."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.stats.contingency import expected_freq

from ceara.analyses.population.cohort import Cohort
from ceara.conf.sections.population import AdmixtureSettings
from ceara.execution.frames import collect
from ceara.execution.machine import require_memory
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.models.population.admixture import cross_validation_error, fit_admixture
from ceara.models.pruning import prune
from ceara.transforms.population.sampling import join_samples, lowest, sample_pieces

_SPARE = 5  # Markers drawn for each one wanted, when pruning will drop some.
_BYTES_A_CALL = 8  # The calls, and the folds and masked copy of each fit that runs beside the driver.


def _choose_markers(context: Context, cohort: Cohort, settings: AdmixtureSettings) -> np.ndarray:
    panel, clones = cohort.panel, len(cohort.clones)
    limit = settings.max_markers and settings.max_markers * (_SPARE if settings.prune else 1)
    most = min(limit or panel.variant_estimate, panel.variant_estimate)
    require_memory(_BYTES_A_CALL * most * clones, f"Admixture on {most:,} markers", "lower its max_markers")
    pieces = collect(sample_pieces(panel, settings.maf, limit, context.settings.seed))
    drawn, chrom, calls = join_samples(pieces, limit, clones)
    text = f"Admixture drew {len(calls):,} markers with a minor allele frequency of at least {settings.maf:g}"
    if settings.prune and len(calls):
        borders = np.flatnonzero(chrom[1:] != chrom[:-1]) + 1
        kept = np.concatenate([prune(part) for part in np.split(calls, borders)])
        calls = calls[kept][lowest(drawn[kept], settings.max_markers)]
        text += f", kept {kept.sum():,} after LD pruning, and used {len(calls):,}"
    context.note(f"{text}.", count=len(calls))
    return calls


def run(context: Context, cohort: Cohort, settings: AdmixtureSettings) -> pd.Series:
    """Fit every K, one a task. Returns each clone's group, in the panel's order."""
    calls = _choose_markers(context, cohort, settings)
    called = (calls >= 0).any(axis=0)
    clones = cohort.clones[called]
    ks = sorted({k for k in settings.k if k <= min(len(clones), len(calls))}, reverse=True)
    if settings.chosen_k not in (None, *ks):
        raise InputError(
            f"population.admixture.chosen_k is {settings.chosen_k}, but there are {len(clones):,} clones and "
            f"{len(calls):,} usable markers. Choose a smaller K."
        )
    if skipped := sorted(set(settings.k) - set(ks)):
        context.warn(
            f"Admixture has too few clones or markers for K = {some_of(skipped)}.", count=len(skipped)
        )
    if not ks:
        return pd.Series(dtype=object)
    if not called.all():
        text = (
            f"No admixture group for clones without a call at its markers: {some_of(cohort.clones[~called])}."
        )
        context.warn(text, count=int((~called).sum()))
    shared, seed = context.executor.share(np.ascontiguousarray(calls[:, called])), context.settings.seed

    def fit(k: int) -> tuple[np.ndarray, float, float, bool]:
        own = shared.load()
        found = fit_admixture(own, k, starts=settings.starts, tolerance=settings.tolerance, seed=seed)
        error = (
            cross_validation_error(own, found, folds=settings.folds, seed=seed) if settings.folds else np.nan
        )
        return found.shares, found.loglik, error, found.converged

    results = dict(sorted(zip(ks, context.executor.map_each(fit, ks), strict=True)))
    fits = pd.DataFrame(
        [(k, *row[1:]) for k, row in results.items()], columns=["k", "loglik", "cv_error", "converged"]
    )
    chosen = settings.chosen_k or int(fits.sort_values("cv_error", kind="stable")["k"].iloc[0])
    if not fits["converged"].all():
        context.warn(f"Admixture had not converged at K = {some_of(fits.loc[~fits['converged'], 'k'])}.")
    context.write("admixture_fits", fits.assign(markers=len(calls), chosen=fits["k"] == chosen))
    tables = [
        pd.DataFrame(row[0], columns=range(1, k + 1)).assign(k=k, clone=clones) for k, row in results.items()
    ]
    long = [table.melt(["k", "clone"], var_name="component", value_name="share") for table in tables]
    context.write("admixture", pd.concat(long).astype({"component": int}))
    groups = pd.Series([f"group{number + 1}" for number in results[chosen][0].argmax(axis=1)], clones)
    context.write("groups", groups.rename_axis("clone").reset_index(name="group"))
    _write_origins(context, cohort, groups)
    return groups.reindex(cohort.clones)


def _write_origins(context: Context, cohort: Cohort, groups: pd.Series) -> None:
    origins = cohort.members().query("grouping == 'population'").set_index("clone")["population"]
    both = pd.concat({"group": groups, "population": origins}, axis=1).dropna()
    if len(both):
        counts = pd.crosstab(both["group"], both["population"])
        rows = counts.stack().reset_index(name="clones")
        context.write("group_origins", rows.assign(expected=expected_freq(counts).ravel()))
