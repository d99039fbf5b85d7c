"""The VCF kernel's buffers, and the kernels that pack a parsed line into them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ceara.formats.genotypes.vcf_fields import DOT, small_kernel
from ceara.genome.bits import load_64, popcount

# The places of `Rows.state`.
(
    ROWS, RUNS, LINES, RECORDS, IDLE, LINE_START, LINE_END, FAULT_SAMPLE, FAULT_VALUE, NON_ASCII, DEPTH_SUM,
    NO_ALT, SPANNING, HALF_MISSING, HAPLOID, MASKED, NO_DEPTH, NO_CALLS, POOLED_DS, FILTERED, LIKE_GT, UNLIKE_GT,
    STATE_SIZE,
) = range(23)  # fmt: skip
# A sample's byte in `Scratch.codes`: its call in the two low bits, then these.
ALT_FIRST, UNPHASED = 4, 8
# Its byte in `Scratch.flags`.
IS_PHASED, IS_HAPLOID, IS_MASKED = 1, 2, 4
REF, ALT, MARKER = range(3)
_EACH_BYTE = 0x0101010101010101
_GATHER_BITS = 0x0102040810204080


class Rows(NamedTuple):
    """The kernel's output. ``texts`` and ``text_at`` hold the REF, ALT and ID columns."""

    state: np.ndarray
    runs: np.ndarray  # Each run of one chromosome: its first row, and where its name starts and stops.
    pos: np.ndarray
    texts: np.ndarray
    text_at: np.ndarray
    counts: np.ndarray
    measures: np.ndarray
    calls: np.ndarray  # Each row is padded to whole groups of eight samples.
    phase: np.ndarray
    phase_at: np.ndarray
    dosages: np.ndarray
    dosage_at: np.ndarray


class Scratch(NamedTuple):
    """One line's fields and calls."""

    starts: np.ndarray
    stops: np.ndarray
    first: np.ndarray
    second: np.ndarray
    flags: np.ndarray
    codes: np.ndarray  # Padded with zeros to whole groups of eight.
    ds_start: np.ndarray  # Where each sample's next DS value starts,
    ds_stop: np.ndarray  # and where its DS subfield stops.


class Options(NamedTuple):
    samples: int
    min_depth: int
    max_depth: int
    masks: bool
    ds_counts_ref: bool


@small_kernel
def store_site(text: np.ndarray, pos: int, alt_start: int, alt_stop: int, work: Scratch, out: Rows) -> None:
    state, starts, stops = out.state, work.starts, work.stops
    row, run = state[ROWS], state[RUNS] - 1
    same = run >= 0 and out.runs[run, 2] - out.runs[run, 1] == stops[0] - starts[0]
    for offset in range(stops[0] - starts[0] if same else 0):
        same &= text[starts[0] + offset] == text[out.runs[run, 1] + offset]
    if not same:
        out.runs[run + 1, 0], out.runs[run + 1, 1], out.runs[run + 1, 2] = row, starts[0], stops[0]
        state[RUNS] += 1
    out.pos[row] = pos
    symbolic = text[alt_start] == ord("<") or text[alt_stop - 1] == ord("[") or text[alt_stop - 1] == ord("]")
    _store_text(text, starts[3], stops[3], True, REF, out)
    _store_text(
        text, alt_start, alt_stop, not (symbolic or text[alt_start] in (ord("["), ord("]"))), ALT, out
    )
    if alt_start == alt_stop:
        out.texts[ALT, out.text_at[ALT, row]] = DOT
        out.text_at[ALT, row + 1] += 1
    unnamed = stops[2] - starts[2] == 1 and text[starts[2]] == DOT
    _store_text(text, starts[2], starts[2] if unnamed else stops[2], False, MARKER, out)


@small_kernel
def _store_text(text: np.ndarray, start: int, stop: int, capitals: bool, column: int, out: Rows) -> None:
    row = out.state[ROWS]
    place, seen = out.text_at[column, row], 0
    for offset in range(stop - start):
        byte = text[start + offset]
        out.texts[column, place + offset] = byte - 0x20 * (capitals and np.uint8(byte - ord("a")) < 26)
        seen |= byte
    out.text_at[column, row + 1] = place + stop - start
    out.state[NON_ASCII] |= seen & 0x80


@small_kernel
def store_calls(samples: int, codes: np.ndarray, out: Rows) -> None:
    """Pack eight samples at a time, and count them."""
    row, groups = out.state[ROWS], len(codes) // 8
    calls = out.calls[row]
    low = high = missing = unphased = 0
    for group in range(groups):
        eight = load_64(codes, 8 * group)
        low += popcount(eight & _EACH_BYTE)
        high += popcount(eight & 2 * _EACH_BYTE)
        missing += popcount(eight & eight >> 1 & _EACH_BYTE)
        unphased += popcount(eight & UNPHASED * _EACH_BYTE)
        pairs = eight & 3 * _EACH_BYTE
        pairs = (pairs | pairs >> 6) & 0x000F000F000F000F
        pairs |= pairs >> 12
        calls[group] = (pairs & 0xFF) | (pairs >> 24 & 0xFF00)
    out.counts[row, 0] = samples - low - high + missing
    out.counts[row, 1] = low - missing
    out.counts[row, 2] = high - missing
    planes = 0 if unphased == low - missing else 1 if unphased == 0 else 2
    place = out.phase_at[row]
    for plane in range(planes):
        bits = out.phase[place + plane * groups :]
        for group in range(groups):
            bits[group] = ((load_64(codes, 8 * group) >> (2 + plane) & _EACH_BYTE) * _GATHER_BITS) >> 56
    out.phase_at[row + 1] = place + planes * groups
