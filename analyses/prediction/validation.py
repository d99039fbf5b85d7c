"""Cross-validation of every model, on the same folds, under the real partition and the random ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ceara.analyses.kinships import fit_memory
from ceara.analyses.prediction.fold_plans import Fold
from ceara.analyses.prediction.training import TrainingSet
from ceara.analyses.trials.fit_rows import stacked, table_of
from ceara.analyses.trials.partitions import Partition
from ceara.execution.operands import Shared
from ceara.models.prediction.cross_validation import (
    ROUGH_TOLERANCE,
    TOLERANCE,
    FoldFit,
    cross_validate,
    split_starts,
)
from ceara.models.trials.clone_values import correlate
from ceara.store.tables import declared

if TYPE_CHECKING:
    from ceara.jobs.runtime.context import Context


@dataclass(frozen=True)
class _Task:
    """The `all` model alone, or one partition's `background` and `partitioned` models."""

    training: TrainingSet
    folds: Sequence[Fold]
    partition: str
    kinships: Shared[Mapping[str, np.ndarray]]
    donor_fraction: float | None


_Result = tuple[_Task, dict[str, list[FoldFit]]]


def validate(
    context: Context,
    sets: Sequence[TrainingSet],
    plans: Sequence[Sequence[Fold]],
    partitions: Sequence[Partition],
) -> None:
    """Write the tables of cross-validation. The first partition is the real one."""
    planned = [(one, folds) for one, folds in zip(sets, plans, strict=True) if folds]
    tasks = [_Task(one, folds, "real", partitions[0].kinships, None) for one, folds in planned]
    tasks += [
        _Task(one, folds, partition.name, partition.kinships, partition.donor_fraction)
        for one, folds in planned
        for partition in partitions
        if partition.donor_fraction is not None
    ]
    fitted = context.executor.map(_run, tasks, fit_memory(len(one.rows) for one in sets))
    results = list(zip(tasks, fitted, strict=True))
    real = [result for result in results if result[0].partition == "real"]
    random = [result for result in results if result[0].partition != "real"]
    context.write("folds", stacked("folds", [_fold_rows(one, folds) for one, folds in planned]))
    context.write(
        "cross_validation", stacked("cross_validation", [rows for r in real for rows in _gebv_rows(r)])
    )
    context.write("random_cross_validation", _random_rows(context, random))
    scores = table_of("random_accuracy", [row for result in results for row in _accuracy_rows(result)])
    context.write("accuracy", scores[scores["partition"] == "real"].drop(columns="partition"))
    context.write("random_accuracy", scores[scores["partition"] != "real"])
    if unscored := int(scores["accuracy"][scores["partition"] == "real"].isna().sum()):
        context.note(f"{unscored:,} fold(s) have no accuracy; the accuracy table says why.", count=unscored)
    _write_differences(context, scores)


def _run(task: _Task) -> dict[str, list[FoldFit]]:
    one, kinships = task.training, task.kinships.load()
    held_out, own = [fold.held_out for fold in task.folds], np.ix_(one.rows, one.rows)
    if task.donor_fraction is None:
        return {"all": cross_validate(one.deregressed, one.weight, [kinships["all"][own]], held_out)}
    kernels = [kinships["donor"][own], kinships["background"][own]]
    tolerance = TOLERANCE if task.partition == "real" else ROUGH_TOLERANCE
    background = cross_validate(one.deregressed, one.weight, kernels[1:], held_out, tolerance=tolerance)
    starts = split_starts(background, task.donor_fraction)
    partitioned = cross_validate(one.deregressed, one.weight, kernels, held_out, starts, tolerance)
    return {"background": background, "partitioned": partitioned}


def _fold_rows(one: TrainingSet, folds: Sequence[Fold]) -> pd.DataFrame:
    sizes = [len(fold.held_out) for fold in folds]
    return pd.DataFrame(
        {
            **one.key,
            "repeat": np.repeat([fold.repeat for fold in folds], sizes),
            "fold": np.repeat([fold.number for fold in folds], sizes),
            "label": np.repeat([fold.label for fold in folds], sizes),
            "clone": one.clones[np.concatenate([fold.held_out for fold in folds])],
        }
    )


def _gebv_rows(result: _Result) -> Iterator[pd.DataFrame]:
    task, models = result
    rows = _fold_rows(task.training, task.folds).assign(partition=task.partition)
    for model, fits in models.items():
        yield rows.assign(model=model, gebv=np.concatenate([fit.gebv for fit in fits]))


def _random_rows(context: Context, results: Sequence[_Result]) -> Any:
    """Millions of rows at a programme's size, so the tasks spell them out."""
    if not results:
        return pd.DataFrame()
    count = min(len(results), context.executor.parallelism)
    shares = [context.executor.share(results[start::count]) for start in range(count)]
    return context.executor.frame(shares, _shared_rows, declared("random_cross_validation"))


def _shared_rows(shared: Shared[Sequence[_Result]]) -> Iterator[pd.DataFrame]:
    return (rows for result in shared.load() for rows in _gebv_rows(result))


def _accuracy_rows(result: _Result) -> Iterator[dict[str, Any]]:
    task, models = result
    for model, fits in models.items():
        for fold, fit in zip(task.folds, fits, strict=True):
            accuracy = correlate(fit.gebv, task.training.value[fold.held_out])[0]
            reason = fit.reason
            if reason is None and np.isnan(accuracy):
                reason = (
                    "fewer than three clones"
                    if len(fit.gebv) < 3
                    else "the GEBVs or the values are all equal"
                )
            yield task.training.key | {
                "partition": task.partition,
                "model": model,
                "repeat": fold.repeat,
                "fold": fold.number,
                "clones": len(fold.held_out),
                "accuracy": accuracy,
                "reason": reason,
            }


def _write_differences(context: Context, scores: pd.DataFrame) -> None:
    fold, partition = ["program", "trait", "repeat", "fold"], ["program", "trait", "partition"]
    paired = scores[scores["model"] == "background"]
    for model, key in (("partitioned", [*fold, "partition"]), ("all", fold)):
        paired = paired.merge(
            scores[scores["model"] == model][[*key, "accuracy"]], on=key, suffixes=("", "_with")
        )
        paired[f"{model}_gain"] = paired.pop("accuracy_with") - paired["accuracy"]
    context.write("accuracy_differences", stacked("accuracy_differences", [paired]))
    gains = paired.groupby(partition, sort=False, as_index=False)[["partitioned_gain", "all_gain"]].mean()
    if context.has("model_fits") and len(gains):
        real = context.read("model_fits").assign(partition="real", weighting="standard")
        fits = stacked("comparison_fits", [real, context.read("comparison_fits")])
        fits = fits[(fits["model"] == "partitioned") & (fits["weighting"] == "standard")]
        if len(fits):
            gains = gains.merge(fits[[*partition, "donor_heritability"]], on=partition, how="left")
    context.write("accuracy_gains", stacked("accuracy_gains", [gains]))
