"""Each operation on Python numbers, with exactly the result that generated code gives."""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from ctypes import c_float
from fractions import Fraction
from typing import Any

import numpy as np

from loopc.ir.ops import BIT_MATHS, FAST_MATHS, Op
from loopc.ir.types import BOOL, F64, INDEX, LIMITS, Type


def fit(type_: Type, value: Any) -> Any:
    """Wrap an integer, or round a float, to a type. A 16-bit float is reached through float32."""
    if type_.is_float:
        if type_.bits == 16:
            with np.errstate(all="ignore"):
                return float(type_.dtype.type(c_float(value).value))
        return c_float(value).value if type_.bits == 32 else float(value)
    if type_ == INDEX:
        return int(value)
    low = LIMITS[type_][0]
    return (int(value) - low) % (1 << type_.bits) + low


def convert(source: Type, target: Type, value: Any) -> Any:
    if target == BOOL:
        return int(value != 0)
    if source.is_float and not target.is_float:
        low, high = LIMITS[target]
        return 0 if math.isnan(value) else int(min(max(value, low), high))
    if target.is_float and target != F64 and not source.is_float and abs(value) > 1 << 53:
        value = float(np.array(value, source.dtype).astype(np.float32))  # not by way of float64
    return fit(target, value)


def divide(a: int, b: int) -> int:
    return 0 if b == 0 else (a - a % abs(b)) // b


def fused(type_: Type, a: float, b: float, c: float) -> float:
    """a * b + c with one rounding."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if exact == 0:
        return a * b + c
    try:
        near = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if type_ == F64:
        return near
    # Rounding to odd first makes the second rounding, to float32, harmless.
    if near != exact and not struct.pack("<d", near)[0] & 1:
        near = math.nextafter(near, math.inf if exact > near else -math.inf)
    return c_float(near).value


def _shift_left(value: int, count: int) -> int:
    return value << min(count, 64) if count >= 0 else value >> min(-count, 64)


_PLAIN: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: divide,
    Op.MOD: lambda a, b: a % abs(b) if b else 0,
    Op.MIN: lambda a, b: a if a < b else b,
    Op.MAX: lambda a, b: a if a > b else b,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.SHL: _shift_left,
    Op.SHR: lambda a, b: _shift_left(a, -b),
    Op.SELECT: lambda c, a, b: a if c else b,
}

#: The maths functions that every machine rounds alike. The others are never folded, since the
#: answer would then depend on what a schedule inlines.
EXACT_MATHS: dict[str, Callable[[float], Any]] = {
    "abs": abs,
    "sqrt": lambda v: math.sqrt(v) if v >= 0 else math.nan,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "trunc": np.trunc,
}


def approximate(name: str, values: Sequence[float]) -> float:
    """A maths function in float64. Generated code may round it differently."""
    name = FAST_MATHS.get(name, name)
    if name == "erf":
        return math.erf(values[0])
    function = {"pow": "power"}.get(name) or (f"arc{name[1:]}" if name[0] == "a" else name)
    with np.errstate(all="ignore"):
        return float(getattr(np, function)(*map(np.float64, values)))


def compute(op: Op, type_: Type, operand: Type, values: Sequence[Any], name: Any = None) -> Any:
    """Apply an operation to constants. None means that it must be left to run time."""
    if op is Op.CAST:
        return convert(operand, type_, values[0])
    if op is Op.BITCAST:
        result = np.array(values[0], operand.dtype).view(type_.dtype).item()
        return result if result == result and values[0] == values[0] else None  # NaN has a payload
    if op is Op.FMA:
        return fused(type_, *values)
    if op is Op.MATH and name in BIT_MATHS:
        digits = f"{values[0] % (1 << type_.bits):0{type_.bits}b}"
        rest = digits.lstrip("0") if name == "count_leading_zeros" else digits.rstrip("0")
        return digits.count("1") if name == "popcount" else type_.bits - len(rest)
    if op is Op.MATH:
        exact = EXACT_MATHS.get(name)
        return None if exact is None else fit(type_, exact(values[0]))
    if type_.is_float and op in (Op.DIV, Op.MOD):
        a, b = (type_.dtype.type(value) for value in values)
        with np.errstate(all="ignore"):
            return float(a / b if op is Op.DIV else a - b * np.floor(a / b))
    plain = _PLAIN.get(op)
    return None if plain is None else fit(type_, plain(*values))


def floor_power(n: float) -> int:
    """The greatest power of two up to `n`, and at least 1."""
    return 1 << max(int(n), 1).bit_length() - 1


def round_up(n: float, step: int) -> int:
    return math.ceil(n / step) * step


def identity(op: Op, type_: Type) -> Any:
    """The value that +, *, min, max, &, | or ^ can combine with any other and not change it."""
    low, high = LIMITS[type_]
    return {Op.MUL: 1, Op.MIN: high, Op.MAX: low, Op.AND: -1}.get(op, 0)
