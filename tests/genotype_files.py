"""Read a genotype file without a lake, and write the small files that the readers' tests need."""

import struct
from dataclasses import dataclass

import numpy as np

from ceara.formats.genotypes.detect import open_source
from ceara.formats.genotypes.source import Header, ReadOptions, Tally
from ceara.genome.block import Block


@dataclass
class Content:
    header: Header
    tally: Tally
    blocks: list
    sites: list

    def matrix(self, kind="dosages"):
        return np.concatenate([getattr(block, kind)() for block in self.blocks])

    @property
    def text(self):
        """As in tests/cases/expected.tsv: chrom:pos:ref:alt=d1,d2;..."""
        return matrix_text(self.sites, self.matrix()) if self.sites else ""


def matrix_text(sites, dosages):
    cells = [",".join("NA" if np.isnan(value) else f"{value:.4g}" for value in row) for row in dosages]
    return ";".join(f"{':'.join(map(str, site))}={row}" for site, row in zip(sites, cells, strict=True))


def read_file(path, split_size=1 << 30, marker_map=None, **options):
    source = open_source(str(path), marker_map)
    content = Content(source.header(), Tally(), [], [])
    for split in source.splits(split_size):
        tally = Tally()
        for records in source.read(split, ReadOptions(**options), tally):
            content.blocks.append(Block.of_records("", records, len(content.header.samples)))
            content.sites += zip(
                *(records[name].to_pylist() for name in ("chrom", "pos", "ref", "alt")), strict=True
            )
        content.tally.add(tally)
    return content


BCF_HEADER = b"""##fileformat=VCFv4.2
##FILTER=<ID=PASS,Description="All filters passed">
##contig=<ID=1,length=900>
##contig=<ID=2>
##INFO=<ID=DR2,Number=1,Type=Float,Description="">
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=DS,Number=A,Type=Float,Description="">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc
\0"""
_GT = b"\x11\x02\x21"
# Contig, position, alleles, INFO fields and FORMAT fields, each typed as the specification says.
BCF_RECORDS = [
    (0, 5, [b"A", b"G"], [], [_GT + bytes([2, 5, 4, 4, 0, 0])]),
    (
        0,
        9,
        [b"A", b"C", b"T" * 20],
        [],
        [_GT + bytes([4, 6, 6, 0x81, 2, 0]), b"\x11\x04\x12" + struct.pack("<3h", 300, 1, 5)],
    ),
    (
        1,
        7,
        [b"C", b"T"],
        [b"\x11\x01\x15" + struct.pack("<f", 0.7)],
        [_GT + bytes([2, 2, 2, 4, 4, 4]), b"\x11\x03\x15" + struct.pack("<2fI", 0.05, 1.2, 0x7F800001)],
    ),
]


def bcf_bytes(records, header=BCF_HEADER):
    """An uncompressed BCF file of three samples."""

    def text(value):
        return (bytes([len(value) << 4 | 7]) if len(value) < 15 else bytes([0xF7, 0x11, len(value)])) + value

    out = b"BCF\x02\x02" + struct.pack("<I", len(header)) + header
    for contig, pos, alleles, info, fields in records:
        shared = struct.pack(
            "<iiiIHHI", contig, pos - 1, 1, 0x7F800001, len(info), len(alleles), len(fields) << 24 | 3
        )
        shared += b"".join([text(b"m%d" % pos), *map(text, alleles), b"\x00", *info])
        out += struct.pack("<II", len(shared), len(b"".join(fields))) + shared + b"".join(fields)
    return out
