"""Explicit SIMD vectors of float32, for Numba kernels.

A SIMD instruction ("single instruction, multiple data") applies one operation to several numbers at once.
They are held in a *vector register* of the CPU, and each position in it is a *lane*: AVX2 has 8 lanes of
float32, and AVX-512 has 16. Numba vectorises plain loops too, but in blocks that are longer than a small
model's rows, which then run through the slow scalar remainder of the loop.

This file adds a Numba type for a vector with any number of lanes, which LLVM (Numba's compiler) keeps in
whatever registers the machine has. Vectors have `+` and `*`, lane by lane, and the functions below. Those are
Numba *intrinsics*: each runs at compile time, on the types of its arguments, and returns a signature and a
function that emits LLVM instructions. They can be called only from compiled code, and without their first
parameter. This doubles a row of a table, where `lanes = lanes_for(width)`:

    for unit in range(0, width, len(lanes)):
        store(table, row, unit, filled(2, lanes) * load(table, row, unit, lanes))

The number of lanes is part of the type, so a kernel is compiled once for each number that it is called with.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, overload, register_model

MAX_LANES = 64
CACHE_LINE_BYTES = 64  # The unit in which a CPU reads memory. An access that spans two lines is slower.
FLOAT_BYTES = 4
FLOAT, INT32 = ir.FloatType(), ir.IntType(32)
TABLE = types.float32[:, ::1]  # A contiguous matrix.

# A number of lanes, as a tuple of that many Nones. Unlike an int, its length is known at compile time.
Lanes = tuple[None, ...]
Arguments = Sequence[ir.Value]
Intrinsic = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Arguments], ir.Value]]


@cache
def lanes_for(width: int) -> Lanes:
    """Returns the largest number of lanes that divides `width`, so that a row has no remainder."""
    return (None,) * max(count for count in range(1, MAX_LANES + 1) if width % count == 0)


@numba.njit
def empty_aligned_table(height: int, width: int) -> np.ndarray:
    """Returns an uninitialised float32 matrix that starts at a cache line, so that loads are aligned."""
    buffer = np.empty(height * width + CACHE_LINE_BYTES // FLOAT_BYTES, np.float32)
    start = -np.int64(buffer.ctypes.data) % CACHE_LINE_BYTES // FLOAT_BYTES
    return buffer[start : start + height * width].reshape(height, width)


class VectorType(types.Type):
    """The Numba type of a vector of `lane_count` floats.

    LLVM generates slow code for a vector whose length is not a power of two. So this one is a struct of
    *pieces*, each an LLVM vector: 27 lanes are held as 16, 8, 2 and 1.
    """

    def __init__(self, lane_count: int) -> None:
        sizes = [16] * (lane_count // 16) + [size for size in (8, 4, 2, 1) if lane_count & size]
        self.pieces = ir.LiteralStructType([ir.VectorType(FLOAT, size) for size in sizes])
        super().__init__(f"Vector({lane_count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba how a `VectorType` is represented in LLVM."""

    def __init__(self, manager: DataModelManager, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.pieces)


def _piece_addresses(
    context: BaseContext, builder: ir.IRBuilder, vector_type: VectorType, arguments: Arguments
) -> Iterator[ir.Value]:
    """Yields the address of each piece of a vector. `arguments` begin with a table, a row and a column."""
    table, row, unit = arguments[:3]
    array = context.make_array(TABLE)(context, builder, table)
    data = array.data
    width = builder.extract_value(array.shape, 1)
    address = builder.gep(data, [builder.add(builder.mul(row, width), unit)])  # `gep` adds to a pointer.
    for piece_type in vector_type.pieces:
        yield builder.bitcast(address, piece_type.as_pointer())
        address = builder.gep(address, [INT32(piece_type.count)])


def _shuffle(builder: ir.IRBuilder, piece: ir.Value, lane_numbers: Sequence[int]) -> ir.Value:
    """Returns a piece made of the listed lanes of `piece`, which may repeat."""
    return builder.shuffle_vector(piece, piece, ir.VectorType(INT32, len(lane_numbers))(list(lane_numbers)))


