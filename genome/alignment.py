"""Lining batches up: one row for each variant, with the alleles of the first batch that has it.

The lake keeps each file's own alleles, and a scan aligns them as it reads. So a batch can be replaced or
withdrawn, the first one too, without rewriting any other.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ceara.genome.block import Block, site_columns
from ceara.genome.columns import concatenate, numbers_of
from ceara.genome.records import make_records
from ceara.genome.site_keys import site_keys

_BASES = pa.array(["A", "C", "G", "T"])


@dataclass
class BatchRows:
    """One batch's records in a slab, and what aligning them found.

    ``found`` counts ``repeated`` variants and their ``conflicting`` calls; and, against earlier batches,
    SNPs that are on the ``same`` strand, ``flipped``, ``swapped`` or ``incompatible``, and the
    ``ambiguous`` ones that became missing.
    """

    records: pa.RecordBatch
    sample_count: int
    strand: str = "same"
    found: Counter[str] = field(default_factory=Counter)


def align(batches: Sequence[BatchRows]) -> tuple[pa.RecordBatch, list[np.ndarray]]:
    """The union of the batches' variants, and each batch's row for every one of them (-1 for none).

    The batches' ``records`` are replaced where they had to change.
    """
    for batch in batches:
        _merge_repeats(batch)
    union = site_columns(batches[0].records)
    if len(batches) == 1 and batches[0].strand == "same":
        return union, [np.arange(len(union))]
    if all(batch.strand == "same" and _same_variants(batch.records, union) for batch in batches):
        for batch in batches[1:]:
            batch.found["same"] += int(_strand_tells(union).sum())
        return union, [np.arange(len(union))] * len(batches)
    union = union.slice(0, 0)
    for batch in batches:
        _match_strand(batch, union)
        _match_reference(batch, union)
        sites = site_columns(batch.records)
        union = concatenate([union, sites.filter(pa.array(_rows_of(sites, union) < 0))])
    union = union.take(np.argsort(numbers_of(union, "pos"), kind="stable"))
    for batch in batches:
        _add_unseen_alleles(batch, union)
    return union, [_rows_of(union, batch.records) for batch in batches]


def _same_variants(these: pa.RecordBatch, those: pa.RecordBatch) -> bool:
    return these["site"].equals(those["site"]) and these["ref"].equals(those["ref"])


def _find(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The first index of each key, or -1."""
    if not len(among):
        return np.full(len(keys), -1)
    order = np.argsort(among, kind="stable")
    index = order[np.minimum(np.searchsorted(among[order], keys), len(among) - 1)]
    return np.where(among[index] == keys, index, -1)


def _rows_of(wanted: pa.RecordBatch, records: pa.RecordBatch) -> np.ndarray:
    return _find(numbers_of(wanted, "site"), numbers_of(records, "site"))


