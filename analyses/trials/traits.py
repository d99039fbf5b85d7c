"""From the columns of a file to the study's traits: formulas, valid ranges and transforms."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ceara.conf.formulas import names_in
from ceara.conf.sections.trials import TraitSettings
from ceara.genome.errors import InputError
from ceara.models.trials.derived import evaluate_formula


class TraitValues:
    """The traits of a table that has a float column for each of `plot_variables(traits)`."""

    def __init__(self, table: pd.DataFrame, traits: Mapping[str, TraitSettings]) -> None:
        self.table, self.traits = table, traits
        self._read: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def valid(self, name: str, chain: tuple[str, ...] = ()) -> np.ndarray:
        """A trait's values within its range and before its transform, or else a column as it stands."""
        if name not in self.traits:
            return self.table[name].to_numpy(float)
        values, reasons = self.recorded(name, chain)
        return np.where(reasons == "", values, np.nan)

    def recorded(self, name: str, chain: tuple[str, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The values as read or derived, and for each the reason why it is invalid, or ''."""
        if name in chain:
            loop = " -> ".join((*chain[chain.index(name) :], name))
            raise InputError(
                f"traits.{name}.formula depends on itself ({loop}). Derive it from other columns."
            )
        if name not in self._read:
            trait = self.traits[name]
            formula = trait.source(name)
            parts = {
                part: self.table[part].to_numpy(float)
                if trait.formula is None or part == name
                else self.valid(part, (*chain, name))
                for part in names_in(formula)
            }
            values = evaluate_formula(formula, parts, len(self.table))
            low, high = trait.range
            below, above = (
                values < (-np.inf if low is None else low),
                values > (np.inf if high is None else high),
            )
            undefined = np.isnan(values) & np.isfinite(list(parts.values())).all(axis=0)
            reasons = np.select([below | above, undefined], ["out of range", "formula undefined"], "")
            self._read[name] = values, reasons.astype(object)
        return self._read[name]

    def analysed(self, name: str, *, covariates: bool = True) -> pd.DataFrame:
        """A row for each record of the trait: `recorded`, `value` on the analysed scale, and `reason` or ''."""
        trait = self.traits[name]
        recorded, reasons = self.recorded(name)
        reasons, values = reasons.copy(), recorded
        if trait.transform == "log":
            reasons[(reasons == "") & (recorded <= 0)] = "no logarithm"
            values = np.log(np.where(recorded > 0, recorded, np.nan))
        for covariate in trait.covariates if covariates else ():
            unadjustable = np.isfinite(values) & np.isnan(self.valid(covariate))
            reasons[(reasons == "") & unadjustable] = "covariate missing"
        frame = pd.DataFrame({"recorded": recorded, "value": values, "reason": reasons}, self.table.index)
        return frame[np.isfinite(recorded) | (reasons != "")]


def describe_drops(trait: str, reasons: pd.Series) -> str:
    """Such as 'DM: 5 value(s) left out (3 out of range, 2 outlier)'."""
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.value_counts().items())
    return f"{trait}: {len(reasons):,} value(s) left out ({counts})"
