"""Between a kernel's arrays, Arrow, and Spark DataFrames."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ceara.genome.errors import CearaError, InputError
from ceara.store.tables.declaration import Table, arrow_type

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Schema: TypeAlias = str | Table | pa.Schema
Rows: TypeAlias = Mapping[str, Any] | pd.DataFrame | pa.RecordBatch
_CARRIED = re.compile(r"<<ceara (InputError|CearaError) ([A-Za-z0-9+/=]+)>>")


def arrow_schema(schema: Schema) -> pa.Schema:
    """A declared table's schema, or one written as ``"chrom string, pos long, sums array<double>"``."""
    if isinstance(schema, str):
        fields = [field.split() for field in schema.split(",")]
        return pa.schema([(name.strip("`"), arrow_type(kind)) for name, kind in fields])
    return schema.schema if isinstance(schema, Table) else schema


def spark_schema(schema: pa.Schema) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema)


def record_batch(rows: Rows, schema: pa.Schema) -> pa.RecordBatch:
    """What a kernel yields, in the schema's types.

    A lone value is repeated down its column, a matrix gives one array a row, and NaN becomes null.
    """
    values = [rows[name] for name in schema.names]
    lone = [value is None or isinstance(value, str | bytes | int | float | np.generic) for value in values]
    length = next((len(value) for value, single in zip(values, lone, strict=True) if not single), 1)
    columns = [
        pa.repeat(_column([value], field.type)[0], length) if single else _column(value, field.type)
        for value, single, field in zip(values, lone, schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _column(values: Any, kind: pa.DataType) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if isinstance(values, pa.Array):
        return values.cast(kind)
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy()
    if pa.types.is_list(kind):
        if isinstance(values, np.ndarray) and values.ndim == 2:
            offsets = (np.arange(len(values) + 1) * values.shape[1]).astype(np.int32)
            return pa.ListArray.from_arrays(offsets, pa.array(values.ravel()).cast(kind.value_type))
        return pa.array(list(values)).cast(kind)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pa.array(values, from_pandas=True).cast(kind)
    return pa.array(values, kind, from_pandas=True)


def matching(rows: pa.Table, where: Mapping[str, Any] | None) -> pa.Table:
    """The rows that have each column's wanted value, or one of a list of them."""
    for name, wanted in (where or {}).items():
        rows = rows.filter(
            pc.is_in(rows[name], pa.array(wanted_values(wanted), rows.schema.field(name).type))
        )
    return rows


def wanted_values(wanted: Any) -> list[Any]:
    return list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]


def collect_arrow(frame: DataFrame) -> pa.Table:
    """A DataFrame's rows on the driver, in the order of its tasks."""
    with errors_from_tasks():
        if hasattr(type(frame), "toArrow"):
            return frame.toArrow()
        from pyspark.sql.pandas.types import to_arrow_schema  # Spark 3.5

        return pa.Table.from_pandas(frame.toPandas(), to_arrow_schema(frame.schema), preserve_index=False)


def collect(frame: DataFrame) -> pd.DataFrame:
    """The same as pandas. An array column holds a NumPy array in each cell."""
    return collect_arrow(frame).to_pandas()


@contextmanager
def errors_to_driver() -> Iterator[None]:
    """In a task: Spark passes an error on as text alone, so wrap a message that is meant for the user."""
    try:
        yield
    except CearaError as error:
        kind = "InputError" if isinstance(error, InputError) else "CearaError"
        message = base64.b64encode(str(error).encode(errors="replace")).decode()
        raise RuntimeError(f"{error} <<ceara {kind} {message}>>") from None


@contextmanager
def errors_from_tasks() -> Iterator[None]:
    """On the driver: raise a task's InputError as itself."""
    try:
        yield
    except CearaError:
        raise
    except Exception as error:
        if (found := _CARRIED.search(str(error))) is None:
            raise
        kind = InputError if found.group(1) == "InputError" else CearaError
        raise kind(base64.b64decode(found.group(2)).decode()) from None
