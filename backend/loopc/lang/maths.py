"""Functions of real numbers. An integer or bfloat16 operand becomes a float32, as in Halide."""

import math
from collections.abc import Callable
from typing import Any

from loopc.ir.errors import HalideError
from loopc.ir.ops import FAST_MATHS, Op
from loopc.ir.types import BF16, BOOL, F32, F64, LIMITS
from loopc.ir.types import Type as Scalar
from loopc.lang.expr import (
    Expr,
    as_expr,
    binary,
    cast,
    constant,
    make,
    make_select,
    match_types,
    power,
    widen_numpy_floats,
)


def _real(value: Any, name: str = "") -> Expr:
    e = as_expr(value)
    return e if e.scalar.code == "float" or (e.scalar, name) == (BF16, "round") else cast(F32, e)


def _function(name: str) -> Callable[[Any], Expr]:
    ordinary = FAST_MATHS.get(name, name)

    def apply(value: Any) -> Expr:
        e = _real(value, name)
        return make(Op.MATH, e.scalar, (e,), name if e.scalar == F32 else ordinary)

    apply.__name__ = apply.__qualname__ = name
    return apply


sqrt, exp, log, erf = map(_function, ("sqrt", "exp", "log", "erf"))
floor, ceil, round, trunc = map(_function, ("floor", "ceil", "round", "trunc"))
sin, cos, tan, asin, acos, atan = map(_function, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh = map(_function, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_function, ("asinh", "acosh", "atanh"))
fast_exp, fast_log, fast_sin, fast_cos = map(_function, FAST_MATHS)
pow = power


def fast_pow(base: Any, exponent: Any) -> Expr:
    """`pow` for a base that is not negative."""
    x, y = as_expr(base), as_expr(exponent)
    if y.op is Op.CONST and y.scalar.is_signed:
        return power(x, y)
    x, y = cast(F32, x), cast(F32, y)
    return make_select(x == 0, constant(F32, 0), fast_exp(fast_log(x) * y))


def fast_inverse(value: Any) -> Expr:
    e = _real(value)
    return binary(Op.DIV, constant(e.scalar, 1), e)


def fast_inverse_sqrt(value: Any) -> Expr:
    return fast_inverse(sqrt(value))


def atan2(y: Any, x: Any) -> Expr:
    first, second = widen_numpy_floats(_real(y), as_expr(x))
    return make(Op.MATH, first.scalar, (first, cast(first.scalar, second)), "atan2")


def hypot(x: Any, y: Any) -> Expr:
    a, b = widen_numpy_floats(as_expr(x), as_expr(y))
    return sqrt(a * a + b * b)


def fract(value: Any) -> Expr:
    """What `trunc` drops, with the sign of the value."""
    e = _real(value)
    return binary(Op.SUB, e, trunc(e))


def unsigned(type_: Scalar) -> Scalar:
    return Scalar("uint", type_.bits) if type_.is_signed else type_


def abs(value: Any) -> Expr:
    """The magnitude. That of a signed integer is unsigned."""
    e = as_expr(value)
    if e.scalar.is_float:
        return make(Op.MATH, e.scalar, (e,), "abs")
    return cast(unsigned(e.scalar), binary(Op.MAX, e, -e)) if e.scalar.is_signed else e


def absd(a: Any, b: Any) -> Expr:
    """The distance between two values, with no overflow. That of integers is unsigned."""
    a, b = match_types(as_expr(a), as_expr(b))
    if a.scalar.is_float:
        return abs(a - b)
    return cast(unsigned(a.scalar), binary(Op.MAX, a, b) - binary(Op.MIN, a, b))


def _float_only(value: Any, name: str) -> Expr:
    e = as_expr(value)
    if not e.scalar.is_float:
        raise HalideError(f"{name} takes a float, not {e.scalar}.")
    return e


def is_nan(value: Any) -> Expr:
    e = _float_only(value, "is_nan")
    return binary(Op.NE, e, e)


def is_inf(value: Any) -> Expr:
    e = _float_only(value, "is_inf")
    return binary(Op.EQ, abs(e), constant(e.scalar, math.inf))


def is_finite(value: Any) -> Expr:
    e = _float_only(value, "is_finite")
    return binary(Op.LT, abs(e), constant(e.scalar, math.inf))


def lerp(zero: Any, one: Any, weight: Any) -> Expr:
    """Go from `zero` to `one` as `weight` goes from 0 to 1, or to its unsigned type's maximum."""
    (a, b), w = widen_numpy_floats(as_expr(zero), as_expr(one)), as_expr(weight)
    if w.scalar == F64 and a.f64_form is not None and b.f64_form is not None:
        a, b = a.f64_form, b.f64_form
    if a.op is Op.CONST and a.scalar.is_signed:
        a = cast(b.scalar, a)
    elif b.op is Op.CONST and b.scalar.is_signed:
        b = cast(a.scalar, b)
    type_ = a.scalar
    if type_ != b.scalar:
        raise HalideError(f"lerp: the ends are {type_} and {b.scalar}. Cast them to one type.")
    if w.scalar.is_signed:
        raise HalideError(f"lerp: the weight is {w.scalar}. Make it a float or unsigned.")
    if type_.is_float:
        if not w.scalar.is_float:
            wide = F64 if w.scalar.bits >= 32 else F32
            w = cast(wide, w) / constant(wide, LIMITS[w.scalar][1])
        w = cast(type_, w)
        return binary(Op.ADD, a * (1 - w), b * w)
    if type_ == BOOL:
        half = 0.5 if w.scalar.is_float else LIMITS[w.scalar][1] // 2
        return make_select(w > constant(w.scalar, half), b, a)
    if type_.bits == 64:
        raise HalideError("lerp takes integers of at most 32 bits. Cast the ends to float64.")
    if w.op is Op.CONST and w.scalar.is_float and not 0 <= w.value <= 1:
        raise HalideError(f"lerp of integers needs a weight from 0 to 1, not {w.value}.")
    return _integer_lerp(a, b, _integer_weight(unsigned(type_), w))


def _integer_weight(type_: Scalar, w: Expr) -> Expr:
    """Rescale a weight so that the maximum of `type_` stands for 1."""
    full = LIMITS[type_][1]
    if w.scalar.is_float:
        w = cast(F64, w) if type_.bits == 32 else w
        return cast(type_, constant(w.scalar, full) * w)
    if w.scalar.bits >= type_.bits:
        return cast(type_, w / constant(w.scalar, LIMITS[w.scalar][1] // full))
    return binary(Op.MUL, cast(type_, w), constant(type_, full // LIMITS[w.scalar][1]))


def _integer_lerp(a: Expr, b: Expr, w: Expr) -> Expr:
    # Signed ends are moved up into the unsigned range, and the result is moved back.
    type_, bits = w.scalar, w.scalar.bits
    wide, bias = Scalar("uint", 2 * bits), constant(type_, LIMITS[a.scalar][0])
    low, high = (cast(wide, cast(type_, e) - bias if e.scalar.is_signed else e) for e in (a, b))
    total = low * cast(wide, ~w) + high * cast(wide, w) + constant(wide, 1 << bits - 1)
    mixed = cast(type_, (total + (total >> bits)) >> bits)  # a rounded division by the maximum
    return cast(a.scalar, mixed + bias) if a.scalar.is_signed else mixed
