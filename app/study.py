"""``Study``: a study file and its lake, for scripts and notebooks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ceara.conf.loading import load_settings
from ceara.conf.settings import Settings
from ceara.jobs.context import Environment
from ceara.jobs.runner import Listener, RunResult, run_study
from ceara.jobs.support.inputs import Fingerprints
from ceara.store.lake import Where
from ceara.store.ledger import Ledger
from ceara.store.opening import open_lake
from ceara.store.snapshot import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from ceara.status import Status
    from ceara.store.panel import Panel


class Study:
    """Run a study and read its results.

        study = ceara.Study.open("study.yaml")
        study.run()
        study.table("window_dosages")

    Reads show the last complete run, or the one given as ``run``. On a path or URI lake only ``run`` and
    ``frame`` start Spark.
    """

    def __init__(
        self,
        settings: Settings,
        folder: Path,
        lake: str | os.PathLike[str] | None = None,
        spark: SparkSession | None = None,
    ) -> None:
        self.settings = settings
        self.folder = folder
        self._spark = spark
        self.lake = open_lake(folder / "lake" if lake is None else lake, lambda: self.spark)
        self.lake.workspace.partitions = settings.spark.partitions

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        lake: str | os.PathLike[str] | None = None,
        spark: SparkSession | None = None,
    ) -> Study:
        """Read a study file. The lake defaults to ``lake/`` beside it; a given session is used as it is."""
        return cls(load_settings(Path(path)), Path(os.path.abspath(path)).parent, lake, spark)

    @property
    def spark(self) -> SparkSession:
        """The session, started at first use if none was given."""
        if self._spark is None:
            from ceara.store.spark import get_session

            self._spark = get_session(self.settings.spark.cores, self.settings.spark.conf)
        return self._spark

    def run(
        self, *stages: str, force: bool = False, listener: Listener = lambda name, record: None
    ) -> RunResult:
        """Run what is stale: of the whole study, or of these stages and what they need.

        ``force`` runs the stages even if they are not stale. Bad input raises ``ceara.InputError``.
        """
        with self.lake.writing():
            ledger = Ledger(self.lake)
            return run_study(self._environment(ledger), ledger, stages, force, listener)

    def _environment(self, ledger: Ledger) -> Environment:
        local = os.path.isabs(self.lake.location)
        outputs = Path(self.lake.location) if local else self.folder
        return Environment(
            self.settings, self.lake, Fingerprints(ledger.fingerprints()), self.folder, outputs
        )

    def status(self) -> Status:
        """The stages, batches, notes and runs."""
        from ceara.status import study_status

        ledger = Ledger(self.lake)
        return study_status(self._environment(ledger), ledger)

    def snapshot(self, run: int | None = None) -> Snapshot:
        """All tables and panels as one run left them, unmoved by later runs."""
        return Snapshot(self.lake, Ledger(self.lake).published(run))

    def tables(self, run: int | None = None) -> list[str]:
        """The names of the tables that can be read."""
        snapshot = self.snapshot(run)
        return sorted([*snapshot.tables, *["dosages"] * (snapshot.target is not None)])

    def table(
        self,
        name: str,
        run: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        where: Where | None = None,
    ) -> pd.DataFrame:
        """A table as pandas. ``where`` keeps the rows with given values, such as ``{"trait": "DM"}``."""
        if name != "dosages":
            return self.snapshot(run).read(name, columns, where)
        from ceara.transforms.dosages import dosage_table

        return dosage_table(self.panel(run=run), columns, where)

    def frame(self, name: str, run: int | None = None) -> DataFrame:
        """A table as a Spark DataFrame."""
        if name != "dosages":
            return self.snapshot(run).frame(name)
        from ceara.transforms.dosages import dosage_frame

        return dosage_frame(self.panel(run=run))

    def panel(self, name: str | None = None, run: int | None = None) -> Panel:
        """A panel after quality control, by default the target, to scan or to hand to a transform."""
        return self.snapshot(run).checked_panel(name)
