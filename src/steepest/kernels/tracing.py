"""Machine code for a formula that is written for NumPy arrays.

The formula is run once on stand-ins that emit an LLVM instruction for each operation. That takes
milliseconds, and kernels call the result by its address, so they are compiled once for all losses.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numpy.lib.mixins import NDArrayOperatorsMixin

Formula = Callable[[Any, Any, Any, Any], Sequence[Any]]
"""From a target, a linear predictor and two constants to three values."""

_DOUBLE, _LONG, _INT = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
SIGNATURE = ir.FunctionType(ir.VoidType(), [_DOUBLE.as_pointer(), _DOUBLE, _DOUBLE])
"""The pointer is to three values of all lanes. The first two hold the inputs, and all receive the results."""

_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negative": "fneg"}
_INSTRUCTIONS |= {"bitwise_and": "and_", "bitwise_or": "or_", "invert": "not_", "where": "select"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=="}
_INTRINSICS = {"absolute": "fabs", "copysign": "copysign", "sqrt": "sqrt", "fma": "fmuladd"}

_ROUNDER = 1.5 * 2.0**52
"""Adding it rounds to a whole number, which the sum then holds in its lowest bits."""
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
_LN2_LOW = -4.2009150726810846e-11
"""ln 2 in two parts, the first so short that its product with an exponent is exact."""

_engines: list[Any] = []
"""They own the code, whose addresses are in use for as long as the process runs."""


class Lanes(NDArrayOperatorsMixin):
    """One float64 or truth value, or a vector of them, in the code that is being built."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.count = getattr(value.type, "count", 1)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> Any:
        return self.apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return self.apply(function.__name__, *inputs)

    def __bool__(self) -> bool:
        raise TypeError("A loss's formula cannot branch on its rows: use np.where.")

    def apply(self, name: str, *inputs: Any) -> Lanes:
        builder, values = self.builder, list(map(self.lift, inputs))
        if name in _INSTRUCTIONS:
            return Lanes(builder, getattr(builder, _INSTRUCTIONS[name])(*values))
        if name in _COMPARISONS:
            return Lanes(builder, builder.fcmp_ordered(_COMPARISONS[name], *values))
        if name in _INTRINSICS or (name in ("exp", "log") and self.count == 1):
            suffix, kind = f"v{self.count}f64" if self.count > 1 else "f64", values[0].type
            symbol = f"llvm.{_INTRINSICS.get(name, name)}.{suffix}"
            signature = ir.FunctionType(kind, [kind] * len(values))
            callee = builder.module.globals.get(symbol) or ir.Function(builder.module, signature, symbol)
            return Lanes(builder, builder.call(callee, values))
        if name not in _COMPOSED:
            raise TypeError(f"A loss's formula cannot use {name}, which has no compiled form.")
        return _COMPOSED[name](*(Lanes(builder, value) for value in values))

    def lift(self, value: Any, kind: Any = _DOUBLE) -> Any:
        if isinstance(value, Lanes):
            return value.value
        constant = kind(float(value) if kind is _DOUBLE else value)
        return constant if self.count == 1 else self.of(kind)([constant] * self.count)

    def of(self, kind: Any) -> Any:
        return kind if self.count == 1 else ir.VectorType(kind, self.count)


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """By Horner's rule, from the constant term up."""
    first: Any = coefficients[-1]
    return reduce(lambda total, own: x.apply("fma", total, x, own), coefficients[-2::-1], first)


def _power_of_two(whole: Lanes) -> Lanes:
    builder = whole.builder
    bits = builder.bitcast((whole + (_ROUNDER + 1023)).value, whole.of(_LONG))
    return Lanes(builder, builder.bitcast(builder.shl(bits, whole.lift(52, _LONG)), whole.of(_DOUBLE)))


def _exp(x: Any) -> Lanes:
    """2ⁿ·eʳ with |r| ≤ ln 2 / 2. 2ⁿ comes as two factors, which overflow and underflow rightly."""
    x = np.minimum(np.maximum(x, -746.0), 710.0)
    n = (x * math.log2(math.e) + _ROUNDER) - _ROUNDER
    half = (0.5 * n + _ROUNDER) - _ROUNDER
    series = _polynomial((x - n * _LN2_HIGH) - n * _LN2_LOW, [1 / math.factorial(k) for k in range(14)])
    return series * _power_of_two(half) * _power_of_two(n - half)


def _log(x: Any) -> Any:
    """n·ln 2 + 2·atanh((m − 1) / (m + 1)), where x = 2ⁿ·m with m from √½ to √2."""
    builder, tiny, long = x.builder, x < 2.0**-1022, x.of(_LONG)
    bits, shift = builder.bitcast(x.lift(np.where(tiny, x * 2.0**54, x)), long), x.lift(52, _LONG)
    power = builder.ashr(builder.sub(bits, x.lift(int(np.sqrt(0.5).view(np.int64)), _LONG)), shift)
    m = Lanes(builder, builder.bitcast(builder.sub(bits, builder.shl(power, shift)), x.of(_DOUBLE)))
    n = Lanes(builder, builder.sitofp(builder.trunc(power, x.of(_INT)), x.of(_DOUBLE))) - np.where(
        tiny, 54, 0
    )
    s = (m - 1) / (m + 1)
    found = n * _LN2_HIGH + (n * _LN2_LOW + s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(11)]))
    return np.where((x > 0) & (x < np.inf), found, np.where(x == 0, -np.inf, np.where(x < 0, np.nan, x)))


def _log1p(x: Any) -> Any:
    """The plain logarithm, corrected for the rounding of its argument."""
    whole = 1 + x
    return np.log(whole) + np.where((whole > 0) & (whole < np.inf), (x - (whole - 1)) / whole, 0)


def erfcx(x: Any) -> Any:
    """For x ≥ 0. (1 + 2x)·erfcx(x) is smooth in (x − K)/(x + K) (Shepherd and Laframboise, 1981)."""
    from scipy import special

    def scaled(t: Any) -> Any:
        own = 3.75 * (1 + t) / (1 - t)
        return (1 + 2 * own) * special.erfcx(own)

    chebyshev = np.polynomial.chebyshev
    coefficients = chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 23)).tolist()
    return _polynomial(1 - 7.5 / (x + 3.75), coefficients) / (1 + 2 * x)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "erfcx": erfcx,
    "exp": _exp,
    "log": _log,
    "log1p": _log1p,
    "maximum": lambda a, b: np.where(a < b, b, a),
    "minimum": lambda a, b: np.where(a > b, b, a),
}


def compile_formula(formula: Formula, lanes: int) -> int:
    """The address of a function with `SIGNATURE` that applies the formula to this many rows at once."""
    module = ir.Module()
    function = ir.Function(module, SIGNATURE, "formula")
    builder = ir.IRBuilder(function.append_basic_block())
    kind = _DOUBLE if lanes == 1 else ir.VectorType(_DOUBLE, lanes)
    first = builder.bitcast(function.args[0], kind.as_pointer())
    slots = [builder.gep(first, [_INT(at)]) for at in range(3)]
    constants = [own if lanes == 1 else repeated(builder, own, lanes) for own in function.args[1:]]
    inputs = [Lanes(builder, own) for own in (*(builder.load(at, align=8) for at in slots[:2]), *constants)]
    for slot, result in zip(slots, formula(*inputs), strict=True):
        builder.store(inputs[0].lift(result), slot, align=8)
    builder.ret_void()

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    _engines.append(engine := binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine))
    engine.finalize_object()
    return engine.get_function_address("formula")


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with this value in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))
