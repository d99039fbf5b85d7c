"""The VCF kernel's buffers, and the kernels that pack a parsed line into them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ceara.formats.genotypes.vcf_fields import DOT, small_kernel
from ceara.genome.bits import WINDOW, matching_bytes, popcount, store_64

# The places of `Rows.state`. Those before RUNS describe the rows in hand, and the others one call of the kernel.
(
    ROWS, NON_ASCII, RUNS, LINES, RECORDS, IDLE, LINE_START, LINE_END, FAULT_SAMPLE, FAULT_VALUE, DEPTH_SUM,
    NO_ALT, SPANNING, HALF_MISSING, HAPLOID, MASKED, NO_DEPTH, NO_CALLS, POOLED_DS, FILTERED, LIKE_GT, UNLIKE_GT,
    STATE_SIZE,
) = range(23)  # fmt: skip
# A sample's byte in `Scratch.codes`: its call in the two low bits, then these.
ALT_FIRST, UNPHASED = 4, 8
# The columns of `Scratch.planes`, which hold those four bits.
LOW_PLANE, HIGH_PLANE, ALT_FIRST_PLANE, UNPHASED_PLANE = range(4)
# Its byte in `Scratch.flags`.
IS_PHASED, IS_HAPLOID, IS_MASKED = 1, 2, 4
REF, ALT, MARKER = range(3)


class Rows(NamedTuple):
    """The kernel's output. ``texts`` and ``text_at`` hold the REF, ALT and ID columns."""

    state: np.ndarray
    runs: np.ndarray  # Each run of one chromosome: its first row, and where its name starts and stops.
    pos: np.ndarray
    texts: np.ndarray
    text_at: np.ndarray
    counts: np.ndarray
    measures: np.ndarray
    calls: np.ndarray  # Bytes, with eight to spare, as `phase` has.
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
    codes: np.ndarray  # Padded with zeros to whole windows.
    planes: np.ndarray  # A row for each window of samples, with a bit for each of them.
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
def split_codes(work: Scratch) -> None:
    """Fill the planes from the codes."""
    for window in range(len(work.planes)):
        for plane in range(4):
            work.planes[window, plane] = matching_bytes(work.codes, WINDOW * window, 1 << plane, 1 << plane)


@small_kernel
def _spread(bits: int) -> int:
    """Bit i of 32 moves to 2i."""
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits << 2) & 0x3333333333333333
    return (bits | bits << 1) & 0x5555555555555555


@small_kernel
def store_calls(samples: int, planes: np.ndarray, out: Rows) -> None:
    """Pack a window of samples at a time, and count them. What a row writes past its end, the next one overwrites."""
    row, plane_bytes = out.state[ROWS], (samples + 7) // 8
    place = row * ((samples + 3) // 4)
    ones = twos = missing = unphased = 0
    for window in range(len(planes)):
        low, high = planes[window, LOW_PLANE], planes[window, HIGH_PLANE]
        ones += popcount(low & ~high)
        twos += popcount(high & ~low)
        missing += popcount(low & high)
        unphased += popcount(planes[window, UNPHASED_PLANE])
        store_64(out.calls, place + 8 * window, _spread(low) | _spread(high) << 1)
    out.counts[row, 0], out.counts[row, 1], out.counts[row, 2] = samples - ones - twos - missing, ones, twos
    place = out.phase_at[row]
    for plane in range(0 if unphased == ones else 1 if unphased == 0 else 2):
        for window in range(len(planes)):
            store_64(out.phase, place + 4 * window, planes[window, ALT_FIRST_PLANE + plane])
        place += plane_bytes
    out.phase_at[row + 1] = place
