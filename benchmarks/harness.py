"""Measuring: wall time, and the peak memory of the whole process tree.

A benchmark is a module with ``run(bench: Bench) -> Iterator[Result]``. It makes its data in ``bench.folder``,
runs Ceara and the peer in turn, and checks with ``agree`` that their answers are the same.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import psutil
import yaml

from ceara.execution.machine import usable_cores

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from ceara import Study

T = TypeVar("T")
CEARA = (sys.executable, "-m", "ceara")
_SAMPLE_SECONDS = 0.5


@dataclass(frozen=True)
class Measure:
    """``value`` is what the function returned, or what the command printed."""

    seconds: float
    peak_bytes: int = 0
    value: Any = None

    def __str__(self) -> str:
        seconds = f"{self.seconds:,.{2 if self.seconds < 10 else 1 if self.seconds < 100 else 0}f} s"
        return f"{seconds}, {self.peak_bytes / 1e9:.2f} GB" if self.peak_bytes else seconds


@dataclass(frozen=True)
class Result:
    """One row of docs/performance.md. A ``Measure`` is shown as its time and memory."""

    work: str
    ceara: Measure | str
    peer: str  # With its measure: f"plink2 --vcf: {measure}". Empty where the target is absolute.
    figure: str  # What is held against the target: "0.71 x its time".
    target: str
    met: bool
    check: str = ""  # How the answers were compared.


@dataclass(frozen=True)
class Breakdown:
    """A further table of docs/performance.md, between the marks that are named ``section``."""

    section: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def against(work: str, ours: Measure, peer: str, theirs: Measure, at_most: float, check: str = "") -> Result:
    """The usual row: Ceara's time over the peer's, which should be ``at_most``."""
    ratio = ours.seconds / theirs.seconds
    if at_most < 0.35:
        figure, target = f"{1 / ratio:,.1f} x faster", f"at least {1 / at_most:g} x"
    else:
        figure, target = f"{ratio:.2f} x its time", f"at most {at_most:g} x"
    return Result(work, ours, f"{peer}: {theirs}", figure, target, ratio <= at_most, check)


def growth(
    work: str, whole: Measure, peer: str, part: Measure, at_most: tuple[float, float], check: str = ""
) -> Result:
    """The row for a larger job beside a smaller one. ``at_most`` limits the ratios of time and of memory."""
    time, memory = whole.seconds / part.seconds, whole.peak_bytes / part.peak_bytes
    figure, target = (
        f"{time:.1f} x the time, {memory:.2f} x the memory",
        f"at most {at_most[0]:g} x and {at_most[1]:g} x",
    )
    return Result(
        work, whole, f"{peer}: {part}", figure, target, time <= at_most[0] and memory <= at_most[1], check
    )


def agree(holds: bool, what: str) -> str:
    """Stop unless the answers agree: a time for a wrong answer means nothing. Returns ``what``."""
    if not holds:
        raise SystemExit(f"The answers differ: {what}")
    return what


def medians(rounds: int, *runs: Callable[[], Measure]) -> list[Measure]:
    """Each run's middle time of some rounds. They take turns, so a slow spell of the machine falls on all."""
    measures = zip(*([run() for run in runs] for _ in range(rounds)), strict=True)
    return [sorted(own, key=lambda measure: measure.seconds)[rounds // 2] for own in measures]


def _total(processes: Sequence[psutil.Process], size: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += size(process)
    return total


def _proportional_size(process: psutil.Process) -> int:
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.rss)


class _MemoryWatch(threading.Thread):
    """Samples the proportional set size, so that pages which workers share count once."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.root = psutil.Process(pid)
        self.peak = 0
        self.done = threading.Event()

    def run(self) -> None:
        wait, highest, due = 0.02, 0, 0.0
        while not self.done.wait(wait):
            wait = min(2 * wait, _SAMPLE_SECONDS)
            with suppress(psutil.Error):
                tree = (self.root, *self.root.children(recursive=True))
                # The proportional size is slow to read, so it is read seldom unless the resident size grows.
                resident = _total(tree, lambda process: process.memory_info().rss)
                if resident > 1.01 * highest or time.monotonic() > due:
                    highest, due = resident, time.monotonic() + 6 * _SAMPLE_SECONDS
                    self.peak = max(self.peak, _total(tree, _proportional_size))

    def stop(self) -> int:
        self.done.set()
        self.join()
        return self.peak


@dataclass(frozen=True)
class Bench:
    """``folder`` is kept between runs, so data that is there need not be made again."""

    size: str  # "quick" or "full"
    folder: Path

    @property
    def cores(self) -> int:
        return usable_cores()

    def sized(self, quick: T, full: T) -> T:
        return quick if self.size == "quick" else full

    def program(self, name: str) -> str:
        """A peer's path: that in CEARA_<NAME>, or else the one on the PATH."""
        variable = "CEARA_" + "".join(c if c.isalnum() else "_" for c in name.upper())
        if (path := os.environ.get(variable) or shutil.which(name)) is None:
            raise SystemExit(f"{name} is not installed. Put it on the PATH, or name it in {variable}.")
        return path

    @property
    def spark(self) -> SparkSession:
        """One local session for all benchmarks of the process. Run the work once before timing it warm."""
        from ceara.execution.session import get_session

        return get_session()

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """The folder ``name``, filled by ``make`` unless an earlier run has done that."""
        folder = self.folder / name
        if not (folder / ".made").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            (folder / ".made").touch()
        return folder

    def study_file(self, name: str, **settings: Any) -> Path:
        """A study file with these settings, in a new folder, so with an empty lake."""
        folder = self.folder / "studies" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
        return folder / "study.yaml"

    def study(self, name: str, **settings: Any) -> Study:
        """The same, opened on the shared session."""
        from ceara import Study

        return Study.open(self.study_file(name, **settings), spark=self.spark)

    def call(self, function: Callable[[], Any]) -> Measure:
        """Measure a function. Its memory is that of this process and its children, Spark's among them."""
        watch, started = _MemoryWatch(os.getpid()), time.perf_counter()
        watch.start()
        value = function()
        seconds = time.perf_counter() - started
        return Measure(seconds, watch.stop(), value)

    def command(
        self,
        arguments: Sequence[str | Path | int],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Measure:
        """Measure a whole process, with its children."""
        words, started = list(map(str, arguments)), time.perf_counter()
        process = subprocess.Popen(
            words,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        watch = _MemoryWatch(process.pid)
        watch.start()
        output, errors = process.communicate()
        seconds = time.perf_counter() - started
        if process.returncode:
            raise SystemExit(f"{' '.join(words)} failed:\n{output[-2000:]}\n{errors[-2000:]}")
        return Measure(seconds, watch.stop(), output)
