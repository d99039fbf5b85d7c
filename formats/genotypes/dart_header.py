"""The top of a DArTseq or DArTag report: its sample names, and which column says what about a marker."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ceara.formats.genotypes import grid
from ceara.genome.errors import InputError

_DARTAG_IDS = ("markerid", "markername")
_ONLY_IN_DART = (
    r"cluster(temp|consensus|size)\w*|(allele|trimmed)sequence\w*|oneratio\w*|(ratio)?avgcount\w+|repavg"
)
_ABOUT_MARKER = re.compile(
    rf"alleleid|cloneid|{_ONLY_IN_DART}|snp|snpposition|variant|callrate|freq(hom|het)\w+|pic(ref|snp)?"
    r"|avg(pic|readdepth)|reproducibility|rdepth|totalpicrep\w+"
    r"|(chrom|chrompos\w*|snp_chrompos|alncnt|alnevalue|strand)(_.*)?"
)
_ID_COLUMN = re.compile(rb'(^|[,;\t]) *"?(allele_?id|cloneid|marker[_ ]?(id|name))"? *[,;\t]', re.IGNORECASE)
_SNP_POSITION = ("snp_chrompos", "chrompossnp")
_TAG_POSITION = ("chrompos", "chrompostag")
_TARGET_ID = re.compile(r"\d{6,}")


def _key(name: str) -> str:
    return re.sub(r"^(allele|marker)[_ ]", r"\1", name.lower())


def _is_dartag(keys: list[str]) -> bool:
    return "alleleid" not in keys and any(key in _DARTAG_IDS for key in keys)


def header_index(lines: list[bytes]) -> int | None:
    """Which line is the header of a DArT report, if any."""
    for index, line in enumerate(lines):
        if _ID_COLUMN.search(line[:1000]):
            keys = [_key(name) for name in grid.split_fields(line[:4096], grid.separator_of(line[:4096]))]
            known = sum(bool(_ABOUT_MARKER.fullmatch(key)) for key in keys) > 1
            if _is_dartag(keys) and "cloneid" not in keys:  # Any table may have a column of marker names.
                starred = any(above.lstrip(b'" ').startswith(b"*") for above in lines[:index])
                known &= starred or any(re.fullmatch(_ONLY_IN_DART, key) for key in keys)
            if known:
                return index
    return None


def find_layout(path: str, lines: list[bytes]) -> grid.Layout:
    """The header's columns. Where DArTag heads the samples by its own numbers, their names are above them."""
    if (index := header_index(lines)) is None:
        raise InputError(f"{path} has no DArT header. A row must start with AlleleID or MarkerID.")
    separator = grid.separator_of(lines[index][:4096])
    names = grid.split_fields(lines[index], separator)
    keys = [_key(name) for name in names[:200]]
    leading = max((at for at, key in enumerate(keys) if _ABOUT_MARKER.fullmatch(key)), default=0) + 1
    # The rows about the samples have a star over each other column.
    above = (grid.split_fields(line, separator) for line in lines[:index])
    if starred := [fields for fields in above if fields[0] == "*" and set(fields) - {"*", ""}]:
        leading = next(at for at, field in enumerate(starred[0]) if field != "*")
        numbers = [name for name in names[leading:] if name]
        if _is_dartag(keys) and all(_TARGET_ID.fullmatch(grid.whole_number(name)) for name in numbers):
            names = names[:leading] + starred[-1][leading:]
    return grid.Layout.of(path, lines[: index + 1], separator, names, leading)


@dataclass(frozen=True)
class Columns:
    """Where the leading fields are, for the report's first assembly."""

    marker: int
    snp: int | None
    place: tuple[int, int] | None  # Chromosome and position. Without them, the markers' names hold both.
    strand: int | None
    alignments: int | None
    at_tag: bool  # The position is that of the sequenced tag, not of the SNP in it.
    is_dartag: bool
    assemblies: tuple[str, ...]

    @property
    def holds_doses(self) -> bool:
        """DArTag's allele dose report names no alleles, and counts copies of the reference one."""
        return self.is_dartag and self.snp is None


def find_columns(path: str, layout: grid.Layout) -> Columns:
    """Raises InputError for a report without genotypes or positions."""
    keys, where = [_key(name) for name in layout.leading], f"{path}, line {len(layout.above)}"

    def find(*names: str) -> int | None:
        return next((keys.index(name) for name in names if name in keys), None)

    if (marker := find("alleleid", *_DARTAG_IDS)) is None:
        raise InputError(
            f"{where}: there is no AlleleID column. A SilicoDArT report has no genotypes; give the SNP report."
        )
    chroms = [at for at, key in enumerate(keys) if key == "chrom" or key.startswith("chrom_")]
    suffix = keys[chroms[0]].removeprefix("chrom") if chroms else ""
    exact = find(*(stem + suffix for stem in _SNP_POSITION))
    pos = find(*(stem + suffix for stem in _TAG_POSITION)) if exact is None else exact
    place, is_dartag = (chroms[0], pos) if chroms and pos is not None else None, _is_dartag(keys)
    if place is None and not is_dartag:
        raise InputError(
            f"{where}: the markers have no positions. Ask DArT for a report aligned to a genome, "
            "with the columns Chrom_<assembly> and ChromPosSnp_<assembly>."
        )
    return Columns(
        marker,
        find("snp", "variant"),
        place,
        strand=find(f"strand{suffix}", "strand"),
        alignments=find(f"alncnt{suffix}", "alncnt"),
        at_tag=exact is None and not is_dartag,
        is_dartag=is_dartag,
        assemblies=tuple(layout.leading[at][len("chrom_") :] for at in chroms),
    )
