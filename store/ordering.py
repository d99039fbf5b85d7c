"""Putting a reader's records into the form in which they are stored, inside an ingest task."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ceara.genome.block import BatchPart, Block, site_columns
from ceara.genome.columns import buffers_of, concatenate, numbers_of
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_CHROMOSOMES, MAX_ROWS_AT_POSITION
from ceara.genome.packing import is_run
from ceara.genome.records import make_records
from ceara.genome.single_alleles import is_invariant

BLOCK_BASES = 1_000_000
_GROUP_BYTES = 8 << 20
_UNSORTED_GROUP_BYTES = 128 << 20  # Each sorted group of an unsorted file becomes new files, so make few.
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class RowSummary:
    """What ingest needs to know of stored rows without reading them again. Summaries add up."""

    rows: Counter[str] = field(default_factory=Counter)  # Each chromosome's rows with an ALT allele,
    last: dict[str, int] = field(default_factory=dict)  # its last position
    sites: Counter[str] = field(default_factory=Counter)  # and a sum of hashes of its variants.
    first: dict[str, int] = field(default_factory=dict)
    may_repeat: bool = False

    def add(self, other: RowSummary) -> None:
        self.rows.update(other.rows)
        self.sites.update(other.sites)
        self.last.update({chrom: max(pos, self.last.get(chrom, 0)) for chrom, pos in other.last.items()})
        self.first.update({chrom: min(pos, self.first.get(chrom, pos)) for chrom, pos in other.first.items()})
        self.may_repeat |= other.may_repeat


def reordered(records: pa.RecordBatch, order: np.ndarray) -> pa.RecordBatch:
    """The records with sample ``order[k]`` in place ``k``."""
    part = BatchPart(records, len(order), np.arange(len(records)), order, np.arange(len(order)))
    block = Block("", site_columns(records), [part], len(order))
    return make_records(records["chrom"], block.pos, records["ref"], records["alt"], **block.arrays())


def stored_rows(
    records: Iterable[pa.RecordBatch], source: str, first_order: int, summary: RowSummary, origin: str
) -> Iterator[pa.RecordBatch]:
    """Row groups of one chromosome each, in order of position, with the columns that the lake adds."""
    crowded: tuple[str, int, int] = ("", -1, 0)  # The last position so far, and its rows.
    for group in _groups(records):
        added = {
            "block": pa.array((numbers_of(group, "pos") // BLOCK_BASES).astype(np.int32)),
            "source_order": pa.array(first_order + np.arange(len(group))),
            "source": pa.repeat(source, len(group)),
        }
        first_order += len(group)
        for run in _runs(
            pa.RecordBatch.from_arrays([*group.columns, *added.values()], [*group.schema.names, *added])
        ):
            chrom, pos = run["chrom"][0].as_py(), numbers_of(run, "pos")
            carried = crowded[2] if crowded[:2] == (chrom, pos[0]) else 0
            summary.may_repeat |= bool(pos[0] <= summary.last.get(chrom, -1)) or _has_repeats(run, pos)
            at_first = np.searchsorted(pos, pos[0], "right")
            at_last = len(pos) - np.searchsorted(pos, pos[-1])
            crowded = (chrom, int(pos[-1]), int(at_last) + carried * (pos[0] == pos[-1]))
            full = np.flatnonzero(pos[MAX_ROWS_AT_POSITION:] == pos[:-MAX_ROWS_AT_POSITION])
            if len(full) or carried + at_first > MAX_ROWS_AT_POSITION:
                raise InputError(
                    f"{origin} has more than the limit of {MAX_ROWS_AT_POSITION:,} variants at "
                    f"{chrom}:{pos[full[0] if len(full) else 0]}. Remove the repeated or unplaced records."
                )
            rows = Counter({chrom: len(run) - int(is_invariant(run).sum())})
            sites = Counter({chrom: _hash_sum(run)})
            summary.add(RowSummary(rows, {chrom: int(pos[-1])}, sites, {chrom: int(pos[0])}))
            if len(summary.rows) > MAX_CHROMOSOMES:
                raise InputError(
                    f"{origin} has more than the limit of {MAX_CHROMOSOMES:,} chromosomes. Check its first column."
                )
            yield run


def _groups(records: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    size = setbacks = 0
    for batch in records:
        if len(batch):
            held.append(batch)
            size += batch.nbytes
            pos = numbers_of(batch, "pos")
            setbacks += int(np.count_nonzero(pos[1:] < pos[:-1]))
        if size > (_GROUP_BYTES if setbacks < 32 else _UNSORTED_GROUP_BYTES):
            yield concatenate(held)
            held, size, setbacks = [], 0, 0
    if held:
        yield concatenate(held)


def _runs(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    pos, names = numbers_of(rows, "pos"), rows["chrom"]
    if (pos[1:] >= pos[:-1]).all() and names.slice(1).equals(names.slice(0, len(names) - 1)):
        yield rows
        return
    codes = pc.dictionary_encode(names).indices.to_numpy()
    order = np.lexsort((pos, codes))
    edges = np.flatnonzero(np.diff(codes[order], prepend=-1, append=-1))
    rows = rows if is_run(order) else rows.take(order)
    for start, stop in zip(edges, edges[1:], strict=False):
        yield rows.slice(start, stop - start)


def _has_repeats(run: pa.RecordBatch, pos: np.ndarray) -> bool:
    if not len(shared := np.flatnonzero(pos[1:] == pos[:-1])):
        return False
    keys = numbers_of(run, "site")[np.union1d(shared, shared + 1)]
    return len(np.unique(keys)) < len(keys)


def _hash_sum(run: pa.RecordBatch) -> int:
    """Equal for the same variants with the same REF, in whatever order and pieces they came."""
    letters, starts = buffers_of(run["ref"])
    first_letter = letters[np.minimum(starts[:-1], len(letters) - 1)] if len(letters) else np.uint8(0)
    mixed = (numbers_of(run, "site").view(np.uint64) * _MIX + first_letter) * _MIX
    return int((((mixed ^ mixed >> np.uint64(31)) * _MIX) >> np.uint64(24)).sum())
