"""The sheets of an xlsx workbook as rows of text."""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ceara.formats.tables.text import MAX_TABLE_BYTES, Row
from ceara.genome.errors import InputError

_FORMULA_WITHOUT_RESULT = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>'
)


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def open_sheets(data: bytes, path: str) -> dict[str, Callable[[], Iterator[Row]]]:
    """For each visible sheet, a function that reads its rows."""
    import openpyxl

    with _as_input_error(path):
        _check_archive(zipfile.ZipFile(io.BytesIO(data)), path)
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {sheet.title: partial(_rows, sheet, path) for sheet in visible}


@contextmanager
def _as_input_error(path: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions that it leaves out.
            yield
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, zlib, the XML parser or openpyxl.
        raise InputError(f"{path} is not a readable xlsx workbook ({error}). Save it again.") from None


def _check_archive(archive: zipfile.ZipFile, path: str) -> None:
    if not any(name.startswith("xl/") for name in archive.namelist()):
        raise InputError(f"{path} is a zip archive but no xlsx workbook. Unpack it, or save as xlsx or CSV.")
    if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
        raise InputError(f"{path} unpacks to more than {MAX_TABLE_BYTES >> 20} MiB. Save the sheet as CSV.")
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and (cell := _FORMULA_WITHOUT_RESULT.search(archive.read(name))):
            raise InputError(
                f"{path}, cell {cell.group(1).decode()}: a formula has no stored result. "
                "Open the workbook in a spreadsheet program and save it."
            )


def _rows(sheet: Any, path: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table short.
    rows = enumerate(sheet.iter_rows(), start=1)
    while True:
        with _as_input_error(path):
            number, row = next(rows, (0, ()))
            cells = [_cell_text(cell) for cell in row]
        if not number:
            return
        yield number, cells


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and set(cell.number_format or "") == {"0"}:
        return str(value).zfill(len(cell.number_format))  # Shown as 007.
    return str(value)
