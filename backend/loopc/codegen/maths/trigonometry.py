"""`sin`, `cos` and `tan`, and their inverses."""

import math
from fractions import Fraction

from loopc.codegen.maths.angles import Reduction, far_in_float64, of_angle
from loopc.codegen.maths.constants import PI, fitted, parts, series
from loopc.codegen.maths.numbers import (
    Number,
    flipped,
    multiply_add,
    polynomial,
    select,
    sign_bit,
)

#: Each is what follows the first terms, as a series in the argument's square.
SIN_TAIL = series(lambda n: Fraction((-1) ** (n + 1), math.factorial(2 * n + 3)))
COS_TAIL = series(lambda n: Fraction((-1) ** (n + 1), math.factorial(2 * n + 2)))
_FURTHER_COS_TAIL = series(lambda n: Fraction((-1) ** n, math.factorial(2 * n + 4)))
_ATAN_TAIL = series(lambda n: Fraction((-1) ** (n + 1), 2 * n + 3))
_ASIN_TAIL = series(lambda n: Fraction(math.comb(2 * n + 2, n + 1), 4 ** (n + 1) * (2 * n + 3)))
_EIGHTH_SQUARED = 0.64  # with room, as the count of quarter turns may be rounded the other way
_TAN_OF_A_SIXTEENTH = math.sqrt(2) - 1


def _sine_and_cosine(r: Number) -> tuple[Number, Number]:
    square, count = r * r, r.choose(3, 6)
    odd = polynomial(square, fitted(SIN_TAIL, 0, _EIGHTH_SQUARED, count + 1))
    even = polynomial(square, [1, -0.5, *fitted(_FURTHER_COS_TAIL, 0, _EIGHTH_SQUARED, count)])
    return multiply_add(r * square, odd, r), even


def _sine(r: Number, quarters: Number) -> Number:
    size = select((quarters & 1).equals(0), *_sine_and_cosine(r))
    return flipped(size, (quarters & 2) << r.e.type.bits - 2)


def _tangent(r: Number, quarters: Number) -> Number:
    (sine, cosine), even = _sine_and_cosine(r), (quarters & 1).equals(0)
    return select(even, sine, -cosine) / select(even, cosine, sine)


def sin(x: Number, far: Reduction = far_in_float64) -> Number:
    return flipped(of_angle(abs(x), _sine, far), sign_bit(x))


def cos(x: Number, far: Reduction = far_in_float64) -> Number:
    return of_angle(abs(x), lambda r, quarters: _sine(r, quarters + 1), far)


def tan(x: Number, far: Reduction = far_in_float64) -> Number:
    return flipped(of_angle(abs(x), _tangent, far), sign_bit(x))


def _plus_eighths(count: Number, large: Number, small: Number) -> Number:
    """Up to four eighths of a turn, plus a sum whose first term may cancel much of them."""
    high, low = parts(PI / 4, *count.choose((21, 24), (50, 53)))
    return multiply_add(count, high, large) + multiply_add(count, low, small)


def _arc(y: Number, x: Number) -> tuple[Number, Number, Number]:
    """For sides that are not negative, the operands of `_plus_eighths`."""
    level, steep = y < x * _TAN_OF_A_SIXTEENTH, x < y * _TAN_OF_A_SIXTEENTH
    t = select(level, y, select(steep, -x, y - x)) / select(level, x, select(steep, y, y + x))
    tail = polynomial(t * t, fitted(_ATAN_TAIL, 0, 0.1716, y.choose(5, 11)))
    return select(level, 0, select(steep, 2, y.like(1))), t, t * (t * t) * tail


def atan(x: Number) -> Number:
    return flipped(_plus_eighths(*_arc(abs(x), x.like(1))), sign_bit(x))


def atan2(y: Number, x: Number) -> Number:
    """The sides are scaled so that their sum is finite, and their comparisons exact enough."""
    total, same, reach = abs(y) + abs(x), abs(y).equals(abs(x)), 2.0 ** (y.format.bias - 30)
    scale = select(total > reach, 0.25, select(total < 1 / reach, 2.0**60, y.like(1)))
    up = select(same, select(y.equals(0), 0, y.like(1)), abs(y) * scale)
    count, large, small = _arc(up, select(same, 1, abs(x) * scale))
    behind = sign_bit(x)
    count = select(behind.equals(0), count, 4 - count)
    angle = _plus_eighths(count, flipped(large, behind), flipped(small, behind))
    return flipped(angle, sign_bit(y))


def _arcsine(x: Number) -> tuple[Number, Number]:
    """The two terms of asin|x| up to a half, and beyond that of asin(sqrt((1 - |x|) / 2))."""
    square = select(abs(x) > 0.5, multiply_add(abs(x), -0.5, 0.5), x * x)
    root = select(abs(x) > 0.5, square.call("sqrt"), abs(x))
    return root, root * square * polynomial(square, fitted(_ASIN_TAIL, 0, 0.25, x.choose(6, 13)))


def asin(x: Number) -> Number:
    large, small = _arcsine(x)
    far = _plus_eighths(x.like(2), large * -2, small * -2)
    return flipped(select(abs(x) > 0.5, far, large + small), sign_bit(x))


def acos(x: Number) -> Number:
    (large, small), is_far = _arcsine(x), abs(x) > 0.5
    count = select(is_far, select(x < 0, 4, x.like(0)), 2)
    factor = flipped(select(is_far, 2, x.like(-1)), sign_bit(x))
    return _plus_eighths(count, large * factor, small * factor)
