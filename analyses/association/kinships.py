"""The kinship that each scan asks for: the one that is given, one made for it, or the user's file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np
import pandas as pd

from ceara.analyses.association.inputs import ScanInputs
from ceara.analyses.kinships import Kinships
from ceara.analyses.results import Skip
from ceara.analyses.route import is_large
from ceara.conf.sections.association import ScanSettings
from ceara.formats.kinship_table import read_kinship
from ceara.genome.block import Block
from ceara.genome.errors import InputError, some_of
from ceara.models.association.loci import correlations
from ceara.models.kinship import KinshipSum, among_triangle
from ceara.models.reml.dense import submatrix
from ceara.transforms.implicit_kinship import ImplicitKinship
from ceara.transforms.kinship import InSites, Weights, as_sites, every_marker, kinship_sums
from ceara.transforms.marker_products import MarkerGroup

_SCAFFOLD_SHARE = 0.005  # `leave_out: each` spares sequences below this share of the genome.
_LINKED_R2 = 0.4
ScanKinship = np.ndarray | ImplicitKinship


@dataclass(frozen=True)
class _OnChromosomes:
    chromosomes: frozenset[str]
    markers: Weights

    def __call__(self, block: Block) -> np.ndarray:
        is_on = block.for_variants(self.chromosomes.__contains__, bool)
        return self.markers(block) * is_on if is_on.any() else is_on


@dataclass(frozen=True)
class _UnlinkedToSegments:
    """The markers that follow the called donor copies in no window of their chromosome."""

    copies: Mapping[str, np.ndarray]  # Windows x clones.

    def __call__(self, block: Block) -> np.ndarray:
        unlinked = every_marker(block)
        if painted := [
            (self.copies[chrom], rows) for chrom, rows in block.chromosome_rows if chrom in self.copies
        ]:
            dosages = block.dosages()
            for copies, rows in painted:
                unlinked[rows] = (correlations(dosages[rows], copies) ** 2).max(axis=1) < _LINKED_R2
        return unlinked


def _among(kinship: ScanKinship, clones: np.ndarray) -> ScanKinship:
    if isinstance(kinship, ImplicitKinship):
        return replace(kinship, rows=kinship.rows[clones])
    return submatrix(kinship, clones)


class ScanKinships:
    """Kinships come from every clone of the panel, and are then cut down to a scan's own."""

    def __init__(self, inputs: ScanInputs, given: Kinships | None, maf: float, is_users: bool) -> None:
        """``is_users`` says that ``given`` is a matrix of the user's own, which no other may replace."""
        self.is_users = is_users
        self.inputs, self.panel, self.given, self.maf = inputs, inputs.panel, given, maf
        self._files: dict[str, pd.DataFrame] = {}
        self._sums: dict[tuple[object, ...], dict[str, KinshipSum]] = {}
        self._loaded: dict[object, ScanKinship] = {}
        self._is_large = is_large(len(self.panel.samples), inputs.methods)

    def of_all_markers(self, clones: np.ndarray) -> ScanKinship:
        return self._stored("all", clones)

    @cached_property
    def _unlinked(self) -> ScanKinship | None:
        """The kinship without the donor segments; None if every marker that varies follows one."""
        markers = _UnlinkedToSegments(self.inputs.segments.dosages if self.inputs.segments else {})
        if self._is_large:
            kinship = ImplicitKinship.of(self.panel, MarkerGroup(as_sites(self.panel, markers)), self.maf)
            return kinship if kinship.diagonal().any() else None
        total = kinship_sums(self.panel, {"": markers}, maf=self.maf)[""]
        return total.kinship(self.panel.samples).matrix if total.markers and np.ptp(total.triangle) else None

    def _leaves_out_segments(self, scan: ScanSettings) -> bool:
        """A long segment has thousands of markers, so a kinship that holds them takes the segment's effect."""
        is_chosen = self.is_users or scan.kinship or scan.kinship_file or scan.makes_kinship
        has_segments = self.inputs.methods == "default" and self.inputs.segments is not None
        return has_segments and scan.model in ("mlm", "exact_mlm") and not is_chosen

    def covers(self, scan: ScanSettings) -> np.ndarray:
        """Return which clones of the panel have a kinship."""
        covered = np.ones(len(self.panel.samples), bool)
        if scan.kinship_file is not None:
            covered &= self.inputs.clones.isin(self._file(scan.kinship_file).index)
        if self.given is not None and (scan.pcs or (scan.uses_kinships and not scan.makes_kinship)):
            covered &= self.inputs.clones.isin(self.given.clones)
        return covered

    def whole(self, scan: ScanSettings, clones: np.ndarray) -> ScanKinship:
        """The scan's kinship; with ``leave_out: each``, the one that still has every chromosome."""
        if scan.kinship_file is not None:
            names = self.inputs.clones[clones]
            return self._file(scan.kinship_file).loc[names, names].to_numpy()
        if not scan.makes_kinship:
            return self._stored("background" if self._is_background(scan) else "all", clones)
        left_out = None if scan.leave_out in (None, "each") else self._left_out(scan)[0]
        return self._without(scan, left_out, clones)

    def each(self, scan: ScanSettings, clones: np.ndarray) -> Iterator[tuple[str | None, ScanKinship | None]]:
        """Each chromosome that has a kinship of its own, and then None for all the others."""
        if self._leaves_out_segments(scan):
            yield None, None if self._unlinked is None else _among(self._unlinked, clones)
            return
        apart = self._left_out(scan) if scan.leave_out == "each" else []
        for chrom in apart:
            yield chrom, self._without(scan, chrom, clones)
        if len(apart) < len(self.panel.chromosomes):
            yield None, self.whole(scan, clones) if scan.mixed else None

    def _is_background(self, scan: ScanSettings) -> bool:
        """Without diagnostic markers, every marker is background."""
        is_split = self.given is not None and "background" in self.given.names
        return scan.kinship == "background" and (is_split or "diagnostic_markers" in self.inputs.tables)

    def _stored(self, name: str, clones: np.ndarray) -> ScanKinship:
        if (given := self.given) is None or name not in given.names:
            return self._without(ScanSettings.model_validate({"kinship": name}), None, clones)
        if name not in self._loaded:
            self._loaded[name] = (
                ImplicitKinship.of(given.genotypes, given.groups[name], given.maf)
                if given.is_large
                else given.load(name).matrix
            )
        return _among(self._loaded[name], pd.Index(given.clones).get_indexer(self.inputs.clones[clones]))

    def _left_out(self, scan: ScanSettings) -> list[str]:
        lengths = self.panel.chromosome_lengths
        if scan.leave_out == "each":
            least = _SCAFFOLD_SHARE * sum(lengths.values())
            return [chrom for chrom, length in lengths.items() if length >= least]
        if scan.leave_out is None:
            return []
        if (chrom := self.panel.spelling(scan.leave_out)) is None:
            raise Skip(
                f"leave_out names the chromosome {scan.leave_out}, but there are {some_of(lengths, 20)}."
            )
        return [chrom]

    def _without(self, scan: ScanSettings, chrom: str | None, clones: np.ndarray) -> ScanKinship:
        apart = self._left_out(scan)
        maf = self.maf if scan.kinship_maf is None else scan.kinship_maf
        key = (self._is_background(scan), scan.kinship_method, maf, *apart)
        where = "" if chrom is None else f" outside chromosome {chrom}"
        none_left = Skip(
            f"no marker{where} is left for the kinship. Use other markers, or give a kinship_file."
        )
        if self._is_large and scan.kinship_method == "vanraden":
            if (key, chrom) not in self._loaded:
                markers = _OnChromosomes(frozenset(self.panel.chromosomes) - {chrom}, self._markers(scan))
                self._loaded[key, chrom] = ImplicitKinship.of(self.panel, MarkerGroup(markers), maf)
            if not self._loaded[key, chrom].diagonal().any():
                raise none_left
            return _among(self._loaded[key, chrom], clones)
        if key not in self._sums:
            background = self._markers(scan)
            groups = {name: _OnChromosomes(frozenset([name]), background) for name in apart}
            groups[""] = _OnChromosomes(frozenset(self.panel.chromosomes) - set(apart), background)
            self._sums[key] = kinship_sums(
                self.panel, groups, "gcta" if scan.kinship_method == "gcta" else "additive", maf
            )
        total = reduce(add, (part for name, part in self._sums[key].items() if name != chrom))
        if not total.markers or not np.ptp(total.triangle):
            raise none_left
        return among_triangle(total.divided(), clones)

    def _markers(self, scan: ScanSettings) -> Weights:
        if self.given is not None and self._is_background(scan):
            return InSites(self.given.donor_sites(), inside=False)
        return every_marker

    def _file(self, path: str) -> pd.DataFrame:
        if path not in self._files:
            matrix = read_kinship(path)
            clones = pd.Index(self.inputs.names.reconcile(matrix.index, path, self.inputs.results))
            if clones.has_duplicates:
                repeated = matrix.index[clones == clones[clones.duplicated()][0]]
                raise InputError(f"{path}: {some_of(repeated)} are all one clone. Keep one row and column.")
            self._files[path] = matrix.set_axis(clones).set_axis(clones, axis=1)
        return self._files[path]
