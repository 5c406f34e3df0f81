"""`log`, and the functions that are made from it: `pow`, `asinh`, `acosh` and `atanh`."""

import math
from collections.abc import Callable
from fractions import Fraction

from loopc.codegen.maths.constants import LN2, fitted, parts, series
from loopc.codegen.maths.exponentials import EXP_TAIL, REDUCED, exp, ln2_parts, power_of_two
from loopc.codegen.maths.numbers import (
    Number,
    clamp,
    flipped,
    multiply_add,
    nearest,
    polynomial,
    select,
    sign_bit,
    two_product,
    two_sum,
)
from loopc.ir import build
from loopc.ir.expr import Expr
from loopc.ir.types import F32, F64

#: The most that s**2 is, for s = (m - 1) / (m + 1) and m from sqrt(1/2) to sqrt(2).
_SQUARE = 0.02944
#: log(m) = 2 s + s**3 * _TAIL(s**2), and the same with one more term taken out.
_TAIL = series(lambda n: Fraction(2, 2 * n + 3))
_FURTHER_TAIL = series(lambda n: Fraction(2, 2 * n + 5))


def split_normal(x: Number) -> tuple[Number, Number]:
    """(m, k) such that a normal x is m * 2**k, with m between sqrt(1/2) and sqrt(2)."""
    form, start, one = x.format, x.like(math.sqrt(0.5)).bits, x.like(1).bits
    moved = x.bits + (one - start)
    biased = (moved >> form.mantissa_bits) + x.like(form.rounder).bits
    m = (moved & (1 << form.mantissa_bits) - 1) + start
    return m.as_float, biased.as_float - (form.rounder + form.bias)


def _split(x: Number) -> tuple[Number, Number]:
    denormal, shift = x < 2.0 ** (1 - x.format.bias), x.format.mantissa_bits + 1
    m, k = split_normal(select(denormal, x * 2.0**shift, x))
    return m, select(denormal, k - shift, k)


def _logarithm(m: Number, k: Number, below: Number | None = None) -> Number:
    """Of m * 2**k, plus `below`. The exact m - 1 is most of log(m), so little error is left."""
    f, (high, low) = m - 1, ln2_parts(m)
    s, half_square = f / (m + 1), f * f * 0.5
    tail = polynomial(s * s, fitted(_TAIL, 0, _SQUARE, m.choose(3, 7)))
    small = k * low if below is None else multiply_add(k, low, below)
    small = multiply_add(s, multiply_add(s * s, tail, half_square), small)
    return multiply_add(k, high, f - (half_square - small))


def with_ends(x: Number, result: Number) -> Number:
    """The logarithm of x, given what it is where x is positive and finite."""
    outside = select(x.equals(0), -math.inf, x.like(math.nan))
    return select(x > 0, select(x < math.inf, result, x), outside)


def log(x: Number) -> Number:
    return with_ends(x, _logarithm(*_split(x)))


def _log1p(t: Number, doubles: Expr | None = None) -> Number:
    """log(1 + t) for a t that is not negative, or log(2 + 2 t) where `doubles` holds."""
    rounded = t + 1
    m, k = split_normal(rounded)
    k = k if doubles is None else select(doubles, k + 1, k)
    return select(t < math.inf, _logarithm(m, k, (t - (rounded - 1)) / rounded), t)


def _is_large(x: Number) -> Expr:
    """Whether 1 is lost beside it."""
    return x > 2.0 ** (x.format.mantissa_bits + 2)


def asinh(x: Number) -> Number:
    size = abs(x)
    near = size + x * x / (multiply_add(x, x, 1).call("sqrt") + 1)
    return flipped(_log1p(select(_is_large(size), size, near), _is_large(size)), sign_bit(x))


def acosh(x: Number) -> Number:
    t = x - 1
    near = t + multiply_add(t, t, t + t).call("sqrt")
    return select(x < 1, math.nan, _log1p(select(_is_large(x), x, near), _is_large(x)))


def atanh(x: Number) -> Number:
    size = abs(x)
    result = _log1p((size + size) / (1 - size)) * 0.5
    return select(size > 1, math.nan, flipped(result, sign_bit(x)))


def _single_power(x: Number, y: Number) -> Number:
    """float64 has the further digits that the product of y and the logarithm needs."""
    m, k = (part.cast(F64) for part in _split(x))
    s = (m - 1) / (m + 1)
    logarithm = multiply_add(
        k, float(LN2), s * polynomial(s * s, [2, *fitted(_TAIL, 0, _SQUARE, 4)])
    )
    power = clamp(logarithm * y.cast(F64), -110, 100)
    whole, exponent = nearest(power, math.log2(math.e))
    r = multiply_add(whole, -float(LN2), power)
    grown = polynomial(r, [1, 1, *fitted(EXP_TAIL, -REDUCED, REDUCED, 5)])
    return (grown * power_of_two(exponent, r)).cast(F32)


def plain_power(x: Number, y: Number) -> Number:
    """Its error, in last bits, is about the size of the result's logarithm."""
    return exp(y * _logarithm(*_split(x)))


def _double_power(x: Number, y: Number) -> Number:
    """The logarithm is a sum of two floats, as is each value here that has a `_low`."""
    (m, k), (ln2, ln2_low) = _split(x), ln2_parts(x)
    below, below_low = two_sum(m, m.like(1))
    s = (m - 1) / below
    back, back_low = two_product(s, below)
    s_low = (m - 1 - back - back_low - s * below_low) / below
    square, square_low = two_product(s, s)
    cube, cube_low = two_product(square, s)
    first, first_low = parts(Fraction(2, 3), 53, 53)
    rest = multiply_add(square, polynomial(square, fitted(_FURTHER_TAIL, 0, _SQUARE, 8)), first_low)
    factor, factor_low = two_sum(m.like(first), rest)
    tail, tail_low = two_product(cube, factor)
    tail_low += multiply_add(multiply_add(square_low, s, cube_low), factor, cube * factor_low)
    coarse, coarse_low = two_sum(k * ln2, s + s)
    total, total_low = two_sum(coarse, tail)
    small = multiply_add(k, ln2_low, (s_low + s_low) * polynomial(square, [1, 1, 1]))
    total, total_low = two_sum(total, small + (total_low + coarse_low + tail_low))
    power, power_low = two_product(total, y)
    return exp(power, select(abs(power) < 1000, multiply_add(total_low, y, power_low), 0))


def power(
    x: Number, y: Number, single: Callable[[Number, Number], Number] = _single_power
) -> Number:
    """As C's `pow`, in all its special cases."""
    size = abs(x)
    ordinary = build.all_of([size > 0, size < math.inf])
    extreme = select(y > 0, size, select(y < 0, 1 / size, y))
    result = select(ordinary, x.choose(single, _double_power)(size, y), extreme)
    result = select(size.equals(1), select(y.equals(y), 1, y), result)
    whole, even = (each.call("floor").equals(each) for each in (y, y * 0.5))
    no_root = select(build.all_of([x < 0, ordinary]), math.nan, result)
    result = select(whole, select(even, result, flipped(result, sign_bit(x))), no_root)
    return select(y.equals(0), 1, select(x.equals(1), 1, result))