@intrinsic
def load(_: object, table: types.Array, row: types.Integer, unit: types.Integer, lanes: Lanes) -> Intrinsic:
    """Returns the vector `table[row, unit : unit + len(lanes)]`. Bounds are not checked."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
    ) -> ir.Value:
        addresses = _piece_addresses(context, builder, signature.return_type, args)
        pieces = [builder.load(address, align=FLOAT_BYTES) for address in addresses]
        return cgutils.make_anonymous_struct(builder, pieces)

    return VectorType(len(lanes))(TABLE, types.int64, types.int64, lanes), generate


@intrinsic
def store(
    _: object, table: types.Array, row: types.Integer, unit: types.Integer, vector: VectorType
) -> Intrinsic:
    """Writes a vector into `table[row]`, from column `unit` on. Bounds are not checked."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
    ) -> ir.Value:
        for number, address in enumerate(_piece_addresses(context, builder, vector, args)):
            builder.store(builder.extract_value(args[3], number), address, align=FLOAT_BYTES)
        return context.get_dummy_value()

    return types.void(TABLE, types.int64, types.int64, vector), generate


@intrinsic
def filled(_: object, number: types.Number, lanes: Lanes) -> Intrinsic:
    """Returns a vector that has `number` in every lane: a broadcast."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
    ) -> ir.Value:
        single_lane = builder.insert_element(ir.VectorType(FLOAT, 1)(None), args[0], INT32(0))
        piece_types = signature.return_type.pieces
        pieces = [_shuffle(builder, single_lane, [0] * piece_type.count) for piece_type in piece_types]
        return cgutils.make_anonymous_struct(builder, pieces)

    return VectorType(len(lanes))(types.float32, lanes), generate


def _fold(builder: ir.IRBuilder, piece: ir.Value, lane_count: int) -> ir.Value:
    """Adds the upper half of a piece to its lower half, until only `lane_count` lanes are left."""
    while (half := piece.type.count // 2) >= lane_count:
        lower = _shuffle(builder, piece, range(half))
        upper = _shuffle(builder, piece, range(half, 2 * half))
        piece = builder.fadd(lower, upper)
    return piece


@intrinsic
def total(_: object, vector: VectorType) -> Intrinsic:
    """Returns the sum of a vector's lanes, as a float32."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
    ) -> ir.Value:
        partial_sums, *other_pieces = cgutils.unpack_tuple(builder, args[0])
        for piece in other_pieces:
            partial_sums = builder.fadd(_fold(builder, partial_sums, piece.type.count), piece)
        return builder.extract_element(_fold(builder, partial_sums, 1), INT32(0))

    return types.float32(vector), generate


def _lanewise(
    vector_type: VectorType, emit: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]
) -> Intrinsic:
    """Defines an operation on two vectors, given a function that emits it for two pieces."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
    ) -> ir.Value:
        left_pieces, right_pieces = (cgutils.unpack_tuple(builder, vector) for vector in args)
        pieces = [emit(builder, left, right) for left, right in zip(left_pieces, right_pieces, strict=True)]
        return cgutils.make_anonymous_struct(builder, pieces)

    return vector_type(vector_type, vector_type), generate


@intrinsic
def where_positive(_: object, condition: VectorType, values: VectorType) -> Intrinsic:
    """Returns `values`, with zero in each lane where `condition` is zero or less.

    `where_positive(v, v)` is a ReLU. NaN counts as positive, so that a diverged model is noticed.
    """

    def emit(builder: ir.IRBuilder, condition_piece: ir.Value, value_piece: ir.Value) -> ir.Value:
        zeros = value_piece.type(None)
        return builder.select(builder.fcmp_ordered("<=", condition_piece, zeros), zeros, value_piece)

    return _lanewise(condition, emit)


def _overload_operator(python_operator: Callable[..., object], instruction: str) -> None:
    """Makes a Python operator on two vectors compile to an LLVM instruction."""

    def emit(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
        # "contract" lets LLVM merge a product and a sum into one fused multiply-add instruction.
        return getattr(builder, instruction)(left, right, flags=("contract",))

    @intrinsic
    def apply(_: object, left: VectorType, right: VectorType) -> Intrinsic:
        return _lanewise(left, emit)

    @overload(python_operator)
    def choose_implementation(left: object, right: object) -> Callable[..., object] | None:
        def implementation(left: object, right: object) -> object:
            return apply(left, right)

        return implementation if isinstance(left, VectorType) else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.mul, "fmul")
