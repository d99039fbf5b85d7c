"""The chromosomes behind the accessions by which public archives name an assembly's sequences."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from ceara.genome.chromosomes import chromosome_key

# The name must end its phrase: "chromosome 1 unlocalized genomic scaffold" is not chromosome 1.
_IN_TITLE = re.compile(
    r"\b(?:chromosome|linkage[ -]group)(?:: | |=)([\w.]+)(?=\s*(?:[,\]]|$)| (?:complete|whole|sequence))"
    r"|\bOriSeqID=(\S+)",
    re.IGNORECASE,
)
_ORGANELLES = {"chloroplast": "Pt", "plastid": "Pt", "mitochondrion": "Mt"}
_LINKAGE_GROUP = re.compile(r"lg[_.-]?(\d+)")


def names_in_title(title: str) -> list[str]:
    """The other names in a FASTA header, given without its ``>``: ``1`` from ``NC_035161.2 ... chromosome 1,``."""
    name, *rest = title.split(maxsplit=1)
    about = "".join(rest).strip()
    found = [one or other for one, other in _IN_TITLE.findall(about)]
    found += [short for word, short in _ORGANELLES.items() if f"{word}, complete" in about]
    return found + (name.split("|")[1:] if "|" in name else [])


def names_in_attributes(attributes: Mapping[str, str]) -> list[str]:
    """The other names on the GFF3 line that describes a whole sequence, in NCBI's or Ensembl's style."""
    genome = attributes.get("genome", "chromosome")
    found = attributes.get("Alias", "").split(",") + [_ORGANELLES.get(genome, "")]
    if genome == "chromosome":  # A scaffold that is not yet placed in its chromosome names it too.
        found += [attributes.get(key, "") for key in ("chromosome", "linkage-group")]
    return list(filter(None, found))


def other_spellings(names: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From the ``chromosome_key`` of each other name to its sequence, given pairs of sequence and other name.

    ``LG1`` also stands for 1. A name that two sequences claim stands for neither.
    """
    pairs = {(chromosome_key(name), sequence) for sequence, name in names}
    numbered = ((_LINKAGE_GROUP.fullmatch(key), sequence) for key, sequence in pairs)
    pairs |= {(chromosome_key(group[1]), sequence) for group, sequence in numbered if group}
    claims = Counter(key for key, _ in pairs)
    return {key: sequence for key, sequence in pairs if claims[key] == 1}
