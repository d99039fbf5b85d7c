"""What each pair of clones shares, summed over a panel's markers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ceara.execution.frames import Frame, Rows
from ceara.genome.block import Block
from ceara.models.population.diversity import minor_frequency
from ceara.models.population.relationships import Sharing
from ceara.store.panel import Panel

_PAIRS_A_PIECE = 1 << 19
_MARKERS_A_PASS = 8192  # Each pass touches every pair's sums, so small blocks are gathered first.


def sharing_pieces(panel: Panel, maf: float = 0) -> Frame:
    """Each task's ``Sharing`` over the sites with at least ``maf``, in runs of pairs."""
    clones = len(panel.samples)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        sharing = Sharing.empty(clones)
        waiting: list[tuple[np.ndarray, np.ndarray]] = []

        def count() -> None:
            if waiting:
                sharing.add(*(np.concatenate(parts) for parts in zip(*waiting, strict=True)))
            waiting.clear()

        for block in map(Block.one_row_per_site, blocks):
            counts = block.genotype_counts()
            common = minor_frequency(counts) >= maf
            waiting.append((block.calls()[common], counts[common]))
            if sum(len(calls) for calls, _ in waiting) >= _MARKERS_A_PASS:
                count()
        count()
        for first in range(0, len(sharing.lost_weight), _PAIRS_A_PIECE):
            pairs = slice(first, first + _PAIRS_A_PIECE)
            yield {
                "first": first,
                "states": sharing.states[:, pairs].astype(np.uint32).tobytes(),
                "lost_weight": np.trim_zeros(sharing.lost_weight[pairs], "b").tobytes(),
                "totals": (sharing.totals * (first == 0)).tobytes(),
            }

    # On a large cluster, one full set of pairs from every core would not fit on the driver.
    tasks = max(1, min(panel.executor.parallelism, 80_000_000 // clones**2))
    schema = "first long, states binary, lost_weight binary, totals binary"
    return panel.scan(kernel, schema, read=["calls"], tasks=tasks)


def add_sharing(pieces: pd.DataFrame, clones: int) -> Sharing:
    """The sum of the collected ``sharing_pieces``."""
    sharing = Sharing.empty(clones)
    for first, states, lost_weight, totals in pieces.itertuples(index=False):
        counts, lost = np.frombuffer(states, np.uint32).reshape(3, -1), np.frombuffer(lost_weight)
        sharing.states[:, first : first + counts.shape[1]] += counts
        sharing.lost_weight[first : first + len(lost)] += lost
        sharing.totals += np.frombuffer(totals)
    return sharing
