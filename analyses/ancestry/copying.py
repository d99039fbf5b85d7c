"""Ancestry by haplotype copying: choose the references, state the time, run, and compare with the markers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields

import numpy as np
import pandas as pd

from ceara.analyses.ancestry.members import chosen_panel
from ceara.conf.sections.ancestry import CopyingSettings
from ceara.execution.frames import collect
from ceara.execution.operands import Shared
from ceara.genome.errors import InputError, duration, some_of
from ceara.genome.notes import announce
from ceara.genome.regions import Region
from ceara.jobs.runtime.context import Context
from ceara.models.ancestry.copying import CopyingParameters, expected_seconds
from ceara.models.genetic_map import GeneticMap
from ceara.store.panel import Panel
from ceara.transforms.ancestry.alleles import add_totals, allele_totals
from ceara.transforms.ancestry.copying import (
    Roles,
    Stretch,
    copy_samples,
    copying_sites,
    distances_to_donors,
    marker_agreement,
    thin,
)

_MOST_UNPHASED = 0.05  # of the heterozygous calls; up to this share they are taken as missing
_CALLS_AT_ONCE = 200_000_000
_TASKS_PER_CORE = 4


class _Impossible(InputError):
    """The panel cannot serve, which is no error for a study that only took the setting from a preset."""


def write_copying(
    context: Context, how: CopyingSettings, genetic_map: GeneticMap, markers: pd.DataFrame
) -> None:
    """``markers`` are the diagnostic markers to compare with; there may be none."""
    try:
        panel, roles = _references_and_samples(context, how)
        stretches = list(
            _read_stretches(context, _chosen_regions(context, how, panel), roles, how, genetic_map)
        )
        if not stretches:
            raise _Impossible("no site of the chosen regions varies among the references. Widen the regions")
    except _Impossible as error:
        if how.required:
            raise InputError(f"ancestry.copying: {error}.") from None
        context.warn(f"Haplotype copying is left out: {error}.")
        return
    names = np.array(panel.samples[roles.references :], dtype=object)
    sites, cores = sum(count for _, count in stretches), context.executor.parallelism
    seconds = expected_seconds(sites, len(names), 2 * roles.references, not roles.phased) / cores
    work = f"Haplotype copying ({how.mode}) of {len(names):,} sample(s) at {sites:,} sites"
    announce(f"{work} should take about {duration(seconds)} on {cores} core(s).")
    context.note(
        f"{work}, with {roles.donors} donor(s) and the recipient(s) "
        f"{some_of(panel.samples[roles.donors : roles.references], 10)} as references. It leaves out "
        "sites that "
        "have several ALT alleles or do not vary among the references"
        + (f", and keeps one site in {how.spacing:,} bases." if how.spacing > 1 else ".")
    )
    given = CopyingParameters(**{field.name: getattr(how, field.name) for field in fields(CopyingParameters)})
    window, threshold = context.settings.introgression.window, how.threshold
    groups = np.array_split(
        np.arange(len(names)), min(len(names), -(-_TASKS_PER_CORE * cores // len(stretches)))
    )
    results = context.executor.map(
        lambda task: copy_samples(task[0].load(), task[1], roles, given, window, threshold),
        [(stretch, group) for stretch, _ in stretches for group in groups],
    )
    segments, windows = (
        pd.concat(parts, ignore_index=True).sort_values("clone", kind="stable")
        for parts in zip(*results, strict=True)
    )
    analysed = _chosen_regions(context, how, panel.with_samples(names))
    windows = _with_marker_means(windows, analysed, markers).assign(clone=names[windows["clone"]])
    context.write("copying_segments", segments.assign(clone=names[segments["clone"]]))
    context.write("copying_windows", windows)
    context.write("copying_agreement", marker_agreement(windows))


def _references_and_samples(context: Context, how: CopyingSettings) -> tuple[Panel, Roles]:
    discovery = context.settings.markers.discover_in
    panel, members = chosen_panel(context, how.panel or discovery, "ancestry.copying.panel")
    donors, recipients = (members.index[members["role"] == role] for role in ("donor", "recipient"))
    if donors.empty or recipients.empty:
        raise _Impossible(
            f"the panel {panel.name} has no sample with the role {'donor' if donors.empty else 'recipient'}. "
            "Give the roles in the samples file, or name another panel"
        )
    labels = members[["sample", "clone", "population"]]
    if unknown := set(how.samples) - set(labels.to_numpy().ravel()):
        raise InputError(
            f"ancestry.copying.samples: the panel {panel.name} has no sample, clone or population "
            f"{some_of(sorted(unknown))}. Its populations are {some_of(members['population'].unique(), 10)}."
        )
    if len(recipients) > how.recipients:
        if (how.panel or discovery) == discovery and context.has("donor_distances"):
            by_sample = context.read("donor_distances").set_index("sample")["distance"]
            distances = members.loc[recipients, "sample"].map(by_sample)
        else:
            sums = collect(distances_to_donors(panel.with_samples([*donors, *recipients]), len(donors))).sum()
            distances = pd.Series(
                (sums["distance"] / np.maximum(sums["pairs"], 1))[len(donors) :], recipients
            )
        recipients = distances.sort_values(ascending=False, kind="stable").index[: how.recipients]
    references = [*donors, *recipients]
    samples = members.index[
        labels.isin(how.samples).any(axis=1) if how.samples else ~members.index.isin(references)
    ]
    if samples.empty:
        raise _Impossible(f"every sample of the panel {panel.name} is a reference. Lower recipients")
    if both := [name for name in samples if name in references]:
        context.warn(
            f"These samples are references too, so they copy from themselves: {some_of(both)}.", len(both)
        )
    return panel.with_samples([*references, *samples]), Roles(
        len(donors), len(recipients), how.mode == "phased"
    )


def _chosen_regions(context: Context, how: CopyingSettings, panel: Panel) -> Panel:
    regions = [context.settings.regions.get(str(region), region) for region in how.regions]
    if absent := [region for region in regions if panel.spelling(region.chrom) is None]:
        raise InputError(
            f"ancestry.copying.regions: {some_of(absent)} is neither a name from regions nor on a "
            "chromosome of "
            f"the panel {panel.name} ({some_of(panel.chromosomes)})."
        )
    return panel.within(*regions) if regions else panel


def _read_stretches(
    context: Context, panel: Panel, roles: Roles, how: CopyingSettings, genetic_map: GeneticMap
) -> Iterator[tuple[Shared[Stretch], int]]:
    """Each span's sites, put aside for the tasks, and their number. A large panel is read in parts."""
    spans = [Region(span.chrom, span.start, span.end) for span in panel.spans]
    if not spans:
        return
    most_sites = min(panel.variant_estimate, sum(span.end - span.start + 1 for span in spans) // how.spacing)
    parts = min(most_sites * 2 * len(panel.samples) // _CALLS_AT_ONCE + 1, len(spans))
    for numbers in np.array_split(np.arange(len(spans)), parts):
        some = [spans[number] for number in numbers]
        rows = collect(copying_sites(panel.within(*some), roles, how.spacing))
        unphased, heterozygous = rows["unphased"].sum(), rows["heterozygous"].sum()
        if unphased > _MOST_UNPHASED * heterozygous:
            raise _Impossible(
                f"{unphased / heterozygous:.0%} of the heterozygous calls that it needs phased in the panel "
                f"{panel.name} are not. Phase the panel, with Beagle for instance"
                + (", or use mode: diploid if only the references are phased" if roles.phased else "")
            )
        if unphased:
            context.note(
                f"Haplotype copying takes {unphased:,} unphased heterozygous calls as missing.", unphased
            )
        for span in some:
            here = rows[(rows["chrom"] == span.chrom) & rows["pos"].between(span.start, span.end)]
            here = here.iloc[thin(here["pos"].to_numpy(), here["contrast"].to_numpy(), how.spacing)]
            if len(here):
                pos = here["pos"].to_numpy()
                alleles = np.frombuffer(b"".join(here["alleles"]), np.int8).reshape(len(here), -1)
                stretch = Stretch(span.chrom, pos, genetic_map.centimorgans(span.chrom, pos), alleles)
                yield context.executor.share(stretch), len(here)


def _with_marker_means(windows: pd.DataFrame, panel: Panel, markers: pd.DataFrame) -> pd.DataFrame:
    """Add the paper's window means; ``clone`` is the panel's column."""
    span = windows.groupby(["chrom", "start"], sort=False).ngroup().to_numpy()
    spans = windows.drop_duplicates(["chrom", "start"])[["chrom", "start", "end"]].reset_index(drop=True)
    means = {}
    for column, listed in (
        ("marker_dosage", markers),
        ("strict_dosage", markers[markers["kind"] == "strict"]),
    ):
        means[column] = np.full(len(windows), np.nan)
        if len(listed):
            pieces = collect(allele_totals(panel, listed.assign(allele=listed["donor_allele"]), spans))
            totals = add_totals(pieces, len(spans), len(panel.samples))
            total, sites = (totals[name][span, windows["clone"]] for name in ("total", "sites"))
            np.divide(total, sites, out=means[column], where=sites > 0)
    return windows.assign(**means)
