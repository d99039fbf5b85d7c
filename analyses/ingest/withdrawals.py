"""Which files and samples the study file withdraws. A name that could mean two things is refused."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from dataclasses import dataclass

from ceara.analyses.ingest.catalogue import Catalogue, StoredFile, by_sample_set, distinct_names
from ceara.conf.sections.genotypes import PanelSettings
from ceara.genome.errors import InputError, some_of

Column = tuple[str, int]  # A sample set, and a place in it.


@dataclass(frozen=True)
class Withdrawals:
    files: set[StoredFile]
    samples: dict[str, list[Column]]  # By the entry of `withdrawn_samples`.


def find_withdrawals(catalogue: Catalogue, settings: PanelSettings) -> Withdrawals:
    withdrawn = set()
    for name in settings.withdrawn_files:
        named = _files_named(catalogue, name)
        _require_one(catalogue, "withdrawn_files", name, named)
        withdrawn.add(named[0])
        others = {named[0].path, *catalogue.copies.get(named[0], ())}
        if len(others) > 1 and len(others) > sum(
            named[0] in _files_named(catalogue, n) for n in {*settings.withdrawn_files}
        ):
            raise InputError(
                f"genotypes.{catalogue.name}.withdrawn_files: {some_of(sorted(others))} have the same content. "
                "List them all to withdraw its calls. A copy is skipped in any case, and need not be listed."
            )
    for name in settings.withdrawn_batches:
        sample_set = _batch_named(catalogue, name)
        withdrawn.update(file for file in catalogue.files if file.sample_set == sample_set)
    columns: dict[str, list[Column]] = defaultdict(list)
    for sample_set, samples in catalogue.samples.items():
        for place, sample in enumerate(samples):
            columns[sample].append((sample_set, place))
    samples_named = {
        name: columns.get(name) or _columns_named(catalogue, name, columns)
        for name in settings.withdrawn_samples
    }
    return Withdrawals(withdrawn, samples_named)


def _files_named(catalogue: Catalogue, name: str) -> list[StoredFile]:
    """The files with this path, or else whose path ends in it. ``@`` and a fingerprint's start may follow."""
    marked = re.fullmatch(r"(.+)@([0-9a-f]{8,})", name)
    path, fingerprint = marked.groups() if marked else (name, "")
    path = path if "://" in path else os.path.normpath(path)
    paths = {
        file: [file.path, *catalogue.copies.get(file, ())]
        for file in catalogue.files
        if file.fingerprint.startswith(fingerprint)
    }

    def fits(own: str) -> bool:
        return own.endswith((f"/{path}", f":{path}")) or (os.path.isabs(path) and path.endswith(f"/{own}"))

    exact = [file for file, own in paths.items() if path in own]
    return exact or [file for file, own in paths.items() if any(map(fits, own))]


def _require_one(catalogue: Catalogue, key: str, name: str, named: list[StoredFile]) -> None:
    if not named:
        raise InputError(
            f"genotypes.{catalogue.name}.{key}: the panel has no {name}. "
            "The tables `genotype_files` and `panel_samples` list what it has."
        )
    if len(named) > 1:
        choices = some_of(_own_name(catalogue, file) for file in named)
        raise InputError(
            f"genotypes.{catalogue.name}.{key}: {name} fits several files. Write one of: {choices}."
        )


def _own_name(catalogue: Catalogue, file: StoredFile) -> str:
    return file.path if len(_files_named(catalogue, file.path)) == 1 else file.full_name


def _one_of_each_batch(files: list[StoredFile]) -> list[StoredFile]:
    return [own[0] for own in by_sample_set(files).values()]


def _batch_named(catalogue: Catalogue, name: str) -> str:
    named = _one_of_each_batch(_files_named(catalogue, name))
    if not named and name.isdecimal():
        firsts = _one_of_each_batch(catalogue.files)
        numbered = {file.batch: file for file in firsts if file.batch} or dict(enumerate(firsts, 1))
        choices = some_of((f"{_own_name(catalogue, numbered[n])} (now {n})" for n in sorted(numbered)), 20)
        raise InputError(
            f"genotypes.{catalogue.name}.withdrawn_batches: the number {name} would mean another batch as "
            f"files come and go. Name one of the batch's files instead: {choices}."
        )
    _require_one(catalogue, "withdrawn_batches", name, named)
    return named[0].sample_set


def _columns_named(catalogue: Catalogue, name: str, columns: dict[str, list[Column]]) -> list[Column]:
    """``file:sample``, or ``sample#2`` where only one batch has that sample."""
    for colon in (place for place, letter in enumerate(name) if letter == ":"):
        if named := _one_of_each_batch(_files_named(catalogue, name[:colon])):
            _require_one(catalogue, "withdrawn_samples", name[:colon], named)
            if found := _columns_in_batch(catalogue, named[0].sample_set, name[colon + 1 :].strip()):
                return found
    sample = name.rpartition("#")[0]
    holders = {sample_set for sample_set, _ in columns.get(sample, ())}
    if len(holders) > 1:
        firsts = _one_of_each_batch([file for file in catalogue.files if file.sample_set in holders])
        choices = some_of((f"{_own_name(catalogue, file)}:{sample}" for file in firsts), 20)
        raise InputError(
            f"genotypes.{catalogue.name}.withdrawn_samples: {name} would mean another sample as files come "
            f"and go. Name the sample with its file instead: {choices}."
        )
    found = _columns_in_batch(catalogue, holders.pop(), name) if holders else []
    if not found:
        _require_one(catalogue, "withdrawn_samples", name, [])
    return found


def _columns_in_batch(catalogue: Catalogue, sample_set: str, name: str) -> list[Column]:
    """Every column with this name; or one of a repeated name's, as ``name#1`` or ``name#2``."""
    samples = catalogue.samples[sample_set]
    places = [place for place, sample in enumerate(samples) if sample == name] or [
        place for place, sample in enumerate(distinct_names(samples)) if name in (sample, f"{sample}#1")
    ]
    return [(sample_set, place) for place in places]
