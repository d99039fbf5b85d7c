"""One Delta table in a folder, read by pyarrow and committed by delta-rs. No JVM."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from ceara.formats.files import FileStamp, exists, locate, open_binary, stamp
from ceara.formats.object_storage import delta_options
from ceara.genome.errors import CearaError, InputError
from ceara.store.commits import RUN_LABEL, TABLE_PROPERTIES, entry_changes_rows
from ceara.store.parquet_files import DataFile, has_rows_like, open_stored, read_group
from ceara.store.row_filters import Where

if TYPE_CHECKING:
    from deltalake import DeltaTable

Guard = Callable[[], None]  # Called between reading a table's version and committing the next. It may refuse.
_ASKED_ONE_BY_ONE = 4  # For more files, one listing is quicker.


class DeltaFolder:
    """A table at a path or URI, at reader version 1 and writer version 2."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._access = delta_options(folder)

    def open(self, version: int | None = None) -> DeltaTable:
        from deltalake import DeltaTable

        return DeltaTable(self.folder, version=version, storage_options=self._access)

    def has_version(self, version: int) -> bool:
        return exists(self.log_entry(version))

    def log_entry(self, version: int) -> str:
        return f"{self.folder}/_delta_log/{version:020}.json"

    def latest_version(self) -> int | None:
        """None if there is no table. It lists the log, which is much quicker than opening the table."""
        system, inside = locate(f"{self.folder}/_delta_log")
        listed = system.get_file_info(fs.FileSelector(inside, allow_not_found=True))
        names = (info.base_name.removesuffix(".json") for info in listed)
        return max((int(name) for name in names if name.isdecimal()), default=None)

    def exists(self) -> bool:
        return self.has_version(0) or exists(f"{self.folder}/_delta_log/_last_checkpoint")

    def files(self, version: int | None = None) -> list[DataFile]:
        """The files of a version, by default the latest, in the order of their paths."""
        version = self.latest_version() if version is None else version
        if version is None or not self.has_version(version):
            raise InputError(f"The table {self.folder} has been deleted. Run the study again.")
        return list(_files_of(self.folder, version, stamp(self.log_entry(version))))

    def lost_files(self, version: int) -> list[DataFile]:
        """The files of a version that are missing, or that have another size than the log says."""
        with open_binary(self.log_entry(version)) as entry:
            actions = [json.loads(line) for line in entry.read().splitlines()]
        modes = [
            own["commitInfo"].get("operationParameters", {}).get("mode")
            for own in actions
            if "commitInfo" in own
        ]
        if version > 0 and modes != ["Overwrite"]:
            return self.not_whole(self.files(version))
        # This entry lists every file. Each run looks at each table, and opening them all would take seconds.
        added = (action["add"] for action in actions if "add" in action)
        return self.not_whole([DataFile(unquote(add["path"]), add["size"], 0) for add in added])

    def not_whole(self, files: Sequence[DataFile]) -> list[DataFile]:
        """Those of these files that the table's folder does not have, at their size."""
        system, inside = locate(self.folder)
        sizes = {}
        if len(files) > _ASKED_ONE_BY_ONE:
            listed = system.get_file_info(fs.FileSelector(inside, allow_not_found=True, recursive=True))
            sizes = {info.path: info.size for info in listed}
        # A network disk's listing may be out of date.
        doubted = (file for file in files if sizes.get(f"{inside}/{file.path}") != file.size)
        return [file for file in doubted if system.get_file_info(f"{inside}/{file.path}").size != file.size]

    def require_written(self, files: Sequence[DataFile]) -> None:
        """Refuse to commit files that tasks wrote somewhere else, or only in part."""
        if lost := self.not_whole(files):
            raise CearaError(
                f"{len(lost):,} file(s) that tasks wrote, such as {self.folder}/{lost[0].path}, are missing or "
                "incomplete for the driver, so nothing was committed. Check that every worker mounts the lake "
                "at that path, and run again."
            )

    def read(self, version: int | None, schema: pa.Schema, where: Where | None = None) -> Iterator[pa.Table]:
        """The columns in ``schema``, a row group at a time. Groups without a row like ``where`` are not read."""
        return self.read_files(self.files(version), schema, where)

    def read_files(
        self, files: Iterable[DataFile], schema: pa.Schema, where: Where | None = None
    ) -> Iterator[pa.Table]:
        for file in files:
            with open_stored(self.folder, file.path, file.size) as raw:
                stored = pq.ParquetFile(raw)
                present = [name for name in schema.names if name in stored.schema_arrow.names]
                for group in range(stored.num_row_groups):
                    if where and not has_rows_like(stored, group, where):
                        continue
                    rows = stored.read_row_group(group, present)
                    # A partition's value is not in its files, and an older version may lack a newer column.
                    columns = [
                        rows[column.name].cast(column.type)
                        if column.name in present
                        else pa.repeat(
                            pa.scalar(file.partition.get(column.name)).cast(column.type), len(rows)
                        )
                        for column in schema
                    ]
                    yield pa.Table.from_arrays(columns, schema=schema)

    def row_groups(self, version: int) -> list[Callable[[Sequence[str]], pa.Table]]:
        """For each row group, a function that reads the columns that it is given."""
        groups: list[Callable[[Sequence[str]], pa.Table]] = []
        for file in self.files(version):
            path = f"{self.folder}/{file.path}"
            with open_stored(self.folder, file.path, file.size) as raw:
                groups += [partial(read_group, path, n) for n in range(pq.ParquetFile(raw).num_row_groups)]
        return groups

    def last_change(self, since: int) -> int:
        """The last version that changed rows, or ``since`` if only upkeep such as OPTIMIZE has followed that."""
        later = range(self.latest_version() or 0, since, -1)
        return next((version for version in later if entry_changes_rows(self.log_entry(version))), since)

    def make_current(self, version: int, guard: Guard = lambda: None) -> None:
        """Have the latest version hold the rows of this one, in whatever files."""
        if not self.has_version(version + 1):
            return
        changed, wanted = (
            {file.path: file.partition for file in self.files(number)}
            for number in (self.last_change(version), version)
        )
        if changed != wanted:
            self.restore(version, guard)

    def restore(self, version: int, guard: Guard = lambda: None) -> int:
        """Have the latest version hold the very files of this one, and return its number."""
        if not self.has_version(version + 1):
            return version
        latest = self.files()
        wanted = {file.path: file.partition for file in self.files(version)}
        # One commit may not both remove and add a file, so those that change their partition go first.
        if moved := [file for file in latest if wanted.get(file.path, file.partition) != file.partition]:
            table = self.open()
            schema, partition_by = pa.schema(table.schema().to_arrow()), table.metadata().partition_columns
            self.commit(
                schema, [], onto=table.version(), removed=moved, partition_by=partition_by, guard=guard
            )
        if moved or wanted.keys() != {file.path for file in latest}:
            table = self.open()
            guard()
            with self._sole_writer():
                table.restore(version, ignore_missing_files=True)  # Ingest mends it from there.
        return self.latest_version() or 0

    def create_empty(self, schema: pa.Schema, description: str | None = None) -> None:
        """Make the table unless it exists. Of several callers at once, one does."""
        from deltalake import CommitProperties, Schema
        from deltalake.transaction import create_table_with_add_actions

        try:
            create_table_with_add_actions(
                self.folder,
                Schema.from_arrow(schema),
                [],
                description=description,
                storage_options=self._access,
                configuration=TABLE_PROPERTIES,
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except Exception:  # The loser's error depends on how far it had come.
            if not self.exists():
                raise

    def skip_version(self, guard: Guard) -> None:
        """Use up the next version with a commit that changes nothing. Another program's table is left alone."""
        from deltalake import CommitProperties
        from deltalake.exceptions import CommitFailedError

        if not self.exists() or not _is_ours(table := self.open()):
            return
        schema, partitions = pa.schema(table.schema().to_arrow()), table.metadata().partition_columns
        note = CommitProperties(custom_metadata={"userMetadata": "Ceara takeover"}, max_commit_retries=0)
        guard()
        with suppress(CommitFailedError):  # Then it is used up already.
            table.create_write_transaction([], "append", schema, partitions or None, commit_properties=note)

    def commit(
        self,
        schema: pa.Schema,
        added: Sequence[DataFile],
        *,
        onto: int | None,
        removed: Sequence[DataFile] = (),
        partition_by: Sequence[str] = (),
        run: int = 0,
        guard: Guard = lambda: None,
    ) -> int:
        """Make ``added`` the table's content, or add it to version ``onto``. Returns the new version."""
        from deltalake import CommitProperties, Schema
        from deltalake.transaction import RemoveAction, create_table_with_add_actions

        now = int(time.time() * 1000)
        adds = [_add_action(file, now) for file in added]
        # Without retries a commit can only land on the version that was read, so its number is known.
        properties = CommitProperties(
            custom_metadata={"userMetadata": f"{RUN_LABEL} {run}"}, max_commit_retries=0
        )
        partitions = list(partition_by) or None
        with self._sole_writer():
            if onto is not None:
                self.restore(onto, guard)  # The order of rows is in Ceara's own files, not in compacted ones.
            table = None if not self.exists() else self.open()
            if table is not None and not _is_ours(table):
                raise InputError(
                    f"{self.folder} is a Delta table that Ceara did not write, and the lake needs that name. "
                    "Move the table, or name another lake with --lake."
                )
            guard()
            if table is None or pa.schema(table.schema().to_arrow()).names != schema.names:
                create_table_with_add_actions(
                    self.folder,
                    Schema.from_arrow(schema),
                    adds,
                    mode="error" if table is None else "overwrite",
                    partition_by=partitions,
                    storage_options=self._access,
                    configuration=TABLE_PROPERTIES,
                    commit_properties=properties,
                )
                return 0 if table is None else table.version() + 1
            version = table.version()
            removes = [
                RemoveAction(file.path, True, now, file.size, dict(file.partition)) for file in removed
            ]
            mode = "overwrite" if onto is None else "append"
            table.create_write_transaction(
                [*adds, *removes], mode, schema, partitions, commit_properties=properties
            )
        return version + 1

    @contextmanager
    def _sole_writer(self) -> Iterator[None]:
        from deltalake.exceptions import CommitFailedError

        try:
            yield
        except CommitFailedError as error:
            raise CearaError(
                f"Another writer changed {self.folder} meanwhile ({error}). Run the study again."
            ) from None


def _is_ours(table: DeltaTable) -> bool:
    if TABLE_PROPERTIES.items() <= table.metadata().configuration.items():
        return True
    # Its owner may have changed the properties since.
    return any(str(commit.get("userMetadata")).startswith(RUN_LABEL) for commit in table.history())


@lru_cache(maxsize=256)
def _files_of(folder: str, version: int, log_entry: FileStamp) -> list[DataFile]:
    """A version never changes, unless its table is deleted and made again, which ``log_entry`` shows."""
    files = []
    for action in pa.table(DeltaFolder(folder).open(version).get_add_actions(flatten=True)).to_pylist():
        lowest, highest, partition = (
            {
                key.removeprefix(prefix): value
                for key, value in action.items()
                if key.startswith(prefix) and value is not None
            }
            for prefix in ("min.", "max.", "partition.")
        )
        partition = {name: str(value) for name, value in partition.items()}
        path = unquote(action["path"])
        files.append(DataFile(path, action["size_bytes"], action["num_records"], lowest, highest, partition))
    return sorted(files, key=lambda file: file.path)


def _add_action(file: DataFile, now: int) -> Any:
    from deltalake.transaction import AddAction

    stats = {"numRecords": file.rows, "minValues": dict(file.lowest), "maxValues": dict(file.highest)}
    return AddAction(
        file.path, file.size, dict(file.partition), now, True, json.dumps({**stats, "nullCount": {}})
    )
