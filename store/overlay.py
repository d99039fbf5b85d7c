"""Leaving out, as a scan reads, the calls that newer files have replaced.

The lake keeps the rows of a replaced file, because they still count at the positions that the newer file
lacks, and come back if it is withdrawn.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ceara.genome.columns import numbers_of
from ceara.store.layout import FILE_SHIFT, Batch, Layout, Stack

BatchRecords = Mapping[int, pa.RecordBatch]  # By batch number.


def standing_records(layout: Layout, records: BatchRecords) -> BatchRecords:
    """One slab's records, without the rows that no sample takes its call from."""
    batches = [batch for batch in layout.batches if batch.number in records]
    if not any(batch.replacements or batch.ranks for batch in batches):
        return records
    current = {batch.number: _without_replaced_files(batch, records[batch.number]) for batch in batches}
    standing = dict(current)
    for number in (batch.number for batch in batches if batch.only_stacked):
        pos = numbers_of(current[number], "pos")
        stacks = (stack for stack in layout.stacks if number in stack.batches)
        used = np.any([newest_batches(layout, stack, current, pos) == number for stack in stacks], axis=0)
        standing[number] = current[number].filter(pa.array(used))
    return {number: rows for number, rows in standing.items() if len(rows)}


def newest_batches(layout: Layout, stack: Stack, records: BatchRecords, pos: np.ndarray) -> np.ndarray:
    """For each position, the number of the stack's batch with the newest file that has it; 0 if none has."""
    newest, best = np.zeros(len(pos), np.int64), np.full(len(pos), -1)
    for batch in layout.batches:
        if batch.number in stack.batches and batch.number in records:
            rows = records[batch.number]
            own_pos, own_ranks = numbers_of(rows, "pos"), np.array(batch.ranks)[_file_indices(batch, rows)]
            for rank in np.unique(own_ranks):
                newer = (rank > best) & np.isin(pos, own_pos[own_ranks == rank])
                newest[newer], best[newer] = batch.number, rank
    return newest


def _file_indices(batch: Batch, rows: pa.RecordBatch) -> np.ndarray:
    """Each row's index in ``batch.sources``."""
    if len(batch.sources) == 1:
        return np.zeros(len(rows), np.int64)
    return numbers_of(rows, "source_order") >> FILE_SHIFT


def _without_replaced_files(batch: Batch, rows: pa.RecordBatch) -> pa.RecordBatch:
    if not batch.replacements:
        return rows
    pos, files = numbers_of(rows, "pos"), _file_indices(batch, rows)
    present = set(np.unique(files).tolist())
    replaced = np.zeros(len(rows), bool)
    for old, new in batch.replacements:
        if old in present and new in present:
            replaced |= (files == old) & np.isin(pos, pos[files == new])
    return rows.filter(pa.array(~replaced))
