"""``ceara init``: a commented study file for the files in a folder. What is only a guess is commented out."""

from __future__ import annotations

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ceara.genome.errors import InputError
from ceara.survey import Found, survey

STUDY_FILE = "study.yaml"
_TRAITS_CHOSEN = 8
_SCORE_LEVELS = 12
_INTRODUCTION = """\
# A Ceara study, written by `ceara init`. Paths are relative to this file.
# Read it through, then run `ceara check study.yaml` and `ceara run study.yaml`.

# preset: wolfe2019  # or rabbi2017, zhang2018: fill in a paper's choices"""
_TABLES = {
    "samples": "Each DNA sample's clone, population and role (donor, recipient or exclude).",
    "aliases": "Other names for clones: the columns alias and clone.",
    "pedigree": "The columns clone, female and male.",
    "map": "A genetic map: the columns chrom, pos and cm.",
}
_STAGES = """\
# These stages run when they are named here; {} takes their defaults.
# quality: {}
# population: {}
# association: {}
# prediction: {}
# selection: {}"""


def write_study_file(directory: str | Path) -> Path:
    """Write ``study.yaml`` in the folder, from the files in and below it. It never replaces one."""
    folder = Path(directory)
    path = folder / STUDY_FILE
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds your genotypes and plots.")
    if path.exists():
        raise InputError(f"{path} is already there. Edit it, or move it away to start again.")
    text = study_text(survey(folder))
    try:
        with open(path, "x", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    return path


def study_text(found: Sequence[Found]) -> str:
    def of_kind(kind: str) -> list[Found]:
        # Of several, the one that is named for its kind is the likeliest.
        return sorted(
            (file for file in found if file.kind == kind), key=lambda file: kind[:5] not in file.path
        )

    donors = set(of_kind("samples")[0].samples) if of_kind("samples") else set()
    panels, discover_in = _panels(of_kind("genotypes"), donors)
    donor_panel = None if discover_in is None else "main" if discover_in is panels[0] else "reference"
    blocks = [
        [_INTRODUCTION],
        _genotypes(panels, discover_in, [file.path for file in found]),
        *([f"# {about}", *_one_of(key, of_kind(key))] for key, about in _TABLES.items()),
        _markers(of_kind("markers"), donor_panel),
        _values(of_kind("plots"), of_kind("clone_values")),
        [_STAGES, *_annotation(of_kind("genes"), of_kind("genome"))],
        _left_out([*of_kind("covariates"), *of_kind("unknown")]),
    ]
    return "\n\n".join(text for block in blocks if (text := "\n".join(block))) + "\n"


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z][\w./*-]*", text, re.ASCII)
    if is_plain and text.lower() not in ("yes", "no", "on", "off", "true", "false", "null"):
        return text
    # Curly quotes and odd spaces are escaped, since the study file's reader tidies them.
    return re.sub(r"[^\w -~]", lambda odd: f"\\U{ord(odd[0]):08x}", json.dumps(text, ensure_ascii=False))


def _comment(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)[:200]


def _one_of(key: str, files: Sequence[Found], chosen: bool = True) -> list[str]:
    lines = [f"# {key}: {_quoted(file.path)}" for file in files] or [f"# {key}: {key}.csv"]
    return [lines[0].removeprefix("# "), *lines[1:]] if files and chosen else lines


def _panels(files: Sequence[Found], donors: set[str]) -> tuple[list[list[Found]], list[Found] | None]:
    """The sets of files that share samples, the one to analyse first, and the one that has the donors."""
    batches: dict[tuple[frozenset[str], str, str], list[Found]] = {}
    for file in files:
        batches.setdefault((frozenset(file.samples), file.remark, os.path.dirname(file.path)), []).append(
            file
        )
    panels = sorted(
        batches.values(), key=lambda batch: (not donors.isdisjoint(batch[0].samples), -len(batch[0].samples))
    )
    return panels, next((panel for panel in panels if not donors.isdisjoint(panel[0].samples)), None)


def _genotypes(panels: list[list[Found]], discover_in: list[Found] | None, every: list[str]) -> Iterator[str]:
    yield "# Genotypes. Files with new samples are a new batch of the panel that lists them."
    if not panels:
        yield "# genotypes:\n#   main: genotypes/*.vcf.gz"
        return
    yield "genotypes:"
    yield "  main:"
    for panel in panels:
        if panel is panels[0] or panel is not discover_in:
            yield from _batch(panel, every, "    " if panel is panels[0] else "    # ")
    if discover_in is not None and discover_in is not panels[0]:
        yield "  reference:"
        yield from _batch(discover_in, every, "    ")


def _batch(files: list[Found], every: list[str], indent: str) -> Iterator[str]:
    paths = [file.path for file in files]
    start = os.path.commonprefix(paths).rstrip("0123456789")
    end = os.path.commonprefix([path[len(start) :][::-1] for path in paths])[::-1].lstrip("0123456789")
    pattern = f"{glob.escape(start)}*{glob.escape(end)}"
    fitting = {path for path in every if fnmatchcase(path, pattern) and path.count("/") == pattern.count("/")}
    about = f"  # {files[0].remark}, {len(files[0].samples):,} samples"
    for entry in [pattern] if len(paths) > 1 and end and fitting == set(paths) else paths:
        yield f"{indent}- {_quoted(entry)}{about}"


def _markers(lists: Sequence[Found], discover_in: str | None) -> Iterator[str]:
    yield "# Markers that tell the donor's alleles: discovered with donor samples, or a published list."
    if discover_in:
        yield "markers:"
        yield f"  discover_in: {discover_in}"
        yield from (f"  # file: {_quoted(file.path)}" for file in lists)
    elif lists:
        yield "markers:"
        yield from (f"  {line}" for line in _one_of("file", lists))
    else:
        yield "# markers:\n#   file: markers.tsv"
    yield '# regions:\n#   chr1: "1:25000000-"'


def _values(plots: Sequence[Found], values: Sequence[Found]) -> Iterator[str]:
    yield "# Field plots, one row each; or clone_values, with one row for each clone."
    # Files with other layouts may be other copies of the same plots.
    first = max(
        plots, key=lambda file: (file.layout == ("Breedbase",), "xlsx" not in file.path), default=None
    )
    chosen = [file for file in plots if first and file.layout == first.layout]
    if first:
        yield "plots:\n  files:"
        yield from (f"    {'' if file in chosen else '# '}- {_quoted(file.path)}" for file in plots)
        yield f"  # Found by their headers: {_comment(first.remark)}"
        yield "  # columns: {clone: ..., trial: ..., replicate: ...}  # to name them all yourself"
    else:
        yield "# plots:\n#   files: plots.csv"
    yield from _one_of("clone_values", values, chosen=not plots)
    counts: Counter[str] = Counter()
    variety: Counter[str] = Counter()
    for header, count, distinct in (trait for file in chosen or values[:1] for trait in file.traits):
        counts[header] += count
        variety[header] = max(variety[header], distinct)
    yield from _traits(counts, variety)


def _traits(counts: Counter[str], variety: Counter[str]) -> Iterator[str]:
    yield "\n# Measured traits with most values are chosen, then scores. Each can take transform, covariates and range."
    ranked = sorted(counts, key=lambda header: (variety[header] <= _SCORE_LEVELS, -counts[header]))
    chosen = [header for header in ranked if variety[header] > 1][:_TRAITS_CHOSEN]
    yield "traits:" if chosen else "# traits:\n#   yield: {transform: log}"
    short = Counter(header.split("|")[0] for header in counts)
    for header in ranked:
        name = header.split("|")[0] if short[header.split("|")[0]] == 1 else header
        entry = (
            f"{_quoted(name)}: {{}}" if name == header else f"{_quoted(name)}: {{column: {_quoted(header)}}}"
        )
        about = f"{counts[header]:,} values" if counts[header] else "has a cell that is no number"
        yield f"  {'' if header in chosen else '# '}{entry}  # {about}"


def _annotation(genes: Sequence[Found], genomes: Sequence[Found]) -> Iterator[str]:
    if genes:
        yield f"# annotation:\n#   genes: {_quoted(genes[0].path)}"
        yield from (f"#   genome: {_quoted(file.path)}" for file in genomes[:1])


def _left_out(files: Sequence[Found]) -> Iterator[str]:
    if files:
        yield "# Not used:"
    for file in files:
        yield f"#   {_comment(file.path)}: {_comment(file.remark) or 'covariates, for a scan in association'}"
