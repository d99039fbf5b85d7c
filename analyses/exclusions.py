"""Leaving out excluded samples in the steps that run before names are joined."""

from __future__ import annotations

from ceara.analyses.clone_names import sheet_rows
from ceara.genome.errors import InputError
from ceara.jobs.runtime.context import Context
from ceara.store.panel import Panel


def without_excluded(context: Context, panel: Panel) -> Panel:
    """The panel without the samples whose role is ``exclude``, so that they enter no frequency."""
    roles = sheet_rows(context.settings.samples, context.settings.names.sample_patterns, panel.samples)[
        "role"
    ]
    kept = [sample for sample, role in zip(panel.samples, roles, strict=True) if role != "exclude"]
    if not kept:
        raise InputError(f"{context.settings.samples} excludes every sample of the panel {panel.name}.")
    return panel.with_samples(kept)
