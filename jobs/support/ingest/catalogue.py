"""Which genotype files the lake holds, which are new, and the batch that each belongs to."""

from __future__ import annotations

import os
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ceara.conf.sections.genotypes import PanelSettings
from ceara.formats import files
from ceara.formats.genotypes.detect import open_source
from ceara.formats.genotypes.source import GenotypeSource
from ceara.genome.errors import InputError
from ceara.jobs.context import Context
from ceara.store.glow_bridge import TABLE_PREFIX, glow_source, spark_format
from ceara.store.snapshot import digest_of

SIDE_FILES = (".tbi", ".csi", ".bim", ".fam")  # A pattern such as chr* matches these too.


@dataclass
class StoredFile:
    """One file of a panel, as the ledger remembers it. The later fields are filled when it has been read."""

    panel: str
    path: str  # Relative to the study file, where it can be.
    fingerprint: str
    format: str
    depth_bounds: list[int | None]
    sample_set: str  # A digest of its samples' names, in any order.
    has_alleles: bool
    assembly: str | None
    lengths: dict[str, int]
    source: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    batch: int = 0
    records: int = 0
    rows: dict[str, int] = field(default_factory=dict)
    first: dict[str, int] = field(default_factory=dict)
    last: dict[str, int] = field(default_factory=dict)
    sites: dict[str, int] = field(default_factory=dict)
    may_repeat: bool = False
    notes: dict[str, int] = field(default_factory=dict)
    warnings: dict[str, int] = field(default_factory=dict)


@dataclass
class Catalogue:
    """One panel's files in order of arrival, each batch's sample names, and the readers of the new files."""

    name: str
    settings: PanelSettings
    files: list[StoredFile]
    samples: dict[int, list[str]]
    readers: dict[str, GenotypeSource]  # By source.
    gone: set[str]  # Sources whose files are no longer there.

    @property
    def batches(self) -> dict[int, list[StoredFile]]:
        return {
            number: [f for f in self.files if f.batch == number]
            for number in sorted({f.batch for f in self.files})
        }


def distinct_names(names: Sequence[str], seen: Counter[str] | None = None) -> list[str]:
    """The names, with #2, #3 and so on after a repeated one. ``seen`` carries on from earlier batches."""
    seen = Counter() if seen is None else seen
    distinct = []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and seen[f"{name}#{seen[name]}"]:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
        seen[distinct[-1]] += seen[name] > 1
    return distinct


def take_stock(
    context: Context, name: str, settings: PanelSettings, remembered: Mapping[str, Any]
) -> Catalogue:
    """Compare the files that the panel's patterns match now with those that the lake holds."""
    folder = str(context.environment.folder)
    stored = [StoredFile(**fields) for fields in remembered.get("files", ())]
    present = _present(context, name, settings, [_whole(file.path, folder) for file in stored])
    bounds = [settings.min_depth, settings.max_depth]
    catalogue = Catalogue(name, settings, [], _stored_samples(context, name), {}, set())
    paths = set(present.values())
    for file in stored:
        where = _whole(file.path, folder)
        if file.fingerprint in present:
            if file.depth_bounds == bounds and not context.afresh:
                file.path = _shown(present.pop(file.fingerprint), folder)
                catalogue.files.append(file)
        elif where not in paths and any(files.matches(where, pattern) for pattern in settings.files):
            if file.depth_bounds != bounds:
                raise InputError(
                    f"New depth bounds need {where}, which is gone. Put it back, or restore the bounds."
                )
            catalogue.files.append(file)
            catalogue.gone.add(file.source)
    numbers = {file.sample_set: file.batch for file in stored}
    places = {file.path: file.batch for file in stored}
    for fingerprint, path in present.items():
        reader = glow_source(context.workspace.spark, path) if spark_format(path) else open_source(path)
        header = reader.header()
        file = StoredFile(
            name,
            _shown(path, folder),
            fingerprint,
            reader.format_name,
            bounds,
            digest_of(sorted(header.samples)),
            header.has_alleles,
            header.assembly,
            dict(header.chromosome_lengths),
            warnings=dict.fromkeys(header.warnings, 0),
        )
        used = {other.batch for other in catalogue.files}
        # A changed file takes its old batch's place, whatever samples it has now.
        free = [
            number
            for number in (numbers.get(file.sample_set), places.get(file.path))
            if number and number not in used
        ]
        joined = (other.batch for other in catalogue.files if other.sample_set == file.sample_set)
        file.batch = next(joined, None) or next(iter(free), max([0, *used, *places.values()]) + 1)
        if file.batch not in used:
            catalogue.samples[file.batch] = list(header.samples)
        catalogue.files.append(file)
        catalogue.readers[file.source] = reader
    if not catalogue.files:
        raise InputError(
            f"genotypes.{name}: no file matches {', '.join(settings.files)}. "
            "Check the spelling; paths are relative to the study file."
        )
    return catalogue


def _present(context: Context, name: str, settings: PanelSettings, known: Sequence[str]) -> dict[str, str]:
    """The path of each distinct content that the patterns match."""
    paths: list[str] = []
    for pattern in settings.files:
        found = files.expand(pattern)
        if not found and not any(files.matches(path, pattern) for path in known):
            raise InputError(
                f"genotypes.{name}: no file matches {pattern}. "
                "Check the spelling; paths are relative to the study file."
            )
        paths += found
    present: dict[str, str] = {}
    for path in dict.fromkeys([*paths, *(TABLE_PREFIX + table for table in settings.tables)]):
        if path not in settings.files and path.endswith(SIDE_FILES):
            continue
        fingerprint = context.fingerprint(path)
        if companions := [
            context.fingerprint(other)
            for other in ([] if spark_format(path) else open_source(path).companions())
        ]:
            fingerprint = digest_of(fingerprint, companions)
        if present.setdefault(fingerprint, path) != path:
            context.note(
                f"{os.path.basename(path)} is a copy of {os.path.basename(present[fingerprint])}, and was skipped."
            )
    return present


def _stored_samples(context: Context, name: str) -> dict[int, list[str]]:
    if not context.previous.has("panel_samples"):
        return {}
    rows = context.previous.read("panel_samples", where={"panel": name}).sort_values("position")
    return {int(batch): group["name_in_file"].tolist() for batch, group in rows.groupby("batch")}


def _whole(path: str, folder: str) -> str:
    return path if files.is_uri(path) else os.path.normpath(os.path.join(folder, path))


def _shown(path: str, folder: str) -> str:
    """Relative paths let a study move with its lake. A file far from the study keeps its whole path."""
    relative = path if files.is_uri(path) or path.startswith(TABLE_PREFIX) else os.path.relpath(path, folder)
    return path if relative.startswith("../../") else relative
