"""The report's pages on donor segments, their fate under selection, and the genetic map."""

from __future__ import annotations

import pandas as pd

from ceara.genome.errors import some_of
from ceara.report.ancestry_figures import (
    copying_figure,
    cycles_figure,
    frequency_figure,
    karyotype,
    recombination_figure,
)
from ceara.report.page import Chart, Facts, Listing, Part, Results, Section, Text

_PAINTED = 4
_MOST_REGIONS = 4
_SIGNIFICANT = 0.05


def sections(results: Results) -> list[Section]:
    builders = {
        "segments": _segments,
        "region_frequencies": _selection,
        "genetic_load": _load,
        "copying_windows": _copying,
        "recombination": _recombination,
    }
    built = (build(results) for table, build in builders.items() if results.has(table))
    return [section for section in built if section is not None]


def _segments(results: Results) -> Section | None:
    segments, chromosomes = results.table("segments"), results.table("ancestry_chromosomes")
    regions, shares = (
        results.table("donor_regions"),
        results.table("ancestry_proportions", where={"region": "genome"}),
    )
    if shares.empty:
        return None
    shares = shares.drop(columns="region").sort_values("proportion", ascending=False, kind="stable")
    found = regions[regions["source"] == "found"].sort_values("frequency", ascending=False)
    blind = chromosomes.loc[chromosomes["reliable_markers"] == 0, "chrom"]
    markers, reliable = chromosomes["markers"].sum(), chromosomes["reliable_markers"].sum()
    parts: list[Part] = [
        Text(
            "A hidden Markov model reads each clone's diagnostic markers along the chromosome and "
            "calls 0, 1 or 2 "
            "donor copies. It learns from the population which markers are false, so its shares are "
            "corrected "
            "for the background that the window means carry."
        ),
        Facts(
            {
                "Mean donor share": f"{shares['proportion'].mean():.1%}",
                "Segments": f"{len(segments):,}",
                "Common regions": len(found),
                "Reliable markers": f"{reliable:,} of {markers:,}",
            }
        ),
    ]
    if len(blind):
        parts.append(
            Text(
                f"No marker is reliable on chromosome {some_of(blind, 20)}, so no segment is called "
                "there. A filter "
                "on allele frequency does this where segments are absent or rare.",
                warning=True,
            )
        )
    paper = None
    if results.has("marker_frequencies"):
        paper = results.table("marker_frequencies", ["chrom", "pos", "clones", "frequency"])
    caption = (
        "Donor frequency from segments over all clones, beside each marker's own. Bars mark the regions."
    )
    parts.append(
        Chart(
            "donor_frequency", frequency_figure(segments, len(shares), chromosomes, regions, paper), caption
        )
    )
    if len(regions):
        parts.append(
            Listing("donor_regions", regions, "Named regions, and the common regions found.", "donor_regions")
        )
    parts += _karyotypes(results, segments, chromosomes, shares["clone"].tolist())
    parts += [
        Listing(
            "ancestry_proportions",
            shares,
            "Each clone's donor share by length of segment.",
            "ancestry_proportions",
        ),
        Listing("segments", segments, "Donor segments, with the bounds of each end.", "segments"),
        Listing("ancestry_chromosomes", chromosomes, "The model on each chromosome.", "ancestry_chromosomes"),
    ]
    finding = f"Donor segments make up {shares['proportion'].mean():.1%} of the average clone"
    if len(found):
        top = found.iloc[0]
        finding += (
            f"; the commonest region is on chromosome {top['chrom']} at {top['start'] / 1e6:.1f}-"
            f"{top['end'] / 1e6:.1f} Mb, with a frequency of {top['frequency']:.0%}"
        )
    return Section("Donor segments", parts, [finding + "."])


def _karyotypes(
    results: Results, segments: pd.DataFrame, chromosomes: pd.DataFrame, ranked: list[str]
) -> list[Part]:
    asked = list(dict.fromkeys(results.settings.ancestry.karyotypes)) if results.settings else []
    known = set(ranked)
    parts: list[Part] = []
    if unknown := [name for name in asked if name not in known]:
        parts.append(
            Text(f"ancestry.karyotypes names clones that have no calls: {some_of(unknown)}.", warning=True)
        )
    clones = [name for name in asked if name in known] or ranked[:_PAINTED]
    caption = (
        "Painted karyotypes. A half-filled bar is one donor copy and a full bar two; the calls are "
        "unphased, so "
        "the side means nothing. Thin lines show how far an end is uncertain."
    )
    for first in range(0, len(clones), _PAINTED):
        figure = karyotype(segments, chromosomes, clones[first : first + _PAINTED])
        parts.append(Chart(f"karyotypes_{first // _PAINTED + 1}", figure, caption))
    return parts


def _leading_regions(results: Results) -> list[str]:
    """The named regions or, if there are none, the commonest of those found."""
    regions = results.table("donor_regions")
    named = regions[regions["source"] == "named"]
    return (named if len(named) else regions.nlargest(_MOST_REGIONS, "frequency"))["region"].tolist()[
        :_MOST_REGIONS
    ]


