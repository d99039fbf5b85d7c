"""Choosing a table's rows by the values of its columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

Where = Mapping[str, Any]  # Each column's wanted value, or a list of them.


def wanted_values(wanted: Any) -> list[Any]:
    return list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]


def matching(rows: pa.Table, where: Where | None) -> pa.Table:
    """The rows that have each column's wanted value, or one of a list of them."""
    for name, wanted in (where or {}).items():
        rows = rows.filter(
            pc.is_in(rows[name], pa.array(wanted_values(wanted), rows.schema.field(name).type))
        )
    return rows


def may_match(group: pq.RowGroupMetaData, where: Where) -> bool:
    """Whether a Parquet row group can hold such rows, by the lowest and highest value of each column."""
    for column in map(group.column, range(group.num_columns)):
        bounds = column.statistics
        if column.path_in_schema in where and bounds is not None and bounds.has_min_max:
            values = wanted_values(where[column.path_in_schema])
            comparable = all(isinstance(value, type(bounds.min)) for value in values)
            if comparable and not any(bounds.min <= value <= bounds.max for value in values):
                return False
    return True