def base_codes(sites: pa.RecordBatch | pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """REF and ALT as 0 to 3, so that a complement is 3 minus the code; -1 for anything but one base."""
    ref, alt = (pc.index_in(sites[name], _BASES).fill_null(-1).to_numpy() for name in ("ref", "alt"))
    return ref, alt


def _strand_tells(sites: pa.RecordBatch) -> np.ndarray:
    """The SNPs other than A/T and C/G."""
    ref, alt = base_codes(sites)
    return (ref >= 0) & (alt >= 0) & (ref + alt != 3)


class _Editor:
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


def _merge_repeats(batch: BatchRows) -> None:
    """One row for a variant that a batch repeats. A call fills a missing one; calls that differ go missing."""
    pos = numbers_of(batch.records, "pos")
    if not (pos[1:] == pos[:-1]).any():
        return
    keys = numbers_of(batch.records, "site")
    first = _find(keys, keys)
    repeats = np.flatnonzero(first != np.arange(len(keys)))
    if not len(repeats):
        return
    edit = _Editor(batch, np.union1d(repeats, first[repeats]))
    conflict = np.zeros(edit.calls.shape, bool)
    for again, kept in zip(*np.searchsorted(edit.rows, [repeats, first[repeats]]), strict=True):
        if edit.ref[again] != edit.ref[kept]:
            edit.count_reference(np.array([again]), np.array([[again]]))
        old, new = edit.calls[kept], edit.calls[again]
        conflict[kept] |= (old >= 0) & (new >= 0) & (old != new)
        fills = (old < 0) & (new >= 0)
        for matrix in (edit.calls, edit.dosages, edit.phase):
            if matrix is not None:
                matrix[kept, fills] = matrix[again, fills]
    edit.blank(conflict)
    edit.put_back(repeats.tolist())
    batch.found.update(repeated=len(repeats), conflicting=int(conflict.sum()))


def on_both_strands(records: pa.RecordBatch) -> int:
    """How many SNPs one batch has twice, with complementary alleles. Only batches are aligned by strand."""
    tells = _strand_tells(records)
    other = (_BASES.take(3 - codes[tells]) for codes in base_codes(records))
    turned = site_keys(numbers_of(records, "pos")[tells], *other)
    return int(np.isin(turned, numbers_of(records, "site")).sum()) // 2


def _match_strand(batch: BatchRows, union: pa.RecordBatch) -> None:
    """Complement the SNPs that match the panel only that way, and the new ones of a flipped batch."""
    pos, (ref, alt) = numbers_of(batch.records, "pos"), base_codes(batch.records)
    snp = (ref >= 0) & (alt >= 0)
    tells = snp & (ref + alt != 3)
    other_ref, other_alt = (_BASES.take(np.where(snp, 3 - codes, 0)) for codes in (ref, alt))
    direct = tells & (_rows_of(batch.records, union) >= 0)
    opposite = tells & (_find(site_keys(pos, other_ref, other_alt), numbers_of(union, "site")) >= 0)
    free = snp & ~np.isin(pos, pos[direct])
    flip = free & (np.isin(pos, pos[opposite]) | (batch.strand == "flipped"))
    batch.found.update(same=int(direct.sum()), flipped=int((opposite & free).sum()))
    if flip.any():
        columns = dict(zip(batch.records.schema.names, batch.records.columns, strict=True))
        columns["ref"] = pc.if_else(pa.array(flip), other_ref, columns["ref"])
        columns["alt"] = pc.if_else(pa.array(flip), other_alt, columns["alt"])
        columns["site"] = pa.array(site_keys(pos, columns["ref"], columns["alt"]))
        batch.records = pa.RecordBatch.from_arrays(list(columns.values()), schema=batch.records.schema)
    ambiguous = np.flatnonzero(snp & ~tells & ~np.isin(pos, pos[direct | opposite]))
    batch.found["ambiguous"] += len(ambiguous)
    if batch.strand != "same" and len(ambiguous):
        edit = _Editor(batch, ambiguous)
        edit.blank(slice(None))
        edit.put_back()


def _site_numbers(sites: pa.RecordBatch) -> np.ndarray:
    """A key that the rows of one site (a position and a REF) share."""
    return site_keys(numbers_of(sites, "pos"), sites["ref"], pa.repeat("", len(sites)))


def _match_reference(batch: BatchRows, union: pa.RecordBatch) -> None:
    """Where the panel's REF is one of the batch's ALT alleles, count the batch's REF in its place."""
    rows, own = _rows_of(batch.records, union), _site_numbers(batch.records)
    new_reference = ~np.isin(own, _site_numbers(union))
    strangers = new_reference & ~np.isin(own, own[rows >= 0]) & _strand_tells(batch.records)
    snps = numbers_of(union, "pos")[_strand_tells(union)]
    batch.found["incompatible"] += int(np.isin(numbers_of(batch.records, "pos")[strangers], snps).sum())
    candidates = np.flatnonzero((rows >= 0) & new_reference)
    if not len(candidates):
        return
    swapped = pc.equal(batch.records["alt"].take(candidates), union["ref"].take(rows[candidates]))
    targets = candidates[swapped.to_numpy(zero_copy_only=False)]
    if not len(targets):
        return
    edit = _Editor(batch, np.flatnonzero(np.isin(own, own[targets])))
    own, targets = own[edit.rows], np.searchsorted(edit.rows, targets)
    _, site, sizes = np.unique(own, return_inverse=True, return_counts=True)
    alone = sizes[site[targets]] == 1
    edit.count_reference(targets[alone], targets[alone, None])
    for target in targets[~alone]:
        edit.count_reference(np.array([target]), np.flatnonzero(own == own[target])[None])
    old_reference, panel_reference = edit.ref[targets], edit.alt[targets]
    edit.ref[:] = panel_reference[_find(own, own[targets])]
    edit.alt[targets] = old_reference
    edit.put_back()
    batch.found["swapped"] += len(targets)


def _add_unseen_alleles(batch: BatchRows, union: pa.RecordBatch) -> None:
    """A batch that has a site, but not one of its ALT alleles, has no copies of that allele."""
    absent = np.flatnonzero(_rows_of(union, batch.records) < 0)
    siblings = _find(_site_numbers(union.take(absent)), _site_numbers(batch.records))
    if not (siblings >= 0).any():
        return
    edit = _Editor(batch, siblings[siblings >= 0])
    edit.alt = union["alt"].take(absent[siblings >= 0]).to_numpy(zero_copy_only=False)
    np.minimum(edit.calls, 0, out=edit.calls)
    edit.values.update(dosages=None, phase=None)
    batch.records = concatenate([batch.records, edit.packed()])
