"""Arrow's variable-length columns as the plain arrays that kernels take, and back."""

from __future__ import annotations

import numpy as np
import pyarrow as pa


def buffers_of(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """A string or binary column's bytes and its ``len + 1`` offsets into them, read-only and not copied."""
    _, offsets, data = column.buffers()
    if not len(column):
        offsets = pa.py_buffer(bytes(4 * column.offset + 4))
    arrays = (
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset),
    )
    for array in arrays:
        array.flags.writeable = False  # One array type, so that each kernel is compiled once.
    return arrays


def column_of(kind: pa.DataType, data: np.ndarray, offsets: np.ndarray, *, nulls: bool = False) -> pa.Array:
    """A string or binary column over these arrays. With ``nulls``, an empty value is null."""
    valid = pa.py_buffer(np.packbits(offsets[1:] > offsets[:-1], bitorder="little")) if nulls else None
    return pa.Array.from_buffers(kind, len(offsets) - 1, [valid, pa.py_buffer(offsets), pa.py_buffer(data)])


def binary_rows(matrix: np.ndarray, lengths: np.ndarray | None = None) -> pa.Array:
    """Each row of a matrix as one binary value; ``lengths`` keeps only that many bytes, and 0 gives null."""
    data = np.ascontiguousarray(matrix).view(np.uint8)
    if lengths is None:
        offsets = np.arange(len(data) + 1, dtype=np.int32) * np.int32(data.shape[1])
        return column_of(pa.binary(), data.ravel(), offsets)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return column_of(pa.binary(), data[np.arange(data.shape[1]) < lengths[:, None]], offsets, nulls=True)


def numbers_of(records: pa.RecordBatch, name: str) -> np.ndarray:
    """A numeric column, with NaN for null."""
    return records.column(name).to_numpy(zero_copy_only=False)


def concatenate(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Record batches of one schema as one."""
    if len(batches) == 1:
        return batches[0]
    columns = [pa.concat_arrays(list(parts)) for parts in zip(*(b.columns for b in batches), strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=batches[0].schema)
