"""A step of ingest: give every name and DNA sample its clone, and confirm repeated samples by genotype."""

from __future__ import annotations

import pandas as pd

from ceara.analyses.clone_names import under_clone_names
from ceara.analyses.fingerprints import Fingerprints, update_fingerprints
from ceara.analyses.name_sources import join_findings, read_study_names
from ceara.analyses.plot_input import open_plots
from ceara.analyses.results import Skip
from ceara.conf.sections.names import NameSettings
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.study import submit
from ceara.models.names.fingerprints import called_markers, compare_pairs, usual_difference
from ceara.models.names.nearest import similar_names
from ceara.models.names.repeats import (
    USUAL_TOLERANCE,
    Failed,
    duplicate_groups,
    join_stems,
    repeat_tolerance,
    repeated_pairs,
    settle_samples,
    stem_pairs,
    verdicts,
)
from ceara.models.names.roster import RECORDS, Roster
from ceara.models.names.unmatched import unmatched_names
from ceara.store.tables import declared


def run(context: Context) -> None:
    settings = context.settings
    if not (settings.genotypes or settings.plots or settings.clone_values or settings.pedigree):
        raise Skip("the study has no genotypes, plots, clone values or pedigree")
    panels = {name: context.stored_panel(name) for name in settings.genotypes if name in context.panel_names}
    target = settings.target_panel if settings.target_panel in panels else None
    listed = [(name, sample) for name, panel in panels.items() for sample in panel.samples]
    study = read_study_names(
        settings, pd.DataFrame(listed, columns=["panel", "sample"], dtype=object), _synonyms(context, target)
    )
    roster = study.roster
    for note in study.notes:
        context.note(note)
    if target is None:
        samples = settle_samples(
            roster.samples, None, repeated_pairs(roster.samples, None), known=(), called={}
        )
    else:
        samples = _confirm_by_genotype(context, roster, target, update_fingerprints(context, panels[target]))
    unmatched = unmatched_names(roster, samples, target)
    for level, text, count in join_findings(roster, samples, unmatched, target):
        (context.warn if level == "warning" else context.note)(text, count=count)
    context.write("names", roster.names())
    context.write("unmatched_names", unmatched)
    alike = similar_names(roster.clones_in(*RECORDS, "pedigree"))
    context.write("similar_names", pd.DataFrame(alike, columns=["clone", "resembles"]))
    if settings.plots:
        plots = under_clone_names(open_plots(settings.plots).frame(), roster.names())
        context.write("plot_counts", plots.groupby("clone").size().reset_index(name="plots"))
    if study.pedigree is not None:
        context.write("pedigree", study.pedigree)


def _synonyms(context: Context, target: str | None) -> dict[str, list[str]]:
    if target is None:
        return {}
    rows = context.read("sample_synonyms", where={"panel": target})
    return rows.groupby("name_in_file", sort=False)["synonym"].agg(list).to_dict()


def _confirm_by_genotype(context: Context, roster: Roster, target: str, found: Fingerprints) -> pd.DataFrame:
    """Settle the samples, and write them with the clones that they give."""
    dropped = context.read("dropped_samples") if context.has("dropped_samples") else None
    failed = (
        set()
        if dropped is None
        else {(panel, sample) for panel, sample in dropped[["panel", "sample"]].values}
    )
    samples, pairs = _compare_repeats(context.settings.names, roster, target, failed, found)
    repeated = pd.unique(pairs[["sample_a", "sample_b"]].to_numpy().ravel())
    counts = called_markers(found.prints, found.samples.get_indexer(repeated)) if len(pairs) else ()
    called = dict(zip(repeated, counts, strict=True))
    samples = settle_samples(
        samples, target, pairs, known=roster.register.clones, called=called, failed=failed
    )
    clones = samples[samples["used"] & (samples["panel"] == target)]
    if not len(clones):
        reasons = some_of(samples["status"][samples["panel"] == target].unique())
        raise InputError(
            f"No sample of the panel {target} is left ({reasons}). Check the samples file and quality."
        )
    duplicates = duplicate_groups(found.matches, dict(zip(clones["sample"], clones["clone"], strict=True)))
    context.write("samples", samples[declared("samples").names])
    context.write("clones", clones[declared("clones").names])
    context.write("repeated_samples", pairs)
    context.write("duplicate_clones", duplicates)
    _report_samples(context, samples, pairs, duplicates)
    return samples


