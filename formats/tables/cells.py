"""What one cell means: clean text, a missing value, or a number in either decimal convention."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Stricter than for numbers, and case matters: "Nan" and "None" may be clones.
MISSING_NAMES = frozenset(
    {"", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", ".", "-", "#N/A", "#VALUE!", "#REF!"}
)
_MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "null", "none", "missing", "nd", "n.d.", "\\n"}
    | {".", "-", "--", "?", "*"}
)
ALWAYS_MISSING = (-999.0, -9999.0)
MAYBE_MISSING = (-99999.0, -99.0, -9.0, 99999.0, 9999.0, 999.0)
# As spreadsheets and field apps write them in the usual languages.
_TRUE = (
    "true", "yes", "t", "y", "vrai", "oui", "verdadeiro", "verdadero", "sim", "sí", "si", "wahr", "ja", "vero",
)  # fmt: skip
_FALSE = ("false", "no", "f", "n", "faux", "non", "falso", "não", "nao", "falsch", "nein")
TRUTH_VALUES = {**dict.fromkeys((*_TRUE, "present"), "1"), **dict.fromkeys((*_FALSE, "absent"), "0")}
_SPREADSHEET_ERROR = re.compile(r"#[^\W\d][\w/.]*[!?]?|Err:\d{3}")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_RESPELLED_INTEGER = re.compile(r"[0-9]{1,15}[.,]0{1,2}|[0-9](\.[0-9]+)?[eE]\+0?[0-9]")
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NEARLY_A_NUMBER = re.compile(r"[(<>~+-]?[0-9][0-9., '’]*([eE][+-]?[0-9]+)?[)%*-]?")
_GROUPED = {
    # By decimal mark: digits grouped by the other mark, a space or an apostrophe.
    ".": re.compile(r"[+-]?[1-9][0-9]{0,2}([, '’])(?:[0-9]{2,3}\1)*[0-9]{3}(\.[0-9]*)?"),
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}([. '’])(?:[0-9]{3}\1)*[0-9]{3}(,[0-9]*)?"),
}


def clean_text(cell: str) -> str:
    """The cell without invisible characters or stray spaces, and with accents composed."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
    cell = " ".join(cell.split())
    if cell.startswith('="') and cell.endswith('"'):  # How exporters keep 007 from becoming 7 in Excel.
        return cell[2:-1]
    return cell


def column_key(name: str) -> str:
    """What two spellings of a header share: ``Plot Number``, ``plot_number`` and ``plotNumber`` are one."""
    folded = unicodedata.normalize("NFKD", name).casefold()  # Accents come apart, and are left out.
    return _NOT_ALPHANUMERIC.sub("", folded)


def plain_words(text: str) -> list[str]:
    """A text's words, without letter case, accents or punctuation."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    if not letters.isascii():
        letters = "".join(letter for letter in letters if unicodedata.category(letter)[0] != "M")
    return _NOT_ALPHANUMERIC.sub(" ", letters).split()


def plain_digits(cell: str) -> str:
    """Full-width digits and typographic minus signs as ASCII."""
    if cell.isascii():
        return cell
    # NFKC would also turn a footnote mark into a digit.
    if any(unicodedata.category(character) == "No" for character in cell):
        return cell
    return unicodedata.normalize("NFKC", cell).translate(_DASHES)


def is_missing_number(cell: str) -> bool:
    return cell.casefold() in _MISSING_WORDS or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def parse_number(cell: str, decimal: str) -> float | None:
    """The finite number that the cell spells when its decimal mark is ``decimal``, or None."""
    grouped = _GROUPED[decimal].fullmatch(cell)
    if grouped:
        cell = cell.replace(grouped.group(1), "")
    if decimal == ",":
        if "." in cell:
            return None
        cell = cell.replace(",", ".")
    if not _PLAIN_NUMBER.fullmatch(cell):
        return None
    value = float(cell)
    return value if abs(value) != float("inf") else None


def plain_numbers(cells: pa.Array, whole: bool) -> np.ndarray | None:
    """A column that needs no closer look, as most long ones do: integers, or decimals with a certain point."""
    if not pc.all(pc.ascii_is_decimal(cells)).as_py():
        is_plain = pc.all(pc.match_substring_regex(cells, r"^(-?[0-9]+(\.[0-9]+)?|NA|)$")).as_py()
        if (
            whole
            or not is_plain
            or not pc.any(pc.match_substring_regex(cells, r"\.([0-9]{1,2}|[0-9]{4,})$")).as_py()
        ):
            return None
        cells = pc.if_else(pc.is_in(cells, pa.array(["", "NA"], cells.type)), None, cells)
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False).copy()


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that the cell proves: ``,`` for 1,5 and for 1.234,5; None for 12 and for 1,234."""
    marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def looks_numeric(cell: str) -> bool:
    """A number, or what was meant as one, such as ``(0.5)`` and ``39%``."""
    return parse_number(cell, ".") is not None or _NEARLY_A_NUMBER.fullmatch(cell) is not None


def plain_label(cell: str) -> str:
    """``1.0`` and ``1E+00`` as ``1``: a spreadsheet writes a label so in one file and not in the next."""
    digits = plain_digits(cell)
    if digits.isdecimal():
        return digits
    if _RESPELLED_INTEGER.fullmatch(digits):
        number = float(digits.replace(",", "."))
        return str(int(number)) if number.is_integer() else cell
    return cell


def lookalikes(labels: Iterable[str], kind: str) -> list[str]:
    """A note for each label that differs from an earlier one only in case or punctuation."""
    first: dict[str, str] = {}
    pairs = ((first.setdefault(column_key(label), label), label) for label in dict.fromkeys(labels))
    return [f"{a!r} and {b!r} count as two {kind}s. Is one misspelt?" for a, b in pairs if a != b][:10]


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Whether cells count up by one, as R does from 1 and pandas from 0."""
    return len(cells) > 1 and any(
        all(cell == str(number) for number, cell in enumerate(cells, first)) for first in (0, 1)
    )


def missing_codes(values: np.ndarray) -> list[float]:
    """The numbers such as -9 and 999 that a trait holds, and that its other values rule out.

    >>> missing_codes(np.array([30.1, -9, 28.4, 33])), missing_codes(np.array([870, 999, 1020, 640]))
    ([-9.0], [])
    """
    others = values[np.isfinite(values) & ~np.isin(values, (*ALWAYS_MISSING, *MAYBE_MISSING))]
    if len(others) < 3 or not (spread := np.ptp(others)):
        return []

    def is_ruled_out(code: float) -> bool:
        gap = max(others.min() - code, code - others.max())
        if code < 0 <= others.min():
            return bool((values == code).sum() > 1 or gap > spread or (others % 1).any())
        return bool(gap > (3 if code < 0 else 10) * spread)

    return [code for code in MAYBE_MISSING if code in values and is_ruled_out(code)]
