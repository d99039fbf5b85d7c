"""Which of a folder's files a new study takes: every season's, but no second copy, and a reason for the rest."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ceara.survey import Found

Batch = list[Found]  # Genotype files of one format, folder and set of samples.
_ONE_FILE = ("samples", "aliases", "pedigree", "map", "markers", "clone_values", "genes", "genome")
_SEASON = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|(?<![a-z])(?:season|year|cycle)[\W_]?\d+", re.IGNORECASE)
_SHARE_OF_A_COPY = 0.9


@dataclass
class Choice:
    """``files`` has every file by kind, the likeliest first. ``left_out`` has the reason, by path."""

    files: dict[str, list[Found]]
    panels: dict[str, list[Batch]] = field(default_factory=dict)
    discover_in: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)

    def of_kind(self, kind: str) -> list[Found]:
        return self.files.get(kind, [])

    def taken(self, kind: str) -> list[Found]:
        return [file for file in self.of_kind(kind) if file.path not in self.left_out]


def choose_files(found: Sequence[Found]) -> Choice:
    """Sort the files into a study. Each is either taken or in ``left_out``."""
    choice = Choice({})
    # Of several, the one that is named for its kind is the likeliest.
    for file in sorted(
        _with_seasons_as_plots(found), key=lambda f: f.kind in _ONE_FILE and f.kind[:5] not in f.path
    ):
        choice.files.setdefault(file.kind, []).append(file)
    for kind in _ONE_FILE:
        for file in choice.of_kind(kind)[1:]:
            first = choice.of_kind(kind)[0].path
            choice.left_out[file.path] = (
                f"a study takes one such file, and has {first}. Join them if both count"
            )
    _choose_panels(choice)
    _choose_plots(choice)
    for file in choice.of_kind("clone_values") if choice.of_kind("plots") else ():
        choice.left_out[file.path] = "it has one row for each clone, and the plots are used instead"
    for file in choice.of_kind("markers") if choice.discover_in else ():
        choice.left_out[file.path] = "the markers are discovered with the donor samples instead"
    for file in choice.of_kind("covariates"):
        choice.left_out[file.path] = "it holds covariates, which a scan in association can name"
    for file in choice.of_kind("unknown"):
        choice.left_out[file.path] = file.remark
    return choice


def _season(file: Found) -> list[str]:
    """The years in a file's path, and the numbers in its folders' names."""
    return _SEASON.findall(file.path) or re.findall(r"\d+", posixpath.dirname(file.path))


def _of_other_seasons(one: Found, other: Found) -> bool:
    return bool(_season(one) and _season(other)) and _season(one) != _season(other)


def _with_seasons_as_plots(found: Sequence[Found]) -> Iterator[Found]:
    """A row for each clone is an unreplicated trial where other seasons have such tables too."""
    records = [file for file in found if file.layout]
    for file in found:
        is_trial = file.layout and any(_of_other_seasons(file, other) for other in records)
        yield replace(file, kind="plots") if is_trial else file


def _choose_panels(choice: Choice) -> None:
    grouped: dict[tuple[object, ...], Batch] = {}
    for file in choice.of_kind("genotypes"):
        key = (frozenset(file.samples), file.remark, posixpath.dirname(file.path), file.marker_map)
        grouped.setdefault(key, []).append(file)
    batches = list(grouped.values())
    roles = next((sheet.roles for sheet in choice.of_kind("samples")), {})
    with_donors = [batch for batch in batches if "donor" in map(roles.get, batch[0].samples)]
    reference = [batch for batch in with_donors if not _is_a_season(batch[0], batches, roles)]
    main = [batch for batch in batches if batch not in reference]
    if not main:
        main, reference = reference, []
    for name, members in (("main", main), ("reference", reference)):
        taken: list[Batch] = []
        # The largest batch decides what the others must fit.
        for batch in sorted(members, key=lambda batch: (-len(batch[0].samples), batch[0].remark != "VCF")):
            if reason := next(filter(None, (_clash(batch[0], other[0]) for other in taken)), None):
                choice.left_out.update(dict.fromkeys((file.path for file in batch), reason))
            else:
                taken.append(batch)
                choice.discover_in = name if batch in with_donors else choice.discover_in
        if members:
            choice.panels[name] = members


def _is_a_season(file: Found, batches: Sequence[Batch], roles: Mapping[str, str]) -> bool:
    """Whether a file with donors is one of the seasons' deliveries, rather than a panel of reference."""
    has_candidates = 2 * sum(sample in roles for sample in file.samples) < len(file.samples)
    return has_candidates and any(_of_other_seasons(file, batch[0]) for batch in batches)


def _clash(file: Found, other: Found) -> str | None:
    """Why a genotype file cannot join a panel that has the other."""
    if set(file.samples) == set(other.samples) and not _of_other_seasons(file, other):
        return f"it has the same samples as {other.path}, and may be another copy of those calls"
    if file.has_alleles != other.has_alleles:
        return f"only one of it and {other.path} has allele letters, so they cannot be aligned"
    if any(other.lengths.get(chrom, length) != length for chrom, length in file.lengths.items()):
        return f"its chromosomes have other lengths than those of {other.path}, so it is on another assembly"
    if file.marker_map and other.marker_map and file.marker_map != other.marker_map:
        return f"a panel takes one marker_map, and {other.path} needs another. Join the two maps"
    return None


def _choose_plots(choice: Choice) -> None:
    """The reader of plots finds copies among files of one layout. Those in another are found here."""
    best_first = sorted(
        choice.of_kind("plots"),
        key=lambda file: (file.layout == ("Breedbase",), "xlsx" not in file.path, len(file.values)),
        reverse=True,
    )
    for file in reversed(best_first):
        others = [other for other in choice.taken("plots") if _may_overlap(file, other)]
        shared = [np.isin(file.values, other.values) for other in others]
        if shared and len(file.values) and (share := np.any(shared, axis=0).mean()) >= _SHARE_OF_A_COPY:
            closest = others[int(np.argmax(np.sum(shared, axis=1)))]
            choice.left_out[file.path] = f"it seems a copy, with {share:.0%} of its values in {closest.path}"


def _may_overlap(one: Found, other: Found) -> bool:
    other_years = one.years and other.years and one.years.isdisjoint(other.years)
    return one.layout != other.layout and not other_years and not _of_other_seasons(one, other)
