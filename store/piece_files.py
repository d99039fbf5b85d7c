"""Genotype pieces as Parquet files: how tasks write them, and read them back in genomic order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ceara.genome.columns import concatenate, numbers_of
from ceara.genome.limits import MAX_POSITION
from ceara.store.lake import UnalignedRows
from ceara.store.layout import FILE_SHIFT, Layout, StoredPiece, TaskSpan
from ceara.store.parquet_files import DataFile, ParquetFileWriter, open_stored
from ceara.store.scaffold_files import ScaffoldReader, ScaffoldWriter, listed_pieces, new_path

_OPEN_FILES = 64
_OWN_FILE_BYTES = 2 << 20  # A shorter run of rows shares a file.
_SLAB_CALLS = 16 << 20
# Packed differences are as small as zstd makes these columns, and several times faster.
_INTEGERS = ("pos", "site", "block", "source_order", "called", "alt_count", "het_count")
_WRITING: dict[str, Any] = {
    "use_dictionary": ["chrom", "ref", "alt", "source"],
    "column_encoding": dict.fromkeys(_INTEGERS, "DELTA_BINARY_PACKED"),
    "codecs": {**dict.fromkeys(_INTEGERS, "none"), "marker": "snappy"},
    "write_statistics": ["pos"],
    "write_batch_size": 1 << 13,
}


@dataclass
class _OpenPiece:
    writer: ParquetFileWriter
    first: int
    last: int


def write_pieces(folder: str, source: str, batches: Iterable[pa.RecordBatch]) -> list[StoredPiece]:
    """Write ordered runs of rows. Short ones share a file; a long one's goes on until its positions go back."""
    pieces: list[StoredPiece] = []
    current: dict[str, _OpenPiece] = {}
    scaffolds = ScaffoldWriter(folder, source, _WRITING)

    def close(chrom: str) -> None:
        piece = current.pop(chrom)
        file = piece.writer.close()
        pieces.append(StoredPiece(source, chrom, piece.first, piece.last, file.rows, file.path, file.size))

    for batch in batches:
        chrom, pos = batch["chrom"][0].as_py(), numbers_of(batch, "pos")
        if chrom in current and pos[0] < current[chrom].last:
            close(chrom)
        if chrom not in current:
            if (size := batch.nbytes) < _OWN_FILE_BYTES:
                pieces += scaffolds.add(batch, size)
                continue
            if len(current) >= _OPEN_FILES:
                close(next(iter(current)))
            writer = ParquetFileWriter(folder, new_path(source), batch.schema, **_WRITING)
            current[chrom] = _OpenPiece(writer, int(pos[0]), int(pos[0]))
        scaffolds.release()
        current[chrom].writer.write(pa.Table.from_batches([batch]))
        current[chrom].last = int(pos[-1])
    for chrom in list(current):
        close(chrom)
    return pieces + scaffolds.flush()


def data_files(pieces: Iterable[StoredPiece], partitions: Mapping[str, Mapping[str, str]]) -> list[DataFile]:
    """The pieces' files as Delta's log lists them. One that scaffolds share has no bounds on ``chrom``."""
    by_path: dict[str, list[StoredPiece]] = {}
    for piece in pieces:
        by_path.setdefault(piece.path, []).append(piece)
    files = []
    for path, own in by_path.items():
        source = own[0].source
        names = {"source": source, "chrom": own[0].chrom} if own[0].group is None else {"source": source}
        lowest = {**names, "pos": min(piece.first for piece in own)}
        highest = {**names, "pos": max(piece.last for piece in own)}
        rows = sum(piece.rows for piece in own)
        files.append(DataFile(path, own[0].size, rows, lowest, highest, partitions[source]))
    return files


def pieces_in(folder: str, files: Sequence[DataFile]) -> list[StoredPiece]:
    """The reverse of ``data_files``. Only the footers of the files that scaffolds share are read."""

    def pieces(file: DataFile) -> list[StoredPiece]:
        low, high = file.lowest, file.highest
        if "chrom" not in low:
            return listed_pieces(folder, low["source"], file.path, file.size)
        return [
            StoredPiece(low["source"], low["chrom"], low["pos"], high["pos"], file.rows, file.path, file.size)
        ]

    return [piece for file in files for piece in pieces(file)]


def _inside(rows: pa.RecordBatch, span: TaskSpan) -> pa.RecordBatch:
    start, stop = np.searchsorted(numbers_of(rows, "pos"), [span.start, span.end + 1])
    return rows.slice(start, stop - start)


