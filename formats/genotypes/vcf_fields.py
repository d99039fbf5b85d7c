"""Kernels that read single fields of a VCF line.

``text`` ends in a newline and has ``streams.PADDING`` spare bytes after it. Every search stops at a
newline, so none can leave the buffer. Ranges are ``start`` up to, but not including, ``stop``.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from ceara.genome.bits import WINDOW, load_32, lowest_bit, matching_bytes
from ceara.genome.limits import MAX_POSITION
from ceara.genome.packing import DOSAGE_UNITS

TAB, NEWLINE, RETURN, SPACE, QUOTE, HASH, STAR, PLUS, COMMA, MINUS, DOT, SLASH, ZERO = b'\t\n\r "#*+,-./0'
COLON, SEMICOLON, EQUALS, BAR = b":;=|"
MISSING, MALFORMED = -1, -2

# These kernels allocate nothing, so reference counting of their arrays would be pure cost.
kernel: Any = njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
small_kernel: Any = njit(cache=True, nogil=True, _nrt=False, error_model="numpy", forceinline=True)


@small_kernel
def field_end(text: np.ndarray, at: int) -> int:
    """The next tab or newline."""
    while True:
        found = matching_bytes(text, at, TAB, 0xFF) | matching_bytes(text, at, NEWLINE, 0xFF)
        if found:
            return at + lowest_bit(found)
        at += WINDOW


@small_kernel
def find(text: np.ndarray, start: int, stop: int, byte: int) -> int:
    """The next ``byte``, or ``stop``."""
    while start < stop:
        found = matching_bytes(text, start, byte, 0xFF)
        if found:
            return min(start + lowest_bit(found), stop)
        start += WINDOW
    return stop


@small_kernel
def subfield(text: np.ndarray, start: int, stop: int, index: int) -> int:
    """Where a cell's subfield starts, or ``stop`` if the cell has fewer."""
    while index > 0 and start < stop:
        colons = matching_bytes(text, start, COLON, 0xFF)
        while colons and index > 1:
            colons &= colons - 1
            index -= 1
        if colons:
            return min(start + lowest_bit(colons) + 1, stop)
        start += WINDOW
    return min(start, stop)


@small_kernel
def is_digit(byte: int) -> bool:
    return np.uint8(byte - ZERO) < 10  # type: ignore[return-value]  # numba has one bool.


@small_kernel
def is_blank(byte: int) -> bool:
    """What spreadsheets and Windows leave around a field."""
    return byte == SPACE or byte == RETURN or byte == QUOTE  # noqa: SIM109


