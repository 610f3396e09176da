"""A run of floats as one Numba value, which LLVM keeps in whatever vector registers the machine has.

Numba vectorises plain loops too, but in blocks that are longer than a small model's rows. Here the run's
length is part of its type, so a kernel is compiled once for each length that it meets.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

MOST_LANES = 64
FLOAT, WORD = ir.FloatType(), ir.IntType(32)
TABLE = types.float32[:, ::1]
Lanes = tuple[None, ...]  # Only its length counts, which Numba knows when it compiles.


@cache
def lanes_for(width: int) -> Lanes:
    """The longest run that rows of this width are a whole number of."""
    return (None,) * max(count for count in range(1, MOST_LANES + 1) if width % count == 0)


@numba.njit
def empty_table(height: int, width: int) -> np.ndarray:
    """It begins at a cache line, so that no load or store of a row's lanes is split."""
    room = np.empty(height * width + 16, np.float32)
    first = -np.int64(room.ctypes.data) % 64 // 4
    return room[first : first + height * width].reshape(height, width)


class RunType(types.Type):
    """It is held as pieces whose lengths are powers of two, since LLVM makes slow code of any other."""

    def __init__(self, count: int) -> None:
        sizes = [16] * (count // 16) + [size for size in (8, 4, 2, 1) if count & size]
        self.pieces = ir.LiteralStructType([ir.VectorType(FLOAT, size) for size in sizes])
        super().__init__(f"Run({count})")


@register_model(RunType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RunType) -> None:
        super().__init__(manager, kind, kind.pieces)


def _joined(builder: Any, pieces: Iterable[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, list(pieces))


def _addresses(context: Any, builder: Any, kind: RunType, table: Any, row: Any, unit: Any) -> Iterator[Any]:
    fields = context.make_array(TABLE)(context, builder, table)
    address = builder.gep(
        fields.data, [builder.add(builder.mul(row, builder.extract_value(fields.shape, 1)), unit)]
    )
    for piece in kind.pieces:
        yield builder.bitcast(address, piece.as_pointer())
        address = builder.gep(address, [WORD(piece.count)])


def _picked(builder: Any, piece: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(piece, piece, ir.VectorType(WORD, len(lanes))(list(lanes)))


@intrinsic
def load(_: Any, table: Any, row: Any, unit: Any, lanes: Any) -> Any:
    """`table[row, unit : unit + len(lanes)]`. Nothing is checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature.return_type, *arguments[:3])
        return _joined(builder, (builder.load(address, align=4) for address in addresses))

    return RunType(len(lanes))(TABLE, types.int64, types.int64, lanes), generate


@intrinsic
def store(_: Any, table: Any, row: Any, unit: Any, run: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for place, address in enumerate(_addresses(context, builder, run, *arguments[:3])):
            builder.store(builder.extract_value(arguments[3], place), address, align=4)
        return context.get_dummy_value()

    return types.void(TABLE, types.int64, types.int64, run), generate


@intrinsic
def filled(_: Any, number: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = builder.insert_element(ir.VectorType(FLOAT, 1)(None), arguments[0], WORD(0))
        return _joined(
            builder, (_picked(builder, one, [0] * piece.count) for piece in signature.return_type.pieces)
        )

    return RunType(len(lanes))(types.float32, lanes), generate


@intrinsic
def total(_: Any, run: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def folded(piece: Any, count: int) -> Any:
            while (half := piece.type.count // 2) >= count:
                piece = builder.fadd(*(_picked(builder, piece, range(at, at + half)) for at in (0, half)))
            return piece

        summed, *others = cgutils.unpack_tuple(builder, arguments[0])
        for piece in others:
            summed = builder.fadd(folded(summed, piece.type.count), piece)
        return builder.extract_element(folded(summed, 1), WORD(0))

    return types.float32(run), generate


def _by_lane(build: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two runs, from its code for two pieces."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(*(cgutils.unpack_tuple(builder, run) for run in arguments), strict=True)
            return _joined(builder, (build(builder, *pair) for pair in pairs))

        return left(left, left), generate

    return apply


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    apply = _by_lane(lambda builder, *both: getattr(builder, instruction)(*both, flags=("contract",)))
    overload(operation)(
        lambda left, right: (lambda left, right: apply(left, right)) if isinstance(left, RunType) else None
    )


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
# The second run, but zero where the first is zero or less. NaN passes, so that divergence shows.
where_positive = _by_lane(
    lambda builder, test, run: builder.select(
        builder.fcmp_ordered("<=", test, run.type(None)), run.type(None), run
    )
)