def _read_piece(
    folder: str, piece: StoredPiece, span: TaskSpan, columns: Sequence[str], rows: int
) -> Iterator[pa.RecordBatch]:
    with open_stored(folder, piece.path, piece.size) as raw:
        file = pq.ParquetFile(raw)
        position = file.schema_arrow.get_field_index("pos")
        bounds = (
            file.metadata.row_group(group).column(position).statistics for group in range(file.num_row_groups)
        )
        groups = [
            group
            for group, bound in enumerate(bounds)
            if bound is None or (bound.max >= span.start and bound.min <= span.end)
        ]
        # A batch of many samples has short row groups, so without its calls they are read together.
        for together in [[group] for group in groups] if "calls" in columns or not groups else [groups]:
            for batch in file.iter_batches(rows, together, list(columns), use_threads=False):
                if len(inside := _inside(batch, span)):
                    yield inside


class _Cursor:
    """A piece that is being read: ``held`` has every row of it below ``bound`` that is not yet taken."""

    def __init__(self, batch: int, rest: Iterator[pa.RecordBatch], first: int) -> None:
        self.batch = batch
        self.rest = rest
        self.held: pa.RecordBatch | None = None
        self.bound = first

    def advance(self) -> None:
        more = next(self.rest, None)
        if more is None:
            self.bound = MAX_POSITION + 1
        else:
            self.held = more if self.held is None else concatenate([self.held, more])
            self.bound = more["pos"][-1].as_py()

    def take_below(self, limit: int) -> pa.RecordBatch | None:
        if self.held is None or not (count := int(np.searchsorted(numbers_of(self.held, "pos"), limit))):
            return None
        taken = self.held.slice(0, count)
        self.held = self.held.slice(count) if count < len(self.held) else None
        return taken


def read_slabs(
    folder: str, layout: Layout, spans: Iterable[TaskSpan], columns: Mapping[int, Sequence[str]]
) -> Iterator[UnalignedRows]:
    """Merge the pieces of every batch by position, holding a few megabytes of each."""
    batch_of = {source: batch.number for batch in layout.batches for source in batch.sources}
    index_of = {
        source: index
        for batch in layout.batches
        if len(batch.sources) > 1
        for index, source in enumerate(batch.sources)
    }
    samples = sum(batch.sample_count for batch in layout.batches if "calls" in columns.get(batch.number, ()))
    rows = int(np.clip(_SLAB_CALLS // (samples + 1), 64, 1 << 17))
    scaffolds = ScaffoldReader(folder)

    def read(piece: StoredPiece, span: TaskSpan) -> Iterator[pa.RecordBatch]:
        wanted = [*columns[batch_of[piece.source]], "source_order"]
        if piece.group is None:
            stored = _read_piece(folder, piece, span, wanted, rows)
        else:
            whole, is_inside = (
                scaffolds.read(piece, wanted),
                span.start <= piece.first <= piece.last <= span.end,
            )
            stored = filter(len, [whole if is_inside else _inside(whole, span)])
        return _numbered(stored, index_of.get(piece.source))

    for span in spans:
        pieces = [piece for piece in span.pieces if batch_of[piece.source] in columns]
        slabs: Iterable[dict[int, list[pa.RecordBatch]]]
        if all(piece.group is not None for piece in pieces):
            slabs = [_by_batch((batch_of[p.source], part) for p in pieces for part in read(p, span))]
        else:
            slabs = _merged([_Cursor(batch_of[p.source], read(p, span), p.first) for p in pieces])
        for taken in filter(None, slabs):
            yield span.chrom, {number: _in_order(parts) for number, parts in taken.items()}


def _merged(cursors: list[_Cursor]) -> Iterator[dict[int, list[pa.RecordBatch]]]:
    """Each batch's rows in successive stretches of positions."""
    while cursors:
        lowest = min(cursor.bound for cursor in cursors)
        for cursor in cursors:
            if cursor.bound == lowest:
                cursor.advance()
        limit = min(cursor.bound for cursor in cursors)
        yield _by_batch((cursor.batch, cursor.take_below(limit)) for cursor in cursors)
        cursors = [cursor for cursor in cursors if cursor.held is not None or cursor.bound <= MAX_POSITION]


def _by_batch(parts: Iterable[tuple[int, pa.RecordBatch | None]]) -> dict[int, list[pa.RecordBatch]]:
    grouped: dict[int, list[pa.RecordBatch]] = {}
    for batch, records in parts:
        if records is not None:
            grouped.setdefault(batch, []).append(records)
    return grouped


def _numbered(batches: Iterator[pa.RecordBatch], index: int | None) -> Iterator[pa.RecordBatch]:
    """The rows, with their file's index in its batch in the upper bits of ``source_order``."""
    for rows in batches:
        if index is not None:
            order = index << FILE_SHIFT | numbers_of(rows, "source_order") & (1 << FILE_SHIFT) - 1
            columns = rows.columns
            columns[rows.schema.get_field_index("source_order")] = pa.array(order)
            rows = pa.RecordBatch.from_arrays(columns, schema=rows.schema)
        yield rows


def _in_order(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
    records = concatenate(parts)
    if len(parts) == 1:
        return records
    return records.take(np.lexsort((numbers_of(records, "source_order"), numbers_of(records, "pos"))))
