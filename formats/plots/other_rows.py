"""The rows of a plot file that are no plots of the trial: summaries, footnotes, fillers and borders."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from ceara.formats.plots.columns import PLOT, UNIT, first_filled
from ceara.formats.plots.variables import Variables
from ceara.formats.tables import column_key, is_summary_label
from ceara.formats.tables.summaries import are_like_others, is_footnote, is_prose
from ceara.genome.errors import some_of

_FILLER = re.compile(
    r"(filler|fill|border|guard|buffer|blank|empty|discard|dummy|noplant|bordure|remplissage|vide|bordadura|"
    r"enchimento|vazio|borde|bordo|bordura|relleno|vacio|fuller|fullparzelle|randparzelle)s?"
    r"(plot|row|entry|plant|clone)?s?(north|south|east|west|left|right|top|bottom)?\d*"
)
# As in "Filler (TME419)", "TME419 (border)" and "BORDER-L". "Border Beauty" is a variety.
_MARKED_FILLER = re.compile(
    r"filler[\W_].*|(border|guard)([\W_]+[a-z]| ?\(.*\))|.*\((filler|border|guard)\)", re.I
)
_ALSO_VARIETIES = frozenset({"fuller", "bordo", "bordô"})
_GROUPS = (["trial", "location", "year", "replicate", "block"], ["trial", "location", "year", "replicate"])


def plot_rows(variables: Variables, labels: pd.DataFrame) -> np.ndarray:
    """Which rows to keep. The others are counted in the table's notes, by kind."""
    table, clone = variables.table, labels["clone"]
    kept = np.ones(len(table), dtype=bool)

    def leave_out(rows: np.ndarray, kind: str, *, named: bool = True) -> None:
        if (rows := rows & kept).any():
            names = f"{some_of(repr(name[:40]) for name in clone[rows].unique())}; " if named else ""
            table.notes.append(
                f"{table.path}: left out {rows.sum():,} row(s) {kind} ({names}line {some_of(table.lines[rows])})."
            )
            kept[rows] = False

    leave_out(clone.isna().to_numpy(), "without a clone", named=False)
    identifier = first_filled(table, (*UNIT, *PLOT))
    places = labels[_GROUPS[0]].assign(plot=table.names(identifier) if identifier else None)
    suspects = _where(clone, is_summary_label)
    labelled = _fully_labelled(places, kept & ~suspects)
    suspects = suspects | _subtotals(labels, labelled)
    strays = ~labelled & ~clone.isin(clone[labelled & kept]).to_numpy()
    summaries = _summaries(variables, clone, suspects, places, labelled)
    footnotes = _footnotes(variables, clone, places, labelled)
    unplaced = strays.copy()
    unplaced[strays] = places.loc[strays, ["replicate", "block", "plot"]].isna().all(axis=1)
    summaries = _below(summaries, unplaced & ~footnotes, labels["trial"])
    leave_out(summaries, "of totals, means or other statistics")
    leave_out(footnotes, "of footnotes")
    leave_out(_fillers(labels, kept), "of filler or border plots")
    if doubtful := list(clone[kept & suspects].unique()):
        table.notes.append(
            f"{table.path}: {some_of(map(repr, doubtful))} is taken as a clone, since its rows are like those "
            "of plots. If it is a statistic, delete its rows."
        )
    if lacking := list(clone[kept & strays].unique()):
        table.notes.append(
            f"{table.path}: the rows of {some_of(map(repr, lacking))} lack a replicate or another label that the "
            "other plots have. They count as plots; delete any that are not."
        )
    return kept


def _where(cells: pd.Series, test: Callable[[str], bool]) -> np.ndarray:
    codes, names = pd.factorize(cells)
    return np.array([*(not name.isdecimal() and test(name) for name in names.tolist()), False])[codes]


def _is_filler(name: str) -> bool:
    return bool(_FILLER.fullmatch(column_key(name)) or _MARKED_FILLER.fullmatch(name))


def _fillers(labels: pd.DataFrame, kept: np.ndarray) -> np.ndarray:
    """A check is no filler, whatever its name. Nor is the wheat Fuller, if it has as many plots as others."""
    clone = labels["clone"]
    named = _where(clone, _is_filler) & (labels["entry_type"] != "check").to_numpy()
    if named.any() and (doubtful := _where(clone, lambda name: name.casefold() in _ALSO_VARIETIES)).any():
        trial = labels["trial"].fillna("")
        plots = pd.Series(kept, index=labels.index).groupby([trial, clone]).transform("sum")
        named &= ~(doubtful & (plots == plots.groupby(trial).transform("median")).to_numpy())
    return named | _where(labels["entry_type"], _is_filler)


