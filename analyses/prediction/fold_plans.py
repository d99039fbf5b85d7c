"""Which clones are held out together: at random, by group, or as a file says."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ceara.analyses.clone_names import sheet_rows
from ceara.analyses.prediction.training import TrainingSet
from ceara.conf.fields import InputPath
from ceara.conf.sections.trials import PredictionSettings
from ceara.formats import headers
from ceara.formats.tables import read_table
from ceara.genome.chromosomes import natural_order
from ceara.genome.errors import InputError
from ceara.jobs.runtime.loaders import load_names
from ceara.models.pedigree import Pedigree
from ceara.models.prediction.folds import join_groups, keep_together, random_folds

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context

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
    context: Context, settings: PredictionSettings, sets: Sequence[TrainingSet]
) -> list[list[Fold]]:
    """The folds of each training set; none where it is too small."""
    how = settings.folds
    if how == 0:
        return [[] for _ in sets]
    duplicates = pd.Series(dtype=float)
    if settings.duplicates_together and context.has("duplicate_clones"):
        duplicates = context.read("duplicate_clones").set_index("clone")["group"]
    if isinstance(how, int):
        labels = [pd.Series(dtype=object)]
    else:
        labels = _read_folds(context, how) if isinstance(how, InputPath) else [_groups(context, how)]
    plans: list[list[Fold]] = []
    for one in sets:
        if len(one.clones) < LEAST_CLONES:
            context.warn(
                f"{one.trait} ({one.program}): {len(one.clones)} clones are too few to cross-validate."
            )
            plans.append([])
            continue
        twins = join_groups(np.arange(len(one.clones)), pd.factorize(duplicates.reindex(one.clones))[0])
        if isinstance(how, int) or how == "family":
            groups = join_groups(twins, pd.factorize(labels[0].reindex(one.clones))[0])
            # Groups are numbered by their clones' names, so the order of the columns does not change the folds.
            groups = pd.factorize(pd.Series(one.clones).groupby(groups).transform("min"), sort=True)[0]
            count = how if isinstance(how, int) else settings.family_folds
            generators = (np.random.default_rng([context.settings.seed, r]) for r in range(settings.repeats))
            repeats = [
                (random_folds(groups, count, g), [str(n + 1) for n in range(count)]) for g in generators
            ]
        else:
            repeats = [
                _given_folds(context, one, given, twins, isinstance(how, InputPath)) for given in labels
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
    context: Context, one: TrainingSet, labels: pd.Series, twins: np.ndarray, fixed: bool
) -> tuple[np.ndarray, list[str]]:
    names = sorted(labels.dropna().unique(), key=natural_order)
    codes = pd.Index(names).get_indexer(labels.reindex(one.clones))
    together = keep_together(codes, twins)
    subject = f"{one.trait} ({one.program})"
    if apart := int((together != codes).sum()):
        if fixed:
            context.warn(
                f"{subject}: {apart:,} clone(s) are not in their duplicates' fold, which inflates accuracy."
            )
        else:
            context.note(f"{subject}: {apart:,} clone(s) were moved to their duplicates' fold.", count=apart)
            codes = together
    if unplaced := int((codes < 0).sum()):
        context.note(f"{subject}: {unplaced:,} clone(s) have no fold, and always train.", count=unplaced)
    return codes, names


def _read_folds(context: Context, path: str) -> list[pd.Series]:
    """For each repeat, the clones' folds."""
    table = read_table(path, required=("clone", "fold"), synonyms={"clone": headers.CLONE, "repeat": ()})
    for note in table.notes:
        context.note(note)
    rows = pd.DataFrame(
        {
            "clone": load_names(context).reconcile(table.names("clone", required=True), path, context),
            "fold": table.names("fold"),
            "repeat": table.integers("repeat") if table.has("repeat") else 1,
        }
    ).drop_duplicates()
    if len(again := rows[rows.duplicated(["repeat", "clone"])]):
        problem = (
            f"{again['clone'].iloc[0]!r} is in two folds. Keep one, or tell them apart in a repeat column."
        )
        raise table.error(int(again.index[0]), "fold", problem)
    if not rows["clone"].isin(context.read("clones")["clone"]).any():
        raise InputError(f"{path}: none of its clones is genotyped. Use the names of the clones table.")
    return [repeat.set_index("clone")["fold"] for _, repeat in rows.groupby("repeat")]


def _groups(context: Context, kind: str) -> pd.Series:
    """Each clone's family, cycle, population or first year, as text."""
    clones = context.read("clones")
    sheet = sheet_rows(
        context.settings.samples, context.settings.names.sample_patterns, clones["sample"]
    ).rename(columns=str.lower)
    groups = pd.Series(dtype=object)
    if kind == "year":
        if context.has("plot_values"):
            years = context.read("plot_values")[["clone", "year"]].dropna()
            groups = years.sort_values("year").groupby("clone")["year"].first()
    elif kind in sheet:
        groups = pd.Series(sheet[kind].to_numpy(), index=clones["clone"])
    elif context.has("pedigree") and len(pedigree := context.read("pedigree")):
        groups = _families(pedigree) if kind == "family" else _generations(pedigree, clones["clone"])
    groups = groups.reindex(clones["clone"]).dropna().astype(str)
    if groups.nunique() < 2:
        origin = {
            "year": "a year column in the plots",
            "population": "a population column in the samples file",
        }
        raise InputError(
            f"prediction.folds: {kind} needs at least two groups among the genotyped clones, and there are "
            f"{groups.nunique()}. Add {origin.get(kind, f'a pedigree, or a {kind} column in the samples file')}."
        )
    return groups


def _families(pedigree: pd.DataFrame) -> pd.Series:
    """Clones with the same known parents, whichever was the female."""
    parents = zip(pedigree["female"].fillna(""), pedigree["male"].fillna(""), strict=True)
    families = [repr(sorted(pair)) if any(pair) else None for pair in parents]
    return pd.Series(families, index=pedigree["clone"])


def _generations(pedigree: pd.DataFrame, clones: pd.Series) -> pd.Series:
    """0 for a clone without known parents, else one more than its later parent."""
    ordered = Pedigree.of(pedigree[["clone", "female", "male"]].to_numpy(), clones)
    return pd.Series(ordered.generations, index=ordered.names)
