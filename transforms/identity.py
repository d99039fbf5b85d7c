"""Fingerprints of a panel's samples, and the pairs of samples that are all but the same."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from ceara.execution.executor import Executor
from ceara.execution.frames import Frame, Rows, collect
from ceara.genome.block import Block
from ceara.genome.columns import binary_rows
from ceara.genome.packing import packed_width
from ceara.genome.regions import Region
from ceara.genome.sites import Sites
from ceara.models.names.fingerprints import earlier_matches, marker_ranks
from ceara.store.panel import Panel

_PAIRS_A_TASK = 200_000_000
_PAIRS_ON_DRIVER = 200_000
_VARIANTS_TO_CHOOSE_FROM = 200_000
_STRETCHES = 16


def _some_stretches(panel: Panel) -> Panel:
    """A whole-genome panel has markers to spare, so only some stretches across it are read."""
    if (variants := panel.variant_estimate) <= 5 * _VARIANTS_TO_CHOOSE_FROM:
        return panel
    each = -(-_STRETCHES // len(panel.spans))
    regions = []
    for span in panel.spans:
        step = (span.end - span.start + 1) / each
        starts = (int(span.start + (index + 0.3) * step) for index in range(each))
        regions += [
            Region(span.chrom, at, at + int(step * _VARIANTS_TO_CHOOSE_FROM / variants)) for at in starts
        ]
    return panel.within(*regions)


def best_markers(panel: Panel, count: int, with_calls: bool = False) -> pd.DataFrame:
    """Return chrom, site and rank (``marker_ranks``) of the ``count`` best variants that have any call.

    ``with_calls`` fills the column of their packed calls, for which every task sends those of its own best.
    """
    samples = len(panel.samples)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        chrom, site, rank = np.empty(0, object), np.empty(0, np.int64), np.empty(0, np.int64)
        calls = np.empty((0, packed_width(samples) * with_calls), np.uint8)
        for block in blocks:
            counts = block.genotype_counts()
            ranks = marker_ranks(counts, block.site, samples)
            rows = counts.any(axis=1) & (len(rank) < count or ranks <= rank[-1])
            chrom = np.append(chrom, block.for_variants(str, object)[rows])
            site, rank = np.append(site, block.site[rows]), np.append(rank, ranks[rows])
            best = np.argsort(rank, kind="stable")[:count]
            chrom, site, rank = chrom[best], site[best], rank[best]
            calls = np.vstack([calls, block.packed[rows, : calls.shape[1]]])[best]
        yield {"chrom": chrom, "site": site, "rank": rank, "calls": binary_rows(calls)}

    frame = _some_stretches(panel).scan(
        kernel, "chrom string, site long, rank long, calls binary", read=["calls"], joined=True
    )
    return collect(frame).sort_values("rank", kind="stable").head(count)


def calls_at(panel: Panel, markers: pd.DataFrame) -> Frame:
    """For each of ``markers`` (chrom, site) that the panel has: its row number, and its packed calls."""
    sites = Sites(markers)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for block in blocks:
            yield {"row": sites.rows(block), "calls": [calls.tobytes() for calls in block.packed]}

    return panel.only(sites).scan(kernel, "row long, calls binary", read=["calls"], joined=True)


def near_matches(
    executor: Executor, prints: np.ndarray, first_new: int, most: float, min_markers: int
) -> pd.DataFrame:
    """``earlier_matches`` of the fingerprints from ``first_new`` on, in tasks with equal numbers of pairs."""
    pairs = (len(prints) ** 2 - first_new**2) / 2
    if pairs <= _PAIRS_ON_DRIVER and not executor.partitions:
        found = [earlier_matches(prints, range(first_new, len(prints)), most, min_markers)]
    else:
        tasks, shared = executor.task_count(pairs, _PAIRS_A_TASK), executor.share(prints)
        edges = np.sqrt(np.linspace(first_new**2, len(prints) ** 2, tasks + 1)).round().astype(int).tolist()
        stretches = [range(start, stop) for start, stop in pairwise(edges) if stop > start]
        found = executor.map_each(
            lambda rows: earlier_matches(shared.load(), rows, most, min_markers), stretches
        )
    earlier, later, markers, unlike = np.vstack(found).T
    return pd.DataFrame(
        {
            "earlier": earlier,
            "later": later,
            "markers": markers.astype(np.int32),
            "difference": unlike / markers,
        }
    )
