"""The clones' predicted values for the traits that have a weight or a limit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.analyses.selection.inputs import SelectionInputs, selected_traits
from ceara.conf.sections.selection import SelectionSettings
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.models.selection.index import index_coefficients


@dataclass(frozen=True)
class ProgramValues:
    """One programme's values, as clones x traits. ``breeding`` is None without genomic prediction."""

    program: str
    basis: str
    ranked: pd.DataFrame
    reliability: pd.DataFrame
    breeding: pd.DataFrame | None
    coefficients: pd.Series  # For each trait with a weight, what one unit adds to the index.
    means: pd.Series  # What turns a value into one on the trait's own scale.
    phenotyped: frozenset[str]


def program_values(inputs: SelectionInputs, settings: SelectionSettings, notes: Notes) -> list[ProgramValues]:
    """Return genomic predictions for each programme that has them, and else the clones' own values."""
    wanted = selected_traits(settings)
    phenotypes, means = _phenotypes(inputs)
    known = list(
        dict.fromkeys([*inputs.traits, *phenotypes["trait"], *means.index.get_level_values("trait")])
    )
    if known and (unknown := [trait for trait in wanted if trait not in known]):
        raise InputError(
            f"selection has a weight or limit for {some_of(unknown)}, but the study's traits are "
            f"{some_of(known, 20)}. Mend the name, or add it under traits."
        )
    weighted = [trait for trait, weight in settings.weights.items() if weight]
    predicted = inputs.tables.get("predictions", phenotypes.iloc[:0])
    programs = []
    for program, observed in phenotypes[phenotypes["trait"].isin(wanted)].groupby("program", sort=False):
        rows = predicted[predicted["program"] == program]
        basis, columns = "breeding", ("gebv", "reliability")
        if not rows["trait"].isin(weighted).any():
            basis, columns, rows = "phenotype", ("value", "reliability"), observed
        elif settings.value == "total":
            basis, columns = "total", ("total_value", "total_reliability")
            rows = _with_total_values(rows, notes)
        traits = [trait for trait in wanted if trait in set(rows["trait"])]
        weights = pd.Series(
            {trait: settings.weights[trait] for trait in weighted if trait in traits}, dtype=float
        )
        if weights.empty:
            notes.note(f"The programme {program} has values for no trait of the index, so it is not ranked.")
            continue
        ranked, reliability = (_wide(rows, column, traits) for column in columns)
        scaled = index_coefficients(
            ranked[weights.index].to_numpy(), weights.to_numpy(), standardize=settings.standardize
        )
        programs.append(
            ProgramValues(
                str(program),
                basis,
                ranked,
                reliability,
                None if basis == "phenotype" else _wide(rows, "gebv", traits),
                pd.Series(scaled, weights.index),
                means.loc[program],
                frozenset(observed.loc[observed["trait"].isin(weighted), "clone"]),
            )
        )
    return programs


def _wide(rows: pd.DataFrame, column: str, traits: list[str]) -> pd.DataFrame:
    return rows.pivot(index="clone", columns="trait", values=column)[traits].astype(float)


def _phenotypes(inputs: SelectionInputs) -> tuple[pd.DataFrame, pd.Series]:
    """The clones' own values as differences from the mean, and that mean by programme and trait."""
    keys, given = ["program", "trait"], inputs.given_values
    if "blups" in inputs.tables:
        means = inputs.tables["trait_summaries"].set_index(keys)["intercept"]
        return inputs.tables["blups"].rename(columns={"blup": "value"}), means
    given = pd.DataFrame(columns=[*keys, "value"]) if given is None else given
    groups = given.groupby(keys)["value"]
    return given.assign(value=given["value"] - groups.transform("mean"), reliability=np.nan), groups.mean()


def _with_total_values(rows: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    if rows["total_value"].isna().all():
        raise InputError(
            "selection.value is total, but prediction gave no total values. Set prediction.dominance: true, "
            "or selection.value: breeding."
        )
    absent = rows["total_value"].isna()
    if absent.any():
        notes.warn(
            f"{some_of(rows.loc[absent, 'trait'].unique())}: no total value, so the breeding value is used."
        )
    return rows.assign(
        total_value=rows["total_value"].mask(absent, rows["gebv"]),
        total_reliability=rows["total_reliability"].mask(absent, rows["reliability"]),
    )


def program_prefix(program: str) -> str:
    """Return the start of a note on one programme: nothing if the study has no others."""
    return "" if program == "all" else f"{program}: "
