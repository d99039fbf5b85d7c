"""From a panel's catalogue to what later stages see: its batches, their order and states, and its columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from ceara.analyses.ingest.assemblies import chromosome_lengths, require_one_assembly
from ceara.analyses.ingest.catalogue import (
    Catalogue,
    StoredFile,
    by_sample_set,
    chromosome_rows,
    distinct_names,
)
from ceara.analyses.ingest.replacement import (
    Replacements,
    age_key,
    find_replacements,
    is_covered,
    joined_columns,
    overlap,
)
from ceara.analyses.ingest.waiting import Gap, find_gaps
from ceara.analyses.ingest.withdrawals import Column, Withdrawals, find_withdrawals
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError, some_of
from ceara.store.digests import digest_of
from ceara.store.layout import Batch, Layout, Stack

STATES = ("used", "waiting", "replaced", "withdrawn", "set aside")  # A batch has the first that a file has.


@dataclass
class Arrangement:
    """A panel with the catalogue's rules applied. Batches are known by their sample sets."""

    catalogue: Catalogue
    states: dict[StoredFile, str]
    batches: dict[str, list[StoredFile]]  # In the order of their numbers, each with its leading file first.
    withdrawals: Withdrawals = field(default_factory=lambda: Withdrawals(set(), {}))
    gaps: dict[str, Gap] = field(default_factory=dict)
    replacements: Replacements = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)  # Those in use, in the panel's order.
    replaced_columns: set[Column] = field(default_factory=set)
    stacks: dict[tuple[str, ...], list[list[int]]] = field(default_factory=dict)  # See `Stack`.
    strands: dict[int, str] = field(default_factory=dict)

    def files_in_use(self, sample_set: str | None = None) -> list[StoredFile]:
        batches = self.batches.values() if sample_set is None else [self.batches[sample_set]]
        return [file for files in batches for file in files if self.states[file] == "used"]

    def batch_state(self, sample_set: str) -> str:
        return min((self.states[file] for file in self.batches[sample_set]), key=STATES.index)

    def all_columns(self) -> list[Column]:
        """Every stored column: batch by batch, in the order of the batch's leading file."""
        return [
            (sample_set, place)
            for sample_set, files in self.batches.items()
            for place in files[0].columns or range(len(self.catalogue.samples[sample_set]))
        ]

    def name_in_file(self, column: Column) -> str:
        return self.catalogue.samples[column[0]][column[1]]

    def sample_names(self) -> list[str]:
        """The distinct names of the columns in use."""
        return distinct_names([self.name_in_file(column) for column in self.columns])

    def synonyms(self) -> dict[str, list[str]]:
        """The other names that the files in use give their samples."""
        synonyms: dict[str, list[str]] = {}
        for file in self.files_in_use():
            for name, others in file.synonyms.items():
                synonyms[name] = list(dict.fromkeys([*synonyms.get(name, ()), *others]))
        return synonyms

    def layout(self, version: int) -> Layout:
        files = self.files_in_use()
        batches = {sample_set: self._batch(sample_set) for sample_set in by_sample_set(files)}
        stacks = tuple(
            Stack(tuple(batches[member].number for member in members), tuple(map(tuple, places)))
            for members, places in self.stacks.items()
        )
        content = [batch.content for batch in batches.values()]
        return Layout(
            self.catalogue.name,
            "genotypes",
            version,
            "panel_samples",
            tuple(batches.values()),
            chromosome_lengths(files),
            files[0].has_alleles,
            digest_of(content, self.columns),
            stacks=stacks,
        )

    def _batch(self, sample_set: str) -> Batch:
        files, samples = self.files_in_use(sample_set), self.catalogue.samples[sample_set]
        indices = {file: index for index, file in enumerate(files)}
        replacements = tuple(
            (index, indices[new])
            for old, index in indices.items()
            for new in self.replacements.get(old, ())
            if new in indices and overlap(old, new)
        )
        number = files[0].batch
        batch = Batch(
            number,
            tuple(file.source for file in files),
            len(samples),
            digest_of([file.sites for file in files], replacements) if replacements else _sites_digest(files),
            self.strands.get(number, "same"),
            digest_of(samples, _contents(files), replacements),
            variants=chromosome_rows(files).total(),
            replacements=replacements,
        )
        stacks = {members: places for members, places in self.stacks.items() if sample_set in members}
        if not stacks:
            return batch
        members = dict.fromkeys(member for members in stacks for member in members)
        by_age = sorted(self.files_in_use(), key=lambda file: (age_key(file), file.fingerprint))
        ranks = {file: rank for rank, file in enumerate(by_age)}
        stacked = {place for members, places in stacks.items() for place in places[members.index(sample_set)]}
        only_stacked = all(place in stacked for own_set, place in self.columns if own_set == sample_set)
        around = digest_of(
            list(stacks.items()), _contents(file for file in by_age if file.sample_set in members)
        )
        return replace(
            batch,
            sites_digest=digest_of(batch.sites_digest, sample_set, around, only_stacked),
            content=digest_of(batch.content, around),
            ranks=tuple(ranks[file] for file in files),
            only_stacked=only_stacked,
        )


