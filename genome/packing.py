"""The packed forms of one variant's calls, and the kernels that write and read them.

- Calls: two bits a sample, first sample in the lowest bits. 0, 1 and 2 count ALT; 3 is missing.
- Phase: one bit a sample, set where a heterozygote's first haplotype carries ALT; then, only if some
  heterozygote is unphased, a second plane that marks those. No bytes at all: nothing is phased.
- Dosages: a little-endian uint16 a sample, in units of 0.0001; 65535 is missing. No bytes: use the calls.

The readers take an Arrow binary column as ``data`` and ``offsets``, and fill ``out[i, to[k]]`` from
sample ``samples[k]`` of row ``rows[i]``. They leave a row of -1 as it is.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from ceara.genome.bits import load_32, load_64, popcount

MISSING_CALL = 3
DOSAGE_UNITS = 10_000
MISSING_DOSAGE = 65_535
LOW_BITS = 0x5555555555555555

_CODES = (np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3
_FOUR_CALLS = np.where(_CODES == MISSING_CALL, -1, _CODES).astype(np.int8).view(np.uint32).ravel()


def packed_width(samples: int) -> int:
    """Bytes that one variant's calls take."""
    return (samples + 3) // 4


@njit(cache=True, nogil=True)
def pack_calls(calls: np.ndarray) -> np.ndarray:
    """int8 calls (variants x samples, C order, -1 missing) to two bits each."""
    count, samples = calls.shape
    whole = samples // 4
    packed = np.zeros((count, (samples + 3) // 4), np.uint8)
    for i in range(count):
        row, out = calls[i], packed[i]
        for j in range(whole):
            four = load_32(row, 4 * j) & 0x03030303
            out[j] = (four | four >> 6 | four >> 12 | four >> 18) & 0xFF
        for j in range(4 * whole, samples):
            out[whole] |= (row[j] & 3) << (2 * (j & 3))
    return packed


@njit(cache=True, nogil=True)
def is_run(columns: np.ndarray) -> bool:
    """Whether the indexes are consecutive, so that a slice can stand for them."""
    return len(columns) > 0 and bool((np.diff(columns) == 1).all())


@njit(cache=True, nogil=True)
def read_calls(
    data: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    samples: np.ndarray,
    to: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill int8 calls."""
    fours = np.empty(samples.max() // 4 + 1, np.uint32)
    calls = fours.view(np.int8)
    in_order = is_run(samples) and is_run(to)
    for i in range(len(rows)):
        if rows[i] < 0:
            continue
        packed = data[offsets[rows[i]] :]
        for j in range(len(fours)):
            fours[j] = _FOUR_CALLS[packed[j]]
        if in_order:
            source, target = calls[samples[0] :], out[i, to[0] :]
            for k in range(len(samples)):
                target[k] = source[k]
        else:
            target = out[i]
            for k in range(len(samples)):
                target[np.uintp(to[k])] = calls[np.uintp(samples[k])]


@njit(cache=True, nogil=True)
def calls_as_dosages(calls: np.ndarray, out: np.ndarray) -> None:
    """Fill floats from int8 calls, with NaN for missing."""
    source, target = calls.ravel(), out.ravel()
    missing = np.float32(np.nan)
    for k in range(len(source)):
        target[k] = missing if source[k] < 0 else np.float32(source[k])


@njit(cache=True, nogil=True)
def read_dosages(
    data: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    samples: np.ndarray,
    to: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill floats for the rows that have stored dosages."""
    in_order = is_run(samples) and is_run(to)
    for i in range(len(rows)):
        if rows[i] < 0 or offsets[rows[i]] == offsets[rows[i] + 1]:
            continue
        units = data[offsets[rows[i]] : offsets[rows[i] + 1]].view(np.uint16)
        if in_order:
            source, target = units[samples[0] :], out[i, to[0] :]
            for k in range(len(samples)):
                target[k] = np.nan if source[k] == MISSING_DOSAGE else np.int32(source[k]) / DOSAGE_UNITS
        else:
            target = out[i]
            for k in range(len(samples)):
                value = units[np.uintp(samples[k])]
                target[np.uintp(to[k])] = np.nan if value == MISSING_DOSAGE else value / DOSAGE_UNITS


@njit(cache=True, nogil=True)
def read_phase(
    data: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    samples: np.ndarray,
    to: np.ndarray,
    stored: int,
    out: np.ndarray,
) -> None:
    """Fill int8 with the first haplotype's allele, or -1 if unphased. It means nothing for a homozygote."""
    plane = (stored + 7) // 8
    for i in range(len(rows)):
        if rows[i] < 0:
            continue
        bits = data[offsets[rows[i]] : offsets[rows[i] + 1]]
        if len(bits) == 0:
            continue
        for k in range(len(samples)):
            byte, shift = samples[k] >> 3, samples[k] & 7
            unphased = len(bits) > plane and (bits[plane + byte] >> shift) & 1
            out[i, to[k]] = -1 if unphased else (bits[byte] >> shift) & 1


@njit(cache=True, nogil=True)
def count_genotypes(packed: np.ndarray, samples: int) -> np.ndarray:
    """For each variant, the samples with 0, 1 and 2 ALT alleles (int32, variants x 3)."""
    counts = np.empty((len(packed), 3), np.int32)
    width = packed.shape[1]
    for i in range(len(packed)):
        row = packed[i]
        low = high = both = 0
        for start in range(0, width, 8):
            if start + 8 <= width:
                word = load_64(row, start)
            else:
                word = 0
                for j in range(start, width):
                    word |= np.int64(row[j]) << (8 * (j - start))
            low += popcount(word & LOW_BITS)
            high += popcount((word >> 1) & LOW_BITS)
            both += popcount(word & (word >> 1) & LOW_BITS)
        counts[i, 0] = samples - low - high + both
        counts[i, 1] = low - both
        counts[i, 2] = high - both
    return counts
