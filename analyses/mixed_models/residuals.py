"""From a `Residual` and the records to the engine's sections, with the labels to report them by."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from ceara.analyses.mixed_models.observations import Observations, text_of
from ceara.analyses.mixed_models.random_effects import covariance_form
from ceara.analyses.mixed_models.terms import Residual
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Notes
from ceara.models.reml.fields import Axis
from ceara.models.reml.model import Effect, Section


@dataclass(frozen=True)
class LabelledSection:
    """`group` is its level of `by`, and `directions` name its rows and columns."""

    section: Section
    group: object
    traits: pd.Index
    directions: list[str]
    nugget: Effect | None


@dataclass(frozen=True)
class Residuals:
    """`known` has the errors of known variance, as a random term with one level a record."""

    sections: list[LabelledSection]
    weights: np.ndarray
    known: list[Effect]


def _positive(records: Observations, column: str | Mapping[str, str], *, or_zero: bool) -> np.ndarray:
    values = records.numbers(column)
    if (faulty := ~(values >= 0 if or_zero else values > 0)).any():
        least = "zero or more" if or_zero else "above zero"
        raise InputError(
            f"{column} must be {least}, but is {values[faulty][0]:g} in {records.where(faulty)}."
        )
    return values


def _positions(records: Observations, name: str) -> np.ndarray:
    values = records.numbers(name)
    if (faulty := values % 1 > 0).any():
        raise InputError(
            f"{name} must count plots in whole numbers, but is {values[faulty][0]:g} in {records.where(faulty)}."
        )
    return values


def _independent(records: Observations, residual: Residual, groups: pd.Index) -> list[list[str]]:
    """The directions without a correlation, for each group."""
    given, labels = residual.independent, text_of(groups)
    if isinstance(given, Mapping):
        by_label = dict(zip(text_of(given), given.values(), strict=True))
        if absent := set(by_label) - set(records.levels_in_data(records.names(residual.by))):
            raise InputError(
                f"`independent` names {some_of(absent)}, but the groups are {some_of(labels, 12)}."
            )
        lists = [records.names(by_label.get(label)) for label in labels]
    else:
        lists = [records.names(given)] * len(labels)
    if unknown := {name for names in lists for name in names} - set(records.names(residual.ar1)):
        raise InputError(f"`independent` names {some_of(unknown)}, which is not among ar1={residual.ar1!r}.")
    return lists


def _check_plots(records: Observations, section: Section, positions: Mapping[str, np.ndarray]) -> None:
    cells = section.plots * section.shape[2] + section.traits
    if not (repeated := pd.Index(cells).duplicated()).any():
        return
    first = repeated.argmax()
    rows = records.where(cells == cells[first])
    if not positions:
        raise InputError(f"One `unit` of the {section.name} has the same trait twice: {rows}.")
    place = ", ".join(f"{name} {values[first]:g}" for name, values in positions.items())
    raise InputError(
        f"Two plots of the {section.name} are at one position, {place}: {rows}. In all, {repeated.sum():,} "
        "record(s) repeat a position. If they lie in different fields, name the fields' column in `by`. "
        "For a correlation in one direction of a grid, give both in `ar1` and the other in `independent`."
    )


def read_residual(records: Observations, residual: Residual, notes: Notes) -> Residuals:
    """A section for each group. One whose plots have no positions gets independent residuals."""
    directions, across = records.names(residual.ar1), records.with_trait(residual.across)
    by = records.names(residual.by)
    across = [name for name in across if name not in by]
    if isinstance(residual.ar1, Mapping) or None in directions:
        raise InputError(
            "`ar1` names the columns of positions, as ('row', 'column'). Leave a direction out with "
            "independent='column', or for one group with independent={'S3': 'column'}."
        )
    if len(directions) > 2 or len(set(directions)) < len(directions):
        raise InputError(f"`ar1` takes one column of positions, or two different ones, not {residual.ar1!r}.")
    if residual.structure not in (None, "identity") and not across:
        raise InputError(f"The residual's structure {residual.structure} needs several traits, or `across`.")
    if set(across) & set(records.data) and not (residual.unit or directions or records.has_traits):
        raise InputError(
            "A residual `across` a column needs `unit`: the column that says which rows are one plot."
        )
    weights, known, variance = _weights_and_errors(records, residual)
    groups = records.complete_factor(by)
    traits = records.complete_factor(across)
    units = records.complete_factor(records.names(residual.unit)).codes if residual.unit else records.rows
    positions = {name: _positions(records, name) for name in directions}
    members = np.split(np.argsort(groups.codes, kind="stable"), np.cumsum(np.bincount(groups.codes))[:-1])
    sections, unplaced = [], []
    for group, own, independent in zip(
        groups.labels, members, _independent(records, residual, groups.labels), strict=True
    ):
        name = f"residual of {group}" if by else "residual"
        places = {direction: values[own] for direction, values in positions.items()}
        if places and any(np.isnan(values).all() for values in places.values()):
            unplaced.append(group)
            places = {}
        for direction, values in places.items():
            if (absent := np.isnan(values)).any():
                raise InputError(
                    f"{direction} is missing in {records.where(own[absent])}. Fill it in, or drop them."
                )
        axes = [
            Axis.of(values.astype(np.int64), direction not in independent)
            for direction, values in places.items()
        ]
        single = Axis.of(np.zeros(len(own), dtype=np.int64), False)
        rows, columns = [*(axes or [Axis.of(units[own], False)]), single][:2]
        present, trait = np.unique(traits.codes[own], return_inverse=True)
        form = covariance_form(residual.structure, variance, traits.labels[present], f"the {name}")
        if not isinstance(form, str) and np.linalg.eigvalsh(form)[0] <= 0:
            raise InputError("The residual's variance can be zero only where the errors are `known`.")
        section = Section(name, own, trait, rows, columns, form)
        _check_plots(records.take(own), section, places)
        nugget = None
        if residual.nugget and section.is_field:
            plots = np.unique(section.plots, return_inverse=True)[1]
            shape = residual.structure or "unstructured"
            nugget = Effect("nugget", own, plots, trait, weights[own] ** -0.5, plots.max() + 1, shape)
        if not section.is_field:
            section = Section(name, own, trait, Axis.of(section.plots, False), single, form)
        sections.append(LabelledSection(section, group, traits.labels[present], directions, nugget))
    if len(unplaced) == len(sections):
        raise InputError(f"No plot has a position in {' and '.join(directions)}.")
    if unplaced:
        notes.note(f"Groups without positions have independent residuals: {some_of(unplaced)}", len(unplaced))
    return Residuals(sections, weights, known)


def _weights_and_errors(
    records: Observations, residual: Residual
) -> tuple[np.ndarray, list[Effect], float | pd.DataFrame | None]:
    """The weights, the term of the known errors if there are any, and the residual's variance if it is held."""
    weights = np.ones(len(records))
    if residual.weights is not None:
        weights = _positive(records, residual.weights, or_zero=False)
    if residual.known is None:
        return weights, [], residual.variance
    if isinstance(residual.variance, Real) and residual.variance == 0:
        if residual.ar1 or residual.weights:
            raise InputError("A residual with a variance of zero takes neither `ar1` nor `weights`.")
        return 1 / _positive(records, residual.known, or_zero=False), [], 1.0
    each, errors = np.arange(len(records)), np.sqrt(_positive(records, residual.known, or_zero=True))
    return (
        weights,
        [Effect("known", each, each, 0 * each, errors, len(each), np.ones((1, 1)))],
        residual.variance,
    )
