"""Write BGZF, which gzip, bgzip and tabix all read."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import deflate

from ceara.formats.bgzf import END_BLOCK

# The most text whose stored block is sure to fit the format's 64 KiB.
BLOCK_TEXT = 0xFF00
_HEADER = END_BLOCK[:16]


def compress_blocks(text: Any, level: int = 1) -> bytes:
    """Any buffer of bytes as whole BGZF blocks. Threads can run this side by side, and the results join."""
    view = memoryview(text)
    pieces: list[Any] = []
    for start in range(0, len(view), BLOCK_TEXT):
        part = view[start : start + BLOCK_TEXT]
        body = deflate.deflate_compress(part, level)
        size = struct.pack("<H", len(body) + 25)
        pieces += [_HEADER, size, body, struct.pack("<II", deflate.crc32(part), len(part))]
    return b"".join(pieces)


def write_blocks(path: str | os.PathLike[str], blocks: Iterable[bytes]) -> None:
    """Write the results of ``compress_blocks`` and the end block. The file appears only when it is whole."""
    final = Path(path)
    partial = final.with_name(f".{final.name}.{os.getpid()}.part")
    try:
        with open(partial, "wb") as file:
            file.writelines(blocks)
            file.write(END_BLOCK)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def write_bgzf(path: str | os.PathLike[str], texts: Iterable[Any], level: int = 1) -> None:
    """Compress pieces of text, one after another, into a BGZF file."""
    write_blocks(path, (compress_blocks(text, level) for text in texts))
