"""LD decay, heat maps and blocks. A task streams a chromosome, keeps a sample of it, and returns bins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ceara.execution.frames import Frame, Rows
from ceara.genome.block import Block
from ceara.models.population import linkage
from ceara.store.panel import Panel
from ceara.transforms.population.sampling import MarkerSample, lots


@dataclass(frozen=True)
class Thinning:
    """Which markers of a chromosome are used: those with ``maf``, and of them a sample of ``limit``."""

    maf: float
    limit: int | None
    seed: int

    def markers(
        self, blocks: Iterator[Block], sets: Sequence[np.ndarray], clones: int
    ) -> Iterator[tuple[str, linkage.MarkerPlanes]]:
        """The chromosome and its markers, for each set of sample columns in turn."""
        samples = [MarkerSample(columns, clones, self.maf, self.limit) for columns in sets]
        for block in map(Block.one_row_per_site, blocks):
            drawn = lots(block, self.seed)
            for sample in samples:
                sample.offer(block, drawn)
        for sample in samples:
            yield block.chrom, linkage.MarkerPlanes.of_calls(*sample.chosen()[2:])


def decay_pieces(panel: Panel, sets: Sequence[np.ndarray], bins: np.ndarray, thinning: Thinning) -> Frame:
    """For each chromosome, set and filled distance bin: the pairs, their summed distance and summed r2."""
    clones = len(panel.samples)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for number, (chrom, markers) in enumerate(thinning.markers(blocks, sets, clones)):
            sums = linkage.decay_sums(markers, bins)
            filled = np.flatnonzero(sums[0])
            values = dict(zip(("pairs", "distance", "r2"), sums[:, filled], strict=True))
            yield {"chrom": chrom, "set_number": number, "bin": filled, **values}

    schema = "chrom string, set_number long, bin long, pairs long, distance double, r2 double"
    return panel.scan(kernel, schema, by_chromosome=True, read=["calls"])


def heat_maps(panel: Panel, cells: int, thinning: Thinning) -> Frame:
    """The cells of a heat map for each chromosome in view."""
    clones = len(panel.samples)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for chrom, markers in thinning.markers(blocks, [np.arange(clones)], clones):
            if len(markers.pos) > 1:
                yield {"chrom": chrom, **linkage.heat_map(markers, cells)}

    schema = "chrom string, row long, column long, row_start long, column_start long, pairs long, r2 double"
    return panel.scan(kernel, schema, by_chromosome=True, read=["calls"])


def blocks_of_ld(panel: Panel, length: int, min_r2: float, min_share: float, thinning: Thinning) -> Frame:
    """The rows of ``ld_blocks``."""
    clones = len(panel.samples)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for chrom, markers in thinning.markers(blocks, [np.arange(clones)], clones):
            for ld_block in linkage.find_blocks(markers, length, min_r2, min_share):
                yield {"chrom": chrom, **ld_block}

    schema = "chrom string, start long, end long, markers long, linked_markers long, r2 double"
    return panel.scan(kernel, schema, by_chromosome=True, read=["calls"])
