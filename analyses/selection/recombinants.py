"""The recombinant finder."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ceara.analyses.results import Skip
from ceara.analyses.selection.inputs import PartResults, SelectionInputs
from ceara.analyses.selection.targets import Targets, overlapping
from ceara.conf.sections.selection import RecombinantSettings
from ceara.genome.errors import InputError, some_of
from ceara.models.genetic_map import GeneticMap
from ceara.models.selection.recombinants import (
    Profile,
    donor_burden,
    overlap_counts,
    progeny_to_screen,
    trimming_intervals,
)
from ceara.store.panel import Panel

_COMMON_BREAK = 20


def find_recombinants(
    inputs: SelectionInputs, settings: RecombinantSettings, targets: Targets
) -> PartResults:
    """Return the clones whose donor segments are broken, their breakpoints, and the crossovers still wanted."""
    panel = inputs.genotypes
    if panel is None or (targets.regions.empty and not settings.intervals):
        raise Skip("No recombinants are sought: there is no donor region. That needs diagnostic markers.")
    genetic_map, load = inputs.genetic_map, inputs.tables.get("genetic_load")
    donor_loci = targets.loci[targets.loci["favourable_is_donor"].notna()]
    by_region, breakpoints, wanted, without_loci = [], [], [], []
    for region in targets.regions.itertuples():
        loci = overlapping(donor_loci, region.chrom, region.start, region.end)
        places = loci["pos"].to_numpy(np.int64).clip(region.start, region.end)
        is_good = loci["favourable_is_donor"].to_numpy(bool)
        if not is_good.any():
            without_loci.append(region.target)
        wanted += _region_crossovers(region, loci["target"][is_good], places[is_good], settings.distance)
        rows = []
        segments = targets.segments[targets.segments["chrom"] == region.chrom]
        for clone, carried in overlapping(segments, region.chrom, region.start, region.end).groupby("clone"):
            starts, ends, copies = (carried[column].to_numpy() for column in ("start", "end", "copies"))
            profile = Profile.of_segments(
                starts, ends, copies, (region.start, region.end), settings.min_length
            )
            if len(profile.breakpoints):
                limits = np.array([(row["start"], row["end"]) for row in _breakpoints(profile, carried)])
                profile = profile.sure_of(*limits.T)
            if len(profile.breakpoints):
                names = {"region": region.target, "clone": clone, "chrom": region.chrom}
                breakpoints += [names | row for row in _breakpoints(profile, carried)]
                rows.append(names | _describe(profile, places[is_good], places[~is_good], settings.distance))
        if rows:
            by_region.append(_ranked(pd.DataFrame(rows), region, int((~is_good).sum()), load))
    recombinants = pd.concat(by_region, ignore_index=True) if by_region else pd.DataFrame()
    recombinants["progeny_to_screen"] = [
        None
        if pd.isna(row.next_start)
        else progeny_to_screen(
            _centimorgans(genetic_map, row.chrom, row.next_start, row.next_end), settings.confidence
        )
        for row in recombinants.itertuples()
    ]
    for row in (wanted := wanted + _named_crossovers(panel, settings)):
        row["centimorgans"] = _centimorgans(genetic_map, row["chrom"], row["start"], row["end"])
        row["progeny_to_screen"] = progeny_to_screen(row["centimorgans"], settings.confidence)
    breaks = _with_sharing(pd.DataFrame(breakpoints))
    if len(breaks):
        rarest = breaks.groupby(["region", "clone"])["shared_by"].min()
        recombinants = recombinants.join(rarest, on=["region", "clone"])
    results = PartResults("recombinants")
    results.add("recombinants", recombinants)
    results.add("recombinant_breakpoints", breaks)
    results.add("wanted_crossovers", pd.DataFrame(wanted))

    caveats = []
    if len(breaks) and (common := int((rarest >= _COMMON_BREAK).sum())):
        caveats.append(
            f"{common:,} of the {len(rarest):,} broken segments break only where {_COMMON_BREAK} or more others do "
            "(shared_by). Those are likely to be old haplotypes, or faults of the markers, and not new crossovers."
        )
    if without_loci:
        caveats.append(
            f"No favourable donor locus is known in {some_of(without_loci)}, so the least donor ranks first."
        )
    if load is None:
        caveats.append("Recombinants are ranked without genetic load, which needs ancestry.load.")
    if not all(genetic_map.covers(row["chrom"]) for row in wanted):
        caveats.append(
            f"Without a map, the progeny to screen assume {genetic_map.rate:.3g} cM/Mb. Donor segments often "
            "recombine less, and then need more."
        )
    return results.with_caveats(caveats)


def _centimorgans(genetic_map: GeneticMap, chrom: str, start: int, end: int) -> float:
    return float(np.ptp(genetic_map.centimorgans(chrom, [start, end])))


def _breakpoints(profile: Profile, segments: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """A crossover's interval is that of the segment ends which meet at it."""
    for pos, before, after in zip(profile.breakpoints, profile.copies, profile.copies[1:], strict=False):
        ending = segments[["end_low", "end_high"]].to_numpy()[segments["end"].to_numpy() == pos - 1]
        starting = segments[["start_low", "start_high"]].to_numpy()[segments["start"].to_numpy() == pos]
        limits = np.concatenate([[pos - 1, pos], ending.ravel(), starting.ravel()])
        yield {
            "pos": pos,
            "start": limits.min(),
            "end": limits.max(),
            "copies_before": before,
            "copies_after": after,
        }


