"""Which files replace the calls of files that are gone, and which samples thereby share a column."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import permutations

from ceara.analyses.ingest.catalogue import StoredFile, distinct_names
from ceara.analyses.ingest.withdrawals import Column
from ceara.genome.chromosomes import chromosome_key

Replacements = Mapping[StoredFile, Sequence[StoredFile]]  # For a file that is gone, those that replace it.


def age_key(file: StoredFile) -> tuple[float, float]:
    """Higher for a file that came later; of those that came together, for the one that stayed longer."""
    return file.arrived, math.inf if file.first_left is None else file.first_left


def find_replacements(files: Sequence[StoredFile], samples: Mapping[str, Sequence[str]]) -> Replacements:
    """A file replaces an older one that is gone if it has samples of that one, and did not go before it.

    Two files that a run found side by side must also share over half of the smaller one's samples: a few
    checks in each delivery are repeats, and archiving a delivery does not change that. Of the files that came
    and went together, an old file lists those that overlap it, or else the first.
    """
    deliveries: dict[tuple[object, ...], list[StoredFile]] = {}
    for file in files:
        deliveries.setdefault((file.sample_set, file.left, *age_key(file)), []).append(file)
    names = {file.sample_set: Counter(samples[file.sample_set]) for file, *_ in deliveries.values()}
    replacements: dict[StoredFile, list[StoredFile]] = {}
    for old_files, new_files in permutations(deliveries.values(), 2):
        old, new = old_files[0], new_files[0]
        gone_since = age_key(old)[1]
        if old.left is None or age_key(new) <= age_key(old) or (new.left or math.inf) < gone_since:
            continue
        shared = (names[old.sample_set] & names[new.sample_set]).total()
        smaller = min(len(samples[old.sample_set]), len(samples[new.sample_set]))
        if shared and (new.arrived >= gone_since or 2 * shared > smaller):
            by_chromosome: dict[str, list[StoredFile]] = {}
            for file in new_files:
                for chrom in file.last:
                    by_chromosome.setdefault(chromosome_key(chrom), []).append(file)
            for file in old_files:
                near = dict.fromkeys(
                    other for c in file.last for other in by_chromosome.get(chromosome_key(c), ())
                )
                replacements.setdefault(file, []).extend(
                    [other for other in near if overlap(file, other)] or [new]
                )
    return replacements


def overlap(one: StoredFile, other: StoredFile) -> bool:
    """Whether two files cover some of the same stretch of a chromosome."""
    names = {chromosome_key(chrom): chrom for chrom in other.last}
    return any(
        one.first[chrom] <= other.last[name] and other.first[name] <= last
        for chrom, last in one.last.items()
        if (name := names.get(chromosome_key(chrom))) is not None
    )


def is_covered(file: StoredFile, others: Iterable[StoredFile]) -> bool:
    """Whether, on each of the file's chromosomes, one of the others has exactly its variants."""
    theirs = {(chromosome_key(chrom), sites) for other in others for chrom, sites in other.sites.items()}
    return all((chromosome_key(chrom), sites) in theirs for chrom, sites in file.sites.items())


def joined_columns(
    replacements: Replacements, samples: Mapping[str, Sequence[str]], withdrawn: Collection[Column]
) -> list[list[Column]]:
    """The groups of columns, from different batches, that are one sample since one replaces another.

    A column joins only its newest replacement, so two files that are both there stay repeats.
    """
    successors: dict[str, set[StoredFile]] = {}
    for old, newer in replacements.items():
        successors.setdefault(old.sample_set, set()).update(
            file for file in newer if file.sample_set != old.sample_set
        )
    places = {
        sample_set: {
            name: (sample_set, place)
            for place, name in enumerate(distinct_names(names))
            if (sample_set, place) not in withdrawn
        }
        for sample_set, names in samples.items()
    }
    groups: dict[Column, list[Column]] = {}
    for old_set, newer_files in successors.items():
        newest_first = sorted(newer_files, key=lambda file: (age_key(file), file.fingerprint), reverse=True)
        new_sets = list(dict.fromkeys(file.sample_set for file in newest_first))
        for name, column in places[old_set].items():
            other = next((places[new_set][name] for new_set in new_sets if name in places[new_set]), None)
            if other is not None:
                group = list(dict.fromkeys([*groups.get(column, [column]), *groups.get(other, [other])]))
                groups.update(dict.fromkeys(group, group))
    return [group for column, group in groups.items() if column == group[0]]
