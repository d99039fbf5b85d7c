"""LD decay, heat maps and blocks. A task streams a chromosome, keeps a sample of it, and returns bins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ceara.execution.frames import Frame, Rows
from ceara.genome.block import Block
from ceara.models.population import linkage
from ceara.store.panel import Panel
from ceara.transforms.population.sampling import MarkerSample, lots

_Summary = Callable[[linkage.MarkerPlanes], Iterable[Mapping[str, Any]]]


@dataclass(frozen=True)
class Thinning:
    """Which markers of a chromosome are used: those with ``maf``, and of them a sample of ``limit``."""

    maf: float
    limit: int | None
    seed: int


def _scan(
    panel: Panel, sets: Sequence[np.ndarray], thinning: Thinning, summarise: _Summary, columns: str
) -> Frame:
    """Return each chromosome's rows of ``summarise``, for each set of sample columns, after chrom and set_number."""
    clones = len(panel.samples)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        samples = [MarkerSample(members, clones, thinning.maf, thinning.limit) for members in sets]
        for block in map(Block.one_row_per_site, blocks):
            drawn = lots(block, thinning.seed)
            for sample in samples:
                sample.offer(block, drawn)
        for number, sample in enumerate(samples):
            for rows in summarise(linkage.MarkerPlanes.of_calls(*sample.chosen()[2:])):
                yield {"chrom": block.chrom, "set_number": number, **rows}

    return panel.scan(kernel, f"chrom string, set_number long, {columns}", by_chromosome=True, read=["calls"])


def decay_pieces(panel: Panel, sets: Sequence[np.ndarray], bins: np.ndarray, thinning: Thinning) -> Frame:
    """For each chromosome, set and filled distance bin: the pairs, their summed distance and summed r2."""

    def summarise(markers: linkage.MarkerPlanes) -> Iterator[dict[str, Any]]:
        sums = linkage.decay_sums(markers, bins)
        filled = np.flatnonzero(sums[0])
        yield {"bin": filled, **dict(zip(("pairs", "distance", "r2"), sums[:, filled], strict=True))}

    return _scan(panel, sets, thinning, summarise, "bin long, pairs long, distance double, r2 double")


def heat_maps(panel: Panel, cells: int, thinning: Thinning) -> Frame:
    """The cells of a heat map for each chromosome in view."""

    def summarise(markers: linkage.MarkerPlanes) -> list[dict[str, Any]]:
        return [linkage.heat_map(markers, cells)] if len(markers.pos) > 1 else []

    columns = "row long, column long, row_start long, column_start long, pairs long, r2 double"
    return _scan(panel, [np.arange(len(panel.samples))], thinning, summarise, columns)


def blocks_of_ld(panel: Panel, length: int, min_r2: float, min_share: float, thinning: Thinning) -> Frame:
    """The rows of ``ld_blocks``."""
    summarise = partial(linkage.find_blocks, length=length, min_r2=min_r2, min_share=min_share)
    columns = "start long, end long, markers long, linked_markers long, r2 double"
    return _scan(panel, [np.arange(len(panel.samples))], thinning, summarise, columns)
