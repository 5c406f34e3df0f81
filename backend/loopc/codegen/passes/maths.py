"""float32 `exp`, `log` and `pow` as plain arithmetic, so scalars and vectors agree exactly."""

import math
from collections.abc import Sequence

from loopc.ir import build
from loopc.ir.build import binary, select
from loopc.ir.expr import Expr, const
from loopc.ir.ops import Op
from loopc.ir.types import F32, I32

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_SQRT_HALF_BITS = 0x3F3504F3


def expanded(e: Expr, *, fma: bool) -> Expr:
    if e.type != F32 or e.value not in ("exp", "log", "pow"):
        return e
    maths = _Maths(fma)
    return maths.pow(*e.args) if e.value == "pow" else getattr(maths, e.value)(e.args[0])


def _f(value: float) -> Expr:
    return const(F32, value)


def _i(value: int) -> Expr:
    return const(I32, value)


def _call(name: str, x: Expr) -> Expr:
    return build.apply(Op.MATH, F32, (x,), name)


class _Maths:
    def __init__(self, fma: bool) -> None:
        self.fma = fma

    def mad(self, a: Expr, b: Expr, c: Expr) -> Expr:
        return (
            build.apply(Op.FMA, F32, (a, b, c))
            if self.fma
            else binary(Op.ADD, binary(Op.MUL, a, b), c)
        )

    def polynomial(self, x: Expr, coefficients: Sequence[float]) -> Expr:
        """Lowest power first."""
        result = _f(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = self.mad(result, x, _f(coefficient))
        return result

    def exp(self, x: Expr) -> Expr:
        """2**k * exp(r), with |r| <= ln 2 / 2, where Taylor's series is quick."""
        near = binary(Op.MAX, binary(Op.MIN, x, _f(89)), _f(-104))
        k = _call("round", binary(Op.MUL, near, _f(1 / math.log(2))))
        r = self.mad(k, _f(-_LN2_LOW), self.mad(k, _f(-_LN2_HIGH), near))
        result = self.polynomial(r, [1 / math.factorial(n) for n in range(8)])
        whole = build.cast(I32, k)
        half = binary(Op.SHR, whole, _i(1))  # two factors reach denormals and infinity
        for exponent in (half, binary(Op.SUB, whole, half)):
            bits = binary(Op.SHL, binary(Op.ADD, exponent, _i(127)), _i(23))
            result = binary(Op.MUL, result, build.apply(Op.BITCAST, F32, (bits,)))
        return select(binary(Op.EQ, x, x), result, x)

    def log(self, x: Expr) -> Expr:
        """k ln 2 + 2 atanh((m - 1) / (m + 1)), where x = 2**k * m and m is near 1."""
        tiny = binary(Op.LT, x, _f(2.0**-126))
        bits = build.apply(Op.BITCAST, I32, (select(tiny, binary(Op.MUL, x, _f(2.0**24)), x),))
        k = binary(Op.SHR, binary(Op.SUB, bits, _i(_SQRT_HALF_BITS)), _i(23))
        m = build.apply(Op.BITCAST, F32, (binary(Op.SUB, bits, binary(Op.SHL, k, _i(23))),))
        s = binary(Op.DIV, binary(Op.SUB, m, _f(1)), binary(Op.ADD, m, _f(1)))
        series = self.polynomial(binary(Op.MUL, s, s), [2 / n for n in (1, 3, 5, 7, 9)])
        scale = binary(Op.SUB, build.cast(F32, k), select(tiny, _f(24), _f(0)))
        result = self.mad(
            scale, _f(_LN2_HIGH), self.mad(s, series, binary(Op.MUL, scale, _f(_LN2_LOW)))
        )
        result = select(binary(Op.LT, x, _f(math.inf)), result, x)
        outside = select(binary(Op.EQ, x, _f(0)), _f(-math.inf), _f(math.nan))
        return select(binary(Op.LT, _f(0), x), result, outside)

    def pow(self, x: Expr, y: Expr) -> Expr:
        size = self.exp(binary(Op.MUL, y, self.log(_call("abs", x))))
        half = binary(Op.MUL, y, _f(0.5))
        even, whole = (binary(Op.EQ, _call("floor", v), v) for v in (half, y))
        negative = select(even, size, select(whole, binary(Op.MUL, size, _f(-1)), _f(math.nan)))
        trivial = binary(Op.OR, binary(Op.EQ, y, _f(0)), binary(Op.EQ, x, _f(1)))
        return select(trivial, _f(1), select(binary(Op.LT, x, _f(0)), negative, size))
