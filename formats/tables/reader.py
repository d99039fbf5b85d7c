"""``read_table``: any user's table as text cells, with the line that each row came from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from ceara.formats.tables.body import body_rows, gather, regular_body
from ceara.formats.tables.cells import column_key
from ceara.formats.tables.header import (
    HEAD_ROWS,
    Header,
    Wanted,
    choose_separator,
    find_header,
    head_of,
    tassel_header,
)
from ceara.formats.tables.table import TextTable
from ceara.formats.tables.text import WHITESPACE, Row, decode_text, read_bytes, split_rows
from ceara.formats.tables.workbook import is_workbook, open_sheets
from ceara.genome.errors import InputError, some_of

MAX_COLUMNS = 100_000


def read_table(
    path: str,
    required: Sequence[str] = (),
    *,
    synonyms: Mapping[str, Sequence[str]] | None = None,
    headerless: Sequence[str] | Mapping[int, Sequence[str]] | None = None,
    sheet: str | None = None,
    allow_empty: bool = False,
    keep_summaries: bool = False,
) -> TextTable:
    """Read CSV, TSV, space-separated text or xlsx, compressed or not, however it was saved.

    ``required`` columns must be there; they also tell the header from title rows, and choose a
    workbook's sheet. ``synonyms`` gives other headers for required or optional columns, best first.
    Letter case, spaces and punctuation in headers do not count. ``headerless`` names the columns of a
    file in which no known header is found: one list, or a list for each number of columns. Totals and
    footnotes at the end are skipped, unless ``keep_summaries`` leaves them to the caller.

    Whatever was skipped or assumed is in the table's ``notes``, for the caller to report.
    """
    path = str(path)
    wanted = Wanted.of(required, synonyms or {})
    notes: list[str] = []
    data = read_bytes(path)
    text, separator = "", None
    if is_workbook(data):
        head, rows = _choose_sheet(data, path, wanted, sheet, notes)
    else:
        text = _without_wrapping(decode_text(data, path, notes))
        _refuse_other_kinds(text, path)
        separator, head = choose_separator(text, path, wanted)
        rows = split_rows(text, separator, path)
    del data
    header = find_header(head, wanted)
    if header is None:
        raise InputError(f"{path} is empty. Export it again.")
    last_line, names, kinds = tassel_header(head) or _column_names(header, head, headerless, separator, path)
    if not any(names):
        raise InputError(
            f"{path}, line {last_line}: no column has a name. Give each column its name in the header."
        )
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(names):,} columns; the limit for a table is {MAX_COLUMNS:,}.")
    above = [line for line, _ in head if line < last_line]
    if above and not kinds:
        notes.append(f"{path}: skipped {len(above)} title row(s) above the header on line {last_line}.")

    def table_of(lines: np.ndarray, columns: list[pa.ChunkedArray]) -> TextTable:
        return TextTable(path, names, columns, lines, synonyms or {}, kinds, notes, separator is None)

    # A missing column explains more than the ragged rows that come with it.
    table_of(*gather(iter(()), len(names))).require(required)
    regular = regular_body(text, last_line, names, separator) if separator else None
    body = body_rows(
        (row for row in rows if row[0] > last_line), names, separator, path, notes, keep_summaries
    )
    table = table_of(*(regular or gather(body, len(names))))
    if not len(table) and not allow_empty:
        raise InputError(f"{path} has a header but no rows.")
    return table


def _without_wrapping(text: str) -> str:
    """Blank Excel's ``sep=;`` line and the code fence of a pasted table, keeping the line numbers."""
    wrapping = re.match(r'"?sep=."?[ ,;\t]*(?=\n)|```\w*(?=\n)', text, flags=re.IGNORECASE)
    if wrapping is None:
        return text
    return text[wrapping.end() :].rstrip("\n").removesuffix("```") + "\n"


def _refuse_other_kinds(text: str, path: str) -> None:
    start = text[:200].lstrip().casefold()
    if start.startswith(("<!doctype", "<html", "<?xml")):
        raise InputError(f"{path} is a web page or XML, not a table. Did the download ask for a login?")
    if start.startswith("version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the table. Run 'git lfs pull'.")


def _choose_sheet(
    data: bytes, path: str, wanted: Wanted, sheet: str | None, notes: list[str]
) -> tuple[list[Row], Iterator[Row]]:
    sheets = open_sheets(data, path)
    if sheet is not None:
        named = {name: rows for name, rows in sheets.items() if column_key(name) == column_key(sheet)}
        if not named:
            raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {some_of(sheets, 12)}.")
        sheets = {sheet: named[sheet]} if sheet in named else named
    heads = {name: head_of(list(islice(rows(), HEAD_ROWS))) for name, rows in sheets.items()}
    headers = {name: header for name, head in heads.items() if (header := find_header(head, wanted))}
    if not headers:
        return [], iter(())
    best = max(header.rank(wanted) for header in headers.values())
    fitting = [name for name, header in headers.items() if header.rank(wanted) == best]
    if not any(best):  # With no header to go by, a table is longer than a cover sheet.
        fitting = [name for name in fitting if headers[name].regularity and len(heads[name]) > 1] or fitting
    if len(fitting) > 1 and best[0] == len(wanted.required):
        raise InputError(
            f"{path}: the sheets {some_of(map(repr, fitting))} could each be the table. Put the rows on "
            "one sheet, or save each sheet as a file. For plots, plots.sheet names the one to read."
        )
    if len(headers) > 1:
        others = some_of(repr(name) for name in headers if name != fitting[0])
        notes.append(f"{path}: read the sheet {fitting[0]!r}, and not {others}.")
    return heads[fitting[0]], sheets[fitting[0]]()


def _column_names(
    header: Header,
    head: list[Row],
    headerless: Sequence[str] | Mapping[int, Sequence[str]] | None,
    separator: str | None,
    path: str,
) -> tuple[int, list[str], dict[str, str]]:
    if headerless and not header.known:
        width = max(index for _, cells in head for index, cell in enumerate(cells) if cell) + 1
        layouts = headerless if isinstance(headerless, Mapping) else {width: headerless}
        if width in layouts:
            names = list(layouts[width][:width])
            # No row is skipped: without a header, nothing tells a title from a faulty first row.
            return 0, names + [""] * (width - len(names)), {}
    below = [cells for line, cells in head if line > header.line]
    # R's write.table gives row names no header. With commas, the same shape is a bare decimal comma.
    row_names = (
        separator in ("\t", ";", WHITESPACE)
        and all(len(cells) == len(header.cells) + 1 for cells in below)
        and any(cells[-1] for cells in below)
        and len({cells[0] for cells in below}) == len(below)
    )
    return header.line, [""] * row_names + header.cells, {}
