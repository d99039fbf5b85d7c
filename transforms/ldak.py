"""LDAK's marker weights, with the chromosomes spread over tasks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ceara.execution.frames import Frame
from ceara.genome.block import Block
from ceara.models import ldak
from ceara.store.panel import Panel
from ceara.store.tables import declared


def ldak_weights(panel: Panel, *, window: int, maf: float = 0) -> Frame:
    """The rows of `ldak_weights` (see `models.ldak`), from the dosages of markers that are not below `maf`."""
    kernel = partial(_weights, window=window, maf=maf)
    return panel.scan(kernel, declared("ldak_weights"), by_chromosome=True, read=("calls", "dosages"))


def _weights(blocks: Iterator[Block], window: int, maf: float) -> Iterator[dict[str, Any]]:
    def markers() -> Iterator[ldak.Markers]:
        for block in map(Block.one_row_per_site, blocks):
            sites = np.column_stack(
                [np.full(len(block), block.chrom, object), block.pos, block.ref, block.alt]
            )
            yield ldak.Markers.of(sites, block.pos, block.dosages(np.float64), maf)

    for sites, weights in ldak.ldak_weights(markers(), window):
        yield dict(zip(("chrom", "pos", "ref", "alt"), sites.T, strict=True)) | {"weight": weights}
