"""A table of variants that is too long to travel to tasks whole: each task reads the rows beside its blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ceara.genome.chromosomes import chromosome_key

if TYPE_CHECKING:  # A run with nothing to do imports this, and should not wait for numba.
    from ceara.genome.block import Block
    from ceara.store.operands import Shared
    from ceara.store.workspace import Workspace

# Gives the named columns of some consecutive rows, on the driver or in a task.
TablePart = Callable[[Sequence[str]], pa.Table]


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
    def of_parts(cls, workspace: Workspace, schema: pa.Schema, parts: Sequence[TablePart]) -> SiteTable:
        runs: dict[str, list[_Run]] = {}
        for number, part in enumerate(parts):
            rows = part(["chrom", "pos"])
            names, pos = rows["chrom"].combine_chunks(), rows["pos"].to_numpy()
            edges = np.flatnonzero(np.diff(names.dictionary_encode().indices, prepend=-1, append=-1))
            for start, stop in zip(edges.tolist(), edges[1:].tolist(), strict=False):
                run = _Run(number, start, stop, int(pos[start]), int(pos[stop - 1]))
                runs.setdefault(chromosome_key(names[start].as_py()), []).append(run)
        return cls(schema, parts, workspace.share(runs))

    @classmethod
    def of_rows(cls, workspace: Workspace, rows: pa.Table) -> SiteTable:
        """For rows that the driver holds, in any order."""
        ordered = rows.sort_by([("chrom", "ascending"), ("pos", "ascending")])
        return cls.of_parts(workspace, rows.schema, [shared_part(workspace, ordered)])

    def beside(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, pa.Table]]:
        """Each block, with the rows from its first position to its last."""
        runs = self.runs.load()

        @lru_cache(maxsize=2)
        def load(part: int) -> pa.Table:
            return self.parts[part](self.schema.names).combine_chunks()

        for block in blocks:
            found = [self.schema.empty_table()]
            for run in runs.get(chromosome_key(block.chrom), ()):
                if run.first <= block.pos[-1] and run.last >= block.pos[0]:
                    rows = load(run.part)[run.start : run.stop]
                    start, stop = np.searchsorted(rows["pos"].to_numpy(), [block.pos[0], block.pos[-1] + 1])
                    found.append(rows[start:stop])
            yield block, pa.concat_tables(found).combine_chunks()


def shared_part(workspace: Workspace, rows: pa.Table) -> TablePart:
    shared = workspace.share(rows)
    return lambda columns: shared.load().select(list(columns))
