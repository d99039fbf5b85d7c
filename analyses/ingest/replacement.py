"""Which files replace the calls of files that are gone, and which samples thereby share a column."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from ceara.analyses.ingest.catalogue import StoredFile, distinct_names
from ceara.analyses.ingest.withdrawals import Column
from ceara.genome.chromosomes import chromosome_key

Replacements = Mapping[StoredFile, Sequence[StoredFile]]  # For a file that is gone, those that replace it.


def age_key(file: StoredFile) -> tuple[float, float]:
    """Higher for a file that came later; of those that came together, for the one that stayed longer."""
    return file.arrived, math.inf if file.left is None else file.left


def find_replacements(files: Sequence[StoredFile], samples: Mapping[str, Sequence[str]]) -> Replacements:
    """A file replaces one that is gone if it has samples of that one, is no older, and was there for longer.

    Two files that a run found side by side must also share over half of the smaller one's samples: a few
    checks in each delivery are repeats, and archiving a delivery does not change that.
    """
    deliveries: dict[tuple[str, float, float], list[StoredFile]] = {}
    for file in files:
        deliveries.setdefault((file.sample_set, *age_key(file)), []).append(file)
    names = {sample_set: Counter(samples[sample_set]) for sample_set, *_ in deliveries}
    replacements: dict[StoredFile, list[StoredFile]] = {}
    for (old_set, old_arrived, old_left), old_files in deliveries.items():
        for (new_set, new_arrived, new_left), new_files in deliveries.items():
            if new_arrived < old_arrived or new_left <= old_left:
                continue
            shared = (names[old_set] & names[new_set]).total()
            smaller = min(len(samples[old_set]), len(samples[new_set]))
            if shared and (new_arrived >= old_left or 2 * shared > smaller):
                for file in old_files:
                    replacements.setdefault(file, []).extend(new_files)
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
