"""Dividing a panel between tasks: consecutive stretches of the genome with equal amounts to read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ceara.genome.chromosomes import chromosome_key
from ceara.genome.regions import Region
from ceara.store.layout import StoredPiece, TaskSpan


def _span(chrom: str, start: int, end: int, pieces: Iterable[StoredPiece]) -> TaskSpan:
    return TaskSpan(
        chrom, start, end, tuple(piece for piece in pieces if piece.first <= end and piece.last >= start)
    )


def merged_regions(regions: Iterable[Region]) -> list[Region]:
    """Join the regions that overlap or touch, and name their chromosomes by ``chromosome_key``."""
    merged: list[Region] = []
    for chrom, start, end in sorted((chromosome_key(r.chrom), r.start, r.end) for r in regions):
        if merged and merged[-1].chrom == chrom and start <= merged[-1].end + 1:
            merged[-1] = Region(chrom, merged[-1].start, max(end, merged[-1].end))
        else:
            merged.append(Region(chrom, start, end))
    return merged


def _by_chromosome(items: Iterable[Region | StoredPiece]) -> dict[str, list]:
    grouped: dict[str, list] = {}
    for item in items:
        grouped.setdefault(chromosome_key(item.chrom), []).append(item)
    return grouped


def shared_regions(these: Iterable[Region], those: Iterable[Region]) -> list[Region]:
    """The positions that lie in both."""
    others = _by_chromosome(merged_regions(those))
    return [
        Region(region.chrom, max(region.start, other.start), min(region.end, other.end))
        for region in merged_regions(these)
        for other in others.get(region.chrom, ())
        if region.start <= other.end and other.start <= region.end
    ]


def whole_spans(
    chromosomes: Iterable[str], pieces: Iterable[StoredPiece], regions: Sequence[Region] | None
) -> list[TaskSpan]:
    """One span for each chromosome, or for each of the (merged) regions, in genomic order."""
    stored, wanted = _by_chromosome(pieces), _by_chromosome(regions or ())
    spans = []
    for chrom in chromosomes:
        on_chromosome = stored.get(chromosome_key(chrom), [])
        for region in wanted.get(chromosome_key(chrom), [Region(chrom, 0)] if regions is None else []):
            if inside := _span(chrom, region.start, region.end, on_chromosome).pieces:
                first, last = min(piece.first for piece in inside), max(piece.last for piece in inside)
                spans.append(TaskSpan(chrom, max(first, region.start), min(last, region.end), inside))
    return spans


def cost_curve(span: TaskSpan, row_cost: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Positions in a span, and the cost of reading up to each, with rows spread evenly in their pieces."""
    first, after, cost = np.array(
        [(p.first, p.last + 1, p.rows * row_cost[p.source]) for p in span.pieces], float
    ).T
    edges = np.unique(np.clip(np.concatenate([first, after]), span.start, span.end + 1))
    density = np.zeros(len(edges) + 1)
    np.add.at(density, np.searchsorted(edges, first), cost / (after - first))
    np.add.at(density, np.searchsorted(edges, after), -cost / (after - first))
    return edges, np.concatenate(
        [[0], np.cumsum(np.maximum(np.cumsum(density)[: len(edges) - 1], 0) * np.diff(edges))]
    )


def balanced_tasks(
    spans: Sequence[TaskSpan], row_cost: Mapping[str, float], count: int, cut: bool
) -> list[list[TaskSpan]]:
    """At most ``count`` tasks in genomic order. Unless ``cut``, a chromosome stays in one task."""
    curves = [cost_curve(span, row_cost) for span in spans]
    share = max(sum(cost[-1] for _, cost in curves) / count, 1e-9)
    tasks: list[list[TaskSpan]] = [[] for _ in range(count)]
    done, task, previous = 0.0, 0, None
    for span, (edges, cost) in zip(spans, curves, strict=True):
        if not cut:
            task = task if span.chrom == previous else min(int((done + cost[-1] / 2) / share), count - 1)
        start = span.start
        while cut and task < count - 1 and (task + 1) * share < done + cost[-1]:
            stop = int(np.interp((task + 1) * share - done, cost, edges))
            if stop > start:
                tasks[task].append(_span(span.chrom, start, stop - 1, span.pieces))
            start, task = max(start, stop), task + 1
        tasks[task].append(_span(span.chrom, start, span.end, span.pieces))
        done, previous = done + cost[-1], span.chrom
    return [task for task in tasks if task]
