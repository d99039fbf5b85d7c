"""What each file in a folder seems to be, judged by its content, for ``ceara init``."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ceara.formats import aliases, headers, pedigree, samples
from ceara.formats.clone_values import read_clone_values
from ceara.formats.genetic_map import read_genetic_map
from ceara.formats.genotypes.detect import open_source
from ceara.formats.genotypes.marker_map import MarkerMap
from ceara.formats.genotypes.source import ReadOptions, Tally
from ceara.formats.genotypes.table import TableSource
from ceara.formats.map_columns import open_map
from ceara.formats.plink_phenotypes import plink_table
from ceara.formats.plots import DESIGN_HEADERS
from ceara.formats.plots.columns import other_headers
from ceara.formats.plots.plot_file import PlotFile, read_plot_file
from ceara.formats.tables import TextTable, column_key, read_table
from ceara.genome.chromosomes import chromosome_key
from ceara.genome.errors import InputError

MOST_FILES = 2000
_LARGEST_TABLE = 200 << 20
_WIDEST_MARKER_TABLE = 50
_DATA_NAME = re.compile(
    r"\.(csv|tsv|txt|tab|dat|xlsx?|ods|vcf|bcf|bed|hmp|g?map|dosage|t?raw|t?ped|[pb]gen|gds|phe(no?)?|q?covar)"
    r"(\.(b?gz|bz2|xz))?$|\.zip$",
    re.IGNORECASE,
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
    "donor_allele": ("GlazAllele",),
    "iid": (),
}
_NOT_GENOTYPES = re.compile("in no known format|has a single line|is a spreadsheet")


@dataclass(frozen=True, eq=False)
class Found:
    """``kind`` is the study file's key for the file, or ``unknown`` with the reason in ``remark``."""

    path: str  # Relative, with forward slashes.
    kind: str
    remark: str = ""
    # Of genotypes:
    samples: tuple[str, ...] = ()
    has_alleles: bool = True
    lengths: Mapping[str, int] = field(default_factory=dict)  # By chromosome_key.
    marker_map: str | None = None  # One that the reader does not find by itself.
    companions: tuple[str, ...] = ()
    # Of a samples file:
    roles: Mapping[str, str] = field(default_factory=dict)
    # Of plots and clone values:
    layout: tuple[str, ...] = ()  # Empty unless the file reads as plots.
    traits: tuple[tuple[str, int, int], ...] = ()  # Each header, its values, and how many are distinct.
    years: frozenset[str] = frozenset()
    values: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # A hash of clone and value.


def survey(directory: Path) -> list[Found]:
    """Every data file in and below the folder. Those that are read along with another are not listed."""
    directory = directory.absolute()
    found = [_identify(path, directory) for path in _data_files(directory)]
    unplaced = [file for file in found if file.kind == "unknown" and "marker_map" in file.remark]
    maps = (
        [file.path for file in found if file.kind in ("unknown", "map") and _places(directory / file.path)]
        if unplaced
        else []
    )
    found = [_with_a_map(file, maps, directory) if file in unplaced else file for file in found]
    companions = {Path(path) for file in found for path in file.companions}
    return [file for file in found if file.kind != "unknown" or directory / file.path not in companions]


def _data_files(directory: Path) -> Iterator[Path]:
    """The files in natural order. A folder that is only named like a lake comes as itself, to be reported."""
    count = 0
    for folder, below, names in os.walk(directory):
        inner = (
            Path(folder, name) for name in sorted(below, key=_natural) if name[0] != "." and name != "report"
        )
        plain = [path for path in inner if not any(path.glob("*/_delta_log"))]
        like_lakes = [path for path in plain if re.fullmatch("lake(-.+)?", path.name)]
        yield from (path for path in like_lakes if any(map(_is_data, path.iterdir())))
        below[:] = [path.name for path in plain if path not in like_lakes]
        for path in filter(_is_data, (Path(folder, name) for name in sorted(names, key=_natural))):
            if (count := count + 1) > MOST_FILES:
                raise InputError(
                    f"{directory} holds over {MOST_FILES:,} data files. Name one study's folder."
                )
            yield path


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _is_data(path: Path) -> bool:
    name = path.name.lower()
    has_ending = _DATA_NAME.search(name) or any(re.search(end, name) for end in _BY_NAME.values())
    return bool(has_ending) and not re.match(r"[.~]|licen[cs]e|readme", name) and path.is_file()


