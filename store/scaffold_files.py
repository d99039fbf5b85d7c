"""Parquet files that hold the pieces of many small chromosomes. Their footer lists the pieces."""

from __future__ import annotations

import json
import uuid
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ceara.genome.columns import concatenate
from ceara.store.layout import StoredPiece
from ceara.store.parquet_files import ParquetFileWriter, open_stored

_INDEX = b"ceara.pieces"
_GROUP_BYTES = 1 << 20  # Small, since a file may have its scaffolds in any order, and a group is read whole.
_FILE_BYTES = 32 << 20
_CACHED_BYTES = 128 << 20


class ScaffoldWriter:
    """Gathers runs of rows, each of one chromosome and in order, and writes them when they fill a file."""

    def __init__(self, folder: str, source: str, options: Mapping[str, Any]) -> None:
        self._folder, self._source, self._options = folder, source, options
        self._groups: list[list[pa.RecordBatch]] = []
        self._index: list[tuple[str, int, int, int, int, int]] = []
        self._file_bytes = self._group_bytes = self._group_rows = 0
        self._has_slices = False

    def add(self, run: pa.RecordBatch, size: int) -> list[StoredPiece]:
        """Take a run of ``size`` bytes. Returns the pieces of the file that it completes, if it does."""
        if not self._groups or self._group_bytes >= _GROUP_BYTES:
            self.release()
            self._groups.append([])
            self._group_bytes = self._group_rows = 0
        chrom, pos = run["chrom"][0].as_py(), run["pos"]
        self._index.append(
            (chrom, pos[0].as_py(), pos[-1].as_py(), len(run), len(self._groups) - 1, self._group_rows)
        )
        self._groups[-1].append(run)
        self._has_slices = True
        self._group_rows += len(run)
        self._group_bytes += size
        self._file_bytes += size
        return self.flush() if self._file_bytes >= _FILE_BYTES else []

    def release(self) -> None:
        """Copy the latest runs, which are slices, so that they no longer hold the rows around them in memory."""
        if self._has_slices:
            runs = self._groups[-1]
            self._groups[-1], self._has_slices = [concatenate([*runs, runs[0].slice(0, 0)])], False

    def flush(self) -> list[StoredPiece]:
        """Write the runs in hand, and return their pieces."""
        if not self._groups:
            return []
        self.release()
        schema = self._groups[0][0].schema.with_metadata({_INDEX: json.dumps(self._index)})
        writer = ParquetFileWriter(self._folder, new_path(self._source), schema, **self._options)
        for runs in self._groups:
            writer.write(pa.Table.from_batches(runs), one_group=True)
        file = writer.close()
        pieces = _listed(self._source, file.path, file.size, self._index)
        self._groups, self._index, self._file_bytes = [], [], 0
        return pieces


def new_path(source: str) -> str:
    """A random name, so that a repeated task never writes over its first attempt."""
    return f"{source}/{uuid.uuid4().hex}.parquet"


def _listed(source: str, path: str, size: int, index: Sequence[Sequence[Any]]) -> list[StoredPiece]:
    pieces = [
        StoredPiece(source, chrom, first, last, rows, path, size, group, offset)
        for chrom, first, last, rows, group, offset in index
    ]
    return pieces if len(pieces) > 1 else [replace(pieces[0], group=None)]


@lru_cache(maxsize=1 << 12)
def listed_pieces(folder: str, source: str, path: str, size: int) -> list[StoredPiece]:
    """The pieces in a file's footer. No file is ever changed, so they can be remembered."""
    with open_stored(folder, path, size) as raw:
        return _listed(source, path, size, json.loads(pq.read_schema(raw).metadata[_INDEX]))


class ScaffoldReader:
    """Reads pieces out of their row groups, and keeps the latest groups for the pieces that follow."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._groups: OrderedDict[tuple[object, ...], pa.RecordBatch] = OrderedDict()
        self._footers: dict[str, pq.FileMetaData] = {}
        self._bytes = 0

    def read(self, piece: StoredPiece, columns: Sequence[str]) -> pa.RecordBatch:
        key = (piece.path, piece.group, *columns)
        if key not in self._groups:
            with open_stored(self._folder, piece.path, piece.size) as raw:
                file = pq.ParquetFile(raw, metadata=self._footers.get(piece.path))
                self._footers[piece.path] = file.metadata
                rows = file.read_row_group(piece.group, list(columns), use_threads=False)
            self._groups[key] = concatenate(rows.replace_schema_metadata().to_batches())
            self._bytes += self._groups[key].nbytes
            while self._bytes > _CACHED_BYTES and len(self._groups) > 1:
                self._bytes -= self._groups.popitem(last=False)[1].nbytes
        self._groups.move_to_end(key)
        return self._groups[key].slice(piece.offset, piece.rows)
