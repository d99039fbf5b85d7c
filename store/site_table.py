"""A table of variants that is too long to travel to tasks whole: each task reads the rows beside its blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ceara.genome.chromosomes import chromosome_key, sort_chromosomes
from ceara.store.parquet_files import gathered, result_options

if TYPE_CHECKING:  # A run with nothing to do imports this, and should not wait for numba.
    from ceara.execution.executor import Executor
    from ceara.execution.operands import Shared
    from ceara.genome.block import Block

# Gives the named columns of some consecutive rows, on the driver or in a task.
TablePart = Callable[[Sequence[str]], pa.Table]
_PARTS_HELD = 3


@dataclass(frozen=True)
class _Run:
    """Rows of one chromosome in one part, with their first and last positions."""

    part: int
    start: int
    stop: int
    first: int
    last: int


@dataclass(frozen=True)
class SiteTable:
    """Rows with ``chrom`` and ``pos``, in order of position on each chromosome. Spelling does not count."""

    schema: pa.Schema
    parts: Sequence[TablePart]
    runs: Shared[Mapping[str, Sequence[_Run]]]

    @classmethod
    def of_parts(cls, executor: Executor, schema: pa.Schema, parts: Sequence[TablePart]) -> SiteTable:
        runs: dict[str, list[_Run]] = {}
        for number, part in enumerate(parts):
            rows = part(["chrom", "pos"])
            names, pos = rows["chrom"].combine_chunks(), rows["pos"].to_numpy()
            edges = np.flatnonzero(np.diff(names.dictionary_encode().indices, prepend=-1, append=-1))
            for start, stop in zip(edges.tolist(), edges[1:].tolist(), strict=False):
                run = _Run(number, start, stop, int(pos[start]), int(pos[stop - 1]))
                runs.setdefault(chromosome_key(names[start].as_py()), []).append(run)
        return cls(schema, parts, executor.share(runs))

    @classmethod
    def of_rows(cls, executor: Executor, rows: pa.Table) -> SiteTable:
        """For rows that the driver holds, in any order."""
        ordered = rows.take(np.lexsort((rows["pos"].to_numpy(), chromosome_ranks(rows["chrom"]))))
        return cls.of_parts(executor, rows.schema, shared_parts(executor, rows.schema, ordered.to_batches()))

    @property
    def row_count(self) -> int:
        return sum(run.stop - run.start for runs in self.runs.load().values() for run in runs)

    @cached_property
    def _reader(self) -> tuple[Mapping[str, Sequence[_Run]], Callable[[int], tuple[pa.Table, np.ndarray]]]:
        """Kept for a whole task, which may go through thousands of scaffolds in one part."""

        @lru_cache(maxsize=_PARTS_HELD)
        def load(part: int) -> tuple[pa.Table, np.ndarray]:
            rows = self.parts[part](self.schema.names).combine_chunks()
            return rows, rows["pos"].to_numpy()

        return self.runs.load(), load

    def beside(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, pa.Table]]:
        """Each block, with the rows from its first position to its last on each of its chromosomes."""
        runs, load = self._reader
        for block in blocks:
            near: list[list[int]] = []  # Each stretch's part, first row and stop.
            for chrom, own in block.chromosome_rows:
                first, last = int(block.pos[own.start]), int(block.pos[own.stop - 1])
                for run in runs.get(chromosome_key(chrom), ()):
                    start, stop = run.start, run.stop
                    if run.first > last or run.last < first:
                        continue
                    if run.first < first or run.last > last:
                        pos = load(run.part)[1][start:stop]
                        start, stop = (start + pos.searchsorted([first, last + 1])).tolist()
                    if near and near[-1][::2] == [run.part, start]:
                        near[-1][2] = stop
                    else:
                        near.append([run.part, start, stop])
            rows = [load(part)[0][start:stop] for part, start, stop in near]
            yield block, pa.concat_tables([self.schema.empty_table(), *rows]).combine_chunks()


def chromosome_ranks(chrom: pa.ChunkedArray) -> np.ndarray:
    """Numbers that sort the rows by chromosome in natural order, in which a scan meets them."""
    import pyarrow.compute as pc

    names = pa.array(sort_chromosomes(chrom.unique().to_pylist()), chrom.type)
    return pc.index_in(chrom, names).to_numpy()


def shared_parts(executor: Executor, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> list[TablePart]:
    """Rows that travel from the driver as one Parquet file in memory: a few bytes for each variant."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd", **result_options(schema)) as writer:
        for rows in gathered(filter(len, batches)):
            writer.write_table(rows.cast(schema))
    content = sink.getvalue()
    groups = pq.ParquetFile(pa.BufferReader(content)).num_row_groups
    shared = executor.share(np.frombuffer(content, np.uint8))

    def read(group: int, columns: Sequence[str]) -> pa.Table:
        file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(shared.load())))
        return file.read_row_group(group, list(columns), use_threads=False)

    return [partial(read, group) for group in range(groups)]
