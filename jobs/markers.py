"""The markers stage: diagnostic markers, discovered or listed, placed on the target panel."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from ceara.conf.sections.markers import MarkerSettings
from ceara.formats.marker_list import read_marker_list
from ceara.genome.columns import numbers_of
from ceara.jobs.context import Context, Skip
from ceara.jobs.study import submit
from ceara.jobs.support.discovery import discover
from ceara.jobs.support.lifting import failure_summary, lift_markers
from ceara.models.marker_matching import match_discovered, match_listed
from ceara.store.panel import Panel
from ceara.store.snapshot import digest_of
from ceara.store.tables import declared
from ceara.transforms.marker_classes import marker_table

_SITE = ["chrom", "pos", "ref", "alt"]


def run(context: Context) -> None:
    if context.target is None:
        raise Skip("The study has no genotypes.")
    settings, panel = context.settings.markers, context.checked_panel()
    if settings.discover_in:
        discover(context, settings)
        origin = context.written("discovered_markers").digest
    else:
        origin = context.environment.fingerprints.of_setting([settings.file, settings.lift])
    named = [batch.content for batch in panel.distinct_batches()]  # The markers' names come from these.
    # New samples at the same variants change nothing here.
    context.unless_unchanged(
        "placing", digest_of(origin, panel.sites_digest, named), lambda: _place(context, settings, panel)
    )


def _place(context: Context, settings: MarkerSettings, panel: Panel) -> None:
    markers = pd.DataFrame(columns=declared("diagnostic_markers").names)
    if settings.file or settings.discover_in:
        markers = _listed(context, settings, panel) if settings.file else _discovered(context, panel)
        if len(markers):
            strict = int((markers["kind"] == "strict").sum())
            context.note(
                f"The target panel has {len(markers):,} diagnostic markers, {strict:,} of them Strict.",
                len(markers),
            )
            context.write("diagnostic_markers", markers)
        else:
            context.warn(
                "No diagnostic marker is in the target panel. Check that both are on the same assembly."
            )
    context.write("markers", marker_table(panel, markers))


def _listed(context: Context, settings: MarkerSettings, panel: Panel) -> pd.DataFrame:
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
    return markers


def _discovered(context: Context, panel: Panel) -> pd.DataFrame:
    """The discovered markers run to millions, so they are narrowed to the target's positions as they stream by."""
    stretches: dict[str | None, list[np.ndarray]] = {}
    for block in panel.blocks(read=()):
        stretches.setdefault(block.chrom, []).append(block.pos)
    positions = {chrom: np.concatenate(parts) for chrom, parts in stretches.items()}
    parts = []
    for rows in context.batches("discovered_markers"):
        names, pos = rows["chrom"].dictionary_encode(), numbers_of(rows, "pos")
        wanted = np.zeros(len(rows), bool)
        for code, chrom in enumerate(names.dictionary.to_pylist()):
            if (own := positions.get(panel.spelling(chrom))) is not None:
                on = names.indices.to_numpy() == code
                wanted[on] = own[np.minimum(np.searchsorted(own, pos[on]), len(own) - 1)] == pos[on]
        parts.append(rows.filter(pa.array(wanted)))
    found = pa.Table.from_batches(parts, declared("discovered_markers").schema).to_pandas()
    found["chrom"] = found["chrom"].map(panel.spelling)
    markers, lost, flipped = match_discovered(found, _sites_at(panel, found))
    if flipped:
        context.warn(
            f"{flipped:,} markers are on the other strand in the target panel, and were aligned.", flipped
        )
    _report_losses(context, context.written("discovered_markers").rows, len(markers), lost)
    return markers


def _sites_at(panel: Panel, markers: pd.DataFrame) -> pd.DataFrame:
    """The panel's variants at the markers' positions, in genomic order."""
    positions = {chrom: pd.Index(np.unique(group)) for chrom, group in markers.groupby("chrom")["pos"]}
    parts = [declared("pruned_sites").schema.empty_table().to_pandas()]
    for block in panel.blocks(read=()):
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
