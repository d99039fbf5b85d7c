"""The rows of `plot_values`, as the arrays that models take: one set for each programme and trait."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ceara.conf.sections.trials import TraitSettings
from ceara.execution.executor import Executor
from ceara.genome.notes import Notes
from ceara.models.reml import FitError
from ceara.models.trials.design import TraitPlots, crossed

R = TypeVar("R")
# Models without kinships on fewer plots than this are done before Spark could start.
_DRIVER_PLOTS = 150_000


@dataclass(frozen=True)
class ProgramTrait:
    """One trait in one breeding programme, which every model takes on its own."""

    program: str
    trait: str

    @property
    def key(self) -> dict[str, str]:
        return {"program": self.program, "trait": self.trait}

    @property
    def label(self) -> str:
        return f"{self.trait} ({self.program})"


@dataclass(frozen=True)
class Dataset(ProgramTrait):
    """`clones` and `trials` are the names behind the codes in `plots`; `rows` label its source rows."""

    plots: TraitPlots
    clones: pd.Index
    trials: pd.Index
    rows: np.ndarray
    covariates: Sequence[str]

    def indexed_by(self, clones: Sequence[str]) -> TraitPlots:
        """Return the plots with each clone's place in `clones` as its code, or -1 if it is not there."""
        return replace(self.plots, clone=pd.Index(clones).get_indexer(self.clones)[self.plots.clone])


def datasets(
    values: pd.DataFrame, covariates: pd.DataFrame, traits: Mapping[str, TraitSettings]
) -> list[Dataset]:
    """Split frames with the columns of `plot_values` and `plot_covariates` by programme and trait."""
    wide = covariates.pivot(index="plot", columns="covariate", values="value")
    sets = []
    for (program, trait), rows in values.groupby(["program", "trait"], sort=False):
        clone, clones = pd.factorize(rows["clone"], sort=True)
        trial, trials = pd.factorize(rows["trial"], sort=True)
        replicate, block, location, year = (
            pd.factorize(rows[column])[0] for column in ("replicate", "block", "location", "year")
        )
        plots = TraitPlots(
            value=rows["value"].to_numpy(float),
            covariates=wide.reindex(index=rows["plot"], columns=traits[trait].covariates).to_numpy(float),
            clone=clone,
            trial=trial,
            replicate=crossed(trial, replicate),
            block=np.where(block < 0, -1, crossed(trial, block)),
            location=location,
            year=year,
        )
        sets.append(
            Dataset(program, trait, plots, clones, trials, rows.index.to_numpy(), traits[trait].covariates)
        )
    return sets


def note_aliased(notes: Notes, dataset: Dataset, covariates: Sequence[int], models: str) -> None:
    """Say which of a dataset's covariates, by their index, some models leave out."""
    for index in covariates:
        notes.note(
            f"{dataset.label}: the covariate {dataset.covariates[index]} is left out of {models}, since "
            "it is constant or follows from the other covariates (aliased)."
        )


def fit_or_reason(fit: Callable[..., R], *arguments: Any) -> R | str:
    """Return what `fit` returns, or the reason why the model cannot be fitted."""
    try:
        return fit(*arguments)
    except FitError as error:
        return str(error)


def fit_each(executor: Executor, fit: Callable[[TraitPlots], R], sets: Sequence[TraitPlots]) -> list[R | str]:
    """Fit a model without kinships to each set, in tasks if there is enough to do. A failure gives its reason."""
    if len(sets) > 1 and sum(map(len, sets)) > _DRIVER_PLOTS:
        return executor.map(partial(fit_or_reason, fit), sets)
    with threadpool_limits(1):
        return [fit_or_reason(fit, plots) for plots in sets]
