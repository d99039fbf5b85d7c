"""One batch's rows while they are aligned: how they are looked up, and how their calls are changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numba import njit

from ceara.genome.block import Block
from ceara.genome.columns import buffers_of, concatenate, numbers_of
from ceara.genome.records import make_records
from ceara.genome.site_keys import site_keys, text_column

BASES = pa.array(["A", "C", "G", "T"])
_BASE_CODES = np.array([b"ACGT".find(letter) for letter in range(256)], np.int32)


@dataclass
class BatchRows:
    """One batch's records in a slab, and what aligning them found.

    ``found`` counts ``repeated`` variants and their ``conflicting`` calls; and, against earlier batches,
    SNPs that are on the ``same`` strand, ``flipped``, ``swapped`` or ``incompatible``, and the
    ``ambiguous`` ones that became missing. ``unnamed`` counts the sites that became missing because the
    file does not name the allele that it leaves uncounted.
    """

    records: pa.RecordBatch
    sample_count: int
    strand: str = "same"
    found: Counter[str] = field(default_factory=Counter)


def with_alleles(records: pa.RecordBatch, ref: pa.Array, alt: pa.Array) -> pa.RecordBatch:
    """The same rows and calls under other alleles."""
    changed = {"ref": ref, "alt": alt, "site": pa.array(site_keys(numbers_of(records, "pos"), ref, alt))}
    columns = [changed.get(name, records[name]) for name in records.schema.names]
    return pa.RecordBatch.from_arrays(columns, schema=records.schema)


def allele_keys(sites: pa.RecordBatch, alleles: pa.Array) -> np.ndarray:
    """A key for each row's position and one allele. With REF, the rows of one site share it."""
    return site_keys(numbers_of(sites, "pos"), alleles, pa.repeat("", len(sites)))


def find_keys(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The first index of each key, or -1."""
    if not len(among):
        return np.full(len(keys), -1)
    order = np.argsort(among, kind="stable")
    index = order[np.minimum(np.searchsorted(among[order], keys), len(among) - 1)]
    return np.where(among[index] == keys, index, -1)


def rows_of(wanted: pa.RecordBatch, records: pa.RecordBatch) -> np.ndarray:
    return find_keys(numbers_of(wanted, "site"), numbers_of(records, "site"))


def base_codes(sites: pa.RecordBatch | pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """REF and ALT as 0 to 3, so that a complement is 3 minus the code; -1 for anything but one base."""
    ref, alt = (_base_codes(*buffers_of(text_column(sites[name]))) for name in ("ref", "alt"))
    return ref, alt


@njit(cache=True, nogil=True)
def _base_codes(letters: np.ndarray, starts: np.ndarray) -> np.ndarray:
    codes = np.empty(len(starts) - 1, np.int32)
    for row in range(len(codes)):
        codes[row] = _BASE_CODES[letters[starts[row]]] if starts[row + 1] - starts[row] == 1 else -1
    return codes


def strand_tells(sites: pa.RecordBatch) -> np.ndarray:
    """The SNPs other than A/T and C/G."""
    ref, alt = base_codes(sites)
    return (ref >= 0) & (alt >= 0) & (ref + alt != 3)


class RowEditor:
    """Some rows of a batch, unpacked to be changed and put back. It works on the site columns alone, too."""

    def __init__(self, batch: BatchRows, rows: np.ndarray) -> None:
        self.batch = batch
        self.rows = rows
        records = batch.records.take(rows)
        self.pos = numbers_of(records, "pos")
        self.ref, self.alt = (records[name].to_numpy(zero_copy_only=False) for name in ("ref", "alt"))
        if "calls" in records.schema.names:
            self.values = Block.of_records("", records, batch.sample_count).arrays()
        else:
            marker = records["marker"] if "marker" in records.schema.names else None
            self.values = {"calls": np.zeros((len(rows), 0), np.int8), "marker": marker}
        self.calls: np.ndarray = self.values["calls"]
        self.dosages: Any = self.values.get("dosages")
        self.phase: Any = self.values.get("phase")

    def blank(self, where: Any) -> None:
        self.calls[where] = -1
        if self.dosages is not None:
            self.dosages[where] = np.nan

    def count_reference(self, targets: np.ndarray, sites: np.ndarray) -> None:
        """Make each target row count the allele that none of its site's rows (``sites[i]``) counts."""
        calls = self.calls[sites]
        self.calls[targets] = np.where((calls < 0).any(axis=1), -1, np.maximum(2 - calls.sum(axis=1), 0))
        if self.dosages is not None:
            self.dosages[targets] = np.maximum(2 - self.dosages[sites].sum(axis=1), 0)
        if self.phase is not None:
            phase = self.phase[sites]
            self.phase[targets] = np.where((phase < 0).any(axis=1), -1, 1 - phase.max(axis=1))

    def packed(self) -> pa.RecordBatch:
        made = make_records("", self.pos, self.ref, self.alt, **self.values)
        old = self.batch.records.take(self.rows)
        columns = [made[name] if name in made.schema.names else old[name] for name in old.schema.names]
        return pa.RecordBatch.from_arrays(columns, schema=old.schema)

    def put_back(self, dropped: Sequence[int] = ()) -> None:
        order = np.arange(len(self.batch.records))
        order[self.rows] = len(order) + np.arange(len(self.rows))
        self.batch.records = concatenate([self.batch.records, self.packed()]).take(
            np.delete(order, list(dropped))
        )
