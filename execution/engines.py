"""Choosing an engine by its name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from ceara.execution.executor import Executor
from ceara.execution.local import LocalExecutor
from ceara.execution.spark import SparkExecutor
from ceara.genome.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Engine: TypeAlias = str | Executor  # "spark", "local", or an executor to use as it is.


def choose_executor(
    engine: Engine,
    spark: SparkSession | None = None,
    cores: int | None = None,
    conf: Mapping[str, str | bool] | None = None,
) -> Executor:
    """Return the engine's executor. ``spark`` and ``conf`` count only for the engine ``spark``."""
    if isinstance(engine, Executor):
        return engine
    if engine not in ("spark", "local"):
        raise InputError(f"There is no engine '{engine}'. The engines are spark and local.")
    return SparkExecutor(spark, cores, conf) if engine == "spark" else LocalExecutor(cores)


def executor_for(spark: SparkSession | Executor | None) -> Executor:
    """Return an executor on the session if one is given, and otherwise a local one. A stage gives its own."""
    if isinstance(spark, Executor):
        return spark
    return LocalExecutor() if spark is None else SparkExecutor(spark)
