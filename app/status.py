"""Where a study stands: its stages, batches, notes and runs. It starts no Spark on a path or URI lake."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ceara.conf.settings import Settings
from ceara.jobs.context import Environment
from ceara.jobs.plan import STAGES, planned
from ceara.jobs.runner import stale_reason
from ceara.jobs.support.inputs import Fingerprints
from ceara.store.lake import Lake
from ceara.store.ledger import Ledger, Run, StageRecord
from ceara.store.snapshot import Snapshot


@dataclass(frozen=True)
class StageStatus:
    """``state`` is ``up to date``, ``stale``, ``skipped``, ``not run`` or ``off``; ``reason`` says why."""

    stage: str
    state: str
    reason: str | None
    run: int | None
    seconds: float | None
    tables: dict[str, int]  # Each with its rows.


@dataclass(frozen=True)
class Status:
    lake: str
    stages: list[StageStatus]
    batches: list[dict[str, Any]]  # The rows of the table `batches`,
    notes: list[dict[str, Any]]  # and of `notes`.
    runs: list[Run]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def study_status(settings: Settings, folder: Path, lake: Lake) -> Status:
    ledger = Ledger(lake)
    environment = Environment(settings, lake, Fingerprints(ledger.fingerprints()), folder)
    published, wanted = {record.name: record for record in ledger.published()}, planned(settings)
    earlier: list[StageRecord] = []
    stages: list[StageStatus] = []
    for stage in STAGES:
        if (record := published.get(stage.name)) is None:
            stages.append(
                StageStatus(stage.name, "not run" if stage.name in wanted else "off", None, None, None, {})
            )
            continue
        reason = stale_reason(environment, stage, record, earlier)
        if reason is None and not record.skipped:
            before = planned(settings, [stage.name])
            reason = next(
                (f"it may change with {s.stage}" for s in stages if s.state == "stale" and s.stage in before),
                None,
            )
        state = "stale" if reason else "skipped" if record.skipped else "up to date"
        tables = {name: written.rows for name, written in record.tables.items()}
        stages.append(
            StageStatus(stage.name, state, reason or record.skipped, record.run, record.seconds, tables)
        )
        earlier.append(record)
    snapshot = Snapshot(lake, earlier)
    batches = snapshot.read_arrow("batches").to_pylist() if snapshot.has("batches") else []
    return Status(lake.location, stages, batches, snapshot.read_arrow("notes").to_pylist(), ledger.runs())