def _compare_repeats(
    settings: NameSettings, roster: Roster, target: str, failed: Failed, found: Fingerprints
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The samples with the clones that genotypes add, and each pair of one clone's samples with its verdict."""
    tolerance = settings.max_repeat_difference
    if tolerance == "auto":
        # Pairs that only share a stem may be siblings, which would raise the tolerance until they passed.
        differences = _measured(repeated_pairs(roster.samples, target, failed), found)[
            "difference"
        ].to_numpy()
        tolerance = (
            repeat_tolerance(differences, usual_difference(found.prints))
            if len(differences)
            else USUAL_TOLERANCE
        )

    def judged(pairs: pd.DataFrame) -> pd.DataFrame:
        pairs = _measured(pairs, found)
        verdict = verdicts(
            pairs["markers"].to_numpy(), pairs["difference"].to_numpy(), tolerance, settings.min_markers
        )
        return pairs.assign(tolerance=tolerance, verdict=verdict)

    samples = join_stems(roster.samples, target, judged(stem_pairs(roster.samples, target, failed)))
    pairs = judged(repeated_pairs(samples, target, failed))
    # Without records to join, nothing is gained by merging samples that differ, however few the markers.
    unrecorded = ~pairs["clone"].isin(set(roster.register.clones))
    pairs.loc[unrecorded & (pairs["difference"] > tolerance), "verdict"] = "conflict"
    return samples, pairs


def _measured(pairs: pd.DataFrame, found: Fingerprints) -> pd.DataFrame:
    if not len(pairs):
        return pairs.assign(markers=0, difference=0.0)
    a, b = (found.samples.get_indexer(pairs[end]) for end in ("sample_a", "sample_b"))
    markers, difference = compare_pairs(found.prints, a, b)
    return pairs.assign(markers=markers, difference=difference)


def _report_samples(
    context: Context, samples: pd.DataFrame, pairs: pd.DataFrame, duplicates: pd.DataFrame
) -> None:
    counts = samples["status"].value_counts()
    if excluded := int(counts.get("excluded", 0)):
        context.note(f"{excluded:,} sample(s) have the role exclude.", count=excluded)
    if repeats := int(counts.get("repeat", 0)):
        context.note(
            f"{repeats:,} sample(s) repeat a clone; its best called sample stands for it.", count=repeats
        )
    if len(duplicates):
        groups = duplicates["group"].max()
        text = f"{len(duplicates):,} clones share a genotype with another, in {groups:,} group(s)."
        context.note(
            f"{text} All are analysed; the table duplicate_clones lists them.", count=len(duplicates)
        )
    if not len(pairs):
        return
    if (noisy := (pairs["verdict"] == "same") & (pairs["difference"] > USUAL_TOLERANCE)).any():
        context.note(
            f"The samples of {some_of(pairs['clone'][noisy].unique())} differ at over {USUAL_TOLERANCE:.0%} of "
            f"calls, but pass as one clone: names.max_repeat_difference is {pairs['tolerance'].max():g} here."
        )
    conflicts = pairs[pairs["verdict"] == "conflict"]
    if len(conflicts):
        examples = (
            f"{row.clone} ({row.sample_a} and {row.sample_b} differ at {row.difference:.0%} of calls)"
            for row in conflicts.drop_duplicates("clone").itertuples()
        )
        context.warn(
            f"The samples of {conflicts['clone'].nunique():,} clone(s) conflict: {some_of(examples, 3)}. "
            "A sample in doubt joins no plots. In the samples file, give the wrong one the role exclude.",
            count=conflicts["clone"].nunique(),
        )
    if len(unsure := pairs["clone"][pairs["verdict"] == "unconfirmed"].unique()):
        context.warn(
            f"The samples of {some_of(unsure)} share too few markers to confirm that they are one clone. "
            "The best called one is used.",
            count=len(unsure),
        )


if __name__ == "__main__":
    submit("names")
