"""One trait's genetic variances, from what the plots say of each clone and the kinships between them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import inv

from ceara.models.evaluation.kernels import Kernel, LowRankKernel
from ceara.models.reml import FitError
from ceara.models.reml.dense import DenseLikelihood, check_order, lower_triangle
from ceara.models.reml.optimise import Evaluation, Limits, Optimum, maximise

ADDITIVE_TERMS = ("all", "donor", "background")
# An optional term must raise the log-likelihood by this much: a test at 5%, for a variance that may be zero.
LEAST_GAIN = 1.35
# However well the markers fit, this share of the values' variance is taken to be error.
LEAST_ERROR = 0.01
# Few clones can hardly tell the markers' additive variance from the rest. So the log-likelihood loses this much
# for a rest as large as the whole genetic variance, which is a weak prior for the markers.
NON_ADDITIVE_PENALTY = 3.0
# An untested clone takes its cohort from this many of the tested ones, or from a tenth of them.
CLOSEST_RELATIVES = 20
_CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Evidence:
    """Unshrunk `values` of the clones in `rows`, and the covariance of their `errors`.

    Each of the `sets` has an unknown mean of its own. `own_errors` are the error variances if that mean and all
    other clones were known. `freedom` is the degrees of freedom behind the errors' size, and 0 if only their
    proportions are known. `cohorts` is clones x effects, for differences between the groups in which they entered.
    """

    rows: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    own_errors: np.ndarray
    sets: np.ndarray
    freedom: int
    cohorts: np.ndarray
    least_scale: float = 0.0  # The errors are known to be at least this many times as large.

    @classmethod
    def of_values(cls, rows: np.ndarray, values: np.ndarray, weights: np.ndarray) -> Evidence:
        """Independent values, whose error variances are in proportion to 1 / weight."""
        check_order(len(rows))
        return cls(rows, values, np.diag(1 / weights), 1 / weights, 0 * rows, 0, np.empty((len(rows), 0)))

    @classmethod
    def of_likelihood(
        cls,
        rows: np.ndarray,
        matrix: np.ndarray,
        sums: np.ndarray,
        sets: np.ndarray,
        freedom: int,
        cohorts: np.ndarray,
    ) -> Evidence:
        """From M and r of exp(r'g - g'Mg / 2). What M does not determine gets a very large error."""
        ridge = 1e-6 * matrix.diagonal().mean()
        if not ridge > 0:
            raise FitError("no trial compares two of these clones")
        precision = (matrix + matrix.T) / 2 + ridge * np.eye(len(rows))
        errors, sizes = inv(precision), np.bincount(sets)[sets]
        own_errors = np.maximum(1 - 1 / sizes, 0.5) / precision.diagonal()
        return cls(rows, errors @ sums, (errors + errors.T) / 2, own_errors, sets, freedom, cohorts)

    @property
    def fixed(self) -> np.ndarray:
        return (self.sets[:, None] == np.unique(self.sets)).astype(float)

    def within_sets(self, columns: np.ndarray) -> np.ndarray:
        """The columns less their sets' means, which are weighted by precision."""
        weighted = self.fixed / self.own_errors[:, None]
        return columns - self.fixed @ ((weighted / weighted.sum(axis=0)).T @ columns)


@dataclass(frozen=True)
class TraitFit:
    """The `variances` of the `kernels`, of an independent `clone` term, and the errors' multiplier, `residual`."""

    evidence: Evidence
    kernels: dict[str, Kernel]
    variances: dict[str, float]
    loglik: float
    without_error: bool  # The errors' multiplier ended at its floor.

    @property
    def additive_variance(self) -> float:
        return sum(self.variances.get(name, 0.0) for name in ADDITIVE_TERMS)

    @property
    def genetic_variance(self) -> float:
        """Within a cohort."""
        return self.additive_variance + sum(
            self.variances.get(name, 0) for name in ("pedigree", "dominance", "clone")
        )

    @property
    def unmarked_variance(self) -> float:
        """The part of the `clone` variance that counts as additive, so that half of the genetic variance is.

        Too few markers leave additive variance in that term. A clone's own plots would then count for nothing.
        """
        shown = self.additive_variance + self.variances.get("pedigree", 0)
        return float(np.clip(self.genetic_variance / 2 - shown, 0, self.variances["clone"]))

    @property
    def own_variances(self) -> np.ndarray:
        """The variance of each value that no other clone shares."""
        return self.variances["clone"] + self.variances["residual"] * self.evidence.own_errors


