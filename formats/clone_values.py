"""Tables with one row a clone and numbers in the other columns: trait values, BLUPs, covariates."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ceara.formats import headers, plink_phenotypes
from ceara.formats.tables import TextTable, column_key, is_summary_label, read_table
from ceara.formats.tables.cells import are_row_numbers, missing_codes
from ceara.formats.tables.summaries import are_like_others
from ceara.genome.errors import InputError, some_of

_NAME_HEADERS = {"clone": (*headers.CLONE, "sample", *headers.SAMPLE, *headers.ROW_NAME)}
_ROW_NUMBERS = frozenset(map(column_key, headers.ROW_NUMBER))


def read_clone_values(path: str) -> pd.DataFrame:
    """A float column for each numeric column of the file, indexed by clone, with NaN for missing.

    The clone is in the column of that name (or accession, taxa and the like), or else in the first.
    Columns of text are left out. Where one of TASSEL's files has a row for each level of a factor, a
    clone gets the mean of its rows. -9 is missing in PLINK's files; in others, such a code is missing where
    the column's other values rule it out. ``attrs["notes"]`` lists all of this, for the caller to report.
    """
    table = read_table(path, synonyms=_NAME_HEADERS)
    plink = plink_phenotypes.plink_table(table)
    table = table if plink is None else plink
    position = _name_position(table)
    table = _without_summaries(table, position)
    clones = table.names(position, required=True)
    others = [header for header in table.columns if header != table.headers[position]]
    if plink is not None:
        others = plink_phenotypes.value_columns(table, others)
        if table.find("clone") == table.find("iid"):
            clones = plink_phenotypes.individuals(table)
    if counting := [header for header in others if _counts_rows(table, header)]:
        table.notes.append(f"{path}: left out the row numbers in {some_of(map(repr, counting))}.")
        others = [header for header in others if header not in counting]
    factors = [header for header in others if table.kinds.get(header) == "factor"]
    numeric = [header for header in others if header not in factors and table.is_numeric(header)]
    if not numeric:
        raise InputError(
            f"{path} has no column of numbers beside the clones. Its columns are {some_of(table.columns)}."
        )
    if all(header.lstrip("-").replace(".", "", 1).isdigit() for header in numeric) and "clone" not in table:
        raise InputError(
            f"{path} seems to have no header. Add a first row that names the columns: clone, ..."
        )
    if text := [header for header in others if header not in numeric]:
        table.notes.append(f"{path}: left out the column(s) {some_of(text)}, which do not hold numbers.")
    values = pd.DataFrame(
        {header: _values(table, header, plink is not None) for header in numeric},
        index=pd.Index(clones, name="clone"),
    )
    values = _one_row_a_clone(values, table, position, factors)
    values.attrs["notes"] = table.notes
    return values


def _name_position(table: TextTable) -> int:
    header = table.find("clone")
    if header is not None:
        return table.headers.index(header)
    position = int(len(table.headers) > 2 and _counts_rows(table, 0))
    if table.headers[position] and table.is_numeric(position):
        raise InputError(
            f"{table.path}: no column is named 'clone', and the first, {table.headers[position]!r}, holds "
            "numbers. Put 'clone' above the clones' names."
        )
    return position


def _without_summaries(table: TextTable, position: int) -> TextTable:
    """The table less its rows of means and totals, which also stand above the clones and between families."""
    names = table.text(position)
    summary = np.array([is_summary_label(name) for name in names], bool)
    # Alone, a short word such as Max is more likely a name.
    alone = summary.sum() == 1 and len(names[summary][0]) < 4
    if alone or summary.all() or not summary.any():
        return table
    summary &= ~_clones_named_so(table, names, summary)
    if not summary.any():
        return table
    table.notes.append(
        f"{table.path}: skipped {some_of(map(repr, dict.fromkeys(names[summary])))} on line "
        f"{some_of(table.lines[summary])}, as statistics of the other rows."
    )
    return table.take(~summary)


def _clones_named_so(table: TextTable, names: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """The rows of clones called Soma or Mean: one word, once, between other clones and with values like theirs."""
    quiet, columns = replace(table, notes=[]), []
    for column in range(len(table.headers)):
        with suppress(InputError):
            columns.append(quiet.numbers(column))
    family = np.cumsum(suspects)
    groups = [np.zeros(len(table)), family, family - suspects]
    found = np.zeros(len(table), dtype=bool)
    for row in np.flatnonzero(suspects[1:-1] & ~suspects[:-2] & ~suspects[2:]) + 1:
        own = names == names[row]
        if own.sum() == 1 and names[row].isalpha() and are_like_others(columns, own, ~suspects, groups):
            found[row] = True
            table.notes.append(f"{table.path}: {names[row]!r} is taken as a clone, and not as a statistic.")
    return found


def _counts_rows(table: TextTable, column: str | int) -> bool:
    """Whether a column numbers the rows, as R does from 1 and pandas from 0."""
    header = table.headers[column] if isinstance(column, int) else column
    if column_key(header) not in _ROW_NUMBERS or (header and len(table) < 3):
        return False
    cells = list(table.labels(column))
    return are_row_numbers(cells) or cells in (["0"], ["1"])


def _values(table: TextTable, header: str, from_plink: bool) -> np.ndarray:
    values = table.numbers(header)
    for code in dict.fromkeys([*missing_codes(values), *[plink_phenotypes.MISSING] * from_plink]):
        if (coded := values == code).any():
            values[coded] = np.nan
            table.notes.append(
                f"{table.path}: {coded.sum():,} value(s) of {code:g} in {header!r} are taken as missing."
            )
    if from_plink and set(values[np.isfinite(values)]) == {0, 1, 2}:
        table.notes.append(
            f"{table.path}: 0 is a value of {header!r}. If it is missing, as beside PLINK's cases and controls, "
            "write NA."
        )
    return values


def _one_row_a_clone(
    values: pd.DataFrame, table: TextTable, position: int, factors: list[str]
) -> pd.DataFrame:
    again = values.index.duplicated()
    if not again.any():
        return values
    by_clone = values.groupby(level=0, sort=False)
    if factors:
        table.notes.append(f"{table.path}: each clone's values are its means over {some_of(factors)}.")
        return by_clone.mean()
    clash = again & (by_clone.transform("min") < by_clone.transform("max")).any(axis=1).to_numpy()
    if clash.any():
        row = int(clash.argmax())
        first = table.lines[list(values.index).index(values.index[row])]
        raise table.error(
            row,
            position,
            f"{values.index[row]!r} is also on line {first}, with other values. "
            "Keep one row for each clone; if these are plots, give the file as plots.",
        )
    table.notes.append(f"{table.path}: {again.sum():,} row(s) repeat a clone, and count once.")
    return by_clone.first()
