"""Machine instructions that Numba does not offer: eight-wide vectors, prefetch, fused multiply-add.

They are written in LLVM's portable terms, which it maps to AVX2, AVX-512 or NEON. An index counts
elements from an array's first one, and nothing checks it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from steepest.kernels import extended, tracing

WIDTH = 8
ROOM = 512
"""The most rows in a stretch."""
_DOUBLE, _INT = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


def _repeat(builder: Any, value: Any) -> Any:
    return tracing.repeated(builder, value, WIDTH)


@intrinsic
def splat(typer: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return vector(types.float64), lambda context, builder, signature, args: _repeat(builder, args[0])


@intrinsic
def peek(typer: Any, array: Any, index: Any) -> Any:
    """One element as float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args), align=1)
        return context.cast(builder, value, array.dtype, types.float64)

    return types.float64(array, types.intp), emit


@intrinsic
def poke(typer: Any, array: Any, index: Any, value: Any) -> Any:
    """Write one float64 element."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args))

    return types.void(array, types.intp, types.float64), emit


@intrinsic
def load(typer: Any, array: Any, index: Any) -> Any:
    """Eight float64 elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), _VECTOR.as_pointer())
        return builder.load(address, align=8)

    return vector(array, types.intp), emit


@intrinsic
def load_up_to(typer: Any, array: Any, index: Any, count: Any) -> Any:
    """At most `count` float32 or float64 elements, then zeros. Memory past them is not touched."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        address = builder.bitcast(_address(context, builder, signature, args), stored.as_pointer())
        lanes = ir.VectorType(_INT, WIDTH)([_INT(lane) for lane in range(WIDTH)])
        mask = builder.icmp_signed("<", lanes, _repeat(builder, builder.trunc(args[2], _INT)))
        name = f"llvm.masked.load.v{WIDTH}f{array.dtype.bitwidth}.p0"
        values = _call(builder, name, stored, address, _INT(1), mask, stored(None))
        return values if stored == _VECTOR else builder.fpext(values, _VECTOR)

    return vector(array, types.intp, types.intp), emit


@intrinsic
def store(typer: Any, array: Any, index: Any, values: Any) -> Any:
    """Write eight float64 elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), _VECTOR.as_pointer())
        builder.store(args[2], address, align=8)

    return types.void(array, types.intp, vector), emit


@intrinsic
def prefetch(typer: Any, array: Any, index: Any) -> Any:
    """Start fetching an element's cache line. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.intp), emit


@intrinsic
def scratch(typer: Any) -> Any:
    """Room on the stack for a number per row of a stretch, and a vector more. It is not cleared."""
    kind = types.Array(types.float64, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = cgutils.alloca_once(builder, _DOUBLE, ROOM + WIDTH)
        room.align = 64
        array, size = context.make_array(kind)(context, builder), context.get_constant(types.intp, 8)
        shape = [context.get_constant(types.intp, ROOM + WIDTH)]
        context.populate_array(array, data=room, shape=shape, strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(), emit


@intrinsic
def next_vector(typer: Any, index: Any) -> Any:
    """index + 8, hidden from LLVM, which would unroll the loop: that halves the speed on short rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        moved = builder.add(args[0], args[0].type(WIDTH))
        return builder.asm(ir.FunctionType(moved.type, [moved.type]), "", "=r,0", [moved], False)

    return types.intp(types.intp), emit


def _across_lanes(join: Callable[[Any, Any], Any]) -> Any:
    """An instruction that joins a vector's lanes pairwise, by one of NumPy's functions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = args[0]
        for half in (4, 2, 1):
            partners = ir.VectorType(_INT, WIDTH)([_INT(lane ^ half) for lane in range(WIDTH)])
            others = builder.shuffle_vector(lanes, lanes, partners)
            lanes = join(tracing.Lanes(builder, lanes), tracing.Lanes(builder, others)).value
        return builder.extract_element(lanes, _INT(0))

    return intrinsic(lambda typer, values: (types.float64(vector), emit))


def _in_each_lane(function: Callable[[Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return function(tracing.Lanes(builder, args[0])).value

    return intrinsic(lambda typer, values: (vector(vector), emit))


total, largest = _across_lanes(np.add), _across_lanes(np.maximum)
log1p = _in_each_lane(np.log1p)
exp = _in_each_lane(lambda x: np.where(x < -600, 0, np.exp(np.maximum(x, -600))))
"""It gives 0 well before the subnormal numbers, which are slow."""


@intrinsic
def fma(typer: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c. For numbers it is rounded once on every machine; for vectors, where that is fast."""
    name = f"llvm.fmuladd.v{WIDTH}f64" if a == vector else "llvm.fma.f64"
    return a(a, a, a), lambda context, builder, signature, args: _call(builder, name, args[0].type, *args)


@intrinsic
def larger(typer: Any, a: Any, b: Any) -> Any:
    """The larger value in each lane."""
    return vector(vector, vector), lambda context, builder, signature, args: builder.select(
        builder.fcmp_ordered(">", *args), *args
    )


@intrinsic
def where_live(typer: Any, weights: Any, values: Any) -> Any:
    """The values, but 0 where the weight is: a row that is absent may hold any number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = _VECTOR(None)
        return builder.select(builder.fcmp_ordered("==", args[0], zero), zero, args[1])

    return vector(vector, vector), emit


@intrinsic
def apply_formula(typer: Any, address: Any, y: Any, eta: Any, parameter: Any, damping: Any) -> Any:
    """Call what `tracing` compiled for numbers, or for vectors."""
    results = types.UniTuple(eta, 3)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = cgutils.alloca_once(builder, args[2].type, 3)
        slots = [builder.gep(first, [_INT(at)]) for at in range(3)]
        builder.store(args[1], slots[0])
        builder.store(args[2], slots[1])
        callee = builder.inttoptr(args[0], tracing.SIGNATURE.as_pointer())
        builder.call(callee, [builder.bitcast(first, _DOUBLE.as_pointer()), *args[3:]])
        return context.make_tuple(builder, results, [builder.load(slot) for slot in slots])

    return results(types.intp, eta, eta, types.float64, types.float64), emit


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def lanewise(typer: Any, a: Any, b: Any) -> Any:
        return vector(a, b), lambda context, builder, signature, args: getattr(builder, instruction)(*args)

    @overload(symbol, jit_options={"forceinline": True})
    def choose(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: lanewise(a, b)) if a == b == vector else None


for _symbol, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define(_symbol, _instruction)


@overload(extended.product_error, jit_options={"forceinline": True})
def _product_error(a, b, product):  # type: ignore[no-untyped-def]
    return lambda a, b, product: fma(a, b, -product)
