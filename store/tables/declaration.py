"""How a table is declared. Validation, the Delta schema and docs/tables.md all come from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from ceara.execution.schemas import arrow_type

if TYPE_CHECKING:
    import pandas as pd

Names = tuple[str, ...]


@dataclass(frozen=True)
class Column:
    """``type`` is Spark SQL's name for it (see ``arrow_type``). Any value may be null; NaN is stored as null."""

    name: str
    type: str
    description: str


@dataclass(frozen=True)
class Table:
    """A result table. It has one row for each value of ``key``, where that is given.

    Rows come back in the order they were written, or in that of ``sorted_by`` for a table that grows by
    appending.
    """

    name: str
    stage: str
    description: str
    columns: tuple[Column, ...]
    key: Names = ()
    sorted_by: Names = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, arrow_type(column.type)) for column in self.columns])

    def schema_of(self, columns: Sequence[str] | None) -> pa.Schema:
        """The schema of these columns, by default of all."""
        return self.schema if columns is None else pa.schema([self.schema.field(name) for name in columns])

    def require_columns(self, found: list[str]) -> None:
        """Report every difference at once. A difference is a fault of the program, not of the user."""
        absent = [name for name in self.names if name not in found]
        unknown = [name for name in found if name not in self.names]
        if absent or unknown:
            raise ValueError(f"Table {self.name}: columns absent {absent}, columns not declared {unknown}")

    def conform(self, frame: pd.DataFrame | pa.Table) -> pa.Table:
        """The frame with the declared columns, order and types. An empty frame needs no columns."""
        if isinstance(frame, pa.Table):
            self.require_columns(frame.column_names)
            return frame.select(self.names).cast(self.schema)
        if not len(frame):
            return self.schema.empty_table()
        self.require_columns(list(frame.columns))
        if self.key and (repeated := frame.duplicated(list(self.key))).any():
            first = frame.loc[repeated.to_numpy(), list(self.key)].iloc[0].to_dict()
            raise ValueError(f"Table {self.name}: the key {first} is repeated")
        columns = []
        for field in self.schema:
            values = frame[field.name]
            try:
                columns.append(
                    pa.nulls(len(frame), field.type)
                    if values.isna().all()
                    else pa.array(values, field.type if values.dtype == object else None).cast(field.type)
                )
            except (pa.ArrowException, TypeError) as error:
                raise ValueError(f"Table {self.name}, column {field.name}: {error}") from error
        return pa.Table.from_arrays(columns, schema=self.schema)


@dataclass(frozen=True)
class StageTables:
    """Declares the tables that one stage writes."""

    stage: str

    def table(
        self, name: str, description: str, *columns: Column, key: Names = (), sorted_by: Names = ()
    ) -> Table:
        return Table(name, self.stage, description, columns, key, sorted_by)


def _column_of(type_name: str) -> Callable[[str, str], Column]:
    """Return a function that declares a column of this type from its name and description."""
    return lambda name, description: Column(name, type_name, description)


string, boolean, integer, long, double = map(_column_of, ("string", "boolean", "int", "long", "double"))
