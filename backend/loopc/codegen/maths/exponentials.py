"""`exp`, and the functions that are made from it: `sinh`, `cosh`, `tanh` and `erf`."""

import math
from decimal import Decimal
from fractions import Fraction

from loopc.codegen.maths.constants import LN2, PI, as_decimal, fitted, parts, series
from loopc.codegen.maths.numbers import (
    Number,
    at_most,
    binary,
    clamp,
    flipped,
    multiply_add,
    nearest,
    polynomial,
    select,
    sign_bit,
)
from loopc.ir.ops import Op

#: The most that is left once whole powers of two are taken out: a little over ln 2 / 2.
REDUCED = 0.3467
#: (exp(r) - 1 - r) / r**2
EXP_TAIL = series(lambda n: Fraction(1, math.factorial(n + 2)))
_ERF_SUM = series(lambda n: Fraction((-1) ** n, math.factorial(n) * (2 * n + 1)))


def ln2_parts(x: Number) -> tuple[float, ...]:
    """The first one's product with an exponent is exact."""
    return parts(LN2, *x.choose((15, 24), (41, 53)))


def power_of_two(exponent: Number, model: Number) -> Number:
    """For an integer whose low bits hold the exponent of a normal number."""
    return (exponent + model.format.bias << model.format.mantissa_bits).as_float


def _reduced(x: Number, below: Number | None = None) -> tuple[Number, Number]:
    """(p, k) such that exp(x + below) is (1 + p) * 2**k."""
    (whole, k), (high, low) = nearest(x, math.log2(math.e)), ln2_parts(x)
    r = multiply_add(whole, -high, x)
    r = multiply_add(whole, -low, r) if below is None else r + multiply_add(whole, -low, below)
    tail = polynomial(r, fitted(EXP_TAIL, -REDUCED, REDUCED, x.choose(6, 11)))
    return multiply_add(r * r, tail, r), k


def _scaled(x: Number, k: Number) -> Number:
    """It takes two factors to reach denormals and infinity."""
    half = k >> 1
    return x * power_of_two(half, x) * power_of_two(k - half, x)


def exp(x: Number, below: Number | None = None) -> Number:
    """`below` is added to x, and is less than its last bit."""
    p, k = _reduced(clamp(x, *x.choose((-104, 89), (-746, 710))), below)
    return _scaled(p + 1, k)


def _less_one(p: Number, k: Number) -> Number:
    scale = power_of_two(k, p)
    return multiply_add(p, scale, scale - 1)


def _beyond_one(x: Number) -> float:
    """Past this, exp(-x) is lost beside exp(x)."""
    return x.choose(10, 20)


def _of_size(x: Number) -> tuple[Number, Number]:
    return _reduced(at_most(abs(x), x.choose(90, 711)))


def sinh(x: Number) -> Number:
    p, k = _of_size(x)
    grown = _less_one(p, k)
    near = (grown + grown / (grown + 1)) * 0.5
    return flipped(select(abs(x) < _beyond_one(x), near, _scaled(p + 1, k - 1)), sign_bit(x))


def cosh(x: Number) -> Number:
    p, k = _of_size(x)
    half = _scaled(p + 1, k - 1)
    return binary(Op.MAX, 1, half + 0.25 / half)


def tanh(x: Number) -> Number:
    size = at_most(abs(x), _beyond_one(x))
    grown = _less_one(*_reduced(size + size))
    return flipped(grown / (grown + 2), sign_bit(x))


def _erf_tail(square: Decimal) -> Decimal:
    """erf(x) / x - 1"""
    return _ERF_SUM(square) * 2 / as_decimal(PI).sqrt() - 1


def _scaled_erfc(inverse: Decimal) -> Decimal:
    """erfc(x) * exp(x**2), for x = 1 / (inverse + 1/2)."""
    x = 1 / (inverse + Decimal("0.5"))
    term = total = x
    for n in range(1, 200):
        term *= 2 * x * x / (2 * n + 1)
        total += term
    return (x * x).exp() - total * 2 / as_decimal(PI).sqrt()


def erf(x: Number) -> Number:
    square, last = x * x, x.choose(4, 6)  # where it rounds to 1
    near = multiply_add(x, polynomial(square, fitted(_erf_tail, 0, 1, x.choose(7, 12))), x)
    size = clamp(abs(x), 1, last)
    scaled = polynomial(1 / size - 0.5, fitted(_scaled_erfc, 1 / last - 0.5, 0.5, x.choose(8, 23)))
    p, k = _reduced(-(size * size))
    far = multiply_add((p + 1) * power_of_two(k, x), -scaled, 1)
    return select(square < 1, near, flipped(far, sign_bit(x)))
