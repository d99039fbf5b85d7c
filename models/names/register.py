"""The register of clones: every known name, and the one clone that a new name can stand for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ceara.genome.errors import InputError
from ceara.models.names.spelling import Stems, bare_key, compact_key, punctuation_key


class Match(NamedTuple):
    """The clones that fit a name equally well. Only a lone one is ever used."""

    candidates: tuple[str, ...] = ()
    method: str = "own_name"

    @property
    def clone(self) -> str | None:
        return self.candidates[0] if len(self.candidates) == 1 else None


_NO_MATCH = Match()


class Register:
    """Clones and their other names. A name is tried whole, then without each laboratory's part.

    At each try the closest rule that fits decides: the user's alias, the clone's own name, a synonym, other
    punctuation or case, separators left out. If that rule fits two clones, no looser one is tried.
    """

    def __init__(self, clones: Iterable[str] = (), patterns: Sequence[str] = ()) -> None:
        self.clones: dict[str, None] = {}
        self.aliases: dict[str, tuple[str, ...]] = {}
        self.synonyms: dict[str, tuple[str, ...]] = {}
        self.stems = Stems(patterns)
        self._alike: dict[str, list[tuple[str, str]]] = {}  # Each known name and its clone, by bare key.
        self._unindexed: list[tuple[str, str]] = []  # Most studies never need the loose keys.
        for clone in clones:
            self.add(clone)

    def add(self, clone: str) -> None:
        if clone not in self.clones:
            self.clones[clone] = None
            self._unindexed.append((clone, clone))

    def add_synonym(self, name: str, clone: str) -> None:
        _include(self.synonyms, name, clone)
        self._unindexed.append((name, clone))

    def add_aliases(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Pairs of alias and clone. An alias of an alias leads to the last clone of the chain."""
        direct: dict[str, tuple[str, ...]] = {}
        for alias, clone in pairs:
            _include(direct, alias, clone)
        for alias in direct:
            for clone in _chain_ends(direct, alias):
                self.add(clone)
                if clone != alias or len(direct[alias]) > 1:
                    _include(self.aliases, alias, clone)
                    self._unindexed.append((alias, clone))

    def match(self, name: str, synonyms: Sequence[str] = ()) -> Match:
        """The clone for a name. ``synonyms`` are the name's own, and are tried if it fits nothing."""
        for cut, stem in enumerate(self.stems.of(name)):
            whole = self._match_whole(stem)
            if whole.candidates:
                return Match(whole.candidates, "sample_name") if cut else whole
        through = [clone for synonym in synonyms for clone in self._match_whole(synonym).candidates]
        return Match(tuple(dict.fromkeys(through)), "synonym") if through else _NO_MATCH

    def match_distinct(
        self, names: Iterable[str], synonyms: Mapping[str, Sequence[str]] | None = None
    ) -> dict[str, Match]:
        """As ``match``, for one file's names. What the file keeps apart only an alias may join.

        A name that would land on another's clone gets ``own_name``, and has that clone as its candidate.
        """
        matches = {name: self.match(name, (synonyms or {}).get(name, ())) for name in names}
        claims = Counter(match.clone for match in matches.values() if match.method != "alias")
        for name, match in matches.items():
            if match.clone is None or (match.method not in ("exact", "alias") and claims[match.clone] > 1):
                matches[name] = Match(match.candidates)
        return matches

    def _match_whole(self, name: str) -> Match:
        if name in self.aliases:
            return Match(self.aliases[name], "alias")
        if name in self.clones:
            return Match((name,), "exact")
        if name in self.synonyms:
            return Match(self.synonyms[name], "synonym")
        for known, clone in self._unindexed:
            self._alike.setdefault(bare_key(known), []).append((known, clone))
        self._unindexed.clear()
        alike = self._alike.get(bare, ()) if self._alike and (bare := bare_key(name)) else ()
        for key in (punctuation_key, compact_key) if alike else ():
            if fitting := [clone for known, clone in alike if key(known) == key(name)]:
                return Match(tuple(dict.fromkeys(fitting)), "spelling")
        return _NO_MATCH


def clone_of(name: str, match: Match) -> str:
    """The clone that a result of ``match_distinct`` gives."""
    return name if match.method == "own_name" else match.candidates[0]


def _include(index: dict[str, tuple[str, ...]], key: str, clone: str) -> None:
    if clone not in index.get(key, ()):
        index[key] = (*index.get(key, ()), clone)


def _chain_ends(direct: Mapping[str, tuple[str, ...]], alias: str) -> list[str]:
    ends, waiting, seen = [], list(direct[alias]), set(direct[alias])
    while waiting:
        name = waiting.pop(0)
        if name in direct.get(name, (name,)):
            ends.append(name)
        else:
            waiting.extend(onward for onward in direct[name] if onward not in seen)
            seen.update(direct[name])
    if not ends:
        raise InputError(
            f"The aliases go round in a circle: {alias!r} stands for {direct[alias][0]!r}, which leads back. "
            "Keep the rows that lead to the name that you want."
        )
    return ends
