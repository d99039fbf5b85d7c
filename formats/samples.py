"""The sample sheet: which clone, population and role each DNA sample has."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.formats import headers
from ceara.formats.tables import TextTable, column_key, read_table
from ceara.formats.tables.cells import lookalikes

ROLES = ("donor", "recipient", "exclude")
COLUMNS = ("sample", "clone", "population", "role")
HEADERS = {
    "sample": (*headers.SAMPLE, *headers.ROW_NAME),
    "clone": headers.CLONE,
    "population": ("pop", "population name", "subpopulation"),
    "role": ("roles",),
}
_ROLE_SPELLINGS = {role + ending: role for role in ROLES for ending in ("", "s")} | {"excluded": "exclude"}


def read_samples(path: str) -> pd.DataFrame:
    """One row a sample: sample, clone, population, role, then the file's other columns as they are headed.

    Every value is text, or None where it is missing. ``attrs["notes"]`` is for the caller to report.
    """
    table = read_table(path, ["sample"], synonyms=HEADERS)
    sheet = pd.DataFrame({column: _optional(table, column) for column in COLUMNS}, dtype=object)
    sheet["sample"] = table.text("sample")  # A sample may be called NA: genotype files know no missing names.
    if (blank := sheet["sample"] == "").any():
        raise table.error(
            int(blank.argmax()), "sample", "the sample has no name. Fill it in, or delete the row."
        )
    sheet["role"] = _roles(table, sheet["role"])
    taken = {table.find(column) for column in COLUMNS}
    others = [header for header in table.columns if header not in taken]
    for header in others:
        sheet[header] = table.names(header)
        _note_misplaced_roles(table, header)
    table.notes += [f"{path}: {note}" for note in lookalikes(sheet["population"].dropna(), "population")]
    again = table.repeats(sheet, "sample", COLUMNS[1:], "with another clone, population or role. Keep one.")
    sheet = sheet[~again].reset_index(drop=True)
    sheet.attrs["notes"] = table.notes
    return sheet


def _optional(table: TextTable, column: str) -> np.ndarray:
    return table.names(column) if column in table else np.full(len(table), None, dtype=object)


def _roles(table: TextTable, written: pd.Series) -> pd.Series:
    keys = {role: column_key(role) for role in written.dropna().unique()}
    for role, key in keys.items():
        if key not in _ROLE_SPELLINGS and key != "none":
            row = int((written == role).argmax())
            raise table.error(row, "role", f"{role!r} is no role. Use {', '.join(ROLES)}, or leave it empty.")
    return pd.Series([_ROLE_SPELLINGS.get(keys.get(role, "")) for role in written], dtype=object)


def _note_misplaced_roles(table: TextTable, header: str) -> None:
    values = {value.casefold() for value in table.names(header) if value}
    if "role" not in table and values and values <= set(_ROLE_SPELLINGS):
        table.notes.append(
            f"{table.path}: {header!r} looks like the roles, but only a column 'role' is used."
        )
