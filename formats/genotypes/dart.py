"""DArT's SNP reports, with one row or two rows for each marker."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ceara.formats.genotypes import grid
from ceara.formats.genotypes.source import Header, ReadOptions, RecordError, Tally
from ceara.formats.streams import Split
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError
from ceara.genome.records import make_records

_SUBSTITUTION = re.compile(r"(?<!\d)(\d{1,6}):([ACGT])>([ACGT])")
_ABOUT_MARKER = re.compile(
    r"allele_?id|cloneid|cluster(temp|consensus|size)\w*|(allele|trimmed)sequence\w*|snp|snpposition|callrate"
    r"|oneratio\w*|freq(hom|het)\w+|pic(ref|snp)?|avg(pic|count\w+|readdepth)|repavg|reproducibility|rdepth"
    r"|totalpicrep\w+|(chrom|chrompos\w*|snp_chrompos|alncnt|alnevalue|strand)(_.*)?"
)
_SNP_POSITION = ("snp_chrompos", "chrompossnp")
_TAG_POSITION = ("chrompos", "chrompostag")
_ONE_ROW = {"0": 0, "1": 2, "2": 1}
_PLUS, _MINUS = ("PLUS", "+", "1", "FORWARD"), ("MINUS", "-", "-1", "REVERSE")
_MOST_UNPAIRED = 100_000


def header_index(lines: list[bytes]) -> int | None:
    """Which line is the header of a DArT report, if any."""
    for index, line in enumerate(lines):
        if re.search(rb'(^|[,;\t]) *"?(allele_?id|cloneid)"? *[,;\t]', line[:1000], re.IGNORECASE):
            names = grid.split_fields(line[:4096].lower(), grid.separator_of(line[:4096]))
            if sum(bool(_ABOUT_MARKER.fullmatch(name)) for name in names) > 1:
                return index
    return None


def _one_row_call(cell: str) -> int:
    if cell.upper() in grid.MISSING:
        return -1
    if (cell := grid.whole_number(cell)) not in _ONE_ROW:
        raise ValueError("is not a call of a one-row report (0, 1, 2 or -). Give DArT's SNP report.")
    return _ONE_ROW[cell]


def _presence(cell: str) -> int:
    if cell.upper() in grid.MISSING:
        return -1
    if (cell := grid.whole_number(cell)) not in ("0", "1"):
        raise ValueError(
            "is not a score of a two-row report (0, 1 or -). "
            "If the file holds read counts, give the SNP report or the VCF that came with it."
        )
    return int(cell)


@dataclass(frozen=True)
class _Columns:
    """Where the leading fields are, for the report's first assembly."""

    allele_id: int
    snp: int | None
    chrom: int
    pos: int
    strand: int | None
    at_tag: bool  # The position is that of the sequenced tag, not of the SNP in it.
    assemblies: tuple[str, ...]


@dataclass(frozen=True)
class _Row:
    fields: list[str]
    line: int
    allele_id: str
    substitution: tuple[str, ...]  # Offset in the tag, reference allele, SNP allele.
    snp_is_blank: bool

    @property
    def marker(self) -> tuple[str, ...]:
        return (self.allele_id.partition("|")[0], *self.substitution)

    @property
    def is_reference(self) -> bool:
        """Within a pair: the SNP allele's row names the substitution twice."""
        return self.snp_is_blank or len(_SUBSTITUTION.findall(self.allele_id)) == 1 and "--" in self.allele_id


