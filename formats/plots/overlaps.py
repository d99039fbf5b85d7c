"""Plots and trials that several files share: copies count once, and namesakes are kept apart."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ceara.formats.plots.plot_file import PlotFile
from ceara.formats.plots.plot_numbers import TRIAL_KEY, VARIED, group_codes
from ceara.formats.plots.trial_names import file_labels, file_stem
from ceara.formats.tables import column_key
from ceara.genome.errors import some_of

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d|-\d\d-\d\d)")
# Two versions of one file agree in this share of their values, and two trials never do.
_ALIKE = 0.8
Pairs = tuple[np.ndarray, np.ndarray]


@dataclass(eq=False)
class _FileTrial:
    """One trial's rows in one file."""

    file: PlotFile
    rows: np.ndarray
    numbers: np.ndarray  # Each plot's number in the whole study.
    joined_to: _FileTrial | None = None
    has_namesake: bool = False
    _keys: dict[bool, list[tuple]] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return self.file.table.path

    @property
    def origin(self) -> _FileTrial:
        return self.joined_to or self

    @cached_property
    def labels(self) -> dict[str, str | None]:
        return {label: self.file.design[label].iat[self.rows[0]] for label in TRIAL_KEY}

    @cached_property
    def plots(self) -> pd.DataFrame:
        """The first row of each plot."""
        return self.file.design.iloc[self.rows].drop_duplicates("plot")

    @cached_property
    def units(self) -> dict[tuple[str, str], int]:
        pairs = zip(self.plots["unit"], self.plots["clone"], strict=True)
        return {pair: index for index, pair in enumerate(pairs) if pair[0] is not None}

    @cached_property
    def is_numbered(self) -> bool:
        return bool(self.plots["number"].notna().all())

    @cached_property
    def is_of_plants(self) -> bool:
        return bool(self.file.design["depth"].to_numpy()[self.rows].all())

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """Each trait's mean for each plot."""
        readable = self.file.variables.readable
        rows = pd.DataFrame({column_key(name): values[self.rows] for name, values in readable.items()})
        if rows.empty:
            return {}
        means = rows.groupby(self.file.design["plot"].to_numpy()[self.rows], sort=False).mean()
        return {str(name): column.to_numpy() for name, column in means.items() if column.notna().any()}

    def keys(self, numbered: bool) -> list[tuple]:
        if numbered not in self._keys:
            # Complete blocks are headed replicate in one file, block in another, and both in a third.
            columns = ["clone", "replicate", "block", *["number"] * numbered]
            self._keys[numbered] = [
                (clone, replicate or block, block if replicate and block != replicate else None, *number)
                for clone, replicate, block, *number in self.plots[columns].to_numpy()
            ]
        return self._keys[numbered]

    def places(self, numbered: bool, traits: Sequence[str]) -> dict[tuple, int]:
        """Each plot's index by its labels. Plots with equal labels are counted off in order of their values."""
        keys, seen, found = self.keys(numbered), Counter[tuple](), {}
        for index in np.lexsort([self.values[name] for name in traits]) if traits else range(len(keys)):
            found[keys[index], seen[keys[index]]] = int(index)
            seen[keys[index]] += 1
        return found


def join_files(files: Sequence[PlotFile], notes: list[str]) -> list[PlotFile]:
    """Number the plots across the files, and give every trial a name that no other trial has.

    The designs gain ``written``, the trial's name before that, and ``is_copy`` for a plot's later rows.
    """
    by_file = _file_trials(files)
    namesakes: dict[tuple, list[_FileTrial]] = {}
    # An original has a shorter name than its copy, and no result may depend on the order of the files.
    for one in sorted((one for own in by_file for one in own), key=lambda one: (len(one.path), one.path)):
        namesakes.setdefault((one.labels["program"], one.labels["trial"]), []).append(one)
    own_numbers = {one: one.numbers.copy() for own in by_file for one in own}
    shared: Counter[tuple[str, str]] = Counter()
    for group in namesakes.values():
        for index, one in enumerate(group):
            _join(one, [other for other in group[:index] if _could_be_one(one, other)], shared)
    notes += [
        f"{copy}: {count:,} plot(s) are also in {original}, as in a copy; each plot counts once."
        for (copy, original), count in shared.items()
    ]
    names = _names(list(namesakes.values()), notes)
    return [_relabelled(file, own, own_numbers, names) for file, own in zip(files, by_file, strict=True)]


