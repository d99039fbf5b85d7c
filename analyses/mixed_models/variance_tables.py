"""The estimated covariance structures as tables, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ceara.analyses.mixed_models.observations import text_of
from ceara.models.reml.covariance import Quantity, Structure
from ceara.models.reml.optimise import Limits, Uncertainty
from ceara.models.reml.structures import Known

# A variance or eigenvalue below this, in units of its scale, is zero but for the optimiser's last step.
ZERO = 2e-6
# A field's floor rises with its correlations. Above this it is a variance that the fit depends on.
SLIGHT_LIFT = 1e-4


@dataclass(frozen=True)
class Part:
    """One term or section of the residuals. `span` has its parameters, and the `directions` come last in it."""

    term: str
    structure: Structure
    span: slice
    groups: pd.Index
    section: object = None
    directions: Sequence[str] = ()

    def label(self, group: int) -> object:
        """A group's label, after that of the section."""
        parts = [
            part for part in (self.section, self.groups[group] if group >= 0 else None) if part is not None
        ]
        return ":".join(text_of(parts)) if len(parts) > 1 else next(iter(parts), None)


@dataclass(frozen=True)
class Estimates:
    """The parameters at the maximum. `undetermined` marks those of which the data say nothing."""

    parts: Sequence[Part]
    theta: np.ndarray
    limits: Limits
    uncertainty: Uncertainty
    undetermined: np.ndarray

    def _own(self, part: Part) -> slice:
        return slice(part.span.start, part.span.stop - len(part.directions))

    def matrix(self, part: Part) -> np.ndarray:
        """The covariance between a part's groups. A variance at its floor is zero."""
        theta = self.theta[self._own(part)]
        structure = part.structure
        if not len(theta) or structure.lift > SLIGHT_LIFT:
            return structure.matrix(theta)
        # A plain variance of a term reaches zero exactly, and a small one may matter where the residual is small.
        is_exact = not structure.floor and self.limits.is_variance[self._own(part)].all()
        is_zero = structure.unit_matrix(theta).diagonal() <= (0 if is_exact else ZERO)
        return structure.matrix(theta) * np.outer(~is_zero, ~is_zero)

    def rank(self, part: Part) -> int:
        return int((np.linalg.eigvalsh(part.structure.unit_matrix(self.theta[self._own(part)])) > ZERO).sum())

    def _quantities(self, part: Part) -> list[Quantity]:
        """With slopes by all the part's parameters."""
        theta, extra = self.theta[part.span], len(part.directions)
        found = part.structure.quantities(self.theta[self._own(part)])
        found = [quantity._replace(slopes=np.append(quantity.slopes, np.zeros(extra))) for quantity in found]
        for number, direction in enumerate(part.directions, len(theta) - extra):
            rho = np.tanh(theta[number])
            found.append(
                Quantity(f"rho_{direction}", -1, -1, rho, (1 - rho**2) * (np.arange(len(theta)) == number))
            )
        return found

    def _errors(self, slopes: np.ndarray, own: slice) -> np.ndarray:
        errors = self.uncertainty.errors(slopes, own)
        is_blank = (slopes[:, self.undetermined[own]] != 0).any(axis=1) & np.isnan(errors)
        return np.where(is_blank, np.inf, errors)

    @cached_property
    def _rows(self) -> tuple[pd.DataFrame, list[tuple[slice, np.ndarray]]]:
        rows, slopes, reached = [], [], self.limits.reached(self.theta)
        for part in self.parts:
            quantities = self._quantities(part)
            errors = self._errors(np.array([quantity.slopes for quantity in quantities]), part.span)
            is_empty, is_known = self.matrix(part).diagonal() == 0, isinstance(part.structure, Known)
            for (parameter, group, other, value, own), error in zip(quantities, errors, strict=True):
                status, is_field = "estimated", parameter.startswith("rho_")
                if is_known and not is_field:
                    status = "known"
                elif parameter.startswith("loading"):
                    value *= not is_empty[group]
                elif own.any() and reached[part.span][own != 0].all():
                    is_kept = is_field or parameter == "correlation" or part.structure.lift > SLIGHT_LIFT
                    status, value = "boundary", value * is_kept
                elif is_empty[[group, other] if other >= 0 else [group] if group >= 0 else slice(None)].any():
                    if is_empty.all() or group >= 0:
                        is_ratio = is_field or parameter == "correlation"
                        status, value = ("undetermined", np.nan) if is_ratio else ("boundary", 0.0)
                elif np.isinf(error):
                    status = "undetermined"
                error = error if status == "estimated" and np.isfinite(error) else np.nan
                labels = part.label(group), part.label(other) if other >= 0 else None
                words = [part.term, parameter if parameter != "variance" else None, *labels]
                name = ":".join(text_of(word for word in words if word is not None))
                rows.append((name, part.term, parameter, *labels, value, error, status))
                slopes.append((part.span, own))
        columns = ["name", "term", "parameter", "group", "other_group", "estimate", "std_error", "status"]
        table = pd.DataFrame(rows, columns=columns, dtype=object).astype(
            {"estimate": float, "std_error": float}
        )
        return table.set_index("name").rename_axis(None), slopes

    @property
    def variances(self) -> pd.DataFrame:
        return self._rows[0]

    def correlations(self) -> pd.DataFrame:
        tables: list[tuple[object, ...]] = []
        for part in self.parts:
            if part.structure.is_diagonal:
                continue
            own, matrix = self._own(part), self.matrix(part)
            with np.errstate(divide="ignore", invalid="ignore"):
                inverse = np.where(matrix.diagonal() > 0, 1 / matrix.diagonal(), np.nan)
            every = np.arange(len(matrix))
            by_variance = part.structure.entries(self.theta[own], every, every) * inverse[:, None]
            labels = pd.Index([part.label(group) for group in range(len(matrix))], dtype=object)
            for group in every[:-1]:
                others = every[group + 1 :]
                scale = np.sqrt(inverse[group] * inverse[others])
                values = np.clip(matrix[group, others] * scale, -1, 1)
                slopes = (
                    part.structure.entries(self.theta[own], np.full(len(others), group), others)
                    * scale[:, None]
                )
                slopes -= values[:, None] * (by_variance[group] + by_variance[others]) / 2
                errors = self.uncertainty.errors(np.nan_to_num(slopes), own)
                errors[np.isinf(errors) | (np.abs(values) > 1 - 1e-6)] = np.nan
                terms, firsts = [part.term] * len(others), [labels[group]] * len(others)
                tables += zip(
                    terms, firsts, labels[others], matrix[group, others], values, errors, strict=True
                )
        return pd.DataFrame(
            tables, columns=["term", "group", "other_group", "covariance", "correlation", "std_error"]
        )

    def derive(self, function: Callable[[pd.Series], float]) -> tuple[float, float]:
        """A function of the estimates, and its standard error from central differences."""
        table, slopes = self._rows
        estimates, gradient = table["estimate"], np.zeros(len(self.theta))
        for number in np.flatnonzero(table["std_error"] > 0):
            step = 1e-4 * table["std_error"].iloc[number] * (np.arange(len(table)) == number)
            span, own = slopes[number]
            gradient[span] += (
                own * (function(estimates + step) - function(estimates - step)) / (2 * step[number])
            )
        return float(function(estimates)), float(self.uncertainty.errors(gradient[None])[0])
