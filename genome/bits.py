"""Machine operations that numba lacks, for use inside its kernels. LLVM picks the instructions."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WINDOW = 32  # Bytes or words that the `matching` functions look at.
LANES = 64  # Single-precision numbers in a row of `add_weighted_rows`.


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a line of the cache. A vector that straddles two lines takes twice as long to load."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, kind: Any, size: int) -> Any:
    """To ``size`` bytes at an unaligned index of a byte array; NUMBA_BOUNDSCHECK covers both ends."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        last = builder.add(index, context.get_constant(types.intp, size - 1))
        for end in (index, last):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())


def _word_loader(result: Any) -> Any:
    def load(typing: Any, buffer: Any, index: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            width = result.bitwidth
            return builder.load(
                _pointer(context, builder, signature, args, ir.IntType(width), width // 8), align=1
            )

        return result(buffer, index), build

    return intrinsic(load)


load_32: Any = _word_loader(types.uint32)  # load_32(bytes, index), little-endian
load_64: Any = _word_loader(types.int64)


def _store_64(typing: Any, buffer: Any, index: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args, ir.IntType(64), 8), align=1)

    return types.void(buffer, index, types.int64), build


def _in_every_lane(builder: Any, value: Any, vector: Any) -> Any:
    blank = ir.Constant(vector, None)
    first = builder.insert_element(blank, value, ir.Constant(ir.IntType(32), 0))
    return builder.shuffle_vector(
        first, blank, ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None)
    )


def _add_weighted_rows(
    typing: Any, total: Any, matrix: Any, rows: Any, weights: Any, start: Any, stop: Any
) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        out, table, places, factors = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:4], args[:4], strict=True)
        )
        out, table = (builder.bitcast(numbers, vector.as_pointer()) for numbers in (out, table))
        running = cgutils.alloca_once(builder, vector)  # It stays in registers, which is the whole gain.
        builder.store(builder.load(out, align=4), running)
        with cgutils.for_range(builder, args[5], start=args[4]) as loop:
            place, factor = (builder.load(builder.gep(own, [loop.index])) for own in (places, factors))
            row = builder.load(builder.gep(table, [builder.zext(place, ir.IntType(64))]), align=4)
            term = builder.fmul(row, _in_every_lane(builder, factor, vector), flags=["fast"])
            builder.store(builder.fadd(builder.load(running), term, flags=["fast"]), running)
        builder.store(builder.load(running), out, align=4)

    return types.void(total, matrix, rows, weights, types.int64, types.int64), build


def _matcher(lane: Any) -> Any:
    def match(typing: Any, buffer: Any, index: Any, value: Any, mask: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector, size = ir.VectorType(ir.IntType(lane.bitwidth), WINDOW), WINDOW * lane.bitwidth // 8
            text = builder.load(_pointer(context, builder, signature, args, vector, size), align=1)
            wanted, seen = (_in_every_lane(builder, number, vector) for number in args[2:])
            equal = builder.icmp_unsigned("==", builder.and_(text, seen), wanted)
            return builder.zext(builder.bitcast(equal, ir.IntType(WINDOW)), ir.IntType(64))

        return types.int64(buffer, index, lane, lane), build

    return intrinsic(match)


def _popcount(typing: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(context.cast(builder, args[0], signature.args[0], types.int64))

    return types.int64(word), build


def _lowest_bit(typing: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = context.cast(builder, args[0], signature.args[0], types.int64)
        return builder.cttz(wide, ir.Constant(ir.IntType(1), 0))

    return types.int64(word), build


store_64: Any = intrinsic(_store_64)  # The reverse of load_64.
# With (bytes, index, value, mask), bit i is set where the i-th byte or 32-bit word from index, & mask, is value.
matching_bytes: Any = _matcher(types.uint8)
matching_words: Any = _matcher(types.uint32)
popcount: Any = intrinsic(_popcount)  # The number of set bits.
lowest_bit: Any = intrinsic(_lowest_bit)  # The index of the lowest set bit; 64 for none.
# total += weights[start:stop] @ matrix[rows[start:stop]], for contiguous float32 numbers and uint32 rows.
add_weighted_rows: Any = intrinsic(_add_weighted_rows)
