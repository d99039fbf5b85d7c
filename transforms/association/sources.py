"""What a scan tests: a panel's variants, or windows of donor dosage dressed as variants."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ceara.execution.frames import Frame, Rows, collect, record_batch
from ceara.execution.operands import Shared
from ceara.execution.schemas import Schema, arrow_schema
from ceara.genome.block import Block, JoinedBlock
from ceara.genome.chromosomes import chromosome_key, sort_chromosomes
from ceara.genome.errors import InputError
from ceara.genome.places import filling
from ceara.genome.regions import Region
from ceara.genome.sites import Sites
from ceara.store.panel import Panel

_READ = ("dosages", "marker")
_DRIVER_CALLS = 5_000_000
_WINDOWS_TOGETHER = 256
DonorAlleles = tuple[Sites, np.ndarray]  # The diagnostic markers, and whether each one's donor allele is ALT.


class OrientedBlock:
    """A block with one row a site, counting the donor's allele wherever that is known and else ALT.

    Of a ``JoinedBlock``, ``chrom`` is the first chromosome.
    """

    def __init__(self, block: Block, donors: DonorAlleles | None = None, windows: bool = False) -> None:
        self.block = block.one_row_per_site()
        self.chrom, self.pos = block.chromosome_rows[0][0], self.block.pos
        self._made_of = block, donors, windows
        rows = np.full(len(self.block), -1) if donors is None else donors[0].rows(self.block)
        self.diagnostic = (rows >= 0) | windows
        self.flipped = np.zeros(len(rows), bool) if donors is None else (rows >= 0) & ~donors[1][rows]
        ref, alt = (
            pc.if_else(pc.equal(self.block.sites[column], ""), stand_in, self.block.sites[column])
            for column, stand_in in (
                ("ref", "recipient" if windows else "REF"),
                ("alt", "donor" if windows else "ALT"),
            )
        )
        self.allele_calls: dict[int, np.ndarray] = {}  # For a site with several ALTs: ALT alleles x clones.
        if len(self.block) < len(block):
            ref, alt = self._name_several_alleles(block, ref.to_pylist(), alt.to_pylist())
        self.counted, self.other = pc.if_else(self.flipped, ref, alt), pc.if_else(self.flipped, alt, ref)

    def apart(self, chromosomes: Container[str]) -> Iterator[OrientedBlock]:
        """The block, cut so that each of these chromosomes is in a block of its own."""
        block, donors, windows = self._made_of
        return (
            self if own is block else OrientedBlock(own, donors, windows) for own in block.apart(chromosomes)
        )

    def _name_several_alleles(
        self, block: Block, ref: list[str], alt: list[str]
    ) -> tuple[pa.Array, pa.Array]:
        stored, single = block.calls(), self.block.calls()
        for group in block.site_groups():
            rows = np.flatnonzero(self.block.places == block.places[group[0]])
            row = next(row for row in rows.tolist() if self.block.ref[row] == block.ref[group[0]])
            is_kept_alt = block.alt[group] == alt[row]
            self.allele_calls[row] = np.where(stored[group] < 0, np.nan, stored[group])
            if not (stored[group[~is_kept_alt]] > 0).any():
                continue
            pooled = bool((single[row] > stored[group[is_kept_alt][0]]).any())
            if pooled:
                alt[row] = ",".join(block.alt[group])
            else:
                ref[row] = ",".join([ref[row], *block.alt[group[~is_kept_alt]]])
            # The donor's allele can be counted only where it stands alone on its side.
            self.diagnostic[row] &= pooled == self.flipped[row]
            self.flipped[row] &= self.diagnostic[row]
        return pa.array(ref), pa.array(alt)

    @cached_property
    def dosages(self) -> np.ndarray:
        return self._counted(self.block.dosages())

    @cached_property
    def calls(self) -> np.ndarray:
        """As float32, with NaN missing."""
        calls = self.block.calls()
        return self._counted(np.where(calls < 0, np.float32("nan"), calls.astype(np.float32)))

    def _counted(self, values: np.ndarray) -> np.ndarray:
        values[self.flipped] = 2 - values[self.flipped]
        return values

    @cached_property
    def labels(self) -> pa.RecordBatch:
        """The columns that name each marker in the result tables."""
        sites = self.block.sites
        return pa.RecordBatch.from_pydict(
            {
                "marker": pa.array(self.block.marker, pa.string()),
                **{name: sites[name] for name in ("pos", "ref", "alt")},
                "diagnostic": self.diagnostic,
                "counted_allele": self.counted,
                "other_allele": self.other,
            }
        )


Kernel = Callable[[Iterator[OrientedBlock]], Iterable[Rows]]


@dataclass(frozen=True)
class PanelSource:
    """The variants of a panel, read by tasks."""

    panel: Panel
    donors: Shared[DonorAlleles] | None = None

    @classmethod
    def of(cls, panel: Panel, diagnostic_markers: pd.DataFrame | None) -> PanelSource:
        if diagnostic_markers is None or diagnostic_markers["donor_is_alt"].isna().all():
            return cls(panel)
        known = diagnostic_markers.dropna(subset="donor_is_alt")
        return cls(panel, panel.executor.share((Sites(known), known["donor_is_alt"].to_numpy(bool))))

    def _oriented(self, kernel: Kernel) -> Callable[[Iterator[Block]], Iterable[Rows]]:
        handle = self.donors

        def oriented(blocks: Iterator[Block]) -> Iterable[Rows]:
            donors = None if handle is None else handle.load()
            return kernel(OrientedBlock(block, donors) for block in blocks)

        return oriented

    def scan(self, kernel: Kernel, schema: Schema) -> Frame:
        """The kernel's rows for every variant. Small chromosomes share its blocks."""
        return self.panel.scan(self._oriented(kernel), schema, read=_READ, joined=True)

    def collect(self, kernel: Kernel, schema: Schema, regions: Sequence[Region]) -> pd.DataFrame:
        """The kernel's rows for some regions. The driver reads them itself if a Spark job would cost more."""
        panel = self.panel.within(*regions)
        if panel.variant_estimate * len(panel.samples) > _DRIVER_CALLS or panel.executor.partitions:
            return collect(panel.scan(self._oriented(kernel), schema, read=_READ))
        return _as_frame(self._oriented(kernel)(panel.blocks(_READ)), schema)

    def extent(self, chrom: str, first: int, last: int) -> tuple[int, int]:
        """What the markers from one position to another cover."""
        return first, last


