"""The clones' predicted values for the traits that have a weight or a limit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.conf.sections.selection import SelectionSettings
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_clone_values
from ceara.models.selection.index import index_coefficients


@dataclass(frozen=True)
class Values:
    """One programme. The frames are clones x traits; ``breeding`` is None without genomic prediction."""

    program: str
    basis: str
    ranked: pd.DataFrame
    reliability: pd.DataFrame
    breeding: pd.DataFrame | None
    coefficients: pd.Series  # For each trait with a weight, what one unit adds to the index.
    means: pd.Series  # What turns a value into one on the trait's own scale.
    phenotyped: frozenset[str]


def load_values(context: Context, settings: SelectionSettings) -> list[Values]:
    """Genomic predictions for each programme that has them, and else the clones' own values."""
    wanted = list(dict.fromkeys([*settings.weights, *settings.limits]))
    own, means = _own_values(context)
    known = list(dict.fromkeys([*context.settings.traits, *own["trait"]]))
    if known and (unknown := [trait for trait in wanted if trait not in known]):
        raise InputError(
            f"selection has a weight or limit for {some_of(unknown)}, but the study's traits are "
            f"{some_of(known, 20)}. Mend the name, or add it under traits."
        )
    weighted = [trait for trait, weight in settings.weights.items() if weight]
    predicted = context.read("predictions") if context.has("predictions") else own.iloc[:0]
    found = []
    for program, phenotypes in own[own["trait"].isin(wanted)].groupby("program", sort=False):
        rows = predicted[(predicted["program"] == program) & predicted["trait"].isin(wanted)]
        basis, columns = "breeding", ("gebv", "reliability")
        if not rows["trait"].isin(weighted).any():
            basis, columns, rows = "phenotype", ("value", "reliability"), phenotypes
        elif settings.value == "total":
            basis, columns = "total", ("total_value", "total_reliability")
            rows = _with_total_values(context, rows)
        traits = [trait for trait in wanted if trait in set(rows["trait"])]
        weights = pd.Series(
            {trait: settings.weights[trait] for trait in weighted if trait in traits}, dtype=float
        )
        if weights.empty:
            context.note(
                f"The programme {program} has values for no trait of the index, so it is not ranked."
            )
            continue
        ranked, reliability = (_wide(rows, column, traits) for column in columns)
        scaled = index_coefficients(
            ranked[weights.index].to_numpy(), weights.to_numpy(), standardize=settings.standardize
        )
        found.append(
            Values(
                str(program),
                basis,
                ranked,
                reliability,
                None if basis == "phenotype" else _wide(rows, "gebv", traits),
                pd.Series(scaled, weights.index),
                means.loc[program],
                frozenset(phenotypes.loc[phenotypes["trait"].isin(weighted), "clone"]),
            )
        )
    return found


def _wide(rows: pd.DataFrame, column: str, traits: list[str]) -> pd.DataFrame:
    return rows.pivot(index="clone", columns="trait", values=column)[traits].astype(float)


def _own_values(context: Context) -> tuple[pd.DataFrame, pd.Series]:
    """The clones' own values as differences from the mean, and that mean by programme and trait."""
    own, keys = load_clone_values(context), ["program", "trait"]
    if context.settings.clone_values is None and len(own):
        own = own.merge(context.read("blups", [*keys, "clone", "reliability"]), on=[*keys, "clone"])
        return own, context.read("trait_summaries").set_index(keys)["intercept"]
    groups = own.groupby(keys)["value"]
    return own.assign(value=own["value"] - groups.transform("mean"), reliability=np.nan), groups.mean()


def _with_total_values(context: Context, rows: pd.DataFrame) -> pd.DataFrame:
    if rows["total_value"].isna().all():
        raise InputError(
            "selection.value is total, but prediction gave no total values. Set prediction.dominance: true, "
            "or selection.value: breeding."
        )
    absent = rows["total_value"].isna()
    if absent.any():
        context.warn(
            f"{some_of(rows.loc[absent, 'trait'].unique())}: no total value, so the breeding value is used."
        )
    return rows.assign(
        total_value=rows["total_value"].mask(absent, rows["gebv"]),
        total_reliability=rows["total_reliability"].mask(absent, rows["reliability"]),
    )
