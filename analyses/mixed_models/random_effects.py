"""From a `Random` term and the records to the engine's arrays, with the labels to report them by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.analyses.mixed_models.observations import Observations, text_of
from ceara.analyses.mixed_models.relationships import Relationship, known_covariance, read_relationship
from ceara.analyses.mixed_models.terms import Random
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.models.reml.model import Effect
from ceara.models.reml.structures import factor_count


@dataclass(frozen=True)
class Placement:
    """The columns that give a record its level and its group, and the rest of what places it in a term."""

    name: str
    factors: list[str]
    across: list[str]
    at: dict[str, pd.Index]
    slope: str | None
    is_related: bool

    def applies(self, records: Observations) -> np.ndarray:
        chosen = np.ones(len(records), dtype=bool)
        for name, wanted in self.at.items():
            factor = records.factor([name])
            chosen &= np.append(text_of(factor.labels).isin(wanted), False)[factor.codes]
        return chosen

    def multipliers(self, records: Observations) -> np.ndarray:
        values = np.ones(len(records)) if self.slope is None else records.numbers(self.slope)
        if (absent := np.isnan(values)).any():
            raise InputError(f"{self.slope} is missing in {records.where(absent)}. Fill it in, or drop them.")
        return values


@dataclass(frozen=True)
class LabelledEffect:
    """`diagonal` is that of the relationship between the `levels`."""

    effect: Effect
    placement: Placement
    levels: pd.Index
    groups: pd.Index
    diagonal: np.ndarray


def covariance_form(
    structure: str | None, variance: float | pd.DataFrame | None, groups: pd.Index, term: str
) -> str | np.ndarray:
    """A structure's name, or the known matrix."""
    if variance is not None:
        return known_covariance(variance, groups, term)
    if (factors := factor_count(structure or "")) and factors >= len(groups):
        raise InputError(
            f"{structure} of {term} needs more than {factors} group(s), and there are {len(groups)}."
        )
    return structure or "unstructured"


def _chosen_levels(records: Observations, term: Random, name: str) -> dict[str, pd.Index]:
    chosen = {}
    for column, wanted in (term.at or {}).items():
        chosen[column] = text_of(wanted if pd.api.types.is_list_like(wanted) else [wanted])
        known = records.levels_in_data([column])
        if len(absent := chosen[column].difference(known)):
            raise InputError(
                f"{name} is at {some_of(absent)}, but the data's {column} is {some_of(known, 12)}."
            )
    return chosen


def _related_first(records: Observations, factors: list[str], relationship: Relationship) -> list[str]:
    """An interaction's factors, led by the one that the relationship names."""
    names = text_of(relationship.labels)
    shares = {name: text_of(records.factor([name]).labels).isin(names).mean() for name in factors}
    lead = max(factors, key=shares.__getitem__)
    return [lead, *(name for name in factors if name != lead)]


def _labelled_effect(records: Observations, term: Random, name: str, notes: Notes) -> LabelledEffect:
    factors, across, structure = records.names(term.factor), records.with_trait(term.across), term.structure
    if structure not in (None, "identity") and not across:
        raise InputError(
            f"{name} has the structure {structure}, so it needs `across`, such as across='site'."
        )
    if twice := set(factors) & set(across):
        raise InputError(f"{name} has {some_of(twice)} both in its factor and in `across`.")
    relationship = None if term.relationship is None else read_relationship(term.relationship, name, notes)
    if relationship is not None and len(factors) > 1:
        factors = _related_first(records, factors, relationship)
        if not across:
            factors, across, structure = factors[:1], factors[1:], "identity"
    placement = Placement(
        name, factors, across, _chosen_levels(records, term, name), term.slope, relationship is not None
    )
    applies, is_placed = placement.applies(records), records.factor(factors).codes >= 0
    if unplaced := (applies & ~is_placed).sum():
        notes.note(f"Records without a level of {name} have no effect of it", unplaced)
    chosen = np.flatnonzero(applies & is_placed)
    own = records.take(chosen)
    levels, groups = own.factor(factors), own.complete_factor(across)
    if len(levels.labels) < (2 if term.variance is None else 1):
        raise InputError(
            f"{name} has {len(levels.labels)} level(s) among the records, too few for a variance."
        )
    codes, labels, kernel, diagonal = levels.codes, levels.labels, None, np.ones(len(levels.labels))
    if relationship is not None:
        if len(factors) > 1:
            relationship.places(own.factor(factors[:1]).labels, name)
            relationship = relationship.repeated(own.factor(factors[1:]).labels)
        codes, labels = relationship.places(labels, name)[codes], relationship.labels
        kernel, diagonal = relationship.kernel, relationship.diagonal
    form = covariance_form(structure, term.variance, groups.labels, name)
    effect = Effect(name, chosen, codes, groups.codes, placement.multipliers(own), len(labels), form, kernel)
    return LabelledEffect(effect, placement, labels, groups.labels, diagonal)


def read_random(records: Observations, terms: Sequence[Random], notes: Notes) -> list[LabelledEffect]:
    """A term is named after its factor. A second term on the same factor is `clone_2`, and so on."""
    taken = ["residual", "nugget", *(term.name for term in terms if term.name)]
    if len(set(taken)) < len(taken):
        raise InputError(f"The terms need different names, not {', '.join(taken)}.")
    effects = []
    for term in terms:
        name = term.name
        if not name:
            name = plain = ":".join(records.names(term.factor))
            for number in range(2, len(taken) + 2):
                name = f"{plain}_{number}" if name in taken else name
            taken.append(name)
        effects.append(_labelled_effect(records, term, name, notes))
    return effects
