"""Fit the general model: choose the cheapest algebra, climb from one or more starts, and solve."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ceara.genome.errors import InputError
from ceara.models.relationship import SparseInverse
from ceara.models.reml import dense
from ceara.models.reml.equations import Equations
from ceara.models.reml.fields import STARTS
from ceara.models.reml.model import LEAST_INFORMATION, Model, Solution
from ceara.models.reml.optimise import Evaluation, Likelihood, Optimum, Uncertainty, maximise
from ceara.models.reml.record_space import RecordSpace
from ceara.models.reml.records import FitError, Records, Term
from ceara.models.reml.spectral import TraitSpectrum
from ceara.models.reml.structures import CommonCorrelation, FactorAnalytic, Identity, Unstructured

TOLERANCE = 1e-7
# Several starts are compared at this distance from their maxima, and only the best is finished.
ROUGH_TOLERANCE = 1e-3
# Further starts are tried while their evaluations, one of each, stay within this much arithmetic.
START_BUDGET = 2e10
FACTOR_STARTS = 8
# Fields and common correlations have more maxima in a model with fewer records than this.
FEW_RECORDS = 500
# Up to this many sections are each tried at the values that the other starts gave them.
MOST_EXCHANGED = 20


class Algebra(Protocol):
    """One way to compute a model's likelihood. `arithmetic` is that of an evaluation, and `memory` is in bytes."""

    @property
    def name(self) -> str: ...
    @property
    def arithmetic(self) -> float: ...
    @property
    def memory(self) -> float: ...
    def evaluate(self, theta: np.ndarray) -> Evaluation: ...
    def solve(self, theta: np.ndarray) -> Solution: ...


@dataclass(frozen=True)
class ModelFit:
    """`maxima` are the log-likelihoods that the starts reached. `undetermined` marks parameters without data."""

    loglik: float
    optimum: Optimum
    solution: Solution
    uncertainty: Uncertainty
    undetermined: np.ndarray
    algebra: str
    maxima: list[float]


def _optimiser_memory(model: Model) -> float:
    """The bytes of the information matrices, and of the working variables that are not sparse."""
    counts = [len(effect.records) for effect in model.effects] + [len(own.records) for own in model.sections]
    parts = zip(counts, model.structures, model.spans, strict=True)
    working = sum(count * (span.stop - span.start) for count, shape, span in parts if not shape.is_diagonal)
    return 8.0 * (8 * model.spans[-1].stop ** 2 + 5 * working)


def choose_algebra(model: Model, memory: float) -> Algebra:
    """The algebra with least arithmetic among those that fit in `memory` bytes."""
    choices: list[Algebra] = []
    shared = _optimiser_memory(model)
    has_pedigree = any(isinstance(effect.kernel, SparseInverse) for effect in model.effects)
    has_unknowns = bool(model.effects or model.fixed.shape[1])
    dense_order = sum(len(e.observed) * e.width for e in model.effects if isinstance(e.kernel, np.ndarray))
    if not has_pedigree and (dense_order or not has_unknowns):
        choices.append(RecordSpace(model))
    if TraitSpectrum.suits(model):
        choices.append(TraitSpectrum(model))
    best = min((choice.arithmetic for choice in choices if shared + choice.memory <= memory), default=np.inf)
    # The equations are costly to lay out, so first see whether their dense part or their grid rules them out.
    least = 8.0 * dense_order**2 + 400.0 * sum(
        np.prod(section.shape, dtype=float) for section in model.sections
    )
    if has_unknowns and shared + least <= memory and dense_order**3 < best:
        choices.append(Equations(model))
    if possible := [choice for choice in choices if shared + choice.memory <= memory]:
        return min(possible, key=lambda choice: choice.arithmetic)
    needed = shared + min([choice.memory for choice in choices] + [least] * int(shared + least > memory))
    raise InputError(
        f"This model needs about {needed / 2**30:,.1f} GB of memory, and there is {memory / 2**30:,.1f} GB. "
        "Fit fewer sites or traits together, take a simpler structure, or fit clone means in place of plots."
    )


def _in_space_of_effects(model: Model, algebra: Algebra, memory: float) -> Likelihood | None:
    """The likelihood of a model of plain variances, where kernels on the same levels share one matrix."""
    if len(model.sections) > 1 or model.sections[0].is_field or not model.effects:
        return None
    if not all(isinstance(structure, Identity) and structure.size == 1 for structure in model.structures):
        return None
    root_weights, terms = np.ones(len(model.response)), []
    for effect in model.effects:
        root_weights[effect.records] = effect.multipliers
    for number, effect in enumerate(model.effects):
        if (
            isinstance(effect.kernel, SparseInverse)
            or (root_weights[effect.records] != effect.multipliers).any()
        ):
            return None
        levels = np.full(len(root_weights), -1)
        levels[effect.records] = effect.levels
        terms.append(Term(str(number), levels, effect.kernel))
    lead = max(terms, key=lambda term: len(term.observed))
    others = sum(len(term.observed) for term in terms if not np.array_equal(term.levels, lead.levels))
    order = len(lead.observed) + others + model.fixed.shape[1]
    needed = 8.0 * (order**2 * (len(terms) + 3) + 3 * np.prod(model.fixed.shape, dtype=float))
    is_plain = (
        all(term.kernel is None for term in terms) or not model.fixed.shape[1] or root_weights.min() <= 0
    )
    if is_plain or order**3 >= algebra.arithmetic or order > dense.MAX_EFFECTS or needed > memory:
        return None
    rotation = dense.Rotation(Records(model.response, model.fixed.toarray(), root_weights, 0.0), terms)
    likelihood = replace(rotation.likelihood(terms), constant=0.0)
    units = np.array([structure.scales[0] ** 2 for structure in model.structures])

    def evaluate(theta: np.ndarray) -> Evaluation:
        found = likelihood.evaluate(theta * units)
        derivatives = [(found.gradient * units, np.zeros((len(units), len(units))))]
        information = found.information * np.outer(units, units)
        return model.evaluation(
            theta, -2 * found.loglik, derivatives, found.quadratics * units, information, found.projected
        )

    return evaluate