def _selection(results: Results) -> Section | None:
    frequencies = results.table("region_frequencies")
    if frequencies.empty:
        return None
    classes = results.table("region_advancement") if results.has("region_advancement") else None
    classes = classes if classes is not None and len(classes) else None
    parts: list[Part] = [
        Text(
            "Frequency is the donor's share of a region, and homozygosity the share with two donor "
            "copies. The "
            "test for a shortage of homozygotes assumes random mating: crosses between carriers and "
            "non-carriers "
            "also give too few."
        )
    ]
    if frequencies["population"].nunique() > 1 or classes is not None:
        generations = results.settings.ancestry.generations if results.settings else []
        figure = cycles_figure(frequencies, classes, ["genome", *_leading_regions(results)], generations)
        by_plots = ", and by the number of plots that a clone reached" if classes is not None else ""
        parts.append(
            Chart("selection_cycles", figure, f"Donor frequency and homozygosity by population{by_plots}.")
        )
    parts.append(
        Listing("region_frequencies", frequencies, "Each region in each population.", "region_frequencies")
    )
    findings = []
    if len(short := _significant(frequencies, "shortage_p")):
        row = short.iloc[0]
        findings.append(
            f"Population {row['population']} has {row['homozygotes']:.0f} clones homozygous for the donor in "
            f"{row['region']}, where random mating would give {row['expected_homozygotes']:.0f}."
        )
    if classes is not None:
        trends = results.table("advancement_trends")
        parts += [
            Listing(
                "region_advancement",
                classes,
                "Each region by the plots that clones reached.",
                "region_advancement",
            ),
            Listing(
                "advancement_trends", trends, "Trends with plots, within populations.", "advancement_trends"
            ),
        ]
        dropped = _significant(trends[trends["measure"] == "homozygosity"], "p")
        if len(dropped := dropped[dropped["correlation"] < 0]):
            findings.append(
                f"Clones homozygous for the donor in {dropped['region'].iloc[0]} reach fewer plots."
            )
    return Section("Donor regions under selection", parts, findings)


def _significant(tests: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows that pass Bonferroni's threshold, strongest first."""
    p = tests[column].astype(float)
    return tests[p * p.count() < _SIGNIFICANT].sort_values(column)


def _load(results: Results) -> Section | None:
    loads = results.table("genetic_load", where={"region": "genome"}).drop(columns="region")
    if loads.empty:
        return None
    parts: list[Part] = [
        Text(
            "Total load counts a clone's deleterious alleles; homozygous load counts the sites where "
            "it has two."
        ),
        Facts(
            {
                "Sites": f"{loads['sites'].max():,}",
                "Mean total load": f"{loads['total'].mean():,.1f}",
                "Mean homozygous load": f"{loads['homozygous'].mean():,.1f}",
            }
        ),
        Listing(
            "load_changes",
            results.table("load_changes"),
            "Mean load, against the population before.",
            "load_changes",
        ),
        Listing(
            "genetic_load",
            loads.sort_values("total", kind="stable"),
            "Genome-wide load, lowest first.",
            "genetic_load",
        ),
    ]
    return Section("Genetic load", parts)


def _copying(results: Results) -> Section | None:
    windows, agreement = results.table("copying_windows"), results.table("copying_agreement")
    if windows.empty:
        return None
    facts = {
        "Clones": windows["clone"].nunique(),
        "Windows called": f"{windows['copies'].notna().mean():.1%}",
    }
    if compared := agreement["windows"].sum():
        facts["Agreement with markers"] = (
            f"{(agreement['agreement'] * agreement['windows']).sum() / compared:.1%}"
        )
    parts: list[Part] = [
        Text(
            "HAPMIX's model explains each sample as a mosaic of reference haplotypes, and needs no "
            "diagnostic "
            "markers. Agreement is the share of its called windows where the rounded marker mean is the same."
        ),
        Facts(facts),
        Chart(
            "haplotype_copying", copying_figure(windows), "Donor copies by haplotype copying and by markers."
        ),
    ]
    if len(agreement):
        worst_first = agreement.sort_values("agreement")
        parts.append(
            Listing(
                "copying_agreement",
                worst_first,
                "Agreement in each clone, lowest first.",
                "copying_agreement",
            )
        )
    return Section("Ancestry by haplotype copying", parts)


def _recombination(results: Results) -> Section | None:
    windows, suppression = results.table("recombination"), results.table("region_recombination")
    if windows.empty:
        return None
    regions = results.table("donor_regions") if results.has("donor_regions") else None
    length, bases = windows["cm"].sum(), (windows["end"] - windows["start"] + 1).sum()
    parts: list[Part] = [
        Facts({"Map length": f"{length:,.0f} cM", "Mean rate": f"{1e6 * length / bases:.2f} cM/Mb"}),
        Chart(
            "recombination", recombination_figure(windows, regions), "Recombination rate along the genome."
        ),
    ]
    if len(suppression):
        caption = "Recombination in each region. Suppression is 1 minus its rate over the background's."
        parts.append(Listing("region_recombination", suppression, caption, "region_recombination"))
    if results.has("map_failures") and len(failures := results.table("map_failures")):
        parts.append(
            Listing("map_failures", failures, "Markers of the map that could not be moved.", "map_failures")
        )
    return Section("Genetic map", parts)
