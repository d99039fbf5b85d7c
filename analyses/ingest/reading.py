"""Reading new genotype files in parallel tasks, into pieces that are not yet visible."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from ceara.analyses.ingest.catalogue import Catalogue, StoredFile, stored_catalogues
from ceara.formats.genotypes.glow import GlowSource
from ceara.formats.genotypes.source import GenotypeSource, ReadOptions, RecordError, Tally
from ceara.formats.streams import Split, compression_of
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import announce
from ceara.jobs.runtime.context import Context
from ceara.store.glow_bridge import glow_frame
from ceara.store.lake import RowSink
from ceara.store.layout import StoredPiece
from ceara.store.ordering import RowSummary, reordered, stored_rows
from ceara.store.tables.genotypes import GENOTYPES

_READ_FIELDS = (
    "source",
    "records",
    "rows",
    "first",
    "last",
    "sites",
    "may_repeat",
    "notes",
    "warnings",
    "lengths",
)
_MADE_UP_LENGTH = 100
_TASK_BYTES = 64 << 20
_SLOW_GZIP_BYTES = 20 << 20


@dataclass(frozen=True)
class _NewFile:
    file: StoredFile
    reader: GenotypeSource
    options: ReadOptions
    order: np.ndarray | None  # Where its samples stand in another order than the batch's.


@dataclass
class _Outcome:
    source: str
    tally: Tally = field(default_factory=Tally)
    summary: RowSummary = field(default_factory=RowSummary)
    error: InputError | None = None


def take_over_unfinished(context: Context, catalogues: Sequence[Catalogue]) -> int | None:
    """Take the rows of the new files that a failed run has read already. Returns the version that has them."""
    if context.unfinished is None or "genotypes" not in context.unfinished.tables:
        return None
    unfinished = stored_catalogues(context.lake, context.unfinished).values()
    read = {
        file: catalogue.samples.get(file.sample_set) for catalogue in unfinished for file in catalogue.files
    }
    files = [(catalogue, file) for catalogue in catalogues for file in catalogue.files]
    known = {file.fingerprint for _, file in files}.union(
        file["fingerprint"] for memo in context.previous_memo.values() for file in memo["files"]
    )
    if dropped := [file.path for file in read if file.fingerprint not in known]:
        context.note(f"Left out, as no run was completed with it: {some_of(dropped)}.", len(dropped))
    kept = {file.source for catalogue, file in files if file not in catalogue.readers}
    if not kept <= {file.source for file in read}:
        return None
    spare = {
        (file.fingerprint, *file.depth_bounds, *samples): file
        for file, samples in read.items()
        if samples and file.source not in kept
    }
    for catalogue, file in files:
        key = (file.fingerprint, *file.depth_bounds, *catalogue.samples[file.sample_set])
        if file in catalogue.readers and (twin := spare.pop(key, None)):
            del catalogue.readers[file]
            for name in _READ_FIELDS:
                setattr(file, name, getattr(twin, name))
    return context.unfinished.tables["genotypes"].version


def read_new_files(context: Context, catalogues: Sequence[Catalogue]) -> list[StoredPiece]:
    """Read every new file and fill in its record. The first fault raises, with its file and line."""
    pending = [
        _NewFile(
            file,
            catalogue.readers[file],
            ReadOptions(file.depth_bounds[0], file.depth_bounds[1]),
            None if file.columns is None else np.argsort(file.columns),
        )
        for catalogue in catalogues
        for file in catalogue.files
        if file in catalogue.readers
    ]
    pieces, tallies = _read(context, pending)
    # Whether DS counts REF shows only in the file as a whole, so such a file is read a second time.
    backwards = [one for one in pending if (t := tallies[one.file.source]).ds_unlike_gt > 4 * t.ds_like_gt]
    stale = {one.file.source for one in backwards}
    context.lake.discard_genotypes(GENOTYPES, stale)
    for one in backwards:
        one.file.source = uuid.uuid4().hex[:16]
        one.file.warnings["its DS counts REF, against its GT, and was read as 2 - DS"] = 0
    again, more = _read(
        context, [replace(one, options=replace(one.options, ds_counts_ref=True)) for one in backwards]
    )
    for one in pending:
        tally = {**tallies, **more}[one.file.source]
        one.file.records, one.file.notes = tally.records, dict(tally.notes)
        one.file.warnings.update(tally.warnings)
        if 20 * tally.ds_unlike_gt > tally.ds_like_gt:
            one.file.warnings["homozygous calls whose DS says the opposite; DS was used"] = tally.ds_unlike_gt
        if not context.environment.file_digests.unchanged(one.reader.path):
            raise InputError(
                f"{one.reader.path} changed while it was read. Run again when it has been copied whole."
            )
    return [piece for piece in pieces if piece.source not in stale] + again


def _read(context: Context, pending: Sequence[_NewFile]) -> tuple[list[StoredPiece], dict[str, Tally]]:
    outcomes: list[list[_Outcome]] = []
    pieces: list[StoredPiece] = []
    jobs: list[tuple[Any, Callable[[Any, RowSink], list[_Outcome]]]] = [
        (glow_frame(context.executor.spark, one.reader.path), partial(_convert_task, one, one.reader))
        for one in pending
        if isinstance(one.reader, GlowSource)
    ]
    if own := [one for one in pending if not isinstance(one.reader, GlowSource)]:
        jobs.append((_tasks(context, own), _read_task))
    for items, task in jobs:
        done, staged = context.lake.stage_genotypes(GENOTYPES, items, task)
        outcomes, pieces = outcomes + done, pieces + staged
    tallies = {}
    for one in pending:
        tally, summary = Tally(), RowSummary()
        for outcome in (
            outcome for task in outcomes for outcome in task if outcome.source == one.file.source
        ):
            if isinstance(error := outcome.error, RecordError):
                raise InputError(
                    f"{one.reader.path}, {one.reader.unit} {tally.lines + error.line:,}: {error.problem}"
                )
            if error is not None:
                raise error
            tally.add(outcome.tally)
            summary.add(outcome.summary)
        file = one.file
        file.rows, file.last, file.sites = dict(summary.rows), summary.last, dict(summary.sites)
        file.may_repeat = summary.may_repeat
        file.first = summary.first
        # PLINK states a length that it does not know as just beyond the last variant.
        file.lengths = {
            chrom: length
            for chrom, length in file.lengths.items()
            if chrom in file.rows and not 0 <= length - file.last[chrom] <= _MADE_UP_LENGTH
        }
        tallies[file.source] = tally
    return pieces, tallies


def _tasks(context: Context, pending: Sequence[_NewFile]) -> list[list[tuple[_NewFile, int, Split]]]:
    """Consecutive splits, packed into tasks of about equal size."""
    sizes = [one.reader.stored_size() for one in pending]
    count = context.executor.task_count(sum(sizes), _TASK_BYTES)
    share = sum(sizes) / count + 1
    tasks: list[list[tuple[_NewFile, int, Split]]] = [[] for _ in range(count)]
    done = 0.0
    for one, size in zip(pending, sizes, strict=True):
        # Several files pack evenly only in pieces well below a task's share.
        splits = one.reader.splits(max(int(share if len(pending) == 1 else share / 4), size >> 13, 64))
        if len(splits) == 1 and size > _SLOW_GZIP_BYTES and compression_of(one.reader.path) == "gzip":
            announce(f"{one.file.path} is plain gzip, which only one task can read. bgzip is faster.")
        for number, split in enumerate(splits):
            tasks[min(int((done + size / len(splits) / 2) / share), count - 1)].append((one, number, split))
            done += size / len(splits)
    return [task for task in tasks if task]


def _read_task(splits: list[tuple[_NewFile, int, Split]], sink: RowSink) -> list[_Outcome]:
    outcomes = []
    for one, number, split in splits:
        outcomes.append(_store(one, number, partial(one.reader.read, split), sink))
        if outcomes[-1].error:
            break
    return outcomes


def _convert_task(
    one: _NewFile, reader: GlowSource, partition: tuple[int, Iterator[pa.RecordBatch]], sink: RowSink
) -> list[_Outcome]:
    return [_store(one, partition[0], partial(reader.convert, partition[1]), sink)]


def _store(
    one: _NewFile, number: int, read: Callable[[ReadOptions, Tally], Iterator[pa.RecordBatch]], sink: RowSink
) -> _Outcome:
    """A fault comes back as a value: only the driver knows how many lines came before this split."""
    file, outcome = one.file, _Outcome(one.file.source)
    try:
        records = read(one.options, outcome.tally)
        if one.order is not None:
            records = map(reordered, records, repeat(one.order))
        sink(file.source, stored_rows(records, file.source, number << 32, outcome.summary, one.reader.path))
    except InputError as error:
        outcome.error = error
    return outcome
