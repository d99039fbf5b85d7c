"""Samples that PLINK has named FID_IID, with a family before the clone: ``FAM1_CL01``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ceara.models.names.register import Match, Register
from ceara.models.names.spelling import name_in_file

_SHORTEST_NUMBER = 3  # Digits. Shorter numbers count plants within a family.


def match_without_family(register: Register, matches: Mapping[str, Match]) -> dict[str, Match]:
    """Clones for the samples that fit none in ``matches``, by what follows an underscore in their names.

    One name proves nothing, since ``BC1_KOLA`` may be a child of KOLA. So only a clone without a sample is
    joined, by the one name that ends in it, and only if that is the habit of the panel: two or more clones
    are joined so, and either no other is joined at all, or they are half of those that lack a sample.
    """
    joined = {clone for match in matches.values() for clone in match.candidates}
    lacking = register.clones.keys() - joined
    found = {
        sample: clone
        for sample, match in matches.items()
        if lacking and not match.candidates and (clone := _last_part(register, sample)) and clone in lacking
    }
    claims = Counter(clone for _, clone in {(name_in_file(sample), clone) for sample, clone in found.items()})
    lone = {clone for clone, count in claims.items() if count == 1}
    if len(lone) < 2 or 2 * len(lone) < len(lacking if joined else claims):
        return {}
    return {sample: Match((clone,), "sample_name") for sample, clone in found.items() if clone in lone}


def _last_part(register: Register, sample: str) -> str | None:
    """The clone of the longest ending that fits one, since FID and IID may both hold underscores."""
    name = name_in_file(sample)
    parts = name.split("_")
    if parts[0] == "0" or parts[: len(parts) // 2] == parts[len(parts) // 2 :]:
        return None  # Its IID is known, and fits no clone.
    for start in range(1, len(parts)):
        ending = "_".join(parts[start:])
        if (len(ending) >= _SHORTEST_NUMBER or not ending.isdecimal()) and (
            match := register.match(ending)
        ).candidates:
            return match.clone
    return None
