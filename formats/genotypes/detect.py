"""Choose a genotype file's reader by its content. Its name never counts."""

from __future__ import annotations

import re

from ceara.formats.files import open_binary
from ceara.formats.genotypes import dart, dart_header, grid, hapmap, other_formats, plink, table_shape
from ceara.formats.genotypes.bcf import BcfSource
from ceara.formats.genotypes.source import GenotypeSource
from ceara.formats.genotypes.table import MarkerRowsSource
from ceara.formats.genotypes.table_cells import Coding
from ceara.formats.genotypes.turned_table import SampleRowsSource
from ceara.formats.genotypes.vcf import VcfSource
from ceara.formats.streams import read_head
from ceara.genome.errors import InputError

_VCF_START = re.compile(
    rb'\s*"?(##\s*fileformat\s*=\s*VCF|(#|X\.)\s*CHROM"?\s+"?POS"?\s+"?ID)', re.IGNORECASE
)
_KNOWN = (
    "Ceara reads VCF, BCF, PLINK bed (name the .bed alone), HapMap, DArT reports, "
    "and tables of dosages or calls whose markers are named like S1_84637 or placed by marker_map."
)
_SAVE_AS_CSV = "is a spreadsheet. Save the sheet of genotypes as CSV."
_OTHER_FILES = {
    rb"PK\x03\x04.*(\[Content_Types\]\.xml|xl/)|\xd0\xcf\x11\xe0": _SAVE_AS_CSV,
    rb"\x6c\x1b[\x02-\x21]": "is a PLINK 2 .pgen file. Convert it with plink2 --make-bed or --export vcf.",
    rb".{16}bgen": "is a BGEN file. Convert it with plink2 --export vcf vcf-dosage=DS.",
    rb"COREARRAY": "is a GDS file. Convert it to VCF with SeqArray's seqGDS2VCF.",
    rb"\x89HDF": "is an HDF5 file. Export it from TASSEL as VCF.",
    rb"T?GENO +\d+ +\d+ ": "is a packed Eigenstrat file. Convert it with convertf, to PACKEDPED.",
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself. Run git lfs pull.",
    rb"\s*<(?i:!doctype html|html)": "is a web page, not the download itself. Download it again.",
}


def open_source(path: str, marker_map: str | None = None) -> GenotypeSource:
    """The reader for a file. Raises InputError for one that holds no genotypes that Ceara reads.

    ``marker_map`` is the path of a table that gives the markers' positions.
    """
    with open_binary(path) as file:
        stored = file.read(4096)
    if stored[:3] in (plink.MAGIC, plink.MAGIC[:2] + b"\x00"):
        return plink.PlinkSource(path)
    for signature, problem in _OTHER_FILES.items():
        if re.match(signature, stored, re.DOTALL):
            raise InputError(f"{path} {problem}")
    head = read_head(path, 4)
    if head.startswith(b"BCF") and head[3:] < b"\t":
        return BcfSource(path)
    if head == b"TBI\x01" or head == b"CSI\x01":
        raise InputError(f"{path} is an index, not genotypes. Narrow the pattern, as in *.vcf.gz.")
    if head.startswith(plink.MAGIC):
        raise InputError(f"{path} is a compressed PLINK .bed file. Unpack it beside its .bim and .fam.")
    return _text_source(path, grid.top_lines(path), marker_map)


def _text_source(path: str, lines: list[bytes], marker_map: str | None) -> GenotypeSource:
    if any(_VCF_START.match(line[:200]) for line in lines):
        return VcfSource(path)
    if (index := hapmap.header_index(lines)) is not None:
        shape = table_shape.hapmap_shape(path, lines, index, marker_map)
        return (hapmap.HapMapSource if shape.coding is Coding.BASES else MarkerRowsSource)(path, shape)
    if dart_header.header_index(lines) is not None:
        return dart.DartSource(path)
    filled = [line for line in lines if not grid.is_blank(line)]
    if not filled:
        raise InputError(f"{path} is empty, or starts with {grid.TOP_LINES} blank lines. Export it again.")
    if all(line.startswith(b"##") for line in filled):
        return VcfSource(path)
    other_formats.refuse_by_header(path, filled)
    try:
        if len(filled) == 1:
            raise InputError(f"{path} has a single line, so it holds no genotypes. Export it again.")
        if (found := table_shape.find_shape(path, lines, marker_map)) is None:
            raise InputError(f"{path} is in no known format of genotypes. {_KNOWN}")
    except InputError:
        other_formats.refuse_by_rows(path, filled)
        raise
    return (SampleRowsSource if found.turned else MarkerRowsSource)(path, found)
