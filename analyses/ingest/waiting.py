"""Which batches lack chromosomes, and which of those wait for them. The order of arrival plays no part."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ceara.analyses.ingest.assemblies import chromosome_lengths
from ceara.analyses.ingest.catalogue import StoredFile, by_sample_set, chromosome_rows
from ceara.analyses.ingest.replacement import Replacements
from ceara.genome.chromosomes import chromosome_key

_SCAFFOLD_SHARE = 0.05  # Of the variants of the panel's largest chromosome.
_SMALL_GAP = 0.2  # Of the panel's variants.


@dataclass(frozen=True)
class Gap:
    """The chromosomes that a batch lacks, and whether it waits for them."""

    chromosomes: list[str]
    waits: bool


def find_gaps(
    files: Sequence[StoredFile], samples: Mapping[str, Sequence[str]], replacements: Replacements
) -> dict[str, Gap]:
    """For each sample set, what it lacks of the chromosomes of the most complete batch, small scaffolds aside.

    A batch does not wait for under a fifth of the variants, if it is one file or most samples lack them too:
    then another batch has something extra, and no more files will come.
    """
    batches = by_sample_set(files)
    rows: Counter[str] = Counter()
    for own_files in batches.values():
        rows |= chromosome_rows(own_files)
    least = _SCAFFOLD_SHARE * max(rows.values(), default=0)
    large = {chrom for chrom, count in rows.items() if count >= least}
    own = {sample_set: large & chromosome_rows(batch).keys() for sample_set, batch in batches.items()}
    has = {sample_set: set(chromosomes) for sample_set, chromosomes in own.items()}
    # A correction of one chromosome is completed by the batch that it corrects, and the other way round.
    for pair in {(old.sample_set, new.sample_set) for old, newer in replacements.items() for new in newer}:
        for one, other in (pair, pair[::-1]):
            if set(samples[one]) <= set(samples[other]):
                has[one] |= own[other]
    complete = max((has[sample_set] for sample_set in sorted(has)), key=len, default=set())
    holders: Counter[str] = Counter()
    for sample_set, chromosomes in has.items():
        holders.update(dict.fromkeys(chromosomes, len(samples[sample_set])))
    sample_count = sum(len(samples[sample_set]) for sample_set in has)
    spellings = list(chromosome_lengths(files))
    gaps = {}
    for sample_set, chromosomes in has.items():
        if lacking := complete - chromosomes:
            is_small = sum(rows[chrom] for chrom in lacking) < _SMALL_GAP * sum(rows[c] for c in complete)
            is_extra = all(2 * holders[chrom] < sample_count for chrom in lacking)
            is_whole = is_small and (is_extra or len(batches[sample_set]) == 1)
            gaps[sample_set] = Gap(
                [name for name in spellings if chromosome_key(name) in lacking], not is_whole
            )
    return gaps
