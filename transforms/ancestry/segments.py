"""The marker HMM over a panel, and the long tables that follow from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.execution.executor import Executor
from ceara.execution.frames import Frame, Rows
from ceara.execution.operands import Shared
from ceara.genome.block import Block
from ceara.genome.places import chromosome_of, filling, places_at, position_of, run_edges
from ceara.genome.regions import Region
from ceara.genome.single_alleles import is_invariant
from ceara.models.ancestry.coverage import merged_spans
from ceara.models.ancestry.ends import sharpen_ends, snp_training
from ceara.models.ancestry.hmm_fitting import fit_marker_hmm
from ceara.models.ancestry.kernels import encode_dosages
from ceara.models.ancestry.marker_hmm import HmmOptions, MarkerPriors
from ceara.models.ancestry.painting import PaintedChromosome, Painting
from ceara.models.ancestry.segments import (
    PLACE_COLUMNS,
    SEGMENT_COLUMNS,
    call_segments,
    called_clones,
    reached_spans,
)
from ceara.models.ancestry.window_copies import WindowCopies
from ceara.models.genetic_map import GeneticMap
from ceara.store.layout import TaskSpan
from ceara.store.panel import Panel
from ceara.transforms.ancestry.alleles import ListedAlleles

_DENSE_BP = 2000  # With markers this close, other SNPs cannot sharpen an end by much.
_SNP_CALLS = 100_000_000
_LEAST_TASK_CLONES = (
    2000  # Each task of a split chromosome learns its model again, which takes as long as these.
)
_ROWS_AT_ONCE = 1_000_000
_READ = ("dosages",)
_LEARNT = ("donor_frequency", "recipient_frequency", "reliability")
_SCHEMA = ", ".join(
    [
        "chrom string, marker array<long>, called array<boolean>, errors array<double>",
        "known array<long>",
        *(f"{name} array<double>" for name in _LEARNT),
        *(f"{name} array<{'double' if name == 'probability' else 'long'}>" for name in SEGMENT_COLUMNS),
    ]
)


def genotyped_spans(panel: Panel) -> dict[str, tuple[int, int]]:
    """The first and last variant's position on each chromosome."""
    spans: dict[str, tuple[int, int]] = {}
    for span in panel.spans:
        spans[span.chrom] = (max(spans.get(span.chrom, (span.start,))[0], 1), span.end)
    return spans


def paint_chromosomes(
    panel: Panel, markers: pd.DataFrame, genetic_map: GeneticMap, options: HmmOptions
) -> Frame:
    """Rows of arrays for each chromosome and group of clones, for ``painting_of``.

    ``markers`` is ``diagnostic_markers``. A task holds one byte for each of a chromosome's diagnostic calls,
    and at most 100 million other calls.
    """
    allele = markers["alt"].where(markers["donor_is_alt"].astype(bool), markers["ref"])
    listed, clones = ListedAlleles.of(panel, markers.assign(allele=allele)), len(panel.samples)
    strict, frequency = (
        (markers["kind"] == "strict").to_numpy(),
        markers["donor_frequency"].to_numpy(np.float64),
    )
    painter = _Painter(listed, strict, frequency, genotyped_spans(panel), genetic_map, options, clones)
    shared = panel.executor.share(painter)
    marked = panel.within(*map(Region, listed.chromosomes)).with_invariant_sites()
    tasks = _tasks(marked)
    wanted, names = [own for _, own in tasks], np.array(panel.samples, object)
    parts = [
        (spans, None if len(own) == clones else names[painter.columns(own)].tolist()) for spans, own in tasks
    ]
    return marked.scan_parts(
        lambda part, blocks: shared.load().paint(blocks, wanted[part]),
        _SCHEMA,
        parts,
        read=_READ,
        joined=True,
    )


