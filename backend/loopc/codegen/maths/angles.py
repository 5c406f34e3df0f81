"""Take whole quarter turns out of an angle, leaving at most an eighth of a turn.

A small angle has them subtracted, in parts (Cody and Waite). A large one is multiplied by just the
digits of 2/pi that bear on the product's last two whole bits and its fraction (Payne and Hanek).
"""

import math
from collections.abc import Callable

from loopc.codegen.maths.constants import PI, parts
from loopc.codegen.maths.numbers import (
    Number,
    binary,
    halves,
    multiply_add,
    nearest,
    rarely,
    select,
    two_sum,
)
from loopc.ir.ops import Op
from loopc.ir.types import F32, F64, I32

#: From what is left of an angle, and an integer whose low bits count its quarter turns.
OfReduced = Callable[[Number, Number], Number]
#: From a large angle, those two.
Reduction = Callable[[Number], tuple[Number, Number]]

_DIGIT_BITS = 24  # so that a digit's product with half of a float64 is exact


def of_angle(x: Number, function: OfReduced, far: Reduction) -> Number:
    """`x` is not negative."""
    bits: tuple[int, ...]
    if x.fma:
        largest, bits = x.choose((2.0**17, (24, 24, 24)), (2.0**30, (53, 53, 53)))
    else:
        largest, bits = x.choose((2.0**10, (14, 14, 14, 24)), (2.0**20, (33, 33, 33, 53)))
    (whole, quarters), r = nearest(x, 2 / math.pi), x
    for part in parts(PI / 2, *bits):
        r = multiply_add(whole, -part, r)
    near = function(r, quarters)
    return near if x.e.hi <= largest else rarely(x > largest, function(*far(x)), near)


def _digits(x: Number, count: int) -> tuple[Number, list[Number]]:
    """The first `count` digits that matter, in float64, and x scaled to make up for the others."""
    wide, last = x.cast(F64), x.format.bias - x.format.mantissa_bits - 2
    most = last // _DIGIT_BITS
    powers = (1 << _DIGIT_BITS * (n + 1) for n in range(most + count))
    digits = [wide.like(int(2 / PI * power) % (1 << _DIGIT_BITS)) for power in powers]
    for step in (1 << n for n in reversed(range(most.bit_length()))):
        skips = binary(Op.LE, 2.0 ** (_DIGIT_BITS * step + x.format.mantissa_bits + 2), wide).e
        wide = select(skips, wide * 2.0 ** (-_DIGIT_BITS * step), wide)
        pairs = zip(digits[: count + step - 1], digits[step:] + digits[-step:], strict=False)
        digits = [select(skips, later, first) for first, later in pairs]
    return wide, digits


def far_in_float64(x: Number) -> tuple[Number, Number]:
    scaled, digits = _digits(x, x.choose(5, 9))
    limbs = x.choose([scaled], list(halves(scaled)))
    fraction = error = quarters = scaled.like(0)
    for n, digit in enumerate(digits, 1):
        for limb in limbs:
            term = limb * (digit * 2.0 ** (-_DIGIT_BITS * n))
            may_be_whole = _DIGIT_BITS * (n - 2) < x.format.mantissa_bits + 4
            if may_be_whole:
                term -= (term * 0.25).call("round") * 4
                quarters, term = quarters + term.call("round"), term - term.call("round")
            fraction, lost = two_sum(fraction, term)
            error += lost
            if may_be_whole:
                whole = fraction.call("round")
                quarters, fraction = quarters + whole, fraction - whole
    if x.e.type == F32:
        return (fraction * (math.pi / 2)).cast(F32), nearest(quarters.cast(F32), 1)[1]
    high, low = parts(PI / 2, 53, 53)
    r = multiply_add(fraction, high, multiply_add(error, high, fraction * low))
    return r, nearest(quarters, 1)[1]


def far_in_integers(x: Number) -> tuple[Number, Number]:
    """For a float32, to about 1e-7 radians. A uint32 counts a turn, so whole turns wrap away.

    x is m * 2**k, and `high` and `low` are the digits of 1 / (2 pi) from place k on.
    """
    m = (x.bits & (1 << 23) - 1) + (1 << 23)
    place = (x.bits >> 23) - (127 + 23 - 32)  # k + 32, since the first word here is 0
    words = [m.like(int(2 ** (32 * n) / (2 * PI)) % 2**32) for n in range(7)]

    def word(after: int) -> Number:
        found = words[after]
        for n in range(1, 5):
            found = select((place >> 5).equals(n), words[after + n], found)
        return found

    skipped = place & 31
    high, low = (
        binary(Op.SHL, word(n), skipped) ^ binary(Op.SHR, word(n + 1) >> 1, 31 - skipped)
        for n in (0, 1)
    )
    turns = m * high + ((m >> 12) * (low >> 12) >> 8) + ((m & 4095) * (low >> 12) >> 20)
    quarters = turns + (1 << 29) >> 30
    odd = binary(Op.OR, turns - (quarters << 30), 1)  # no float is at a pole of the tangent
    rest = odd.cast(I32).cast(F32) * (2 * math.pi / 2**32)
    return select(x.bits < 255 << 23, rest, math.nan), quarters
