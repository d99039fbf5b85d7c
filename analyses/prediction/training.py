"""The clones that each programme and trait's genomic models learn from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ceara.genome.errors import InputError, some_of

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context


@dataclass(frozen=True)
class TrainingSet:
    """Genotyped clones with a de-regressed value. `rows` are their places in the kinships, in order."""

    program: str
    trait: str
    clones: np.ndarray
    rows: np.ndarray
    value: np.ndarray
    deregressed: np.ndarray
    weight: np.ndarray

    @property
    def key(self) -> dict[str, str]:
        return {"program": self.program, "trait": self.trait}


def training_sets(
    context: Context, values: pd.DataFrame, genotyped: Sequence[str], traits: Sequence[str] | None
) -> list[TrainingSet]:
    """From the frame of `clone_values`, for these traits or for all."""
    if traits is not None:
        known = [name for name, how in context.settings.traits.items() if how.analyse] or list(
            values["trait"].unique()
        )
        if unknown := [trait for trait in traits if trait not in known]:
            raise InputError(
                f"prediction.traits names {some_of(unknown)}, but the traits are {some_of(known)}."
            )
        values = values[values["trait"].isin(traits)]
    values = values.assign(row=pd.Index(genotyped).get_indexer(values["clone"]))
    sets = []
    for (program, trait), own in values.groupby(["program", "trait"], sort=False):
        if lost := int((own["row"] < 0).sum()):
            context.note(
                f"{trait} ({program}): {lost:,} of {len(own):,} clones with a value have no genotypes, and do "
                "not train the prediction.",
                count=lost,
            )
        own = own[(own["row"] >= 0) & own["deregressed"].notna()].sort_values("row")
        columns = (own[column].to_numpy() for column in ("clone", "row", "value", "deregressed", "weight"))
        sets.append(TrainingSet(program, trait, *columns))
    return sets
