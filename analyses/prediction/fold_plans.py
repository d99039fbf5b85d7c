"""Which clones are held out together: at random, by group, or as a file says."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ceara.analyses.prediction.training import TrainingSet
from ceara.conf.fields import InputPath
from ceara.conf.sections.trials import PredictionSettings
from ceara.genome.chromosomes import natural_order
from ceara.genome.notes import Notes
from ceara.models.prediction.folds import join_groups, keep_together, random_folds

# Fewer clones than this cannot be cross-validated.
LEAST_CLONES = 10


@dataclass(frozen=True)
class Fold:
    """`held_out` indexes the training set. A clone that is in no fold always trains."""

    repeat: int
    number: int
    label: str
    held_out: np.ndarray


def plan_folds(
    notes: Notes,
    sets: Sequence[TrainingSet],
    settings: PredictionSettings,
    labels: pd.DataFrame | None,
    duplicates: pd.Series,
    seed: int,
) -> list[list[Fold]]:
    """Return each training set's folds; none where it is too small.

    `labels` has the clones' groups, in a column for each repeat. Without it, the folds are random.
    """
    how = settings.folds
    if how == 0:
        return [[] for _ in sets]
    plans: list[list[Fold]] = []
    for training in sets:
        if len(training.clones) < LEAST_CLONES:
            notes.warn(f"{training.label}: {len(training.clones)} clones are too few to cross-validate.")
            plans.append([])
            continue
        twins = join_groups(
            np.arange(len(training.clones)), pd.factorize(duplicates.reindex(training.clones))[0]
        )
        if labels is None or how == "family":
            families = pd.Series(dtype=object) if labels is None else labels.iloc[:, 0]
            groups = join_groups(twins, pd.factorize(families.reindex(training.clones))[0])
            # Groups are numbered by their clones' names, so the order of the columns does not change the folds.
            groups = pd.factorize(pd.Series(training.clones).groupby(groups).transform("min"), sort=True)[0]
            count = how if isinstance(how, int) else settings.family_folds
            generators = (np.random.default_rng([seed, r]) for r in range(settings.repeats))
            repeats = [
                (random_folds(groups, count, g), [str(n + 1) for n in range(count)]) for g in generators
            ]
        else:
            repeats = [
                _given_folds(notes, training, given, twins, isinstance(how, InputPath))
                for _, given in labels.items()
            ]
        plans.append(
            [
                Fold(repeat, int(code) + 1, names[code], np.flatnonzero(codes == code))
                for repeat, (codes, names) in enumerate(repeats, 1)
                for code in np.unique(codes[codes >= 0])
            ]
        )
    return plans


def _given_folds(
    notes: Notes, training: TrainingSet, labels: pd.Series, twins: np.ndarray, fixed: bool
) -> tuple[np.ndarray, list[str]]:
    names = sorted(labels.dropna().unique(), key=natural_order)
    codes = pd.Index(names).get_indexer(labels.reindex(training.clones))
    together = keep_together(codes, twins)
    if apart := int((together != codes).sum()):
        if fixed:
            notes.warn(
                f"{training.label}: {apart:,} clone(s) are not in their duplicates' fold, which inflates accuracy."
            )
        else:
            notes.note(
                f"{training.label}: {apart:,} clone(s) were moved to their duplicates' fold.", count=apart
            )
            codes = together
    if unplaced := int((codes < 0).sum()):
        notes.note(f"{training.label}: {unplaced:,} clone(s) have no fold, and always train.", count=unplaced)
    return codes, names
