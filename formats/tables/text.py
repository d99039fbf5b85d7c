"""From a file's bytes to rows of cells: compression, encoding and quoting."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from ceara.formats.files import open_binary
from ceara.genome.errors import InputError
from ceara.genome.text import WINDOWS, encoding_of

MAX_TABLE_BYTES = 512 << 20
MAX_LINE_BYTES = 4 << 20
WHITESPACE = " "

Row = tuple[int, list[str]]  # The line on which the row starts, and its cells.

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ\x00": lzma.open}
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old Excel file (.xls) or a workbook with a password",
    b"%PDF-": "a PDF",
    b"PAR1\x15": "a Parquet file",
    b"{\\rtf": "a rich-text document",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')


def read_bytes(path: str) -> bytes:
    """The file's content, inflated if it is compressed, whatever its name says."""
    try:
        with open_binary(path) as stream:
            data = _read_within_limits(stream, path)
        for magic, opener in _COMPRESSED.items():
            if data.startswith(magic):
                return _read_within_limits(opener(io.BytesIO(data)), path)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read: {error}. If it is cut short, copy it again.") from None
    return data


def _read_within_limits(stream: IO[bytes], path: str) -> bytes:
    pieces: list[bytes] = []
    while piece := stream.read(MAX_LINE_BYTES):
        if len(piece) == MAX_LINE_BYTES and b"\n" not in piece and b"\r" not in piece:
            raise InputError(f"{path} has a line of more than {MAX_LINE_BYTES >> 20} MiB. Is it a table?")
        pieces.append(piece)
        if sum(map(len, pieces)) > MAX_TABLE_BYTES:
            raise InputError(
                f"{path} holds more than {MAX_TABLE_BYTES >> 20} MiB, the limit for one table. "
                "Split it, or leave out columns that the study does not use."
            )
    return b"".join(pieces)


def decode_text(data: bytes, path: str, notes: list[str]) -> str:
    """Text with ``\\n`` line ends, from UTF-8, UTF-16, UTF-32 or, with a note, Windows-1252."""
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise InputError(f"{path} is {kind}, which Ceara does not read. Save it as UTF-8 text or xlsx.")
    encoding = encoding_of(data)
    text = data.decode(encoding or WINDOWS, "replace")
    if len(re.findall("[\x01-\x08\x0e-\x19]", text[:4096])) > 32 or (encoding is None and 0 in data):
        raise InputError(f"{path} is not text, or is cut short. Save it as UTF-8 text or xlsx.")
    if encoding in (WINDOWS, None):
        notes.append(_windows_note(text, path))
    text = text.replace("\ufeff", "").replace("\x00", "").rstrip("\x1a")
    return (
        re.sub("\r+\n?", "\n", text) if "\r\r\n" in text else text.replace("\r\n", "\n").replace("\r", "\n")
    )


def _windows_note(text: str, path: str) -> str:
    """Western words have an accent here and there. Another script, read as Windows-1252, has nothing else."""
    foreign = re.search("[\xa1-\xff]{4}|\ufffd", text)
    found = foreign or re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)
    line = f"line {len(text[: found.end()].splitlines()) if found else 1}"
    if foreign:
        raise InputError(
            f"{path}, {line}: the encoding is neither UTF-8 nor Windows-1252. "
            "Save the file as UTF-8 (in Excel, 'CSV UTF-8')."
        )
    example = f"{line} has {found.group() if found else ''!r}"
    return (
        f"{path} is not UTF-8 and was read as Windows-1252 ({example}). If that is wrong, save it as UTF-8."
    )


def split_rows(text: str, separator: str, path: str, *, forgiving: bool = False) -> Iterator[Row]:
    """The rows of a text. ``forgiving`` is for trying out a separator, which may be the wrong one."""
    lines = _lines(text)
    if separator == WHITESPACE:
        for number, line in enumerate(lines, start=1):
            yield number, [quoted or bare for quoted, bare in _WORD.findall(line)]
        return
    # The added line shows an unclosed quote, which would otherwise swallow the rest in silence.
    reader = csv.reader(_with_end_mark(lines), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if reader.line_num > start and not forgiving:
                _refuse_swallowed_rows(cells, separator, f"{path}, line {start}")
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        if not forgiving:
            raise InputError(f'{path}, line {start}: {error}. Is a quote (") left open?') from None


def _lines(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _with_end_mark(lines: Iterator[str]) -> Iterator[str]:
    yield from lines
    yield "\ufeff"


def _refuse_swallowed_rows(cells: list[str], separator: str, place: str) -> None:
    """A cell may hold line breaks, but not the file's end, nor what is plainly another row."""
    for cell in cells:
        if cell.endswith("\ufeff") or ("\n" in cell and cell.count(separator) >= max(len(cells) - 1, 1)):
            raise InputError(
                f'{place}: a quote (") opens a cell that runs on into the next rows. '
                "Close the quote, or take the line break out of the cell."
            )
