"""Kinships of any groups of markers, in one pass over a panel. ``models.kinship`` has the formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from ceara.execution.frames import Frame, Rows, collect
from ceara.execution.machine import require_memory
from ceara.genome.block import Block
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.regions import Region
from ceara.genome.sites import Sites
from ceara.models.kinship import CrossProduct, Kinship, KinshipSum, Method, code_markers
from ceara.store.panel import Panel

# Each variant's weight in a group: a mask, or numbers that multiply its w w' and its scale.
# The block may be a `JoinedBlock`.
Weights = Callable[[Block], np.ndarray]
_SCHEMA = "group string, part string, start long, markers long, scale double, values binary"
_PIECE = 1 << 18  # A triangle travels in pieces of this many numbers, so that many tasks can add them up.


def every_marker(block: Block) -> np.ndarray:
    return np.ones(len(block), bool)


class InSites:
    """The markers in ``sites``, each with its row's weight if there are any; or, with ``inside=False``, the rest."""

    def __init__(self, sites: Sites, weights: np.ndarray | None = None, inside: bool = True) -> None:
        self._sites = sites
        self._weights = np.append((np.ones(len(sites)) if weights is None else weights) * inside, not inside)

    def __call__(self, block: Block) -> np.ndarray:
        return self._weights[self._sites.rows(block)]


def as_sites(panel: Panel, markers: Weights) -> InSites:
    """Return the same choice of markers as a list, where deciding it anew in each of many passes would be slow."""
    shared = panel.executor.share(markers)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        chosen = shared.load()
        for block in map(Block.one_row_per_site, blocks):
            if (left_out := chosen(block) == 0).any():
                yield block.take(left_out).site_columns()

    sites = collect(
        panel.scan(kernel, "chrom string, pos long, ref string, alt string", read=("dosages",), joined=True)
    )
    return InSites(Sites(sites), inside=False)


def region_codes(panel: Panel, regions: Sequence[Region], maf: float = 0.0) -> list[np.ndarray]:
    """Each region's additive codes (markers x samples), in one pass. Their cross-product is its part of a kinship."""
    on_chromosome: dict[str, list[tuple[int, Region]]] = {}
    for number, region in enumerate(regions):
        on_chromosome.setdefault(chromosome_key(region.chrom), []).append((number, region))

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        for block in map(Block.one_row_per_site, blocks):
            codes, scales = code_markers(block.dosages(), "additive", maf)
            for chrom, rows in block.chromosome_rows:
                for number, region in on_chromosome[chromosome_key(chrom)]:
                    inside = region.contains(chrom, block.pos[rows]) & (scales[rows] > 0)
                    yield {"region": number, "codes": codes[rows][inside].astype(np.float32).tobytes()}

    parts: list[list[bytes]] = [[] for _ in regions]
    if regions:
        frame = panel.within(*regions).scan(
            kernel, "region long, codes binary", read=("dosages",), joined=True
        )
        for number, codes in collect(frame).itertuples(index=False):
            parts[number].append(codes)
    return [np.frombuffer(b"".join(own), np.float32).reshape(-1, len(panel.samples)) for own in parts]


def kinship_pieces(
    panel: Panel,
    groups: Mapping[str, Weights],
    method: Method = "additive",
    maf: float = 0.0,
    hard_calls: bool = False,
) -> Frame:
    """Each task's sums for each group, as pieces that add up. A site with several ALT alleles counts once."""
    shared, samples = panel.executor.share(dict(groups)), len(panel.samples)
    rounds, precision = method == "additive" and _is_big(panel), _precision(panel, method)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        weights = shared.load()
        sums = {name: _GroupSum(samples, rounds) for name in weights}
        for block in map(Block.one_row_per_site, blocks):
            dosages = block.dosages(precision)
            missing = np.isnan(dosages) if method == "gcta" else None
            codes, scales = code_markers(dosages, method, maf)
            for name, weight in weights.items():
                sums[name].add(codes, scales, np.asarray(weight(block), float), missing)
        for name in weights:
            yield from sums.pop(name).pieces(name, precision)

    read = ("calls",) if hard_calls else ("dosages",)
    tasks = panel.executor.tasks_that_fit(_task_bytes(samples, len(groups), method))
    return panel.scan(kernel, _SCHEMA, read=read, tasks=tasks, joined=True)


def _is_big(panel: Panel) -> bool:
    """Whether its sums take long enough to be worth rounding, and have so many terms that it does not show."""
    return len(panel.samples) >= 1000 and panel.variant_estimate >= 20_000


