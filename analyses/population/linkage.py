"""The tables of LD decay, heat maps and blocks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from ceara.analyses.population.cohort import EVERYONE, Cohort
from ceara.conf.sections.population import LdSettings
from ceara.execution.frames import collect
from ceara.genome.errors import some_of
from ceara.genome.regions import Region
from ceara.jobs.runtime.context import Context
from ceara.models.population.linkage import decay_distance, distance_bins
from ceara.transforms.population.linkage import Thinning, blocks_of_ld, decay_pieces, heat_maps

_FEWEST_CLONES = 5
_MOST_MAPS = 50  # An assembly may have thousands of scaffolds.
_MARKERS_A_CELL = 20  # A cell's mean hardly moves with more.


def run(context: Context, cohort: Cohort, settings: LdSettings) -> None:
    thinning = Thinning(settings.maf, settings.max_markers, context.settings.seed)
    if settings.max_markers:
        context.note(
            f"LD uses at most {settings.max_markers:,} markers a chromosome (population.ld.max_markers)."
        )
    _write_maps(context, cohort, settings, thinning)
    _write_decay(context, cohort, settings, thinning)
    blocks = blocks_of_ld(
        cohort.panel, settings.block_length, settings.block_r2, settings.block_share, thinning
    )
    context.write("ld_blocks", collect(blocks))


def _chromosome_sets(context: Context, cohort: Cohort, settings: LdSettings) -> dict[str, list[str]]:
    panel, named = cohort.panel, {}
    for name, listed in settings.chromosome_sets.items():
        named[name] = [chrom for chrom in map(panel.spelling, listed) if chrom]
        if absent := [chrom for chrom in listed if not panel.spelling(chrom)]:
            context.warn(
                f"population.ld.chromosome_sets.{name}: the panel has no chromosome {some_of(absent)}."
            )
    taken = {chrom for listed in named.values() for chrom in listed}
    rest = {"rest": [chrom for chrom in panel.chromosomes if chrom not in taken]} if taken else {}
    return {"all": panel.chromosomes, **named, **rest}


def _write_decay(context: Context, cohort: Cohort, settings: LdSettings, thinning: Thinning) -> None:
    sets = {label: columns for label, columns in cohort.compared().items() if len(columns) >= _FEWEST_CLONES}
    if small := [label[1] for label in cohort.compared() if label not in sets]:
        context.note(
            f"No LD curve for sets of under {_FEWEST_CLONES} clones: {some_of(small)}.", count=len(small)
        )
    bins, chromosome_sets = (
        distance_bins(settings.max_distance, settings.bin_width),
        _chromosome_sets(context, cohort, settings),
    )
    pieces = collect(decay_pieces(cohort.panel, list(sets.values()), bins, thinning))
    curves, extents = [], []
    for number, ((grouping, population), columns) in enumerate(sets.items()):
        for name, chromosomes in chromosome_sets.items():
            own = pieces[(pieces["set_number"] == number) & pieces["chrom"].isin(chromosomes)]
            if own.empty:
                continue
            sums = own.groupby("bin")[["pairs", "distance", "r2"]].sum()
            names = {"grouping": grouping, "population": population, "chromosomes": name}
            distance, r2 = ((sums[column] / sums["pairs"]).to_numpy() for column in ("distance", "r2"))
            edges = {"min_distance": np.append(0, bins + 1)[sums.index], "max_distance": bins[sums.index]}
            curves.append(sums.assign(**names, **edges, distance=distance, r2=r2))
            reach, outcome = decay_distance(distance, r2, sums["pairs"].to_numpy(), settings.threshold)
            found = {
                "clones": len(columns),
                "threshold": settings.threshold,
                "distance": reach,
                "outcome": outcome,
            }
            extents.append(names | found)
    context.write("ld_decay", pd.concat(curves) if curves else pd.DataFrame())
    context.write("ld_extent", pd.DataFrame(extents))


def _write_maps(context: Context, cohort: Cohort, settings: LdSettings, thinning: Thinning) -> None:
    if thinning.limit:
        thinning = replace(thinning, limit=min(thinning.limit, _MARKERS_A_CELL * settings.map_cells))
    maps = []
    if settings.chromosome_maps:
        lengths = pd.Series(cohort.panel.chromosome_lengths)
        if len(lengths) > _MOST_MAPS:
            context.note(
                f"LD heat maps are made for the {_MOST_MAPS} longest of {len(lengths):,} chromosomes."
            )
        longest = cohort.panel.within(*map(Region, lengths.nlargest(_MOST_MAPS).index))
        cells = collect(heat_maps(longest, settings.map_cells, thinning))
        maps.append(cells.assign(map=None, population=EVERYONE[1]))
    for name, wanted in settings.heat_maps.items():
        key = f"population.ld.heat_maps.{name}"
        columns = (
            cohort.find(wanted.population, f"{key}.population")
            if wanted.population
            else cohort.sets[EVERYONE]
        )
        if columns is None:
            continue
        panel = cohort.within(context, wanted.region, f"{key}.region").with_samples(cohort.clones[columns])
        cells = collect(heat_maps(panel, settings.map_cells, thinning))
        if cells.empty:
            context.warn(
                f"{key}: {wanted.region} has no two markers that pass population.ld.maf, so there is no map."
            )
        maps.append(cells.assign(map=name, population=wanted.population or EVERYONE[1]))
    maps = [cells for cells in maps if len(cells)]
    context.write("ld_maps", pd.concat(maps) if maps else pd.DataFrame())