def _tasks(panel: Panel) -> list[tuple[list[TaskSpan], range]]:
    """Each task's chromosomes and clones. A chromosome that would keep the other cores waiting is split by clones."""
    columns, clones = panel.columns(_READ), len(panel.samples)
    groups = {
        chrom: count
        for chrom, cores in panel.uneven_shares(columns).items()
        if (count := min(ceil(cores), clones // _LEAST_TASK_CLONES)) > 1
    }
    tasks = []
    for spans in panel.work_list(columns, cut=False):
        for split, own in groupby(spans, lambda span: span.chrom if span.chrom in groups else ""):
            together, count = list(own), groups.get(split, 1)
            tasks += [(together, range(clones * n // count, clones * (n + 1) // count)) for n in range(count)]
    return tasks


class _Sites(NamedTuple):
    """Sites of one chromosome: their entries in the list of markers (-1 for other SNPs), and encoded dosages."""

    chrom: str
    entries: np.ndarray
    pos: np.ndarray
    codes: np.ndarray


@dataclass(frozen=True)
class _Painter:
    """What a task needs to call segments. ``strict`` and ``donor_frequency`` are in the order of the markers' table."""

    listed: ListedAlleles
    strict: np.ndarray
    donor_frequency: np.ndarray
    spans: Mapping[str, tuple[int, int]]
    genetic_map: GeneticMap
    options: HmmOptions
    clones: int

    def columns(self, own: range) -> np.ndarray:
        """The clones to read for the segments of some: those, and the ones that the models are learnt from."""
        return np.unique(np.r_[own, self.options.training(self.clones), snp_training(self.clones)])

    def paint(self, blocks: Iterator[Block], own: range) -> Iterator[Rows]:
        """The rows for some clones, from the blocks of their ``columns``. Small chromosomes are fitted together."""
        marked = (sites for sites in self._whole_chromosomes(blocks) if (sites.entries >= 0).any())
        most = self.options.markers_at_once(self.clones)
        for together in filling(marked, lambda sites: len(sites.pos), most):
            yield self._painted(together, own)

    def _spacing(self, chrom: str) -> int:
        """The bases in which one other SNP is read; 0 where none is needed."""
        (start, end), own = self.spans[chrom], self.listed.chromosomes[chrom]
        is_dense = end - start + 1 < _DENSE_BP * (own.stop - own.start)
        return 0 if is_dense else max(self.options.locus_span, (end - start + 1) * self.clones // _SNP_CALLS)

    def _whole_chromosomes(self, blocks: Iterable[Block]) -> Iterator[_Sites]:
        for chrom, pieces in groupby(self._read(blocks), lambda sites: sites.chrom):
            yield _Sites(chrom, *_concatenated(list(pieces)))

    def _read(self, blocks: Iterable[Block]) -> Iterator[_Sites]:
        """The listed markers, and the first other variant in each ``_spacing``, in order of position."""
        last = -1
        for block in blocks:
            entries, rows, dosages = self.listed.dosages(block)
            spacing = block.for_variants(self._spacing)
            is_other = (spacing > 0) & ~np.isin(block.places, block.places[rows]) & ~is_invariant(block.sites)
            if len(others := np.flatnonzero(is_other)):
                numbers = block.for_variants(self._numbers.__getitem__)
                stretch = places_at(numbers[others], block.pos[others] // spacing[others])
                others, last = others[np.diff(stretch, prepend=last) != 0], stretch[-1]
                entries, rows = np.r_[entries, np.full(len(others), -1)], np.r_[rows, others]
                dosages = np.vstack([dosages, block.take(others).dosages()])
            order = np.argsort(block.places[rows], kind="stable")
            entries, rows, codes = entries[order], rows[order], encode_dosages(dosages)[order]
            edges = np.searchsorted(
                chromosome_of(block.places[rows]), np.arange(len(block.chromosome_rows) + 1)
            )
            for (chrom, _), (start, stop) in zip(
                block.chromosome_rows, pairwise(edges.tolist()), strict=True
            ):
                yield _Sites(chrom, entries[start:stop], block.pos[rows[start:stop]], codes[start:stop])

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {chrom: number for number, chrom in enumerate(self.spans)}

    def _painted(self, together: Sequence[_Sites], own: range) -> Rows:
        entries, pos, site_codes = _concatenated(together)
        numbers, columns = np.arange(len(together)), self.columns(own)
        places = places_at(numbers.repeat([len(sites.pos) for sites in together]), pos)
        extents = places_at(numbers[:, None], np.array([self.spans[sites.chrom] for sites in together]))
        diagnostic = entries >= 0
        rows, codes = self.listed.rows[entries[diagnostic]], site_codes[diagnostic]
        cm = [self.genetic_map.centimorgans(sites.chrom, sites.pos[sites.entries >= 0]) for sites in together]
        priors = MarkerPriors(
            places[diagnostic], np.concatenate(cm), self.strict[rows], self.donor_frequency[rows]
        )
        for_model, for_snps = (
            np.searchsorted(columns, chosen)
            for chosen in (self.options.training(self.clones), snp_training(self.clones))
        )
        model = fit_marker_hmm(codes.take(for_model, axis=1), priors, self.options)
        segments = call_segments(model, codes, extents)
        segments = sharpen_ends(segments, model, places, site_codes, diagnostic, extents, for_snps)
        is_own = (columns >= own.start) & (columns < own.stop)
        segments = segments[is_own[segments["clone"].to_numpy()]]
        known = merged_spans(np.r_[reached_spans(model, extents), segments[["start", "end"]]])
        values = {name: segments[name].to_numpy() for name in SEGMENT_COLUMNS}
        values |= {name: position_of(values[name]) for name in PLACE_COLUMNS}
        values["clone"] = columns[values["clone"]]
        learnt = {"marker": rows, **{name: getattr(model, name) for name in _LEARNT}}
        return {
            "chrom": [sites.chrom for sites in together],
            "called": called_clones(model, codes)[:, is_own],
            "errors": model.errors.reshape(-1, 9),
            **_lists({"known": position_of(known).ravel()}, known.ravel(), len(together)),
            **_lists(learnt, priors.pos, len(together)),
            **_lists(values, segments["start"].to_numpy(), len(together)),
        }


def _concatenated(pieces: Sequence[_Sites]) -> Sequence[np.ndarray]:
    """The entries, positions and codes of consecutive sites."""
    if len(pieces) == 1:
        return pieces[0][1:]
    return [np.concatenate(parts) for parts in zip(*(piece[1:] for piece in pieces), strict=True)]


def _lists(columns: Mapping[str, np.ndarray], places: np.ndarray, count: int) -> dict[str, pa.Array]:
    """Each column as a list for each of ``count`` chromosomes, of its values at that chromosome's ``places``."""
    order = np.argsort(chromosome_of(places), kind="stable")
    offsets = np.searchsorted(chromosome_of(places[order]), np.arange(count + 1)).astype(np.int32)
    return {name: pa.ListArray.from_arrays(offsets, values[order]) for name, values in columns.items()}


def painting_of(rows: pd.DataFrame, panel: Panel, markers: pd.DataFrame, counted: np.ndarray) -> Painting:
    """The collected rows of ``paint_chromosomes``, put together."""
    spans, pos, chromosomes = genotyped_spans(panel), markers["pos"].to_numpy(np.int64), {}
    cells = {name: rows[name].to_numpy() for name in rows}
    edges = run_edges(cells["chrom"])
    for first, stop in pairwise(edges.tolist()):
        chrom = cells["chrom"][first]
        of_all_clones = {
            name: cells[name][first] if stop == first + 1 else np.concatenate(cells[name][first:stop])
            for name in (*SEGMENT_COLUMNS, "called", "known")
        }
        called, known = of_all_clones.pop("called"), of_all_clones.pop("known").reshape(-1, 2)
        chromosomes[chrom] = PaintedChromosome(
            chrom,
            *spans[chrom],
            segments=of_all_clones,
            called=called,
            marker_pos=pos[cells["marker"][first]],
            reliability=cells["reliability"][first],
            errors=cells["errors"][first].reshape(3, 3),
            known=known if stop == first + 1 else merged_spans(known),
        )
    learnt = {name: np.concatenate(cells[name][edges[:-1]]) for name in ("marker", *_LEARNT)}
    sites = markers.iloc[learnt.pop("marker")][["chrom", "pos", "ref", "alt"]].reset_index(drop=True)
    return Painting(chromosomes, counted, sites.assign(**learnt))


def ancestry_dosages(executor: Executor, painting: Painting, clones: Sequence[str], window: int) -> Frame:
    """The rows of ``ancestry_dosages``. They are made in tasks, since they number clones x windows."""
    copies = WindowCopies.of(list(painting.chromosomes.values()))
    windows = copies.windows(window)
    shared = executor.share((pa.array(clones, pa.string()), copies))

    def produce(pieces: Shared[list[np.ndarray]]) -> Iterator[Rows]:
        clone, painted = shared.load()
        for numbers, starts in pieces.load():
            dosages = painted.means(numbers, starts, starts + window - 1)
            held = np.flatnonzero((dosages > 0).any(axis=1))
            rows = held.repeat(len(clone))
            yield {
                "clone": clone.take(np.tile(np.arange(len(clone)), len(held))),
                "chrom": pa.array(painted.chromosomes[numbers], pa.string()).take(rows),
                "start": starts[rows],
                "end": starts[rows] + window - 1,
                "dosage": dosages[held].ravel(),
            }

    step = _ROWS_AT_ONCE // len(clones) + 1
    groups = executor.shared_runs([windows[:, at : at + step] for at in range(0, windows.shape[1], step)])
    return executor.frame(groups, produce, "clone string, chrom string, start long, end long, dosage double")


def genetic_positions(panel: Panel, genetic_map: GeneticMap) -> Frame:
    """chrom, pos, ref, alt and cm for every variant."""
    shared = panel.executor.share(genetic_map)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        distances = shared.load()
        for block in blocks:
            cm = [distances.centimorgans(chrom, block.pos[rows]) for chrom, rows in block.chromosome_rows]
            yield {**block.site_columns(), "cm": np.concatenate(cm)}

    return panel.scan(
        kernel, "chrom string, pos long, ref string, alt string, cm double", read=(), joined=True
    )