def _identify(path: Path, directory: Path) -> Found:
    name = path.relative_to(directory).as_posix()
    if path.is_dir():
        return Found(
            f"{name}/", "unknown", "the folder is named like a lake. Rename it if it holds your data"
        )
    for kind, ending in _BY_NAME.items():
        if re.search(ending, name.lower()):
            return Found(name, kind)
    try:
        return _unless_marker_table(_genotype_file(name, directory), path)
    except InputError as error:
        refused = Found(name, "unknown", _without_path(error, path))
    if re.search(r"\.(vcf|bcf|hmp|bed)\b", name.lower()) or path.stat().st_size > _LARGEST_TABLE:
        return refused
    try:
        found = _identify_table(read_table(str(path), synonyms=_KNOWN_HEADERS), name)
    except InputError as error:
        found = Found(name, "unknown", _without_path(error, path))
    # Calls whose markers have no place look like clone values.
    are_calls = found.kind == "clone_values" and "marker_map" in refused.remark and _like_calls(found)
    return (
        refused
        if are_calls or (found.kind == "unknown" and not _NOT_GENOTYPES.search(refused.remark))
        else found
    )


def _unless_marker_table(genotypes: Found, path: Path) -> Found:
    """A map or a list of markers also reads as genotypes, of a few samples named cM or donor_allele."""
    if len(genotypes.samples) <= _WIDEST_MARKER_TABLE and path.stat().st_size <= _LARGEST_TABLE:
        with suppress(InputError):
            table = open_map(str(path), {"donor_allele": _KNOWN_HEADERS["donor_allele"]})
            if not {table.find("cm"), table.find("donor_allele")}.isdisjoint(genotypes.samples):
                return _identify_table(read_table(str(path), synonyms=_KNOWN_HEADERS), genotypes.path)
    return genotypes


def _like_calls(file: Found) -> bool:
    return len(file.traits) > 2 and all(distinct <= 3 for _, _, distinct in file.traits)


def _genotype_file(name: str, directory: Path, marker_map: str | None = None) -> Found:
    source = open_source(str(directory / name), marker_map and str(directory / marker_map))
    header = source.header()
    if "table" in source.format_name and len(header.samples) <= _WIDEST_MARKER_TABLE:
        # Any statistics by chromosome and position have such a header. Their values give them away.
        first = next(source.read(source.splits(1 << 20)[0], ReadOptions(), Tally()), None)
        if first is not None and isinstance(source, TableSource) and not source.has_whole_call():
            raise InputError(f"{source.path} holds statistics of markers, with no call of 0, 1 or 2.")
    lengths = {chromosome_key(chrom): length for chrom, length in header.chromosome_lengths.items()}
    facts = (header.samples, header.has_alleles, lengths, marker_map, source.companions())
    return Found(name, "genotypes", source.format_name, *facts)


def _places(path: Path) -> bool:
    """Whether a file gives markers' chromosomes and positions."""
    with suppress(InputError):
        return path.is_file() and path.stat().st_size < _LARGEST_TABLE and bool(MarkerMap(str(path)))
    return False


def _with_a_map(file: Found, maps: list[str], directory: Path) -> Found:
    """The file as genotypes if exactly one of the maps places its markers."""
    placed = []
    for marker_map in maps:
        with suppress(InputError):
            placed.append(_genotype_file(file.path, directory, marker_map))
    return placed[0] if len(placed) == 1 else file


def _without_path(error: InputError, path: Path) -> str:
    return re.sub(
        r"^(?=(is|has|holds|places|seems) )", "it ", str(error).removeprefix(str(path)).lstrip(",: ")
    )


def _identify_table(table: TextTable, name: str) -> Found:
    if table.kinds and "data" not in table.kinds.values() or re.search(r"\.q?covar\b", name.lower()):
        return Found(name, "covariates")
    has_parents = "female" in table and "male" in table
    if table.kinds or (not has_parents and plink_table(table) is not None and not _is_map(table.path, name)):
        return _value_file(table, name)
    if "donor_allele" in table:
        return Found(name, "markers")
    if (
        "clone" in table
        and (found := _plot_file(table, name))
        and (found.kind == "plots" or "sample" not in table)
    ):
        return found
    if has_parents or ("female" in table and "type" in table):
        pedigree.read_pedigree(table.path)
        return Found(name, "pedigree")
    if "sample" in table and any(column in table for column in samples.COLUMNS[1:]):
        roles = samples.read_samples(table.path)[["sample", "role"]].dropna()
        return Found(name, "samples", roles=dict(roles.values))
    if "alias" in table:
        aliases.read_aliases(table.path)
        return Found(name, "aliases")
    if _is_map(table.path, name):
        read_genetic_map(table.path)
        return Found(name, "map")
    return Found(
        name, "unknown", "its columns start " + ", ".join(header[:24] for header in table.columns[:4])
    )


