"""The covariance structures that a term or the residuals may have between their groups."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from ceara.models.reml.covariance import TINY, Quantity, RowwiseStructure, Structure
from ceara.models.reml.optimise import Limits

# With more groups than this, the equations hold a factor-analytic term's factors and specific effects.
MOST_GROUPS_IN_FULL = 20
NAMES = ("identity", "diagonal", "compound", "corh", "unstructured", "fa1", "fa2")


@dataclass(frozen=True)
class Known(RowwiseStructure):
    """A matrix that is given, and not estimated."""

    given: np.ndarray | None = None

    def limits(self) -> Limits:
        return Limits.of_variances(0)

    def start(self, share: float, attempt: int) -> np.ndarray:
        return np.empty(0)

    def unit_matrix(self, theta: np.ndarray) -> np.ndarray:
        return self.given / np.outer(self.scales, self.scales)

    def unit_rows(self, theta: np.ndarray, groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return np.empty((len(groups), 0))


@dataclass(frozen=True)
class Diagonal(Structure):
    """Independent groups, each with its variance."""

    @property
    def is_diagonal(self) -> bool:
        return True

    def _owners(self) -> np.ndarray:
        """The parameter that is each group's variance."""
        return np.arange(self.size)

    def limits(self) -> Limits:
        return Limits.of_variances(self._owners()[-1] + 1, self.floor)

    def start(self, share: float, attempt: int) -> np.ndarray:
        return np.full(self._owners()[-1] + 1, share)

    def unit_matrix(self, theta: np.ndarray) -> np.ndarray:
        return np.diag(theta[self._owners()])

    def unit_derivatives(self, theta: np.ndarray, sensitivity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(self._owners(), sensitivity.diagonal()), np.zeros((len(theta), len(theta)))

    def working(
        self, theta: np.ndarray, table: np.ndarray, levels: np.ndarray, groups: np.ndarray, by: np.ndarray
    ) -> np.ndarray | sparse.spmatrix:
        values = table[levels, groups] * by * self.scales[groups] ** 2
        if len(theta) == 1:
            return values[:, None]
        return sparse.csr_matrix((values, groups, np.arange(len(groups) + 1)), (len(groups), len(theta)))

    def root_pattern(self) -> np.ndarray:
        return np.eye(self.size, dtype=bool)

    def root(self, theta: np.ndarray) -> np.ndarray:
        return np.diag(self.scales * np.sqrt(theta[self._owners()] + TINY))

    def root_derivatives(
        self, theta: np.ndarray, root: np.ndarray, product: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.unit_derivatives(theta, np.diag(product.diagonal() / root.diagonal() * self.scales**2))


@dataclass(frozen=True)
class Identity(Diagonal):
    """Independent groups with one variance. The scales are all the same."""

    def _owners(self) -> np.ndarray:
        return np.zeros(self.size, dtype=np.int64)

    def quantities(self, theta: np.ndarray) -> list[Quantity]:
        unit = self.scales[:1] ** 2
        return [Quantity("variance", -1, -1, (theta[0] + self.lift) * unit[0], unit)]


@dataclass(frozen=True)
class Compound(RowwiseStructure):
    """A main effect, and an interaction with one variance in all groups. The scales are all the same."""

    def limits(self) -> Limits:
        return Limits.of_variances(2, np.array([0, self.floor]))

    def start(self, share: float, attempt: int) -> np.ndarray:
        return np.full(2, share / 2)

    def unit_matrix(self, theta: np.ndarray) -> np.ndarray:
        return theta[0] + theta[1] * np.eye(self.size)

    def unit_rows(self, theta: np.ndarray, groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack([vectors.sum(axis=1), vectors[np.arange(len(groups)), groups]])

    def root_pattern(self) -> np.ndarray:
        return np.column_stack([np.ones(self.size), np.eye(self.size)]) > 0

    def root(self, theta: np.ndarray) -> np.ndarray:
        return self.scales[0] * self.root_pattern() * np.repeat(np.sqrt(theta + TINY), [1, self.size])

    def root_derivatives(
        self, theta: np.ndarray, root: np.ndarray, product: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sums = np.array([product[:, 0].sum(), np.trace(product[:, 1:])])
        return sums / root[0, :2] * self.scales[0] ** 2, np.zeros((2, 2))

    def quantities(self, theta: np.ndarray) -> list[Quantity]:
        units = self.scales[0] ** 2 * np.eye(2)
        return [
            Quantity(name, -1, -1, unit @ (theta + [0, self.lift]), unit)
            for name, unit in zip(("main", "interaction"), units, strict=True)
        ]


@dataclass(frozen=True)
class CommonCorrelation(RowwiseStructure):
    """A standard deviation for each group, and then one correlation, which may be negative."""

    def limits(self) -> Limits:
        lower = np.append(np.zeros(self.size), -1 / (self.size - 1))
        return Limits.of_others(lower, np.append(np.full(self.size, np.inf), 1), reach=0.4)

    def start(self, share: float, attempt: int) -> np.ndarray:
        spread = np.random.default_rng(attempt).uniform(0.3, 1.7, self.size) ** (attempt > 1)
        return np.append(spread * np.sqrt(share), -0.5 / (self.size - 1) if attempt % 2 else 0.4)

    def _correlations(self, theta: np.ndarray) -> np.ndarray:
        return theta[-1] + (1 - theta[-1]) * np.eye(self.size)

    def unit_matrix(self, theta: np.ndarray) -> np.ndarray:
        return np.outer(theta[:-1], theta[:-1]) * self._correlations(theta) + self.floor * np.eye(self.size)

    def unit_rows(self, theta: np.ndarray, groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        deviations, records = theta[:-1], np.arange(len(groups))
        weighted = self._correlations(theta)[groups] * vectors
        rows = weighted * deviations[groups, None]
        rows[records, groups] += weighted @ deviations
        others = vectors @ deviations - vectors[records, groups] * deviations[groups]
        return np.column_stack([rows, others * deviations[groups]])

    def unit_derivatives(self, theta: np.ndarray, sensitivity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, bend = super().unit_derivatives(theta, sensitivity)
        bend[:-1, :-1] = -2 * sensitivity * self._correlations(theta)
        bend[-1, :-1] = bend[:-1, -1] = -2 * (sensitivity @ theta[:-1] - sensitivity.diagonal() * theta[:-1])
        return gradient, bend

    def quantities(self, theta: np.ndarray) -> list[Quantity]:
        return [
            *super().quantities(theta),
            Quantity("correlation", -1, -1, theta[-1], np.eye(len(theta))[-1]),
        ]


@dataclass(frozen=True)
class Unstructured(RowwiseStructure):
    """Any covariance matrix, as LL' with a square L, so that a singular one is an ordinary point."""

    @property
    def rank(self) -> int:
        return self.size

    def loadings(self, theta: np.ndarray) -> np.ndarray:
        """L, whose columns follow each other in `theta`."""
        return theta[: self.size * self.rank].reshape(self.rank, self.size).T

    def limits(self) -> Limits:
        endless = np.full(self.size * self.rank, np.inf)
        return Limits.of_others(-endless, endless, reach=0.5)

    def start(self, share: float, attempt: int) -> np.ndarray:
        return np.linalg.cholesky(share * (0.1 + 0.9 * np.eye(self.size))).T.ravel()

    def unit_matrix(self, theta: np.ndarray) -> np.ndarray:
        return self.loadings(theta) @ self.loadings(theta).T + self.floor * np.eye(self.size)

    def unit_rows(self, theta: np.ndarray, groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        loadings = self.loadings(theta)
        rows = loadings[groups][:, :, None] * vectors[:, None, :]
        rows[np.arange(len(groups)), :, groups] += vectors @ loadings
        return rows.reshape(len(groups), self.size * self.rank)

    def unit_derivatives(self, theta: np.ndarray, sensitivity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Where the data vary more than the matrix allows, the average information falls short of the observed
        # by half of this term. Leaving that half out makes a factor-analytic fit up to five times shorter.
        values, vectors = np.linalg.eigh(sensitivity)
        bend = -(vectors * (values + np.minimum(values, 0))) @ vectors.T
        return 2 * (sensitivity @ self.loadings(theta)).T.ravel(), np.kron(np.eye(self.rank), bend)

    def rotations(self, theta: np.ndarray) -> np.ndarray:
        left, lengths, axes = np.linalg.svd(self.loadings(theta), full_matrices=False)
        principal, pairs = left * np.maximum(lengths, 1e-100), list(combinations(range(self.rank), 2))
        turns = np.zeros((len(pairs), len(theta)))
        for turn, (a, b) in zip(turns, pairs, strict=True):
            moved = np.outer(axes[a], principal[:, b]) - np.outer(axes[b], principal[:, a])
            turn[: moved.size] = moved.ravel() / np.linalg.norm(moved)
        return turns

    def quantities(self, theta: np.ndarray) -> list[Quantity]:
        return super().quantities(theta) + self._report("covariance", theta, *np.triu_indices(self.size, 1))


@dataclass(frozen=True)
class FactorAnalytic(Unstructured):
    """LL' + diag(specific), with `factors` columns of loadings. A `thin` root is [L, diag(specific)^1/2]."""

    factors: int = 1
    thin: bool = False

    @property
    def rank(self) -> int:
        return self.factors

    def limits(self) -> Limits:
        return Limits.join([super().limits(), Limits.of_variances(self.size, self.floor)])

    def start(self, share: float, attempt: int) -> np.ndarray:
        loadings = np.random.default_rng(attempt).normal(0, 0.3, (self.rank, self.size))
        loadings[0] = 0.7 + loadings[0] * min(attempt, 3) / 2
        return np.append(np.sqrt(share) * loadings, np.full(self.size, 0.4 * share))

    def unit_matrix(self, theta: np.ndarray) -> np.ndarray:
        return self.loadings(theta) @ self.loadings(theta).T + np.diag(theta[-self.size :])

    def unit_rows(self, theta: np.ndarray, groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        own = vectors * (groups[:, None] == np.arange(self.size))
        return np.hstack([super().unit_rows(theta, groups, vectors), own])

    def unit_derivatives(self, theta: np.ndarray, sensitivity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, bend = super().unit_derivatives(theta, sensitivity)
        return np.append(gradient, sensitivity.diagonal()), np.pad(bend, (0, self.size))

    def root_pattern(self) -> np.ndarray:
        if not self.thin:
            return super().root_pattern()
        return np.hstack([np.ones((self.size, self.rank)), np.eye(self.size)]) > 0

    def root(self, theta: np.ndarray) -> np.ndarray:
        if not self.thin:
            return super().root(theta)
        specific = np.diag(np.sqrt(theta[-self.size :] + TINY))
        return self.scales[:, None] * np.hstack([self.loadings(theta), specific])

    def root_derivatives(
        self, theta: np.ndarray, root: np.ndarray, product: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.thin:
            return super().root_derivatives(theta, root, product)
        by_loading = 2 * self.scales * product[:, : self.rank].T
        by_specific = product.diagonal(self.rank) / root.diagonal(self.rank) * self.scales**2
        return np.append(by_loading, by_specific), np.zeros((len(theta), len(theta)))

    def quantities(self, theta: np.ndarray) -> list[Quantity]:
        """The loadings are turned to their principal axes, and have no standard errors."""
        units = np.eye(len(theta))[-self.size :] * self.scales[:, None] ** 2
        found = Structure.quantities(self, theta)
        found += [
            Quantity("specific", group, -1, unit @ (theta + self.lift), unit)
            for group, unit in enumerate(units)
        ]
        left, lengths, _ = np.linalg.svd(self.scales[:, None] * self.loadings(theta), full_matrices=False)
        for number, column in enumerate((left * lengths * np.copysign(1, left.sum(axis=0))).T, 1):
            found += [
                Quantity(f"loading{number}", group, -1, value, 0 * theta)
                for group, value in enumerate(column)
            ]
        return found


def factor_count(name: str) -> int | None:
    """The k of a structure that is named `fak`."""
    found = re.fullmatch(r"fa([1-9]\d*)", name)
    return int(found[1]) if found else None


def structure_of(form: str | np.ndarray, scales: np.ndarray, floor: float, is_sparse: bool) -> Structure:
    """The structure with this name or known matrix. `is_sparse` says that its levels have a sparse inverse."""
    if not isinstance(form, str):
        return Known(scales, given=form)
    common = np.full(len(scales), np.sqrt(np.mean(scales**2)))
    if len(scales) == 1 or form == "identity":
        return Identity(common, floor)
    if form == "compound":
        return Compound(common, floor)
    if factors := factor_count(form):
        return FactorAnalytic(scales, floor, factors, is_sparse or len(scales) > MOST_GROUPS_IN_FULL)
    named: dict[str, type[Structure]] = {
        "diagonal": Diagonal,
        "corh": CommonCorrelation,
        "unstructured": Unstructured,
    }
    return named[form](scales, floor)