def _file_trials(files: Sequence[PlotFile]) -> list[list[_FileTrial]]:
    found, start = [], 0
    for file in files:
        own = []
        for rows in file.design.groupby(group_codes(file.design[TRIAL_KEY])).indices.values():
            count = len(np.unique(file.design["plot"].to_numpy()[rows]))
            own.append(_FileTrial(file, rows, start + np.arange(count)))
            start += count
        found.append(own)
    return found


def _could_be_one(one: _FileTrial, other: _FileTrial) -> bool:
    if one.file is other.file:
        return False
    if all(len({one.labels[label], other.labels[label]} - {None}) < 2 for label in TRIAL_KEY):
        return True
    # A database's keys outlast the correction of a trial's place or year.
    pairs = _matched(one.units, other.units)
    return len(pairs[0]) > 0 and _values_agree(one, other, pairs) is not False


def _join(one: _FileTrial, earlier: Sequence[_FileTrial], shared: Counter[tuple[str, str]]) -> None:
    """Give ``one`` the numbers of the plots that earlier files have, and the trial that it is part of."""
    rivals, taken = set(), np.zeros(len(one.numbers), dtype=bool)
    for other in earlier:
        pairs = _shared_plots(one, other)
        if pairs is None:
            rivals.add(other.origin)
        elif (new := ~taken[pairs[0]]).any():
            one.numbers[pairs[0][new]], taken[pairs[0]] = other.numbers[pairs[1][new]], True
            one.joined_to = one.joined_to or other.origin
            shared[one.path, other.path] += int(new.sum())
    if one.joined_to is None and one.labels["trial"] is not None:
        one.joined_to = next((other.origin for other in earlier if other.origin not in rivals), None)
        if one.joined_to is None and rivals:
            for namesake in (one, *rivals):
                namesake.has_namesake = True


def _matched(first: dict, second: dict) -> Pairs:
    pairs = np.array([(index, second[key]) for key, index in first.items() if key in second], dtype=int)
    return (pairs[:, 0], pairs[:, 1]) if len(pairs) else (np.empty(0, int), np.empty(0, int))


def _shared_plots(one: _FileTrial, other: _FileTrial) -> Pairs | None:
    """The indices of the plots that both have, which may be none. None if they are different trials."""
    is_named = one.labels["trial"] is not None
    years = [_years(path) for path in _own_parts(one.path, other.path)]
    other_year = all(years) and years[0] != years[1] and None in (one.labels["year"], other.labels["year"])
    if one.units and other.units and is_named and not other_year:
        return _matched(one.units, other.units)
    traits = sorted(one.values.keys() & other.values.keys())
    numbered = one.is_numbered and other.is_numbered
    pairs = _matched(one.places(numbered, traits), other.places(numbered, traits))
    verdict = _values_agree(one, other, pairs, surely=other_year)
    if verdict:
        return pairs
    if other_year or not is_named:
        return None
    if len(pairs[0]) and one.is_of_plants != other.is_of_plants:
        return pairs
    if verdict is not None:
        return None
    if len(pairs[0]):  # The files hold different traits.
        is_certain = all(len(set(own.keys(numbered))) == len(own.plots) for own in (one, other))
        return pairs if is_certain else _matched({}, {})
    numbers_clash = numbered and bool(traits) and _numbers_clash(one, other)
    unplaced = None in (one.labels["year"], one.labels["location"])
    return None if numbers_clash or (unplaced and file_stem(one.path) == file_stem(other.path)) else pairs


def _numbers_clash(one: _FileTrial, other: _FileTrial) -> bool:
    """Whether one plot number holds different clones in the two files."""
    first, second = ({key[1:] for key in own.keys(True)} for own in (one, other))
    return not first.isdisjoint(second)


