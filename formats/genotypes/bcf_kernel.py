"""BCF records as short VCF lines, so that one parser holds every rule about calls.

Only the wanted INFO and FORMAT fields are written. Every length in a record is checked before it is used.
"""

# To numba, np.int64 is int; it is written out so that each kernel is compiled once.
# mypy: disable-error-code="return-value, assignment, call-overload"

from __future__ import annotations

import numpy as np

from ceara.formats.genotypes.vcf_fields import kernel
from ceara.genome.bits import load_32

FINE, DAMAGED, OTHER_SAMPLES, UNKNOWN_CONTIG = range(4)
TEXT_PER_BYTE, TEXT_PER_SAMPLE, TEXT_PER_RECORD = 6, 20, 128  # Bounds on the length of a line.
MOST_FIELDS = 8
_FLOAT, _TEXT = 5, 7
_SIZES = np.array([0, 1, 2, 4, -1, 4, -1, 1, -1, -1, -1, -1, -1, -1, -1, -1])
_MISSING, _END = -(1 << 40), -(1 << 41)
_TAB, _NEWLINE, _DOT, _ZERO, _SLASH, _BAR, _COLON, _COMMA, _SEMICOLON, _EQUALS, _MINUS = b"\t\n.0/|:,;=-"
GT = 0  # GT's place among the wanted names.


@kernel
def _value(data: np.ndarray, at: int, kind: int) -> int:
    """An integer, or a float in millionths; or ``_MISSING``, or ``_END`` for the filler of a short vector."""
    if kind == _FLOAT:
        bits = load_32(data, at)
        number = np.float64(np.uint32(bits).view(np.float32))
        if number != number:
            return _END if bits == 0x7F800002 else _MISSING
        return np.int64(np.rint(min(max(number, -1e6), 1e9) * 1e6))
    value, half = np.int64(data[at]), 128
    for place in range(1, _SIZES[kind]):
        value |= np.int64(data[at + place]) << (8 * place)
        half <<= 8
    return _MISSING if value == half else _END if value == half + 1 else value - 2 * (value & half)


@kernel
def _vector(data: np.ndarray, at: int, end: int, repeats: int) -> tuple[int, int, int, int]:
    """The type, length, start and end of a typed vector that is stored ``repeats`` times. End -1: damaged."""
    if not 0 <= at < end:
        return 0, 0, 0, -1
    kind, count, start = np.int64(data[at]) & 15, np.int64(data[at]) >> 4, at + 1
    if count == 15:
        inner = np.int64(data[start]) & 15 if start < end else 0
        if not 1 <= inner <= 3 or start + 1 + _SIZES[inner] > end:
            return 0, 0, 0, -1
        count, start = _value(data, start + 1, inner), start + 1 + _SIZES[inner]
    stop = start + count * _SIZES[kind] * repeats
    if count < 0 or _SIZES[kind] < 0 or stop > end:
        return 0, 0, 0, -1
    return kind, count if kind else 0, start, stop


@kernel
def _key(data: np.ndarray, at: int, end: int, wanted: np.ndarray) -> tuple[int, int]:
    """Which wanted name a field has (-1 for none), and where its value starts (-1: damaged)."""
    kind, count, start, stop = _vector(data, at, end, np.int64(1))
    if count != 1 or not 1 <= kind <= 3:
        return -1, -1
    key = _value(data, start, kind)
    for name in range(len(wanted)):
        if wanted[name] == key:
            return name, stop
    return -1, stop


@kernel
def _put_number(out: np.ndarray, to: int, value: int) -> int:
    end, rest = to + 1, value // 10
    while rest:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, to - 1, -1):
        out[place] = _ZERO + value % 10
        value //= 10
    return end


@kernel
def _put_text(out: np.ndarray, to: int, data: np.ndarray, start: int, stop: int) -> int:
    first = to
    for at in range(start, stop):
        if data[at] == 0:
            break
        out[to] = max(data[at], 32)  # No tab or newline may get through.
        to += 1
    out[to] = _DOT
    return max(to, first + 1)


