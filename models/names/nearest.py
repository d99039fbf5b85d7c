"""Suggestions for names that did not join. They are only ever shown, never used."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from ceara.models.names.spelling import Stems, bare_key

_ALL_PAIRS = 200_000
_NEIGHBOURS = 2
_LEAST_SIMILARITY = 0.25
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")  # Spreadsheets and typists drop them.
_ORDERS: tuple[Callable[[str], str], ...] = (
    lambda key: key,
    lambda key: key[::-1],
    lambda key: re.sub(r"\D", "", key),  # I000070 beside IITA-TMS-IBA000070.
)


def nearest_names(
    names: Sequence[str], candidates: Sequence[str], stems: Stems, most: int = 3
) -> list[list[tuple[float, str]]]:
    """For each name, its most similar candidates as (similarity, name), best first.

    Similarity is Dice's 2 |A & B| / (|A| + |B|) on the sets of letter triples, without case, punctuation,
    leading zeros or a laboratory's parts. Long lists are not compared pair by pair: a name meets its
    neighbours when the candidates are sorted by their start, by their end and by their digits.
    """
    if not names or not candidates:
        return [[] for _ in names]
    keys = [_key(candidate, stems) for candidate in candidates]
    triples = [_triples(key) for key in keys]
    exhaustive = len(names) * len(keys) <= _ALL_PAIRS
    orders = (
        [] if exhaustive else [(by, sorted((by(key), i) for i, key in enumerate(keys))) for by in _ORDERS]
    )

    def worth_comparing(key: str) -> Iterable[int]:
        near: set[int] = set()
        for by, ordered in orders:
            place = bisect_left(ordered, (by(key), 0))
            near.update(i for _, i in ordered[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS])
        return range(len(keys)) if exhaustive else near

    found = []
    for name in names:
        key = _key(name, stems)
        own = _triples(key)
        scored = sorted(
            (-2 * len(own & triples[i]) / (len(own) + len(triples[i])), candidates[i])
            for i in worth_comparing(key)
            if candidates[i] != name
        )
        found.append([(-score, other) for score, other in scored[:most] if -score >= _LEAST_SIMILARITY])
    return found


def similar_names(clones: Iterable[str]) -> list[tuple[str, str]]:
    """Each clone that differs from an earlier one only in punctuation or case, with that one."""
    first: dict[str, str] = {}
    pairs = ((clone, first.setdefault(bare_key(clone) or clone, clone)) for clone in clones)
    return [(clone, other) for clone, other in pairs if clone != other]


def _key(name: str, stems: Stems) -> str:
    return bare_key(_LEADING_ZEROS.sub("", stems.shortest(name)))


def _triples(key: str) -> set[str]:
    padded = f"  {key} "
    return {padded[i : i + 3] for i in range(len(padded) - 2)}
