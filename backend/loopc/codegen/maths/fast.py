"""The `fast_` functions for float32: short polynomials, and no care for denormals or huge angles.

`ir.float_ranges` allows for their errors.
"""

import math
from decimal import Decimal

from loopc.codegen.maths.constants import LN2, fitted
from loopc.codegen.maths.exponentials import EXP_TAIL, REDUCED, power_of_two
from loopc.codegen.maths.logarithms import split_normal, with_ends
from loopc.codegen.maths.numbers import Number, clamp, flipped, multiply_add, nearest, polynomial
from loopc.codegen.maths.trigonometry import COS_TAIL, SIN_TAIL

_QUARTER_SQUARED = 2.47


def exp(x: Number) -> Number:
    x = clamp(x, -88, 89)  # where the power of two is 0, and infinite
    whole, k = nearest(x, math.log2(math.e))
    r = multiply_add(whole, -float(LN2), x)
    return polynomial(r, [1, 1, *fitted(EXP_TAIL, -REDUCED, REDUCED, 4)]) * power_of_two(k, x)


def _log_ratio(f: Decimal) -> Decimal:
    return (1 + f).ln() / f


def log(x: Number) -> Number:
    m, k = split_normal(x)
    ratio = polynomial(m - 1, fitted(_log_ratio, -0.293, 0.415, 7))
    return with_ends(x, multiply_add(m - 1, ratio, k * float(LN2)))


def _half_turns(x: Number) -> tuple[Number, Number]:
    """What is left of an angle, and the sign that the half turns give."""
    whole, count = nearest(x, 1 / math.pi)
    return multiply_add(whole, -math.pi, x), count << 31


def sin(x: Number) -> Number:
    r, sign = _half_turns(x)
    tail = polynomial(r * r, fitted(SIN_TAIL, 0, _QUARTER_SQUARED, 4))
    return flipped(clamp(multiply_add(r * (r * r), tail, r), -1, 1), sign)


def cos(x: Number) -> Number:
    r, sign = _half_turns(x)
    size = polynomial(r * r, [1, *fitted(COS_TAIL, 0, _QUARTER_SQUARED, 4)])
    return flipped(clamp(size, -1, 1), sign)
