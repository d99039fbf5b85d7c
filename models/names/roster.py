"""Joining a study's files by name, before any genotype is looked at."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ceara.models.names.families import match_without_family
from ceara.models.names.register import Match, Register, clone_of
from ceara.models.names.spelling import compact_key, name_in_file, punctuation_key

Synonyms = Mapping[str, Sequence[str]]
RECORDS = ("plots", "clone_values")  # The sources that genotypes are there to be joined with.


@dataclass(frozen=True)
class Sources:
    """The names in a study's files."""

    samples: pd.DataFrame  # panel, sample
    sheet: pd.DataFrame  # sample, clone, population, role
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # By source, most trusted first.
    aliases: Sequence[tuple[str, str]] = ()
    plot_synonyms: Synonyms = field(default_factory=dict)
    sample_synonyms: Synonyms = field(default_factory=dict)
    patterns: Sequence[str] = ()


@dataclass(frozen=True)
class Roster:
    """``samples`` has panel, sample, clone (or None), population, role, method, candidates, and ``stem``:
    for a sample that fits no table's clone, its name without the laboratory's part, in one spelling.
    """

    register: Register
    matches: Mapping[str, Mapping[str, Match]]  # By source and name.
    samples: pd.DataFrame
    unused_rows: Sequence[str]  # The sheet's samples that no panel has.
    by_family: Sequence[str]  # The samples that were joined without a leading family name.

    def clones_in(self, *sources: str) -> dict[str, None]:
        clones = (clone_of(*entry) for source in sources for entry in self.matches.get(source, {}).items())
        return dict.fromkeys(clones)

    def names(self) -> pd.DataFrame:
        """source, name, clone and method, for every name but the samples'."""
        rows = [
            (source, name, clone_of(name, match), match.method)
            for source, matches in self.matches.items()
            for name, match in matches.items()
        ]
        others = (
            ("aliases", "alias", self.register.aliases),
            ("synonyms", "synonym", self.register.synonyms),
        )
        for source, method, index in others:
            rows += [(source, name, clone, method) for name, clones in index.items() for clone in clones]
        return pd.DataFrame(rows, columns=["source", "name", "clone", "method"], dtype=object)


def build_roster(sources: Sources) -> Roster:
    """Give every name its clone. A clone is spelled as the first of these has it: the alias table's clones,
    the samples file, the plots, the clone values, the pedigree.
    """
    register = Register(patterns=sources.patterns)
    register.add_aliases(sources.aliases)
    listed = rows_for(sources.sheet, list(sources.samples["sample"]), sources.patterns)
    given = listed[listed["clone"].notna() & (listed["role"] != "exclude")]
    given_clones = _enrol(register, register.match_distinct(given["clone"].unique()))
    by_sample = {sample: given_clones[clone] for sample, clone in given[["sample", "clone"]].values}
    matches = {}
    for source, names in sources.names.items():
        synonyms = sources.plot_synonyms if source == "plots" else {}
        matches[source] = match_file(register, names, by_sample, synonyms)
        clones = _enrol(register, matches[source])
        for name, clone in clones.items():
            if name != clone and matches[source][name].method in ("spelling", "synonym"):
                register.add_synonym(name, clone)
            for synonym in synonyms.get(name, ()):
                register.add_synonym(synonym, clone)
    sample_matches = [
        Match((given_clones.get(clone, clone),), "listed")
        if clone is not None
        else register.match(sample, _synonyms_of(sample, register, sources.sample_synonyms))
        for sample, clone in listed[["sample", "clone"]].values
    ]
    stems = [
        None if match.candidates else register.stems.shortest(sample)
        for sample, match in zip(listed["sample"], sample_matches, strict=True)
    ]
    by_family: list[str] = []
    for rows in sources.samples.groupby("panel", sort=False).indices.values():
        in_panel = dict(zip(listed["sample"].to_numpy()[rows], rows, strict=True))
        panel_matches = {sample: sample_matches[row] for sample, row in in_panel.items()}
        for sample, match in match_without_family(register, panel_matches).items():
            panel_matches[sample], stems[in_panel[sample]] = match, None
            by_family.append(sample)
        for sample, match in (panel_matches | _repeated_names(panel_matches)).items():
            sample_matches[in_panel[sample]] = match
    samples = listed[["sample", "population", "role"]].assign(
        stem=pd.Series(_spelled_alike(stems, set(sources.sheet["sample"])), dtype=object),
        panel=sources.samples["panel"].to_numpy(),
        clone=pd.Series([match.clone for match in sample_matches], dtype=object),
        method=[match.method for match in sample_matches],
        candidates=pd.Series([match.candidates for match in sample_matches], dtype=object),
    )
    used = set(listed["listed_as"])
    unused = [name for name in sources.sheet["sample"] if name not in used]
    return Roster(register, matches, samples, unused, by_family)


