"""What all Numba code shares: the decorators and their disk cache, records, arrays and a hash table.

Every kernel imports this file, so a change to it, or to what it imports, recompiles them all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import caching, cgutils, event, imputils
from numba.core.runtime.context import NRTContext
from numba.experimental import structref
from numba.extending import intrinsic, lower_getattr, lower_setattr

from rllib_parse.utils.cache import code_digest
from rllib_parse.utils.files import cache_folder
from rllib_parse.utils.progress import waiting

if TYPE_CHECKING:
    from llvmlite.ir import IRBuilder, Value
    from numba.core.base import BaseContext
    from numba.core.compiler import CompileResult
    from numba.core.dispatcher import Dispatcher
    from numba.core.typing import Signature

FunctionT = TypeVar("FunctionT", bound=Callable[..., object])

# The Numba types of the fields of records.
INT = types.int64
VECTOR = types.int32[::1]
MATRIX = types.int32[:, ::1]
HASH_TABLE = types.int64[:, ::1]

NONE = -1  # A missing index, and the key and value of an empty row of a hash table.
KEY, VALUE = range(2)  # The columns of a hash table.
# The columns of a sparse matrix's int32 entries. The last holds the bits of a float32.
TARGET, SOURCE, WEIGHT = range(3)
HASH_MULTIPLIER = 0x2545F4914F6CDD1D
MAX_POSITION = 4095  # The largest position in a sentence that `span_key` has room for.
REORDER_SUMS = {"reassoc", "contract"}  # The `fastmath` flags that let sums use vector instructions.


def jit(function: Callable[..., object] | None = None, **flags: Any) -> Any:
    """Compiles a function with Numba, and caches it on disk. Use it as `@jit` or `@jit(**flags)`.

    `flags` are those of `numba.njit`. Give `boundscheck=True` to code that indexes by values from a caller,
    so that a bad index raises an error and harms no memory.
    """
    if function is None:
        return partial(jit, **flags)
    flags.setdefault("_nrt", True)  # Otherwise it would inherit the setting of a `jit_no_alloc` caller.
    return _with_disk_cache(numba.njit(error_model="numpy", **flags)(function))


def jit_no_alloc(function: Callable[..., object] | None = None, **flags: object) -> Any:
    """Compiles, as `jit` does, a hot loop that creates and returns no array.

    Numba then skips reference counting, which can cost more than the work itself. An array that is read from
    a record is therefore freed when that field is replaced, and must be read again afterwards.
    """
    return jit(function, _nrt=False, **flags)


def jit_inline(function: FunctionT) -> FunctionT:
    """Compiles a function's body as part of each caller, with that caller's flags."""
    return numba.njit(inline="always")(function)


class _FaultTolerantCache(caching.FunctionCache):
    """Numba's disk cache, changed so that a damaged file or a full disk costs only another compilation."""

    def load_overload(self, *arguments: object) -> CompileResult | None:
        try:
            return super().load_overload(*arguments)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: object) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def _with_disk_cache(dispatcher: Dispatcher) -> Dispatcher:
    """Gives a compiled function a cache folder that is named by a digest of its file and all that it imports.

    Numba's usual cache does not notice a change to a called function that lies in another file.
    """
    if numba.config.DISABLE_JIT:
        return dispatcher
    digest = code_digest(dispatcher.py_func.__code__.co_filename)
    previous_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder() / "compiled" / digest)
    try:
        with suppress(RuntimeError):  # No folder can be written.
            dispatcher._cache = _FaultTolerantCache(dispatcher.py_func)  # type: ignore[attr-defined]
    finally:
        numba.config.CACHE_DIR = previous_folder
    return dispatcher


class _CompilationBar(event.Listener):
    """Shows one progress bar while Numba compiles a function of this package and all that it calls."""

    def __init__(self) -> None:
        self._depth = 0
        self._bar = ExitStack()

    def on_start(self, compilation: event.Event) -> None:
        self._depth += 1
        if self._depth == 1 and isinstance(compilation.data["dispatcher"]._cache, _FaultTolerantCache):
            self._bar.enter_context(waiting("Compiling. Later commands find this in the cache"))

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        if not self._depth:
            self._bar.close()


event.register("numba:compile", _CompilationBar())


class Record(Protocol):
    """The annotation for a compiled record. The call of `record` that defines it lists its fields."""

    def __getattr__(self, field: str) -> Any: ...

    def __setattr__(self, field: str, value: object) -> None: ...


class Handle(structref.StructRefProxy):
    """The opaque Python object that holds a compiled record. Only compiled functions can read its fields."""


def record(type_class: type, **fields: types.Type) -> types.StructRef:
    """Returns the Numba type of a mutable record with these fields, which is passed by reference.

    `type_class` is a subclass of `StructRef` at the top of a module, so that the disk cache can import it.
    """
    structref.register(type_class)
    structref.define_boxing(type_class, Handle)
    for name, field_type in fields.items():
        _define_field_access(type_class, name, field_type)
    return type_class(list(fields.items()))