@dataclass(frozen=True)
class Search:
    """Each variance's floor, what a unit of it costs in log-likelihood, and the rise at which a climb stops."""

    floors: np.ndarray
    penalties: np.ndarray
    tolerance: float

    def limits(self, start: np.ndarray, free: np.ndarray) -> Limits:
        """The bounds that hold each variance at its `start`, unless it is `free`."""
        lower, upper = np.where(free, self.floors, start), np.where(free, np.inf, start)
        return Limits(lower, upper, np.full(len(free), np.inf))


class Likelihood(Protocol):
    """A REML likelihood in the variances of some terms, then the errors' multiplier, then the independent clones."""

    def set_terms(
        self, evidence: Evidence, kernels: Mapping[str, Kernel], cohorts: np.ndarray | None
    ) -> dict[str, float]:
        """Take the terms, with any loadings of the tested clones' `cohorts` last. Return each one's variance."""

    def climb(self, search: Search, start: np.ndarray, free: np.ndarray, warm: bool) -> Optimum:
        """Maximise over the `free` variances. Raises FitError."""

    def revisited(self, search: Search, at: Optimum, number: int) -> Optimum:
        """Return an earlier optimum, comparable with the latest one and with the derivatives by this variance."""

    def closest(self, variances: Mapping[str, float]) -> str:
        """Return the kernel that says which clones are close relatives."""

    @property
    def constant(self) -> float:
        """What the log-likelihood lacks."""


class _DenseLikelihood:
    def set_terms(
        self, evidence: Evidence, kernels: Mapping[str, Kernel], cohorts: np.ndarray | None
    ) -> dict[str, float]:
        matrices = {name: kernel.block(evidence.rows, evidence.rows) for name, kernel in kernels.items()}
        if cohorts is not None:
            matrices["cohort"] = cohorts @ cohorts.T
        deviations, self._freedom = evidence.within_sets(evidence.values), evidence.freedom
        triangles = [lower_triangle(matrix) for matrix in (*matrices.values(), evidence.errors)]
        self._dense = DenseLikelihood(deviations, evidence.fixed, triangles, 0.0)
        return {name: matrix.diagonal().mean() - matrix.mean() for name, matrix in matrices.items()}

    def _evaluate(self, variances: np.ndarray) -> Evaluation:
        """The likelihood, with that of the repeated plots, which put the errors' multiplier at 1."""
        found = self._dense.evaluate(np.append(variances[:-1], max(variances[-1], 1e-100)))
        freedom, scale = self._freedom, variances[-2]
        found.traces[-2] += freedom / scale
        found.quadratics[-2] += freedom / scale**2
        found.information[-2, -2] += 0.5 * freedom / scale**3
        return replace(found, loglik=found.loglik - 0.5 * freedom * (np.log(scale) + 1 / scale - 1))

    def climb(self, search: Search, start: np.ndarray, free: np.ndarray, warm: bool) -> Optimum:
        evaluate = partial(penalised, self._evaluate, search.penalties)
        return maximise(evaluate, start, search.limits(start, free), warm=warm, tolerance=search.tolerance)

    def revisited(self, search: Search, at: Optimum, number: int) -> Optimum:
        return at

    def closest(self, variances: Mapping[str, float]) -> str:
        return max(
            (name for name in variances if name in (*ADDITIVE_TERMS, "pedigree")), key=variances.__getitem__
        )

    @property
    def constant(self) -> float:
        return -0.5 * (len(self._dense.response) - self._dense.fixed.shape[1]) * np.log(2 * np.pi)