def _contents(files: Iterable[StoredFile]) -> list[tuple[object, ...]]:
    return [(file.fingerprint, file.depth_bounds, file.rows, file.sites) for file in files]


def _sites_digest(files: Sequence[StoredFile]) -> str:
    sums: Counter[str] = Counter()
    for file in files:
        for chrom, value in file.sites.items():
            sums[chromosome_key(chrom)] += value
    return digest_of(sorted(sums.items()))


def arrange(catalogue: Catalogue, is_read: bool = True) -> Arrangement:
    """Decide what is in use, from the catalogue alone. Until its new files are read, no batch waits."""
    settings = catalogue.settings
    if settings is None:
        return Arrangement(
            catalogue, dict.fromkeys(catalogue.files, "set aside"), by_sample_set(catalogue.files)
        )
    withdrawals = find_withdrawals(catalogue, settings)
    states = {
        file: "withdrawn" if file in withdrawals.files else "set aside" if file.set_aside else "used"
        for file in catalogue.files
    }
    panel = Arrangement(catalogue, states, by_sample_set(catalogue.files), withdrawals)
    if not (files := panel.files_in_use()):
        raise InputError(
            f"genotypes.{catalogue.name}: every file is withdrawn. Keep one, or remove the panel. "
            "withdrawn_files leaves out one file, and withdrawn_batches every file of its samples."
        )
    if is_read:
        with_rows = [file for file in files if file.rows]
        replacements = find_replacements(with_rows, catalogue.samples)
        _require_whole_batches(panel, replacements)
        if settings.wait_for_chromosomes:
            panel.gaps = find_gaps(with_rows, catalogue.samples, replacements)
    for sample_set in (sample_set for sample_set, gap in panel.gaps.items() if gap.waits):
        states.update(dict.fromkeys(panel.files_in_use(sample_set), "waiting"))
    panel.replacements = find_replacements(panel.files_in_use(), catalogue.samples)
    _settle_columns(panel)
    if is_read:
        require_compatible_files(panel, [file for file in files if states[file] in ("used", "waiting")])
    return panel


