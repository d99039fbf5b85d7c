"""The workspace: how work becomes Spark tasks, through the API that Spark Connect has too."""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

import pyarrow as pa

from ceara.formats.object_storage import lent_access, s3_access
from ceara.genome.errors import CearaError
from ceara.store.frames import (
    Rows,
    Schema,
    arrow_schema,
    collect_arrow,
    errors_to_driver,
    record_batch,
    spark_schema,
)
from ceara.store.machine import usable_cores, usable_memory
from ceara.store.operands import InlineOperand, Shared

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")
R = TypeVar("R")
_CLUSTER_PARALLELISM = 16  # Where the session does not say.
_MAP_TASKS_PER_CORE = 4
_RESULT_COPIES = 4  # In the JVM and in Python, as it arrives and as it is decoded.
_TASKS_SHARE = 0.4  # Of the machine's memory.


@dataclass(frozen=True)
class _Recipe:
    items: Sequence[Any]
    produce: Callable[[Any], Iterator[pa.RecordBatch]]


class Workspace:
    """Runs functions as tasks. Spark starts when the first one needs it."""

    def __init__(
        self,
        session: Callable[[], SparkSession],
        partitions: int | None = None,
        share: Callable[[Any], Shared[Any]] = InlineOperand,
    ) -> None:
        self._session = session
        self._share = share
        self._recipes: WeakKeyDictionary[DataFrame, _Recipe] = WeakKeyDictionary()
        self.partitions = partitions
        self.starts_own: Callable[[], bool] = lambda: False

    @property
    def spark(self) -> SparkSession:
        return self._session()

    def start(self) -> None:
        """Start the session now, where that fits beside other work."""
        self._session()

    @cached_property
    def parallelism(self) -> int:
        """How many tasks can run at once."""
        conf = self.spark.conf
        if local := self._local_master():
            return usable_cores() if local.group(1) == "*" else int(local.group(1) or 1)
        for key in ("spark.default.parallelism", "spark.cores.max"):
            if stated := conf.get(key, None):
                return int(stated)
        executors, cores = (conf.get(f"spark.executor.{key}", None) for key in ("instances", "cores"))
        return int(executors) * int(cores or 1) if executors else _CLUSTER_PARALLELISM

    @property
    def is_local(self) -> bool:
        """Whether tasks run on the driver's machine. A session that Ceara would start need not be asked."""
        return self.starts_own() or self._local_master() is not None

    def _local_master(self) -> re.Match[str] | None:
        return re.fullmatch(
            r"local(?:\[(\d+|\*)(?:,\s*\d+)?\])?", self.spark.conf.get("spark.master", "") or ""
        )

    def tasks_that_fit(self, task_bytes: float, result_bytes: float = 0) -> int:
        """``parallelism``, or fewer if that many would crowd the driver's machine.

        Every task's result comes to the driver. What a task holds while it works counts only in local mode.
        """
        each = _RESULT_COPIES * result_bytes + task_bytes * self.is_local
        return max(1, min(self.parallelism, int(_TASKS_SHARE * usable_memory() / max(each, 1))))

    def task_count(self, work: float, work_per_task: float) -> int:
        """Whole rounds of tasks of at most ``work_per_task``, unless the study fixes the partitions."""
        return self.partitions or self.parallelism * max(1, -int(-work // (work_per_task * self.parallelism)))

    def share(self, value: T) -> Shared[T]:
        """A handle that tasks can carry instead of a large object. It lasts until the run ends."""
        return self._share(value)

    def frame(self, items: Sequence[T], produce: Callable[[T], Iterable[Rows]], schema: Schema) -> DataFrame:
        """A DataFrame with one task for each item, holding the rows that ``produce`` yields for it."""
        columns = arrow_schema(schema)

        def batches(item: T) -> Iterator[pa.RecordBatch]:
            return (batch for rows in produce(item) if len(batch := record_batch(rows, columns)))

        def task(numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for index in [index for batch in numbers for index in batch.column(0).to_pylist()]:
                yield from batches(items[index])

        frame = self.transform(self.spark.range(0, len(items), 1, max(1, len(items))), task, columns)
        self._recipes[frame] = _Recipe(items, batches)
        return frame

    def transform(
        self,
        frame: DataFrame,
        task: Callable[[Iterator[pa.RecordBatch]], Iterable[pa.RecordBatch]],
        schema: pa.Schema,
    ) -> DataFrame:
        """``mapInArrow`` with one BLAS thread a task, and errors that reach the user as they were raised."""

        access = s3_access()

        def guarded(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            from threadpoolctl import threadpool_limits

            with errors_to_driver(), threadpool_limits(1), lent_access(access):
                yield from task(iter(batches))

        return frame.mapInArrow(guarded, spark_schema(schema))

    def map(self, function: Callable[[T], R], items: Iterable[T], task_bytes: float = 0) -> list[R]:
        """``[function(item) for item in items]`` as Spark tasks. Share what the items have in common.

        ``task_bytes`` is the most memory that one call takes.
        """
        numbered = list(enumerate(items))
        if not numbered:
            return []
        fit = self.tasks_that_fit(task_bytes)
        tasks = self.partitions or (fit if fit < self.parallelism else _MAP_TASKS_PER_CORE * fit)
        count = min(len(numbered), tasks)
        return self._each(function, [numbered[start::count] for start in range(count)])

    def map_each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """The same, with a task for every item."""
        return self._each(function, [[pair] for pair in enumerate(items)])

    def _each(self, function: Callable[[T], R], groups: list[list[tuple[int, T]]]) -> list[R]:
        def produce(group: Shared[list[tuple[int, T]]]) -> Iterator[Rows]:
            for index, item in group.load():
                yield {"index": index, "result": _pickled(function(item))}

        frame = self.frame([self.share(group) for group in groups], produce, "index long, result binary")
        found = collect_arrow(frame)
        if len(found) != sum(map(len, groups)):
            raise CearaError("Spark lost the results of some tasks. Run the study again.")
        results = dict(zip(found["index"].to_pylist(), found["result"], strict=True))
        return [pickle.loads(results[index].as_buffer()) for index in range(len(results))]

    def consume(self, frame: DataFrame, function: Callable[[int, Iterator[pa.RecordBatch]], R]) -> list[R]:
        """Hand each task's number and rows to ``function``, in that task.

        A frame that this workspace made is computed in the same process, so its rows never cross the JVM.
        """
        if (recipe := self._recipes.get(frame)) is not None:
            produce = recipe.produce
            return self.map_each(lambda pair: function(pair[0], produce(pair[1])), enumerate(recipe.items))

        def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            result = function(partition_number(), batches)
            yield pa.RecordBatch.from_pydict({"result": [_pickled(result)]})

        found = collect_arrow(self.transform(frame, task, arrow_schema("result binary")))
        return [pickle.loads(result.as_buffer()) for result in found["result"]]


def partition_number() -> int:
    """In a task: which of its frame's partitions it has."""
    from pyspark import TaskContext

    context = TaskContext.get()
    return context.partitionId() if context else 0


def _pickled(value: Any) -> bytes:
    return pickle.dumps(value, protocol=5)
