"""Tiles of a matrix product in 16-bit integers, which x86 multiplies faster than single precision.

An operand is a stack of panels, each of pairs x ``SIDE`` words. A word holds two neighbours along the sum.
After a change here, delete the `__pycache__` folders: numba does not see that its callers are out of date.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

PAIRS_IN_SUM = 64  # So many are summed in 32 bits, which the operands' units must keep from overflowing.
PAIRS_IN_PASS = 4 * PAIRS_IN_SUM
PANELS_HELD = 12  # In the processor's second cache, for one pass.
_ROWS = 4  # Of a tile, whose sums stay in registers.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
IS_FASTER = "+avx2" in _FEATURES
SIDE = 32 if "+avx512bw" in _FEATURES else 16  # Of a tile: two vectors.


def _add_products(typing: Any, tile: Any, left: Any, right: Any, row: Any, start: Any, stop: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(32)
        words, shorts = ir.VectorType(word, SIDE // 2), ir.VectorType(ir.IntType(16), SIDE)
        floats, wide = ir.VectorType(ir.FloatType(), SIDE // 2), ir.VectorType(word, SIDE)
        out, ours, theirs = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:3], args[:3], strict=True)
        )

        def at(base: Any, line: Any, offset: int, kind: Any) -> Any:
            place = builder.add(builder.mul(line, line.type(SIDE)), line.type(offset))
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
                both = builder.add(*(lanes(products, range(first, SIDE, 2)) for first in range(2)))
                builder.store(builder.add(builder.load(total), both), total)
        for number, total in enumerate(sums):
            place = at(out, args[3], number * words.count, floats)
            added = builder.fadd(builder.load(place, align=4), builder.sitofp(builder.load(total), floats))
            builder.store(added, place, align=4)

    return types.void(tile, left, right, types.int64, types.int64, types.int64), build


# tile[row : row + _ROWS] += left[start:stop, row : row + _ROWS].T @ right[start:stop], where a word is two numbers.
_add_rows: Any = intrinsic(_add_products)


@njit(cache=True, nogil=True, inline="always")
def add_to_tile(tile: np.ndarray, left: np.ndarray, right: np.ndarray, first: int, stop: int) -> None:
    """Add the product of two panels' pairs from ``first`` up to ``stop``."""
    for start in range(first - first % PAIRS_IN_SUM, stop, PAIRS_IN_SUM):
        for row in range(0, SIDE, _ROWS):
            _add_rows(tile, left, right, row, max(start, first), min(start + PAIRS_IN_SUM, stop))
