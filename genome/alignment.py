"""Lining batches up: one row for each variant, with the alleles of the first batch that has it.

The lake keeps each file's own alleles, and a scan aligns them as it reads. So a batch can be replaced or
withdrawn, the first one too, without rewriting any other.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ceara.genome.batch_rows import (
    BASES,
    BatchRows,
    RowEditor,
    allele_keys,
    base_codes,
    find_keys,
    rows_of,
    strand_tells,
    with_alleles,
)
from ceara.genome.block import site_columns
from ceara.genome.columns import concatenate, numbers_of
from ceara.genome.single_alleles import (
    count_one_numbered_allele,
    join_single_alleles,
    set_aside_single_alleles,
)
from ceara.genome.site_keys import site_keys


def align(batches: Sequence[BatchRows]) -> tuple[pa.RecordBatch, list[np.ndarray]]:
    """The union of the batches' variants, and each batch's row for every one of them (-1 for none).

    The batches' ``records`` are replaced where they had to change. The union may hold invariant
    sites, to which no batch gives an ALT allele.
    """
    count_one_numbered_allele(batches)
    for batch in batches:
        _merge_repeats(batch)
    union = site_columns(batches[0].records)
    if len(batches) == 1 and batches[0].strand == "same":
        return union, [np.arange(len(union))]
    if all(batch.strand == "same" and _same_variants(batch.records, union) for batch in batches):
        for batch in batches[1:]:
            batch.found["same"] += int(strand_tells(union).sum())
        return union, [np.arange(len(union))] * len(batches)
    union = union.slice(0, 0)
    singles = [set_aside_single_alleles(batch) for batch in batches]
    for batch in batches:
        _match_strand(batch, union)
        _match_reference(batch, union)
        sites = site_columns(batch.records)
        union = concatenate([union, sites.filter(pa.array(rows_of(sites, union) < 0))])
    union = join_single_alleles(batches, singles, union)
    union = union.take(np.argsort(numbers_of(union, "pos"), kind="stable"))
    for batch in batches:
        _add_unseen_alleles(batch, union)
    return union, [rows_of(union, batch.records) for batch in batches]


def _same_variants(these: pa.RecordBatch, those: pa.RecordBatch) -> bool:
    return these["site"].equals(those["site"]) and these["ref"].equals(those["ref"])


def _merge_repeats(batch: BatchRows) -> None:
    """One row for a variant that a batch repeats. A call fills a missing one; calls that differ go missing."""
    pos = numbers_of(batch.records, "pos")
    if not (pos[1:] == pos[:-1]).any():
        return
    keys = numbers_of(batch.records, "site")
    first = find_keys(keys, keys)
    repeats = np.flatnonzero(first != np.arange(len(keys)))
    if not len(repeats):
        return
    edit = RowEditor(batch, np.union1d(repeats, first[repeats]))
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
    tells = strand_tells(records)
    other = (BASES.take(3 - codes[tells]) for codes in base_codes(records))
    turned = site_keys(numbers_of(records, "pos")[tells], *other)
    return int(np.isin(turned, numbers_of(records, "site")).sum()) // 2


def _match_strand(batch: BatchRows, union: pa.RecordBatch) -> None:
    """Complement the SNPs that match the panel only that way, and the new ones of a flipped batch."""
    pos, (ref, alt) = numbers_of(batch.records, "pos"), base_codes(batch.records)
    snp = (ref >= 0) & (alt >= 0)
    tells = snp & (ref + alt != 3)
    other_ref, other_alt = (BASES.take(np.where(snp, 3 - codes, 0)) for codes in (ref, alt))
    direct = tells & (rows_of(batch.records, union) >= 0)
    opposite = tells & (find_keys(site_keys(pos, other_ref, other_alt), numbers_of(union, "site")) >= 0)
    free = snp & ~np.isin(pos, pos[direct])
    flip = free & (np.isin(pos, pos[opposite]) | (batch.strand == "flipped"))
    batch.found.update(same=int(direct.sum()), flipped=int((opposite & free).sum()))
    if flip.any():
        batch.records = with_alleles(
            batch.records,
            pc.if_else(pa.array(flip), other_ref, batch.records["ref"]),
            pc.if_else(pa.array(flip), other_alt, batch.records["alt"]),
        )
    ambiguous = np.flatnonzero(snp & ~tells & ~np.isin(pos, pos[direct | opposite]))
    batch.found["ambiguous"] += len(ambiguous)
    if batch.strand != "same" and len(ambiguous):
        edit = RowEditor(batch, ambiguous)
        edit.blank(slice(None))
        edit.put_back()


def _site_numbers(sites: pa.RecordBatch) -> np.ndarray:
    """A key that the rows of one site (a position and a REF) share."""
    return allele_keys(sites, sites["ref"])


def _match_reference(batch: BatchRows, union: pa.RecordBatch) -> None:
    """Where the panel's REF is one of the batch's ALT alleles, count the batch's REF in its place."""
    rows, own = rows_of(batch.records, union), _site_numbers(batch.records)
    new_reference = ~np.isin(own, _site_numbers(union))
    strangers = new_reference & ~np.isin(own, own[rows >= 0]) & strand_tells(batch.records)
    snps = numbers_of(union, "pos")[strand_tells(union)]
    batch.found["incompatible"] += int(np.isin(numbers_of(batch.records, "pos")[strangers], snps).sum())
    candidates = np.flatnonzero((rows >= 0) & new_reference)
    if not len(candidates):
        return
    swapped = pc.equal(batch.records["alt"].take(candidates), union["ref"].take(rows[candidates]))
    targets = candidates[swapped.to_numpy(zero_copy_only=False)]
    if not len(targets):
        return
    edit = RowEditor(batch, np.flatnonzero(np.isin(own, own[targets])))
    own, targets = own[edit.rows], np.searchsorted(edit.rows, targets)
    _, site, sizes = np.unique(own, return_inverse=True, return_counts=True)
    alone = sizes[site[targets]] == 1
    edit.count_reference(targets[alone], targets[alone, None])
    for target in targets[~alone]:
        edit.count_reference(np.array([target]), np.flatnonzero(own == own[target])[None])
    old_reference, panel_reference = edit.ref[targets], edit.alt[targets]
    edit.ref[:] = panel_reference[find_keys(own, own[targets])]
    edit.alt[targets] = old_reference
    edit.put_back()
    batch.found["swapped"] += len(targets)


def _add_unseen_alleles(batch: BatchRows, union: pa.RecordBatch) -> None:
    """A batch that has a site, but not one of its ALT alleles, has no copies of that allele."""
    absent = np.flatnonzero(rows_of(union, batch.records) < 0)
    absent = absent[pc.binary_length(union["ref"]).to_numpy()[absent] > 0]  # Without REF, no site is known.
    siblings = find_keys(_site_numbers(union.take(absent)), _site_numbers(batch.records))
    if not (siblings >= 0).any():
        return
    edit = RowEditor(batch, siblings[siblings >= 0])
    edit.alt = union["alt"].take(absent[siblings >= 0]).to_numpy(zero_copy_only=False)
    np.minimum(edit.calls, 0, out=edit.calls)
    edit.values.update(dosages=None, phase=None)
    batch.records = concatenate([batch.records, edit.packed()])
