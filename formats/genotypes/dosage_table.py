"""Tables of dosages from 0 to 2, with markers down the side or along the top."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from ceara.formats.genotypes import grid
from ceara.formats.genotypes.marker_names import is_usual, locate_marker
from ceara.formats.genotypes.source import Header, ReadOptions, RecordError, Tally
from ceara.formats.streams import Split
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_SAMPLES
from ceara.genome.records import make_records

MAX_TURNED_CELLS = 500_000_000  # A table with a row for each sample is turned in memory.
_ROUNDING = 0.05
_MISSING = grid.MISSING | {"-9", "-99", "-999", "./."}
_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_WORDS = {
    "marker": "marker markers markername markerid snp snps snpid snpname rs rsid locus variant",
    "name": "id name",
    "sample": "sample samples sampleid samplename fullsamplename clone taxa accession germplasmname iid gid",
    "chrom": "chrom chr chromosome",
    "pos": "pos position bp",
    "ref": "ref",
    "alt": "alt",
    "counted": "counted",
    "other": "cm alleles allele strand qual filter info fid pat mat sex phenotype",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}


def _role(name: str) -> str | None:
    return _ROLES.get(re.sub(r"[\s_.#()]", "", name.lower()))


def _dosage(cell: str) -> float:
    if cell.upper() in _MISSING:
        return math.nan
    if not _NUMBER.fullmatch(cell):
        raise ValueError("is not a dosage. Give a number from 0 to 2, or NA.")
    value = float(cell.replace(",", "."))
    if value < -_ROUNDING:
        raise ValueError("is below 0. If the table is coded -1, 0, 1, add 1; write NA for a missing call.")
    if value > 2 + _ROUNDING:
        raise ValueError("is above 2. Dosages must be diploid; write NA for a missing call.")
    return value


def _dosages(rows: grid.Rows, tally: Tally) -> np.ndarray:
    dosages = rows.decode(_dosage, np.float32)
    if outside := np.count_nonzero((dosages < 0) | (dosages > 2)):
        tally.notes["dosages just outside 0 to 2, moved to the bound"] += int(outside)
    return np.clip(dosages, 0, 2, out=dosages)


def _share(test: Callable[[str], object], names: Sequence[str]) -> float:
    return sum(bool(test(name)) for name in names) / max(len(names), 1)


def _header_index(lines: list[bytes]) -> int | None:
    """The first line that is as full as the rows below it, but for a corner cell. Title rows are not."""
    used = [at for at, line in enumerate(lines) if not grid.is_blank(line) and not line.startswith(b"##")][
        :12
    ]
    if len(used) < 2:
        return None
    separator = grid.separator_of(lines[used[-1]][:4096])
    fullest = max(sum(map(bool, grid.split_fields(lines[at], separator))) for at in used[-3:])
    for at in used[:-1]:
        names = grid.split_fields(lines[at], separator)
        named = sum(map(bool, names))
        if named >= fullest - 1 or named > 1 and _role(names[0]):
            return at
    return None


def find_table(path: str, lines: list[bytes]) -> tuple[grid.Layout, bool] | None:
    """A dosage table's layout, and whether its rows are samples. None if the lines are no such table."""
    if (index := _header_index(lines)) is None:
        return None
    body = [line for line in lines[index + 1 :] if not grid.is_blank(line) and not line.startswith(b"##")]
    separator = grid.separator_of(body[0][:4096])
    names = grid.split_fields(lines[index], separator)
    rows = [grid.split_fields(line, separator) for line in body[:50]]
    named_marker = _role(names[0]) and locate_marker(rows[0][0])
    if len(rows[0]) == len(names) + 1 and (rows[0][-1] or not _role(names[0])) and not named_marker:
        names.insert(0, "")  # R writes no heading over its row names.
    leading = 1
    while leading < len(names) and _role(names[leading]) and not _is_sample_column(names, rows, leading):
        leading += 1
    roles = {_role(name) for name in names[:leading]}
    at = _name_column(names[:leading])
    side = [row[at] for row in rows if len(row) > at]
    top = [name for name in names[leading : leading + 200] if name]
    if {"chrom", "pos"} <= roles:
        turned = False
    elif "marker" in roles:
        if not _share(locate_marker, side) and not _share(is_usual, top):
            raise InputError(
                f"{path}, line {index + 2}: the markers' names hold no position. "
                "Name them as S1_84637 or chr1:84637, or add chrom and pos columns before the samples."
            )
        turned = not _share(locate_marker, side)
    else:
        down, across = ((_share(is_usual, x) > 0.5, _share(locate_marker, x) > 0.5) for x in (side, top))
        if not down[1] and not across[1]:
            return None
        if down == across and "sample" not in roles:
            raise InputError(
                f"{path}, line {index + 1}: both the rows and the columns are named like markers. "
                "Head the first column Marker, or Sample if each row is a sample."
            )
        turned = across >= down
    if not turned and locate_marker(names[0]):
        raise InputError(f"{path}, line {index + 1}: the header is missing. Add a row of sample names.")
    if turned and is_usual(names[0]):
        raise InputError(f"{path}, line {index + 1}: the samples have no names. Add them as a first column.")
    return grid.Layout.of(path, lines[: index + 1], separator, names, leading), turned


def _is_sample_column(names: list[str], rows: list[list[str]], at: int) -> bool:
    """A sample may be called REF or ID."""
    cells = {row[at] for row in rows if len(row) > at}
    return _role(names[at]) in ("ref", "alt", "name") and cells <= {"0", "1", "2", "NA"}


