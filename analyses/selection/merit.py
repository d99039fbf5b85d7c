"""The parents' breeding values and the markers' effects, from which crosses are predicted."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from ceara.analyses.given_values import as_clone_values
from ceara.analyses.prediction.breeding_values import predict
from ceara.analyses.results import Results
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.store.panel import Panel
from ceara.store.row_filters import Where


@dataclass(frozen=True)
class Merit:
    """One programme's breeding ``values`` (clones x traits), and what one unit of each trait adds to the index."""

    program: str
    values: pd.DataFrame
    coefficients: pd.Series
    read_effects: Callable[[Where], pd.DataFrame]  # Returns some rows of `marker_effects`.
    culled: Collection[str] = ()

    def effects(self) -> pd.DataFrame:
        """Return the effects of ALT, indexed by chrom, pos, ref and alt, with a column for each trait of the index."""
        traits = list(self.coefficients.index)
        rows = self.read_effects({"program": self.program, "trait": traits})
        wide = rows.pivot(index=["chrom", "pos", "ref", "alt"], columns="trait", values="effect")
        return wide.reindex(columns=traits).fillna(0)


def as_merits(
    given: Results | pd.Series | pd.DataFrame | list[Merit],
    weights: Mapping[str, float] | None,
    genotypes: Panel,
    notes: Notes,
) -> list[Merit]:
    """Return each programme's merit for the genotyped clones. See ``plan_crosses`` for the forms of ``given``."""
    if isinstance(given, list) and given and all(isinstance(merit, Merit) for merit in given):
        return given
    if isinstance(given, Results):
        predicted, rows = given, given["predictions"].rename(columns={"gebv": "value"})
    else:
        if isinstance(given, pd.DataFrame) and {"trait", "gebv"} <= set(given):
            given = given.assign(value=given["gebv"])
        rows = as_clone_values(given, notes)
        predicted = predict(genotypes, rows, settings={"dominance": False})
        notes.notes += [note for note in predicted.notes if note.level == "warning"]
    if "marker_effects" not in predicted:
        raise InputError(
            "Crosses need the markers' effects. Call predict with genotypes, and with marker_effects on."
        )
    if predicted.genotypes is not None and predicted.genotypes.sites_digest != genotypes.sites_digest:
        notes.warn(
            "The predictions come from other variants than these. Only markers with the same position, REF "
            "and ALT count in a cross's variance, which may then be too low."
        )
    traits = list(rows["trait"].unique())
    if not isinstance(weights, Mapping | pd.Series | None):
        raise InputError(f"Give the weights by trait, as in {{{traits[0]!r}: 1}}.")
    weights = {} if weights is None else {str(trait): weight for trait, weight in weights.items()}
    if not weights and len(traits) > 1:
        raise InputError(
            f"The merit has the traits {some_of(traits)}. Give weights, as in {{{traits[0]!r}: 1}}."
        )
    coefficients = pd.Series(weights or dict.fromkeys(traits, 1), dtype=float)
    if unknown := [trait for trait in coefficients.index if trait not in traits]:
        raise InputError(
            f"There is a weight for {some_of(unknown)}, but the merit has {some_of(traits, 20)}."
        )
    if len(absent := rows["clone"][~rows["clone"].isin(genotypes.samples)].unique()):
        notes.note(
            f"{len(absent):,} clone(s) have no genotypes, and are not crossed: {some_of(absent)}.",
            len(absent),
        )
    rows = rows[rows["clone"].isin(genotypes.samples) & rows["trait"].isin(coefficients.index)]
    if rows.empty:
        raise InputError(
            f"No genotyped clone, such as {some_of(genotypes.samples, 3)}, has a merit. Check the names."
        )

    def read_effects(where: Where) -> pd.DataFrame:
        return predicted.arrow("marker_effects", where=where).to_pandas()

    merits = []
    for program, in_program in rows.groupby("program", sort=False):
        values = in_program.pivot(index="clone", columns="trait", values="value")
        weighted = coefficients[coefficients.index.isin(values.columns)]
        merits.append(Merit(str(program), values.fillna(values.mean()), weighted, read_effects))
    return merits
