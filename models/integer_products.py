"""Cross-products of centred dosages in 16-bit integers, which x86 multiplies faster than single precision.

In units of 0.0005, a marker's calls and its dosages of up to three decimals differ by whole numbers. So rounding
only shifts the marker, and centring the sum undoes that. Other dosages, and the mean that stands for a missing
call, move by at most 0.00025. So may a genotype class, where the mean lies half way between two units.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

from ceara.genome.bits import aligned_zeros

_UNITS = 2000
_PAIRS_IN_SUM = 64  # Of markers. More products of two dosages of 2 would overflow 32 bits.
_PAIRS_IN_PASS = 4 * _PAIRS_IN_SUM
_PANELS_HELD = 12  # In the processor's second cache.
_ROWS = 4  # Of a tile, whose sums stay in registers.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
IS_FASTER = "+avx2" in _FEATURES
_SIDE = 32 if "+avx512bw" in _FEATURES else 16  # Of a tile: two vectors.


def _add_products(typing: Any, tile: Any, left: Any, right: Any, row: Any, start: Any, stop: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(32)
        words, shorts = ir.VectorType(word, _SIDE // 2), ir.VectorType(ir.IntType(16), _SIDE)
        floats, wide = ir.VectorType(ir.FloatType(), _SIDE // 2), ir.VectorType(word, _SIDE)
        out, ours, theirs = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:3], args[:3], strict=True)
        )

        def at(base: Any, line: Any, offset: int, kind: Any) -> Any:
            place = builder.add(builder.mul(line, line.type(_SIDE)), line.type(offset))
            return builder.bitcast(builder.gep(base, [place]), kind.as_pointer())

        def lanes(vector: Any, chosen: Any) -> Any:
            return builder.shuffle_vector(vector, vector, ir.Constant(words, list(chosen)))

        def halves(vector: Any) -> Any:
            return builder.sext(builder.bitcast(vector, shorts), wide)

        ours = builder.gep(ours, [args[3]])
        sums = [cgutils.alloca_once_value(builder, ir.Constant(words, None)) for _ in range(2 * _ROWS)]
        with cgutils.for_range(builder, args[5], start=args[4]) as loop:
            columns = [builder.load(at(theirs, loop.index, own, words), align=4) for own in (0, words.count)]
            for number, total in enumerate(sums):
                pair = builder.load(at(ours, loop.index, number // 2, word))
                everywhere = lanes(
                    builder.insert_element(ir.Constant(words, None), pair, word(0)), [0] * words.count
                )
                # LLVM makes one instruction of these products and the sums of their neighbours.
                products = builder.mul(halves(everywhere), halves(columns[number % 2]))
                both = builder.add(*(lanes(products, range(first, _SIDE, 2)) for first in range(2)))
                builder.store(builder.add(builder.load(total), both), total)
        for number, total in enumerate(sums):
            place = at(out, args[3], number * words.count, floats)
            added = builder.fadd(builder.load(place, align=4), builder.sitofp(builder.load(total), floats))
            builder.store(added, place, align=4)

    return types.void(tile, left, right, types.int64, types.int64, types.int64), build


# tile[row : row + _ROWS] += left[start:stop, row : row + _ROWS].T @ right[start:stop], where a word is two numbers.
_add_rows: Any = intrinsic(_add_products)


class CentredProducts:
    """sum(w w') over rows w that sum to 0 and lie between -2 and 2."""

    def __init__(self, samples: int) -> None:
        panels = -(-samples // _SIDE)
        self._samples = samples
        self._tiles = np.zeros((panels * (panels + 1) // 2, _SIDE, _SIDE), np.float32)
        self._words = aligned_zeros((panels, _PAIRS_IN_PASS, _SIDE), np.int32)

    def add(self, codes: np.ndarray) -> None:
        """``codes`` is markers x samples, in single precision."""
        for start in range(0, len(codes), 2 * _PAIRS_IN_PASS):
            _add_pass(codes[start : start + 2 * _PAIRS_IN_PASS], self._words, self._tiles)

    def move_to(self, triangle: np.ndarray) -> None:
        """Add the sum to a packed lower triangle, and start again from 0."""
        _move_centred(self._tiles, self._samples, triangle)
        self._tiles[:] = 0


@njit(cache=True, nogil=True)
def _add_pass(codes: np.ndarray, words: np.ndarray, tiles: np.ndarray) -> None:
    pairs, line = (len(codes) + 1) // 2, np.zeros((len(words), _SIDE, 2), np.int16)
    flat, paired = line.reshape(-1), line.reshape(len(words), -1).view(np.int32)
    for pair in range(pairs):
        first, second = codes[2 * pair], codes[min(2 * pair + 1, len(codes) - 1)]
        units = np.float32(_UNITS * (2 * pair + 1 < len(codes)))
        for sample in range(len(first)):
            flat[2 * sample] = np.int32(np.rint(first[sample] * np.float32(_UNITS)))
            flat[2 * sample + 1] = np.int32(np.rint(second[sample] * units))
        for panel in range(len(words)):
            for lane in range(_SIDE):
                words[panel, pair, lane] = paired[panel, lane]
    for group in range(0, len(words), _PANELS_HELD):
        for i in range(group, len(words)):
            for j in range(group, min(group + _PANELS_HELD, i + 1)):
                tile, left, right = tiles[i * (i + 1) // 2 + j], words[i], words[j]
                for start in range(0, pairs, _PAIRS_IN_SUM):
                    for row in range(0, _SIDE, _ROWS):
                        _add_rows(tile, left, right, row, start, min(start + _PAIRS_IN_SUM, pairs))


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _move_centred(tiles: np.ndarray, samples: int, triangle: np.ndarray) -> None:
    means, rows = np.zeros(samples), np.empty(samples + _SIDE, np.float32)
    for centring in range(2):
        overall = means.mean()
        for i in range(samples):
            first = (i // _SIDE) * (i // _SIDE + 1) // 2
            for panel in range(i // _SIDE + 1):
                for lane in range(_SIDE):
                    rows[panel * _SIDE + lane] = tiles[first + panel, i % _SIDE, lane]
            if centring:
                out, own = triangle[i * (i + 1) // 2 :], overall - means[i]
                for j in range(i + 1):
                    out[j] += (rows[j] - means[j] + own) * _UNITS**-2.0
                continue
            total = np.float64(rows[i])
            for j in range(i):
                total += rows[j]
                means[j] += rows[j] * (1 / samples)
            means[i] += total / samples
