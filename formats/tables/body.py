"""The rows below a table's header, as columns of text."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ceara.formats.tables.cells import clean_text, is_missing_number, looks_numeric
from ceara.formats.tables.summaries import is_footnote, is_prose, is_summary_label
from ceara.formats.tables.text import WHITESPACE, Row
from ceara.genome.errors import InputError, some_of

_WORTH_ARROW = 200_000  # Characters.
_CELLS_AT_ONCE = 100_000
_FOOTER_ROWS = 20
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average|overall)( ?\(.*\))?:?", flags=re.IGNORECASE)


def body_rows(
    rows: Iterator[Row],
    names: list[str],
    separator: str | None,
    path: str,
    notes: list[str],
    keep_summaries: bool,
) -> Iterator[Row]:
    """The rows of data, each as wide as the header."""
    width = len(names)
    named = max((index + 1 for index, name in enumerate(names) if name), default=width)
    skipped: dict[str, list[int]] = {}
    short: list[int] = []
    last: deque[Row] = deque()
    for line, cells in rows:
        first = cells[0].strip() if cells else ""
        if not first[:1].isalnum() and not clean_text("".join(cells)):
            continue
        if first.startswith(("#", "```")) and (named > 1 or first[1:2] in " `") and not any(cells[1:]):
            skipped.setdefault("a comment", []).append(line)
            continue
        if first == names[0] and [clean_text(cell) for cell in cells[:named]] == names[:named]:
            skipped.setdefault("the header again", []).append(line)
            continue
        if len(cells) != width:
            if len(cells) < named and separator is not None:
                short.append(line)
            cells = _fit(cells, width, named, separator, f"{path}, line {line}")
        last.append((line, cells))
        if len(last) > _FOOTER_ROWS:
            yield last.popleft()
    footer = _footer([cells for _, cells in last]) if named > 1 else 0
    rows_of_footer = [last.pop() for _ in range(footer)][::-1]
    short = [line for line in short if line not in dict(rows_of_footer)]
    if keep_summaries:
        last += rows_of_footer
    elif footer:
        skipped["totals or footnotes"] = [line for line, _ in rows_of_footer]
    if not footer and last and short == [last[-1][0]] and separator != "\t":
        raise InputError(
            f"{path}, line {short[0]}: the last row has fewer cells than the header. "
            "If the file was cut short, copy it again; if the row is a footnote, delete it."
        )
    yield from last
    notes.extend(f"{path}: skipped {what} on line {some_of(lines)}." for what, lines in skipped.items())
    if short:
        notes.append(
            f"{path}: {len(short):,} row(s) end early (line {some_of(short)}); their last cells are missing."
        )


def _footer(rows: list[list[str]]) -> int:
    """How many of a table's last rows are totals, other statistics or footnotes."""
    labels = []
    for cells in reversed(rows):
        label, *others = [cell for cell in map(clean_text, cells) if cell] or [""]
        is_statistic = is_summary_label(label) and others and all(map(_is_figure, others))
        if not (
            is_statistic
            or _TOTAL.fullmatch(label)
            or is_footnote(label)
            or (not others and _is_remark(label))
        ):
            break
        labels.append(label)
    # Alone, a short word such as Max is more likely a name.
    return 0 if len(labels) == 1 and len(labels[0]) <= 4 and not _TOTAL.fullmatch(labels[0]) else len(labels)


def _is_figure(cell: str) -> bool:
    return looks_numeric(cell) or is_missing_number(cell)


def _is_remark(text: str) -> bool:
    """A clone's name may have three words too, but seldom five."""
    return is_prose(text) and (" = " in text or len(text.split()) >= 5)


def _fit(cells: list[str], width: int, named: int, separator: str | None, place: str) -> list[str]:
    too_long = any(cell.strip() for cell in cells[width:])
    if (too_long and separator is not None) or (separator == WHITESPACE and len(cells) < named):
        mend = {
            WHITESPACE: "Spaces separate the cells: quote names that hold one, and write NA in empty cells.",
            ",": "Put quotes around any cell that holds a comma, such as a decimal comma.",
        }.get(separator or "", "Put quotes around any cell that holds the separator.")
        raise InputError(f"{place} has {len(cells)} cells, but the header has {named}. {mend}")
    return cells[:width] + [""] * (width - len(cells))


def gather(rows: Iterator[Row], width: int) -> tuple[np.ndarray, list[pa.ChunkedArray]]:
    """Columns in Arrow's memory, a piece at a time: Python strings would be ten times larger."""
    lines: list[int] = []
    pieces: list[list[pa.Array]] = [[] for _ in range(width)]
    while piece := list(islice(rows, max(_CELLS_AT_ONCE // width, 50))):
        lines.extend(line for line, _ in piece)
        for column, cells in zip(pieces, zip(*(cells for _, cells in piece), strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return np.array(lines, dtype=np.int64), [pa.chunked_array(column, pa.string()) for column in pieces]


def regular_body(
    text: str, header_line: int, names: list[str], separator: str
) -> tuple[np.ndarray, list[pa.ChunkedArray]] | None:
    """What ``gather`` gives for a long table in which every line is a whole row of data; else None."""
    if len(text) < _WORTH_ARROW or separator == WHITESPACE:
        return None
    *above, below = text.split("\n", header_line)
    if len(above) < header_line or any(line.count('"') % 2 for line in above):  # A header on several lines.
        return None
    body = below.rstrip("\n").encode() + b"\n"
    if (b' "' in body and re.search(re.escape(separator.encode()) + b' +"', body)) or body.count(b'"') % 2:
        return None
    numbers = [str(number) for number in range(len(names))]
    try:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=numbers, use_threads=False),
            csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    first = table.column(0)
    if (
        len(table) != body.count(b"\n")
        or not pc.all(pc.match_substring_regex(first, "^[[:alnum:]]")).as_py()
        or pc.any(pc.equal(pc.utf8_trim_whitespace(first), names[0])).as_py()
        or _footer(
            [[column[row].as_py() for column in table.columns] for row in range(-min(2, len(table)), 0)]
        )
        or any("\n" in column[-1].as_py() for column in table.columns)
    ):
        return None
    return np.arange(len(table)) + header_line + 1, table.columns
