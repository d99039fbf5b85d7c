"""Write a panel's blocks as VCF or PLINK files, and a kinship as GCTA's files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ceara.formats.genotypes.plink import MAGIC, clear_padding, recode_table
from ceara.formats.output import whole_file
from ceara.formats.vcf_writer import vcf_header, vcf_records
from ceara.genome.block import Block
from ceara.genome.columns import buffers_of
from ceara.genome.errors import InputError
from ceara.genome.records import NOTHING_COUNTED

_TO_BED = recode_table((3, 2, 0, 1))
_CALLS_AT_ONCE = 4_000_000
_INFO = {"allelic_r2": "AR2", "dosage_r2": "DR2"}
_VCF_LINES = (
    "##source=Ceara",
    '##ALT=<ID=UNKNOWN,Description="The counted allele, whose letters are not known">',
    '##INFO=<ID=AR2,Number=1,Type=Float,Description="Allelic R-squared of imputation">',
    '##INFO=<ID=DR2,Number=A,Type=Float,Description="Dosage R-squared of imputation">',
)


def block_alleles(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The two alleles of each call (variants x samples x 2, -1 missing), and whether it is phased.

    A homozygote counts as phased unless a heterozygote of its variant is not.
    """
    calls, phase = block.calls(), block.phase()
    unphased = (calls == 1) & (phase < 0)
    first = np.where(unphased, np.int8(0), phase)
    alleles = np.stack([first, np.where(calls < 0, calls, calls - first)], axis=2)
    return alleles, np.where(calls == 1, ~unphased, (calls >= 0) & ~unphased.any(axis=1, keepdims=True))


def _in_slices(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        step = max(_CALLS_AT_ONCE // block.sample_count, 1)
        yield from (block.take(slice(start, start + step)) for start in range(0, len(block), step))


def _one_word(text: str) -> str:
    return re.sub(r"\s", "_", text)


def _words(texts: Any) -> pa.Array:
    return pc.replace_substring_regex(pa.array(texts, pa.string()), r"\s", "_")


def _distinct(names: Sequence[str], pattern: str, program: str) -> list[str]:
    """The names with an underscore for each character that the format cannot hold."""
    originals: dict[str, str] = {}
    for name in names:
        if (other := originals.setdefault(re.sub(pattern, "_", name), name)) != name:
            raise InputError(f"{other!r} and {name!r} would be one name in {program}'s files. Rename one.")
    return list(originals)


def vcf_text(samples: Sequence[str], chromosomes: Sequence[str], blocks: Iterable[Block]) -> Iterator[Any]:
    """A VCF in pieces: a record for each ALT allele, with DS where a dosage may differ from its call."""
    contigs: dict[str, int | None] = dict.fromkeys(map(_one_word, chromosomes))
    yield vcf_header(_distinct(samples, r"[\t\r\n]", "VCF"), contigs, ("GT", "DS"), _VCF_LINES)
    for block in _in_slices(blocks):
        alleles, phased = block_alleles(block)
        ref, alt = block.sites["ref"], _counted_allele(block)
        lettered = pc.match_substring_regex(ref, "^[ACGTNacgtn]+$")
        valid = pc.match_substring_regex(alt, r"^[ACGTNacgtn*]+$|[<\[\]]|^\.|\.$")
        symbol = pc.if_else(pc.equal(alt, ""), "<UNKNOWN>", pc.binary_join_element_wise("<", alt, ">", ""))
        yield vcf_records(
            _one_word(block.chrom),
            block.pos,
            pc.if_else(lettered, ref, "N"),
            pc.if_else(valid, alt, symbol),
            alleles,
            marker=_words(block.marker),
            info=_info(block),
            phased=phased if any(part.has("phase") for part in block.parts) else False,
            dosages=block.dosages() if block.has_dosages else None,
        ).data


def _counted_allele(block: Block) -> pa.Array:
    """ALT, or '' where no file names it."""
    return pc.if_else(pc.equal(block.sites["alt"], NOTHING_COUNTED), "", block.sites["alt"])


def _info(block: Block) -> pa.Array | None:
    info = None
    for name, key in _INFO.items():
        if any(part.has(name) for part in block.parts):
            values = pa.array(block.measure(name), from_pandas=True).cast(pa.string())
            entries = pc.binary_join_element_wise(key, values, "=")
            if info is not None:
                entries = pc.coalesce(pc.binary_join_element_wise(info, entries, ";"), info, entries)
            info = entries
    return info


def write_plink(prefix: str, samples: Sequence[str], blocks: Iterable[Block]) -> list[str]:
    """Write hard calls, with ALT as allele 1. Alleles without letters are 2 (counted) and 1, or 0 beside a letter."""
    paths = [prefix + ending for ending in (".bed", ".bim", ".fam")]
    with whole_file(paths[0]) as bed, whole_file(paths[1]) as bim, whole_file(paths[2]) as fam:
        fam.writelines(f"{name} {name} 0 0 0 -9\n".encode() for name in _distinct(samples, r"\s", "PLINK"))
        bed.write(MAGIC)
        for block in blocks:
            bed.write(clear_padding(_TO_BED[block.packed], len(samples)).tobytes())
            ref, alt = block.sites["ref"], _counted_allele(block)
            ref = pc.if_else(pc.equal(ref, ""), pc.if_else(pc.equal(alt, ""), "1", "0"), ref)
            alt = pc.if_else(pc.equal(alt, ""), "2", alt)
            fields = [_one_word(block.chrom), _words(block.marker), "0", block.sites["pos"].cast(pa.string())]
            lines = pc.binary_join_element_wise(
                pc.binary_join_element_wise(*fields, alt, ref, "\t"), "", "\n"
            )
            data, offsets = buffers_of(lines)
            bim.write(data[offsets[0] : offsets[-1]].data)
    return paths


def write_grm(prefix: str, clones: Sequence[str], lower: Sequence[np.ndarray], markers: int) -> list[str]:
    """Write the rows of a lower triangle, with its diagonal, as float32. Every pair has ``markers`` markers."""
    paths = [prefix + ending for ending in (".grm.bin", ".grm.N.bin", ".grm.id")]
    with whole_file(paths[0]) as values, whole_file(paths[1]) as counts, whole_file(paths[2]) as names:
        names.writelines(f"{name}\t{name}\n".encode() for name in _distinct(clones, r"\s", "GCTA"))
        values.writelines(row.astype("<f4").tobytes() for row in lower)
        counts.writelines(np.full(len(row), markers, "<f4").tobytes() for row in lower)
    return paths
