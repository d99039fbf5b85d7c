"""BCF 2, the binary form of VCF. Its records are rewritten as VCF lines, and read by VCF's rules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from ceara.formats.genotypes.source import GenotypeSource, Header, ReadOptions, RecordError, Tally
from ceara.formats.genotypes.vcf_header import parse_header
from ceara.formats.streams import CHUNK_BYTES, PADDING, Chunk, Split, read_head, read_pieces
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_CHROMOSOMES, MAX_HEADER_BYTES, MAX_LINE_BYTES

_START = 9  # The magic, the version, and the length of the header's text.
_FORMAT_FIELDS, _INFO_FIELDS = (b"GT", b"DS", b"DP"), (b"AR2", b"DR2", b"R2")
_ENTRY = re.compile(rb"##(FILTER|INFO|FORMAT|contig)=<(?:.*?,)??\s*ID=([^,>]+)")
_NUMBER = re.compile(rb",IDX=(\d{1,9})>\s*$")
_MOST_CONTIGS = 50 * MAX_CHROMOSOMES  # A header lists the assembly's scaffolds, with variants or without.


@dataclass(frozen=True)
class _Start:
    header: Header
    size: int
    fields: dict[bytes, int]
    contigs: dict[bytes, int]


class BcfSource(GenotypeSource):
    """One task reads a file, since a record's start cannot be told from the middle."""

    format_name = "BCF"
    unit = "record"

    @cached_property
    def _start(self) -> _Start:
        head = read_head(self.path, _START)
        if head[3:5] not in (b"\x02\x01", b"\x02\x02"):
            raise InputError(f"{self.path} is not BCF 2.1 or 2.2. Convert it with bcftools view.")
        size = _START + int.from_bytes(head[5:], "little")
        if size > MAX_HEADER_BYTES or len(head := read_head(self.path, size)) < size:
            raise InputError(
                f"{self.path} is truncated in its header, or the header is past the limit of "
                f"{MAX_HEADER_BYTES >> 20} MB. Copy the file again."
            )
        lines = head[_START:].rstrip(b"\0").splitlines()
        header = parse_header(lines, self.path)
        fields: dict[bytes, int] = {b"PASS": 0}
        contigs: dict[bytes, int] = {}
        for line in lines:
            if entry := _ENTRY.match(line):
                numbers, stated = contigs if entry.group(1) == b"contig" else fields, _NUMBER.search(line)
                numbers.setdefault(entry.group(2), int(stated.group(1)) if stated else len(numbers))
        if max(contigs.values(), default=0) > _MOST_CONTIGS:
            raise InputError(f"{self.path} numbers a contig past {_MOST_CONTIGS:,}. Write it again as VCF.")
        return _Start(header, size, fields, contigs)

    def header(self) -> Header:
        return self._start.header

    def read(self, split: Split, options: ReadOptions, tally: Tally) -> Iterator[pa.RecordBatch]:
        from ceara.formats.genotypes.vcf_records import parse_chunks  # Reading a header needs no numba.

        return parse_chunks(self._chunks(), self.header().samples, options, tally)

    def _dictionaries(self) -> tuple[np.ndarray, ...]:
        """The header's contigs and wanted fields, as the kernel takes them."""
        by_number = dict(sorted((number, name) for name, number in self._start.contigs.items()))
        lengths = np.zeros(max(by_number, default=-1) + 2, np.int64)
        lengths[np.array(list(by_number), np.int64) + 1] = [len(name) for name in by_number.values()]
        wanted = (*_FORMAT_FIELDS, *_INFO_FIELDS)
        keys = np.array([self._start.fields.get(name, -1) for name in wanted], np.int64)
        is_format = np.arange(len(wanted)) < len(_FORMAT_FIELDS)
        return (
            np.frombuffer(bytearray().join(by_number.values()), np.uint8),
            np.cumsum(lengths),
            np.array(wanted, "S4").view(np.uint8).reshape(len(wanted), -1),
            np.where(is_format, -1, keys),
            np.where(is_format, keys, -1),
        )

    def _chunks(self) -> Iterator[Chunk]:
        from ceara.formats.genotypes import bcf_kernel as bcf

        faults = {
            bcf.DAMAGED: "the record is damaged. Copy the file again.",
            bcf.OTHER_SAMPLES: "the record and the header differ in their samples. Write the file again.",
            bcf.UNKNOWN_CONTIG: "the record's contig is not in the header. Write the file again.",
        }
        samples, dictionaries = len(self.header().samples), self._dictionaries()
        spare = (
            bcf.TEXT_PER_SAMPLE * samples + bcf.TEXT_PER_RECORD + int(np.diff(dictionaries[1]).max(initial=0))
        )
        fields = np.empty((bcf.MOST_FIELDS, 4), np.int64)
        held, text, skip, count = bytearray(), bytearray(), self._start.size, 0
        with closing(read_pieces(self.path)) as pieces:
            for piece in chain(pieces, [None]):
                if piece is not None:
                    held += piece[skip:]
                    skip = max(skip - len(piece), 0)
                    if len(held) < CHUNK_BYTES // 4:
                        continue
                if len(text) < (room := bcf.TEXT_PER_BYTE * len(held) + spare + PADDING):
                    text = bytearray(room)
                while held:
                    out = np.frombuffer(text, np.uint8)[:-PADDING]
                    read, size, records, fault = bcf.transcode(
                        np.frombuffer(held, np.uint8), samples, *dictionaries, fields, out
                    )
                    held, count = held[read:], count + records
                    if size:
                        yield Chunk(text, size)
                    if fault:
                        raise RecordError(faults[fault], count + 1)
                    if not records:
                        break
                if sum(int.from_bytes(held[at : at + 4], "little") for at in (0, 4)) > MAX_LINE_BYTES:
                    problem = f"the record is damaged, or longer than the limit of {MAX_LINE_BYTES >> 20} MB."
                    raise RecordError(f"{problem} Copy the file again.", count + 1)
        if held:
            raise RecordError("the file is truncated inside this record. Copy it again.", count + 1)
