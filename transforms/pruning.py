"""LD pruning of a panel, one chromosome a task, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ceara.execution.frames import Frame, Rows
from ceara.genome.block import Block
from ceara.genome.columns import concatenate
from ceara.models.pruning import Pruner
from ceara.store.panel import Panel
from ceara.store.tables import declared


def pruned_sites(panel: Panel, window: int = 50, step: int = 10, r2: float = 0.3) -> Frame:
    """chrom, pos, ref and alt of the variants that PLINK 1.9's ``--indep-pairwise`` keeps (``models.pruning``)."""
    samples = len(panel.samples)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        pruner = Pruner(samples, window, step, r2)
        waiting: list[pa.RecordBatch] = []
        for block in blocks:
            sites, keep = concatenate([*waiting, block.sites]), pruner.add(block.packed)
            waiting = [sites.slice(len(keep))]
            yield _kept(block.chrom, sites, keep)
        yield _kept(block.chrom, waiting[0], pruner.finish())

    return panel.scan(kernel, declared("pruned_sites"), by_chromosome=True, read=("calls",))


def _kept(chrom: str, sites: pa.RecordBatch, keep: np.ndarray) -> Rows:
    rows = sites.take(np.flatnonzero(keep))
    return {"chrom": chrom, "pos": rows["pos"], "ref": rows["ref"], "alt": rows["alt"]}
