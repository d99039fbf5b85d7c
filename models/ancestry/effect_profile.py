"""Where along a donor region its effect on a trait lies.

The region is cut into stretches, and a clone's value is the sum over them of its donor copies times an effect.
Only recombinants tell the stretches apart, so no single place is chosen. The effects are averaged over every
model, each by its posterior probability: no cause, one to three causes at any stretches, or many small ones.
Effects are normal beforehand, so each model's Bayes factor has a closed form.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from numba import njit
from scipy.special import logsumexp

from ceara.models.ancestry.coverage import mean_copies
from ceara.models.ancestry.effects import Decorrelated

STRETCHES = 64
QUANTILES = (np.arange(5) + 0.5) / 5  # The places in its interval at which a crossover is tried.
_ANY_EFFECT = 0.2  # The prior probability that a region has an effect on a trait.
_FEW_CAUSES = {1: 0.3, 2: 0.2, 3: 0.2}  # Given an effect. The rest is for many causes.
_SIZES = (0.25, 0.5, 1.0, 2.0)  # The prior SD of the whole region's effect, in SDs of the clone values.
_ALIKE = 0.5  # With many causes, the share of that variance that is common to all of them.


def stretch_edges(start: int, end: int) -> np.ndarray:
    """Return the edges of a span's stretches. Stretch i runs from ``edges[i] + 1`` to ``edges[i + 1]``."""
    return np.unique(np.linspace(start - 1, end, STRETCHES + 1).round().astype(np.int64))


def expected_copies(segments: pd.DataFrame, clones: int, edges: np.ndarray) -> np.ndarray:
    """Return mean donor copies as clones x stretches, with each segment's ends spread over their intervals."""
    total = np.zeros((clones, len(edges) - 1))
    for quantile in QUANTILES:
        start, end = (
            (segments[f"{side}_low"] * (1 - quantile) + segments[f"{side}_high"] * quantile).round()
            for side in ("start", "end")
        )
        total += mean_copies(segments.assign(start=start, end=np.maximum(start, end)), clones, edges)
    return total / len(QUANTILES)


@dataclass(frozen=True)
class Evidence:
    """X'V^-1 X and X'V^-1 y, for the stretches' copies X. Independent sets of clones add up."""

    information: np.ndarray
    scores: np.ndarray

    def __add__(self, other: Evidence) -> Evidence:
        return Evidence(self.information + other.information, self.scores + other.scores)

    @classmethod
    def of(cls, model: Decorrelated, copies: np.ndarray, nuisance: np.ndarray | None = None) -> Evidence:
        """``copies`` is clones x stretches. ``nuisance`` is a further covariate."""
        design, response = model.transform(copies), model.response
        if nuisance is not None and (column := model.transform(nuisance)).any():
            column /= np.linalg.norm(column)
            design, response = (
                design - np.outer(column, column @ design),
                response - column * (column @ response),
            )
        # The scale of V is that of what the main patterns among the recombinants leave.
        patterns, sizes, _ = np.linalg.svd(design, full_matrices=False)
        patterns = patterns[:, sizes > 1e-6 * sizes[0]][:, : model.degrees // 4]
        left = response - patterns @ (patterns.T @ response)
        variance = max(left @ left, 1e-6 * (response @ response)) / (model.degrees - patterns.shape[1])
        return cls(design.T @ design / variance, design.T @ response / variance)


def effect_profile(evidence: Evidence, spread: float) -> tuple[np.ndarray, float]:
    """Return each stretch's posterior mean effect of one donor copy, and the probability of any effect.

    ``spread`` is the SD of the clone values. With a prior covariance S of the effects, information A and scores b,
    the mean is m = (S^-1 + A)^-1 b, and the log Bayes factor against no effect is (b'm - ln|I + SA|) / 2.
    """
    weights = [np.log1p(-_ANY_EFFECT)]
    means: list[np.ndarray] = [np.zeros(len(evidence.scores))]
    for prior, stretches, covariance in _models(len(evidence.scores)):
        for size in _SIZES:
            scaled = covariance * (size * spread) ** 2
            effects, factors = _solve_each(
                evidence.information, evidence.scores, stretches, np.linalg.inv(scaled)
            )
            shares = np.exp(factors - factors.max())
            total = factors.max() + np.log(shares.sum()) - np.linalg.slogdet(scaled)[1] / 2
            weights.append(total + np.log(_ANY_EFFECT * prior / len(_SIZES) / len(factors)))
            weighted = shares / shares.sum() * effects
            means.append(np.bincount(stretches.ravel(), weighted.ravel(), len(evidence.scores)))
    posterior = np.exp(weights - logsumexp(weights))
    return posterior @ np.array(means), float(1 - posterior[0])


@njit(cache=True, nogil=True, error_model="numpy")
def _solve_each(
    information: np.ndarray, scores: np.ndarray, stretches: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each column of ``stretches``, m = (prior + A)^-1 b and (b'm - ln|prior + A|) / 2 among them.

    LAPACK would spend far longer on so many tiny systems.
    """
    size, count = stretches.shape
    effects, factors, rows = np.empty((size, count)), np.zeros(count), np.empty((size, size + 1))
    for model in range(count):
        for i in range(size):
            for j in range(i, size):
                rows[i, j] = prior[i, j] + information[stretches[i, model], stretches[j, model]]
            rows[i, size] = scores[stretches[i, model]]
        for pivot in range(size):
            factors[model] += (rows[pivot, size] ** 2 / rows[pivot, pivot] - np.log(rows[pivot, pivot])) / 2
            for i in range(pivot + 1, size):
                share = rows[pivot, i] / rows[pivot, pivot]
                for j in range(i, size + 1):
                    rows[i, j] -= share * rows[pivot, j]
        for i in range(size - 1, -1, -1):
            left = rows[i, size]
            for j in range(i + 1, size):
                left -= rows[i, j] * effects[j, model]
            effects[i, model] = left / rows[i, i]
    return effects, factors


def _models(count: int) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Each kind of model's prior probability, its sets of stretches (causes x sets) and their covariance."""
    few = {causes: prior for causes, prior in _FEW_CAUSES.items() if causes <= count}
    for causes, prior in few.items():
        yield prior, _subsets(count, causes), np.eye(causes) / causes
    many = _ALIKE / count**2 + (1 - _ALIKE) / count * np.eye(count)
    yield 1 - sum(few.values()), np.arange(count)[:, None], many


@cache
def _subsets(count: int, size: int) -> np.ndarray:
    return np.array(list(combinations(range(count), size))).T.copy()