def _values_agree(one: _FileTrial, other: _FileTrial, pairs: Pairs, *, surely: bool = False) -> bool | None:
    """Whether the paired plots have the same values, but for a few corrections. None if nothing tells.

    With ``surely``, scores of a few levels are not enough, even if all are equal.
    """
    variety, exact, compared = 0, True, 0
    for trait in one.values.keys() & other.values.keys():
        first, second = one.values[trait][pairs[0]], other.values[trait][pairs[1]]
        both = np.isfinite(first) & np.isfinite(second)
        if not both.any():
            continue
        equal = np.abs(first[both] - second[both]) <= 1e-9 * np.abs(first[both])
        if equal.mean() < _ALIKE:
            return False
        # Two trials agree wherever a disease is absent from both, so the commonest value proves nothing.
        levels, counts = np.unique(first[both], return_counts=True)
        telling = equal[(first[both] != levels[counts.argmax()]) | (second[both] != levels[counts.argmax()])]
        if not len(telling) or telling.mean() > 0.5:
            variety = max(variety, len(levels))
        exact, compared = exact and bool(equal.all()), max(compared, int(both.sum()))
    if not compared:
        return None
    is_whole = len(pairs[0]) == min(len(one.plots), len(other.plots))
    if variety >= VARIED or (exact and is_whole and variety > 1 and not surely):
        return True
    return None if exact and is_whole else False


def _own_parts(first: str, second: str) -> tuple[str, str]:
    """The two paths below the folder that holds both."""
    start = posixpath.commonprefix([first, second]).rfind("/") + 1
    return first[start:], second[start:]


def _years(text: str) -> list[str]:
    return list(dict.fromkeys(_YEAR.findall(text)))


def _names(groups: Sequence[Sequence[_FileTrial]], notes: list[str]) -> dict[_FileTrial, dict[str, str]]:
    """The labels that change, for each trial that others are joined to."""
    origins = [[one for one in group if one.joined_to is None] for group in groups]
    unnamed = [one for group in origins for one in group if one.labels["trial"] is None]
    labels = file_labels([one.path for one in unnamed])
    names = {one: {"trial": labels[one.path]} for one in unnamed}
    for group in origins:
        if not (namesakes := [one for one in group if one.has_namesake]):
            continue
        labels = file_labels([one.path for one in namesakes])
        years = {path: "-".join(_years(label)) for path, label in labels.items()}
        by_year = all(years.values()) and len(set(years.values())) == len(years)
        for one in namesakes:
            names[one] = {"trial": f"{one.labels['trial']} {(years if by_year else labels)[one.path]}"}
            if by_year and one.labels["year"] is None:
                names[one]["year"] = years[one.path]
        notes.append(
            f"The trial {group[0].labels['trial']!r} has different plots in {some_of(labels)}, so it counts as "
            f"{some_of(dict.fromkeys(repr(names[one]['trial']) for one in namesakes))}. If one file replaces "
            "another, take the old one out."
        )
    return names


def _relabelled(
    file: PlotFile,
    trials: Sequence[_FileTrial],
    own_numbers: dict[_FileTrial, np.ndarray],
    names: dict[_FileTrial, dict[str, str]],
) -> PlotFile:
    design = file.design
    columns = {label: design[label].to_numpy(copy=True) for label in ("trial", "year", "plot")}
    is_copy = np.zeros(len(design), dtype=bool)
    for one in trials:
        index = pd.factorize(columns["plot"][one.rows])[0]
        columns["plot"][one.rows] = one.numbers[index]
        is_copy[one.rows] = (one.numbers != own_numbers[one])[index]
        for label, name in names.get(one.origin, {}).items():
            columns[label][one.rows] = name
    written = design["trial"].where(design["trial"].notna(), file_stem(file.table.path))
    labels = {label: pd.Series(columns[label], dtype=object) for label in ("trial", "year")}
    return replace(
        file, design=design.assign(**labels, plot=columns["plot"], written=written, is_copy=is_copy)
    )
