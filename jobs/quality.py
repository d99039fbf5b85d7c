"""The quality stage: the samples and sites that the filters drop."""

from __future__ import annotations

from ceara.analyses.clone_names import without_excluded
from ceara.analyses.quality import control_quality
from ceara.analyses.results import Skip
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit
from ceara.store.digests import digest_of


def run(context: Context) -> None:
    settings = context.settings.quality
    if settings is None:
        raise Skip("the study has no quality section.")
    if context.target is None:
        raise Skip("the study has no genotypes.")
    if unknown := [name for name in settings.panels if name not in context.panel_names]:
        known = some_of(context.panel_names)
        raise InputError(
            f"quality.panels names {some_of(unknown)}, but the panels in genotypes are: {known}."
        )
    names = dict.fromkeys(settings.panels or [context.target])
    sheet, patterns = context.settings.samples, context.settings.names.sample_patterns
    panels = [without_excluded(context.stored_panel(name), sheet, patterns) for name in names]
    key = digest_of(
        context.digest_of("setting:quality", "setting:preset"),
        [(panel.name, panel.digest) for panel in panels],
    )
    from_preset, store = bool(context.settings.preset), context.large_tables
    context.unless_unchanged(
        "quality",
        key,
        lambda: context.save(control_quality(panels, settings, from_preset=from_preset, store=store)),
    )


if __name__ == "__main__":
    submit("quality")
