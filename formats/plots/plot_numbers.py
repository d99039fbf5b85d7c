"""Which rows of one file belong to the same plot: its plants, its repeated measurements, its traits."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from ceara.formats.plots.columns import (
    LEVEL,
    PLANT,
    PLOT,
    TIME,
    UNIT,
    first_filled,
    looks_like_design,
    other_headers,
)
from ceara.formats.plots.variables import Variables
from ceara.formats.tables import TextTable, column_key
from ceara.genome.errors import some_of

TRIAL_KEY = ["program", "trial", "environment", "location", "year"]
_LABEL_KEY = [*TRIAL_KEY, "clone", "replicate", "block"]
_DEPTHS = {"": 0, "plot": 0, "subplot": 1, "plant": 2, "tissuesample": 3, "sample": 3}
_PART_OF_PLOT = re.compile(r"_(subplot|plant)_\d+.*")
# A trait with fewer different values than this can repeat itself by chance.
VARIED = 6


def group_codes(frame: pd.DataFrame) -> np.ndarray:
    """A number for each different row, from 0 in order of appearance. Blanks equal each other."""
    codes = np.zeros(len(frame), dtype=np.int64)
    for _, column in frame.items():
        levels, names = pd.factorize(column)
        codes = pd.factorize(codes * (len(names) + 1) + levels + 1)[0]
    return codes


def row_depths(table: TextTable) -> np.ndarray:
    """0 for a plot's own row, more for its subplots, plants and samples, and -1 for other levels."""
    level = first_filled(table, LEVEL)
    if level is None:
        return np.zeros(len(table), dtype=np.int64)
    codes, levels = pd.factorize(table.text(level))
    depths = np.array([_DEPTHS.get(column_key(name), -1) for name in levels])[codes]
    if (other := depths < 0).all():
        raise table.error(0, level, f"the rows are of level {levels[0]!r}. Download the plot level.")
    if other.any():
        kinds = some_of(levels[np.unique(codes[other])])
        table.notes.append(f"{table.path}: left out {other.sum():,} row(s) that are not plots ({kinds}).")
    return depths


def number_plots(variables: Variables, design: pd.DataFrame) -> pd.DataFrame:
    """Add ``plot``, which the rows of one plot share, and the file's own ``unit`` and ``number`` for it.

    ``plot`` is -1 for a plant that could stand in several plots.
    """
    table = variables.table
    unit, number, plant = (_cells(table, names) for names in (UNIT, PLOT, PLANT))
    depth = design["depth"].to_numpy()
    number[depth > 0] = [name and _PART_OF_PLOT.sub("", name) for name in number[depth > 0]]
    place = group_codes(design[_LABEL_KEY].assign(number=number))
    numbered = pd.notna(number)
    if first_filled(table, LEVEL) is None and (np.bincount(place)[place[numbered]] > 1).any():
        depth = np.where(pd.notna(plant) & numbered, _DEPTHS["plant"], 0)
    unit[depth > 0] = None

    layout = [h for h in table.columns if looks_like_design(h) and _is_label(table, h)]
    spot = group_codes(pd.DataFrame({"": place, **{header: table.text(header) for header in layout}}))
    named = numbered & (depth == 0) & pd.isna(unit)
    named &= _is_one_plot(variables, spot, named)
    turn = np.where(named, 0, _turns(variables, design, spot, plant))
    by_labels = pd.isna(unit)
    plot = group_codes(
        design[[*TRIAL_KEY, "clone"]].assign(
            unit=unit, spot=np.where(by_labels, spot, -1), turn=np.where(by_labels, turn, -1)
        )
    )
    if depth.any():
        plot = _with_parts(table, plot, place, depth)
    elif variables.long_form is None:
        plot = _without_pasted_copies(variables, design, plot)
    _report(variables, plot, depth)
    return design.assign(plot=plot, unit=unit, number=number, depth=depth)


def _cells(table: TextTable, names: tuple[str, ...]) -> np.ndarray:
    header = first_filled(table, names)
    return table.labels(header) if header else np.full(len(table), None, dtype=object)


def _is_label(table: TextTable, header: str) -> bool:
    """``x``, ``y`` and ``r`` may as well be traits."""
    return len(header) > 1 and table.headers.count(header) == 1


