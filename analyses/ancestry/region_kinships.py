"""The kinship of the markers outside each donor region: whole matrices, or factors for many clones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ceara.analyses.kinships import fit_memory
from ceara.analyses.route import is_large
from ceara.execution.operands import Shared
from ceara.genome.notes import Notes
from ceara.genome.regions import Region
from ceara.models.ancestry.effects import Decorrelated, clone_variances
from ceara.models.ancestry.factored_effects import FactorDecorrelated
from ceara.models.kinship import among_triangle
from ceara.models.kinship_factor import KinshipFactor, squared_lengths
from ceara.store.panel import Panel
from ceara.transforms.implicit_kinship import ImplicitKinship
from ceara.transforms.kinship import every_marker, kinship_sums, region_codes
from ceara.transforms.kinship_factors import kinship_factors
from ceara.transforms.marker_products import MarkerGroup

VARIANCE_CLONES = 3_000
_BYTES_A_CLONE = 20_000


@dataclass(frozen=True)
class WholeKinships:
    """The kinship of all markers as a packed triangle, and each region's part: another, or its few markers' codes."""

    whole: Shared[np.ndarray]
    parts: list[Shared[np.ndarray]]

    @classmethod
    def of(cls, panel: Panel, regions: Sequence[Region], maf: float) -> WholeKinships:
        whole, clones = kinship_sums(panel, {"all": every_marker}, maf=maf)["all"], len(panel.samples)
        scale, parts = whole.scale or 1.0, []
        # Scaffolds may have hundreds of regions, whose few markers are smaller than a triangle and share one pass.
        few = [region for region in regions if 2 * panel.within(region).variant_estimate <= clones]
        codes = dict(zip(few, region_codes(panel, few, maf), strict=True))
        for region in regions:
            if region in codes:
                part = codes[region] / np.sqrt(scale)
            else:
                part = (
                    kinship_sums(panel.within(region), {"all": every_marker}, maf=maf)["all"].triangle / scale
                )
            parts.append(panel.executor.share(part.astype(np.float32)))
        return cls(panel.executor.share((whole.triangle / scale).astype(np.float32)), parts)

    def task_bytes(self, clones: int) -> int:
        return fit_memory([clones])

    def variances(
        self, rows: np.ndarray, values: np.ndarray, weights: np.ndarray, covariates: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return ``clone_variances`` of the clones at ``rows``."""
        return clone_variances(values, weights, self._among(self.whole, rows), covariates)

    def covariance(
        self, region: int, rows: np.ndarray, genetic: float, independent: np.ndarray
    ) -> np.ndarray:
        """Return ``genetic`` x the kinship outside a region + diag(``independent``)."""
        outside = self._among(self.whole, rows)
        outside -= self._among(self.parts[region], rows)
        outside *= genetic
        outside.flat[:: len(rows) + 1] += independent
        return outside

    def _among(self, part: Shared[np.ndarray], rows: np.ndarray) -> np.ndarray:
        if (values := part.load()).ndim == 2:
            codes = values.take(rows, axis=1)
            return codes.T @ codes
        return among_triangle(values, rows)


