"""The site key: one integer for a position and a pair of alleles, unique within a chromosome.

The position is in the high bits, so keys sort by it. Alleles of equal length give the same key in either
order, so that a file with REF and ALT swapped still matches. For an indel the order counts: A>AT and
AT>A are different variants.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numba import njit

from ceara.genome.columns import buffers_of

ALLELE_BITS = 23
Texts: TypeAlias = Sequence[str] | np.ndarray | pa.Array


def text_column(texts: Texts) -> pa.Array:
    """Texts as an Arrow column, with '' for none."""
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    column = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string(), from_pandas=True)
    return column.fill_null("") if column.null_count else column


def site_keys(pos: np.ndarray, ref: Texts, alt: Texts) -> np.ndarray:
    """The key of each variant. Letter case does not count."""
    codes = _allele_codes(*buffers_of(text_column(ref)), *buffers_of(text_column(alt)))
    return np.asarray(pos, np.int64) << ALLELE_BITS | codes


@njit(cache=True, nogil=True, inline="always")
def _hash(data: np.ndarray, start: int, stop: int) -> int:
    state = 0x243F6A8885A308D3
    for index in range(start, stop):
        state = (state ^ (data[index] & 0xDF)) * 0x2545F4914F6CDD1D
        state ^= (state >> 29) & 0x7FFFFFFFF
    return state


@njit(cache=True, nogil=True)
def _allele_codes(ref: np.ndarray, ref_at: np.ndarray, alt: np.ndarray, alt_at: np.ndarray) -> np.ndarray:
    codes = np.empty(len(ref_at) - 1, np.int64)
    for i in range(len(codes)):
        weight = 1 if ref_at[i + 1] - ref_at[i] == alt_at[i + 1] - alt_at[i] else 3
        mixed = _hash(ref, ref_at[i], ref_at[i + 1]) + weight * _hash(alt, alt_at[i], alt_at[i + 1])
        codes[i] = (mixed >> 20) & ((1 << ALLELE_BITS) - 1)
    return codes
