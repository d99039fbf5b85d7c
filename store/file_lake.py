"""A lake in a folder or at a URI. Tasks read and write its files themselves; the driver commits."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
from pyarrow import fs

from ceara.execution.executor import Executor
from ceara.execution.frames import Frame, Rows
from ceara.execution.local import LocalExecutor
from ceara.execution.spark import SparkExecutor
from ceara.formats.files import locate
from ceara.genome.locations import is_uri, plain_location
from ceara.store.delta_files import DeltaFolder
from ceara.store.file_claims import FileClaims
from ceara.store.lake import Lake, Partitions, RowSink, UnalignedRows
from ceara.store.layout import Layout, StoredPiece, TaskSpan
from ceara.store.ledger import LEDGER_SCHEMA
from ceara.store.parquet_files import DataFile, write_file
from ceara.store.piece_files import data_files, pieces_in, read_slabs, write_pieces
from ceara.store.row_filters import Where, matching
from ceara.store.site_table import TablePart
from ceara.store.tables import TABLES
from ceara.store.tables.declaration import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

T = TypeVar("T")
R = TypeVar("R")
REQUESTS_AT_ONCE = 16  # Object storage is slow to answer each, and quick to answer many.
_SCRATCH = "_scratch"
_RANDOM_NAME = "[0-9a-f]{32}"
_TABLE_FILE = rf"(run\d{{8}}-\d{{4}}-\d{{6}}-|[0-9a-f]{{16}}/){_RANDOM_NAME}.parquet"


class FileLake(Lake):
    """Each table is the Delta table in the subfolder of its name."""

    def __init__(self, location: str, executor: Executor | None = None) -> None:
        location = plain_location(location)
        self.location = location.rstrip("/") if is_uri(location) else os.path.abspath(location)
        self._scratch = f"{self.location}/{_SCRATCH}/{uuid.uuid4().hex}"
        executor = executor or LocalExecutor()
        self.executor = executor.configured(executor.partitions, self._scratch)
        self._ledger_version: int | None = None

    def _table(self, name: str) -> DeltaFolder:
        return DeltaFolder(f"{self.location}/{name}")

    def _delete(self, folder: str) -> None:
        system, inside = locate(folder)
        with suppress(OSError):
            system.delete_dir(inside)

    def read_ledger(self) -> list[dict[str, Any]]:
        ledger = self._table("ledger")
        if not ledger.exists():
            return []
        return [row for rows in ledger.read(None, LEDGER_SCHEMA) for row in rows.to_pylist()]

    def write_ledger(self, rows: pa.Table, replace: bool = False) -> None:
        self.hold()
        ledger = self._table("ledger")
        file = write_file(ledger.folder, f"{uuid.uuid4().hex}.parquet", LEDGER_SCHEMA, rows.to_batches())
        # Built on this run's own last row: if another run has written since, the commit fails.
        known, latest = self._ledger_version, ledger.latest_version()
        if latest != known and (known is None or ledger.last_change(known) != known):
            raise self.busy()
        onto = None if replace else latest
        self._ledger_version = ledger.commit(
            LEDGER_SCHEMA, [file] if file else [], onto=onto, guard=self.hold
        )

    def _claims(self) -> FileClaims:
        return FileClaims(self.location)

    def _take_over(self, was_abandoned: bool) -> None:
        if not was_abandoned:
            return
        # A commit reads its table's version and then looks at the lease. So one that a paused run has still to
        # make is for the next version, and that is used up here.
        if not self._table("ledger").exists():
            self._table("ledger").create_empty(LEDGER_SCHEMA)
        system, inside = locate(self.location)
        present = {info.base_name for info in system.get_file_info(fs.FileSelector(inside))}
        for name in ("ledger", *sorted(present & TABLES.keys())):
            self._table(name).skip_version(self.hold)

    @contextmanager
    def _prepared(self) -> Iterator[None]:
        self._ledger_version = self._table("ledger").latest_version()
        try:
            yield
        finally:
            self._delete(self._scratch)

    def absent_tables(self, versions: Mapping[str, int]) -> set[str]:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            found = pool.map(DeltaFolder.has_version, map(self._table, versions), versions.values())
            return {name for name, is_there in zip(versions, found, strict=True) if not is_there}

    def write(
        self, table: Table, parts: Sequence[pa.Table | Frame], run: int, onto: int | None = None
    ) -> tuple[int, int]:
        delta, schema = self._table(table.name), table.schema
        files: list[DataFile] = []
        for number, part in enumerate(parts):
            # Paths sort by run, part and task, which keeps the rows in order.
            write_task = partial(_write_task, delta.folder, f"run{run:08}-{number:04}", schema)
            if isinstance(part, pa.Table):
                written = [write_task(0, part.to_batches() if len(part) else [])]
            else:
                written = self.executor.map_partitions(part, write_task)
            files += [file for file in written if file]
        delta.require_written(files)
        self.before_commit(table.name)
        version = delta.commit(schema, files, onto=onto, run=run, guard=self.hold)
        return version, sum(file.rows for file in files)

    def make_current(self, table: Table, version: int) -> None:
        self._table(table.name).make_current(version, self.hold)

    def batches(
        self, table: Table, version: int, columns: Sequence[str], where: Where | None = None
    ) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([table.schema.field(name) for name in dict.fromkeys([*columns, *(where or ())])])
        for rows in self._table(table.name).read(version, schema, where):
            yield from matching(rows, where).select(list(columns)).to_batches()

    def parts(self, table: Table, version: int, columns: Sequence[str]) -> list[TablePart]:
        return self._table(table.name).row_groups(version)

    def frame(self, table: Table, version: int) -> DataFrame:
        delta, schema = self._table(table.name), table.schema
        spark = self.executor.spark
        with suppress(Exception):
            reader = spark.read.format("delta").option("versionAsOf", version)
            frame = reader.load(delta.folder.replace("s3://", "s3a://", 1))
            if frame.columns == table.names:
                return frame
        # The session lacks Delta's jars or those of the storage, so tasks read the files.
        return SparkExecutor(spark).frame(
            delta.files(version),
            lambda file: (batch for rows in delta.read_files([file], schema) for batch in rows.to_batches()),
            schema,
        )

    def stage_genotypes(
        self, table: Table, items: Sequence[T] | DataFrame, produce: Callable[[Any, RowSink], R]
    ) -> tuple[list[R], list[StoredPiece]]:
        folder = self._table(table.name).folder

        def task(item: Any) -> tuple[R, list[StoredPiece]]:
            pieces: list[StoredPiece] = []
            result = produce(item, lambda source, rows: pieces.extend(write_pieces(folder, source, rows)))
            return result, pieces

        if isinstance(items, Sequence):
            done = self.executor.map_each(task, items)
        else:
            done = self.executor.map_partitions(items, lambda number, rows: task((number, rows)))
        return [result for result, _ in done], [piece for _, pieces in done for piece in pieces]

    def commit_genotypes(
        self, table: Table, added: Sequence[StoredPiece], partitions: Partitions, run: int, onto: int | None
    ) -> int:
        delta = self._table(table.name)
        values = {
            source: {"panel": panel, "batch": str(batch)} for source, (panel, batch) in partitions.items()
        }
        files = data_files(added, values)
        delta.require_written(files)
        self.before_commit(table.name)
        commit = partial(
            delta.commit, table.schema, partition_by=("panel", "batch"), run=run, guard=self.hold
        )
        if onto is None:
            return commit(files, onto=None)
        # A partition's values are in the log alone, so a file moves by leaving the table and joining it again.
        removed = [file for file in delta.files(onto) if file.partition != values.get(file.lowest["source"])]
        files += [
            replace(file, partition=values[source])
            for file in removed
            if (source := file.lowest["source"]) in values
        ]
        if not (removed or files):
            self.make_current(table, onto)
        version = commit([], onto=onto, removed=removed) if removed else onto
        return commit(files, onto=version) if files else version

    def discard_genotypes(self, table: Table, sources: Collection[str]) -> None:
        for source in sources:
            self._delete(f"{self._table(table.name).folder}/{source}")

    def pieces(self, layout: Layout) -> list[StoredPiece]:
        sources = {source for batch in layout.batches for source in batch.sources}
        delta = self._table(layout.table)
        files = [file for file in delta.files(layout.version) if file.lowest["source"] in sources]
        return pieces_in(delta.folder, files)

    def scan(
        self,
        layout: Layout,
        tasks: Sequence[Sequence[TaskSpan]],
        columns: Mapping[int, Sequence[str]],
        work: Callable[[Iterator[UnalignedRows]], Iterable[Rows]],
        schema: pa.Schema,
    ) -> Frame:
        folder = self._table(layout.table).folder
        return self.executor.frame(
            tasks, lambda spans: work(read_slabs(folder, layout, spans, columns)), schema
        )

    def slabs(
        self, layout: Layout, spans: Sequence[TaskSpan], columns: Mapping[int, Sequence[str]]
    ) -> Iterator[UnalignedRows]:
        return read_slabs(self._table(layout.table).folder, layout, spans, columns)

    def slab_reader(
        self, layout: Layout, spans: Sequence[TaskSpan], columns: Mapping[int, Sequence[str]]
    ) -> Callable[[], Iterator[UnalignedRows]]:
        return partial(read_slabs, self._table(layout.table).folder, layout, spans, columns)

    def clean(self, versions: Mapping[str, Collection[int]]) -> int:
        system, scratch = locate(f"{self.location}/{_SCRATCH}")
        listed = system.get_file_info(fs.FileSelector(scratch, allow_not_found=True))
        self.hold()  # What was listed under this lease is no later run's.
        for info in listed:
            if re.fullmatch(_RANDOM_NAME, info.base_name):
                system.delete_dir(info.path)
        deleted = 0
        for name, kept in versions.items():
            delta = self._table(name)
            system, inside = locate(delta.folder)
            readable = (*kept, None) if delta.exists() else ()
            needed = {file.path for version in readable for file in delta.files(version)}
            # The lake may be the study's own folder, so only files with Ceara's names go.
            ours = f"{_RANDOM_NAME}.parquet" if name == "ledger" else _TABLE_FILE
            listed = system.get_file_info(fs.FileSelector(inside, allow_not_found=True, recursive=True))
            paths = (info.path[len(inside) + 1 :] for info in listed)
            if unneeded := [path for path in paths if re.fullmatch(ours, path) and path not in needed]:
                self.hold()
            for path in unneeded:
                system.delete_file(f"{inside}/{path}")
            deleted += len(unneeded)
        return deleted


def _write_task(
    folder: str, prefix: str, schema: pa.Schema, task: int, batches: Iterable[pa.RecordBatch]
) -> DataFile | None:
    return write_file(folder, f"{prefix}-{task:06}-{uuid.uuid4().hex}.parquet", schema, batches)
