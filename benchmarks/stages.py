"""A study as a process of its own, with each stage's time split between Spark's tasks and the driver."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, Measure
from ceara import Study
from ceara.store.ledger import StageRecord

START = "Spark's start"
_JOB_SECONDS = 0.2  # What an empty job takes.


@dataclass(frozen=True)
class StageTime:
    seconds: float
    in_jobs: float  # While a Spark job was running.
    of_tasks: float  # Summed over the tasks.
    jobs: int

    def on_cores(self, cores: int) -> float:
        """An estimate: the driver's time as it is, and the tasks' time divided evenly."""
        return (
            self.seconds - self.in_jobs + min(self.in_jobs, self.of_tasks / cores + _JOB_SECONDS * self.jobs)
        )


def timed_study(
    bench: Bench, name: str, settings: dict[str, Any], stages: Sequence[str] = (), prefix: Sequence[str] = ()
) -> tuple[Measure, dict[str, StageTime], Study]:
    """Run these stages on an empty lake. ``prefix`` goes before the command, as ``taskset`` does."""
    events = bench.folder / "studies" / name / "events"
    logged = {"enabled": True, "dir": events.as_uri(), "compress": False, "rolling.enabled": False}
    conf = {f"spark.eventLog.{key}": value for key, value in logged.items()}
    path = bench.study_file(name, **settings, spark={"conf": conf})
    events.mkdir()
    command: list[str | Path] = [*prefix, sys.executable, "-m", "benchmarks.stages", path, *stages]
    measure = bench.command(command, Path(__file__).parents[1])
    jobs, tasks = _read_events(next(events.glob("local-*")))
    times = {}
    for stage, (start, end) in json.loads(measure.value).items():
        own_jobs, own_tasks = ([b - a for a, b in spans if start <= a < end] for spans in (jobs, tasks))
        times[stage] = StageTime(end - start, sum(own_jobs), sum(own_tasks), len(own_jobs))
    return measure, times, Study.open(path)


def _read_events(log: Path) -> tuple[list[tuple[float, float]], list[tuple[float, float]]]:
    """When each job and each task began and ended, in seconds."""
    began, jobs, tasks = {}, [], []
    for event in map(json.loads, log.read_text().splitlines()):
        if event["Event"] == "SparkListenerJobStart":
            began[event["Job ID"]] = event["Submission Time"]
        elif event["Event"] == "SparkListenerJobEnd":
            jobs.append((began[event["Job ID"]] / 1000, event["Completion Time"] / 1000))
        elif event["Event"] == "SparkListenerTaskEnd":
            tasks.append((event["Task Info"]["Launch Time"] / 1000, event["Task Info"]["Finish Time"] / 1000))
    return _without_overlaps(jobs), tasks


def _without_overlaps(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """The report runs several jobs at once, so each begins here where those before it have ended."""
    apart, latest = [], 0.0
    for start, end in sorted(spans):
        apart.append((max(start, latest), max(end, latest)))
        latest = apart[-1][1]
    return apart


def _run(path: str, *stages: str) -> None:
    """Print when each stage began and ended. Spark starts first, so that no stage is charged for it."""
    study, began = Study.open(path), time.time()
    executor = study.lake.executor
    executor.map_each(abs, range(executor.parallelism))
    spans = {START: [began, time.time()]}

    def listener(name: str, record: StageRecord | None) -> None:
        # A stage counts from the end of the last one, so ingest is charged for the files' fingerprints.
        if record is not None:
            spans[name] = [[*spans.values()][-1][1], time.time()]

    study.run(*stages, listener=listener)
    study.spark.stop()  # Which closes the event log.
    print(json.dumps(spans))


if __name__ == "__main__":
    _run(*sys.argv[1:])
