"""A table that gives markers their positions, for genotype files that only name them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from ceara.formats import files, headers
from ceara.formats.genotypes import grid
from ceara.formats.genotypes.source import RecordError
from ceara.formats.genotypes.table_headings import role_of
from ceara.formats.streams import read_head
from ceara.formats.tables import read_table
from ceara.genome.errors import InputError

Place = tuple[str, int]
_LARGEST_FOUND = 32 << 20
_WIDEST_FOUND = 60
_HEADERLESS = {
    3: ["marker", "chrom", "pos"],
    4: ["chrom", "marker", "cm", "pos"],
    6: ["chrom", "marker", "cm", "pos", "allele 1", "allele 2"],
}
_SYNONYMS = {"marker": (*headers.MARKER, "name", "id"), "chrom": headers.CHROMOSOME, "pos": headers.POSITION}


class MarkerMap:
    """Each marker's chromosome and position, from named columns or a PLINK or Flapjack map."""

    def __init__(self, path: str) -> None:
        self.path = path
        table = read_table(path, ("chrom", "pos"), synonyms=_SYNONYMS, headerless=_HEADERLESS)
        if "marker" not in table and table.headers[0]:
            table.require(["marker"])
        names = table.text("marker" if "marker" in table else 0)  # R writes row names without a heading.
        self._places: dict[str, Place | None] = {}
        for row, (name, chrom, pos) in enumerate(
            zip(names, table.text("chrom"), table.text("pos"), strict=True)
        ):
            try:
                place = grid.place(chrom, pos, row)
            except RecordError as error:
                raise table.error(row, "pos", error.problem) from None
            # A marker with two places has none.
            self._places[name] = place if self._places.get(name, place) == place else None
        self._respelled: dict[str, str] | None = None

    def _listed_as(self, name: str) -> str | None:
        if name in self._places:
            return name
        if self._respelled is None:
            self._respelled = {_as_r_heading(listed): listed for listed in self._places}
        return self._respelled.get(_as_r_heading(name))

    def __contains__(self, name: str) -> bool:
        return bool(name) and self._listed_as(name) is not None

    def place(self, name: str) -> Place | None:
        return self._places.get(self._listed_as(name) or "") if name else None

    def share(self, names: Sequence[str]) -> float:
        """The share of some names that the map lists."""
        return sum(name in self for name in names) / max(len(names), 1)


def _as_r_heading(name: str) -> str:
    """R's read.table turns AX-1 into AX.1, and 12 into X12."""
    return re.sub(r"\W", ".", "X" + name if name[:1].isdigit() else name).casefold()


def maps_beside(path: str, *name_lists: Sequence[str]) -> list[MarkerMap]:
    """The small tables in a file's folder that place the markers in one of ``name_lists``."""
    folder, own_name = os.path.split(path)
    found = []
    for other in files.expand(os.path.join(folder or ".", "*")):
        with suppress(InputError):  # Most of a folder's files are not maps.
            if os.path.basename(other) != own_name and _looks_like_map(other):
                marker_map = MarkerMap(other)
                if any(
                    marker_map.share(names) > 0.5 and any(map(marker_map.place, names))
                    for names in name_lists
                ):
                    found.append(marker_map)
    return found


def _looks_like_map(path: str) -> bool:
    """A quick test of the first lines, which spares reading every file in the folder."""
    if files.stamp(path).size > _LARGEST_FOUND:
        return False
    head = read_head(path, 1 << 14).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    if head.startswith(b"##fileformat"):
        return False
    lines = [line for line in head.splitlines()[:40] if not grid.is_blank(line) and not grid.is_comment(line)]
    rows = [grid.split_fields(line, grid.separator_of(line)) for line in lines]
    if any(len(row) > _WIDEST_FOUND for row in rows):
        return False
    return any({"chrom", "pos"} <= set(map(role_of, row)) for row in rows) or any(
        len(row) in _HEADERLESS and row[_HEADERLESS[len(row)].index("pos")].isdigit() for row in rows[:2]
    )