def _is_map(path: str, name: str) -> bool:
    """Three columns of numbers may be anything, so a map without a header must be named as one."""
    with suppress(InputError):
        table = open_map(path)
        has_header = table.lines[0] > 1
        return (
            "cm" in table and "pos" in table and bool(has_header or re.search("map|cm|genetic", name.lower()))
        )
    return False


def _value_file(table: TextTable, name: str) -> Found:
    values = read_clone_values(table.path)
    traits = [header for header in values.columns if table.kinds.get(header, "data") == "data"]
    return Found(
        name, "clone_values", traits=_counted({header: values[header].to_numpy() for header in traits})
    )


def _plot_file(table: TextTable, name: str) -> Found | None:
    """A table of clones as plots or clone values; None if it measures nothing."""
    labels = {table.find(column) for column in _KNOWN_HEADERS} | set(map(table.find, headers.ROW_NAME))
    if (
        not any(
            table.is_numeric(header) and any(table.names(header)) for header in set(table.columns) - labels
        )
        and "value" not in table
    ):
        return None
    file = read_plot_file(table.path, None, None, ())
    if not (traits := _traits(file, labels)):
        return None
    sources = file.variables.sources.labels
    repeats = bool(file.design.drop_duplicates("plot")["clone"].duplicated().any())
    if repeats and sources.keys() <= {"clone", "program", "entry_type"}:
        return Found(name, "unknown", "it repeats clones, but no column names a trial or replicate")
    is_trial = repeats or "trial" in sources or "replicate" in sources or file.variables.long_form
    from_breedbase = "observationUnitDbId" in table and "studyDbId" in table
    return Found(
        name,
        "plots" if is_trial else "clone_values",
        ", ".join(f"{label}: {' and '.join(own)}" for label, own in sources.items()),
        layout=("Breedbase",) if from_breedbase else tuple(sorted(map(column_key, table.columns))),
        traits=_counted(traits),
        years=frozenset(file.design["year"].dropna()),
        values=_hashed(file.design["clone"].to_numpy(), traits),
    )


def _traits(file: PlotFile, labels: set[str | None]) -> dict[str, np.ndarray]:
    """Each trait's values by row. A column with a faulty cell has none, so that it is offered but not chosen."""
    variables, table = file.variables, file.table
    in_columns = [] if variables.long_form else other_headers(table, variables.sources)
    numeric = [header for header in in_columns if table.is_numeric(header) and any(table.names(header))]
    names = dict.fromkeys([*variables.numeric_traits(), *variables.readable, *numeric])
    traits = {name: variables.readable.get(name, np.empty(0)) for name in names if name not in labels}
    for header in filter(None, map(table.find, ("n", "no"))):
        with suppress(InputError):
            # N may be nitrogen. A number of the row is unique in its trial, and one of the entry in its clone.
            rows = file.design.assign(value=variables.numbers(header)).dropna(subset="value")
            if (
                rows.duplicated(["trial", "value"]).any()
                and rows.groupby("clone")["value"].nunique().max() > 1
            ):
                traits[header] = variables.numbers(header)
    return traits


def _counted(traits: Mapping[str, np.ndarray]) -> tuple[tuple[str, int, int], ...]:
    present = {name: values[np.isfinite(values)] for name, values in traits.items()}
    return tuple((name, len(values), len(np.unique(values))) for name, values in present.items())


def _hashed(clones: np.ndarray, traits: Mapping[str, np.ndarray]) -> np.ndarray:
    names = pd.util.hash_array(clones)
    hashes = [
        (names ^ pd.util.hash_array(values.round(4)))[np.isfinite(values)]
        for values in traits.values()
        if len(values)
    ]
    return np.concatenate([np.empty(0, np.uint64), *hashes])