@small_kernel
def trimmed(text: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    while start < stop and is_blank(text[start]):
        start += 1
    while start < stop and is_blank(text[stop - 1]):
        stop -= 1
    return start, stop


@kernel
def means_missing(text: np.ndarray, start: int, stop: int) -> bool:
    """Nothing, a dot, NA or NaN."""
    if stop - start < 2:
        return start == stop or text[start] == DOT
    word = load_32(text, start) & 0xDFDFDF
    return (stop - start == 2 and word & 0xFFFF == 0x414E) or (stop - start == 3 and word == 0x4E414E)


@kernel
def number(text: np.ndarray, start: int, stop: int) -> float:
    """A decimal number, with or without an exponent; NaN for anything else."""
    at, value, digits, scale = start + (start < stop and text[start] in (MINUS, PLUS)), 0.0, 0, 0
    while at < stop and is_digit(text[at]):
        value, digits, at = value * 10 + (text[at] - ZERO), digits + 1, at + 1
    if at < stop and text[at] == DOT:
        at += 1
        while at < stop and is_digit(text[at]):
            value, digits, scale, at = value * 10 + (text[at] - ZERO), digits + 1, scale - 1, at + 1
    if at + 1 < stop and text[at] | 0x20 == ord("e"):
        sign, exponent = -1 if text[at + 1] == MINUS else 1, 0
        at += 1 + (at + 2 < stop and text[at + 1] in (MINUS, PLUS))
        while at < stop and is_digit(text[at]):
            exponent, at = min(exponent * 10 + (text[at] - ZERO), 999), at + 1
        scale += sign * exponent
    if digits == 0 or at < stop:
        return np.nan
    value = value * 10.0 ** float(scale) if scale >= 0 else value / 10.0 ** float(-scale)
    return -value if text[start] == MINUS else value


@small_kernel
def position(text: np.ndarray, start: int, stop: int) -> int:
    """POS, or MALFORMED."""
    value, at = 0, start
    while at < stop and is_digit(text[at]) and value <= MAX_POSITION:
        value, at = value * 10 + (text[at] - ZERO), at + 1
    if at == stop and at > start:
        return value if value <= MAX_POSITION else MALFORMED
    return _position_as_float(text, start, stop)


@kernel
def _position_as_float(text: np.ndarray, start: int, stop: int) -> int:
    """R writes 2.4e+07 only where that is exact. A spreadsheet's 2.41E+07 has lost digits, so it is refused."""
    value = number(text, start, stop)
    if (
        not (0 <= value <= MAX_POSITION and value == np.floor(value))
        or find(text, start, stop, ord("E")) < stop
    ):
        return MALFORMED
    exponent, dot = find(text, start, stop, ord("e")), find(text, start, stop, DOT)
    if exponent == stop:
        return int(value) if stop - dot <= 3 else MALFORMED  # 100.0 is a position; 24.000 may be 24,000.
    width = int(np.log10(max(value, 1.0))) + 1
    return int(value) if stop - start < width or exponent - start > width else MALFORMED


@small_kernel
def depth(text: np.ndarray, start: int, stop: int) -> int:
    """The DP subfield that starts here; MISSING or MALFORMED."""
    word = np.int64(load_32(text, start))
    tens, units = word & 0xFF, (word >> 8) & 0xFF
    two = is_digit(units)  # Whether a depth has one digit or two is a toss-up, so no branch decides it.
    after = (word >> (8 + 8 * two)) & 0xFF
    if is_digit(tens) & ((after == COLON) | (after == TAB)):
        return (tens - ZERO) * (1 + 9 * two) + (units - ZERO) * two
    start, stop = trimmed(text, start, find(text, start, stop, COLON))
    if means_missing(text, start, stop):
        return MISSING
    value = number(text, start, stop)
    return max(int(min(max(value, -1.0), 1e9)), MISSING) if value == value else MALFORMED


@small_kernel
def dosage(text: np.ndarray, start: int, stop: int) -> int:
    """One DS value in units of 0.0001; MISSING or MALFORMED."""
    if start < stop and ZERO <= text[start] <= ZERO + 2:
        value = (text[start] - ZERO) * DOSAGE_UNITS
        if stop - start == 1:
            return value
        if text[start + 1] == DOT and stop - start <= 6:
            place, valid = DOSAGE_UNITS, True
            for at in range(start + 2, stop):
                place //= 10
                value += (text[at] - ZERO) * place
                valid &= is_digit(text[at])
            if valid and value <= 2 * DOSAGE_UNITS:
                return value
    start, stop = trimmed(text, start, stop)
    if means_missing(text, start, stop):
        return MISSING
    amount = number(text, start, stop)
    if not -0.011 <= amount <= 2.011:  # Sums of rounded probabilities overshoot a little.
        return MALFORMED
    return int(min(max(amount, 0.0), 2.0) * DOSAGE_UNITS + 0.5)


@kernel
def genotype(text: np.ndarray, start: int, stop: int) -> tuple[int, int, int, bool]:
    """Any GT subfield: its ploidy (or MALFORMED), its first two alleles (or MISSING), and whether it is phased."""
    at, stop = trimmed(text, start, find(text, start, stop, COLON))
    if means_missing(text, at, stop):
        return 2, MISSING, MISSING, False
    at += text[at] in (BAR, SLASH)  # VCF 4.4 may mark the first allele's phase too.
    ploidy, first, second, phased, called = 0, MISSING, MISSING, False, False
    while True:
        allele, began = 0, at
        while at < stop and is_digit(text[at]):
            allele, at = min(allele * 10 + (text[at] - ZERO), 30_000), at + 1
        if at == began:
            at = min(find(text, at, stop, SLASH), find(text, at, stop, BAR))
            if at == began or not means_missing(text, began, at):  # Breedbase writes NA/NA.
                return MALFORMED, MISSING, MISSING, False
            allele = MISSING
        first, second = allele if ploidy == 0 else first, allele if ploidy <= 1 else second
        ploidy, called = ploidy + 1, called or allele >= 0
        if at == stop:
            return ploidy if called else 2, first, second, phased
        if text[at] not in (BAR, SLASH):
            return MALFORMED, MISSING, MISSING, False
        phased, at = text[at] == BAR, at + 1


@kernel
def format_indexes(text: np.ndarray, start: int, stop: int) -> tuple[int, int, int]:
    """Where GT, DS and DP stand in FORMAT, or MISSING."""
    gt = ds = dp = MISSING
    index = 0
    while start < stop:
        end = find(text, start, stop, COLON)
        key = load_32(text, start) & 0xFFFF if end - start == 2 else 0
        gt = index if key == 0x5447 else gt
        ds = index if key == 0x5344 else ds
        dp = index if key == 0x5044 else dp
        start, index = end + 1, index + 1
    return gt, ds, dp


@kernel
def imputation_quality(text: np.ndarray, start: int, stop: int, allele: int) -> tuple[float, float]:
    """AR2, and DR2 or R2, of an INFO field, for the ALT allele with this index from 0; NaN where absent."""
    allelic = dosage_based = np.nan
    while start < stop:
        end = find(text, start, stop, SEMICOLON)
        word = load_32(text, start)
        is_allelic, is_short = word == 0x3D325241, word & 0xFFFFFF == 0x3D3252
        if is_allelic or is_short or word == 0x3D325244:
            at = start + 4 - is_short
            for _ in range(allele):
                comma = find(text, at, end, COMMA)
                if comma < end:
                    at = comma + 1
            value = number(text, at, find(text, at, end, COMMA))
            allelic, dosage_based = (value, dosage_based) if is_allelic else (allelic, value)
        start = end + 1
    return allelic, dosage_based
