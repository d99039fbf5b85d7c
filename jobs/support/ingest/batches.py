"""The rules for a panel's batches: which belong together, which wait, and which strand each is on."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from ceara.genome.chromosomes import chromosome_key, sort_chromosomes
from ceara.genome.errors import InputError, some_of
from ceara.jobs.support.ingest.catalogue import Catalogue, StoredFile

_SCAFFOLD_SHARE = 0.05  # Of the variants of the panel's largest chromosome.
_FLIPPED_SHARE = 0.01
_INCOMPATIBLE_SHARE = 0.15  # Unrelated SNPs at one position disagree about half of the time.
_FEWEST_TO_JUDGE = 20


def chromosome_rows(files: Iterable[StoredFile]) -> Counter[str]:
    """Stored rows by ``chromosome_key``."""
    rows: Counter[str] = Counter()
    for file in files:
        for chrom, count in file.rows.items():
            rows[chromosome_key(chrom)] += count
    return rows


def chromosome_lengths(files: Sequence[StoredFile]) -> dict[str, int]:
    """Each chromosome in its first spelling: the length in a header, or else its last position."""
    spelled: dict[str, str] = {}
    lengths: dict[str, int] = {}
    for file in files:
        for chrom, last in file.last.items():
            name = spelled.setdefault(chromosome_key(chrom), chrom)
            lengths[name] = max(lengths.get(name, 0), last, file.lengths.get(chrom, 0))
    return {name: lengths[name] for name in sort_chromosomes(lengths)}


def is_withdrawn(catalogue: Catalogue, number: int) -> bool:
    return not _names_of(catalogue, number).isdisjoint(catalogue.settings.withdrawn_batches)


def _names_of(catalogue: Catalogue, number: int) -> set[str]:
    paths = [file.path for file in catalogue.files if file.batch == number]
    return {str(number), *paths, *map(os.path.basename, paths)}


def require_known_withdrawals(catalogue: Catalogue) -> None:
    batches = {name for number in catalogue.batches for name in _names_of(catalogue, number)}
    samples = {name for number in catalogue.batches for name in catalogue.samples[number]}
    for key, known in (("withdrawn_batches", batches), ("withdrawn_samples", samples)):
        listed = getattr(catalogue.settings, key)
        if unknown := [name for name in listed if name not in known and name.rpartition("#")[0] not in known]:
            raise InputError(
                f"genotypes.{catalogue.name}.{key}: the panel has no {some_of(unknown)}. "
                "The tables `genotype_files` and `panel_samples` list what it has."
            )


def drop_superseded(catalogue: Catalogue) -> list[StoredFile]:
    """A file that is gone stays in the lake, unless later files of the same samples cover its stretches."""
    superseded = []
    for index, file in enumerate(catalogue.files):
        later = [
            f
            for f in catalogue.files[index + 1 :]
            if f.batch == file.batch and f.source not in catalogue.gone
        ]
        if file.source in catalogue.gone and later:
            least = _SCAFFOLD_SHARE * max(file.rows.values(), default=0)
            if all(_covered(file, chrom, later) for chrom, rows in file.rows.items() if rows >= least):
                superseded.append(file)
    catalogue.files = [file for file in catalogue.files if file not in superseded]
    return superseded


def _covered(file: StoredFile, chrom: str, others: Sequence[StoredFile]) -> bool:
    return any(
        other.first[name] <= file.last[chrom] and file.first[chrom] <= other.last[name]
        for other in others
        for name in other.rows
        if chromosome_key(name) == chromosome_key(chrom)
    )


def require_one_assembly(files: Sequence[StoredFile], what: str) -> None:
    """Refuse files whose headers disagree on a chromosome's length, or whose variants lie beyond it."""
    mend = f"Lift one to the other's assembly, or keep them out of the same {what}."
    stated: dict[str, tuple[int, StoredFile]] = {}
    for file in files:
        for chrom, length in file.lengths.items():
            first, other = stated.setdefault(chromosome_key(chrom), (length, file))
            if length != first:
                raise InputError(
                    f"{other.path} and {file.path} are on different assemblies: {chrom} has length {first} in "
                    f"one file and {length} in the other. {mend}"
                )
    named: dict[str, StoredFile] = {}
    for file in files:
        for chrom, last in file.last.items():
            length, other = stated.get(chromosome_key(chrom), (last, file))
            if last > length and chrom not in file.lengths:
                raise InputError(
                    f"{other.path} and {file.path} are on different assemblies: the first gives {chrom} the "
                    f"length {length}, and the second has a variant at {last}. {mend}"
                )
        # A VCF names its reference by a path, which differs between machines.
        if file.assembly and file.format not in ("VCF", "BCF"):
            other = named.setdefault(file.format, file)
            if str(other.assembly).lower() != file.assembly.lower():
                raise InputError(
                    f"{other.path} and {file.path} are on different assemblies: {other.assembly} and "
                    f"{file.assembly}. {mend}"
                )


def require_whole_batches(catalogue: Catalogue, numbers: Sequence[int]) -> None:
    """Refuse batches that cannot be one panel."""
    batches = catalogue.batches
    files = [file for number in numbers for file in batches[number]]
    if len(kinds := {file.has_alleles: file.path for file in files}) > 1:
        raise InputError(
            f"{kinds[False]} has no allele letters, so it cannot be aligned with {kinds[True]}. "
            "Give it a panel of its own, or export it as VCF."
        )
    chromosomes = {number: set(chromosome_rows(batches[number])) for number in numbers}
    for one, other in combinations(numbers, 2):
        if not chromosomes[one].isdisjoint(chromosomes[other]):
            continue
        these, those = set(catalogue.samples[one]), set(catalogue.samples[other])
        if these.isdisjoint(those):
            continue
        holder, lacking = (one, other) if these - those else (other, one)
        absent = sorted(these - those or those - these) or ["that is repeated"]
        raise InputError(
            f"Broken batch in the panel {catalogue.name}: sample {some_of(absent)} is absent from "
            f"{batches[lacking][0].path}, though {batches[holder][0].path} has it, for other chromosomes of the "
            "same samples. Export every chromosome with the same samples."
        )


def lacking_chromosomes(earlier: Sequence[StoredFile], batch: Sequence[StoredFile]) -> list[str]:
    """The chromosomes that the panel has so far and this batch lacks, small scaffolds aside."""
    rows, own = chromosome_rows(earlier), chromosome_rows(batch)
    least = _SCAFFOLD_SHARE * max(rows.values(), default=0)
    return [
        c
        for c in chromosome_lengths(earlier)
        if rows[chromosome_key(c)] >= least and chromosome_key(c) not in own
    ]


def strand_of(found: Mapping[str, int], batch: StoredFile, first: StoredFile) -> str:
    """``same``, ``flipped`` or ``mixed``, from a survey's findings."""
    flipped, matched = found.get("flipped", 0), found.get("flipped", 0) + found.get("same", 0)
    incompatible = found.get("incompatible", 0)
    if incompatible >= _FEWEST_TO_JUDGE and incompatible > _INCOMPATIBLE_SHARE * (matched + incompatible):
        raise InputError(
            f"{first.path} and {batch.path} seem to be on different assemblies: their alleles disagree at "
            f"{incompatible:,} of the {matched + incompatible:,} SNP positions that they share. "
            "Lift one to the other's assembly."
        )
    if flipped <= _FLIPPED_SHARE * matched:
        return "same"
    return "flipped" if flipped >= (1 - _FLIPPED_SHARE) * matched else "mixed"
