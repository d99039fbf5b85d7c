"""Column types, as Spark SQL names them and as Arrow holds them."""

from __future__ import annotations

import re
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

_TYPES = {
    "string": pa.string(),
    "long": pa.int64(),
    "bigint": pa.int64(),
    "int": pa.int32(),
    "double": pa.float64(),
    "float": pa.float32(),
    "boolean": pa.bool_(),
    "binary": pa.binary(),
}


def arrow_type(name: str) -> pa.DataType:
    """The Arrow form of string, long, int, double, float, boolean, binary or array<one of those>."""
    if inner := re.fullmatch(r"array<(.+)>", name):
        return pa.list_(arrow_type(inner.group(1)))
    return _TYPES[name]


class Declared(Protocol):
    @property
    def schema(self) -> pa.Schema: ...


Schema: TypeAlias = str | pa.Schema | Declared


def arrow_schema(schema: Schema) -> pa.Schema:
    """A declared table's schema, or one written as ``"chrom string, pos long, sums array<double>"``."""
    if isinstance(schema, str):
        fields = [field.split() for field in schema.split(",")]
        return pa.schema([(name.strip("`"), arrow_type(kind)) for name, kind in fields])
    return schema if isinstance(schema, pa.Schema) else schema.schema


def spark_schema(schema: pa.Schema) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema)
