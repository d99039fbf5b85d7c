"""Average-information steps with an active set at zero. The residual variance comes last."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ceara.models.reml.records import FitError

MAX_ITERATIONS = 100
MAX_HALVINGS = 15
# The residual variance stays above this share of its start, so that V can be factorised.
RESIDUAL_FLOOR = 1e-6


@dataclass(frozen=True)
class Evaluation:
    """The REML log-likelihood at one point. With V = sum_k s_k V_k and P as in Gilmour et al. (1995):

    `quadratics` is y'P V_k P y, `traces` is tr(P V_k), `information` is y'P V_k P V_l P y / 2,
    `projected` is Py and `slopes` has the columns P V_k P y, which are minus the derivatives of Py.
    """

    loglik: float
    quadratics: np.ndarray
    traces: np.ndarray
    information: np.ndarray
    projected: np.ndarray
    slopes: np.ndarray

    @property
    def gradient(self) -> np.ndarray:
        return 0.5 * (self.quadratics - self.traces)


@dataclass(frozen=True)
class Optimum:
    """The last point that was evaluated, and the small step that was left to take from it."""

    variances: np.ndarray
    evaluation: Evaluation
    step: np.ndarray
    evaluations: int

    def extrapolate(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances after the last step and, to first order, Py there: one factorisation saved."""
        return self.variances + self.step, self.evaluation.projected - self.evaluation.slopes @ self.step


def maximise(
    evaluate: Callable[[np.ndarray], Evaluation],
    start: np.ndarray,
    *,
    scale: float,
    warm: bool = False,
    tolerance: float = 1e-8,
) -> Optimum:
    """Climb until the next step promises less than `tolerance` in log-likelihood.

    `scale` is the variance of the response. `warm` says that `start` is near the answer.
    """
    floor = np.zeros(len(start))
    floor[-1] = RESIDUAL_FLOOR * scale
    variances = np.maximum(start, floor)
    try:
        current = evaluate(variances)
    except np.linalg.LinAlgError:
        raise FitError("a kinship is not positive semi-definite") from None
    curvature, evaluations = current.information, 1
    for iteration in range(MAX_ITERATIONS):
        step = _bounded_step(curvature, current.gradient, floor - variances)
        gain = float(step @ current.gradient - 0.5 * step @ curvature @ step)
        if gain < tolerance and not ((variances + step == 0) & (variances > 0)).any():
            return Optimum(variances, current, step, evaluations)
        lowest = np.maximum(floor, _trusted_floor(variances, current, cautious=not warm and iteration < 2))
        if (variances + step < lowest).any():
            step = _bounded_step(curvature, current.gradient, lowest - variances)
        for _ in range(MAX_HALVINGS):
            evaluations += 1
            moved = _try(evaluate, variances + step)
            if moved is not None and moved.loglik >= current.loglik - 1e-11 * (1 + abs(current.loglik)):
                break
            step = step / 2
        else:
            if gain < 1e-4:  # Rounding error hides so small a gain.
                return Optimum(variances, current, np.zeros_like(step), evaluations)
            raise FitError("no convergence: no step raises the likelihood")
        curvature = moved.information
        if gain < 0.5:
            curvature = _match_secant(curvature, step, current.gradient - moved.gradient)
        variances, current = variances + step, moved
    raise FitError(f"no convergence in {MAX_ITERATIONS} iterations")


def standard_errors(optimum: Optimum) -> np.ndarray:
    """From the inverse average information of the variances above zero. NaN at zero or if singular."""
    errors = np.full(len(optimum.variances), np.nan)
    free = optimum.variances > 0
    unit, sizes = _unit_diagonal(optimum.evaluation.information[np.ix_(free, free)])
    if np.linalg.eigvalsh(unit)[0] > 1e-10:
        errors[free] = np.sqrt(np.diag(np.linalg.inv(unit))) / sizes
    return errors


def _try(evaluate: Callable[[np.ndarray], Evaluation], variances: np.ndarray) -> Evaluation | None:
    try:
        return evaluate(variances)
    except np.linalg.LinAlgError:
        return None


def _trusted_floor(variances: np.ndarray, at: Evaluation, *, cautious: bool) -> np.ndarray:
    """How far each variance may fall in one step. From far above, a full step overshoots to zero."""
    ratio = np.clip(at.quadratics / np.maximum(at.traces, 1e-300), 0, 1)
    lowest = 0.4 * variances * ratio
    if not cautious:
        lowest[:-1] = 0
        lowest[-1] /= 4
    return lowest


def _unit_diagonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    diagonal = np.diag(matrix)
    sizes = np.sqrt(np.maximum(diagonal, 1e-24 * diagonal.max()))
    return matrix / np.outer(sizes, sizes), sizes


def _bounded_step(curvature: np.ndarray, gradient: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The maximum of g'd - d'Hd/2 over d >= lower, by Murty's pivoting: one variance changes sides at a time."""
    unit, sizes = _unit_diagonal(curvature)
    unit.flat[:: len(unit) + 1] = 1 + 1e-9
    slope = gradient / sizes - unit @ (lower * sizes)
    free = np.ones(len(lower), dtype=bool)
    for _ in range(20 * len(lower)):
        excess = np.zeros(len(lower))
        excess[free] = np.linalg.solve(unit[free][:, free], slope[free])
        wrong = np.where(free, excess < 0, slope - unit @ excess > 1e-12)
        if not wrong.any():
            break
        free[wrong.argmax()] ^= True
    return lower + np.maximum(excess, 0) / sizes


def _match_secant(information: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """One BFGS update. With few levels the average information is off, and convergence is slow."""
    expected = information @ step
    seen, predicted = step @ fall, step @ expected
    if predicted <= 0 or not 0.02 * predicted < seen < 50 * predicted:
        return information
    return information - np.outer(expected, expected) / predicted + np.outer(fall, fall) / seen