def _name_column(leading: Sequence[str]) -> int:
    roles = [_role(name) for name in leading]
    return next((roles.index(role) for role in ("marker", "sample", "name") if role in roles), 0)


class DosageSource(grid.GridSource):
    """A row for each marker. Its place is in its name, or in chrom and pos columns.

    The counted allele stands as ALT. It has letters only if there are ref and alt columns.
    """

    format_name = "dosage table"

    def find_layout(self, lines: list[bytes]) -> grid.Layout:
        if (found := find_table(self.path, lines)) is None:
            raise InputError(f"{self.path} is no dosage table. Its markers must be named like S1_84637.")
        return found[0]

    @cached_property
    def _at(self) -> dict[str | None, int]:
        at = {_role(name): index for index, name in enumerate(self.layout.leading)}
        if "counted" in at and "alt" in at:  # PLINK's .traw calls the allele that it does not count ALT.
            at["ref"], at["alt"] = at["alt"], at["counted"]
        return at

    def _scale_warnings(self) -> tuple[str, ...]:
        rows = self.first_rows()
        values = {cell.replace(",", ".") for cell in rows.cells} - _MISSING if rows else set()
        if "0.5" in values and values <= {"0", "0.0", "0.5", "1", "1.0"}:
            return ("the first rows hold only 0, 0.5 and 1. If 0.5 is the heterozygote, double the table.",)
        return ()

    def header(self) -> Header:
        return Header(
            self.layout.columns,
            has_alleles={"ref", "alt"} <= set(self._at),
            warnings=self._scale_warnings(),
        )

    def read(self, split: Split, options: ReadOptions, tally: Tally) -> Iterator[pa.RecordBatch]:
        at, name_at = self._at, _name_column(self.layout.leading)
        for rows in grid.read_rows(split, self.layout, tally):
            named = _role(self.layout.leading[name_at]) not in ("chrom", "pos")
            names = [fields[name_at] if named else None for fields in rows.leading]
            if "chrom" in at and "pos" in at:
                places = [
                    grid.place(fields[at["chrom"]], fields[at["pos"]], line)
                    for fields, line in zip(rows.leading, rows.lines, strict=True)
                ]
            else:
                places = [locate_marker(name or "") for name in names]
            alleles = None
            if "ref" in at and "alt" in at:
                alleles = [(fields[at["ref"]].upper(), fields[at["alt"]].upper()) for fields in rows.leading]
                for (_, alt), line in zip(alleles, rows.lines, strict=True):
                    if "," in alt:
                        raise RecordError("the marker has several ALT alleles. Give each its own row.", line)
            yield from _records(names, places, alleles, _dosages(rows, tally), tally)


class TurnedDosageSource(DosageSource):
    """A row for each sample, as R's matrices and PLINK's .raw files have."""

    def splits(self, size: int) -> list[Split]:
        return [Split(self.path)]

    def _rows(self, tally: Tally) -> Iterator[grid.Rows]:
        count = 0
        for rows in grid.read_rows(Split(self.path), self.layout, tally):
            count += len(rows.lines)
            if count > MAX_SAMPLES or count * len(rows.columns) > MAX_TURNED_CELLS:
                raise RecordError(
                    f"a table with a row for each sample may have {MAX_SAMPLES:,} rows and "
                    f"{MAX_TURNED_CELLS:,} cells. Write it with a row for each marker.",
                    rows.lines[-1],
                )
            yield rows

    def header(self) -> Header:
        name_at, samples = _name_column(self.layout.leading), []
        try:
            for rows in self._rows(Tally()):
                for fields, line in zip(rows.leading, rows.lines, strict=True):
                    if not fields[name_at]:
                        raise RecordError("the sample has no name. Name it, or delete the row.", line)
                    samples.append(fields[name_at])
        except RecordError as error:
            raise InputError(f"{self.path}, {error}") from None
        if not samples:
            raise InputError(f"{self.path} has no samples below its header. Export it again.")
        return Header(tuple(samples), has_alleles=False, warnings=self._scale_warnings())

    def read(self, split: Split, options: ReadOptions, tally: Tally) -> Iterator[pa.RecordBatch]:
        pieces = [_dosages(rows, tally) for rows in self._rows(tally)]
        step = max(1, (1 << 20) // max(sum(map(len, pieces)), 1))
        for start in range(0, len(self.layout.columns) if pieces else 0, step):
            names = self.layout.columns[start : start + step]
            dosages = np.vstack([piece[:, start : start + step] for piece in pieces]).T
            yield from _records(names, [locate_marker(name) for name in names], None, dosages, tally)


def _records(
    names: Sequence[str | None],
    places: Sequence[tuple[str, int] | None],
    alleles: Sequence[tuple[str, str]] | None,
    dosages: np.ndarray,
    tally: Tally,
) -> Iterator[pa.RecordBatch]:
    tally.records += len(places)
    kept = [row for row, place in enumerate(places) if place]
    if len(kept) < len(places):
        tally.warnings[grid.UNPLACED] += len(places) - len(kept)
    if kept:
        chrom, pos = zip(*filter(None, places), strict=True)
        ref, alt = zip(*(alleles[row] if alleles else ("", "") for row in kept), strict=True)
        values = np.ascontiguousarray(dosages[kept])
        yield make_records(chrom, pos, ref, alt, dosages=values, marker=[names[row] or None for row in kept])
