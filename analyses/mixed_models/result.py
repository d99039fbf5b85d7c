"""A fitted mixed model, as tidy tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ceara.analyses.mixed_models.fixed_effects import FixedEffects
from ceara.analyses.mixed_models.observations import Observations, text_of
from ceara.analyses.mixed_models.random_effects import Placement
from ceara.analyses.mixed_models.variance_tables import Estimates, Part
from ceara.genome.errors import InputError, some_of
from ceara.genome.notes import Note


@dataclass(frozen=True, repr=False, eq=False)
class MixedFit:
    """What ``ceara.fit_mixed`` returns. ``loglik`` is the REML log-likelihood with all constants, as lme4's.

    - ``variances``: term, parameter, group, other_group, estimate, std_error and status.
    - ``fixed``: trait, term, effect, estimate and std_error. ``fixed_covariance`` is between its rows.
    - ``blups``: term, level, group, blup, pev, reliability and records. A ``pev`` is a prediction error
      variance, and allows for the fixed effects being estimated.
    - ``residuals``: trait, observed, fitted and residual, with the index of the data.
    - ``notes`` say what was dropped or assumed, and ``algebra`` how the likelihood was computed.
    """

    loglik: float
    fixed: pd.DataFrame
    fixed_covariance: pd.DataFrame
    blups: pd.DataFrame
    residuals: pd.DataFrame
    notes: list[Note]
    algebra: str
    evaluations: int
    _estimates: Estimates
    _design: FixedEffects
    _centred: tuple[np.ndarray, np.ndarray]
    _placements: Sequence[Placement]
    _traits: list[str]

    @property
    def variances(self) -> pd.DataFrame:
        return self._estimates.variances

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """The covariance, correlation and its standard error for each pair of a term's groups."""
        return self._estimates.correlations()

    @cached_property
    def wald(self) -> pd.DataFrame:
        """Chi-square tests of each fixed term: after those before it, and after all that do not contain it."""
        return self._design.wald_tests(*self._centred)

    @property
    def records(self) -> int:
        return len(self.residuals)

    @property
    def parameters(self) -> int:
        """The number of covariance parameters, without the rotations of loadings."""
        theta, parts = self._estimates.theta, self._estimates.parts
        return len(theta) - sum(len(part.structure.rotations(theta[part.span])) for part in parts)

    @property
    def aic(self) -> float:
        """2 (fixed effects + covariance parameters) - 2 loglik, as lme4's. Compare only equal fixed effects."""
        return 2 * (len(self.fixed) + self.parameters) - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The same with ln(records) in place of 2."""
        return float(np.log(self.records)) * (len(self.fixed) + self.parameters) - 2 * self.loglik

    def _parts(self, term: str) -> list[Part]:
        if not (parts := [part for part in self._estimates.parts if part.term == term]):
            raise InputError(
                f"There is no term {term!r}, only {some_of(self.variances['term'].unique(), 12)}."
            )
        return parts

    def covariance(self, term: str) -> pd.DataFrame:
        """A term's covariance between its groups, such as sites or traits. The term may be ``residual``."""
        parts = self._parts(term)
        labels = [part.label(group) for part in parts for group in range(len(part.groups))]
        matrix, start = np.zeros((len(labels), len(labels))), 0
        for part in parts:
            own = slice(start, start := start + len(part.groups))
            matrix[own, own] = self._estimates.matrix(part)
        labels = [term if label is None else label for label in labels]
        return pd.DataFrame(matrix, labels, labels)

    def correlation(self, term: str) -> pd.DataFrame:
        """A term's correlations between its groups. A group without variance has none."""
        covariance = self.covariance(term)
        deviations = np.sqrt(np.diag(covariance))
        return (covariance / np.outer(deviations, deviations)).clip(-1, 1)

    def derive(self, function: Callable[[pd.Series], float]) -> tuple[float, float]:
        """A function of ``variances["estimate"]``, such as a heritability, and its standard error."""
        return self._estimates.derive(function)

    def predict(self, data: pd.DataFrame, terms: Sequence[str] | None = None) -> pd.DataFrame:
        """The fixed effects plus the BLUPs of ``terms`` (by default all) for new rows, with a column a trait.

        A new level of an independent term counts as 0. A row whose fixed effects cannot be estimated gets NaN.
        """
        terms = [terms] if isinstance(terms, str) else terms
        for term in terms or []:
            self._parts(term)
        trait, rows = np.divmod(np.arange(len(data) * len(self._traits)), len(data))
        records, design = Observations(data, rows, trait, self._traits), self._design.design(data)
        estimates = np.zeros((design.shape[1], len(self._traits)))
        places = self._design.columns["column"], pd.Index(self._traits).get_indexer(self.fixed["trait"])
        estimates[places] = self.fixed["estimate"]
        values = (design @ estimates).T.ravel()
        values[~np.concatenate([self._design.is_estimable(design, name) for name in self._traits])] = np.nan
        for placement in self._placements:
            if terms is None or placement.name in terms:
                chosen = placement.applies(records) & (records.factor(placement.factors).codes >= 0)
                values[chosen] += self._effects(placement, records.take(chosen))
        return pd.DataFrame(values.reshape(len(self._traits), -1).T, data.index, self._traits)

    def _effects(self, placement: Placement, records: Observations) -> np.ndarray:
        blups = self.blups[self.blups["term"] == placement.name]
        factors = records.factor(placement.factors), records.complete_factor(placement.across)
        known = text_of(blups["level"]), text_of(blups["group"])
        for factor, labels, is_needed in zip(factors, known, (placement.is_related, True), strict=True):
            if is_needed and len(absent := text_of(factor.labels).difference(labels)):
                raise InputError(
                    f"The term {placement.name} has no effects for {some_of(map(repr, absent))}."
                )
        wanted = pd.MultiIndex.from_arrays([text_of(factor.labels)[factor.codes] for factor in factors])
        found = pd.Series(blups["blup"].to_numpy(), pd.MultiIndex.from_arrays(known)).reindex(
            wanted, fill_value=0.0
        )
        return found.to_numpy() * placement.multipliers(records)

    def __repr__(self) -> str:
        table = self.variances[["estimate", "std_error", "status"]].to_string(
            max_rows=40, float_format="{:.4g}".format
        )
        heading = f"{self._design.formula}: {self.records:,} records, REML log-likelihood {self.loglik:.3f}"
        return "\n".join([heading, table, *(f"{note.level.capitalize()}: {note}" for note in self.notes)])
