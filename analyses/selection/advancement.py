"""The advancement list."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.analyses.results import Skip
from ceara.analyses.selection.targets import Targets
from ceara.analyses.selection.values import Values
from ceara.conf.sections.selection import SelectionSettings
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_names
from ceara.models.selection.index import index_reliability, selection_index


def rank_clones(
    context: Context, settings: SelectionSettings, values: list[Values], targets: Targets
) -> list[str]:
    if not settings.weights:
        raise Skip("No clone is ranked: give the traits' weights, as in selection: {weights: {DM: 15}}.")
    if not values:
        raise Skip(
            "No clone is ranked: no trait of the index has values. They come from plots or clone_values."
        )
    checks = _checks(context, settings)
    lacked: list[str] = []
    rankings, details = [], []
    for one in values:
        is_check = one.ranked.index.isin(checks)
        rankings.append(_ranking(context, settings, one, is_check))
        parts = {"value": one.ranked, "reliability": one.reliability}
        parts["above_checks"] = one.ranked - one.ranked[is_check].mean()
        details += [
            pd.DataFrame({name: part[trait] for name, part in parts.items()})
            .reset_index()
            .assign(program=one.program, trait=trait)
            for trait in one.ranked
        ]
        prefix = f"{one.program}: " if one.program != "all" else ""
        lacked += [prefix + sentence for sentence in _shortcomings(settings, one, is_check, checks)]
    context.write("rankings", pd.concat(rankings))
    context.write("ranking_traits", pd.concat(details))
    if targets.table.empty:
        lacked.append("There is no donor region or locus at which to show the clones' status.")
    return lacked


def _checks(context: Context, settings: SelectionSettings) -> list[str]:
    if settings.checks is not None:
        return list(load_names(context).reconcile(settings.checks, "selection.checks", context))
    if not context.has("plot_values"):
        return []
    plots = context.read("plot_values", ["clone", "entry_type"])
    share = plots["entry_type"].fillna("").str.lower().eq("check").groupby(plots["clone"]).mean()
    return list(share.index[share > 0.5])


def _ranking(
    context: Context, settings: SelectionSettings, one: Values, is_check: np.ndarray
) -> pd.DataFrame:
    traits, coefficients = one.coefficients.index, one.coefficients.to_numpy()
    values, reliability = one.ranked[traits].to_numpy(), one.reliability[traits].to_numpy()
    index = pd.Series(selection_index(values, coefficients), one.ranked.index)
    table = pd.DataFrame(
        {
            "program": one.program,
            "index": index,
            "reliability": None
            if np.isnan(reliability).all()
            else index_reliability(values, reliability, coefficients),
            "basis": one.basis,
            "phenotyped": index.index.isin(one.phenotyped),
            "is_check": is_check,
            "above_checks": index - index[is_check].mean(),
            "above_best_check": index - index[is_check].max(),
            "culled_by": _culled_by(context, settings, one, is_check),
        }
    )
    table = table.reset_index().sort_values("index", ascending=False, kind="stable")
    eligible = table["culled_by"].isna() & ~table["is_check"]
    return table.assign(
        rank=np.arange(1, len(table) + 1), advance=eligible & (eligible.cumsum() <= settings.advance)
    )


def _culled_by(
    context: Context, settings: SelectionSettings, one: Values, is_check: np.ndarray
) -> list[str | None]:
    """A clone without a value for a trait is not culled on it."""
    failed: list[list[str]] = [[] for _ in is_check]
    for trait, limit in settings.limits.items():
        if trait not in one.ranked:
            continue
        values = one.ranked[trait]
        if limit.relative_to == "zero":
            values = values + one.means[trait]
        elif limit.relative_to == "checks":
            if values[is_check].isna().all():
                raise InputError(
                    f"selection.limits.{trait} is relative to the checks, but no check has a value "
                    "for it in the "
                    f"programme {one.program}. Name ranked clones in selection.checks."
                )
            values = values - values[is_check].mean()
        below = values < (-np.inf if limit.min is None else limit.min)
        outside = below | (values > (np.inf if limit.max is None else limit.max))
        if outside.sum() == values.count():
            context.warn(
                f"selection.limits.{trait} culls every clone: relative to {limit.relative_to}, the "
                "values run from "
                f"{values.min():.3g} to {values.max():.3g}. Use relative_to: zero for the trait's own scale."
            )
        for row in np.flatnonzero(outside):
            failed[row].append(trait)
    return [", ".join(traits) or None for traits in failed]


def _shortcomings(
    settings: SelectionSettings, one: Values, is_check: np.ndarray, checks: list[str]
) -> list[str]:
    found = []
    if one.basis == "phenotype":
        found.append(
            "There is no genomic prediction, so only phenotyped clones are ranked, on their own values."
        )
    if absent := [trait for trait in {**settings.weights, **settings.limits} if trait not in one.ranked]:
        found.append(f"{some_of(absent)}: no predicted values, so left out of the index and the limits.")
    if gaps := int(one.ranked.isna().any(axis=1).sum()):
        found.append(f"{gaps:,} clone(s) lack a trait, and count as average for it.")
    if unranked := one.phenotyped - set(one.ranked.index):
        found.append(f"{len(unranked):,} phenotyped clone(s) have no genotypes and are not ranked.")
    if settings.checks and (unknown := [name for name in checks if name not in one.ranked.index]):
        found.append(f"The check(s) {some_of(unknown)} are not among the ranked clones.")
    elif not is_check.any():
        found.append("No check variety is ranked; name some in selection.checks.")
    return found
