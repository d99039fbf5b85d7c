"""The values of a derived trait."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ceara.conf.formulas import Call, Formula


def _mean(*columns: np.ndarray) -> np.ndarray:
    return np.nansum(columns, axis=0) / np.isfinite(columns).sum(axis=0)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": lambda base, power: np.where(np.isnan(base + power), np.nan, base**power),
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "mean": _mean,
    "sum": lambda *columns: np.where(np.isnan(columns).all(axis=0), np.nan, np.nansum(columns, axis=0)),
    "min": lambda *columns: np.fmin.reduce(columns),
    "max": lambda *columns: np.fmax.reduce(columns),
}


def evaluate_formula(formula: Formula, columns: Mapping[str, np.ndarray], plots: int) -> np.ndarray:
    """One value a plot. mean, sum, min and max skip missing values; all else is missing if a part is.

    A result that is not finite, as from a division by zero, is missing.
    """
    if not isinstance(formula, Call):
        return columns[formula] if isinstance(formula, str) else np.full(plots, formula)
    arguments = [evaluate_formula(argument, columns, plots) for argument in formula.arguments]
    with np.errstate(all="ignore"):
        values = _OPERATIONS[formula.function](*arguments)
    return np.where(np.isfinite(values), values, np.nan)
