"""The marker HMM over a panel, one chromosome at a time, and the long tables that follow from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.genome.block import Block
from ceara.genome.sites import Sites
from ceara.models.ancestry.kernels import MISSING, encode_dosages
from ceara.models.ancestry.marker_hmm import HmmOptions, Markers, fit_marker_hmm
from ceara.models.ancestry.painting import PaintedChromosome, Painting
from ceara.models.ancestry.segments import SEGMENT_COLUMNS, call_segments
from ceara.models.genetic_map import GeneticMap
from ceara.store.frames import Rows
from ceara.store.operands import Shared
from ceara.store.panel import Panel
from ceara.store.workspace import Workspace
from ceara.transforms.ancestry.alleles import by_chromosome, listed_dosages

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_LEARNT = ("donor_frequency", "recipient_frequency", "reliability")
_SCHEMA = ", ".join(
    [
        "chrom string, marker array<long>, called array<boolean>, errors array<double>",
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
) -> DataFrame:
    """One row of arrays for each chromosome, for ``painting_of``; ``markers`` is ``diagnostic_markers``.

    A task holds one byte for each of a chromosome's diagnostic calls.
    """
    listed = markers.assign(allele=markers["donor_allele"], number=np.arange(len(markers)))
    shared = panel.workspace.share((by_chromosome(panel, listed), genotyped_spans(panel), genetic_map))
    clones = len(panel.samples)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        wanted, spans, distances = shared.load()
        codes, found = np.empty((0, clones), np.uint8), []
        for block in blocks:
            chrom = block.chrom
            if not len(codes):
                codes = np.empty((len(wanted[chrom]), clones), np.uint8)
            rows, dosages = listed_dosages(block, wanted[chrom])
            codes[len(found) : len(found) + len(rows)] = encode_dosages(dosages)
            found.extend(rows.tolist())
        if not found:
            return
        here, codes = wanted[chrom].iloc[found], codes[: len(found)]
        pos, strict = here["pos"].to_numpy(np.int64), (here["kind"] == "strict").to_numpy()
        known = here["donor_frequency"].to_numpy(np.float64)
        model = fit_marker_hmm(
            codes, Markers(pos, distances.centimorgans(chrom, pos), strict, known), options
        )
        arrays = {
            "marker": here["number"],
            "called": codes.min(axis=0) != MISSING,
            "errors": model.errors.ravel(),
            **{name: getattr(model, name) for name in _LEARNT},
            **dict(call_segments(model, codes, spans[chrom]).items()),
        }
        yield {"chrom": chrom, **{name: np.asarray(values)[None] for name, values in arrays.items()}}

    return panel.only(Sites(markers)).scan(kernel, _SCHEMA, by_chromosome=True, read=("dosages",))


def painting_of(rows: pd.DataFrame, panel: Panel, markers: pd.DataFrame, counted: np.ndarray) -> Painting:
    """The collected rows of ``paint_chromosomes``, put together."""
    spans, chromosomes = genotyped_spans(panel), {}
    for row in rows.to_dict("records"):
        sites = markers.iloc[row["marker"]][["chrom", "pos", "ref", "alt"]]
        chromosomes[row["chrom"]] = PaintedChromosome(
            row["chrom"],
            *spans[row["chrom"]],
            segments=pd.DataFrame({name: row[name] for name in SEGMENT_COLUMNS}),
            called=row["called"],
            markers=sites.assign(**{name: row[name] for name in _LEARNT}),
            errors=row["errors"].reshape(3, 3),
        )
    return Painting(chromosomes, counted)


def ancestry_dosages(
    workspace: Workspace, painting: Painting, clones: Sequence[str], window: int
) -> DataFrame:
    """The rows of ``ancestry_dosages``. They are made in tasks, since they number clones x windows."""
    painted, count = list(painting.chromosomes.values()), workspace.partitions or workspace.parallelism
    shares = [rows for rows in np.array_split(np.arange(len(painted)), count) if len(rows)]
    names = workspace.share(list(clones))

    def produce(group: Shared[list[PaintedChromosome]]) -> Iterator[Rows]:
        clone = pa.array(names.load(), pa.string())
        for one in group.load():
            for starts, dosages in one.window_dosages(window):
                start = np.repeat(starts, len(clone))
                yield {
                    "clone": clone.take(np.tile(np.arange(len(clone)), len(starts))),
                    "chrom": one.chrom,
                    "start": start,
                    "end": start + window - 1,
                    "dosage": dosages.ravel(),
                }

    groups = [workspace.share([painted[row] for row in rows]) for rows in shares]
    return workspace.frame(groups, produce, "clone string, chrom string, start long, end long, dosage double")


def genetic_positions(panel: Panel, genetic_map: GeneticMap) -> DataFrame:
    """chrom, pos, ref, alt and cm for every variant."""
    shared = panel.workspace.share(genetic_map)

    def kernel(blocks: Iterator[Block]) -> Iterator[Rows]:
        distances = shared.load()
        for block in blocks:
            yield {**block.site_columns(), "cm": distances.centimorgans(block.chrom, block.pos)}

    return panel.scan(kernel, "chrom string, pos long, ref string, alt string, cm double", read=())
