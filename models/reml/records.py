"""What a mixed model is made of: weighted records with fixed covariates, and random terms."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ceara.genome.errors import CearaError


class FitError(CearaError, ValueError):
    """This model cannot be fitted to these records. The message is the reason, for a table row."""


@dataclass(frozen=True)
class Term:
    """A random term. `levels` has each record's level from 0, or -1 where the term does not apply.

    `kernel` is the covariance between levels, and may be singular. None makes them independent.
    """

    name: str
    levels: np.ndarray
    kernel: np.ndarray | None = None

    @cached_property
    def observed(self) -> np.ndarray:
        """The levels that have a record, in order."""
        return np.flatnonzero(np.bincount(self.levels[self.levels >= 0]))

    def incidence(self, scale: np.ndarray) -> sparse.csr_matrix:
        """Records x observed levels, with `scale` in place of ones."""
        rows = np.flatnonzero(self.levels >= 0)
        observed = self.observed
        columns = np.searchsorted(observed, self.levels[rows])
        return sparse.csr_matrix((scale[rows], (rows, columns)), shape=(len(scale), len(observed)))

    def lies_within(self, other: Term) -> bool:
        """Whether each level of this term falls inside one level of `other`."""
        present = self.levels >= 0
        inner, outer = self.levels[present], other.levels[present]
        parent = np.zeros(self.levels.max() + 1, dtype=np.int64)
        parent[inner] = outer
        return bool((outer >= 0).all() and (parent[inner] == outer).all())


@dataclass(frozen=True)
class Records:
    """Values, intercept and covariates, all multiplied by the square root of the weights."""

    response: np.ndarray
    fixed: np.ndarray
    root_weights: np.ndarray
    mean: float

    @classmethod
    def of(
        cls, values: np.ndarray, covariates: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Records:
        """Check and centre the data; centring leaves the likelihood as it is. Nothing may be missing."""
        values = np.asarray(values, dtype=float)
        count = len(values)
        covariates = np.empty((count, 0)) if covariates is None else np.column_stack([covariates])
        weights = np.ones(count) if weights is None else np.asarray(weights, dtype=float)
        if len(covariates) != count or len(weights) != count:
            raise ValueError(f"{count} values, {len(covariates)} rows of covariates, {len(weights)} weights")
        if count < covariates.shape[1] + 3:
            raise FitError(f"too few records ({count})")
        if not (np.isfinite(values).all() and np.isfinite(covariates).all()):
            raise FitError("a value or covariate is missing or infinite")
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise FitError("a weight is not a positive number")
        if np.ptp(values) <= 1e-12 * np.abs(values).max():
            raise FitError("the trait is constant")
        root = np.sqrt(weights)
        fixed = np.column_stack([np.ones(count), covariates - covariates.mean(axis=0)]) * root[:, None]
        records = cls((values - values.mean()) * root, fixed, root, float(values.mean()))
        records._check_fixed()
        return records

    def _check_fixed(self) -> None:
        columns = np.column_stack([self.fixed, self.response])
        columns /= np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        unexplained = np.abs(np.diag(np.linalg.qr(columns, mode="r")))
        if unexplained[:-1].min() < 1e-7:
            raise FitError("aliased covariates: one is constant, or follows from the others")
        if unexplained[-1] < 1e-7:
            raise FitError("the covariates explain the trait exactly")

    def __len__(self) -> int:
        return len(self.response)

    @property
    def variance(self) -> float:
        """The response's mean square, which sets the scale of starting values."""
        return float(self.response @ self.response) / (len(self) - 1)

    @property
    def loglik_constant(self) -> float:
        """What puts a log-likelihood on lme4's scale: sum(ln w)/2 - (n - k) ln(2 pi)/2."""
        freedom = len(self) - self.fixed.shape[1]
        return float(np.log(self.root_weights).sum() - 0.5 * freedom * np.log(2 * np.pi))
