"""Constants and polynomials, worked out in high precision so that every machine gets the same."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal, localcontext
from fractions import Fraction

_BITS = 1400  # enough of 2/pi for the largest float64
DIGITS = 60


def _inverse_tangent(n: int, sign: int) -> Fraction:
    """`atan(1/n)` for a sign of -1, and `atanh(1/n)` for +1."""
    total, power, k = 0, (1 << _BITS) // n, 0
    while power:
        total += sign**k * (power // (2 * k + 1))
        power, k = power // (n * n), k + 1
    return Fraction(total, 1 << _BITS)


PI = 16 * _inverse_tangent(5, -1) - 4 * _inverse_tangent(239, -1)
LN2 = 2 * _inverse_tangent(3, 1)


@functools.cache
def parts(value: Fraction, *bits: int) -> tuple[float, ...]:
    """Floats of so many bits each, whose sum is nearly the value. Short ones multiply exactly."""
    found = []
    for count in bits:
        unit = Fraction(2) ** (math.frexp(value)[1] - count)
        found.append(float(round(value / unit) * unit))
        value -= Fraction(found[-1])
    return tuple(found)


def as_decimal(value: Fraction) -> Decimal:
    return Decimal(value.numerator) / value.denominator


def series(term: Callable[[int], Fraction]) -> Callable[[Decimal], Decimal]:
    """A power series, for arguments at which each term is at most a third of the one before."""

    @functools.cache
    def coefficients() -> list[Decimal]:
        return [as_decimal(term(n)) for n in reversed(range(45))]

    return lambda x: functools.reduce(lambda total, each: total * x + each, coefficients())


@functools.cache
def fitted(function: Callable[[Decimal], Decimal], lo: float, hi: float, n: int) -> list[float]:
    """The `n` coefficients of the polynomial through Chebyshev's nodes, lowest power first.

    Its greatest error on the interval is close to the least that is possible.
    """
    with localcontext(prec=DIGITS):
        turns = (round(math.cos(math.pi * (i + 0.5) / n), 6) for i in range(n))
        nodes = [Decimal((lo + hi + (hi - lo) * turn) / 2) for turn in turns]
        newton = list(map(function, nodes))
        for order in range(1, n):
            for i in reversed(range(order, n)):
                newton[i] = (newton[i] - newton[i - 1]) / (nodes[i] - nodes[i - order])
        powers: list[Decimal] = []
        for node, first in zip(nodes[::-1], newton[::-1], strict=True):
            pairs = zip([first, *powers], [*powers, Decimal(0)], strict=True)
            powers = [a - node * b for a, b in pairs]
        return list(map(float, powers))
