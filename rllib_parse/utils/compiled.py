"""What all compiled code shares: the disk cache, records, growing arrays and a hash table.

The disk cache of compiled code, and the bar that shows while it is filled.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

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


class _ForgivingCache(caching.FunctionCache):
    """A damaged file, or a full disk, costs only another compile."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def cached(dispatcher: Any) -> Any:
    """Numba does not notice when a function that is called from another file changes, so the cache's
    folder is named after the function's file and all that it imports."""
    if numba.config.DISABLE_JIT:
        return dispatcher
    usual, digest = numba.config.CACHE_DIR, code_digest(dispatcher.py_func.__code__.co_filename)
    numba.config.CACHE_DIR = str(cache_folder() / "compiled" / digest)
    try:
        with suppress(RuntimeError):  # No folder can be written.
            dispatcher._cache = _ForgivingCache(dispatcher.py_func)
    finally:
        numba.config.CACHE_DIR = usual
    return dispatcher


class _Announcer(event.Listener):
    """One bar for a function of ours and all that it calls."""

    def __init__(self) -> None:
        self._depth, self._bar = 0, ExitStack()

    def on_start(self, compiling: Any) -> None:
        self._depth += 1
        if self._depth == 1 and isinstance(compiling.data["dispatcher"]._cache, _ForgivingCache):
            self._bar.enter_context(waiting("Compiling. Later commands find this in the cache"))

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self._bar.close()


event.register("numba:compile", _Announcer())


FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

INT = types.int64
VECTOR = types.int32[::1]
MATRIX = types.int32[:, ::1]
HASH_TABLE = types.int64[:, ::1]
KEY, VALUE = range(2)  # The columns of a hash table.
NONE = -1
MIXER = 0x2545F4914F6CDD1D
REORDER_SUMS = {"reassoc", "contract"}  # The `fastmath` flags that let sums use vector instructions.
MAX_POSITION = 4095  # What `span_key` has room for.


def jit(function: Any = None, **flags: Any) -> Any:
    """Compiles a function with Numba, and caches it on disk. Use it as `@jit` or `@jit(**flags)`.

    `flags` are those of `numba.njit`. Give `boundscheck=True` to code that indexes by values from a caller,
    so that a bad index raises an error and harms no memory.
    """
    if function is None:
        return partial(jit, **flags)
    return cached(numba.njit(error_model="numpy", **{"_nrt": True} | flags)(function))


def jit_no_alloc(function: Any = None, **flags: Any) -> Any:
    """Compiles, as `jit` does, a hot loop that creates and returns no array.

    Numba then skips reference counting, which can cost more than the work itself. An array that is read from
    a record is therefore freed when that field is replaced, and must be read again afterwards.
    """
    return jit(function, _nrt=False, **flags)


def jit_inline(function: FunctionT) -> FunctionT:
    """Compiles a function's body as part of each caller, with that caller's flags."""
    return numba.njit(inline="always")(function)


class Record(Protocol):
    """In annotations, a compiled record. The call of `record` that defines it lists its fields."""

    def __getattr__(self, field: str) -> Any: ...

    def __setattr__(self, field: str, value: object) -> None: ...


class Handle(structref.StructRefProxy):
    """How Python holds a compiled record. Only compiled functions can see inside."""


def record(type_class: type, **fields: Any) -> Any:
    """The Numba type of a mutable record. `type_class` gives it a name that the cache can import."""
    structref.register(type_class)
    structref.define_boxing(type_class, Handle)
    for name, field_type in fields.items():
        _lend_field(type_class, name, field_type)
    return type_class(list(fields.items()))


def _lend_field(type_class: type, name: str, field_type: Any) -> None:
    """Lets `jit_no_alloc` code read the field, and set it if it is a number, which Numba refuses."""

    def opened(context: Any, builder: Any, record_type: Any, value: Any) -> Any:
        handle = cgutils.create_struct_proxy(record_type)(context, builder, value=value)
        address = NRTContext(context, True).meminfo_data(builder, handle.meminfo)
        payload = record_type.get_data_type()
        pointer = builder.bitcast(address, context.get_value_type(payload).as_pointer())
        return cgutils.create_struct_proxy(payload)(context, builder, ref=pointer)

    @lower_getattr(type_class, name)
    def read(context: Any, builder: Any, record_type: Any, value: Any) -> Any:
        found = getattr(opened(context, builder, record_type, value), name)
        return imputils.impl_ret_borrowed(context, builder, field_type, found)

    if isinstance(field_type, types.Number | types.Boolean):

        @lower_setattr(type_class, name)
        def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            number = context.cast(builder, arguments[1], signature.args[1], field_type)
            setattr(opened(context, builder, signature.args[0], arguments[0]), name, number)


@jit
def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """A copy of `array` with room for at least `rows` rows."""
    larger = np.empty((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    copy_rows(array, 0, len(array), larger, 0)
    return larger


@intrinsic
def copy_rows(_: Any, source: Any, first: Any, count: Any, target: Any, at: Any) -> Any:
    """Moves `count` rows with one memmove, which is several times faster than Numba's slice assignment."""
    if not (source == target and source.layout == "C"):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row_address(array: Any, row: Any) -> tuple[Any, Any]:
            fields = context.make_array(source)(context, builder, array)
            row_bytes = builder.extract_value(fields.strides, 0)
            return cgutils.pointer_add(builder, fields.data, builder.mul(row, row_bytes)), row_bytes

        origin, row_bytes = row_address(*arguments[:2])
        destination, _ = row_address(*arguments[3:])
        cgutils.raw_memmove(builder, destination, origin, arguments[2], row_bytes)
        return context.get_dummy_value()

    return types.void(source, INT, INT, target, INT), generate


@jit_no_alloc(forceinline=True)
def span_key(label: int, start: int, end: int) -> int:
    return (label * (MAX_POSITION + 1) + start) * (MAX_POSITION + 1) + end


@jit_no_alloc(forceinline=True)
def mixed(digest: int, value: int) -> int:
    """A 64-bit hash of a sequence, one value further on."""
    digest = (digest + value + 1) * MIXER
    return digest ^ ((digest >> 32) & 0xFFFFFFFF)


@jit
def new_table(entries: int) -> np.ndarray:
    """An open-addressed table of (key, value) rows, at most half full with `entries` keys."""
    size = 16
    while size < 2 * entries:
        size *= 2
    return np.full((size, 2), NONE, np.int64)


@jit_no_alloc(forceinline=True)
def place_of(table: np.ndarray, key: int) -> int:
    """The row that holds `key`, or the empty row where it belongs."""
    last = len(table) - 1
    place = (key * MIXER >> 32) & last
    while table[place, KEY] != key and table[place, KEY] != NONE:
        place = (place + 1) & last
    return place


@jit_no_alloc(forceinline=True)
def look_up(table: np.ndarray, key: int) -> int:
    return table[place_of(table, key), VALUE]


@jit_no_alloc(forceinline=True)
def put(table: np.ndarray, key: int, value: int) -> None:
    place = place_of(table, key)
    table[place, KEY], table[place, VALUE] = key, value


@jit
def grown_table(table: np.ndarray) -> np.ndarray:
    larger = new_table(len(table))
    for place in range(len(table)):
        if table[place, KEY] != NONE:
            put(larger, table[place, KEY], table[place, VALUE])
    return larger


# The columns of a sparse matrix's int32 entries. The last holds the bits of a float32.
TARGET, SOURCE, WEIGHT = range(3)
