"""Fits as rows of the model tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ceara.models.trials.design import Plots
from ceara.models.trials.genetic_models import Fits, compare, donor_share, heritability
from ceara.store.tables import declared

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context


def table_of(name: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Rows as a frame with a table's columns; those that a row lacks are null."""
    return pd.DataFrame(rows, columns=declared(name).names)


def stacked(name: str, frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Frames one below the other, with a table's columns, even if there are none."""
    columns = declared(name).names
    filled = [frame.dropna(axis=1, how="all") for frame in frames if len(frame)]
    return pd.concat(filled, ignore_index=True).reindex(columns=columns) if filled else table_of(name, [])


@dataclass
class FitRows:
    """Collects a table of fits and the table of their variances."""

    fits_table: str
    variances_table: str
    fits: list[dict[str, Any]] = field(default_factory=list)
    variances: list[dict[str, Any]] = field(default_factory=list)

    def add(self, key: Mapping[str, str], plots: Plots, fits: Fits, *, hidden: str = "") -> None:
        """Add models of the same plots. `hidden` names one that is there only to test the others."""
        size = {"records": len(plots), "clones": len(np.unique(plots.clone))}
        for model, fit in fits.items():
            if model == hidden:
                continue
            row: dict[str, Any] = {**key, "model": model, **size}
            self.fits.append(row)
            if isinstance(fit, str):
                row["reason"] = fit
                continue
            row.update(loglik=fit.loglik, aic=fit.aic, heritability=heritability(fit))
            tests = {"null": compare(fits, model, "null")}
            if "donor" in fit.variances:
                row["donor_heritability"] = fit.share("donor")
            if model == "partitioned":
                row["donor_share"] = donor_share(fit)
                tests["partition"] = compare(fits, model, "background")
            for name, test in tests.items():
                if test is not None:
                    row.update(
                        {f"{name}_lrt": test.statistic, f"{name}_p": test.p, f"{name}_p_plain": test.p_plain}
                    )
            self.variances += [
                {**key, "model": model, "term": term, "variance": variance, "se": fit.errors[term]}
                for term, variance in fit.variances.items()
            ]

    def write(self, context: Context) -> None:
        """Both trials and blups have rows in `model_fits`, so an earlier stage's are kept."""
        context.extend(self.fits_table, table_of(self.fits_table, self.fits))
        context.extend(self.variances_table, table_of(self.variances_table, self.variances))


def warn_of_failures(context: Context, table: str, rows: list[dict[str, Any]]) -> None:
    """One warning for each programme, trait and reason among rows that have a `reason`."""
    failed: dict[tuple[str, str, str], list[str]] = {}
    for row in rows:
        if row.get("reason"):
            failed.setdefault((row["program"], row["trait"], row["reason"]), []).append(row["model"])
    for (program, trait, reason), models in failed.items():
        context.warn(f"{trait} ({program}): no fit of {', '.join(models)}: {reason}. See {table}.")
