"""The advancement list."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.analyses.results import Skip
from ceara.analyses.selection.inputs import PartResults, SelectionInputs
from ceara.analyses.selection.targets import Targets
from ceara.analyses.selection.values import ProgramValues, program_prefix
from ceara.conf.sections.selection import SelectionSettings
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.models.selection.index import index_reliability, selection_index


def rank_clones(
    inputs: SelectionInputs, settings: SelectionSettings, values: list[ProgramValues], targets: Targets
) -> PartResults:
    """Return `rankings` by the selection index, and each trait's values in `ranking_traits`."""
    if not settings.weights:
        raise Skip("No clone is ranked: give the traits' weights, as in selection: {weights: {DM: 15}}.")
    if not values:
        raise Skip(
            "No clone is ranked: no trait of the index has values. They come from plots or clone_values."
        )
    results = PartResults("rankings")
    checks = _checks(inputs, settings, results)
    caveats: list[str] = []
    rankings, details = [], []
    for program in values:
        is_check = program.ranked.index.isin(checks)
        rankings.append(_ranking(results, settings, program, is_check))
        parts = {"value": program.ranked, "reliability": program.reliability}
        parts["above_checks"] = program.ranked - program.ranked[is_check].mean()
        details += [
            pd.DataFrame({name: part[trait] for name, part in parts.items()})
            .reset_index()
            .assign(program=program.program, trait=trait)
            for trait in program.ranked
        ]
        prefix = program_prefix(program.program)
        caveats += [prefix + sentence for sentence in _caveats(settings, program, is_check, checks)]
    results.add("rankings", pd.concat(rankings))
    results.add("ranking_traits", pd.concat(details))
    if targets.table.empty:
        caveats.append("There is no donor region or locus at which to show the clones' status.")
    return results.with_caveats(caveats)


def _checks(inputs: SelectionInputs, settings: SelectionSettings, notes: Notes) -> list[str]:
    if settings.checks is not None:
        return (
            list(inputs.names.reconcile(settings.checks, "selection.checks", notes)) if inputs.names else []
        )
    if "plot_values" not in inputs.tables:
        return []
    plots = inputs.tables["plot_values"]
    share = plots["entry_type"].fillna("").str.lower().eq("check").groupby(plots["clone"]).mean()
    return list(share.index[share > 0.5])


def _ranking(
    notes: Notes, settings: SelectionSettings, program: ProgramValues, is_check: np.ndarray
) -> pd.DataFrame:
    traits, coefficients = program.coefficients.index, program.coefficients.to_numpy()
    values, reliability = program.ranked[traits].to_numpy(), program.reliability[traits].to_numpy()
    index = pd.Series(selection_index(values, coefficients), program.ranked.index)
    table = pd.DataFrame(
        {
            "program": program.program,
            "index": index,
            "reliability": None
            if np.isnan(reliability).all()
            else index_reliability(values, reliability, coefficients),
            "basis": program.basis,
            "phenotyped": index.index.isin(program.phenotyped),
            "is_check": is_check,
            "above_checks": index - index[is_check].mean(),
            "above_best_check": index - index[is_check].max(),
            "culled_by": _culled_by(notes, settings, program, is_check),
        }
    )
    table = table.reset_index().sort_values("index", ascending=False, kind="stable")
    eligible = table["culled_by"].isna() & ~table["is_check"]
    return table.assign(
        rank=np.arange(1, len(table) + 1), advance=eligible & (eligible.cumsum() <= settings.advance)
    )


def _culled_by(
    notes: Notes, settings: SelectionSettings, program: ProgramValues, is_check: np.ndarray
) -> list[str | None]:
    """A clone without a value for a trait is not culled on it."""
    failed: list[list[str]] = [[] for _ in is_check]
    for trait, limit in settings.limits.items():
        if trait not in program.ranked:
            continue
        values = program.ranked[trait]
        if limit.relative_to == "zero":
            values = values + program.means[trait]
        elif limit.relative_to == "checks":
            if values[is_check].isna().all():
                raise InputError(
                    f"selection.limits.{trait} is relative to the checks, but no check has a value for it in the "
                    f"programme {program.program}. Name ranked clones in selection.checks."
                )
            values = values - values[is_check].mean()
        below = values < (-np.inf if limit.min is None else limit.min)
        outside = below | (values > (np.inf if limit.max is None else limit.max))
        if outside.sum() == values.count():
            notes.warn(
                f"selection.limits.{trait} culls every clone: relative to {limit.relative_to}, the "
                "values run from "
                f"{values.min():.3g} to {values.max():.3g}. Use relative_to: zero for the trait's own scale."
            )
        for row in np.flatnonzero(outside):
            failed[row].append(trait)
    return [", ".join(traits) or None for traits in failed]


def _caveats(
    settings: SelectionSettings, program: ProgramValues, is_check: np.ndarray, checks: list[str]
) -> list[str]:
    caveats = []
    if program.basis == "phenotype":
        caveats.append(
            "There is no genomic prediction, so only phenotyped clones are ranked, on their own values."
        )
    if absent := [trait for trait in {**settings.weights, **settings.limits} if trait not in program.ranked]:
        caveats.append(f"{some_of(absent)}: no predicted values, so left out of the index and the limits.")
    if gaps := int(program.ranked.isna().any(axis=1).sum()):
        caveats.append(f"{gaps:,} clone(s) lack a trait, and count as average for it.")
    if unranked := program.phenotyped - set(program.ranked.index):
        caveats.append(f"{len(unranked):,} phenotyped clone(s) have no genotypes and are not ranked.")
    if settings.checks and (unknown := [name for name in checks if name not in program.ranked.index]):
        caveats.append(f"The check(s) {some_of(unknown)} are not among the ranked clones.")
    elif not is_check.any():
        caveats.append("No check variety is ranked; name some in selection.checks.")
    return caveats
