"""The ancestry stage: donor segments, their common regions, and what selection has done with them."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.analyses.ancestry.copying import write_copying
from ceara.analyses.ancestry.load import write_load
from ceara.analyses.ancestry.members import chosen_panel, population_order
from ceara.analyses.results import Skip
from ceara.execution.frames import collect
from ceara.formats.tables import read_table
from ceara.genome.errors import some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_map, load_names
from ceara.jobs.study import submit
from ceara.models.ancestry.cycles import advancement, summarise_groups
from ceara.models.ancestry.marker_hmm import HmmOptions
from ceara.models.ancestry.painting import Painting
from ceara.models.genetic_map import GeneticMap
from ceara.store.tables import declared
from ceara.transforms.ancestry.segments import (
    ancestry_dosages,
    genetic_positions,
    paint_chromosomes,
    painting_of,
)


def run(context: Context) -> None:
    settings = context.settings
    how, genotyped = settings.ancestry, context.target is not None
    markers, why_none = _usable_markers(context)
    asked = genotyped and (how.load or (how.copying and how.copying.required))
    if markers.empty and not asked and not settings.map.file:
        raise Skip(why_none)
    genetic_map, failures, notes = load_map(context)
    for note in notes:
        context.note(note)
    named = [(name, span.chrom, span.start, span.end, "named") for name, span in settings.regions.items()]
    regions = pd.DataFrame(named, columns=["region", "chrom", "start", "end", "source"])
    if len(markers):
        painted = _write_segments(context, markers, genetic_map, regions)
        if len(found := painted.loc[painted["source"] == "found", regions.columns]):
            regions = pd.concat([regions, found], ignore_index=True) if len(regions) else found
    else:
        context.note(f"No segment is called: {why_none}.")
    if settings.map.file:
        _write_map(context, genetic_map, failures, regions)
    if genotyped and how.load:
        write_load(context, how.load, regions)
    if genotyped and how.copying:
        write_copying(context, how.copying, genetic_map, markers)


def _usable_markers(context: Context) -> tuple[pd.DataFrame, str]:
    """The diagnostic markers whose donor allele is known, and the reason to give if there are none."""
    if not context.has("diagnostic_markers"):
        return pd.DataFrame(
            columns=declared("diagnostic_markers").names
        ), "the study has no diagnostic markers"
    markers = context.read("diagnostic_markers")
    why = (
        "the genotypes have no allele letters" if len(markers) else "the genotypes hold no diagnostic marker"
    )
    return markers[markers["donor_is_alt"].notna()].reset_index(drop=True), why


def _write_segments(
    context: Context, markers: pd.DataFrame, genetic_map: GeneticMap, named: pd.DataFrame
) -> pd.DataFrame:
    """Write the segments and all that follows from them. Returns ``donor_regions``."""
    settings = context.settings
    how, window = settings.ancestry, settings.introgression.window
    panel, members = chosen_panel(context, None, "target")
    clones, donor = members["clone"].to_numpy(), (members["role"] == "donor").to_numpy()
    options = HmmOptions(how.locus_span, how.false_frequency, how.training_clones, settings.seed)
    rows = collect(paint_chromosomes(panel, markers, genetic_map, options))
    painting = painting_of(rows, panel, markers, counted=~donor | donor.all())
    painted = painting.chromosomes.values()

    segments = pd.concat([one.segments.assign(chrom=one.chrom) for one in painted], ignore_index=True)
    segments = segments.sort_values("clone", kind="stable")
    context.write("segments", segments.assign(clone=clones[segments["clone"]]))
    context.write("ancestry_dosages", ancestry_dosages(context.executor, painting, panel.samples, window))
    _write_reliability(context, painting, panel.chromosomes)

    regions = painting.regions(
        named.assign(chrom=named["chrom"].map(panel.spelling)), how.region_frequency, window
    )
    if outside := [name for name in named["region"] if name not in set(regions["region"])]:
        context.warn(
            f"No segment can be called in the region(s) {some_of(outside)}: they have no diagnostic marker."
        )
    context.write("donor_regions", regions)

    states = painting.states(regions)
    number = states["clone"].to_numpy()
    states = states.assign(
        clone=clones[number],
        population=members["population"].to_numpy()[number],
        proportion=states["dosage"] / 2,
    )
    context.write("ancestry_proportions", states[declared("ancestry_proportions").names])
    context.write("region_status", states.loc[states["region"] != "genome", declared("region_status").names])
    _write_cycles(context, states[painting.counted[number]], population_order(context, members))
    return regions


def _write_reliability(context: Context, painting: Painting, chromosomes: list[str]) -> None:
    painted = painting.chromosomes.values()
    context.write("marker_reliability", pd.concat([one.markers for one in painted], ignore_index=True))
    summary = pd.DataFrame(
        {
            "chrom": one.chrom,
            "start": one.start,
            "end": one.end,
            "markers": len(one.markers),
            "reliable_markers": (reliable := one.reliable(one.start, one.end)),
            "frequency": painting.frequency(one.chrom, one.start, one.end),
            "homozygote_error": 1 - one.errors[0, 0] if reliable else np.nan,
            "heterozygote_error": 1 - one.errors[1, 1] if reliable else np.nan,
        }
        for one in painted
    )
    context.write("ancestry_chromosomes", summary)
    if false := int(summary["markers"].sum() - summary["reliable_markers"].sum()):
        text = f"{false:,} of {summary['markers'].sum():,} diagnostic markers look false"
        context.note(f"{text}, and do not count for segments. The table marker_reliability has them.", false)
    if bare := [chrom for chrom in chromosomes if chrom not in painting.chromosomes]:
        context.note(
            f"Chromosome {some_of(bare)}: no diagnostic marker, so left out of the donor shares.", len(bare)
        )


def _write_cycles(context: Context, states: pd.DataFrame, order: list[str]) -> None:
    if absent := [name for name in context.settings.ancestry.generations if name not in order]:
        context.warn(
            f"ancestry.generations: no clone is in {some_of(absent)}. The populations are "
            f"{some_of(order, 10)}."
        )
    context.write("region_frequencies", summarise_groups(states, "population", order))
    plots = _plot_counts(context)
    if plots is None:
        return
    states = states.assign(plots=states["clone"].map(plots).fillna(0))
    if not states["plots"].any():
        context.note("No genotyped clone has a plot, so donor regions are not set against advancement.")
        return
    classes, trends = advancement(states)
    context.write("region_advancement", classes)
    context.write("advancement_trends", trends)


def _plot_counts(context: Context) -> pd.Series | None:
    path = context.settings.ancestry.plot_counts
    if path is None:
        return context.read("plot_counts").set_index("clone")["plots"] if context.has("plot_counts") else None
    table = read_table(path, ("clone", "plots"), synonyms={"clone": ("germplasmName", "accession")})
    clones, plots = (
        load_names(context).reconcile(table.names("clone", required=True), path, context),
        table.integers("plots"),
    )
    if (plots < 0).any():
        raise table.error(int(plots.argmin()), "plots", "a number of plots cannot be negative. Correct it.")
    for note in table.notes:
        context.note(note)
    counts = pd.Series(plots).groupby(clones).sum()
    if unknown := counts.index.difference(context.read("clones", ["clone"])["clone"]).tolist():
        context.note(
            f"{path}: {len(unknown):,} clone(s) have no genotypes: {some_of(unknown)}.", len(unknown)
        )
    return counts


def _write_map(
    context: Context, genetic_map: GeneticMap, failures: pd.DataFrame, regions: pd.DataFrame
) -> None:
    settings = context.settings.map
    windows = genetic_map.windows(settings.window)
    if context.target is not None:
        panel = context.clone_panel()
        if unmapped := [chrom for chrom in panel.chromosomes if not genetic_map.covers(chrom)]:
            context.warn(
                f"{settings.file} does not map chromosome {some_of(unmapped)}, where "
                f"{genetic_map.rate:.2f} cM/Mb is assumed.",
                len(unmapped),
            )
        windows["chrom"] = [panel.spelling(chrom) or chrom for chrom in windows["chrom"]]
        context.write("genetic_positions", genetic_positions(panel, genetic_map))
    context.write("recombination", windows)
    # A named region and the found one that it overlaps must not change each other's background.
    by_source = [
        genetic_map.suppression(regions[regions["source"] == source]) for source in ("named", "found")
    ]
    context.write("region_recombination", by_source)
    if settings.lift:
        context.write("map_failures", failures)


if __name__ == "__main__":
    submit("ancestry")
