"""Reading the names in every file of a study. It needs no lake, so ``ceara check`` uses it too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from ceara.analyses.plot_input import open_plots
from ceara.conf.settings import Settings
from ceara.formats.aliases import read_aliases
from ceara.formats.clone_values import read_clone_values
from ceara.formats.pedigree import read_pedigree, refuse_loops
from ceara.formats.samples import COLUMNS, read_samples
from ceara.genome.errors import InputError, some_of
from ceara.models.names.nearest import similar_names
from ceara.models.names.register import clone_of
from ceara.models.names.roster import RECORDS, Roster, Sources, build_roster
from ceara.models.names.unmatched import AMBIGUOUS, KEPT_APART, NO_RECORDS

_LABELS = {"plots": "the plots", "clone_values": "the clone values", "pedigree": "the pedigree"}


@dataclass(frozen=True)
class StudyNames:
    roster: Roster
    pedigree: pd.DataFrame | None  # Under the reconciled names.
    notes: Sequence[str]  # What the readers skipped or assumed.


def read_study_names(
    settings: Settings, samples: pd.DataFrame, synonyms: Mapping[str, Sequence[str]]
) -> StudyNames:
    """Join the study's tables with ``samples``, the panel and sample of every genotyped sample.

    ``synonyms`` has the other names that the target's genotype files give their samples.
    """
    sheet = read_samples(settings.samples) if settings.samples else pd.DataFrame(columns=list(COLUMNS))
    aliases = read_aliases(settings.aliases) if settings.aliases else pd.DataFrame()
    pedigree = read_pedigree(settings.pedigree) if settings.pedigree else None
    plots = open_plots(settings.plots) if settings.plots else None
    notes = [
        note
        for table in (sheet, aliases, pedigree)
        if table is not None
        for note in table.attrs.pop("notes", [])
    ]
    names: dict[str, Sequence[str]] = {}
    if plots:
        names["plots"] = plots.clones()
    if settings.clone_values:
        names["clone_values"] = list(read_clone_values(settings.clone_values).index)
    if pedigree is not None:
        names["pedigree"] = list(pedigree[["clone", "female", "male"]].melt()["value"].dropna().unique())
    sources = Sources(
        samples,
        sheet,
        names,
        aliases=[(alias, clone) for alias, clone in aliases.values],
        plot_synonyms=plots.synonyms() if plots else {},
        sample_synonyms=synonyms,
        patterns=settings.names.sample_patterns,
    )
    roster = build_roster(sources)
    if roster.by_family:
        notes.append(
            f"{len(roster.by_family):,} sample(s) are read as PLINK's FID_IID, and joined without the family: "
            f"{some_of(roster.by_family, 3)}. If they are other clones, give their clones in the samples file."
        )
    if pedigree is not None:
        pedigree = _renamed_pedigree(pedigree, roster, str(settings.pedigree))
    return StudyNames(roster, pedigree, notes)


def _renamed_pedigree(pedigree: pd.DataFrame, roster: Roster, path: str) -> pd.DataFrame:
    clones = {name: clone_of(name, match) for name, match in roster.matches["pedigree"].items()}
    people = ["clone", "female", "male"]
    renamed = pedigree.assign(
        **{column: [clones.get(name) for name in pedigree[column]] for column in people}
    )
    # Of two rows that an alias makes one clone's, a row without parents says nothing.
    bare = renamed["female"].isna() & renamed["male"].isna()
    renamed = renamed[~(bare & renamed["clone"].isin(renamed["clone"][~bare]))].drop_duplicates(people)
    if len(twice := renamed["clone"][renamed.duplicated("clone")]):
        written = [name for name, clone in clones.items() if clone == twice.iloc[0]]
        raise InputError(
            f"{path}: {some_of(written)} are one clone, but have different parents. Keep one row."
        )
    refuse_loops(renamed, path)
    return renamed


def join_findings(
    roster: Roster, samples: pd.DataFrame, unmatched: pd.DataFrame, target: str | None
) -> Iterator[tuple[str, str, int]]:
    """(``note`` or ``warning``, text, count) on how well the names joined."""
    genotyped = set(samples["clone"][samples["used"] & (samples["panel"] == target)])
    for source in roster.matches if genotyped else ():
        clones = roster.clones_in(source)
        joined = len(genotyped.intersection(clones))
        text = f"{joined:,} of the {len(clones):,} clones in {_LABELS[source]} have genotypes."
        if not joined:
            text += (
                f" They are named like {some_of(clones, 3)}, and the samples like "
                f"{some_of(sorted(genotyped), 3)}. Give each sample's clone in the samples file."
            )
        yield "note" if joined else "warning", text, joined
    kinds = (
        ("note", unmatched["reason"] == NO_RECORDS, "analysed sample(s) have no plots or values"),
        (
            "warning",
            unmatched["reason"].isin([AMBIGUOUS, KEPT_APART]),
            "name(s) fit no one clone",
        ),
        ("warning", unmatched["source"] == "samples", "sample(s) of the samples file have no genotypes"),
    )
    recorded = set(roster.clones_in(*RECORDS))
    lone = {
        **dict.fromkeys(roster.matches, genotyped - recorded),
        "genotypes": recorded - genotyped,
        "samples": set(unmatched["name"][unmatched["source"] == "genotypes"]),
    }
    for level, chosen, what in kinds:
        if chosen.any():
            example = _example(unmatched[chosen], lone)
            mend = "The table unmatched_names lists them; an alias joins one."
            yield level, f"{chosen.sum():,} {what}. {example} {mend}", int(chosen.sum())
    if alike := similar_names(roster.clones_in(*RECORDS, "pedigree")):
        examples = some_of((f"{clone!r} and {other!r}" for clone, other in alike), 3)
        text = f"{len(alike):,} name(s) differ from another only in punctuation or case: {examples}."
        yield "warning", f"{text} They count as different clones unless an alias joins them.", len(alike)


def _example(rows: pd.DataFrame, lone: Mapping[str, set[str]]) -> str:
    """A sentence on one unmatched name. ``lone`` has, for each source, the other side's unmatched names."""
    for source, name, candidates in rows[["source", "name", "candidates"]].dropna().values:
        if free := [other for other in candidates.split("; ") if other in lone[source]]:
            return f"{name!r} resembles {'; '.join(free)}."
    return f"One is {rows['name'].iloc[0]!r}."