def _settle_columns(panel: Arrangement) -> None:
    """Give each sample its column, mark the files that no column reads as replaced, and order the batches."""
    catalogue, states = panel.catalogue, panel.states
    for old, newer in panel.replacements.items():
        if old.sites and is_covered(old, (new for new in newer if new.sample_set == old.sample_set)):
            states[old] = "replaced"
    batches = by_sample_set(panel.files_in_use())
    withdrawn = {column for columns in panel.withdrawals.samples.values() for column in columns}
    ages = {sample_set: (max(map(age_key, files)), sample_set) for sample_set, files in batches.items()}
    members_read: dict[tuple[str, ...], tuple[str, ...]] = {}
    for group in joined_columns(panel.replacements, catalogue.samples, withdrawn):
        group.sort(key=lambda column: ages[column[0]], reverse=True)
        panel.replaced_columns.update(group[1:])
        members, places = tuple(sample_set for sample_set, _ in group), dict(group)
        if members not in members_read:
            members_read[members] = _members_to_read([batches[member] for member in members])
        if len(read := members_read[members]) > 1:
            for stacked, member in zip(panel.stacks.setdefault(read, [[] for _ in read]), read, strict=True):
                stacked.append(places[member])

    given_way = Counter(sample_set for sample_set, _ in panel.replaced_columns)

    def comes_late(file: StoredFile) -> tuple[bool, bool]:
        """A correction, and not what it corrects, sets the spelling and the columns."""
        successors = (new for new in panel.replacements.get(file, ()) if new.sample_set == file.sample_set)
        is_corrected = any(overlap(file, new) for new in successors)
        is_outdated = 2 * given_way[file.sample_set] > len(catalogue.samples[file.sample_set])
        return is_outdated, is_corrected or (states[file] != "used" and file.sample_set in batches)

    panel.batches = by_sample_set(sorted(catalogue.files, key=comes_late))
    unused = withdrawn | panel.replaced_columns
    panel.columns = [
        column for column in panel.all_columns() if column[0] in batches and column not in unused
    ]
    if not panel.columns:
        raise InputError(
            f"genotypes.{catalogue.name}: every sample is withdrawn. Keep one, or remove the panel."
        )
    read_sets = {sample_set for sample_set, _ in panel.columns}.union(*panel.stacks)
    for sample_set in batches.keys() - read_sets:
        states.update(
            dict.fromkeys(batches[sample_set], "replaced" if given_way[sample_set] else "withdrawn")
        )


def _members_to_read(batches: Sequence[Sequence[StoredFile]]) -> tuple[str, ...]:
    """Of batches that hold one sample, newest first, the first and those that have variants to add."""
    newest = {
        (chromosome_key(chrom), sites): age_key(file)
        for file in sorted((file for batch in batches for file in batch), key=age_key)
        for chrom, sites in file.sites.items()
    }

    def adds_variants(file: StoredFile) -> bool:
        return any(
            newest[chromosome_key(chrom), sites] == age_key(file) for chrom, sites in file.sites.items()
        )

    adding = (batch for batch in batches[1:] if any(map(adds_variants, batch)))
    return tuple(batch[0].sample_set for batch in (batches[0], *adding))


def require_compatible_files(panel: Arrangement, files: Sequence[StoredFile]) -> None:
    """Refuse files that cannot be aligned with each other."""
    require_one_assembly(files, "panel")
    if len(kinds := {file.has_alleles: file.path for file in files}) > 1:
        raise InputError(
            f"{kinds[False]} has no allele letters, so it cannot be aligned with {kinds[True]}. "
            f"Give it a panel of its own, export it as VCF, or add it to genotypes.{panel.catalogue.name}"
            ".withdrawn_files."
        )


def _require_whole_batches(panel: Arrangement, replacements: Replacements) -> None:
    """Refuse two batches that are other chromosomes of nearly the same samples."""
    samples = panel.catalogue.samples
    batches = by_sample_set(file for file in panel.files_in_use() if file.rows)
    chromosomes = {sample_set: set(chromosome_rows(files)) for sample_set, files in batches.items()}
    related = {
        frozenset((old.sample_set, new.sample_set)) for old, newer in replacements.items() for new in newer
    }
    for one, other in combinations(batches, 2):
        if not chromosomes[one].isdisjoint(chromosomes[other]) or {one, other} in related:
            continue
        these, those = set(samples[one]), set(samples[other])
        if these.isdisjoint(those):
            continue
        holder, lacking = (one, other) if these - those else (other, one)
        absent = sorted(these - those or those - these) or ["that is repeated"]
        raise InputError(
            f"Broken batch in the panel {panel.catalogue.name}: sample {some_of(absent)} is absent from "
            f"{batches[lacking][0].path}, though {batches[holder][0].path} has it, for other chromosomes of the "
            "same samples. Export every chromosome with the same samples."
        )
