"""Tables with one row a clone and numbers in the other columns: trait values, BLUPs, covariates."""

from __future__ import annotations

import pandas as pd

from ceara.formats import headers
from ceara.formats.tables import TextTable, read_table
from ceara.genome.errors import InputError, some_of

_NAME_HEADERS = {"clone": (*headers.CLONE, "sample", *headers.SAMPLE, *headers.ROW_NAME)}


def read_clone_values(path: str) -> pd.DataFrame:
    """A float column for each numeric column of the file, indexed by clone, with NaN for missing.

    The clone is in the column of that name (or accession, taxa and the like), or else in the first.
    Columns of text are left out. Where one of TASSEL's files has a row for each level of a factor, a
    clone gets the mean of its rows. ``attrs["notes"]`` lists all of this, for the caller to report.
    """
    table = read_table(path, synonyms=_NAME_HEADERS)
    position = _name_position(table)
    clones = table.names(position, required=True)
    others = [header for header in table.columns if header != table.headers[position]]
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
        {header: table.numbers(header) for header in numeric}, index=pd.Index(clones, name="clone")
    )
    values = _one_row_a_clone(values, table, position, factors)
    values.attrs["notes"] = table.notes
    return values


def _name_position(table: TextTable) -> int:
    header = table.find("clone")
    if header is not None:
        return table.headers.index(header)
    counted = [str(row + 1) for row in range(len(table))]
    # R's write.csv puts row numbers first, under no header.
    position = int(not table.headers[0] and len(table.headers) > 2 and list(table.text(0)) == counted)
    if table.headers[position] and table.is_numeric(position):
        raise InputError(
            f"{table.path}: no column is named 'clone', and the first, {table.headers[position]!r}, holds "
            "numbers. Put 'clone' above the clones' names."
        )
    return position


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
