"""``ceara check``: what would stop or spoil a run, from settings, headers and names. It needs no Spark."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

from ceara.conf.fields import InputPath
from ceara.conf.sections.trials import plot_variables
from ceara.conf.settings import Settings
from ceara.formats import files
from ceara.formats.clone_values import read_clone_values
from ceara.formats.genetic_map import read_genetic_map
from ceara.formats.genotypes.detect import open_source
from ceara.formats.genotypes.source import Header
from ceara.formats.headers import CLONE
from ceara.formats.marker_list import read_marker_list
from ceara.formats.tables import column_key, read_table
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError, some_of
from ceara.jobs.plan import planned
from ceara.jobs.support.ingest.batches import require_one_assembly
from ceara.jobs.support.ingest.catalogue import SIDE_FILES, StoredFile, distinct_names
from ceara.jobs.support.name_sources import join_findings, read_study_names
from ceara.jobs.support.plot_input import open_plots, study_traits
from ceara.jobs.support.room import require_room
from ceara.models.names.repeats import repeated_pairs, settle_samples
from ceara.models.names.unmatched import unmatched_names
from ceara.store.glow_bridge import spark_format

Level = Literal["note", "warning", "error"]
Remarks = Iterator[tuple[Level, str]]


@dataclass(frozen=True)
class Finding:
    """An ``error`` would stop a run. ``subject`` is the key of the study file that it is about."""

    level: Level
    subject: str
    text: str


@dataclass
class _Checker:
    settings: Settings
    findings: list[Finding] = field(default_factory=list)
    headers: dict[str, dict[str, Header]] = field(default_factory=dict)  # By panel and file.

    def attempt(self, subject: str, check: Callable[[], Remarks]) -> None:
        """One file's fault must not hide the next one's."""
        try:
            for level, text in check():
                self.findings.append(Finding(level, subject, text))
        except InputError as error:
            if all(finding.text != str(error) for finding in self.findings):
                self.findings.append(Finding("error", subject, str(error)))

    def is_sound(self, *subjects: str) -> bool:
        faulty = [finding.subject + "." for finding in self.findings if finding.level == "error"]
        return not any(place.startswith(subject + ".") for place in faulty for subject in subjects)


def check_study(settings: Settings) -> list[Finding]:
    """Read every table and every genotype file's header, and join the names. Nothing is written."""
    checker = _Checker(settings)
    checker.attempt("study", partial(_sections, settings))
    for key, path in _paths(settings):
        checker.attempt(key, partial(_exists, path))
    checks: dict[str, Callable[[], Remarks]] = {
        **{f"genotypes.{panel}": partial(_panel, checker, panel) for panel in settings.genotypes},
        "regions": partial(_regions, checker),
        "plots": partial(_plots, settings),
        "clone_values": partial(_clone_values, settings),
        **{key: partial(_table, read, path) for key, read, path in _tables(settings)},
    }
    for subject, check in checks.items():
        if checker.is_sound(subject):
            checker.attempt(subject, check)
    if checker.is_sound("plots", "clone_values"):
        for trait in settings.traits:
            checker.attempt(f"traits.{trait}", partial(_trait, settings, trait))
    if checker.is_sound("genotypes", "plots", "clone_values", "samples", "aliases", "pedigree"):
        checker.attempt("names", partial(_names, checker))
        checker.attempt("memory", partial(_memory, checker))
    return checker.findings


