"""VCF as a source of genotypes, read in parallel splits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa

from ceara.formats.genotypes.source import GenotypeSource, Header, ReadOptions, Tally
from ceara.formats.genotypes.vcf_header import parse_header
from ceara.formats.streams import Split, line_chunks, read_lines, text_splits


class VcfSource(GenotypeSource):
    format_name = "VCF"

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._header: Header | None = None

    def header(self) -> Header:
        if self._header is None:
            with closing(read_lines(self.path)) as lines:
                self._header = parse_header(lines, self.path)
        return self._header

    def splits(self, size: int) -> list[Split]:
        return text_splits(self.path, size)

    def read(self, split: Split, options: ReadOptions, tally: Tally) -> Iterator[pa.RecordBatch]:
        from ceara.formats.genotypes.vcf_records import parse_chunks  # Reading a header needs no numba.

        return parse_chunks(line_chunks(split), self.header().samples, options, tally)