def _synonyms_of(sample: str, register: Register, synonyms: Synonyms) -> Sequence[str]:
    """A VCF's header lists synonyms under the accession's name, without the ``|id`` or ``#2`` of its sample."""
    stems = register.stems.of(sample) if synonyms else ()
    return next((synonyms[stem] for stem in stems if stem in synonyms), ())


def _spelled_alike(stems: Sequence[str | None], listed: Collection[str]) -> list[str | None]:
    """Each stem as the first by name of those that differ from it only in case and punctuation.

    Spellings that the samples file has ``listed`` side by side stay apart.
    """
    keys = {stem: compact_key(punctuation_key(stem)) for stem in set(stems) if stem}
    rows = Counter(key for stem, key in keys.items() if stem in listed)
    keys = {stem: key for stem, key in keys.items() if rows[key] < 2}
    first = {keys[stem]: stem for stem in sorted(keys, reverse=True)}
    return [first[keys[stem]] if stem and stem in keys else stem for stem in stems]


def _repeated_names(matches: Mapping[str, Match]) -> dict[str, Match]:
    """``X`` and ``X#2`` as samples of the clone X, where no table names it."""
    repeats: dict[str, Match] = {}
    for sample, match in matches.items():
        first = name_in_file(sample)
        if first != sample and first in matches and not (match.candidates or matches[first].candidates):
            repeats[sample], repeats[first] = Match((first,), "sample_name"), Match((first,), "exact")
    return repeats


def match_file(
    register: Register, names: Iterable[str], by_sample: Mapping[str, str], synonyms: Synonyms | None = None
) -> dict[str, Match]:
    """The clones for one file's names, which may be those of DNA samples throughout.

    That is decided for the file as a whole, since a mislabelled sample may bear another clone's name.
    """
    distinct = dict.fromkeys(names)
    renamed = {sample: clone for sample, clone in by_sample.items() if sample != clone}
    as_samples = sum(sample in distinct for sample in renamed)
    as_clones = sum(clone in distinct for clone in renamed.values())
    direct = {name: Match((renamed[name],), "listed") for name in distinct if name in renamed}
    direct = direct if as_samples > as_clones else {}
    owners = _synonym_owners(distinct, synonyms or {})
    rest = [
        name for name in distinct if name not in direct and (name not in owners or name in register.aliases)
    ]
    matches = register.match_distinct(rest, synonyms)
    matches.update(direct)
    for name, owner in owners.items():
        matches.setdefault(name, Match((clone_of(owner, matches[owner]),), "synonym"))
    return {name: matches[name] for name in distinct}


def rows_for(sheet: pd.DataFrame, samples: Sequence[str], patterns: Sequence[str] = ()) -> pd.DataFrame:
    """The sheet's row for each sample (None throughout if it has none), with the row's name in ``listed_as``.

    A row that is some sample's exact name serves that sample and its repeats (``#2``). Any other row serves
    the samples that it alone fits: ``TMS-30`` serves ``TMS.30:250249804``.
    """
    rows = {name: row for row, name in enumerate(sheet["sample"])}
    present = set(samples)
    other_rows = Register((name for name in rows if name not in present), patterns)

    def row_name(sample: str) -> Match:
        exact = [name for name in (sample, name_in_file(sample)) if name in rows]
        return (
            Match((exact[0],), "exact")
            if exact
            else other_rows.match(sample)
            if other_rows.clones
            else Match()
        )

    matches = {sample: row_name(sample) for sample in samples}
    matches |= match_without_family(other_rows, matches)
    numbers = [rows.get(matches[sample].clone, -1) for sample in samples]
    chosen = sheet.reset_index(drop=True).reindex(numbers).astype(object)
    chosen = chosen.where(chosen.notna(), None).reset_index(drop=True)
    return chosen.assign(listed_as=chosen["sample"], sample=pd.Series(samples, dtype=object))


def _enrol(register: Register, matches: Mapping[str, Match]) -> dict[str, str]:
    clones = {name: clone_of(name, match) for name, match in matches.items()}
    for clone in clones.values():
        register.add(clone)
    return clones


def _synonym_owners(names: Mapping[str, None], synonyms: Synonyms) -> dict[str, str]:
    """Names in other plot files that Breedbase lists for one accession, and that are none themselves."""
    owners: dict[str, list[str]] = {}
    for owner, others in synonyms.items():
        for other in others:
            if other in names and other not in synonyms:
                owners.setdefault(other, []).append(owner)
    return {name: claimants[0] for name, claimants in owners.items() if len(claimants) == 1}
