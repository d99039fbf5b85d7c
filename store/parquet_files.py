"""The Parquet files of a table: writing them, and opening them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ceara.formats.files import create_file, exists, open_binary
from ceara.genome.errors import InputError
from ceara.store.row_filters import Where, matching, may_match

_ROW_GROUP = 1 << 18
_NEVER_A_RANGE = ("ref", "alt", "marker", "kind", "donor_allele")


@dataclass(frozen=True)
class DataFile:
    """A Parquet file of a table, by its path inside the table's folder."""

    path: str
    size: int
    rows: int
    lowest: Mapping[str, Any] = field(default_factory=dict)
    highest: Mapping[str, Any] = field(default_factory=dict)
    partition: Mapping[str, str] = field(default_factory=dict)


class ParquetFileWriter:
    """Writes one file of a table, with zstd for each column that ``codecs`` does not name."""

    def __init__(
        self,
        folder: str,
        path: str,
        schema: pa.Schema,
        codecs: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        self._sink = create_file(f"{folder}/{path}")
        options.update(compression="zstd", compression_level=1)
        if codecs:
            options["compression"] = {name: codecs.get(name, "zstd") for name in schema.names}
            options["compression_level"] = {name: 1 for name in schema.names if name not in codecs}
        self._writer = pq.ParquetWriter(self._sink, schema, **options)
        self.path = path
        self.rows = 0

    def write(self, rows: pa.Table, one_group: bool = False) -> None:
        self._writer.write_table(rows, row_group_size=len(rows) if one_group else _ROW_GROUP)
        self.rows += len(rows)

    def close(self) -> DataFile:
        self._writer.close()
        size = self._sink.tell()
        self._sink.close()
        return DataFile(self.path, size, self.rows)


def result_options(schema: pa.Schema) -> dict[str, Any]:
    """A table of variants may have millions of rows, and their positions and names seldom repeat."""
    if "pos" not in schema.names:
        # Nor do the numbers of a matrix, and a dictionary of them is slow to give up on.
        flat = [field.name for field in schema if not pa.types.is_list(field.type)]
        return {"use_dictionary": flat, "write_statistics": flat}
    return {
        "use_dictionary": [name for name in schema.names if name not in ("pos", "marker")],
        "column_encoding": {"pos": "DELTA_BINARY_PACKED"},
        "write_statistics": [name for name in schema.names if name not in _NEVER_A_RANGE],
    }


def write_file(
    folder: str, path: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> DataFile | None:
    """Write the batches, in row groups of a useful size. No rows, no file."""
    writer = None
    for rows in gathered(batches):
        writer = writer or ParquetFileWriter(folder, path, schema, **result_options(schema))
        writer.write(rows.select(schema.names).cast(schema))
    return writer.close() if writer else None


def open_stored(folder: str, path: str, size: int) -> pa.NativeFile:
    """Open a table's file, which must be whole."""
    whole = f"{folder}/{path}"
    try:
        if (raw := open_binary(whole)).size() == size:
            return raw
        raw.close()
    except InputError:
        if exists(whole):
            raise
    mend = "" if folder.endswith("/ledger") else ", or run the study again to mend the latest run's tables"
    raise InputError(f"The lake's file {whole} is missing or incomplete. Restore it from a backup{mend}.")


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The batches, as tables large enough for a row group."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size > 16 << 20:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def has_rows_like(file: pq.ParquetFile, group: int, where: Where) -> bool:
    """It looks at the group's statistics, and then at the filter's own columns, which are quick to read."""
    filters = {name: wanted for name, wanted in where.items() if name in file.schema_arrow.names}
    if not may_match(file.metadata.row_group(group), filters):
        return False
    return not filters or len(matching(file.read_row_group(group, list(filters)), filters)) > 0


def read_group(path: str, group: int, columns: Sequence[str]) -> pa.Table:
    with open_binary(path) as raw:
        return pq.ParquetFile(raw).read_row_group(group, list(columns), use_threads=False)