@dataclass(frozen=True)
class FactoredKinships:
    """The same within some directions among the clones, and with the exact diagonal.

    The directions are the leading ones of the kinship's factor, and those of a region's own copies. The kinship along
    the latter decides an effect's standard error, and without it many families would pass for an effect.
    """

    directions: Shared[np.ndarray]
    outside: list[
        Shared[tuple[np.ndarray, np.ndarray, np.ndarray]]
    ]  # Further directions, the kinship's root within all, its diagonal.
    samples: dict[
        bytes, Shared[tuple[np.ndarray, np.ndarray]]
    ]  # For each trait's rows: some, and their kinship.

    @classmethod
    def of(
        cls,
        whole: ImplicitKinship,
        regions: Sequence[Region],
        patterns: Iterable[np.ndarray],
        valued: Sequence[np.ndarray],
    ) -> FactoredKinships:
        panel, maf, share = whole.panel, whole.maf, whole.panel.executor.share
        loadings = kinship_factors(panel, [whole.group], [whole.totals], maf)[0].loadings
        squares, turn = np.linalg.eigh((loadings.T @ loadings).astype(float))
        kept = squares > 1e-5 * squares[-1]
        directions = loadings @ (turn[:, kept] / np.sqrt(squares[kept])).astype(np.float32)
        further = [_beyond(directions, own) for own in patterns]
        ends = np.cumsum([own.shape[1] for own in (directions, *further)])
        of_directions, *of_further = np.split(
            whole.times(np.hstack([directions, *further])), ends[:-1], axis=1
        )
        common, outside = directions.T @ of_directions, []
        for region, own, product in zip(regions, further, of_further, strict=True):
            across, basis = directions.T @ product, np.hstack([directions, own])
            inner = np.block([[common, across], [across.T, own.T @ product]]).astype(float)
            inside = ImplicitKinship.of(panel.within(region), whole.group, maf)
            if part := inside.totals.scale / whole.totals.scale:
                inner -= part * (basis.T @ inside.times(basis))
            values, vectors = np.linalg.eigh(inner)
            root = (vectors * np.sqrt(np.maximum(values, 0))).astype(np.float32)
            outside.append(share((own, root, whole.diagonal() - part * inside.diagonal())))
        samples = {}
        for key, rows in {rows.tobytes(): rows for rows in valued}.items():
            some = np.random.default_rng(0).permutation(len(rows))[:VARIANCE_CLONES]
            samples[key] = share((some, replace(whole, rows=rows[some]).matrix()))
        return cls(share(directions), outside, samples)

    def task_bytes(self, clones: int) -> int:
        return _BYTES_A_CLONE * clones + fit_memory([min(clones, VARIANCE_CLONES)])

    def variances(
        self, rows: np.ndarray, values: np.ndarray, weights: np.ndarray, covariates: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """They are fitted to a sample. Any other clone's independent variance follows from its weight."""
        some, kinship = self.samples[rows.tobytes()].load()
        genetic, independent = clone_variances(values[some], weights[some], kinship, covariates[some])
        order = np.argsort(-weights[some])
        return genetic, np.interp(1 / weights, 1 / weights[some][order], independent[order])

    def covariance(
        self, region: int, rows: np.ndarray, genetic: float, independent: np.ndarray
    ) -> KinshipFactor:
        further, root, diagonal = self.outside[region].load()
        loadings = np.hstack([self.directions.load()[rows], further[rows]]) @ (
            root * np.float32(np.sqrt(genetic))
        )
        rest = np.maximum(genetic * diagonal[rows] - squared_lengths(loadings), 0)
        return KinshipFactor(loadings, rest + independent)


def _beyond(directions: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what the centred columns have outside the orthonormal ``directions``."""
    centred = rest = (columns - columns.mean(axis=0)).astype(np.float32)
    for _ in range(2):
        rest = rest - directions @ (directions.T @ rest)
    vectors, lengths, _ = np.linalg.svd(rest, full_matrices=False)
    return vectors[:, lengths > 1e-3 * np.linalg.norm(centred) + 1e-6]


RegionKinships = WholeKinships | FactoredKinships


def decorrelated(
    values: np.ndarray, covariance: np.ndarray | KinshipFactor, covariates: np.ndarray
) -> Decorrelated:
    """Return the model for either form of covariance."""
    if isinstance(covariance, KinshipFactor):
        return FactorDecorrelated(values, covariance, covariates)
    return Decorrelated(values, covariance, covariates)


def region_kinships(
    panel: Panel,
    regions: Sequence[Region],
    patterns: Iterable[np.ndarray],
    valued: Sequence[np.ndarray],
    maf: float,
    notes: Notes,
) -> RegionKinships:
    """Return the form that suits the panel's size.

    ``patterns`` has the clones x columns that are tested in each region, and ``valued`` each trait's rows.
    """
    if (
        not is_large(len(panel.samples))
        or not (whole := ImplicitKinship.of(panel, MarkerGroup(), maf)).diagonal().any()
    ):
        return WholeKinships.of(panel, regions, maf)
    notes.note(
        f"The effects in {len(panel.samples):,} clones allow for the leading directions of the kinship and those of "
        f"each region's copies. Their variances come from at most {VARIANCE_CLONES:,} clones."
    )
    return FactoredKinships.of(whole, regions, patterns, valued)
