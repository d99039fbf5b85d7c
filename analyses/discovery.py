"""Marker discovery, the first half of the markers stage: prune, measure distances, choose panels, classify."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ceara.conf.sections.markers import MarkerSettings
from ceara.execution.frames import collect
from ceara.genome.errors import InputError
from ceara.jobs.runtime.context import Context
from ceara.models.diagnostic_markers import RecipientPanels, choose_panels
from ceara.store.digests import digest_of
from ceara.store.panel import Panel
from ceara.transforms.discovery import WindowPanels, discover_markers, window_distances
from ceara.transforms.pruning import pruned_sites

_NOT_DISCOVERY = {"tag_threshold", "tag_statistic", "file", "lift"}


def discover(context: Context, settings: MarkerSettings) -> None:
    """Write ``discovered_markers``, unless its panel and settings are as they were."""
    panel = context.included_panel(settings.discover_in)
    if not panel.has_alleles:
        raise InputError(
            f"markers.discover_in: the panel {panel.name} has no allele letters. Use a VCF of it."
        )
    donors, recipients = _roles(context, panel, settings)
    key = digest_of(panel.digest, donors, recipients, settings.model_dump(exclude=_NOT_DISCOVERY))
    context.unless_unchanged(
        "discovery", key, lambda: _discover(context, panel, settings, donors, recipients)
    )


def _roles(context: Context, panel: Panel, settings: MarkerSettings) -> tuple[list[str], list[str]]:
    roles = context.read("samples", ["sample", "role"], {"panel": panel.name}).set_index("sample")["role"]
    donors, recipients = (
        [s for s in panel.samples if roles.get(s) == role] for role in ("donor", "recipient")
    )
    sheet = context.settings.samples or "a samples file"
    if not recipients and donors and settings.panel_size != "all":
        recipients = [sample for sample in panel.samples if sample not in set(donors)]
        context.warn(
            "No sample has the role recipient, so the recipient panels are chosen among all but the donors."
        )
    for role, samples in (("donor", donors), ("recipient", recipients)):
        if not samples:
            raise InputError(
                f"markers.discover_in: no sample of the panel {panel.name} has the role {role}. "
                f"Give the roles in the column `role` of {sheet}."
            )
    return donors, recipients


def _discover(
    context: Context, panel: Panel, settings: MarkerSettings, donors: list[str], recipients: list[str]
) -> None:
    panels = WindowPanels.single(recipients)
    if settings.panel_size != "all":
        if len(recipients) < settings.panel_size:
            context.warn(
                f"panel_size is {settings.panel_size}, but there are only {len(recipients)} recipients."
            )
        panels = _window_panels(context, panel, settings, donors, recipients) or panels
    context.write("discovered_markers", discover_markers(panel, donors, panels, settings.min_called))
    count = context.written("discovered_markers").rows
    context.note(
        f"{count:,} diagnostic markers were found in {panel.name}, with {len(donors)} donor samples.", count
    )


def _window_panels(
    context: Context, panel: Panel, settings: MarkerSettings, donors: list[str], recipients: list[str]
) -> WindowPanels | None:
    pruning = settings.pruning
    context.write("pruned_sites", pruned_sites(panel, pruning.window, pruning.step, pruning.r2))
    count = context.written("pruned_sites").rows
    context.note(f"LD pruning kept {count:,} variants of {panel.name}.", count)
    if not count:
        return None
    kept = context.site_table("pruned_sites")
    windows = collect(window_distances(panel, donors, recipients, settings.distance_window, kept))
    distances = np.stack(windows.pop("distances"))
    least = settings.outlier_distance * settings.distance_window
    chosen = choose_panels(windows, distances, int(settings.panel_size), least)
    if chosen.dropped.all():
        context.warn(
            f"Every distance window has a mean below {least:g}, so the samples most distant over the whole genome "
            "serve as the recipient panel. Lower markers.distance_window or markers.outlier_distance."
        )
    elif count := int(chosen.dropped.sum()):
        context.note(
            f"{count:,} of {len(windows):,} distance windows are outliers, and borrow a panel.", count
        )
    _write_diagnostics(context, windows, distances, chosen, np.array(recipients, object))
    elsewhere = np.argsort(-chosen.totals, kind="stable")[: chosen.members.shape[1]]
    return WindowPanels.of_windows(windows, chosen.members, elsewhere, recipients)


def _write_diagnostics(
    context: Context,
    windows: pd.DataFrame,
    distances: np.ndarray,
    chosen: RecipientPanels,
    samples: np.ndarray,
) -> None:
    spread = pd.DataFrame(distances)
    summary = {"mean": spread.mean(axis=1), "median": spread.median(axis=1), "max": spread.max(axis=1)}
    context.write(
        "window_distances", windows.assign(**summary, sd=spread.std(axis=1), dropped=chosen.dropped)
    )
    rows = np.repeat(np.arange(len(windows)), chosen.members.shape[1])
    members = {"sample": samples[chosen.members.ravel()], "distance": chosen.distances.ravel()}
    context.write(
        "recipient_panels",
        windows.loc[rows, ["chrom", "window"]].assign(**members, borrowed=chosen.dropped[rows]),
    )
    counts = np.bincount(chosen.members.ravel(), minlength=len(samples))
    context.write(
        "donor_distances", pd.DataFrame({"sample": samples, "distance": chosen.totals, "windows": counts})
    )
