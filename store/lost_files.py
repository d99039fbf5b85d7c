"""Finding the stages whose tables have lost a file, or part of one, since they were written."""

from __future__ import annotations

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from pyarrow import fs

from ceara.formats.files import locate
from ceara.genome.errors import InputError
from ceara.store.delta_files import DeltaFolder
from ceara.store.file_lake import REQUESTS_AT_ONCE, FileLake
from ceara.store.lake import Lake
from ceara.store.ledger import Ledger, StageRecord
from ceara.store.parquet_files import DataFile


@dataclass(frozen=True)
class Damage:
    """A version of a table, and those of its files that are missing or have another size."""

    version: int
    files: list[DataFile]


@dataclass(frozen=True)
class DamagedRecord(StageRecord):
    """The tables in ``damage`` count as ``deleted``."""

    damage: Mapping[str, Damage] = field(default_factory=dict)


def standing_records(lake: Lake, ledger: Ledger) -> tuple[dict[str, StageRecord], dict[str, StageRecord]]:
    """The published and the unpublished record of each stage, without the tables that can no longer be read.

    A catalog looks after its own files.
    """
    ledger.look_for_deleted_tables()
    published, unpublished = {record.name: record for record in ledger.published()}, ledger.unpublished()
    if not isinstance(lake, FileLake):
        return published, unpublished
    records = (*published.values(), *unpublished.values())
    versions = list({(name, own.version) for record in records for name, own in record.tables.items()})

    def lost_from(table: tuple[str, int]) -> list[DataFile]:
        return _lost_from(DeltaFolder(f"{lake.location}/{table[0]}"), table[1])

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        lost = dict(zip(versions, pool.map(lost_from, versions), strict=True))

    def standing(record: StageRecord) -> StageRecord:
        found = {name: Damage(own.version, lost[name, own.version]) for name, own in record.tables.items()}
        if not (damage := {name: own for name, own in found.items() if own.files}):
            return record
        tables = {name: own for name, own in record.tables.items() if name not in damage}
        changes: dict[str, Any] = {"tables": tables, "deleted": (*record.deleted, *damage), "damage": damage}
        return DamagedRecord(**vars(record) | changes)

    return (
        {name: standing(record) for name, record in published.items()},
        {name: standing(record) for name, record in unpublished.items()},
    )


def _lost_from(delta: DeltaFolder, version: int) -> list[DataFile]:
    """Nothing can be committed on top of a damaged log, so that is an error: no run can mend it."""
    if damaged := _absent_entry(delta, version):
        raise _damaged_log(delta, damaged)
    try:
        return delta.lost_files(version)
    except json.JSONDecodeError:
        raise _damaged_log(delta, delta.log_entry(version)) from None


def _absent_entry(delta: DeltaFolder, version: int) -> str | None:
    """The first file of the log up to this version that is missing or empty. A checkpoint stands for earlier ones."""
    system, inside = locate(f"{delta.folder}/_delta_log")
    filled = {info.base_name for info in system.get_file_info(fs.FileSelector(inside)) if info.size}
    checkpoints = [int(name[:20]) for name in filled if ".checkpoint." in name and name[:20].isdecimal()]
    first = max((number for number in checkpoints if number <= version), default=0)
    entries = map(delta.log_entry, range(first, version + 1))
    return next((entry for entry in entries if entry.rpartition("/")[2] not in filled), None)


def _damaged_log(delta: DeltaFolder, entry: str) -> InputError:
    return InputError(
        f"The lake's file {entry} is missing or incomplete. Restore it from a backup, or delete the folder "
        f"{delta.folder} and run the study again."
    )
