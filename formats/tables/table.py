"""``TextTable``: cells as text until a caller asks for numbers, and errors that name the cell."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ceara.formats.tables.cells import (
    ALWAYS_MISSING,
    MISSING_NAMES,
    TRUTH_VALUES,
    clean_text,
    column_key,
    decimal_mark,
    is_missing_number,
    looks_numeric,
    missing_codes,
    parse_number,
    plain_digits,
    plain_label,
    plain_numbers,
)
from ceara.genome.errors import InputError, some_of

_CLEAN = r"^[!-<>-~]+( [!-~]+)*$"  # Cells that clean_text would leave as they are.
_TIMESTAMP = re.compile(r", ?\d{4}-\d\d-\d\d[ T]\d\d:\d\d[^|]*")


@dataclass(eq=False)
class TextTable:
    """A user's table. Columns are asked for by name or synonym, in any letter case.

    ``lines`` is each row's line in the file (its row, in a workbook). ``kinds`` is TASSEL's kind for
    each column (taxa, data, covariate, factor), and empty for other files. ``notes`` says what was
    skipped or assumed; reading numbers can add to it.
    """

    path: str
    headers: list[str]
    cells: list[pa.ChunkedArray]
    lines: np.ndarray
    synonyms: Mapping[str, Sequence[str]]
    kinds: Mapping[str, str]
    notes: list[str]
    from_workbook: bool = False
    also_missing: frozenset[str] = frozenset()  # The user's own codes for a missing number, in lower case.

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return self.find(column) is not None

    @property
    def columns(self) -> list[str]:
        """The headers as written, without the empty ones."""
        return list(dict.fromkeys(header for header in self.headers if header))

    def find(self, column: str) -> str | None:
        """The header that stands for ``column``, or None. Two equally good headers are an error."""
        for name in (column, *self.synonyms.get(column, ())):
            name = clean_text(name)
            if name and name in self.headers:
                return name
            loose = self._by_key.get(column_key(name), [])
            matches = [header for header in loose if header.casefold() == name.casefold()] or loose
            if len(matches) > 1:
                raise InputError(
                    f"{self.path}: the columns {some_of(map(repr, matches))} could each be {column!r}. "
                    "Rename all but one."
                )
            if matches:
                return matches[0]
        return None

    def require(self, columns: Sequence[str]) -> None:
        absent = [column for column in columns if column not in self]
        if absent:
            spellings = self.synonyms.get(absent[0], ())
            also = f" (also accepted for {absent[0]!r}: {some_of(spellings, 6)})" if spellings else ""
            near = difflib.get_close_matches(absent[0], self.columns[:2000], n=1)
            raise InputError(
                f"{self.path} has no column {some_of(map(repr, absent))}{also}. "
                f"Its columns are {some_of((repr(header[:60]) for header in self.columns), 15)}."
                + (f" Is {near[0]!r} meant?" if near else "")
            )

    def error(self, row: int, column: str | int | None, problem: str) -> InputError:
        """An error to raise, which names the file, the line of a row (from 0) and the column."""
        place = f"{self.path}, {'row' if self.from_workbook else 'line'} {self.lines[row]}"
        if column is not None:
            index = self._index(column)
            place += f", column {self.headers[index] or index + 1!r}"
        return InputError(f"{place}: {problem}")

    def repeats(self, rows: pd.DataFrame, key: str, compared: Sequence[str], clash: str) -> np.ndarray:
        """Return which of ``rows``, made from this table, repeat a ``key``, and note them.

        One that differs in the ``compared`` columns is an error, which ends in ``clash``.
        """
        again = rows.duplicated(key).to_numpy()
        if (differs := again & ~rows.duplicated([key, *compared]).to_numpy()).any():
            row = int(differs.argmax())
            name = rows[key][row]
            first = self.lines[int((rows[key] == name).argmax())]
            raise self.error(row, key, f"{name!r} is also on line {first}, {clash}")
        if again.any():
            self.notes.append(f"{self.path}: {again.sum():,} row(s) repeat a {key}, and count once.")
        return again

    def text(self, column: str | int) -> np.ndarray:
        """The cells as ``str`` without stray spaces; an empty cell is ``""``. An int is a position."""
        values, codes = self._distinct(column)
        return np.array(values, dtype=object)[codes]

    def names(self, column: str | int, *, required: bool = False) -> np.ndarray:
        """Return the cells as ``str``, with None for a missing name (empty, NA, ``.``), which ``required`` refuses."""
        return self._spelled(column, str, required)

    def labels(self, column: str | int, *, required: bool = False) -> np.ndarray:
        """Return the ``names`` of chromosomes, replicates and the like, where ``1.0`` is ``1``."""
        return self._spelled(column, plain_label, required)

    def numbers(self, column: str | int, *, required: bool = False, repeated: bool = False) -> np.ndarray:
        """The cells as float64, with NaN for the usual spellings of missing and for -999 and -9999.

        The decimal mark is the one that the column proves or, failing that, the table. A value that
        could be read in two ways is refused. With ``repeated``, a cell may hold several measurements
        separated by ``|``, each perhaps with Breedbase's timestamp, and gives their mean; and a code such
        as -9 is missing if the other measurements rule it out. A column of TRUE and FALSE, or of yes and no,
        is read as 1 and 0.
        """
        numbers = self._parse(column, repeated=repeated, whole=False)
        if required:
            self._refuse_missing(np.isnan(numbers), column)
        return numbers

    def integers(self, column: str | int) -> np.ndarray:
        """The cells as int64, none missing. ``12.0``, ``1e+05`` and ``1,200,000`` are whole numbers."""
        numbers = self._parse(column, repeated=False, whole=True)
        self._refuse_missing(np.isnan(numbers), column)
        broken = np.flatnonzero((numbers != np.round(numbers)) | (np.abs(numbers) > 2**53))
        if len(broken):
            raise self.error(broken[0], column, f"{self.text(column)[broken[0]]!r} is not a whole number.")
        return numbers.astype(np.int64)

    def is_numeric(self, column: str | int) -> bool:
        """Whether most of the column's filled cells are numbers, so that the others are mistakes."""
        values, codes = self._distinct(column)
        counts = np.bincount(codes, minlength=len(values))
        balance = 0
        for value, count in zip(map(plain_digits, values), counts, strict=True):
            if not is_missing_number(value):
                balance += count if looks_numeric(value) else -count
        return balance >= 0

    def take(self, rows: np.ndarray) -> TextTable:
        """The rows that a mask or an index selects. They share this table's notes."""
        chosen = np.arange(len(self))[rows]
        return replace(self, cells=[column.take(chosen) for column in self.cells], lines=self.lines[chosen])

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every named column as text, under its header as written."""
        return pd.DataFrame({header: self.text(header) for header in self.columns}, dtype=object)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        headers: dict[str, list[str]] = {}
        for header in self.columns:
            headers.setdefault(column_key(header) or header, []).append(header)
        return headers

    def _index(self, column: str | int) -> int:
        if isinstance(column, int):
            return column
        self.require([column])
        header = self.find(column)
        first, *others = (index for index, name in enumerate(self.headers) if name == header)
        for other in others:
            if not self.cells[other].equals(self.cells[first]):
                raise InputError(
                    f"{self.path}: columns {first + 1} and {other + 1} are both named {header!r}, "
                    "and their values differ. Rename or delete one."
                )
        return first

    def _distinct(self, column: str | int) -> tuple[list[str], np.ndarray]:
        """The column's different cells, cleaned, in order of appearance, and each row's index into them."""
        encoded = self.cells[self._index(column)].combine_chunks().dictionary_encode()
        values = encoded.dictionary.to_numpy(zero_copy_only=False)
        unclean = ~pc.match_substring_regex(encoded.dictionary, _CLEAN).to_numpy(zero_copy_only=False)
        values[unclean] = [clean_text(cell) for cell in values[unclean]]
        return values.tolist(), encoded.indices.to_numpy()

    def _spelled(self, column: str | int, spell: Callable[[str], str], required: bool) -> np.ndarray:
        values, codes = self._distinct(column)
        names = np.array([None if value in MISSING_NAMES else spell(value) for value in values], object)[
            codes
        ]
        if required:
            self._refuse_missing(pd.isna(names), column)
        return names

    def _is_missing(self, cell: str) -> bool:
        return is_missing_number(cell) or cell.casefold() in self.also_missing

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _refuse_missing(self, missing: np.ndarray, column: str | int) -> None:
        if missing.any():
            more = f" (and in {missing.sum() - 1:,} more rows)" if missing.sum() > 1 else ""
            raise self.error(int(missing.argmax()), column, f"the value is missing{more}. Fill it in.")

    def _parse(self, column: str | int, *, repeated: bool, whole: bool) -> np.ndarray:
        cells = self.cells[self._index(column)]
        if not self.also_missing and (plain := plain_numbers(cells, whole)) is not None:
            known = plain[~np.isnan(plain)]
            is_coded = np.isin(known, ALWAYS_MISSING).any() and not whole
            if np.isfinite(known).all() and not is_coded and not (repeated and missing_codes(known)):
                return plain
        header = self.headers[self._index(column)]
        values, codes = self._distinct(column)
        split = [_TIMESTAMP.sub("", value).split("|") if repeated else [value] for value in values]
        parts = [[plain_digits(part.strip()) for part in cell] for cell in split]
        parts = [[part for part in cell if not self._is_missing(part)] for cell in parts]
        words = {part.casefold() for cell in parts for part in cell} - {"0", "1"}
        if words and not whole and words <= TRUTH_VALUES.keys():
            parts = [[TRUTH_VALUES.get(part.casefold(), part) for part in cell] for cell in parts]
            read_as = ", ".join(f"{word} as {TRUTH_VALUES[word]}" for word in sorted(words))
            self._note(f"{self.path}: {header!r} is a yes-or-no trait; read {read_as}.")
        mark = self._decimal_mark([part for cell in parts for part in cell], whole)
        own_codes = {parse_number(code, ".") for code in self.also_missing}
        numbers, (kept, coded) = np.full(len(values), np.nan), np.zeros((2, len(values)), dtype=int)
        measured = []
        for index, cell in enumerate(parts):
            read = [_number(part, mark) for part in cell]
            if None in read:
                problem = _why_no_number(cell[read.index(None)], mark)
                raise self.error(int(np.argmax(codes == index)), column, problem)
            measured.append([number for number in read if number is not None and number not in own_codes])
        absent, seen = [] if whole else [*ALWAYS_MISSING], set()
        if repeated:
            times = np.repeat(np.bincount(codes, minlength=len(values)), list(map(len, measured)))
            absent += missing_codes(np.repeat([number for cell in measured for number in cell], times))
        for index, found in enumerate(measured):
            if usual := [number for number in found if number in absent]:
                coded[index] = len(usual)
                seen.update(usual)
            if found := [number for number in found if number not in absent]:
                numbers[index], kept[index] = sum(found) / len(found), len(found)
        if several := (kept[codes] > 1).sum():
            self._note(
                f"{self.path}: {several:,} cell(s) of {header!r} hold several values; took their mean."
            )
        if coded.any() and not self.kinds:
            listed = " or ".join(f"{code:g}" for code in sorted(seen))
            self._note(
                f"{self.path}: {coded[codes].sum():,} value(s) of {listed} in {header!r} are taken as missing."
            )
        return numbers[codes]

    def _decimal_mark(self, cells: list[str], whole: bool) -> str | None:
        """The column's decimal mark; None if it has cells such as 1,234 and nothing settles them."""
        proofs = [decimal_mark(cell) for cell in cells if "," in cell or "." in cell]
        if any(proofs):
            return "." if proofs.count(".") >= proofs.count(",") else ","
        commas = any("," in cell for cell in cells)
        points = [cell for cell in cells if "." in cell]
        if commas and points:
            return None
        if whole and proofs:
            return "," if self._table_marks == {","} else "."
        if commas:
            return next(iter(self._table_marks)) if len(self._table_marks) == 1 else None
        if not points or self.from_workbook:
            return "."
        in_doubt = self._table_marks == {","} or (not self._table_marks and _dwarfed(points, cells))
        return None if in_doubt else "."

    @cached_property
    def _table_marks(self) -> set[str]:
        """The decimal marks that the first rows prove, in columns that hold nothing but numbers."""
        marks: set[str | None] = set()
        for column in self.cells[:500]:
            cells = {plain_digits(clean_text(cell)) for cell in column[:500].to_pylist()}
            cells = {cell for cell in cells if not is_missing_number(cell)}
            if all(any(parse_number(cell, mark) is not None for mark in ".,") for cell in cells):
                marks.update(map(decimal_mark, cells))
        return {mark for mark in marks if mark}


