"""Cross-validation of every model, on the same folds, under the real partition and the random ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ceara.analyses.clone_names import CloneNames
from ceara.analyses.kinships import fit_memory
from ceara.analyses.labels import ByClone, table_by_clone
from ceara.analyses.prediction.breeding_values import predict
from ceara.analyses.prediction.folds import Fold, plan_folds, read_folds
from ceara.analyses.prediction.training import TrainingSet, training_inputs
from ceara.analyses.results import Results, TableData, settings_of
from ceara.analyses.trials.kinship_sets import KinshipSet, KinshipSource
from ceara.conf.fields import InputPath
from ceara.conf.sections.trials import PredictionSettings
from ceara.execution.executor import Executor
from ceara.execution.operands import Shared
from ceara.genome.errors import InputError
from ceara.genome.notes import announce
from ceara.models.prediction.cross_validation import (
    ROUGH_TOLERANCE,
    TOLERANCE,
    FoldFit,
    fit_folds,
    split_starts,
)
from ceara.models.trials.clone_values import correlate
from ceara.store.panel import Panel
from ceara.store.tables import declared

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class _Task:
    """The `all` model alone, or one partition's `background` and `partitioned` models."""

    training: TrainingSet
    folds: Sequence[Fold]
    partition: str
    kinships: Shared[Mapping[str, np.ndarray]]
    donor_fraction: float | None


_Result = tuple[_Task, dict[str, list[FoldFit]]]


def cross_validate(
    genotypes: Panel | Results | pd.DataFrame | KinshipSource,
    values: pd.Series | pd.DataFrame | Results,
    *,
    markers: Results | pd.DataFrame | None = None,
    groups: ByClone | None = None,
    duplicates: pd.Series | None = None,
    settings: PredictionSettings | Mapping[str, Any] | None = None,
    maf: float = 0.0,
    seed: int = 2019,
    spark: SparkSession | None = None,
    **options: Any,
) -> Results:
    """Measure the accuracy of genomic prediction, by predicting each fold of clones from the others.

    ``genotypes`` (or a kinship), ``values``, ``markers`` and ``maf`` are as in ``predict``. The additive GBLUP's
    variances are estimated anew without each fold. A fold's accuracy is Pearson's correlation between its
    GEBVs and its values (BLUPs, not de-regressed), and is not divided by the root of a heritability. With
    diagnostic ``markers``, the models ``background`` and ``partitioned`` are compared on the same folds.

    By default five random folds are drawn ten times from ``seed``. ``settings``, or keywords such as ``folds=3``,
    are the keys of ``prediction``. With ``groups``, one group is left out at a time, and a clone without a label
    always trains. They are labels by clone, a frame with a column of them for each repeat, or the results of
    ``admixture``. With ``folds="family"`` too, whole groups are dealt into random folds. Clones that share a label
    in ``duplicates`` stay in one fold. A trait with fewer than ten clones gets a warning and no folds.

    ``to_frame()`` returns ``accuracy``, a row for each model and fold. ``folds`` and ``cross_validation`` have
    each clone's fold and GEBV, and ``accuracy_differences`` and ``accuracy_gains`` compare the models.

    >>> dosages = pd.DataFrame(np.random.default_rng(1).integers(0, 3, (40, 10))).rename(index="c{}".format)
    >>> genotypes = ceara.Genotypes.from_frame(dosages.add_prefix("snp"))
    >>> results = ceara.cross_validate(genotypes, dosages.sum(axis=1), folds=2, repeats=1)
    >>> results.to_frame()[["model", "fold", "clones", "accuracy"]].round(2)
      model  fold  clones  accuracy
    0   all     1      20       1.0
    1   all     2      20       1.0
    """
    settings, results = settings_of(PredictionSettings, dict(settings or {}, **options)), Results("accuracy")
    source, sets = training_inputs(results, genotypes, values, settings.traits, markers, maf, spark)
    if groups is None and isinstance(settings.folds, InputPath):
        groups = read_folds(settings.folds, CloneNames.of(source.given.clones), results)
    if groups is None and not isinstance(settings.folds, int):
        raise InputError(f"folds: {settings.folds} needs each clone's {settings.folds}. Give them as groups.")
    labels = None if groups is None else _labels(groups, "groups", source.given.clones)
    twins = pd.Series(dtype=object)
    if duplicates is not None and len(duplicates) and settings.duplicates_together:
        twins = _labels(duplicates, "duplicates", source.given.clones).iloc[:, 0]
    plans = plan_folds(results, sets, settings, labels, twins, seed)
    random = source.random_partitions(settings.random_partitions if any(plans) else 0, seed)
    if random:
        fits = 2 * (1 + len(random)) * sum(map(len, plans))
        announce(f"Cross-validating {fits:,} fits. Fewer prediction.random_partitions would be faster.")
    planned = [(training, folds) for training, folds in zip(sets, plans, strict=True) if folds]
    _add_tables(results, planned, [source.given, *random], source.executor)
    return results


def _labels(given: ByClone, argument: str, genotyped: Sequence[str]) -> pd.DataFrame:
    labels = table_by_clone(given, genotyped, argument)
    return labels.astype(str).where(labels.notna())


