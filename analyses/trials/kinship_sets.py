"""The sets of kinships that models are fitted with: the given one, random partitions, and LDAK's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from ceara.analyses.kinships import Kinships
from ceara.analyses.results import Results
from ceara.conf.fields import Methods
from ceara.conf.sections.trials import TrialSettings
from ceara.execution.executor import Executor
from ceara.execution.frames import collect, collect_arrow
from ceara.execution.operands import Shared
from ceara.genome.errors import InputError
from ceara.genome.sites import Sites, keyed
from ceara.models.kinship import KinshipSum
from ceara.models.trials.kinship_agreement import kinship_correlations
from ceara.store.panel import Panel
from ceara.transforms.kinship import InSites, kinship_sums
from ceara.transforms.ldak import ldak_weights
from ceara.transforms.marker_effects import kinship_sites

# Random kinships that are summed in one pass over the genotypes, which bounds a task's memory.
_PER_PASS = 5


@dataclass(frozen=True)
class KinshipSet:
    """Kinships of `clones`, ready for tasks. `scales` are their divisors, and `donor_markers` a count."""

    partition: str  # `real`, or such as `random_1`.
    weighting: str
    clones: list[str]
    matrices: Shared[Mapping[str, np.ndarray]]
    scales: Mapping[str, float]
    donor_markers: int = 0
    large: Kinships | None = None  # In the place of the matrices, on the large route.

    @property
    def donor_fraction(self) -> float | None:
        """The donor markers' part of the sum of 2pq. None if the markers are not partitioned."""
        if "donor" not in self.scales:
            return None
        return self.scales["donor"] / (self.scales["donor"] + self.scales["background"])


@dataclass(frozen=True)
class KinshipSource:
    """Kinships and, if they are at hand, the genotypes and the `maf` behind them, from which to make others."""

    kinships: Kinships
    executor: Executor
    genotypes: Panel | None = None
    maf: float = 0.0

    @cached_property
    def given(self) -> KinshipSet:
        """The kinships as they were given, loaded once."""
        return self._set_of(
            {name: self.kinships.load(name, np.float32).matrix for name in self.kinships.names}
        )

    def for_models(self, methods: Methods, needs_matrices: bool) -> KinshipSet:
        """Return the given kinships: on the large route, unless the methods or the settings need them whole."""
        if self.kinships.is_large and methods != "published" and not needs_matrices:
            return replace(self._set_of({}), large=self.kinships)
        return self.given

    def _set_of(self, matrices: Mapping[str, np.ndarray]) -> KinshipSet:
        kinships, shared = self.kinships, self._share(matrices)
        donor_markers = kinships.markers.get("donor", 0)
        return KinshipSet("real", "standard", kinships.clones, shared, kinships.scales, donor_markers)

    def random_partitions(self, count: int, seed: int) -> list[KinshipSet]:
        """Return partitions with as many "donor" markers as the given one, each drawn by `seed` and its number."""
        if not count or "donor" not in self.kinships.names:
            return []
        given, panel = self.given, self._genotypes_for("random_partitions")
        markers = self._markers
        everything, total = given.matrices.load()["all"], given.scales["all"]
        partitions = []
        for first in range(1, count + 1, _PER_PASS):
            groups = {}
            for number in range(first, min(first + _PER_PASS, count + 1)):
                generator = np.random.default_rng([seed, number])
                drawn = generator.choice(len(markers), given.donor_markers, replace=False)
                groups[f"random_{number}"] = InSites(Sites(markers.iloc[drawn]))
            for name, summed in kinship_sums(panel, groups, maf=self.maf).items():
                donor = summed.kinship(given.clones).matrix
                scales = {"donor": summed.scale, "background": total - summed.scale}
                background = (total * everything.astype(float) - summed.scale * donor) / scales["background"]
                shared = self._share({"donor": donor, "background": background})
                partitions.append(KinshipSet(name, "standard", given.clones, shared, scales, summed.markers))
        return partitions

    def ldak_weighted(self, results: Results, settings: TrialSettings) -> KinshipSet:
        """Add `ldak_weights`, and return the given partition with its markers weighted by them and (2pq)^alpha."""
        given, panel, maf = self.given, self._genotypes_for("ldak"), self.maf
        weights = collect_arrow(ldak_weights(panel, window=settings.ldak_window, maf=maf))
        results.add("ldak_weights", weights)
        markers = keyed(weights).merge(self._markers, on=["chrom", "site"])
        weighted = InSites(
            Sites(markers), (markers["weight"] * markers["variance"] ** settings.ldak_power).to_numpy()
        )
        if given.donor_markers:
            donor = self.kinships.donor_sites()
            groups = {
                "donor": lambda block: weighted(block) * donor.contains(block),
                "background": lambda block: weighted(block) * ~donor.contains(block),
            }
            sums = kinship_sums(panel, groups, maf=maf)
            sums = {"all": sums["donor"] + sums["background"], **sums}
        else:
            sums = kinship_sums(panel, {"all": weighted}, maf=maf)
        shared = self._share(
            {name: _with_unit_diagonal(summed, given.clones) for name, summed in sums.items()}
        )
        scales = {name: summed.scale for name, summed in sums.items()}
        return KinshipSet("real", "ldak", given.clones, shared, scales, given.donor_markers)

    @cached_property
    def _markers(self) -> pd.DataFrame:
        """Those that count in a kinship, found in one pass for all the sets."""
        assert self.genotypes is not None
        return collect(kinship_sites(self.genotypes, self.maf))

    def _genotypes_for(self, setting: str) -> Panel:
        if self.genotypes is None:
            raise InputError(f"{setting} needs genotypes, and only a kinship was given.")
        return self.genotypes

    def _share(self, matrices: Mapping[str, np.ndarray]) -> Shared[Mapping[str, np.ndarray]]:
        # They were summed in single precision, so nothing is lost.
        return self.executor.share(
            {name: np.asarray(matrix, np.float32) for name, matrix in matrices.items()}
        )


def _with_unit_diagonal(summed: KinshipSum, clones: list[str]) -> np.ndarray:
    matrix = summed.kinship(clones).matrix
    return matrix / (np.diag(matrix).mean() or 1)


def correlation_rows(kinship_sets: Sequence[KinshipSet]) -> Iterator[dict[str, object]]:
    """Yield the rows of `kinship_correlations`: within each partition, and between its two weightings."""
    for partition in dict.fromkeys(kinships.partition for kinships in kinship_sets):
        matrices = {
            " ".join(
                word for word in (kinships.weighting, partition, name) if word not in ("standard", "real")
            ): matrix
            for kinships in kinship_sets
            if kinships.partition == partition
            for name, matrix in kinships.matrices.load().items()
        }
        if len(matrices) < 2:
            continue
        between, diagonals = kinship_correlations(list(matrices.values()))
        for (i, a), (j, b) in combinations(enumerate(matrices), 2):
            yield {"kinship_a": a, "kinship_b": b, "off_diagonal": between[i, j], "diagonal": diagonals[i, j]}
