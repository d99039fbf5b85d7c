"""Genetic maps as tables: with a header, as PLINK's .map, or as name, position and cM."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from ceara.formats.tables import TextTable, read_table
from ceara.genome.errors import InputError

MAP_SYNONYMS: dict[str, tuple[str, ...]] = {
    "chrom": ("chr", "chromosome", "seqid"),
    "pos": ("position", "bp", "position_bp", "physical_position"),
    "marker": ("snp", "snp_id", "id", "name", "rs"),
    "cm": ("map_cm", "genetic_position", "position_cm", "centimorgans"),
    "sequence": ("flanking_sequence", "flank"),
}
HEADERLESS_MAPS = {3: ["marker", "pos", "cm"], 4: ["chrom", "marker", "cm", "pos"]}
_NAME = re.compile(r"(.+)[_:](\d+)")


def read_genetic_map(path: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows (chrom, pos, cm) as written, and notes on what was left out."""
    table = read_table(path, ("pos", "cm"), synonyms=MAP_SYNONYMS, headerless=HEADERLESS_MAPS)
    return map_rows(table, marker_chromosomes(table), table.numbers("pos"))


def read_unplaced_map(path: str) -> TextTable:
    """A map's table, which needs no positions if its markers will be placed by their sequences."""
    return read_table(path, ("cm",), synonyms=MAP_SYNONYMS, headerless=HEADERLESS_MAPS)


def map_rows(table: TextTable, chrom: np.ndarray, pos: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """A map table's genetic positions at the given physical ones, without the incomplete rows."""
    cm = table.numbers("cm")
    complete = np.isfinite(cm) & (pos > 0) & pd.notna(chrom)
    if not complete.any():
        raise InputError(f"{table.path} has no marker with a chromosome, a position and a cM value.")
    if np.ptp(cm[complete]) == 0:
        raise InputError(
            f"{table.path}: every marker is at {cm[complete][0]:g} cM, so this is no genetic map. "
            "Give a map with genetic positions, or leave out map.file to use a constant rate."
        )
    notes = list(table.notes)
    if not complete.all():
        notes.append(
            f"{table.path}: left out {(~complete).sum():,} marker(s) without a position or cM value."
        )
    rows = {"chrom": chrom[complete], "pos": pos[complete].astype(np.int64), "cm": cm[complete]}
    return pd.DataFrame(rows), notes


def marker_chromosomes(table: TextTable) -> np.ndarray:
    """The chromosome column or, failing that, the chromosomes in names such as ``S12_7926132``."""
    if table.has("chrom") or not table.has("marker"):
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
