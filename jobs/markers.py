"""The markers stage: diagnostic markers, discovered or listed, placed on the target panel."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ceara.analyses.discovery import discover
from ceara.analyses.lifting import failure_summary, lift_markers
from ceara.analyses.results import Skip
from ceara.conf.sections.markers import MarkerSettings
from ceara.execution.frames import collect_arrow
from ceara.formats.marker_list import read_marker_list
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit
from ceara.models.marker_matching import match_listed
from ceara.store.digests import digest_of
from ceara.store.panel import Panel
from ceara.store.site_table import SiteTable
from ceara.store.tables import declared
from ceara.transforms.marker_classes import marker_table
from ceara.transforms.marker_placing import count_matches, placed_markers

_SITE = ["chrom", "pos", "ref", "alt"]
_SEEN_ROWS = 500_000


def run(context: Context) -> None:
    if context.target is None:
        raise Skip("The study has no genotypes.")
    settings, panel = context.settings.markers, context.filtered_panel()
    if settings.discover_in:
        discover(context, settings)
        origin = context.written("discovered_markers").digest
    else:
        origin = context.environment.setting_digest([settings.file, settings.lift])
    named = [batch.content for batch in panel.distinct_batches()]  # The markers' names come from these.
    # New samples at the same variants change nothing here.
    context.unless_unchanged(
        "placing", digest_of(origin, panel.sites_digest, named), lambda: _place(context, settings, panel)
    )


def _place(context: Context, settings: MarkerSettings, panel: Panel) -> None:
    known = SiteTable.of_rows(context.executor, declared("diagnostic_markers").schema.empty_table())
    if settings.file or settings.discover_in:
        placed, strict = _listed(context, settings, panel) if settings.file else _discovered(context, panel)
        if placed:
            context.note(
                f"The target panel has {placed:,} diagnostic markers, {strict:,} of them Strict.", placed
            )
            known = context.site_table("diagnostic_markers", [*_SITE, "kind", "donor_allele"])
        else:
            context.warn(
                "No diagnostic marker is in the target panel. Check that both are on the same assembly."
            )
    context.write("markers", marker_table(panel, known))


def _listed(context: Context, settings: MarkerSettings, panel: Panel) -> tuple[int, int]:
    """Write ``diagnostic_markers``, if there are any. Returns how many, and how many of them are Strict."""
    path = str(settings.file)
    listed, notes = read_marker_list(path)
    for note in notes:
        context.note(note)
    if settings.lift:
        listed, failures = lift_markers(listed, settings.lift, path)
        if len(failures):
            context.warn(f"{path}: {failure_summary(failures)}", len(failures))
    listed["chrom"] = listed["chrom"].map(panel.spelling)
    sites = _sites_at(panel, listed)
    markers, lost = match_listed(listed, sites)
    _report_losses(context, len(listed), len(markers), lost)
    if len(markers):
        context.write("diagnostic_markers", markers)
    return len(markers), int((markers["kind"] == "strict").sum())


def _discovered(context: Context, panel: Panel) -> tuple[int, int]:
    """The same, from the markers of the discovery panel."""
    found = context.site_table("discovered_markers")
    counts = count_matches(panel, found, one_strand=True)
    if not counts.one_strand:
        counts = count_matches(panel, found, one_strand=False)
    if counts.flipped:
        text = f"{counts.flipped:,} markers are on the other strand in the target panel, and were aligned."
        context.warn(text, counts.flipped)
    _report_losses(context, context.written("discovered_markers").rows, counts.placed, counts.lost)
    if counts.placed:
        markers = placed_markers(panel, found, counts.one_strand)
        # Rows that the driver sees keep their digest, so the same markers leave the later stages alone.
        context.write(
            "diagnostic_markers", collect_arrow(markers) if counts.placed <= _SEEN_ROWS else markers
        )
    return counts.placed, counts.strict


def _sites_at(panel: Panel, markers: pd.DataFrame) -> pd.DataFrame:
    """The panel's variants and invariant sites at the markers' positions, in genomic order."""
    positions = {chrom: pd.Index(np.unique(group)) for chrom, group in markers.groupby("chrom")["pos"]}
    parts = [declared("pruned_sites").schema.empty_table().to_pandas()]
    for block in panel.with_invariant_sites().blocks(read=()):
        if block.chrom in positions:
            own = block.take(positions[block.chrom].get_indexer(block.pos) >= 0)
            parts.append(pd.DataFrame({"chrom": own.chrom, "pos": own.pos, "ref": own.ref, "alt": own.alt}))
    return pd.concat(parts, ignore_index=True)[_SITE]


def _report_losses(context: Context, offered: int, placed: int, lost: Mapping[str, int]) -> None:
    if absent := offered - placed - sum(lost.values()):
        context.note(f"{absent:,} of {offered:,} diagnostic markers are not in the target panel.", absent)
    for reason, count in lost.items():
        say = context.warn if count > 0.1 * placed else context.note
        say(f"{count:,} diagnostic markers were dropped: {reason}.", count)


if __name__ == "__main__":
    submit("markers")
