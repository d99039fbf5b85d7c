"""What each file in a folder seems to be, judged by its content, for ``ceara init``."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ceara.formats import aliases, pedigree, samples
from ceara.formats.genotypes.detect import open_source
from ceara.formats.plots import DESIGN_HEADERS
from ceara.formats.tables import TextTable, column_key, read_table
from ceara.genome.errors import InputError

MOST_FILES = 2000
_LARGEST_TABLE = 200 << 20
_DATA_NAME = re.compile(
    r"\.(csv|tsv|txt|tab|xlsx|vcf|bcf|bed|hmp|map|dosage|raw)(\.(b?gz|bz2|xz))?$", re.IGNORECASE
)
_BY_NAME = {"genes": r"\.gff3?(\.b?gz)?$", "genome": r"\.(fa|fasta|fna)(\.b?gz)?$"}
_KNOWN_HEADERS = {
    **DESIGN_HEADERS,
    "sample": samples.HEADERS["sample"],
    "population": samples.HEADERS["population"],
    "role": (),
    "female": pedigree.HEADERS["female"],
    "male": pedigree.HEADERS["male"],
    "alias": ("aliases", "synonym", "synonyms"),
    "donor_allele": (),
    "cm": (),
}
_NO_TRAIT = re.compile(
    r".*dbid|(plot|row|col|column|plant|entry|range)(number|no|id|width|length)?|fieldsize|notes|.*date|g?id"
)


@dataclass(frozen=True)
class Found:
    """``kind`` is the study file's key for the file, or ``unknown`` with the reason in ``remark``."""

    path: str  # Relative, with forward slashes.
    kind: str
    remark: str = ""
    samples: tuple[str, ...] = ()  # Of genotypes; of a samples file, the donors.
    layout: tuple[str, ...] = ()  # Plot files with equal layouts are parts of one table.
    traits: tuple[tuple[str, int, int], ...] = ()  # Each header, its values, and how many are distinct.


def survey(directory: Path) -> list[Found]:
    return [_identify(path, path.relative_to(directory).as_posix()) for path in _data_files(directory)]


def _data_files(directory: Path) -> Iterator[Path]:
    count = 0
    for folder, below, names in os.walk(directory):
        below[:] = sorted(name for name in below if name[0] != "." and name not in ("lake", "report"))
        for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)):
            is_data = _DATA_NAME.search(name) or any(
                re.search(end, name.lower()) for end in _BY_NAME.values()
            )
            if (
                is_data
                and not re.match(r"[.~]|licen[cs]e|readme", name.lower())
                and Path(folder, name).is_file()
            ):
                if (count := count + 1) > MOST_FILES:
                    raise InputError(
                        f"{directory} holds over {MOST_FILES:,} data files. Name one study's folder."
                    )
                yield Path(folder, name)


def _identify(path: Path, name: str) -> Found:
    for kind, ending in _BY_NAME.items():
        if re.search(ending, name.lower()):
            return Found(name, kind)
    try:
        source = open_source(str(path))
        return Found(name, "genotypes", source.format_name, source.header().samples)
    except InputError as error:
        if re.search(r"\.(vcf|bcf|hmp|bed)\b", name.lower()) or path.stat().st_size > _LARGEST_TABLE:
            return Found(name, "unknown", _without_path(error, path))
    try:
        return _identify_table(read_table(str(path), synonyms=_KNOWN_HEADERS), name)
    except InputError as error:
        return Found(name, "unknown", _without_path(error, path))


def _without_path(error: InputError, path: Path) -> str:
    return str(error).removeprefix(str(path)).lstrip(",: ")


def _identify_table(table: TextTable, name: str) -> Found:
    if table.kinds:
        kind = "clone_values" if "data" in table.kinds.values() else "covariates"
        traits = [header for header, use in table.kinds.items() if use == "data"]
        return Found(name, kind, traits=_counted(table, traits))
    if "donor_allele" in table:
        return Found(name, "markers")
    if "cm" in table:
        return Found(name, "map")
    numeric = _trait_headers(table) if "clone" in table else []
    if "female" in table and "male" in table and not numeric:
        pedigree.read_pedigree(table.path)
        return Found(name, "pedigree")
    if "clone" in table and numeric:
        clones = table.text("clone")
        if "trial" in table or "replicate" in table or len(set(clones)) < len(clones):
            return _plot_file(table, name, numeric)
        if "sample" not in table:
            return Found(name, "clone_values", traits=_counted(table, numeric))
    if "sample" in table and any(column in table for column in samples.COLUMNS[1:]):
        sheet = samples.read_samples(table.path)
        return Found(name, "samples", samples=tuple(sheet["sample"][sheet["role"] == "donor"]))
    if "alias" in table:
        aliases.read_aliases(table.path)
        return Found(name, "aliases")
    return Found(
        name, "unknown", "its columns start " + ", ".join(header[:24] for header in table.columns[:4])
    )


def _plot_file(table: TextTable, name: str, numeric: list[str]) -> Found:
    if not any(label in table for label in ("trial", "replicate", "block", "location", "year")):
        return Found(name, "unknown", "it repeats clones, but no column names a trial or replicate")
    from_breedbase = "observationUnitDbId" in table and "studyDbId" in table
    labels = ", ".join(f"{label}: {header}" for label in DESIGN_HEADERS if (header := table.find(label)))
    layout = ("Breedbase",) if from_breedbase else tuple(sorted(map(column_key, table.columns)))
    return Found(name, "plots", labels, layout=layout, traits=_counted(table, numeric))


def _trait_headers(table: TextTable) -> list[str]:
    labels = {table.find(column) for column in _KNOWN_HEADERS}
    others = (header for header in table.columns if header not in labels)
    return [
        header
        for header in others
        if not _NO_TRAIT.fullmatch(column_key(header))
        and table.is_numeric(header)
        and any(table.names(header))
    ]


def _counted(table: TextTable, headers: list[str]) -> tuple[tuple[str, int, int], ...]:
    """A column with a faulty cell counts 0, so that it is offered but not chosen."""
    counts = []
    for header in headers:
        try:
            values = table.numbers(header, repeated=True)
        except InputError:
            values = np.empty(0)
        present = values[np.isfinite(values)]
        counts.append((header, len(present), len(np.unique(present))))
    return tuple(counts)
