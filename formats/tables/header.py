"""Finding a table's header among title rows, and the separator that goes with it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from ceara.formats.tables.cells import clean_text, column_key, parse_number
from ceara.formats.tables.text import WHITESPACE, Row, split_rows

HEAD_ROWS = 200
_HEAD_CHARACTERS = 1 << 19
_SEPARATORS = ("\t", ";", ",", "|")


@dataclass(frozen=True)
class Wanted:
    """The columns that a caller knows, each with the keys of its spellings."""

    required: tuple[str, ...]
    keys: Mapping[str, frozenset[str]]

    @classmethod
    def of(cls, required: Sequence[str], synonyms: Mapping[str, Sequence[str]]) -> Wanted:
        names = dict.fromkeys([*required, *synonyms])
        keys = {name: frozenset(map(column_key, (name, *synonyms.get(name, ())))) - {""} for name in names}
        return cls(tuple(required), keys)

    def found_in(self, cells: Sequence[str]) -> set[str]:
        present = {column_key(cell) for cell in cells if cell}
        return {name for name, keys in self.keys.items() if keys & present}


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    known: frozenset[str]  # The wanted columns that it has.
    regularity: float  # The share of rows, from it down, that have its width.

    def rank(self, wanted: Wanted) -> tuple[int, int]:
        return len(self.known.intersection(wanted.required)), len(self.known)


def head_of(rows: Sequence[Row]) -> list[Row]:
    cleaned = ((line, [clean_text(cell) for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in cleaned if any(cells)]


def find_header(head: list[Row], wanted: Wanted) -> Header | None:
    """The row with most wanted names or, failing any, the first that spans the table."""
    if not head:
        return None
    found = [wanted.found_in(cells) if wanted.keys else set() for _, cells in head]
    ranks = [(len(names.intersection(wanted.required)), len(names)) for names in found]
    spanning = _first_spanning_row(head)
    index = ranks.index(max(ranks))
    # One optional name further down is more likely a value than a header.
    if ranks[index] == ranks[spanning] or (ranks[index] <= (0, 1) and _has_numbers(head[index][1])):
        index = spanning
    line, cells = head[index]
    widths = Counter(len(row) for _, row in head[index:])
    alike = max(widths[len(cells)], 1 + widths[len(cells) + 1], 1 + widths[len(cells) - 1] * (not cells[-1]))
    # A wrong separator can look regular too, but only from below the true header.
    regularity = alike / (len(head) - index) * (0.8 if index else 1.0) if len(cells) > 1 else 0.0
    return Header(line, cells, frozenset(found[index]), regularity)


def _has_numbers(cells: list[str]) -> bool:
    return any(parse_number(cell, ".") is not None for cell in cells)


def _first_spanning_row(head: list[Row]) -> int:
    """Titles fill a cell or two; a header names nearly every column that most rows fill."""
    rows = [[] if re.match("#[# ]|```", cells[0]) else cells for _, cells in head]
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = sorted(filled)[len(filled) * 3 // 4]
    for index, (cells, count) in enumerate(zip(rows, filled, strict=True)):
        # R leaves the column of row names without a header.
        lacks_corner = count == usual - 1 and bool(cells) and (not cells[0] or (count > 1 and all(cells)))
        below = rows[index + 1] if index + 1 < len(rows) else []
        if count >= usual or (lacks_corner and _has_numbers(below)):
            return index
    return 0


def choose_separator(text: str, path: str, wanted: Wanted) -> tuple[str, list[Row]]:
    """The separator under which the wanted columns appear and rows are most regular, and the first rows."""
    start = text[: text.find("\n", _HEAD_CHARACTERS) + 1 or len(text)]

    def trial(separator: str) -> tuple[tuple[int, int, float], str, list[Row]]:
        head = head_of(list(islice(split_rows(start, separator, path, forgiving=True), HEAD_ROWS)))
        header = find_header(head, wanted)
        return ((*header.rank(wanted), round(header.regularity, 1)) if header else (0, 0, 0)), separator, head

    present = [separator for separator in _SEPARATORS if separator in start]
    # A tab also stands for "no separator", as in a list of names.
    score, separator, head = max(map(trial, dict.fromkeys(["\t", *present])), key=lambda tried: tried[0])
    if score[2] < 0.7 or not score[0]:
        # Names may hold spaces, so spaces separate only where nothing else does.
        spaced, _, spaced_head = trial(WHITESPACE)
        if spaced[0] > score[0] or (spaced[2] > score[2] + 0.5 and spaced[:2] >= score[:2] and not score[0]):
            return WHITESPACE, spaced_head
    return separator, head


def tassel_header(head: list[Row]) -> tuple[int, list[str], dict[str, str]] | None:
    """For TASSEL's trait and covariate files: the header's last line, its names, and each column's kind."""
    tags: dict[str, list[str]] = {}
    for index, (line, cells) in enumerate(head):
        tag = next((cell.casefold() for cell in cells if re.fullmatch("<[A-Za-z =]+>", cell)), "")
        if tag == "<phenotype>" and index + 2 < len(head):
            (_, kinds), (line, names) = head[index + 1], head[index + 2]
            pairs = [(name, kind.casefold()) for name, kind in zip(names, kinds, strict=False)]
            pairs = [("Taxa" if kind == "taxa" else name, kind) for name, kind in pairs]
            return line, [name for name, _ in pairs], dict(pairs)
        if tag and tag != "<na>":
            tags[tag], last = ["Taxa" if cell.casefold() == tag else cell for cell in cells], line
        elif "<trait>" in tags:
            break
    if "<trait>" not in tags:
        return None
    default = "covariate" if "<covariate>" in tags else "factor" if "<factor>" in tags else "data"
    uses = dict(zip(tags["<trait>"], tags.get("<use>", []), strict=False))
    column_kinds = {name: uses.get(name, default).casefold() for name in tags["<trait>"] if name}
    return last, tags["<trait>"], {**column_kinds, "Taxa": "taxa"}
