"""What kernels are written with: decorators, and vector loads, stores and arithmetic.

A `base` is an array, indexed flat, or a plain address. Nothing checks a bound.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core.caching import FunctionCache

from unskew.pixels.vectors import (
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    INTS,
    LANES,
    Builder,
    Floats,
    Ints,
    Value,
    broadcast,
    call,
    pointer,
    primitive,
    read,
    recast,
    shuffle,
    write,
)

Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_LINE = 64
INT = 4  # bytes, for arithmetic on the addresses of int32

# Kernels allocate nothing, so they can do without reference counts, which cost an atomic for each call.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_NARROW, _WIDE = ir.VectorType(I8, LANES), ir.VectorType(I32, 2 * LANES)


# Numba checks only a kernel's own file for changes, so the name that it is cached under carries the shared code's sum.
_SHARED_CODE = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A file that a power cut or a full disk has damaged is compiled again."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # the kernel works without a cache
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the code on disk if a folder is writable."""
    function.__qualname__ += f"_{_SHARED_CODE:08x}"
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """A part of a kernel, which Python cannot call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@primitive(types.int64)
def address(builder: Builder, array: Value) -> Value:
    return builder.ptrtoint(array, I64)


@primitive(types.int32)
def item(builder: Builder, base: Value, index: Value) -> Value:
    """One int32, without Numba's test for a negative index."""
    return read(builder, base, index, I32, I32)


@primitive(types.void)
def copy_item(builder: Builder, target: Value, array: Value, index: Value) -> None:
    """Write an element of an array of any type to the address `target`."""
    write(builder, target, I64(0), builder.load(builder.gep(array, [index])))


@primitive(Ints)
def load(builder: Builder, base: Value, index: Value) -> Value:
    return read(builder, base, index, INTS, I32)


@primitive(types.void)
def store(builder: Builder, base: Value, index: Value, vector: Value) -> None:
    write(builder, base, index, vector, I32)


@primitive(Ints)
def load_bytes(builder: Builder, base: Value, index: Value) -> Value:
    return builder.zext(read(builder, base, index, _NARROW), INTS)


@primitive(types.void)
def store_bytes(builder: Builder, base: Value, index: Value, vector: Value) -> None:
    write(builder, base, index, builder.trunc(vector, _NARROW))


@primitive(types.void)
def prefetch(builder: Builder, base: Value, index: Value) -> None:
    """A hint to bring a byte into the cache. It reads nothing and never faults."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer(builder, base, index, I8), I32(0), I32(3), I32(1))


@primitive(Ints)
def spread(builder: Builder, number: Value) -> Value:
    return broadcast(builder, number)


@primitive(Ints)
def maximum(builder: Builder, left: Value, right: Value) -> Value:
    return call(builder, f"llvm.smax.v{LANES}i32", INTS, left, right)


@primitive(Ints)
def clip_to_byte(builder: Builder, vector: Value) -> Value:
    positive = maximum(builder, vector, INTS(None))
    return call(builder, f"llvm.smin.v{LANES}i32", INTS, positive, INTS([255] * LANES))


@primitive(types.boolean)
def any_above(builder: Builder, vector: Value, limit: Value) -> Value:
    above = builder.bitcast(builder.icmp_signed(">", vector, broadcast(builder, limit)), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", above, above.type(0))


@primitive(Ints)
def dot_pairs(builder: Builder, left: Value, right: Value) -> Value:
    """Each lane holds two int16. Multiply them in turn and add the products: one instruction on x86."""
    products = builder.mul(*(builder.sext(recast(builder, side, I16), _WIDE) for side in (left, right)))
    return builder.add(*(shuffle(builder, products, products, range(i, 2 * LANES, 2)) for i in range(2)))


@primitive(Floats)
def to_floats(builder: Builder, vector: Value) -> Value:
    return builder.sitofp(vector, FLOATS)


@primitive(Floats)
def multiply_add(builder: Builder, vector: Value, factor: Value, addend: Value) -> Value:
    """Rounded once where the processor can fuse the two, and twice elsewhere."""
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, vector, broadcast(builder, factor), addend)


@primitive(types.int64)
def lowest_bit(builder: Builder, number: Value) -> Value:
    """The position of the lowest bit that is set."""
    return builder.cttz(number, ir.IntType(1)(1))
