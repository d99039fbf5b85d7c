"""A step of ingest: give every name and DNA sample its clone, and confirm repeated samples by genotype."""

from __future__ import annotations

from ceara.analyses.fingerprints import FINGERPRINT_TABLES
from ceara.analyses.names import settle_names
from ceara.analyses.results import Skip
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_study_names
from ceara.jobs.study import submit


def run(context: Context) -> None:
    settings = context.settings
    if not (settings.genotypes or settings.plots or settings.clone_values or settings.pedigree):
        raise Skip("the study has no genotypes, plots, clone values or pedigree")
    panels = {name: context.stored_panel(name) for name in settings.genotypes if name in context.panel_names}
    target = settings.target_panel if settings.target_panel in panels else None
    synonyms, failed = {}, set()
    if target is not None:
        rows = context.read("sample_synonyms", where={"panel": target})
        synonyms = rows.groupby("name_in_file", sort=False)["synonym"].agg(list).to_dict()
        if context.has("dropped_samples"):
            failed = set(map(tuple, context.read("dropped_samples", ["panel", "sample"]).to_numpy()))
    study = load_study_names(settings, {name: panel.samples for name, panel in panels.items()}, synonyms)
    previous = {
        name: context.previous.read(name) for name in FINGERPRINT_TABLES if context.previous.has(name)
    }
    panel = panels[target] if target else None
    context.save(settle_names(study, panel, settings.names, failed=failed, previous=previous))


if __name__ == "__main__":
    submit("names")