def _is_one_plot(variables: Variables, spot: np.ndarray, rows: np.ndarray) -> bool:
    """Whether rows with one plot number are one plot. A column of words, such as a farm's name, can deny it."""
    count = len(np.unique(spot[rows]))
    if count == rows.sum() or variables.long_form:
        return True
    table = variables.table.take(rows)
    for header in other_headers(table, variables.sources):
        if header not in variables.readable and not table.is_numeric(header):
            words = pd.Series(table.names(header)).groupby(spot[rows]).nunique()
            if (words > 1).mean() > 0.5:
                table.notes.append(
                    f"{table.path}: rows with one plot number differ in {header!r}, so each counts as a plot. "
                    "If that column tells trials apart, add it to the trial in plots.columns."
                )
                return False
    return True


def _turns(variables: Variables, design: pd.DataFrame, spot: np.ndarray, plant: np.ndarray) -> np.ndarray:
    """For rows with no plot number: the first, second, ... plot that has these labels."""
    table, key = variables.table, pd.DataFrame({"spot": spot})
    if variables.long_form:
        key["trait"] = variables.row_traits
    has_design = design[["replicate", "block"]].notna().any(axis=None)
    # Plants or dates explain the repeats only if most labels repeat; otherwise these are a check's plots.
    if has_design and np.median(np.bincount(group_codes(key))) > 1:
        key["plant"], key["time"] = plant, _cells(table, TIME)
    return pd.Series(spot).groupby(group_codes(key)).cumcount().to_numpy()


def _with_parts(table: TextTable, plot: np.ndarray, place: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Give the rows of plants and subplots the plot that has their labels, or a new one if none has."""
    own, parts = pd.Series(plot[depth == 0]).groupby(place[depth == 0]), depth > 0
    parents = own.first().where(own.nunique() == 1, -1).reindex(place[parts]).to_numpy(float)
    plot = plot.copy()
    plot[parts] = np.where(np.isnan(parents), plot.max() + 1 + place[parts], parents)
    if (lost := plot < 0).any():
        table.notes.append(
            f"{table.path}: left out {lost.sum():,} row(s) of plants that could stand in several plots "
            f"(line {some_of(table.lines[lost])}). Add a column of plot numbers."
        )
    return plot


def _without_pasted_copies(variables: Variables, design: pd.DataFrame, plot: np.ndarray) -> np.ndarray:
    """Join the rows of a trial that is in the file twice over, cell for cell."""
    table, trial = variables.table, group_codes(design[TRIAL_KEY])

    same, rows = group_codes(design[_LABEL_KEY]), np.arange(len(design))
    for index in (index for index, header in enumerate(table.headers) if header):
        is_single = np.bincount(same)[same] == 1
        doubled = ~np.isin(trial[rows], trial[rows[is_single]])
        rows, same = rows[doubled], same[doubled]
        if not len(rows):
            return plot
        same = group_codes(pd.DataFrame({"before": same, "cell": table.text(index)[rows]}))
    plot = plot.copy()
    for own in pd.Series(rows).groupby(trial[rows]).indices.values():
        traits = (values[rows[own]] for values in variables.readable.values())
        if (np.bincount(same)[same[own]] > 1).all() and any(pd.Series(v).nunique() >= VARIED for v in traits):
            plot[rows[own]] = pd.Series(plot[rows[own]]).groupby(same[own]).transform("first")
    return plot


def _report(variables: Variables, plot: np.ndarray, depth: np.ndarray) -> None:
    table, rows = variables.table, pd.DataFrame({"plot": plot})
    if parts := ((depth > 0) & (plot >= 0)).sum():
        table.notes.append(
            f"{table.path}: {parts:,} row(s) that are not plots, but plants or other parts of one, belong to "
            "their plot. A plot without a value of its own gets their mean."
        )
    if variables.long_form:
        rows["trait"] = variables.row_traits
        table.notes.append(
            f"{table.path} is in long form: its {len(rows):,} rows give {some_of(variables.in_rows)} "
            f"for {len(np.unique(plot[plot >= 0])):,} plots."
        )
    own = rows[depth == 0]
    if (again := own.duplicated()).any():
        table.notes.append(
            f"{table.path}: {again.sum():,} row(s) repeat a plot (line {some_of(table.lines[own.index[again]])}). "
            "Each plot counts once, with the mean of its rows."
        )