def _precision(panel: Panel, method: Method) -> type:
    """Single precision is twice as fast, and exact to about 1e-6. The eigenvectors of a small `gcta` need more."""
    return np.float64 if method == "gcta" and not _is_big(panel) else np.float32


def _task_bytes(samples: int, groups: int, method: Method) -> int:
    """The memory of a task's sums and their copies. `gcta` also counts each pair's missing markers."""
    return (32 * groups + 12 if method == "gcta" else 10 * groups) * samples**2


class _GroupSum:
    def __init__(self, samples: int, rounds: bool) -> None:
        self.rounds = rounds
        self.products, self.both_missing = CrossProduct(samples), CrossProduct(samples)
        self.missing = np.zeros(samples)
        self.markers, self.scale = 0, 0.0

    def add(
        self, codes: np.ndarray, scales: np.ndarray, weights: np.ndarray, missing: np.ndarray | None
    ) -> None:
        rows = np.flatnonzero((scales > 0) & (weights > 0))
        weights, chosen = weights[rows], codes if len(rows) == len(codes) else codes[rows]
        is_unweighted = (weights == 1).all()
        roots = np.sqrt(weights).astype(codes.dtype)[:, None]
        if self.rounds and is_unweighted:
            self.products.add_centred_dosages(chosen)
        else:
            self.products.add(chosen if is_unweighted else chosen * roots)
        self.markers += len(rows)
        self.scale += float(scales[rows] @ weights)
        if missing is not None and (gaps := missing[rows].any(axis=1)).any():
            if is_unweighted:
                self.both_missing.add_flags(missing[rows[gaps]])
            else:
                self.both_missing.add(missing[rows[gaps]] * roots[gaps])
            self.missing += weights[gaps] @ missing[rows[gaps]]

    def pieces(self, name: str, precision: type) -> Iterator[Rows]:
        parts = {"products": self.products.triangle()} if self.markers else {}
        if self.missing.any():
            either = np.concatenate([count + self.missing[: i + 1] for i, count in enumerate(self.missing)])
            parts["unshared"] = either - self.both_missing.triangle()
        row = {"group": name, "part": "totals", "start": 0, "markers": 0, "scale": 0.0, "values": b""}
        yield row | {"markers": self.markers, "scale": self.scale}
        for part, values in parts.items():
            for start in range(0, len(values), _PIECE):
                piece = values[start : start + _PIECE].astype(precision).tobytes()
                yield row | {"part": part, "start": start, "values": piece}


def kinship_sums(
    panel: Panel,
    groups: Mapping[str, Weights],
    method: Method = "additive",
    maf: float = 0.0,
    hard_calls: bool = False,
) -> dict[str, KinshipSum]:
    """Sum each group's markers, in the executors. Add disjoint groups with ``+`` rather than scanning their union."""
    samples, precision = len(panel.samples), _precision(panel, method)
    purpose = f"Summing {len(groups)} kinship matrices of {samples:,} clones"
    require_memory(_task_bytes(samples, len(groups), method), purpose, "analyse fewer clones (role: exclude)")
    frame = kinship_pieces(panel, groups, method, maf, hard_calls)
    pieces = panel.executor.add_up(frame, ["group", "part", "start"], precision)
    size = samples * (samples + 1) // 2
    sums = {name: KinshipSum(np.zeros(size)) for name in groups}
    for row, values in zip(pieces.drop(["values"]).to_pylist(), pieces["values"], strict=True):
        total = sums[row["group"]]
        total.markers += row["markers"]
        total.scale += row["scale"]
        if row["part"] == "unshared" and total.unshared is None:
            total.unshared = np.zeros(size)
        numbers: np.ndarray = np.frombuffer(values.as_buffer(), precision)
        target = (
            total.unshared if row["part"] == "unshared" and total.unshared is not None else total.triangle
        )
        target[row["start"] : row["start"] + len(numbers)] = numbers
    return sums


def kinships(
    panel: Panel,
    groups: Mapping[str, Weights] | None = None,
    method: Method = "additive",
    maf: float = 0.0,
    hard_calls: bool = False,
) -> dict[str, Kinship]:
    """A kinship of the panel's samples for each group of markers; by default one, ``all``."""
    sums = kinship_sums(panel, groups or {"all": every_marker}, method, maf, hard_calls)
    return {name: total.kinship(panel.samples) for name, total in sums.items()}