def _define_field_access(type_class: type, name: str, field_type: types.Type) -> None:
    """Lets `jit_no_alloc` code read a record's field, and set it if it is a number.

    Numba's accessors refuse to compile without reference counting.
    """

    def payload_of(
        context: BaseContext, builder: IRBuilder, record_type: types.StructRef, value: Value
    ) -> object:
        """Returns a proxy whose attributes load and store the record's fields."""
        handle = cgutils.create_struct_proxy(record_type)(context, builder, value=value)
        address = NRTContext(context, True).meminfo_data(builder, handle.meminfo)
        payload_type = record_type.get_data_type()
        pointer = builder.bitcast(address, context.get_value_type(payload_type).as_pointer())
        return cgutils.create_struct_proxy(payload_type)(context, builder, ref=pointer)

    @lower_getattr(type_class, name)
    def read(context: BaseContext, builder: IRBuilder, record_type: types.StructRef, value: Value) -> Value:
        field_value = getattr(payload_of(context, builder, record_type, value), name)
        return imputils.impl_ret_borrowed(context, builder, field_type, field_value)

    if isinstance(field_type, types.Number | types.Boolean):

        @lower_setattr(type_class, name)
        def write(
            context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]
        ) -> None:
            number = context.cast(builder, arguments[1], signature.args[1], field_type)
            setattr(payload_of(context, builder, signature.args[0], arguments[0]), name, number)


@jit
def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """Returns a copy of `array` with at least `rows` rows, and at least twice as many as it has.

    The new rows are not initialised.
    """
    larger = np.empty((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    copy_rows(array, 0, len(array), larger, 0)
    return larger


@intrinsic
def copy_rows(
    _typing_context: object,
    source: types.Array,
    source_start: types.Integer,
    count: types.Integer,
    target: types.Array,
    target_start: types.Integer,
) -> tuple[Signature, Callable[..., Value]] | None:
    """Copies `count` rows of `source` into `target`, in compiled code, with no bounds check.

    It is one memmove, which is several times faster than Numba's slice assignment. The arrays must be
    C-contiguous and of one type. Callers leave out the first argument, as for any Numba intrinsic.
    """
    if not (source == target and source.layout == "C"):
        return None

    def generate(
        context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]
    ) -> Value:
        def row_address(array: Value, row: Value) -> tuple[Value, Value]:
            fields = context.make_array(source)(context, builder, array)
            row_bytes = builder.extract_value(fields.strides, 0)
            return cgutils.pointer_add(builder, fields.data, builder.mul(row, row_bytes)), row_bytes

        source_array, source_row, row_count, target_array, target_row = arguments
        origin, row_bytes = row_address(source_array, source_row)
        destination, _ = row_address(target_array, target_row)
        cgutils.raw_memmove(builder, destination, origin, row_count, row_bytes)
        return context.get_dummy_value()

    return types.void(source, INT, INT, target, INT), generate


@jit_no_alloc(forceinline=True)
def span_key(label: int, start: int, end: int) -> int:
    """Packs a labelled span into one integer, for use as the key of a hash table."""
    return (label * (MAX_POSITION + 1) + start) * (MAX_POSITION + 1) + end


@jit_no_alloc(forceinline=True)
def hash_combine(digest: int, value: int) -> int:
    """Returns the 64-bit hash of a sequence, from the hash of its prefix and its last value."""
    digest = (digest + value + 1) * HASH_MULTIPLIER
    return digest ^ ((digest >> 32) & 0xFFFFFFFF)


@jit
def new_table(entries: int) -> np.ndarray:
    """Returns an empty open-addressed hash table, [rows, 2], that `entries` keys fill at most halfway."""
    size = 16
    while size < 2 * entries:
        size *= 2
    return np.full((size, 2), NONE, np.int64)


@jit_no_alloc(forceinline=True)
def find_row(table: np.ndarray, key: int) -> int:
    """Returns the row that holds `key`, or the empty row where it belongs. It probes linearly."""
    mask = len(table) - 1
    row = (key * HASH_MULTIPLIER >> 32) & mask
    while table[row, KEY] != key and table[row, KEY] != NONE:
        row = (row + 1) & mask
    return row


@jit_no_alloc(forceinline=True)
def look_up(table: np.ndarray, key: int) -> int:
    """Returns the value of `key`, or `NONE` if the table lacks it."""
    return table[find_row(table, key), VALUE]


@jit_no_alloc(forceinline=True)
def put(table: np.ndarray, key: int, value: int) -> None:
    """Sets the value of `key`. The table never grows by itself, so the caller must keep it from filling."""
    row = find_row(table, key)
    table[row, KEY] = key
    table[row, VALUE] = value


@jit
def grown_table(table: np.ndarray) -> np.ndarray:
    """Returns a hash table with the same entries and twice the rows."""
    larger = new_table(len(table))
    for row in range(len(table)):
        if table[row, KEY] != NONE:
            put(larger, table[row, KEY], table[row, VALUE])
    return larger
