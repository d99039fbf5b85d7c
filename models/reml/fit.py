"""Fit a mixed model: check that it can be fitted, choose the engine, and maximise."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ceara.models.reml.dense import Rotation
from ceara.models.reml.optimise import RESIDUAL_FLOOR, Limits, Uncertainty, maximise
from ceara.models.reml.records import FitError, Records, Term
from ceara.models.reml.sparse import SparseLikelihood

# With fewer effects than this, sparse matrices cost more than they save.
SPARSE_FROM = 250


@dataclass(frozen=True)
class RemlFit:
    """Variances and their standard errors by term, `residual` last. `loglik` is on lme4's scale."""

    variances: dict[str, float]
    errors: dict[str, float]
    loglik: float
    records: int
    fixed_effects: int
    evaluations: int

    @property
    def aic(self) -> float:
        """2 (fixed effects + variances) - 2 loglik."""
        return 2 * (self.fixed_effects + len(self.variances)) - 2 * self.loglik

    def share(self, *terms: str) -> float:
        """The named terms' part of the sum of all variances. A term that the model lacks counts as 0."""
        return sum(self.variances.get(term, 0.0) for term in terms) / sum(self.variances.values())


def fit_reml(
    records: Records,
    terms: Sequence[Term],
    *,
    start: Mapping[str, float] | None = None,
    rotation: Callable[[], Rotation] | None = None,
) -> RemlFit:
    """Maximise -(ln|V| + ln|X'V^-1 X| + y'Py + (n - k) ln 2 pi) / 2 over variances of zero or more.

    `start` holds a variance for each term and for `residual`, from a similar fit. `rotation` gives one that
    several models of these records share. Raises FitError.

    >>> clones = Term("clone", np.array([0, 0, 1, 1, 2, 2]))
    >>> fit = fit_reml(Records.of(np.array([1.0, 3, 5, 7, 9, 11])), [clones])
    >>> {term: round(variance, 2) for term, variance in fit.variances.items()}
    {'clone': 15.0, 'residual': 2.0}
    """
    names = [term.name for term in terms] + ["residual"]
    if len(set(names)) < len(names):
        raise ValueError(f"terms need different names, not {names}")
    sizes = [_check_term(term, len(records)) for term in terms]
    independent = all(term.kernel is None for term in terms)
    if independent and sum(len(term.observed) for term in terms) >= SPARSE_FROM:
        evaluate = SparseLikelihood(records, terms).evaluate
    else:
        evaluate = (rotation() if rotation else Rotation(records, terms)).likelihood(terms).evaluate
    first = even_start(records, sizes) if start is None else np.array([start[name] for name in names])
    optimum = maximise(
        evaluate, first, Limits.with_residual(len(names), records.variance), warm=start is not None
    )
    if independent and optimum.parameters[-1] <= 1.01 * RESIDUAL_FLOOR * records.variance:
        raise FitError("no residual variation: repeated records agree exactly")
    errors = Uncertainty(optimum.evaluation.information, optimum.parameters > 0).errors(np.eye(len(names)))
    return RemlFit(
        variances=dict(zip(names, optimum.parameters.tolist(), strict=True)),
        errors=dict(zip(names, np.where(np.isinf(errors), np.nan, errors).tolist(), strict=True)),
        loglik=float(optimum.evaluation.loglik),
        records=len(records),
        fixed_effects=records.fixed.shape[1],
        evaluations=optimum.evaluations,
    )


def even_start(records: Records, sizes: Sequence[float]) -> np.ndarray:
    """Starting variances: 40% for the residual, and the rest spread over kernels of these mean diagonals."""
    each = 0.6 * records.variance / np.mean(records.root_weights**2) / max(len(sizes), 1)
    return np.array([each / size for size in sizes] + [records.variance * (0.4 if sizes else 1)])


def _check_term(term: Term, count: int) -> float:
    """Raise if the term's variance cannot be estimated. Return its kernel's mean diagonal."""
    if len(term.levels) != count:
        raise ValueError(f"{term.name} has {len(term.levels)} levels for {count} records")
    observed = term.observed
    if len(observed) < 2:
        raise FitError(f"the {term.name} term has fewer than two levels")
    if term.kernel is None:
        if len(observed) == count:
            raise FitError(f"one record a {term.name}: its variance cannot be told from the residual")
        return 1.0
    diagonal = np.diag(term.kernel)[observed]
    size = float(diagonal.mean())
    distances = diagonal + diagonal[0] - 2 * term.kernel[observed[0], observed]
    if not distances.max() > 1e-6 * size:
        raise FitError(f"the {term.name} kinship does not tell these clones apart")
    return size
