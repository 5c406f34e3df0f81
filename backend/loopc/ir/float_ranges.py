"""The values of a float operation, from those of its operands.

NaN is tracked apart from the numbers, since it becomes 0 as a coordinate: `sin(data)` is NaN or
within [-1, 1], so `int(8 * sin(data))` is within [-8, 8] whatever the data.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from loopc.ir.arithmetic import EXACT_MATHS, approximate, fit, fused
from loopc.ir.ops import FAST_MATHS, Op
from loopc.ir.types import F32, F64, Type

_INF, _PI = math.inf, math.pi


class Floats(NamedTuple):
    """The numbers from `lo` to `hi`, infinities included, and perhaps NaN."""

    lo: float
    hi: float
    nan: bool

    @property
    def size(self) -> "Floats":
        """Its zeros are positive, which matters to `pow`."""
        return Floats(max(0.0, self.lo, -self.hi), max(abs(self.lo), abs(self.hi)), self.nan)

    @property
    def is_finite(self) -> bool:
        return self.lo > -_INF and self.hi < _INF

    @property
    def has_zero(self) -> bool:
        return self.lo <= 0 <= self.hi


ANY = Floats(-_INF, _INF, True)
ONLY_NAN = Floats(0.0, 0.0, True)

_LINE = (-_INF, _INF)
#: The arguments for which a function of one operand is a number, if that is not all of them.
_DOMAINS = {
    **dict.fromkeys(("sqrt", "log"), (0.0, _INF)),
    **dict.fromkeys(("asin", "acos", "atanh"), (-1.0, 1.0)),
    "acosh": (1.0, _INF),
}
#: What no rounding takes a function outside.
_IMAGES = {
    **dict.fromkeys(("sin", "cos", "tanh", "erf"), (-1.0, 1.0)),
    **dict.fromkeys(("asin", "atan"), (-_PI / 2, _PI / 2)),
    "acos": (0.0, _PI),
    "atan2": (-_PI, _PI),
    "cosh": (1.0, _INF),
}
#: Past this, an angle is taken to be anywhere in its turn.
_LARGEST_ANGLE = 1e6
_TINY = 1e-37
_FAST_ERROR = 2.0**-13


def floats_of(op: Op, type_: Type, args: Sequence[Floats], value: Any, *, square: bool) -> Floats:
    """`square` says that the first two operands are one value."""
    a, b = args[0], args[-1]
    match op:
        case Op.MIN:  # a NaN in either gives b
            return Floats(min(a.lo, b.lo), b.hi if a.nan else min(a.hi, b.hi), b.nan)
        case Op.MAX:
            return Floats(b.lo if a.nan else max(a.lo, b.lo), max(a.hi, b.hi), b.nan)
        case Op.CAST:
            found = a
        case Op.ADD:
            found = _sum(a, b)
        case Op.SUB:
            found = _sum(a, Floats(-b.hi, -b.lo, b.nan))
        case Op.MUL:
            found = _product(a.size, a.size) if square else _product(a, b)
        case Op.FMA:
            p, q = (a.size, a.size) if square else args[:2]
            found = _fused(type_, p, q, b)
        case Op.DIV if not b.has_zero and (a.is_finite or b.is_finite):
            found = _corners(lambda p, q: p / q, a, b)
        case Op.MOD if type_.is_half:  # its rounding errors are as large as the divisor
            return ANY
        case Op.MOD if b.lo > 0 and b.is_finite and a.size.hi < 1e30 * min(b.lo, 1):
            error = (a.size.hi + b.hi) * 2.0 ** (-21 if type_ == F32 else -50) + _TINY
            found = Floats(-error, b.hi + error, a.nan or b.nan)
        case Op.MATH:
            found = _maths(value, type_, a, b)
        case _:
            return ANY
    return Floats(fit(type_, found.lo), fit(type_, found.hi), found.nan)


def _corners(function: Callable[[float, float], float], a: Floats, b: Floats) -> Floats:
    ends = [function(p, q) for p in (a.lo, a.hi) for q in (b.lo, b.hi)]
    return Floats(min(ends), max(ends), a.nan or b.nan)


def _sum(a: Floats, b: Floats) -> Floats:
    lo, hi = a.lo + b.lo, a.hi + b.hi
    cancels = math.isnan(a.lo + b.hi) or math.isnan(a.hi + b.lo)
    return ANY if math.isnan(lo) or math.isnan(hi) else Floats(lo, hi, a.nan or b.nan or cancels)


def _product(a: Floats, b: Floats) -> Floats:
    lo, hi, nan = _corners(lambda p, q: p * q if p and q else 0.0, a, b)
    return Floats(
        lo, hi, nan or (a.has_zero and not b.is_finite) or (b.has_zero and not a.is_finite)
    )


def _fused(type_: Type, a: Floats, b: Floats, c: Floats) -> Floats:
    if a.is_finite and b.is_finite:
        pairs = [(p, q) for p in (a.lo, a.hi) for q in (b.lo, b.hi)]
        pairs.sort(key=lambda pair: pair[0] * pair[1])
        lo, hi = fused(type_, *pairs[0], c.lo), fused(type_, *pairs[-1], c.hi)
        return Floats(lo, hi, a.nan or b.nan or c.nan)
    # A finite end of the product may have been rounded, so only its sign is kept.
    lo = 0.0 if a.lo >= 0 and b.lo >= 0 else -_INF
    return _sum(Floats(lo, _INF, _product(a, b).nan), c)


def _maths(name: str, type_: Type, a: Floats, b: Floats) -> Floats:
    if name == "abs":
        return a.size
    if name in FAST_MATHS:
        return _fast(FAST_MATHS[name], a)
    if name == "pow":
        return _power(type_, a, b)
    low, high = _DOMAINS.get(name, _LINE)
    if a.hi < low or a.lo > high:
        return ONLY_NAN
    a = Floats(max(a.lo, low), min(a.hi, high), a.nan or a.lo < low or a.hi > high)
    if name in EXACT_MATHS:
        return Floats(EXACT_MATHS[name](a.lo), EXACT_MATHS[name](a.hi), a.nan)
    if name == "atan2":  # it jumps from pi to -pi along the negative x axis
        found = _corners(math.atan2, a, b)
        found = found if b.lo > 0 or not a.has_zero else Floats(-_PI, _PI, found.nan)
    elif name in ("sin", "cos", "tan"):
        found = _periodic(name, a)
    else:
        ends = [approximate(name, [end]) for end in (a.size if name == "cosh" else a)[:2]]
        found = Floats(min(ends), max(ends), a.nan)
    return _with_error(name, type_, found)


def _fast(name: str, a: Floats) -> Floats:
    lo, hi, nan = _maths(name, F32, a, a)
    if name == "exp":  # it reaches 0 and infinity a little early
        lo, hi = min(lo * (1 - _FAST_ERROR), 2e38), hi * (1 + _FAST_ERROR)
        return Floats(lo if lo > 3e-38 else 0.0, hi if hi < 2e38 else _INF, nan)
    if name == "log":  # a denormal's is about that of the least normal number
        return Floats(
            min(lo, -89.0 if lo < -87 else lo) - _FAST_ERROR, max(hi, -87) + _FAST_ERROR, nan
        )
    error = _FAST_ERROR * (1 + a.size.hi)
    return Floats(max(lo - error, -1.0), min(hi + error, 1.0), nan or a.size.hi > 1e37)


def _periodic(name: str, a: Floats) -> Floats:
    nan = a.nan or not a.is_finite
    if a.size.hi > _LARGEST_ANGLE:
        return Floats(-_INF, _INF, nan)

    def meets(angle: float, period: float) -> bool:
        return math.ceil((a.lo - angle) / period - 1e-9) <= (a.hi - angle) / period + 1e-9

    ends = [approximate(name, [a.lo]), approximate(name, [a.hi])]
    if name == "tan":
        ends += _LINE * meets(_PI / 2, _PI)
    else:
        peak = _PI / 2 if name == "sin" else 0.0
        ends += [top for top, at in ((1.0, peak), (-1.0, peak + _PI)) if meets(at, 2 * _PI)]
    return Floats(min(ends), max(ends), nan)


def _power(type_: Type, base: Floats, exponent: Floats) -> Floats:
    lo, hi, nan = _corners(lambda p, q: approximate("pow", [p, q]), base.size, exponent)
    if nan:  # pow(NaN, 0) and pow(1, NaN) are 1
        lo, hi = min(lo, 1.0), max(hi, 1.0)
    lo, hi, nan = _with_error("pow", type_, Floats(lo, hi, nan or not exponent.is_finite))
    if base.lo > 0 or (base.lo == 0 and exponent.lo >= 0):
        return Floats(lo, hi, nan)
    known = exponent.lo == exponent.hi and exponent.is_finite
    may_be_odd, whole = not known or exponent.lo % 2 == 1, known and exponent.lo % 1 == 0
    return Floats(-hi if may_be_odd else lo, hi, nan or not whole)


def _with_error(name: str, type_: Type, exact: Floats) -> Floats:
    """Allow for the code's error, which is a few units in the last place and keeps the sign."""
    error = 2.0 ** (-40 if type_ == F64 else -18)
    largest = 1.7e308 if type_ == F64 else 3.4e38

    def raised(end: float) -> float:
        moved = max(end, -largest) * (1 + math.copysign(error, end)) + _TINY
        return min(moved, 0.0) if end < 0 or (end == 0 and name not in ("exp", "pow")) else moved

    lo, hi = (-raised(-exact.lo), raised(exact.hi))
    if name in ("exp", "pow"):  # neither is rounded past 0 or 1
        lo, hi = max(lo, float(exact.lo >= 1)), min(hi, 1.0) if exact.hi <= 1 else hi
    low, high = _IMAGES.get(name, _LINE)
    return Floats(max(lo, low), min(hi, high), exact.nan)