def fit_trait(
    evidence: Evidence,
    kernels: Mapping[str, Kernel],
    optional: Collection[str],
    tolerance: float,
    likelihood: Likelihood | None = None,
) -> TraitFit:
    """Estimate the variances by REML. Each `optional` term stays only if it is significant. Raises FitError.

    The values are their set's mean + the kernels' effects + a `cohort` effect + an independent `clone` effect +
    error. The cohorts' variance is estimated last, with the others held: the gain from selection is evidence of
    additive variance, and the cohorts should take only what the kinship cannot explain. An untested clone's cohort
    is the mean of its closest tested relatives', by the additive kernel with most variance.
    The `likelihood` is on dense matrices, unless another is given.
    """
    rows, deviations = evidence.rows, evidence.within_sets(evidence.values)
    if len(rows) < len(np.unique(evidence.sets)) + 2:
        raise FitError(f"too few records ({len(rows)})")
    if np.abs(deviations).max() <= 1e-12 * np.abs(evidence.values).max():
        raise FitError("the trait is constant")
    cohorts, likelihood = evidence.within_sets(evidence.cohorts), likelihood or _DenseLikelihood()
    has_cohorts = np.abs(cohorts).max(initial=0) > 1e-6 * deviations.std()
    sizes = likelihood.set_terms(evidence, kernels, cohorts if has_cohorts else None)
    if not all(sizes[name] > 1e-9 for name in sizes if name in ADDITIVE_TERMS):
        raise FitError("a kinship does not tell these clones apart")
    names = [*sizes, "residual", "clone"]
    spread = float(np.average(deviations**2, weights=1 / evidence.own_errors))
    units = spread / np.maximum([*sizes.values(), np.median(evidence.own_errors), 1.0], 1e-12)
    free = np.array([name not in (*optional, "cohort") for name in names[:-1]] + [evidence.freedom > 0])
    start = units * free * np.where(np.isin(names, ADDITIVE_TERMS), 0.4, 0.1)
    start[-2] = 1.0 if evidence.freedom else 0.4 * units[-2]
    least = min(LEAST_ERROR * units[-2], start[-2] / 2)
    floors = (np.array(names) == "residual") * max(least, evidence.least_scale)

    genetic = max(spread - np.median(evidence.own_errors), 0.2 * spread) if evidence.freedom else np.inf
    penalties = (
        np.isin(names, ("clone", "dominance", "pedigree")) * NON_ADDITIVE_PENALTY * spread / (units * genetic)
    )

    search = Search(floors, penalties, tolerance)
    best = likelihood.climb(search, start, free, False)
    for number, name in enumerate(names[:-2]):
        if free[number] or sizes[name] <= 1e-12:
            continue
        best, hurdle = likelihood.revisited(search, best, number), LEAST_GAIN * (name in optional)
        if _promise(best, number) > hurdle / 4:
            moving = (free & (name != "cohort")) | (np.arange(len(free)) == number)
            tried = likelihood.climb(search, best.parameters, moving, True)
            if (
                tried.evaluation.loglik
                > likelihood.revisited(search, best, number).evaluation.loglik + hurdle
            ):
                best, free = tried, moving
    variances = dict(zip(names, np.maximum(best.parameters + best.step, floors).tolist(), strict=True))
    fitted = dict(kernels)
    if variances.get("cohort"):
        fitted["cohort"] = LowRankKernel(_for_all(cohorts, rows, kernels[likelihood.closest(variances)]))
    return TraitFit(
        evidence,
        fitted,
        variances,
        best.evaluation.loglik + penalties @ best.parameters + likelihood.constant,
        variances["residual"] <= 1.01 * least,
    )


def penalised(
    evaluate: Callable[[np.ndarray], Evaluation], penalties: np.ndarray, variances: np.ndarray
) -> Evaluation:
    """Return the likelihood at these variances, less a penalty for each unit of each."""
    found = evaluate(variances)
    return replace(found, loglik=found.loglik - penalties @ variances, traces=found.traces + 2 * penalties)


def _promise(at: Optimum, number: int) -> float:
    """The rise in log-likelihood that one step promises, were this variance freed from zero."""
    gradient, moving = at.evaluation.gradient[number], np.flatnonzero(at.parameters > 0)
    if gradient <= 0:
        return 0.0
    information = at.evaluation.information
    shared = information[moving, number]
    rest = information[number, number] - shared @ np.linalg.pinv(information[np.ix_(moving, moving)]) @ shared
    return float(0.5 * gradient**2 / max(rest, 1e-3 * information[number, number]))


def _for_all(cohorts: np.ndarray, rows: np.ndarray, kinship: Kernel) -> np.ndarray:
    """A regression on all tested clones would scatter the seedlings of one cycle, and spoil their order."""
    loadings = np.zeros((len(kinship.diagonal()), cohorts.shape[1]))
    loadings[rows], untested = cohorts, np.setdiff1d(np.arange(len(loadings)), rows)
    count = int(np.clip(len(rows) // 10, 1, CLOSEST_RELATIVES))
    for clones in np.array_split(untested, 1 + len(untested) * len(loadings) // _CELLS_AT_ONCE):
        kin = kinship.block(clones, rows)
        last = np.partition(kin, -count, axis=1)[:, [-count]]
        is_close = kin >= np.maximum(last - 1e-9, 1.001e-9)
        loadings[clones] = (
            sparse.csr_matrix(is_close) @ cohorts / np.maximum(is_close.sum(axis=1), 1)[:, None]
        )
    return loadings
