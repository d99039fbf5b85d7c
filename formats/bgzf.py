"""BGZF: gzip in independent blocks, so that any task can start in the middle of a file."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import deflate
import pyarrow as pa

from ceara.genome.errors import InputError

END_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
MAX_BLOCK = 1 << 16
_MAGIC = END_BLOCK[:4]
_USUAL_FIELD = END_BLOCK[10:16]  # The size is the header's only extra field.
_READ_SIZE = 2 << 20
_BLOCK_TEXT = 0xFF00  # The most text whose stored block is sure to fit the format's 64 KiB.


def block_size(data: bytes, at: int = 0) -> int | None:
    """The stored size of the block that starts here, or None if none does."""
    if not data.startswith(_MAGIC, at) or len(data) < at + 18:
        return None
    if data.startswith(_USUAL_FIELD, at + 10):
        size = data[at + 16] + (data[at + 17] << 8) + 1
        return size if size >= 26 else None
    field, end = at + 12, at + 12 + struct.unpack_from("<H", data, at + 10)[0]
    while field + 6 <= min(end, len(data)):
        name, length, value = struct.unpack_from("<2sHH", data, field)
        if name == b"BC" and length == 2:
            return value + 1 if value + 1 >= end - at + 8 else None
        field += 4 + length
    return None


def require_end_block(file: pa.NativeFile, path: str) -> None:
    """Without its last block, a file that was cut between two blocks would look whole."""
    size = file.size()
    if size < len(END_BLOCK) or file.read_at(len(END_BLOCK), size - len(END_BLOCK)) != END_BLOCK:
        raise InputError(
            f"{path} is truncated: the BGZF end-of-file block is missing after byte {size:,}. "
            "Copy the file again, or wait until the copy has finished."
        )


def next_block(file: pa.NativeFile, offset: int) -> int | None:
    """Where the first block at or after ``offset`` starts: a header that another header follows."""
    data = file.read_at(3 * MAX_BLOCK, offset)
    at = data.find(_MAGIC)
    while 0 <= at <= MAX_BLOCK:
        size = block_size(data, at)
        if size and block_size(data, at + size):
            return offset + at
        at = data.find(_MAGIC, at + 1)
    return None


def inflate_blocks(file: pa.NativeFile, path: str, start: int, stop: int) -> Iterator[bytearray]:
    """The text of each block from ``start`` to ``stop``, checked against its CRC."""
    while start < stop:
        data = file.read_at(min(_READ_SIZE, stop - start), start)
        view, at = memoryview(data), 0
        while (size := block_size(data, at)) and at + size <= len(data):
            length = struct.unpack_from("<I", data, at + size - 4)[0]
            if length > MAX_BLOCK or (length == 0 and size > 2 * len(END_BLOCK)):
                raise _damaged(path, start + at)
            if length:
                try:
                    yield deflate.gzip_decompress(view[at : at + size])
                except (deflate.DeflateError, ValueError):
                    raise _damaged(path, start + at) from None
            at += size
        if at == 0:
            raise _damaged(path, start)
        start += at


def _damaged(path: str, offset: int) -> InputError:
    return InputError(
        f"{path} is damaged: the compressed block at byte {offset:,} does not read. Copy it again."
    )


def compress_blocks(text: Any, level: int = 1) -> bytes:
    """Any buffer of bytes as whole BGZF blocks. Threads can run this side by side, and the results join."""
    view = memoryview(text)
    pieces: list[Any] = []
    for start in range(0, len(view), _BLOCK_TEXT):
        part = view[start : start + _BLOCK_TEXT]
        body = deflate.deflate_compress(part, level)
        size = struct.pack("<H", len(body) + 25)
        pieces += [END_BLOCK[:16], size, body, struct.pack("<II", deflate.crc32(part), len(part))]
    return b"".join(pieces)
