"""The chromosomes of a panel's files, and the check that the files are on one assembly."""

from __future__ import annotations

from collections.abc import Sequence

from ceara.analyses.ingest.catalogue import StoredFile
from ceara.genome.chromosomes import chromosome_key, sort_chromosomes
from ceara.genome.errors import InputError


def chromosome_lengths(files: Sequence[StoredFile]) -> dict[str, int]:
    """Each chromosome in its first spelling: the length in a header, or else its last position."""
    spelled: dict[str, str] = {}
    lengths: dict[str, int] = {}
    for file in files:
        for chrom, last in file.last.items():
            name = spelled.setdefault(chromosome_key(chrom), chrom)
            lengths[name] = max(lengths.get(name, 0), last, file.lengths.get(chrom, 0))
    return {name: lengths[name] for name in sort_chromosomes(lengths)}


def require_one_assembly(files: Sequence[StoredFile], what: str) -> None:
    """Refuse files whose headers disagree on a chromosome's length, or whose variants lie beyond it."""
    mend = f"Lift one to the other's assembly, keep them out of the same {what}, or withdraw one."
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
