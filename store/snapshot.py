"""The lake as a set of stage records shows it: its tables and panels at fixed versions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from ceara.execution.spark import SparkExecutor
from ceara.genome.chromosomes import sort_chromosomes
from ceara.genome.errors import InputError
from ceara.genome.sites import Sites
from ceara.store.digests import ABSENT, digest_of
from ceara.store.lake import Lake
from ceara.store.layout import Layout
from ceara.store.ledger import StageRecord, Written
from ceara.store.panel import Panel
from ceara.store.row_filters import Where, matching
from ceara.store.site_table import SiteTable
from ceara.store.tables import declared

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Snapshot:
    """``observe`` is told each input that is looked at, such as ``table:blups``; ``digest`` gives its state."""

    def __init__(
        self, lake: Lake, stages: Sequence[StageRecord], observe: Callable[[str], None] = lambda name: None
    ) -> None:
        self.lake = lake
        self.stages = tuple(stages)
        self._observe = observe
        self._tables: dict[str, Written] = {}
        for stage in self.stages:
            for name, written in stage.tables.items():
                # A stage may add to an earlier one's table. That counts while the earlier one is unchanged.
                if stage.inputs.get(f"table:{name}") in (None, self.digest(f"table:{name}")):
                    self._tables[name] = written
        self._layouts = {name: layout for stage in self.stages for name, layout in stage.panels.items()}
        self._target = next((stage.target for stage in reversed(self.stages) if stage.target), None)

    def digest(self, name: str) -> str:
        kind, _, subject = name.partition(":")
        if name == "table:notes":
            return digest_of(self._notes())
        if kind == "table":
            return self._tables[subject].digest if subject in self._tables else ABSENT
        if kind == "has":
            return str(subject in self._tables)
        if kind == "panel":
            return self._layouts[subject].digest if subject in self._layouts else ABSENT
        return digest_of(
            self._target, list(self._layouts), [table for table in self._tables if name == "tables"]
        )

    @property
    def tables(self) -> list[str]:
        """The names of the tables that are there."""
        self._observe("tables")
        return [*self._tables, "notes"]

    def has(self, name: str) -> bool:
        """Whether a stage has written this table, with rows or without."""
        self._observe(f"has:{declared(name).name}")
        return name in self._tables or name == "notes"

    def written(self, name: str) -> Written:
        """The version, digest and rows of a table."""
        self._observe(f"table:{name}")
        if name not in self._tables:
            stage = declared(name).stage
            reason = next((record.skipped for record in self.stages if record.name == stage), None)
            why = "has not written it. Run that stage, with its settings."
            if reason:
                why = f"was skipped: {reason}"
            raise InputError(f"The lake {self.lake.location} has no table {name}: the stage {stage} {why}")
        return self._tables[name]

    def read_arrow(
        self,
        name: str,
        columns: Sequence[str] | None = None,
        where: Where | None = None,
        ordered: bool = False,
    ) -> pa.Table:
        """A table as Arrow. ``ordered`` sorts one that is declared ``sorted_by``, as ``read`` always does."""
        table = declared(name)
        if name == "notes":
            self._observe("table:notes")
            notes = matching(pa.Table.from_pylist(self._notes(), table.schema), where)
            return notes.select(list(columns or table.names))
        if unknown := [column for column in [*(columns or ()), *(where or ())] if column not in table.names]:
            raise InputError(
                f"The table {name} has no column {unknown[0]}. It has: {', '.join(table.names)}."
            )
        rows = self.lake.read(table, self.written(name).version, columns, where)
        order = [column for column in table.sorted_by if column in rows.column_names]
        return _sorted(rows, order) if ordered and order else rows

    def batches(
        self, name: str, columns: Sequence[str] | None = None, where: Where | None = None
    ) -> Iterator[pa.RecordBatch]:
        """A table too large to hold, a few megabytes at a time."""
        table = declared(name)
        return self.lake.batches(table, self.written(name).version, columns or table.names, where)

    def site_table(self, name: str, columns: Sequence[str] | None = None) -> SiteTable:
        """A table of variants in genomic order, for tasks to read beside their blocks."""
        table = declared(name)
        schema = table.schema_of(columns)
        parts = self.lake.parts(table, self.written(name).version, schema.names)
        return SiteTable.of_parts(self.lake.executor, schema, parts)

    def read(
        self, name: str, columns: Sequence[str] | None = None, where: Where | None = None
    ) -> pd.DataFrame:
        """A table as pandas. ``where`` keeps the rows with these values: ``{"kind": ["strict", "tag"]}``."""
        return self.read_arrow(name, columns, where, ordered=True).to_pandas()

    def frame(self, name: str) -> DataFrame:
        """A table as a Spark DataFrame."""
        if name == "notes":
            notes = self.read_arrow(name).to_batches()
            return SparkExecutor(self.lake.executor.spark).frame(
                [notes], lambda batches: batches, declared(name)
            )
        return self.lake.frame(declared(name), self.written(name).version)

    def _notes(self) -> list[dict[str, Any]]:
        notes: list[dict[str, Any]] = []
        for stage in self.stages:
            notes += [{"stage": stage.name, **vars(note)} for note in stage.notes]
            if stage.skipped:
                notes.append({"stage": stage.name, "level": "skipped", "text": stage.skipped, "count": None})
        return notes

    @property
    def target(self) -> str | None:
        """The name of the panel that the study analyses; None without genotypes."""
        self._observe("panels")
        return self._target

    @property
    def panel_names(self) -> list[str]:
        self._observe("panels")
        return list(self._layouts)

    def layout(self, name: str | None = None) -> Layout:
        name = name or self.target
        if name is None:
            raise InputError(
                f"The lake {self.lake.location} has no genotypes. Name them in the study, and run it."
            )
        self._observe(f"panel:{name}")
        if name not in self._layouts:
            raise InputError(
                f"There is no panel '{name}'. The panels are: {', '.join(self._layouts) or 'none'}."
            )
        return self._layouts[name]

    def stored_panel(self, name: str | None = None) -> Panel:
        """A panel as it was stored, by default the target, with its samples' names."""
        layout = self.layout(name)
        version = self._tables[layout.samples_table].version  # The layout's digest covers the samples.
        where = {"panel": layout.name, "used": True}
        samples = self.lake.read(declared(layout.samples_table), version, where=where).to_pandas()
        batches, positions = (samples[column].to_numpy("int64") for column in ("batch", "position"))
        return Panel(
            self.lake, layout, tuple(self.lake.pieces(layout)), samples["sample"].tolist(), batches, positions
        )

    def filtered_panel(self, name: str | None = None, spared: Collection[str] = ()) -> Panel:
        """A panel, by default the target, without the sites and samples that quality control dropped.

        The sites that one of the ``spared`` filters dropped stay.
        """
        panel = self.stored_panel(name)
        where = {"panel": panel.name}
        if self.has("dropped_sites"):
            sites = self.read_arrow("dropped_sites", ["chrom", "pos", "ref", "alt", "step"], where)
            steps = set(sites["step"].unique().to_pylist()) - set(spared)
            panel = panel.without(Sites(matching(sites, {"step": steps})))
        if self.has("dropped_samples"):
            dropped = set(self.read("dropped_samples", ["sample"], where)["sample"])
            panel = panel.with_samples(sample for sample in panel.samples if sample not in dropped)
        return panel

    def included_panel(self, name: str | None = None, spared: Collection[str] = ()) -> Panel:
        """A panel after quality control, without the samples whose role is ``exclude``."""
        panel = self.filtered_panel(name, spared)
        if not self.has("samples"):
            return panel
        where = {"panel": [panel.name, panel.layout.origin], "role": "exclude"}
        excluded = set(self.read("samples", ["sample"], where)["sample"])
        return panel.with_samples(sample for sample in panel.samples if sample not in excluded)

    def clone_panel(self, name: str | None = None, spared: Collection[str] = ()) -> Panel:
        """The panel to analyse. The target has one column for each clone, named by clone; others, by sample."""
        if name not in (None, self.target) or not self.has("clones"):
            return self.included_panel(name, spared)
        clones = self.read("clones", ["sample", "clone"])
        return self.filtered_panel(None, spared).with_samples(clones["sample"], clones["clone"])


def _sorted(rows: pa.Table, order: Sequence[str]) -> pa.Table:
    import pyarrow.compute as pc

    def ranks(name: str) -> pa.ChunkedArray:
        """Text is slow to compare, and repeats."""
        if not pa.types.is_string(rows[name].type):
            return rows[name]
        distinct = rows[name].unique().drop_null().to_pylist()
        ordered = sort_chromosomes(distinct) if name == "chrom" else sorted(distinct)
        return pc.index_in(rows[name], pa.array(ordered, pa.string()))

    keys = pa.table({name: ranks(name) for name in order}).combine_chunks()
    return rows.take(pc.sort_indices(keys, [(name, "ascending") for name in order]))