@kernel
def _put_values(out: np.ndarray, to: int, data: np.ndarray, at: int, kind: int, count: int, gt: bool) -> int:
    if kind == _TEXT:
        return _put_text(out, to, data, at, at + count)
    first = to
    for place in range(count):
        value = _value(data, at + place * _SIZES[kind], kind)
        if value == _END:
            break
        if place:
            out[to] = (_BAR if value & 1 else _SLASH) if gt else _COMMA
            to += 1
        if value == _MISSING or (gt and value < 2):
            out[to] = _DOT
            to += 1
            continue
        if value < 0:
            out[to] = _MINUS
            to, value = to + 1, -value
        if gt or kind != _FLOAT:
            to = _put_number(out, to, (value >> 1) - 1 if gt else value)
            continue
        to = _put_number(out, to, value // 1_000_000)
        value %= 1_000_000
        if value:
            out[to] = _DOT
            to += 1
        while value:
            out[to] = _ZERO + value // 100_000
            to, value = to + 1, value % 100_000 * 10
    out[to] = _DOT
    return max(to, first + 1)


@kernel
def _put_site(
    out: np.ndarray, to: int, data: np.ndarray, at: int, end: int, wanted: np.ndarray, names: np.ndarray
) -> int:
    """POS to INFO, each after a tab, from a record's shared part. -1: damaged."""
    counts, one = np.int64(load_32(data, at + 16)), np.int64(1)
    out[to] = _TAB
    to = _put_number(out, to + 1, (np.int64(load_32(data, at + 4)) + 1) & 0xFFFFFFFF)
    alleles, at = counts >> 16, at + 24
    for field in range(max(alleles + 1, 3)):
        kind = count = start = np.int64(0)
        if field <= alleles:
            kind, count, start, at = _vector(data, at, end, one)
        if at < 0 or (count and kind != _TEXT):
            return -1
        out[to] = _TAB if field < 3 else _COMMA
        to = _put_text(out, to + 1, data, start, start + count)
    at = _vector(data, at, end, one)[3]  # FILTER
    for _ in range(3):
        out[to], out[to + 1] = _TAB, _DOT
        to += 2
    first = to
    for _ in range(counts & 0xFFFF):
        name, at = _key(data, at, end, wanted)
        kind, count, start, at = _vector(data, at, end, one)
        if name >= 0 and count:
            out[to] = _SEMICOLON
            to = _put_text(out, to - 1 if to == first else to + 1, names[name], np.int64(0), names.shape[1])
            out[to] = _EQUALS
            to = _put_values(out, to + 1, data, start, kind, count, np.bool_(False))
    return -1 if at < 0 else to


@kernel
def transcode(
    data: np.ndarray,
    samples: int,
    contigs: np.ndarray,
    contig_offsets: np.ndarray,
    names: np.ndarray,
    info_keys: np.ndarray,
    format_keys: np.ndarray,
    fields: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int, int, int]:
    """Write whole records while they fit. Returns the bytes read and written, the records, and any fault.

    ``names`` has a zero-padded row for each wanted field; the two arrays of keys give its number in the
    header's dictionary, or -1. ``fields`` is scratch space, ``MOST_FIELDS`` x 4.
    """
    at = to = records = zero = np.int64(0)
    while at + 8 <= len(data):
        middle = at + 8 + np.int64(load_32(data, at))
        end = middle + np.int64(load_32(data, at + 4))
        if middle < at + 32:
            return at, to, records, DAMAGED
        if end > len(data):
            break
        contig, sizes = np.int64(load_32(data, at + 8)), np.int64(load_32(data, at + 28))
        if contig >= len(contig_offsets) - 1 or contig_offsets[contig] == contig_offsets[contig + 1]:
            return at, to, records, UNKNOWN_CONTIG
        if sizes & 0xFFFFFF != samples and sizes >> 24:
            return at, to, records, OTHER_SAMPLES
        first, last = contig_offsets[contig], contig_offsets[contig + 1]
        if to + TEXT_PER_BYTE * (end - at) + TEXT_PER_SAMPLE * samples + TEXT_PER_RECORD + last - first > len(
            out
        ):
            break
        put = _put_site(out, _put_text(out, to, contigs, first, last), data, at + 8, middle, info_keys, names)
        used, place = 0, middle
        for _ in range(sizes >> 24):
            name, place = _key(data, place, end, format_keys)
            kind, count, start, place = _vector(data, place, end, samples)
            if name >= 0 and used < MOST_FIELDS:
                fields[used, 0], fields[used, 1], fields[used, 2], fields[used, 3] = name, kind, count, start
                used += 1
        if put < 0 or place < 0:
            return at, to, records, DAMAGED
        if not used:  # No calls: GT, with nothing in it.
            fields[0, 0], fields[0, 1], fields[0, 2], fields[0, 3], used = GT, 0, 0, 0, 1
        for field in range(used if samples else 0):
            out[put] = _COLON if field else _TAB
            put = _put_text(out, put + 1, names[fields[field, 0]], zero, names.shape[1])
        plain = fields[0, 0] == GT and fields[0, 1] == 1 and fields[0, 2] == 2
        calls = fields[0, 3]
        for sample in range(samples):
            done = 0
            if plain and 2 <= data[calls + 2 * sample] < 22 and 2 <= data[calls + 2 * sample + 1] < 22:
                one, two = data[calls + 2 * sample], data[calls + 2 * sample + 1]
                out[put], out[put + 1] = _TAB, _ZERO - 1 + (one >> 1)
                out[put + 2], out[put + 3] = _BAR if two & 1 else _SLASH, _ZERO - 1 + (two >> 1)
                put, done = put + 4, 1
            for field in range(done, used):
                kind, count = fields[field, 1], fields[field, 2]
                start = fields[field, 3] + sample * count * _SIZES[kind]
                out[put] = _COLON if field else _TAB
                put = _put_values(out, put + 1, data, start, kind, count, fields[field, 0] == GT)
        out[put] = _NEWLINE
        at, to, records = end, put + 1, records + 1
    return at, to, records, FINE
