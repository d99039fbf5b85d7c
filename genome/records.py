"""Records: variants with their packed calls, as Arrow. Every reader yields them and the lake stores them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ceara.genome.columns import binary_rows
from ceara.genome.packing import DOSAGE_UNITS, MISSING_DOSAGE, count_genotypes, pack_calls
from ceara.genome.site_keys import Texts, site_keys, text_column

RECORD_SCHEMA = pa.schema(
    [
        ("chrom", pa.string()),
        ("pos", pa.int64()),
        ("ref", pa.string()),
        ("alt", pa.string()),
        ("marker", pa.string()),
        ("site", pa.int64()),
        ("called", pa.int32()),
        ("alt_count", pa.int32()),
        ("het_count", pa.int32()),
        ("mean_depth", pa.float32()),
        ("allelic_r2", pa.float32()),
        ("dosage_r2", pa.float32()),
        ("calls", pa.binary()),
        ("phase", pa.binary()),
        ("dosages", pa.binary()),
    ]
)
MEASURES = ("mean_depth", "allelic_r2", "dosage_r2")
NO_ALT = "."  # The ALT of an invariant site: every call is homozygous for REF, or missing.
NOTHING_COUNTED = "0"  # PLINK's counted allele at a site with only one allele, which it does not name.


def make_records(
    chrom: str | Texts,
    pos: np.ndarray | Sequence[int],
    ref: Texts,
    alt: Texts,
    *,
    calls: np.ndarray | None = None,
    dosages: np.ndarray | None = None,
    phase: np.ndarray | None = None,
    marker: Texts | None = None,
    **measures: np.ndarray | None,
) -> pa.RecordBatch:
    """Pack variants, one row for each ALT allele, in any order. Alleles without letters are ''.

    The matrices are variants x samples, and one of the first two is needed:

    - ``calls``: ALT counts, -1 missing. Default: the dosages, rounded.
    - ``dosages``: 0 to 2, NaN missing. A missing one is taken from its call.
    - ``phase``: the allele on the first haplotype, 0 or 1, or -1 if unphased. Only heterozygotes count.

    ``measures`` are ``mean_depth``, ``allelic_r2`` and ``dosage_r2``, with NaN for unknown.
    """
    if calls is None:
        if dosages is None:
            raise ValueError("make_records needs calls or dosages")
        calls = np.where(np.isnan(dosages), -1, np.floor(dosages + 0.5))
    calls = np.ascontiguousarray(calls, np.int8)
    packed = pack_calls(calls)
    nothing = pa.nulls(len(calls), pa.binary())
    return assemble_records(
        pa.repeat(chrom, len(calls)) if isinstance(chrom, str) else text_column(chrom),
        np.asarray(pos, np.int64),
        text_column(ref),
        text_column(alt),
        pa.nulls(len(calls), pa.string())
        if marker is None
        else pa.array(marker, pa.string(), from_pandas=True),
        count_genotypes(packed, calls.shape[1]),
        [measures.get(name) for name in MEASURES],
        binary_rows(packed),
        nothing if phase is None else _pack_phase(calls, phase),
        nothing if dosages is None else _pack_dosages(calls, dosages),
    )


def assemble_records(
    chrom: pa.Array,
    pos: np.ndarray,
    ref: pa.Array,
    alt: pa.Array,
    marker: pa.Array,
    genotype_counts: np.ndarray,
    measures: Sequence[np.ndarray | None],
    calls: pa.Array,
    phase: pa.Array,
    dosages: pa.Array,
) -> pa.RecordBatch:
    """Records from columns that are packed already."""
    none, one, two = genotype_counts.T
    known = [
        pa.nulls(len(pos), pa.float32())
        if values is None or np.isnan(values).all()
        else pa.array(np.asarray(values, np.float32), mask=np.isnan(values))
        for values in measures
    ]
    counts = [none + one + two, one + 2 * two, np.ascontiguousarray(one)]
    columns = [chrom, pos, ref, alt, marker, site_keys(pos, ref, alt), *counts, *known, calls, phase, dosages]
    return pa.RecordBatch.from_arrays(columns, schema=RECORD_SCHEMA)


def _pack_phase(calls: np.ndarray, phase: np.ndarray) -> pa.Array:
    heterozygous = calls == 1
    unphased = heterozygous & (phase < 0)
    planes = [
        np.packbits(bits, axis=1, bitorder="little") for bits in (heterozygous & (phase == 1), unphased)
    ]
    needed = (heterozygous & ~unphased).any(axis=1) * (1 + unphased.any(axis=1))
    return binary_rows(np.hstack(planes), needed * planes[0].shape[1])


def _pack_dosages(calls: np.ndarray, dosages: np.ndarray) -> pa.Array:
    from_calls = np.where(calls < 0, MISSING_DOSAGE, calls.astype(np.int32) * DOSAGE_UNITS)
    units = np.where(np.isnan(dosages), from_calls, np.rint(np.clip(dosages, 0, 2) * DOSAGE_UNITS))
    needed = (units != from_calls).any(axis=1)
    return binary_rows(units.astype("<u2"), needed * 2 * calls.shape[1])
