"""Donor segments, their common regions, and what selection has done with them."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ceara.analyses.ancestry.inputs import ordered_populations
from ceara.analyses.clone_names import CloneNames
from ceara.analyses.genetic_map import as_genetic_map
from ceara.analyses.labels import named_regions, populations_of
from ceara.analyses.markers.diagnostic import MarkerList, markers_on
from ceara.analyses.results import Results, Skip, panel_of, settings_of
from ceara.conf.sections.ancestry import AncestrySettings
from ceara.conf.sections.markers import IntrogressionSettings
from ceara.execution.frames import collect
from ceara.formats.tables import read_table
from ceara.genome.errors import some_of
from ceara.genome.regions import Region
from ceara.models.ancestry.cycles import advancement, summarise_groups
from ceara.models.ancestry.marker_hmm import HmmOptions
from ceara.models.ancestry.painting import Painting
from ceara.models.genetic_map import GeneticMap
from ceara.store.panel import Panel
from ceara.store.tables import declared
from ceara.transforms.ancestry.segments import ancestry_dosages, paint_chromosomes, painting_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def segments(
    genotypes: Panel,
    markers: Results | MarkerList,
    *,
    genetic_map: GeneticMap | str | os.PathLike[str] | None = None,
    regions: Mapping[str, Region | str] | None = None,
    populations: pd.Series | Mapping[str, str] | None = None,
    population_order: Sequence[str] = (),
    donors: Collection[str] = (),
    plot_counts: pd.Series | None = None,
    window: int = 250_000,
    settings: AncestrySettings | Mapping[str, Any] | None = None,
    seed: int = 2019,
    spark: SparkSession | None = None,
) -> Results:
    """Call each clone's donor segments from the diagnostic markers, with a hidden Markov model.

    The state is the number of donor copies: 0, 1 or 2. The model learns each marker's reliability and the
    genotyping errors from the clones themselves, so false markers do not count; a missing call tells nothing.
    ``markers`` is as for ``donor_dosages``. ``genetic_map`` is a map file; without one, 1 cM/Mb is assumed.
    ``settings`` takes the model's keys in a study's ``ancestry``, and ``seed`` draws the clones to learn on.

    ``to_frame()`` is the table ``segments``; positions count from 1 and include both ends. ``donor_regions`` has
    the ``regions`` that you name and those where the donor is common, and ``region_status`` each clone's copies
    there. ``ancestry_proportions`` has its donor share, and ``ancestry_dosages`` its copies in each ``window``
    bases. ``region_frequencies`` compares ``populations``, in ``population_order``, without the ``donors``' own
    samples. With ``plot_counts`` by clone, ``advancement_trends`` tells whether carriers advanced less far.

    >>> sites = pd.DataFrame({"chrom": 1, "pos": np.arange(1, 41) * 500_000, "ref": "A", "alt": "G"})
    >>> genotypes = ceara.Genotypes.from_frame(sites.assign(Kola=[0] * 20 + [1] * 20, Miru=0, Tela=0))
    >>> ceara.segments(genotypes, sites.assign(donor_allele="G")).to_frame()[["clone", "chrom", "end", "copies"]]
      clone chrom       end  copies
    0  Kola     1  20000000       1
    """
    panel, rules = panel_of(genotypes, spark), settings_of(AncestrySettings, settings)
    window = settings_of(IntrogressionSettings, {"window": window}).window
    results = Results("segments", genotypes=panel)
    oriented = markers_on(panel, markers, results).dropna(subset="donor_is_alt", ignore_index=True)
    if oriented.empty:
        raise Skip("The genotypes have no allele letters, so the donor allele cannot be told.")
    genetic_map = as_genetic_map(genetic_map, panel, results)
    clones = np.array(panel.samples, object)
    is_donor = np.isin(panel.samples, panel.with_samples(donors).samples)
    membership = populations_of(panel.samples, populations, results).to_numpy()
    options = HmmOptions(rules.locus_span, rules.false_frequency, rules.training_clones, seed)
    rows = collect(paint_chromosomes(panel, oriented, genetic_map, options))
    painting = painting_of(rows, panel, oriented, counted=~is_donor | is_donor.all())

    called = [painted.segments.assign(chrom=chrom) for chrom, painted in painting.chromosomes.items()]
    by_clone = pd.concat(called, ignore_index=True).sort_values("clone", kind="stable")
    results.add("segments", by_clone.assign(clone=clones[by_clone["clone"]]))
    results.add("ancestry_dosages", ancestry_dosages(panel.executor, painting, panel.samples, window))
    _add_reliability(results, painting, panel.chromosomes)

    named = region_rows(named_regions(regions))
    common = painting.regions(
        named.assign(chrom=named["chrom"].map(panel.spelling)), rules.region_frequency, window
    )
    if outside := [name for name in named["region"] if name not in set(common["region"])]:
        results.warn(
            f"No segment can be called in the region(s) {some_of(outside)}: they have no diagnostic marker."
        )
    results.add("donor_regions", common)

    states = painting.states(common)
    column = states["clone"].to_numpy()
    states = states.assign(
        clone=clones[column], population=membership[column], proportion=states["dosage"] / 2
    )
    results.add("ancestry_proportions", states[declared("ancestry_proportions").names])
    results.add("region_status", states.loc[states["region"] != "genome", declared("region_status").names])

    order = ordered_populations(membership, [*rules.generations, *population_order])
    if absent := [name for name in rules.generations if name not in order]:
        results.warn(
            f"ancestry.generations: no clone is in {some_of(absent)}. The populations are {some_of(order, 10)}."
        )
    counted = states[painting.counted[column]]
    results.add("region_frequencies", summarise_groups(counted, "population", order))
    if plot_counts is None and rules.plot_counts:
        plot_counts = read_plot_counts(
            rules.plot_counts, CloneNames.of(panel.samples), panel.samples, results
        )
    if plot_counts is not None:
        plots = counted["clone"].map(pd.Series(plot_counts).rename(index=str)).fillna(0)
        _add_advancement(results, counted.assign(plots=plots))
    return results


def region_rows(regions: Mapping[str, Region]) -> pd.DataFrame:
    """Return named regions as rows of region, chrom, start, end and source."""
    rows = [(name, span.chrom, span.start, span.end, "named") for name, span in regions.items()]
    return pd.DataFrame(rows, columns=["region", "chrom", "start", "end", "source"])


def read_plot_counts(path: str, names: CloneNames, genotyped: Sequence[str], results: Results) -> pd.Series:
    """Read a table of ``clone`` and ``plots``, and return the plots by reconciled name."""
    table = read_table(path, ("clone", "plots"), synonyms={"clone": ("germplasmName", "accession")})
    clones = names.reconcile(table.names("clone", required=True), path, results)
    plots = table.integers("plots")
    if (plots < 0).any():
        raise table.error(int(plots.argmin()), "plots", "a number of plots cannot be negative. Correct it.")
    results.note_each(table.notes)
    counts = pd.Series(plots).groupby(clones).sum()
    if unknown := counts.index.difference(genotyped).tolist():
        results.note(
            f"{path}: {len(unknown):,} clone(s) have no genotypes: {some_of(unknown)}.", len(unknown)
        )
    return counts


def _add_reliability(results: Results, painting: Painting, chromosomes: list[str]) -> None:
    learnt = [painted.markers for painted in painting.chromosomes.values()]
    results.add("marker_reliability", pd.concat(learnt, ignore_index=True))
    summary = pd.DataFrame(
        {
            "chrom": chrom,
            "start": painted.start,
            "end": painted.end,
            "markers": len(painted.markers),
            "reliable_markers": (reliable := painted.reliable(painted.start, painted.end)),
            "frequency": painting.frequency(chrom, painted.start, painted.end),
            "homozygote_error": 1 - painted.errors[0, 0] if reliable else np.nan,
            "heterozygote_error": 1 - painted.errors[1, 1] if reliable else np.nan,
        }
        for chrom, painted in painting.chromosomes.items()
    )
    results.add("ancestry_chromosomes", summary)
    if false := int(summary["markers"].sum() - summary["reliable_markers"].sum()):
        text = f"{false:,} of {summary['markers'].sum():,} diagnostic markers look false"
        results.note(f"{text}, and do not count for segments. The table marker_reliability has them.", false)
    if bare := [chrom for chrom in chromosomes if chrom not in painting.chromosomes]:
        results.note(
            f"Chromosome {some_of(bare)}: no diagnostic marker, so left out of the donor shares.", len(bare)
        )


def _add_advancement(results: Results, states: pd.DataFrame) -> None:
    if not states["plots"].any():
        results.note("No genotyped clone has a plot, so donor regions are not set against advancement.")
        return
    classes, trends = advancement(states)
    results.add("region_advancement", classes)
    results.add("advancement_trends", trends)