def _add_tables(
    results: Results,
    planned: Sequence[tuple[TrainingSet, Sequence[Fold]]],
    partitions: Sequence[KinshipSet],
    executor: Executor,
) -> None:
    """Fit every fold, and add the tables of cross-validation. The first partition is the real one."""
    tasks = [_Task(training, folds, "real", partitions[0].matrices, None) for training, folds in planned]
    tasks += [
        _Task(training, folds, kinships.partition, kinships.matrices, kinships.donor_fraction)
        for training, folds in planned
        for kinships in partitions
        if kinships.donor_fraction is not None
    ]
    memory = fit_memory(len(training.rows) for training, _ in planned)
    fitted = list(zip(tasks, executor.map(_run, tasks, memory), strict=True))
    real = [result for result in fitted if result[0].partition == "real"]
    random = [result for result in fitted if result[0].partition != "real"]
    results.add_frames("folds", [_fold_rows(training, folds) for training, folds in planned])
    results.add_frames("cross_validation", [rows for result in real for rows in _gebv_rows(result)])
    results.add("random_cross_validation", _random_gebvs(executor, random))
    rows = [row for result in fitted for row in _accuracy_rows(result)]
    scores = pd.DataFrame(rows, columns=declared("random_accuracy").names)
    is_real = scores["partition"] == "real"
    results.add_frames("accuracy", [scores[is_real]])
    results.add("random_accuracy", scores[~is_real])
    if unscored := int(scores["accuracy"][is_real].isna().sum()):
        results.note(f"{unscored:,} fold(s) have no accuracy; the accuracy table says why.", count=unscored)
    _add_differences(results, scores)


def _run(task: _Task) -> dict[str, list[FoldFit]]:
    training, kinships = task.training, task.kinships.load()
    held_out, trained = [fold.held_out for fold in task.folds], np.ix_(training.rows, training.rows)
    if task.donor_fraction is None:
        return {"all": fit_folds(training.deregressed, training.weight, [kinships["all"][trained]], held_out)}
    kernels = [kinships["donor"][trained], kinships["background"][trained]]
    tolerance = TOLERANCE if task.partition == "real" else ROUGH_TOLERANCE
    background = fit_folds(training.deregressed, training.weight, kernels[1:], held_out, tolerance=tolerance)
    starts = split_starts(background, task.donor_fraction)
    partitioned = fit_folds(training.deregressed, training.weight, kernels, held_out, starts, tolerance)
    return {"background": background, "partitioned": partitioned}


def _fold_rows(training: TrainingSet, folds: Sequence[Fold]) -> pd.DataFrame:
    rows = pd.DataFrame(
        [(fold.repeat, fold.number, fold.label) for fold in folds], columns=["repeat", "fold", "label"]
    )
    rows = rows.loc[rows.index.repeat([len(fold.held_out) for fold in folds])].reset_index(drop=True)
    return rows.assign(
        **training.key, clone=training.clones[np.concatenate([fold.held_out for fold in folds])]
    )


def _gebv_rows(result: _Result) -> Iterator[pd.DataFrame]:
    task, models = result
    rows = _fold_rows(task.training, task.folds).assign(partition=task.partition)
    for model, fits in models.items():
        yield rows.assign(model=model, gebv=np.concatenate([fit.gebv for fit in fits]))


def _random_gebvs(executor: Executor, results: Sequence[_Result]) -> TableData:
    """Return `random_cross_validation`. It can have millions of rows, so tasks make them from the fits."""
    if not results:
        return pd.DataFrame()
    count = min(len(results), executor.parallelism)
    shares = [executor.share(results[start::count]) for start in range(count)]
    return executor.frame(shares, _shared_rows, declared("random_cross_validation"))


def _shared_rows(shared: Shared[Sequence[_Result]]) -> Iterator[pd.DataFrame]:
    return (rows for result in shared.load() for rows in _gebv_rows(result))


def _accuracy_rows(result: _Result) -> Iterator[dict[str, Any]]:
    task, models = result
    for model, fits in models.items():
        for fold, fit in zip(task.folds, fits, strict=True):
            accuracy = correlate(fit.gebv, task.training.value[fold.held_out])[0]
            reason = fit.reason
            if reason is None and np.isnan(accuracy):
                too_few = len(fit.gebv) < 3
                reason = "fewer than three clones" if too_few else "the GEBVs or the values are all equal"
            yield task.training.key | {
                "partition": task.partition,
                "model": model,
                "repeat": fold.repeat,
                "fold": fold.number,
                "clones": len(fold.held_out),
                "accuracy": accuracy,
                "reason": reason,
            }


def _add_differences(results: Results, scores: pd.DataFrame) -> None:
    fold, partition = ["program", "trait", "repeat", "fold"], ["program", "trait", "partition"]
    paired = scores[scores["model"] == "background"]
    for model, key in (("partitioned", [*fold, "partition"]), ("all", fold)):
        paired = paired.merge(
            scores[scores["model"] == model][[*key, "accuracy"]], on=key, suffixes=("", "_with")
        )
        paired[f"{model}_gain"] = paired.pop("accuracy_with") - paired["accuracy"]
    results.add_frames("accuracy_differences", [paired])
    gains = paired.groupby(partition, sort=False, as_index=False)[["partitioned_gain", "all_gain"]].mean()
    results.add_frames("accuracy_gains", [gains])


def validated_predictions(
    source: KinshipSource,
    values: pd.DataFrame,
    settings: PredictionSettings,
    groups: pd.Series | pd.DataFrame | None,
    duplicates: pd.Series | None,
    heritabilities: pd.DataFrame | None,
    seed: int,
) -> Results:
    """Return the tables of `cross_validate` and `predict`.

    `heritabilities` has the rows of the trials' partitioned models, with their `partition`, for `accuracy_gains`.
    """
    results = cross_validate(
        source, values, groups=groups, duplicates=duplicates, settings=settings, seed=seed
    )
    results.include(predict(source, values, settings=settings))
    results.notes = list(dict.fromkeys(results.notes))  # Both count the clones without genotypes.
    if heritabilities is not None:
        gains = results["accuracy_gains"].drop(columns="donor_heritability")
        key = ["program", "trait", "partition"]
        results.add("accuracy_gains", gains.merge(heritabilities[[*key, "donor_heritability"]], "left", key))
    return results