class DartSource(grid.GridSource):
    """The tag's reference allele stands as REF, on the plus strand. In one row, 2 is the heterozygote."""

    format_name = "DArT report"

    def splits(self, size: int) -> list[Split]:
        return [Split(self.path)]  # A cut could fall between a marker's two rows.

    def find_layout(self, lines: list[bytes]) -> grid.Layout:
        if (index := header_index(lines)) is None:
            raise InputError(f"{self.path} has no DArT header. A row must start with AlleleID.")
        separator = grid.separator_of(lines[index][:4096])
        names = grid.split_fields(lines[index], separator)
        known = [at for at, name in enumerate(names[:200]) if _ABOUT_MARKER.fullmatch(name.lower())]
        leading = max(known, default=0) + 1
        for line in lines[:index]:  # The rows about the samples have a star over each other column.
            stars = [field == "*" for field in grid.split_fields(line, separator)]
            if stars[:1] == [True] and not all(stars):
                leading = stars.index(False)
                break
        return grid.Layout.of(self.path, lines[: index + 1], separator, names, leading)

    @cached_property
    def _columns(self) -> _Columns:
        names = [name.lower().replace("allele_id", "alleleid") for name in self.layout.leading]
        where = f"{self.path}, line {len(self.layout.above)}"
        if "alleleid" not in names:
            raise InputError(
                f"{where}: there is no AlleleID column. A SilicoDArT report has no genotypes; "
                "give the SNP report."
            )

        def find(stems: tuple[str, ...], suffix: str) -> int | None:
            return next((names.index(stem + suffix) for stem in stems if stem + suffix in names), None)

        chroms = [at for at, name in enumerate(names) if name == "chrom" or name.startswith("chrom_")]
        suffix = names[chroms[0]].removeprefix("chrom") if chroms else ""
        exact = find(_SNP_POSITION, suffix)
        pos = find(_TAG_POSITION, suffix) if exact is None else exact
        if not chroms or pos is None:
            raise InputError(
                f"{where}: the markers have no positions. Ask DArT for a report aligned to a genome, "
                "with the columns Chrom_<assembly> and ChromPosSnp_<assembly>."
            )
        assemblies = tuple(self.layout.leading[at][len("chrom_") :] for at in chroms)
        strand = find(("strand",), suffix)
        return _Columns(
            names.index("alleleid"), find(("snp",), ""), chroms[0], pos, strand, exact is None, assemblies
        )

    def header(self) -> Header:
        columns, warnings = self._columns, []
        if len(columns.assemblies) > 1:
            warnings.append(
                f"the report has positions on {' and '.join(columns.assemblies)}; the first is used. "
                "To use another, delete the columns of those before it."
            )
        if columns.at_tag:
            warnings.append("the report places tags, not SNPs, so a position may be off by a tag's length.")
        if columns.strand is None:
            warnings.append("the report gives no strand, so some alleles may be those of the minus strand.")
        samples = self.layout.columns
        return Header(samples, assembly=columns.assemblies[0] or None, warnings=tuple(warnings))

    def _described(self, rows: grid.Rows) -> list[_Row]:
        at, described = self._columns, []
        for fields, line in zip(rows.leading, rows.lines, strict=True):
            name, snp = fields[at.allele_id], "?" if at.snp is None else fields[at.snp]
            if not (found := _SUBSTITUTION.search(snp) or _SUBSTITUTION.search(name)):
                problem = f"marker {grid.shown(name)} names no substitution such as 12:A>G."
                raise RecordError(f"{problem} Give the SNP report as DArT sent it.", line)
            described.append(_Row(fields, line, name, found.groups(), snp in ("", "NA")))
        return described

    def read(self, split: Split, options: ReadOptions, tally: Tally) -> Iterator[pa.RecordBatch]:
        two_rows = None
        waiting: dict[tuple[str, ...], tuple[_Row, np.ndarray]] = {}
        for rows in grid.read_rows(split, self.layout, tally):
            described = self._described(rows)
            if two_rows is None:
                two_rows = _has_pairs(described)
            if two_rows:
                markers = list(_pairs(described, rows.decode(_presence, np.int8), waiting))
            elif blank := next((row for row in described if row.snp_is_blank), None):
                problem = "the SNP column is blank, as in a two-row report, but the rows above have no pairs."
                raise RecordError(f"{problem} Give the report in its original order.", blank.line)
            else:
                markers = list(zip(described, rows.decode(_one_row_call, np.int8), strict=True))
            yield from self._records(markers, tally)
            if len(waiting) > _MOST_UNPAIRED:
                break
        if waiting:
            raise _unpaired(next(iter(waiting.values()))[0])

    def _records(self, markers: list[tuple[_Row, np.ndarray]], tally: Tally) -> Iterator[pa.RecordBatch]:
        at, variants = self._columns, []
        tally.records += len(markers)
        for row, calls in markers:
            chrom = row.fields[at.chrom]
            if not chromosome_key(chrom).isdigit():  # A FASTA description may follow the name.
                chrom = chrom.partition(" ")[0]
            if (place := grid.place(chrom, row.fields[at.pos], row.line)) is None:
                tally.warnings[grid.UNPLACED] += 1
                continue
            offset, ref, alt = row.substitution
            strand = "" if at.strand is None else row.fields[at.strand].upper()
            if strand not in _MINUS and strand not in _PLUS and strand not in grid.MISSING:
                raise RecordError(f"the strand is {grid.shown(strand)}. Write Plus or Minus.", row.line)
            if strand in _MINUS:
                tally.notes[grid.REVERSED] += 1
                ref, alt = ref.translate(grid.COMPLEMENT), alt.translate(grid.COMPLEMENT)
            if at.at_tag:  # Two SNPs of one tag must not share a position.
                place = grid.place(chrom, str(place[1] + int(offset)), row.line) or place
            variants.append((*place, ref, alt, row.allele_id or None, calls))
        if variants:
            *columns, names, matrix = map(list, zip(*variants, strict=True))
            yield make_records(*columns, calls=np.array(matrix), marker=names)


def _has_pairs(rows: list[_Row]) -> bool:
    """Whether a report's first rows are those of a two-row report."""
    references = {row.marker for row in rows if row.is_reference}
    mostly_repeated = len(rows) > 3 and 2 * len({row.marker for row in rows}) <= len(rows) + 1
    return mostly_repeated or any(
        r.snp_is_blank or not r.is_reference and r.marker in references for r in rows
    )


def _pairs(
    rows: list[_Row], scores: np.ndarray, waiting: dict[tuple[str, ...], tuple[_Row, np.ndarray]]
) -> Iterator[tuple[_Row, np.ndarray]]:
    """Each marker's SNP row and calls, once both of its rows are read. Neither allele present is missing."""
    for row, score in zip(rows, scores, strict=True):
        if row.marker not in waiting:
            waiting[row.marker] = (row, score)
            continue
        other, other_score = waiting.pop(row.marker)
        mine, theirs = (row.snp_is_blank, row.is_reference), (other.snp_is_blank, other.is_reference)
        if mine == theirs:
            raise _unpaired(other)
        named, ref, snp = (row, other_score, score) if theirs > mine else (other, score, other_score)
        yield named, np.where((ref < 0) | (snp < 0) | (ref + snp == 0), -1, 1 + snp - ref)


def _unpaired(row: _Row) -> RecordError:
    problem = f"marker {grid.shown(row.allele_id)} lacks the row of its other allele."
    return RecordError(f"{problem} Give the two-row report as DArT sent it.", row.line)