def _with_sharing(breaks: pd.DataFrame) -> pd.DataFrame:
    if len(breaks):
        breaks["shared_by"] = 0
        for _, alike in breaks.groupby(["region", breaks["copies_after"] > breaks["copies_before"]]):
            breaks.loc[alike.index, "shared_by"] = overlap_counts(
                alike["start"].to_numpy(), alike["end"].to_numpy()
            )
    return breaks


def _describe(profile: Profile, good: np.ndarray, bad: np.ndarray, distance: int) -> dict[str, Any]:
    kept = good[profile.keeps(good)]
    options = trimming_intervals(*profile.kept, kept, distance) if len(kept) else []
    _, next_start, next_end = max(options, default=(0, None, None))
    return {
        "kept_start": profile.kept[0],
        "kept_end": profile.kept[1],
        "intact_copies": profile.intact_copies,
        "donor_length": profile.donor_length,
        "favourable_loci": len(good),
        "favourable_kept": len(kept),
        "unfavourable_kept": len(bad) if profile.intact_copies else int(profile.keeps(bad).sum()),
        "next_start": next_start,
        "next_end": next_end,
    }


def _ranked(rows: pd.DataFrame, region: Any, bad_loci: int, load: pd.DataFrame | None) -> pd.DataFrame:
    rows = rows.astype({"next_start": float, "next_end": float}).assign(load=np.nan)
    if load is not None:
        rows["load"] = rows["clone"].map(load[load["region"] == region.target].set_index("clone")["total"])
    rows["burden"] = donor_burden(
        rows["donor_length"].to_numpy() / (2 * (region.end - region.start + 1)),
        rows["unfavourable_kept"].to_numpy() / (bad_loci or np.nan),
        rows["load"].to_numpy(float),
    )
    rows = rows.sort_values(["favourable_kept", "burden"], ascending=[False, True], kind="stable")
    return rows.assign(rank=np.arange(1, len(rows) + 1))


def _region_crossovers(
    region: Any, names: pd.Series, places: np.ndarray, distance: int
) -> list[dict[str, Any]]:
    spans = [(f"anywhere in {region.target}", region.start, region.end)]
    for name, place in zip(names, places, strict=True):
        for _, start, end in trimming_intervals(region.start, region.end, np.array([place]), distance):
            spans.append((f"{'before' if start < place else 'after'} {name}", start, end))
    shared = {"region": region.target, "chrom": region.chrom}
    return [shared | {"crossover": name, "start": start, "end": end} for name, start, end in spans]


def _named_crossovers(panel: Panel, settings: RecombinantSettings) -> list[dict[str, Any]]:
    rows = []
    for name, interval in settings.intervals.items():
        chrom = panel.spelling(interval.chrom)
        if chrom is None:
            raise InputError(
                f"selection.recombinants.intervals.{name} is on the chromosome {interval.chrom}, but the "
                f"genotypes have {some_of(panel.chromosomes)}. Mend its name."
            )
        end = max(min(interval.end, panel.chromosome_lengths[chrom]), interval.start)
        rows.append({"crossover": name, "region": None, "chrom": chrom, "start": interval.start, "end": end})
    return rows
