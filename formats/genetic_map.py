"""Genetic maps as tables, with their positions brought to bases and centimorgans."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from ceara.formats.map_columns import LONGEST_CM, open_map, unit_of
from ceara.formats.tables import TextTable
from ceara.genome.errors import InputError

_NAME = re.compile(r"(.+)[_:](\d+)")
_IN_FILE_NAME = re.compile(r"(?<![a-z])chr(?:om|omosome)?[_-]?(\d+[a-z]?)(?![a-z0-9]|-\d)", re.IGNORECASE)
_BASES = {"bp": 1, "kb": 1_000, "Mb": 1_000_000}
# In cM per Mb. Plants lie well within these, from conifers at 0.1 to small genomes at 10.
_LOWEST_RATE, _HIGHEST_RATE = 0.02, 100.0
_LONGEST_MORGANS = 5.0


def read_genetic_map(path: str, reach: int = 0) -> tuple[pd.DataFrame, list[str]]:
    """The rows (chrom, pos in bases, cm), and notes on what was converted or left out.

    ``reach`` is the last position of the genotypes. Only that shows whole numbers to be kb or Mb.
    """
    table = open_map(path)
    table.require(["pos", "cm"])
    chrom = marker_chromosomes(table)
    return map_rows(table, chrom, marker_positions(table, chrom, reach))


def read_unplaced_map(path: str) -> TextTable:
    """A map's table, which needs no positions if its markers will be placed by their sequences."""
    table = open_map(path)
    table.require(["cm"])
    return table


def map_rows(table: TextTable, chrom: np.ndarray, pos: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """A map table's genetic positions at the given physical ones, without the incomplete rows."""
    cm = table.numbers("cm")
    complete = np.isfinite(cm) & (pos > 0) & pd.notna(chrom)
    if not complete.any():
        raise InputError(f"{table.path} has no marker with a chromosome, a position and a cM value.")
    spans = _spans(chrom, pos, cm)
    if np.ptp(cm[complete]) == 0 or (spans["pos"].any() and not spans["cm"].any()):
        raise InputError(
            f"{table.path}: every marker of a chromosome is at one place, such as {cm[complete][0]:g} cM, so "
            "this is no genetic map. Give a map with genetic positions, or leave out map.file to use a constant "
            "rate."
        )
    notes = list(table.notes)
    header = table.find("cm") or ""
    if _in_morgans(unit_of(header), spans):
        if 100 * spans["cm"].max() > LONGEST_CM:
            problem = "the header says Morgans, but no chromosome is so long. If these are cM, head them cm."
            raise table.error(int(np.nanargmax(cm)), "cm", problem)
        cm = 100 * cm
        notes.append(
            f"{table.path}: {header!r} is read as Morgans, so the longest chromosome has "
            f"{100 * spans['cm'].max():.4g} cM."
        )
    if not complete.all():
        notes.append(
            f"{table.path}: left out {(~complete).sum():,} marker(s) without a position or cM value."
        )
    rows = {"chrom": chrom[complete], "pos": pos[complete].astype(np.int64), "cm": cm[complete]}
    return pd.DataFrame(rows), notes


def marker_positions(table: TextTable, chrom: np.ndarray, reach: int = 0) -> np.ndarray:
    """The column pos in bases, from the unit that its header names or its values imply. NaN is missing."""
    pos, header = table.numbers("pos"), table.find("pos") or ""
    if not (pos > 0).any():
        return pos
    named = unit_of(header)
    unit = named if named in ("kb", "Mb") else _implied_unit(table, chrom, pos, 0 if named else reach)
    last = np.nanmax(pos)
    if (named == "bp" and unit != "bp") or (unit != "bp" and last * _BASES[unit] > 4e6 * LONGEST_CM):
        raise table.error(
            int(np.nanargmax(pos)),
            "pos",
            f"the header says {named}, but the positions, which end at {last:,.10g}, are in another unit. "
            "Name it in the header, as in 'pos (bp)', 'pos (kb)' or 'pos (Mb)'.",
        )
    if unit == "bp":
        return pos
    table.notes.append(
        f"{table.path}: the positions in {header!r}, which end at {last:,.10g}, are read as {unit}."
        + ("" if named else " If they are not, name their unit in the header, as in 'pos (bp)'.")
    )
    bases = np.rint(pos * _BASES[unit])
    # A rounded 0 is the chromosome's start if the map starts there too. Otherwise it is an unplaced marker.
    return np.where((pos == 0) & (table.numbers("cm") == 0), 1, bases) if "cm" in table else bases


def _implied_unit(table: TextTable, chrom: np.ndarray, pos: np.ndarray, reach: int) -> str:
    last, has_decimals = np.nanmax(pos), (pos % 1 > 0).any()
    if not has_decimals and reach < 100 * last:
        return "bp"
    if "cm" not in table:
        return "Mb" if has_decimals and last <= LONGEST_CM else "bp"
    spans = _spans(chrom, pos, table.numbers("cm"))
    genetic_unit = unit_of(table.find("cm") or "")
    may_be_morgans = genetic_unit != "cM" and spans["cm"].max() <= _LONGEST_MORGANS
    rate_if_mb = spans["cm"].sum() / (spans["pos"].sum() or np.inf) * (100 if may_be_morgans else 1)
    if last <= LONGEST_CM and (rate_if_mb >= _LOWEST_RATE or last < 100):
        return "Mb"
    too_fast = 1e6 * rate_if_mb > _HIGHEST_RATE * (100 if may_be_morgans and not has_decimals else 1)
    return "kb" if too_fast and last <= 1000 * LONGEST_CM else "bp"


def _in_morgans(unit: str | None, spans: pd.DataFrame) -> bool:
    """Whether the header says Morgans, or the chromosomes are too short in cM for their bases."""
    if unit == "M":
        return True
    if not spans["pos"].any() or spans["cm"].max() > _LONGEST_MORGANS:
        return False
    is_slow = 1e6 * spans["cm"].sum() / spans["pos"].sum() < 0.1
    # One region may hardly recombine, so it takes more to overrule a header.
    return bool(is_slow and (unit != "cM" or (spans["pos"] > 1e7).sum() > 1))


def _spans(chrom: np.ndarray, pos: np.ndarray, cm: np.ndarray) -> pd.DataFrame:
    """The length of each chromosome's map, in pos and in cm."""
    rows = pd.DataFrame({"chrom": chrom, "pos": pos, "cm": cm})[pos > 0].dropna().groupby("chrom")
    return rows.max() - rows.min()


def marker_chromosomes(table: TextTable) -> np.ndarray:
    """The chromosome column or, failing that, the chromosomes in names such as ``S12_7926132``.

    A map with neither, as IMPUTE's and SHAPEIT's are, is of the chromosome in its file's name.
    """
    if "chrom" not in table and "marker" not in table:
        named = _IN_FILE_NAME.findall(PurePosixPath(table.path).name)
        if len(named) == 1:
            table.notes.append(f"{table.path} is read as chromosome {named[0]}, by its name.")
            return np.full(len(table), named[0], dtype=object)
    if "chrom" in table or "marker" not in table:
        return table.labels("chrom")
    names = table.text("marker")
    found = [_NAME.fullmatch(name) for name in names]
    if not any(found) and len(set(names)) <= len(names) / 2:
        return names  # Three columns without a header, of which the first is the chromosome.
    if None in found:
        row = found.index(None)
        problem = f"{names[row]!r} does not hold a chromosome, as S12_7926132 does. Add a column named chrom."
        raise table.error(row, "marker", problem)
    return np.array([re.sub(r"^S(?=\d)", "", match[1]) for match in found if match], dtype=object)
