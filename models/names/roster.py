"""Joining a study's files by name, before any genotype is looked at."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ceara.models.names.register import Match, Register, clone_of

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
    """``samples`` has panel, sample, clone (or None), population, role, method, candidates."""

    register: Register
    matches: Mapping[str, Mapping[str, Match]]  # By source and name.
    samples: pd.DataFrame
    unused_rows: Sequence[str]  # The sheet's samples that no panel has.

    def clones_in(self, *sources: str) -> dict[str, None]:
        found = (clone_of(*entry) for source in sources for entry in self.matches.get(source, {}).items())
        return dict.fromkeys(found)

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
    found = [
        Match((given_clones.get(clone, clone),), "listed")
        if clone is not None
        else register.match(sample, sources.sample_synonyms.get(sample, ()))
        for sample, clone in listed[["sample", "clone"]].values
    ]
    samples = listed[["sample", "population", "role"]].assign(
        panel=sources.samples["panel"].to_numpy(),
        clone=pd.Series([match.clone for match in found], dtype=object),
        method=[match.method for match in found],
        candidates=pd.Series([match.candidates for match in found], dtype=object),
    )
    used = set(listed["listed_as"])
    return Roster(register, matches, samples, [name for name in sources.sheet["sample"] if name not in used])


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
    matches = register.match_distinct(
        (
            name
            for name in distinct
            if name not in direct and (name not in owners or name in register.aliases)
        ),
        synonyms,
    )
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
    spare = Register((name for name in rows if name not in present), patterns)

    def row_of(sample: str) -> int:
        first, _, number = sample.rpartition("#")
        if sample not in rows and number.isdigit() and first in rows:
            return rows[first]
        return rows.get(sample if sample in rows or not spare.clones else spare.match(sample).clone, -1)

    chosen = sheet.reset_index(drop=True).reindex([row_of(sample) for sample in samples]).astype(object)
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
    return {name: found[0] for name, found in owners.items() if len(found) == 1}