def default_starts(model: Model, arithmetic: float) -> int:
    """Factor-analytic models, common correlations and fields can have several maxima."""
    wanted, has_field = 1, any(section.is_field for section in model.sections)
    if has_field or any(isinstance(structure, CommonCorrelation) for structure in model.structures):
        wanted = len(STARTS) if len(model.response) < FEW_RECORDS else 2
    if any(isinstance(structure, FactorAnalytic) for structure in model.structures):
        wanted = FACTOR_STARTS
    return min(wanted, 1 + int(START_BUDGET / arithmetic))


def _best_sections(evaluate: Likelihood, model: Model, ends: list[Optimum]) -> np.ndarray:
    """The highest end, with each field taken from the end that suits it best. Fields have their maxima apart."""
    best = max(ends, key=lambda end: end.evaluation.loglik)
    theta, loglik = best.parameters, best.evaluation.loglik
    fields = [number for number, section in enumerate(model.sections) if section.is_field]
    if not 1 < len(fields) <= MOST_EXCHANGED:
        return theta
    for own in map(model.own_parameters, fields):
        for end in ends:
            if np.abs(end.parameters - theta)[own].max() > 0.2:
                with suppress(np.linalg.LinAlgError):
                    if (found := evaluate(mixed := np.where(own, end.parameters, theta)).loglik) > loglik:
                        theta, loglik = mixed, found
    return theta


def _climb(evaluate: Likelihood, model: Model, starts: int) -> tuple[Optimum, list[float]]:
    if starts == 1:
        optimum = maximise(evaluate, model.start(), model.limits, tolerance=TOLERANCE)
        return optimum, [optimum.evaluation.loglik]
    ends, failures = [], []
    for attempt in range(starts):
        try:
            ends.append(maximise(evaluate, model.start(attempt), model.limits, tolerance=ROUGH_TOLERANCE))
        except FitError as failure:
            failures.append(failure)
    if not ends:
        raise failures[0]
    best = _best_sections(evaluate, model, ends)
    optimum = maximise(evaluate, best, model.limits, warm=True, tolerance=TOLERANCE)
    evaluations = optimum.evaluations + sum(end.evaluations for end in ends)
    return replace(optimum, evaluations=evaluations), [end.evaluation.loglik for end in ends]


def _check_residuals(evaluate: Likelihood, model: Model, optimum: Optimum) -> None:
    """A likelihood that still climbs steeply at a residual's floor has no maximum."""
    theta, limits = optimum.parameters, model.limits
    is_endless = (limits.lower > 0) & limits.reached(theta) & (theta * optimum.evaluation.gradient < -0.2)
    for number, section in enumerate(model.sections, len(model.effects)):
        structure, span = model.structures[number], model.spans[number]
        if is_endless[span].any():
            raise FitError(f"no variation is left for the {section.name}: the model fits its records exactly")
        if type(structure) is not Unstructured or section.is_field:
            continue
        matrix, raised = structure.unit_matrix(theta[span]), theta.copy()
        if np.linalg.eigvalsh(matrix)[0] < 2 * structure.floor:
            raised[span] = np.linalg.cholesky(matrix).T.ravel()  # This doubles the floor.
            if evaluate(raised).loglik < optimum.evaluation.loglik - 0.2:
                raise FitError(
                    f"the model fits a combination of the traits exactly, so the {section.name} has no best "
                    "covariance. Fit fewer traits together, or take a simpler structure"
                )


def fit_model(model: Model, *, memory: float, starts: int | None = None) -> ModelFit:
    """Maximise the REML likelihood, and solve for the effects there. Raises FitError if it does not converge."""
    algebra = choose_algebra(model, memory)
    shortcut = _in_space_of_effects(model, algebra, memory)
    starts = starts or default_starts(model, algebra.arithmetic)
    optimum, maxima = _climb(shortcut or algebra.evaluate, model, starts)
    _check_residuals(algebra.evaluate, model, optimum)
    theta, information = optimum.parameters, optimum.evaluation.information
    information = information - LEAST_INFORMATION / 10 * np.eye(len(theta))
    information += model.without_rotations(theta, information)
    is_blank = information.diagonal() < LEAST_INFORMATION
    # The climb may stop just above a residual's floor, since the last step there gains nothing.
    is_free = ~model.limits.reached(theta) & ~(model.limits.is_variance & (theta < 2 * model.limits.lower))
    # A residual variance at its floor is reported as zero, and so is the likelihood, to first order.
    at_floor = ~is_free & (model.limits.lower > 0)
    solution = algebra.solve(theta)
    return ModelFit(
        loglik=float(optimum.evaluation.loglik - (optimum.evaluation.gradient * theta)[at_floor].sum()),
        optimum=optimum,
        solution=replace(solution, fixed=solution.fixed + model.least_squares),
        uncertainty=Uncertainty(information, is_free & ~is_blank),
        undetermined=is_blank & is_free,
        algebra="the space of effects" if shortcut else algebra.name,
        maxima=maxima,
    )
