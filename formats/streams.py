"""A file's text, whatever its compression or name: whole, line by line, or in splits for parallel tasks."""

from __future__ import annotations

import bz2
import codecs
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from ceara.formats import bgzf
from ceara.formats.files import open_binary
from ceara.genome.errors import InputError
from ceara.genome.limits import MAX_LINE_BYTES
from ceara.genome.text import UTF_8, WINDOWS, decode, encoding_of

CHUNK_BYTES = 4 << 20
PADDING = 128  # Spare bytes after a chunk, for kernels that read many at a time.
_PIECE_BYTES = 1 << 20
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ\x00": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
}
_SAMPLE_BYTES = 4096
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
Piece = bytes | bytearray


@dataclass(frozen=True)
class Split:
    """A file's stored bytes from ``start`` up to ``stop``; by default, all of them."""

    path: str
    start: int = 0
    stop: int | None = None


def compression_of(path: str) -> str | None:
    """bgzf, gzip, bzip2, xz, zstd, zip or None, from the first bytes."""
    with open_binary(path) as file:
        return _compression(file)


def _compression(file: pa.NativeFile) -> str | None:
    head = file.read(1024)
    file.seek(0)
    if bgzf.block_size(head):
        return "bgzf"
    return next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), None)


def read_pieces(path: str) -> Generator[Piece, None, None]:
    """The decompressed bytes, at most a megabyte at a time. A cut or damaged file raises InputError."""
    with open_binary(path) as file:
        kind = _compression(file)
        if kind == "bgzf":
            bgzf.require_end_block(file, path)
            yield from bgzf.inflate_blocks(file, path, 0, file.size())
            return
        try:
            stream = _decompressed(file, kind, path)
            while piece := stream.read(_PIECE_BYTES):
                yield piece
        except _DAMAGE as error:
            raise InputError(f"{path} is truncated or damaged ({error}). Copy the file again.") from None