def _dwarfed(points: list[str], cells: list[str]) -> bool:
    """Whether cells such as 1.250 would be far smaller, as decimals, than the column's whole numbers."""
    whole = [float(cell) for cell in cells if cell.isascii() and cell.isdecimal() and float(cell)]
    decimals = [parse_number(cell, ".") or 0.0 for cell in points]
    return bool(whole) and max(whole) > 10 * float(np.median(np.abs(decimals)))


def _number(cell: str, mark: str | None) -> float | None:
    if mark:
        return parse_number(cell, mark)
    readings = {parse_number(cell, mark) for mark in ".,"}
    return readings.pop() if len(readings) == 1 else None


def _why_no_number(cell: str, mark: str | None) -> str:
    shown = repr(cell[:60])
    if all(parse_number(cell, other) is None for other in ".,"):
        return f"{shown} is not a number. Correct it, or write NA if it is missing."
    if mark is None:
        small, large = sorted((parse_number(cell, other) or 0.0 for other in ".,"), key=abs)
        return (
            f"{shown} could have a decimal mark or a thousands separator, and so be {small:g} or {large:g}. "
            "Save the table with decimal points and without thousands separators."
        )
    used = "point" if mark == "." else "comma"
    return f"{shown} does not fit the decimal {used} of the column's other values. Use one decimal mark."
