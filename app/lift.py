"""Move a map or a marker list to another assembly, outside any study."""

from __future__ import annotations

import os
from dataclasses import dataclass

import pandas as pd
from pydantic import ValidationError

from ceara.analyses.lifting import ALLELE_COLUMNS, failure_summary, lift_table
from ceara.conf.sections.ancestry import LiftSettings
from ceara.formats.map_columns import open_map, unit_of
from ceara.genome.errors import InputError

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Lifted:
    """``moved`` has the file's columns, with ``chrom``, ``pos`` and alleles on the new assembly.

    ``failures`` has the other rows as written, each with its ``line`` and ``reason``.
    """

    moved: pd.DataFrame
    failures: pd.DataFrame
    notes: list[str]


def lift(
    file: Path,
    *,
    chain: Path | None = None,
    genome: Path | None = None,
    source_genome: Path | None = None,
    flank: int = 100,
) -> Lifted:
    """Move the rows of ``file`` with a ``chain`` file, or by placing flanking sequences on ``genome``.

    The sequences come from the file's ``sequence`` column or from ``source_genome``, and need minimap2.
    """
    paths = {"chain": chain, "genome": genome, "source_genome": source_genome}
    try:
        how = LiftSettings.model_validate(
            {key: os.fspath(path) for key, path in paths.items() if path} | {"flank": flank}
        )
    except ValidationError as error:
        problems = (" ".join([*map(str, found["loc"]), found["msg"]]) for found in error.errors())
        raise InputError(
            f"Cannot lift {file}: {'; '.join(problems).removeprefix('Value error, ')}."
        ) from None
    table = open_map(os.fspath(file), dict.fromkeys(ALLELE_COLUMNS, ()))
    moved, failed = lift_table(table, how, ALLELE_COLUMNS)
    rows = table.frame.loc[moved.index].copy()
    for column in ("pos", "chrom", *ALLELE_COLUMNS):
        if header := table.find(column):
            rows[header] = moved[column]
        elif column in moved:
            rows.insert(0, column, moved[column])
    if (header := table.find("pos")) and unit_of(header) in ("kb", "Mb"):
        rows = rows.rename(columns={header: "pos"})  # They are now in bases.
    failures = table.frame.loc[failed.index].assign(line=table.lines[failed.index], reason=failed["reason"])
    summary = f"Moved {len(rows):,} of {len(table):,} markers."
    if len(failed):
        summary += f" Failed: {failure_summary(failed)}."
    return Lifted(rows.reset_index(drop=True), failures.reset_index(drop=True), [*table.notes, summary])