def _below(summaries: np.ndarray, strays: np.ndarray, trial: pd.Series) -> np.ndarray:
    """The summaries, and the strays that follow them: statistics under labels such as H2 or N."""
    found, trials = summaries.copy(), trial.to_numpy()
    for row in np.flatnonzero(strays[1:]) + 1:
        found[row] |= found[row - 1] and trials[row] in (None, trials[row - 1])
    return found


def _fully_labelled(places: pd.DataFrame, usual: np.ndarray) -> np.ndarray:
    """The rows that have every label which most of their trial's ``usual`` rows have."""
    present, trial = places.notna(), places["trial"]
    shares = present[usual].groupby(trial[usual]).mean().reindex(trial).fillna(present[usual].mean())
    return (present.to_numpy() | ~(shares.to_numpy(float) > 0.5)).all(axis=1)


def _subtotals(labels: pd.DataFrame, labelled: np.ndarray) -> np.ndarray:
    """Rows such as "Mean T1" and "CL01 Total": a statistic beside another row's label, or short of labels."""
    clone, found = labels["clone"], []
    known = {name for column in ("clone", *_GROUPS[0]) for name in labels[column].unique()}
    unlabelled = set(clone[~labelled]) - set(clone[labelled])
    for name in (name for name in clone.dropna().unique() if " " in name):
        for gap in re.finditer(r"[ :_-]* [ :_-]*", name):
            sides = name[: gap.start()], name[gap.end() :]
            for statistic, subject in (sides, sides[::-1]):
                if (
                    len(statistic) > 3
                    and (subject in known or name in unlabelled)
                    and is_summary_label(statistic)
                ):
                    found.append(name)
    return clone.isin(found).to_numpy()


def _summaries(
    variables: Variables, clone: pd.Series, suspects: np.ndarray, places: pd.DataFrame, labelled: np.ndarray
) -> np.ndarray:
    within = places[["replicate", "block", "plot"]]
    found = np.any([_where(within[column], is_summary_label) for column in within], axis=0)
    # A clone's mean over trials has no replicate. A place that is called Soma or SE has.
    placed = within.notna().any(axis=1).to_numpy()
    for column in ("trial", "location", "year"):
        if placed.any() or places[column].nunique() > 2:
            across = _where(places[column], lambda name: len(column_key(name)) > 3 and is_summary_label(name))
            found |= across & ~placed
    for name in clone[suspects].unique():
        rows = (clone == name).to_numpy()
        others = suspects & ~rows
        beside_another = np.r_[others[1:], False] | np.r_[False, others[:-1]]
        own = rows & labelled & ~found
        if places["plot"][own].notna().any():
            found |= rows & ~own
            continue
        is_short = len(column_key(name)) <= 3
        is_phrase = " " in name and is_summary_label(name)
        could_be_clone = own.any() and not is_phrase and (is_short or placed[own].any())
        if (
            could_be_clone
            and not beside_another[own].all()
            and _like_plots(variables, places, own, ~suspects)
        ):
            found |= rows & ~own
        else:
            found |= rows
    return found


def _like_plots(variables: Variables, places: pd.DataFrame, rows: np.ndarray, plots: np.ndarray) -> bool:
    """Whether the rows' values lie among those of the plots, and are not just their groups' means."""
    groups = [places[columns].fillna("").groupby(columns).ngroup().to_numpy() for columns in _GROUPS]
    return are_like_others(variables.readable.values(), rows, plots, groups)


def _footnotes(
    variables: Variables, clone: pd.Series, places: pd.DataFrame, labelled: np.ndarray
) -> np.ndarray:
    found = _where(clone.where(places["plot"].isna()), is_footnote)
    bare = places.isna().all(axis=1).to_numpy()
    prose = _where(clone.where(~labelled | bare), is_prose)
    suspects = (~labelled & bare) | prose
    if suspects.any():
        for values in variables.readable.values():
            suspects = suspects & np.isnan(values)
        # Where no trait could be read, a row with a value may be among them.
        found |= suspects & (bool(variables.readable) | prose)
    return found
