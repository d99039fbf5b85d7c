"""The rows of `plot_values`, as the arrays that models take: one set for each programme and trait."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ceara.conf.sections.trials import TraitSettings
from ceara.models.trials.design import Plots, crossed

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context

R = TypeVar("R")
# Models without kinships on fewer plots than this are done before Spark could start.
_DRIVER_PLOTS = 150_000


@dataclass(frozen=True)
class Dataset:
    """`clones` and `trials` are the names behind the codes in `plots`; `rows` label its source rows."""

    program: str
    trait: str
    plots: Plots
    clones: pd.Index
    trials: pd.Index
    rows: np.ndarray
    covariates: Sequence[str]

    @property
    def key(self) -> dict[str, str]:
        return {"program": self.program, "trait": self.trait}

    def indexed_by(self, clones: Sequence[str]) -> Plots:
        """The plots with each clone's place in `clones` as its code, or -1 if it is not there."""
        return replace(self.plots, clone=pd.Index(clones).get_indexer(self.clones)[self.plots.clone])


def datasets(
    values: pd.DataFrame, covariates: pd.DataFrame, traits: Mapping[str, TraitSettings]
) -> list[Dataset]:
    """From frames with the columns of `plot_values` and `plot_covariates`."""
    wide = covariates.pivot(index="plot", columns="covariate", values="value")
    found = []
    for (program, trait), rows in values.groupby(["program", "trait"], sort=False):
        clone, clones = pd.factorize(rows["clone"], sort=True)
        trial, trials = pd.factorize(rows["trial"], sort=True)
        replicate, block, location, year = (
            pd.factorize(rows[column])[0] for column in ("replicate", "block", "location", "year")
        )
        plots = Plots(
            value=rows["value"].to_numpy(float),
            covariates=wide.reindex(index=rows["plot"], columns=traits[trait].covariates).to_numpy(float),
            clone=clone,
            trial=trial,
            replicate=crossed(trial, replicate),
            block=np.where(block < 0, -1, crossed(trial, block)),
            location=location,
            year=year,
        )
        found.append(
            Dataset(program, trait, plots, clones, trials, rows.index.to_numpy(), traits[trait].covariates)
        )
    return found


def note_aliased(context: Context, one: Dataset, covariates: Sequence[int], models: str) -> None:
    """Say which of a dataset's covariates, by their index, some models leave out."""
    for index in covariates:
        context.note(
            f"{one.trait} ({one.program}): the covariate {one.covariates[index]} is left out of {models}, since "
            "it is constant or follows from the other covariates (aliased)."
        )


def fit_each(context: Context, function: Callable[[Plots], R], sets: Sequence[Plots]) -> list[R]:
    """Models without kinships, as Spark tasks if there is enough to do."""
    if len(sets) > 1 and sum(map(len, sets)) > _DRIVER_PLOTS:
        return context.executor.map(function, sets)
    with threadpool_limits(1):
        return [function(plots) for plots in sets]
