"""A genotype table's header, and which of its columns hold genotypes."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from ceara.formats.genotypes import grid
from ceara.formats.genotypes import table_headings as headings
from ceara.formats.genotypes.marker_names import is_usual, locate_marker
from ceara.formats.genotypes.table_cells import NUMBER, Coding, coding_of, is_call
from ceara.formats.genotypes.table_headings import role_of
from ceara.formats.tables.cells import are_row_numbers, column_key
from ceara.genome.limits import MAX_SAMPLES

KASP_CORNER = re.compile(rb"DNA\s*[\\/]+\s*Assay", re.IGNORECASE)
_CEL = re.compile(r"\.CEL(_call(_code)?)?$", re.IGNORECASE)
_CEL_MEASURE = re.compile(r"\.CEL_(?!call)", re.IGNORECASE)
_SAMPLED_ROWS, _SAMPLED_COLUMNS, _HEADER_AMONG = 50, 200, 30
_NEVER_A_SAMPLE = re.compile(r"(?i:.*allele.*|strand|counted|major|minor)|cM|\(C\)M")
_MAY_NAME_SAMPLES = ("ref", "alt", "name", "sample", "marker", "pedigree")


def header_index(lines: list[bytes]) -> int | None:
    """The first line that is as full as the rows below it, but for a corner cell. Title rows are not."""
    used = [at for at, line in enumerate(lines) if not grid.is_blank(line) and not grid.is_comment(line)]
    if (kasp := next((at for at in used[:-1] if KASP_CORNER.search(lines[at][:200])), None)) is not None:
        return kasp
    if len(used := used[:_HEADER_AMONG]) < 2:
        return None
    # A footnote has fewer separators than a row.
    row = max((lines[at][:4096] for at in used[:-6:-1]), key=lambda line: sum(map(line.count, b"\t,;")))
    separator = grid.separator_of(row)
    fullest = max(sum(map(bool, grid.split_fields(lines[at], separator))) for at in used[-5:])
    titles = []
    for at, following in zip(used, used[1:], strict=False):
        names = grid.split_fields(lines[at], separator)
        named = sum(map(bool, names))
        if named > 1 and role_of(names[0]):
            return at
        if named >= fullest - 1:
            below = set(grid.split_fields(lines[following], separator)[1:])
            if named > 1 and not names[0] or any(map(_is_value, below)):
                return at
            titles.append(at)
    return next(iter(titles), None)


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or any(is_call(cell, coding) for coding in Coding)


@dataclass(frozen=True)
class TableTop:
    """A table's header, on line ``index`` from 0, and its first rows."""

    index: int
    separator: str
    names: list[str]
    rows: list[list[str]]
    axiom: bool
    known_coding: Coding | None = None

    @classmethod
    def of(
        cls, lines: list[bytes], index: int, separator: str | None = None, row_names: bool = True
    ) -> TableTop:
        body = [line for line in lines[index + 1 :] if not grid.is_blank(line) and not grid.is_comment(line)]
        separator = separator or grid.separator_of(body[0][:4096])
        names = grid.split_fields(lines[index], separator)
        rows = [grid.split_fields(line, separator) for line in body[:_SAMPLED_ROWS] if line != lines[index]]
        if row_names and rows and len(rows[0]) == len(names) + 1:
            first = role_of(names[0])
            if (rows[0][-1] or not first) and not (first and locate_marker(rows[0][0])):
                names.insert(0, "")  # R writes no heading over its row names.
        while len(names) > 1 and not names[-1]:
            names.pop()
        axiom = (
            any(line.lstrip(b'"').startswith(b"#%") for line in lines[:index])
            or "probesetid" in map(column_key, names[:2])
            or any(map(_CEL.search, names[:_SAMPLED_COLUMNS]))
        )
        plain = [row for row in rows if not _is_about_others(row)] or rows
        return cls(index, separator, names, plain, axiom)

    def cells(self, at: int) -> list[str]:
        return [row[at] if at < len(row) else "" for row in self.rows]

    @cached_property
    def _plain_columns(self) -> list[list[str]]:
        """Some columns whose headings say nothing, spread over the table."""
        step = max(len(self.names) // _SAMPLED_COLUMNS, 1)
        spread = [(at, self.names[at]) for at in range(1, len(self.names), step)]
        return [
            self.cells(at) for at, name in spread if not role_of(name) and not headings.names_statistic(name)
        ]

    @cached_property
    def coding(self) -> Coding:
        cells = (cell for column in self._plain_columns for cell in column)
        return self.known_coding or coding_of(Counter(cells), self.axiom)

    @cached_property
    def _peers(self) -> list[list[str]]:
        return [cells for cells in self._plain_columns if headings.holds_calls(cells, self.coding)]

    @property
    def is_mostly_calls(self) -> bool:
        """Whether this looks like genotypes, and not like plots or results with a few small numbers."""
        filled = sum(
            any(is_call(cell, self.coding) is not None for cell in cells) for cells in self._plain_columns
        )
        return 2 * len(self._peers) > filled

    def genotype_columns(self, fixed: int = 1) -> list[int]:
        """The columns after the first ``fixed`` that hold genotypes, or calls so faulty that they are refused."""
        first, last = fixed, len(self.names)
        if last - first > MAX_SAMPLES:  # Refused with the layout, so not worth sorting out.
            return list(range(first, last))
        if self.axiom and (arrays := [at for at, name in enumerate(self.names) if at and _CEL.search(name)]):
            first, last = arrays[0], arrays[-1] + 1
        while first < last and self._is_other(first, leading=True, at_edge=True):
            first += 1
        while first < last and self._is_other(last - 1, leading=False, at_edge=True):
            last -= 1
        return [
            at
            for at in range(first, last)
            if self.names[at][-2:].isdigit() or not self._is_other(at, leading=False, at_edge=False)
        ]

    def _is_other(self, at: int, leading: bool, at_edge: bool) -> bool:
        """Unknown headings count only at the table's edges, so a sample with faulty calls is refused."""
        name, coding = self.names[at], self.coding
        if leading and headings.numbers_rows(name, self.cells(at)):
            return True
        if role := role_of(name):
            cells = self.cells(at)
            if not headings.holds_calls(cells, coding):
                return True
            if role in ("ref", "alt") and coding is Coding.BASES:
                return all(len(cell) < 2 for cell in cells)
            if role in _MAY_NAME_SAMPLES:
                return leading and self.is_plink
            if role == "chrom":
                return leading or "pos" in map(role_of, self.names)
            return leading or _NEVER_A_SAMPLE.fullmatch(name) is not None
        if headings.names_statistic(name):
            return headings.is_statistic(name, self.cells(at), self._peers, coding)
        if _CEL_MEASURE.search(name) or name and headings.is_control(name, self.cells(at), coding):
            return True
        if not at_edge or is_usual(name):
            return False
        cells = self.cells(at)
        return headings.is_annotation(cells, [peer for peer in self._peers if peer != cells], coding)

    @cached_property
    def is_plink(self) -> bool:
        """Whether the header starts as that of PLINK's .raw."""
        keys = set(map(column_key, self.names[:8]))
        return "iid" in keys and bool(keys & {"fid", "pat", "phenotype"})

    def name_column(self, leading: int) -> int:
        """The column that names the rows. Row numbers do only where nothing else does."""
        roles = [role_of(name) for name in self.names[:leading]]
        if self.is_plink:
            return list(map(column_key, self.names[:8])).index("iid")

        def rank(at: int) -> tuple[bool, int, int]:
            cells = self.cells(at)
            numbered = all(map(str.isdigit, cells))
            if roles[at] in ("marker", "sample", "name"):
                counts_rows = roles[at] == "name" and are_row_numbers(cells)
                return counts_rows, ("marker", "sample", "name").index(roles[at] or ""), at
            distinct = at == 0 or 2 * len(set(cells)) > len(cells) and not re.fullmatch(r"[\d.,-]*", cells[0])
            usable = roles[at] is None and distinct and not (at and headings.names_statistic(self.names[at]))
            return numbered or not usable, 3 if usable else 4, at

        return min(range(leading), key=rank)


def _is_about_others(row: list[str]) -> bool:
    """Whether a row is a footnote or a statistic, and so says nothing of what its columns hold."""
    label = next((cell for cell in row[:3] if cell and not cell.isdigit()), "")
    return headings.names_statistic(label) or role_of(label) in ("chrom", "pos") or not any(row[1:])