def _decompressed(file: pa.NativeFile, kind: str | None, path: str) -> Any:
    if kind == "zip":
        archive = zipfile.ZipFile(file)
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
        if len(members) != 1:
            raise InputError(
                f"{path} is a zip archive of {len(members)} files. Unpack it, and name the files."
            )
        return archive.open(members[0])
    if kind == "zstd":
        return pa.CompressedInputStream(file, "zstd")
    openers: dict[str | None, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
    return openers[kind](file) if kind else file


def read_head(path: str, size: int = 1 << 16) -> bytes:
    """The first ``size`` decompressed bytes."""
    head = bytearray()
    with closing(read_pieces(path)) as pieces:
        while len(head) < size and (piece := next(pieces, None)):
            head += piece
    return bytes(head[:size])


def _wide_encoding(head: Piece) -> str | None:
    """The encoding of a file that starts so, unless its lines can be cut and parsed as bytes."""
    encoding = encoding_of(head[: min(len(head) // 4 * 4, _SAMPLE_BYTES)])
    return None if encoding in (UTF_8, WINDOWS) else encoding


def _ends_lines_with_returns(head: Piece) -> bool:
    """As old Mac programs do. A last return may be half of a Windows line ending."""
    sample = head[:_SAMPLE_BYTES]
    return b"\r" in sample[:-1] and b"\n" not in sample


def _as_utf8(pieces: Iterator[Piece], path: str) -> Iterator[Piece]:
    """Drop a byte-order mark, recode UTF-16 and UTF-32, and end lines with a newline."""
    first = next(pieces, b"")
    if not (encoding := _wide_encoding(first)):
        narrow = chain([first.removeprefix(codecs.BOM_UTF8)], pieces)
        returns = _ends_lines_with_returns(first)
        yield from (piece.replace(b"\r", b"\n") for piece in narrow) if returns else narrow
        return
    try:
        for text in codecs.iterdecode(map(bytes, chain([first], pieces)), encoding):
            yield text.removeprefix("\ufeff").encode()
    except UnicodeError:
        raise InputError(f"{path} is damaged, or is not text. Save it again as UTF-8.") from None


def decode_text(text: Piece) -> str:
    """A line or a field. Readers call this millions of times, nearly always with ASCII."""
    return text.decode() if text.isascii() else decode(text)


def read_lines(path: str) -> Generator[bytes, None, None]:
    """Every line without its ending, in bounded memory."""
    for chunk in line_chunks(Split(path), _PIECE_BYTES):
        yield from bytes(chunk.buffer[: chunk.size]).splitlines()


def text_splits(path: str, size: int) -> list[Split]:
    """Splits of about ``size`` stored bytes for plain or BGZF text; any other file is one split."""
    if _wide_encoding(head := read_head(path, _SAMPLE_BYTES)) or _ends_lines_with_returns(head):
        return [Split(path)]
    with open_binary(path) as file:
        kind, total = _compression(file), file.size()
        count = -(-total // size)
        if kind not in (None, "bgzf") or count <= 1:
            return [Split(path)]
        cuts: list[int | None] = [total * index // count for index in range(1, count)]
        if kind == "bgzf":
            cuts = [bgzf.next_block(file, cut or 0) for cut in cuts]
    # No cut falls inside a byte-order mark.
    edges = sorted({0, total, *(cut for cut in cuts if cut and cut >= len(codecs.BOM_UTF8))})
    return [Split(path, start, stop) for start, stop in zip(edges, edges[1:], strict=False)]


@dataclass(frozen=True)
class Chunk:
    """Whole lines in ``buffer[:size]``, which ends in a newline and has ``PADDING`` bytes after it.

    The buffer is used again for the next chunk.
    """

    buffer: bytearray
    size: int
    newline_added: bool = False  # The file's last line had none.


def line_chunks(split: Split, size: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """The lines of a split: those that follow a newline inside it. So each line is in exactly one split."""
    buffer, filled = bytearray(size + _PIECE_BYTES + PADDING), 0
    complete = 0  # Bytes up to the last newline.
    for piece in _split_text(split):
        if filled + len(piece) + PADDING >= len(buffer):
            buffer = buffer[:filled] + bytearray(filled + len(piece) + PADDING + 1)
        buffer[filled : filled + len(piece)] = piece
        if (newline := piece.rfind(b"\n")) >= 0:
            complete = filled + newline + 1
        filled += len(piece)
        if filled - complete > MAX_LINE_BYTES:
            raise _too_long(split.path)
        if complete >= size:
            yield Chunk(buffer, complete)
            buffer[: filled - complete] = buffer[complete:filled]
            filled, complete = filled - complete, 0
    if filled > complete:
        buffer[filled] = ord("\n")
        yield Chunk(buffer, filled + 1, newline_added=True)
    elif filled:
        yield Chunk(buffer, filled)


def _split_text(split: Split) -> Iterator[Piece]:
    if split.stop is None:
        yield from _as_utf8(read_pieces(split.path), split.path)
        return
    with open_binary(split.path) as file:
        read = bgzf.inflate_blocks if _compression(file) == "bgzf" else _plain_pieces
        inside: Iterator[Piece] = read(file, split.path, split.start, split.stop)
        if split.start == 0:
            yield next(inside, b"").removeprefix(codecs.BOM_UTF8)
        elif (rest := _after_newline(inside, split.path)) is None:
            return
        else:
            yield rest
        yield from inside
        for piece in read(file, split.path, split.stop, file.size()):
            if (newline := piece.find(b"\n")) >= 0:
                yield piece[: newline + 1]
                return
            yield piece


def _plain_pieces(file: pa.NativeFile, path: str, start: int, stop: int) -> Iterator[bytes]:
    for offset in range(start, stop, _PIECE_BYTES):
        yield file.read_at(min(_PIECE_BYTES, stop - offset), offset)


def _after_newline(pieces: Iterable[Piece], path: str) -> Piece | None:
    passed = 0
    for piece in pieces:
        if (newline := piece.find(b"\n")) >= 0:
            return piece[newline + 1 :]
        passed += len(piece)
        if passed > MAX_LINE_BYTES:
            raise _too_long(path)
    return None


def _too_long(path: str) -> InputError:
    return InputError(
        f"{path} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
        "Check that it is a text file with line breaks, and copy it again."
    )