def _paths(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, InputPath):
        yield key, value
    elif isinstance(value, BaseModel | Mapping):
        for name, inner in dict(value).items():
            yield from _paths(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _paths(inner, key)


def _exists(path: str) -> Remarks:
    if not files.expand(path):
        hint = " Write paths with /." if "\\" in path else ""
        yield "error", f"Nothing is at {path}. Paths are relative to the study file.{hint}"


def _sections(settings: Settings) -> Remarks:
    has_values = bool(settings.plots or settings.clone_values)
    if not settings.genotypes and not has_values:
        yield "error", "The study names no data. Add genotypes, plots or clone_values."
    if settings.plots and not settings.traits:
        yield "warning", "There are plots but no traits, so nothing is fitted. List the traits under traits."
    if settings.traits and not has_values:
        yield "warning", "There are traits but neither plots nor clone_values, so nothing is fitted."
    for stage in ("association", "prediction", "selection"):
        if getattr(settings, stage) is not None and not has_values:
            yield "note", f"{stage} needs plots or clone_values, and will be skipped."
    if settings.genotypes and not (settings.markers.file or settings.markers.discover_in):
        yield "note", "Without markers.file or markers.discover_in, donor segments are not looked for."


def _panel(checker: _Checker, panel: str) -> Remarks:
    patterns = checker.settings.genotypes[panel].files
    paths = dict.fromkeys(path for pattern in patterns for path in files.expand(pattern))
    own = [path for path in paths if path in patterns or not path.endswith(SIDE_FILES)]
    if unread := [*checker.settings.genotypes[panel].tables, *filter(spark_format, own)]:
        yield "note", f"Only Spark reads {some_of(unread)}, so a run checks that."
    sources = [open_source(path) for path in own if path not in unread]
    headers = checker.headers[panel] = {source.path: source.header() for source in sources}
    kinds = some_of(dict.fromkeys(source.format_name for source in sources))
    batches = len({tuple(sorted(header.samples)) for header in headers.values()})
    yield (
        "note",
        f"{len(headers)} file(s) ({kinds}) in {batches} batch(es), {len(_samples(headers)):,} samples.",
    )
    described = []
    for source, (path, header) in zip(sources, headers.items(), strict=True):
        yield from (("warning", text if path in text else f"{path}: {text}") for text in header.warnings)
        if repeated := [name for name, count in Counter(header.samples).items() if count > 1]:
            yield "warning", f"{path} repeats the sample name(s) {some_of(repeated)}. Each column is kept."
        facts = (header.has_alleles, header.assembly, dict(header.chromosome_lengths))
        described.append(StoredFile(panel, path, "", source.format_name, [], "", *facts))
    require_one_assembly(described, "panel")


def _samples(headers: Mapping[str, Header]) -> list[str]:
    """The names that ingest gives: files with one set of samples are a batch, and repeats are numbered."""
    batches = {tuple(sorted(header.samples)): header.samples for header in headers.values()}
    return distinct_names([name for samples in batches.values() for name in samples])


def _memory(checker: _Checker) -> Remarks:
    settings = checker.settings
    if (target := settings.target_panel) in checker.headers:
        samples = set(_samples(checker.headers[target])) - set(settings.genotypes[target].withdrawn_samples)
        try:
            require_room(settings, planned(settings), samples)
        except InputError as error:  # The run may well be meant for another machine.
            yield "warning", f"On this machine a whole run would be refused. {error}"


def _regions(checker: _Checker) -> Remarks:
    headers = checker.headers.get(checker.settings.target_panel or "", {}).values()
    declared = {chromosome_key(chrom): chrom for header in headers for chrom in header.chromosome_lengths}
    complete = declared and all(header.chromosome_lengths for header in headers)
    for name, region in checker.settings.regions.items():
        if complete and chromosome_key(region.chrom) not in declared:
            known = some_of(declared.values())
            yield "warning", f"{name} is on chromosome {region.chrom}, but the headers list {known}."


def _plots(settings: Settings) -> Remarks:
    if settings.plots:
        plots = open_plots(settings.plots)
        frame = plots.frame()
        counts = (f"{frame[label].nunique():,} {label}(s)" for label in ("clone", "trial", "program"))
        yield "note", f"{len(frame):,} plots: {', '.join(counts)}."
        yield from (("note", note) for note in plots.notes)
        if frame["replicate"].isna().all() and frame["block"].isna().all():
            yield "note", "No column gives replicates or blocks. If one should, name it in plots.columns."


def _clone_values(settings: Settings) -> Remarks:
    if settings.clone_values:
        values = read_clone_values(settings.clone_values)
        yield "note", f"{len(values):,} clones, with {some_of(values.columns, 8)}."
        yield from (("note", note) for note in values.attrs["notes"])


def _trait(settings: Settings, trait: str) -> Remarks:
    others = set(settings.traits) - {trait}
    read = plot_variables(settings.traits)
    variables = [
        name for name in plot_variables({trait: settings.traits[trait]}) if name in read or name not in others
    ]
    if settings.plots:
        plots = open_plots(settings.plots)
        if trait not in (inside := study_traits(settings.plots, {trait: settings.traits[trait]})):
            variables = list(inside)
        plots.frame()
        known = set(plots.notes)
        values = plots.frame(variables)[variables]
        yield from (("note", note) for note in plots.notes if note not in known)
    elif settings.clone_values:
        table = read_clone_values(settings.clone_values)
        columns = {column_key(column): column for column in table.columns}
        if absent := [name for name in variables if column_key(name) not in columns]:
            raise InputError(
                f"{settings.clone_values} has no column of numbers named {absent[0]!r}. "
                f"It has {some_of(table.columns, 15)}."
            )
        values = table[[columns[column_key(name)] for name in variables]]
    else:
        return
    for name, column in values.items():
        if column.notna().any():
            yield "note", f"{name}: {column.count():,} values, from {column.min():.4g} to {column.max():.4g}."
        else:
            yield "warning", f"{name} has no values."


def _tables(settings: Settings) -> Iterator[tuple[str, Callable[[str], Any], str]]:
    """The tables that a run reads only after ingest."""
    if settings.markers.file:
        yield "markers.file", read_marker_list, settings.markers.file
    if settings.map.file and not settings.map.lift:
        yield "map.file", read_genetic_map, settings.map.file
    for key, path in _paths(settings.association, "association"):
        if key.endswith(".covariates"):
            yield key, read_clone_values, path
    if settings.prediction and isinstance(settings.prediction.folds, InputPath):
        folds = partial(read_table, required=("clone", "fold"), synonyms={"clone": CLONE})
        yield "prediction.folds", folds, settings.prediction.folds


def _table(read: Callable[[str], Any], path: str) -> Remarks:
    read(path)
    yield "note", f"{path} reads."


def _names(checker: _Checker) -> Remarks:
    settings, target = checker.settings, checker.settings.target_panel
    listed = [
        (panel, sample)
        for panel, headers in checker.headers.items()
        for sample in _samples(headers)
        if sample not in settings.genotypes[panel].withdrawn_samples
    ]
    study = read_study_names(settings, pd.DataFrame(listed, columns=["panel", "sample"], dtype=object))
    yield from (("note", note) for note in study.notes)
    pairs = repeated_pairs(study.roster.samples, target).assign(verdict="unconfirmed")
    samples = settle_samples(
        study.roster.samples, target, pairs, known=study.roster.register.clones, called={}
    )
    if target and not samples["used"][samples["panel"] == target].any():
        yield "error", f"No sample of the panel {target} is left to analyse. Check the samples file's roles."
    for level, text, _ in join_findings(
        study.roster, samples, unmatched_names(study.roster, samples, target), target
    ):
        yield "warning" if level == "warning" else "note", text
    if len(pairs):
        yield (
            "note",
            f"{pairs['clone'].nunique():,} clone(s) have several samples; a run compares their genotypes.",
        )
    if panel := settings.markers.discover_in:
        roles = set(samples["role"][samples["panel"] == panel])
        if "donor" not in roles:
            yield (
                "error",
                f"No sample of the panel {panel} has the role donor. Give roles in the samples file.",
            )
