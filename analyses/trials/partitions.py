"""The sets of kinships that models are fitted with: the real partition, random ones, and LDAK's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ceara.analyses.kinships import Kinships
from ceara.analyses.trials.fit_rows import table_of
from ceara.execution.frames import collect, collect_arrow
from ceara.execution.operands import Shared
from ceara.genome.sites import Sites, keyed
from ceara.jobs.runtime.loaders import load_kinships
from ceara.models.kinship import KinshipSum
from ceara.models.trials.kinship_agreement import kinship_correlations
from ceara.transforms.kinship import InSites, kinship_sums
from ceara.transforms.ldak import ldak_weights
from ceara.transforms.marker_effects import kinship_sites

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context

# Random kinships that are summed in one pass over the genotypes, which bounds a task's memory.
_PER_PASS = 5


@dataclass(frozen=True)
class Partition:
    """Kinships of `clones`, ready for tasks. `scales` are their divisors, and `donor_markers` a count."""

    name: str
    weighting: str
    clones: list[str]
    kinships: Shared[Mapping[str, np.ndarray]]
    scales: Mapping[str, float]
    donor_markers: int = 0

    @property
    def donor_fraction(self) -> float | None:
        """The donor markers' part of the sum of 2pq. None if the markers are not partitioned."""
        if "donor" not in self.scales:
            return None
        return self.scales["donor"] / (self.scales["donor"] + self.scales["background"])


def _shared(context: Context, matrices: Mapping[str, np.ndarray]) -> Shared[Mapping[str, np.ndarray]]:
    # They were summed in single precision, so nothing is lost.
    return context.executor.share({name: np.asarray(matrix, np.float32) for name, matrix in matrices.items()})


def real_partition(context: Context) -> Partition | None:
    """The kinship stage's matrices, if there are any."""
    kinships = {
        name: Kinships(context.read_arrow).load(name, np.float32)
        for name in getattr(load_kinships(context), "names", [])
    }
    if not kinships:
        return None
    shared = _shared(context, {name: kinship.matrix for name, kinship in kinships.items()})
    scales = {name: kinship.scale for name, kinship in kinships.items()}
    markers = kinships["donor"].markers if "donor" in kinships else 0
    return Partition("real", "standard", kinships["all"].clones, shared, scales, markers)


def random_partitions(context: Context, real: Partition, count: int) -> list[Partition]:
    """Each has as many "donor" markers as the real one, drawn by the study's seed and its own number."""
    if not count or not real.donor_markers:
        return []
    panel, maf, seed = context.clone_panel(), context.settings.kinship.maf, context.settings.seed
    markers = collect(kinship_sites(panel, maf))
    everything, total = real.kinships.load()["all"], real.scales["all"]
    partitions = []
    for first in range(1, count + 1, _PER_PASS):
        groups = {}
        for number in range(first, min(first + _PER_PASS, count + 1)):
            drawn = np.random.default_rng([seed, number]).choice(
                len(markers), real.donor_markers, replace=False
            )
            groups[f"random_{number}"] = InSites(Sites(markers.iloc[drawn]))
        for name, summed in kinship_sums(panel, groups, maf=maf).items():
            donor = summed.kinship(real.clones).matrix
            scales = {"donor": summed.scale, "background": total - summed.scale}
            background = (total * everything.astype(float) - summed.scale * donor) / scales["background"]
            shared = _shared(context, {"donor": donor, "background": background})
            partitions.append(Partition(name, "standard", real.clones, shared, scales, summed.markers))
    return partitions


def _ldak_partition(context: Context, real: Partition) -> Partition:
    """Write `ldak_weights`, and weight the real partition's kinships by them and by (2pq)^alpha."""
    settings, panel, maf = context.settings.trials, context.clone_panel(), context.settings.kinship.maf
    weights = collect_arrow(ldak_weights(panel, window=settings.ldak_window, maf=maf))
    context.write("ldak_weights", weights)
    markers = keyed(weights).merge(collect(kinship_sites(panel, maf)), on=["chrom", "site"])
    weighted = InSites(
        Sites(markers), (markers["weight"] * markers["variance"] ** settings.ldak_power).to_numpy()
    )
    if real.donor_markers:
        donor = Kinships(context.read_arrow).donor_sites()
        groups = {
            "donor": lambda block: weighted(block) * donor.contains(block),
            "background": lambda block: weighted(block) * ~donor.contains(block),
        }
        sums = kinship_sums(panel, groups, maf=maf)
        sums = {"all": sums["donor"] + sums["background"], **sums}
    else:
        sums = kinship_sums(panel, {"all": weighted}, maf=maf)
    matrices = {name: _with_unit_diagonal(summed, real.clones) for name, summed in sums.items()}
    scales = {name: summed.scale for name, summed in sums.items()}
    return Partition("real", "ldak", real.clones, _shared(context, matrices), scales, real.donor_markers)


def _with_unit_diagonal(summed: KinshipSum, clones: list[str]) -> np.ndarray:
    matrix = summed.kinship(clones).matrix
    return matrix / (np.diag(matrix).mean() or 1)


def compared_partitions(context: Context, real: Partition | None) -> list[Partition]:
    """The real partition and those that the study compares it with. Writes `kinship_correlations`."""
    settings, partitions = context.settings.trials, []
    if real is not None:
        partitions = [real, *([_ldak_partition(context, real)] if settings.ldak else [])]
        partitions += random_partitions(context, real, settings.random_partitions)
    context.write("kinship_correlations", _correlations(partitions))
    return partitions


def _correlations(partitions: Sequence[Partition]) -> pd.DataFrame:
    """Within each partition, and between the real kinships and LDAK's."""
    rows = []
    related = [
        [one for one in partitions if one.name == name] for name in dict.fromkeys(p.name for p in partitions)
    ]
    for family in related:
        matrices = {
            " ".join(
                word for word in (one.weighting, one.name, name) if word not in ("standard", "real")
            ): matrix
            for one in family
            for name, matrix in one.kinships.load().items()
        }
        between, diagonals = kinship_correlations(list(matrices.values()))
        rows += [
            {"kinship_a": a, "kinship_b": b, "off_diagonal": between[i, j], "diagonal": diagonals[i, j]}
            for (i, a), (j, b) in combinations(enumerate(matrices), 2)
        ]
    return table_of("kinship_correlations", rows)
