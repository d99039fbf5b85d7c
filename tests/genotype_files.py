"""Read a genotype file without a lake, and write the small files that the readers' tests need."""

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


def read_file(path, split_size=1 << 30, **options):
    source = open_source(str(path))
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
