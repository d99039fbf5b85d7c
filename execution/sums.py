"""Adding up the rows that tasks have made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def add_rows(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, by: Sequence[str], packed: Any
) -> pa.Table:
    """Add up the rows that agree in the columns ``by``, and return one row for each key, sorted by it.

    Every other column holds a number, an array of numbers, or the bytes of an array whose NumPy type is
    ``packed``. Arrays add up cell by cell, in double precision, and a null counts as 0. It loops over rows, so
    it suits a few long ones.
    """
    summed = [field for field in schema if field.name not in by]
    totals: dict[tuple[Any, ...], list[np.ndarray]] = {}
    for batch in batches:
        keys = [batch[name].to_pylist() for name in by]
        for row in range(len(batch)):
            values = [_numbers(batch[field.name], row, packed) for field in summed]
            if (key := tuple(column[row] for column in keys)) in totals:
                values = [
                    np.add(total, value, dtype=float if value.dtype.kind == "f" else np.int64)
                    for total, value in zip(totals[key], values, strict=True)
                ]
            totals[key] = values
    totals = {
        key: totals[key] for key in sorted(totals, key=lambda key: [(part is None, part) for part in key])
    }
    columns: dict[str, Any] = {name: [key[place] for key in totals] for place, name in enumerate(by)}
    for place, field in enumerate(summed):
        cells = (sums[place] for sums in totals.values())
        if pa.types.is_binary(field.type):
            columns[field.name] = pa.chunked_array([_as_binary(cell, packed) for cell in cells], field.type)
        elif pa.types.is_list(field.type):
            columns[field.name] = [cell.astype(field.type.value_type.to_pandas_dtype()) for cell in cells]
        else:
            columns[field.name] = [cell.item() for cell in cells]
    return pa.Table.from_pydict(columns, schema)


def sorted_by(rows: pa.Table, by: Sequence[str]) -> pa.Table:
    """Sort a few long rows without copying them: Arrow's own sort fails on a column of over 2 GB."""
    if not by or len(rows) < 2:
        return rows
    order = pc.sort_indices(rows.select(by), [(name, "ascending") for name in by])
    return pa.concat_tables(rows.slice(row, 1) for row in order.to_pylist())


def _as_binary(numbers: np.ndarray, packed: Any) -> pa.Array:
    """One binary value that shares the array's memory: copying a kinship's pieces takes as long as adding them."""
    content = pa.py_buffer(numbers.astype(packed, copy=False))
    return pa.Array.from_buffers(
        pa.binary(), 1, [None, pa.py_buffer(np.array([0, content.size], np.int32)), content]
    )


def _numbers(column: pa.Array, row: int, packed: Any) -> np.ndarray:
    if pa.types.is_binary(column.type):
        return np.frombuffer(column[row].as_buffer(), packed)
    numbers = column[row].values if pa.types.is_list(column.type) else column.slice(row, 1)
    return numbers.fill_null(0).to_numpy()
