"""Other names for clones: the user's alias table, and the synonyms in a Breedbase VCF's header."""

from __future__ import annotations

import re

import pandas as pd

from ceara.formats import headers
from ceara.formats.streams import read_head
from ceara.formats.tables import column_key, read_table
from ceara.genome.limits import MAX_LINE_BYTES

_LISTS = ("aliases", "synonyms", "germplasmSynonyms", "other names")
HEADERS = {
    "alias": ("synonym", *_LISTS, "other name", "old name", "sample", *headers.SAMPLE, "from"),
    "clone": (*headers.CLONE, "uniquename", "preferred name", "new name", "name", "to"),
}


def read_aliases(path: str) -> pd.DataFrame:
    """One row for each pair of alias and clone. ``attrs["notes"]`` is for the caller to report.

    Under a plural header, such as ``synonyms``, a cell is a list separated by ``,``, ``;`` or ``|``.
    """
    table = read_table(path, ["alias", "clone"], synonyms=HEADERS, allow_empty=True)
    listed = column_key(table.find("alias") or "") in map(column_key, _LISTS)
    rows = list(zip(table.names("alias"), table.names("clone"), strict=True))
    whole = [(cell, clone) for cell, clone in rows if cell and clone]
    if len(whole) < len(rows):
        table.notes.append(
            f"{path}: {len(rows) - len(whole):,} row(s) lack an alias or a clone, and say nothing."
        )
    pairs = [
        (name.strip(), clone)
        for cell, clone in whole
        for name in (re.split("[,;|]", cell) if listed else [cell])
    ]
    aliases = pd.DataFrame(
        [pair for pair in dict.fromkeys(pairs) if pair[0]], columns=["alias", "clone"], dtype=object
    )
    aliases.attrs["notes"] = table.notes
    return aliases


def read_header_synonyms(path: str) -> dict[str, tuple[str, ...]]:
    """Each sample's other names, from a VCF's ``##SynonymsOfAccessions=" A=(a1, a2) B=(b1)"``."""
    tag = b"\n##SynonymsOfAccessions="
    if tag not in read_head(path, 1 << 16):  # Breedbase writes it within the first few lines.
        return {}
    line = read_head(path, MAX_LINE_BYTES).partition(tag)[2].partition(b"\n")[0].decode(errors="replace")
    found = {}
    for entry in re.split(r"(?<=\))[ ,]+(?=[^=,]{1,200}=\()", line.strip(' "\r')):
        name, _, others = entry.partition("=(")
        found[name.strip()] = tuple(filter(None, map(str.strip, others.removesuffix(")").split(","))))
    return found