@dataclass(frozen=True)
class WindowSource:
    """Clones x windows is small, so the driver scans it. A window stands at its middle."""

    blocks: Sequence[Block]  # Small chromosomes share one.
    windows: pd.DataFrame  # start and end, by chrom and pos.

    @classmethod
    def of(cls, dosages: pd.DataFrame, clones: Sequence[str]) -> WindowSource:
        """``dosages`` has clone, chrom, start, end and dosage. A clone without a row is missing there."""
        grouped = dosages.groupby(["chrom", "start", "end"], observed=True)
        spans, rows = grouped.size().index, grouped.ngroup().to_numpy()
        codes, found = pd.factorize(dosages["clone"])
        if min(rows.min(initial=0), codes.min(initial=0)) < 0 or np.isnan(rows).any():
            raise InputError(
                "A row of window dosages lacks its clone, chrom, start or end. Fill it in, or drop it."
            )
        if np.bincount(rows * len(found) + codes).max(initial=0) > 1:
            raise InputError("A clone has two dosages in one window. Keep one row for each clone and window.")
        wide = np.full((len(spans), len(found) + 1), np.nan, np.float32)
        wide[rows, codes] = dosages["dosage"].to_numpy(np.float32, na_value=np.nan)
        windows = spans.to_frame(index=False).eval("pos = (start + end) // 2")
        windows = windows.astype({"chrom": object, "pos": np.int64})
        values, blocks = wide.take(pd.Index(found, object).get_indexer(clones), axis=1), []
        names = np.array([f"{c}:{start}-{end}" for c, start, end in spans], object)
        rows_of, pos = windows.groupby("chrom").indices, windows["pos"].to_numpy()
        for some in filling(sort_chromosomes(rows_of), lambda chrom: len(rows_of[chrom]), _WINDOWS_TOGETHER):
            rows = np.concatenate([rows_of[chrom] for chrom in some])
            blank, numbers = [""] * len(rows), np.arange(len(some)).repeat([len(rows_of[c]) for c in some])
            made = Block.of_arrays("", pos[rows], blank, blank, dosages=values[rows], marker=names[rows])
            blocks.append(JoinedBlock(some, numbers, made.sites, made.parts, made.sample_count))
        return cls(blocks, windows.drop_duplicates(["chrom", "pos"]).set_index(["chrom", "pos"]).sort_index())

    def scan(self, kernel: Kernel, schema: Schema) -> pd.DataFrame:
        return _as_frame(kernel(OrientedBlock(block, windows=True) for block in self.blocks), schema)

    def collect(self, kernel: Kernel, schema: Schema, regions: Sequence[Region]) -> pd.DataFrame:
        """The kernel's rows for some regions, a chromosome at a time."""
        wanted: dict[str, list[Region]] = {}
        for region in regions:
            wanted.setdefault(chromosome_key(region.chrom), []).append(region)
        blocks = (
            block.take(np.any([block.inside(region) for region in wanted[chromosome_key(chrom)]], axis=0))
            for chrom, block in self._chromosomes.items()
            if chromosome_key(chrom) in wanted
        )
        return _as_frame(kernel(OrientedBlock(block, windows=True) for block in blocks if len(block)), schema)

    @cached_property
    def _chromosomes(self) -> dict[str, Block]:
        return {own.chrom: own for block in self.blocks for own in block.by_chromosome()}

    @cached_property
    def dosages(self) -> dict[str, np.ndarray]:
        """Each chromosome's windows x clones."""
        matrices = ((block, block.dosages()) for block in self.blocks)
        return {chrom: matrix[rows] for block, matrix in matrices for chrom, rows in block.chromosome_rows}

    def at(self, chrom: str, pos: int) -> np.ndarray | None:
        """Each clone's dosage in the window that holds a position; None if there is no such window."""
        if chrom not in self.dosages:
            return None
        windows = self.windows.loc[chrom]
        rows = np.flatnonzero((windows["start"] <= pos) & (pos <= windows["end"]))
        return self.dosages[chrom][rows[0]] if len(rows) else None

    def extent(self, chrom: str, first: int, last: int) -> tuple[int, int]:
        return int(self.windows.at[(chrom, first), "start"]), int(self.windows.at[(chrom, last), "end"])


Source = PanelSource | WindowSource


def _as_frame(pieces: Iterable[Rows], schema: Schema) -> pd.DataFrame:
    columns = arrow_schema(schema)
    return pa.Table.from_batches([record_batch(rows, columns) for rows in pieces], columns).to_pandas()
