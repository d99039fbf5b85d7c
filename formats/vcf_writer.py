"""Write VCF text from arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

_FORMATS = {
    "GT": '1,Type=String,Description="Genotype"',
    "DS": 'A,Type=Float,Description="Dosage of the ALT allele"',
    "AD": 'R,Type=Integer,Description="Reads of each allele"',
    "DP": '1,Type=Integer,Description="Read depth"',
    "GQ": '1,Type=Integer,Description="Genotype quality"',
    "PL": 'G,Type=Integer,Description="Phred-scaled genotype likelihoods"',
}
_TAB, _NEWLINE, _DOT, _ZERO, _SLASH, _BAR, _COLON, _COMMA = b"\t\n.0/|:,"


def vcf_header(
    samples: Sequence[str],
    contigs: Mapping[str, int | None],
    fields: Iterable[str] = ("GT",),
    extra_lines: Iterable[str] = (),
) -> bytes:
    """The header of a VCF 4.2 file. ``contigs`` gives each chromosome's length, or None."""
    lines = ["##fileformat=VCFv4.2", *extra_lines]
    lines += [f"##contig=<ID={name}{f',length={size}' if size else ''}>" for name, size in contigs.items()]
    lines += [f"##FORMAT=<ID={name},Number={_FORMATS[name]}>" for name in fields]
    lines.append(
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples])
    )
    return ("\n".join(lines) + "\n").encode()


def vcf_records(
    chrom: str,
    pos: np.ndarray,
    ref: Any,
    alt: Any,
    alleles: np.ndarray,
    *,
    marker: Any = None,
    info: Any = None,
    phased: bool | np.ndarray = False,
    dosages: np.ndarray | None = None,
    counts: Mapping[str, np.ndarray] | None = None,
) -> np.ndarray:
    """The lines of some variants, as bytes in a uint8 array.

    ``ref``, ``alt``, ``marker`` and ``info`` are lists, NumPy arrays or Arrow arrays of text; a null or empty
    one is written ``.``. ``alleles`` is variants x samples x 2, with allele numbers and -1 for missing.
    ``phased`` is one flag or one for each call. ``dosages`` (variants x samples, 0 to 2, NaN missing) become
    DS, to four decimals. ``counts`` maps further fields, such as AD, to variants x samples x values of int16.

    >>> bytes(vcf_records("1", np.array([7]), ["A"], ["T"], np.array([[[0, 1], [-1, -1]]]))).split()[-3:]
    [b'GT', b'0/1', b'./.']
    """
    variants, samples, _ = alleles.shape
    counts = counts or {}
    given: list[Any] = [dosages, phased, *counts.values()]
    shapes = [np.shape(values)[:2] for values in given if np.ndim(values)]
    if alleles.shape[2] != 2 or len(pos) != variants or any(shape != (variants, samples) for shape in shapes):
        raise ValueError(
            f"alleles are {alleles.shape}, but there are {len(pos)} positions and fields {shapes}."
        )
    if variants == 0:
        return np.empty(0, np.uint8)
    fields = ":".join(["GT", *(["DS"] if dosages is not None else []), *counts])
    columns = [_text(column) for column in (pos, marker, ref, alt)]
    heads = pc.binary_join_element_wise(chrom, *columns, ".", ".", _text(info), fields, "\t")
    offsets = np.frombuffer(heads.buffers()[1], np.int32, variants + 1, 4 * heads.offset)
    separators = [_COMMA if i else _COLON for values in counts.values() for i in range(values.shape[2])]
    numbers = np.concatenate(
        [np.empty((variants, samples, 0), np.int16), *counts.values()], 2, dtype=np.int16
    )
    widest_cell = (4 if alleles.max(initial=0) < 10 else 8) + 7 * (dosages is not None) + 6 * len(separators)
    out = np.empty(int(offsets[-1]) + variants * (1 + samples * widest_cell), np.uint8)
    flags = np.full((1, samples), phased) if np.ndim(phased) == 0 else np.asarray(phased)
    size = _write_lines(
        np.frombuffer(heads.buffers()[2], np.uint8).copy(),
        offsets.copy(),
        np.require(alleles, np.int8, ["C", "W"]).reshape(variants, 2 * samples),
        np.where(flags, np.uint8(_BAR), np.uint8(_SLASH)),
        np.empty((0, 0), np.float32) if dosages is None else np.require(dosages, np.float32, ["C", "W"]),
        numbers,
        np.array(separators, np.uint8),
        out,
    )
    return out[:size]


def _text(column: Any) -> Any:
    if column is None:
        return "."
    values = column if isinstance(column, pa.Array) else pa.array(column, from_pandas=True)
    text = values.cast(pa.string()).fill_null(".")
    return pc.if_else(pc.equal(text, ""), ".", text)


@njit(cache=True, nogil=True)
def _write_number(out: np.ndarray, at: int, value: int) -> int:
    if value < 0:
        out[at] = _DOT
        return at + 1
    end = at + 1 + (value > 9) + (value > 99) + (value > 999) + (value > 9999)
    for place in range(end - 1, at - 1, -1):
        out[place] = _ZERO + value % 10
        value //= 10
    return end


@njit(cache=True, nogil=True)
def _write_dosage(out: np.ndarray, at: int, dosage: float) -> int:
    if not 0 <= dosage < 9.9:
        out[at] = _DOT
        return at + 1
    units = int(dosage * 10000.0 + 0.5)
    out[at] = _ZERO + units // 10000
    at += 1
    units %= 10000
    if units:
        out[at] = _DOT
        at += 1
        while units:
            out[at] = _ZERO + units // 1000
            units = units % 1000 * 10
            at += 1
    return at


@njit(cache=True, nogil=True)
def _write_short_calls(alleles: np.ndarray, joins: np.ndarray, out: np.ndarray) -> bool:
    """Calls of four bytes each, in a loop that vectorises. False if an allele needed two digits."""
    largest = np.int8(0)
    for sample in range(len(joins)):
        first, second = alleles[2 * sample], alleles[2 * sample + 1]
        largest = max(largest, max(first, second))
        out[4 * sample] = _TAB
        out[4 * sample + 1] = _DOT if first < 0 else _ZERO + first
        out[4 * sample + 2] = joins[sample]
        out[4 * sample + 3] = _DOT if second < 0 else _ZERO + second
    return bool(largest < 10)


@njit(cache=True, nogil=True)
def _write_lines(
    heads: np.ndarray,
    offsets: np.ndarray,
    alleles: np.ndarray,
    joins: np.ndarray,
    dosages: np.ndarray,
    numbers: np.ndarray,
    separators: np.ndarray,
    out: np.ndarray,
) -> int:
    at, samples = 0, joins.shape[1]
    calls_only = len(dosages) == 0 and len(separators) == 0
    for row in range(len(alleles)):
        for place in range(offsets[row], offsets[row + 1]):
            out[at] = heads[place]
            at += 1
        join = joins[min(row, len(joins) - 1)]
        if calls_only and _write_short_calls(alleles[row], join, out[at:]):
            at += 4 * samples
        else:
            for sample in range(samples):
                out[at] = _TAB
                at = _write_number(out, at + 1, int(alleles[row, 2 * sample]))
                out[at] = join[sample]
                at = _write_number(out, at + 1, int(alleles[row, 2 * sample + 1]))
                if len(dosages):
                    out[at] = _COLON
                    at = _write_dosage(out, at + 1, dosages[row, sample])
                for value in range(len(separators)):
                    out[at] = separators[value]
                    at = _write_number(out, at + 1, int(numbers[row, sample, value]))
        out[at] = _NEWLINE
        at += 1
    return at
