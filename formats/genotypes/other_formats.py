"""Text formats of genotypes that Ceara does not read. Each is refused by its name, with the conversion."""

from __future__ import annotations

import re
from collections.abc import Callable

from ceara.formats.genotypes import grid
from ceara.formats.genotypes.table_headings import role_of
from ceara.formats.tables import column_key
from ceara.genome.errors import InputError

_Rows = list[list[str]]
_ALLELE = re.compile(r"[ACGT]+|[0-4BDIN.*-]|00", re.IGNORECASE)
_INTEGER = re.compile(r"-?\d+")
_PROBABILITY = re.compile(r"[01](\.\d*)?|\d(\.\d+)?e-\d+")
_CALL_HEADINGS = re.compile(r"calls?|genotype|gt|gtype|result|dosage|allele[12].*")
_LATE_HEADER = re.compile(rb"snp[ _]?(id|name)|^pop\s*$", re.IGNORECASE)
_AS_TABLE = "a table with a row for each marker and a column for each sample"


def refuse_by_header(path: str, lines: list[bytes]) -> None:
    """Raise InputError if the first filled lines hold the header of a format that is not read."""
    for number, line in enumerate(lines):
        if number >= 10 and not _LATE_HEADER.search(line[:200]):
            continue
        names = grid.split_fields(line[:1000], grid.separator_of(line[:1000]))[:40]
        keys = set(map(column_key, names))
        if "gsgtversion" in keys or {"snpname", "sampleid"} <= keys and any("allele1" in key for key in keys):
            problem = (
                "an Illumina final report. Export PLINK files from GenomeStudio with its PLINK Input Report "
                "plug-in, and convert them with plink --file NAME --make-bed."
            )
        elif {"snpid", "call"} <= keys or {"snpid", "allelex", "alleley"} <= keys:
            problem = (
                "a KASP list, with a row for each well and assay. Give the laboratory's grid file instead, "
                "or export the grid from SNPviewer or Kraken."
            )
        elif number < 10 and _is_long_header(names):
            problem = f"a long table, with a row for each sample and marker. Pivot it into {_AS_TABLE}."
        elif number == 0 and names[:3] == ["marker", "allele1", "allele2"]:
            problem = "a Beagle file of genotype likelihoods. Call the genotypes, and give a VCF."
        elif number > 1 and names[0].lower() == "pop" and len(names) == 1:
            problem = "a Genepop file. Convert it to VCF with PGDSpider, and give the markers' positions."
        else:
            continue
        raise InputError(f"{path} is {problem}")


def _is_long_header(names: list[str]) -> bool:
    roles = set(map(role_of, names))
    return {"marker", "sample"} <= roles and any(_CALL_HEADINGS.fullmatch(column_key(name)) for name in names)


def _all(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return bool(cells) and all(map(pattern.fullmatch, cells))


def _is_ped(row: list[str]) -> bool:
    return len(row) > 6 and row[4] in ("0", "1", "2", "-9") and _all(_ALLELE, row[6:])


def _is_tped(row: list[str]) -> bool:
    placed = len(row) > 5 and row[2][:1].isdigit() and row[3].isdecimal() and int(row[3][:12]) > 2
    return placed and _all(_ALLELE, row[4:])


def _is_gen(row: list[str]) -> bool:
    return any(
        len(row) > at + 5
        and row[at].isdigit()
        and not row[at + 1].strip("ACGTB0")
        and row[at + 2].isalpha()
        and _all(_PROBABILITY, row[at + 3 :])
        for at in (2, 3)
    )


def _is_lgen(row: list[str]) -> bool:
    return len(row) == 5 and not row[2].isdigit() and _all(_ALLELE, row[3:]) and len(row[2]) > 2


def _is_eigenstrat(row: list[str]) -> bool:
    return len(row) == 1 and len(row[0]) > 1 and not row[0].strip("0129")


def _is_structure(rows: _Rows) -> bool:
    """Below rows of marker names and distances, whole numbers: two rows a sample, or two columns a marker."""
    width = len(rows[-1])
    above = [row for row in rows[:2] if len(row) != width]
    body = rows[len(above) :]
    if len(body) < 2 or width < 3 or not all(len(row) == width and _all(_INTEGER, row[1:]) for row in body):
        return False
    names = [row[0] for row in body[: len(body) // 2 * 2]]
    return names[::2] == names[1::2] or bool(above) and 0 < width - 2 * len(above[0]) < 8


_PLINK = "Convert it with plink {} NAME --make-bed, adding --chr-set and --allow-extra-chr if it asks."
_BY_ROWS: list[tuple[Callable[[list[str]], bool], str]] = [
    (
        _is_gen,
        "an Oxford .gen file. Convert it with plink2 --data NAME ref-first --export vcf vcf-dosage=DS.",
    ),
    (_is_tped, f"a PLINK .tped file. {_PLINK.format('--tfile')}"),
    (_is_ped, f"a PLINK .ped file. {_PLINK.format('--file')}"),
    (_is_lgen, f"a PLINK .lgen file. {_PLINK.format('--lfile')}"),
    (_is_eigenstrat, "an Eigenstrat .geno file. Convert it with EIGENSOFT's convertf, to PACKEDPED."),
]


def refuse_by_rows(path: str, lines: list[bytes]) -> None:
    """Raise InputError if filled lines that are no table of genotypes are those of a format without a header."""
    rows = [grid.split_fields(line, " ")[:2000] for line in lines[:20] if not line.startswith(b"#")]
    if rows and _is_structure(rows):
        raise InputError(
            f"{path} is a STRUCTURE file. Convert it to VCF with PGDSpider, and give the markers' positions."
        ) from None
    if all(set(row[1:]) <= {"0", "1", "2", "NA", "-9"} and len(row) > 1 for row in rows):
        return  # Dosages without a header.
    for fits, problem in _BY_ROWS:
        if rows and all(map(fits, rows)):
            raise InputError(f"{path} is {problem}") from None
