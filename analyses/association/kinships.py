"""The kinship that each scan asks for: the kinship stage's, one made for it, or the user's file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np
import pandas as pd

from ceara.analyses.association.inputs import Absent
from ceara.analyses.kinships import Kinships
from ceara.conf.sections.association import ScanSettings
from ceara.formats.kinship_table import read_kinship
from ceara.genome.block import Block
from ceara.genome.errors import InputError, some_of
from ceara.jobs.runtime.context import Context
from ceara.jobs.runtime.loaders import load_kinships, load_names
from ceara.models.kinship import KinshipSum
from ceara.store.panel import Panel
from ceara.transforms.kinship import InSites, Weights, every_marker, kinship_sums

_SCAFFOLD_SHARE = 0.005  # `leave_out: each` spares sequences below this share of the genome.


@dataclass(frozen=True)
class _OnChromosomes:
    chromosomes: frozenset[str]
    markers: Weights

    def __call__(self, block: Block) -> np.ndarray:
        return self.markers(block) if block.chrom in self.chromosomes else np.zeros(len(block), bool)


class ScanKinships:
    """Kinships come from every clone of the panel, and are then cut down to a scan's own."""

    def __init__(self, context: Context, panel: Panel) -> None:
        self.context, self.panel = context, panel
        self._files: dict[str, pd.DataFrame] = {}
        self._sums: dict[tuple[object, ...], dict[str, KinshipSum]] = {}

    @cached_property
    def of_all_markers(self) -> np.ndarray:
        return self._stored("all")

    def covers(self, scan: ScanSettings) -> np.ndarray:
        """Which clones of the panel have a kinship."""
        if scan.kinship_file is None:
            return np.ones(len(self.panel.samples), bool)
        return pd.Index(self.panel.samples).isin(self._file(scan.kinship_file).index)

    def whole(self, scan: ScanSettings, clones: np.ndarray) -> np.ndarray:
        """The scan's kinship; with ``leave_out: each``, the one that still has every chromosome."""
        if scan.kinship_file is not None:
            names = pd.Index(self.panel.samples)[clones]
            return self._file(scan.kinship_file).loc[names, names].to_numpy()
        if scan.kinship_method == "vanraden" and scan.kinship_maf is None and scan.leave_out is None:
            stored = self._stored("background") if self._is_background(scan) else self.of_all_markers
            return stored[np.ix_(clones, clones)]
        return self._without(
            scan, None if scan.leave_out in (None, "each") else self._left_out(scan)[0], clones
        )

    def each(self, scan: ScanSettings, clones: np.ndarray) -> Iterator[tuple[str | None, np.ndarray | None]]:
        """Each chromosome that has a kinship of its own, and then None for all the others."""
        own = self._left_out(scan) if scan.leave_out == "each" else []
        for chrom in own:
            yield chrom, self._without(scan, chrom, clones)
        if len(own) < len(self.panel.chromosomes):
            yield None, self.whole(scan, clones) if scan.mixed else None

    def _is_background(self, scan: ScanSettings) -> bool:
        """Without diagnostic markers, every marker is background."""
        return scan.kinship == "background" and self.context.has("diagnostic_markers")

    def _stored(self, name: str) -> np.ndarray:
        if name in getattr(load_kinships(self.context), "names", []):
            return Kinships(self.context.read_arrow).load(name).matrix
        return self._without(
            ScanSettings.model_validate({"kinship": name}), None, np.arange(len(self.panel.samples))
        )

    def _left_out(self, scan: ScanSettings) -> list[str]:
        lengths = self.panel.chromosome_lengths
        if scan.leave_out == "each":
            least = _SCAFFOLD_SHARE * sum(lengths.values())
            return [chrom for chrom, length in lengths.items() if length >= least]
        if scan.leave_out is None:
            return []
        if (chrom := self.panel.spelling(scan.leave_out)) is None:
            raise Absent(
                f"leave_out names the chromosome {scan.leave_out}, but there are {some_of(lengths, 20)}."
            )
        return [chrom]

    def _without(self, scan: ScanSettings, chrom: str | None, clones: np.ndarray) -> np.ndarray:
        apart = self._left_out(scan)
        maf = self.context.settings.kinship.maf if scan.kinship_maf is None else scan.kinship_maf
        key = (self._is_background(scan), scan.kinship_method, maf, *apart)
        if key not in self._sums:
            markers: Weights = (
                InSites(Kinships(self.context.read_arrow).donor_sites(), inside=False)
                if key[0]
                else every_marker
            )
            groups = {name: _OnChromosomes(frozenset([name]), markers) for name in apart}
            groups[""] = _OnChromosomes(frozenset(self.panel.chromosomes) - set(apart), markers)
            self._sums[key] = kinship_sums(
                self.panel, groups, "gcta" if scan.kinship_method == "gcta" else "additive", maf
            )
        total = reduce(add, (part for name, part in self._sums[key].items() if name != chrom))
        if not total.markers or not np.ptp(total.triangle):
            where = "" if chrom is None else f" outside chromosome {chrom}"
            raise Absent(
                f"no marker{where} is left for the kinship. Use other markers, or give a kinship_file."
            )
        return total.kinship(self.panel.samples).matrix[np.ix_(clones, clones)]

    def _file(self, path: str) -> pd.DataFrame:
        if path not in self._files:
            matrix = read_kinship(path)
            clones = pd.Index(load_names(self.context).reconcile(matrix.index, path, self.context))
            if clones.has_duplicates:
                repeated = matrix.index[clones == clones[clones.duplicated()][0]]
                raise InputError(f"{path}: {some_of(repeated)} are all one clone. Keep one row and column.")
            self._files[path] = matrix.set_axis(clones).set_axis(clones, axis=1)
        return self._files[path]
