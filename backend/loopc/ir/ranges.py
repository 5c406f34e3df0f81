"""The constant range of a node, from the ranges of its operands.

An integer result that may wrap has its type's whole range. A float may be NaN only if its
range is the whole line, and `floats` then bounds its other values.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Protocol

from loopc.ir.arithmetic import compute, convert, divide, fit
from loopc.ir.float_ranges import ANY, ONLY_NAN, Floats, floats_of
from loopc.ir.ops import BIT_MATHS, Op
from loopc.ir.types import BOOL, INDEX, LIMITS, Type

Range = tuple[Any, Any]
_LINE = (-math.inf, math.inf)
_UNBOUNDED_IF_AN_OPERAND_IS = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.FMA, Op.CAST})


class Ranged(Protocol):
    @property
    def type(self) -> Type: ...
    @property
    def lo(self) -> Any: ...
    @property
    def hi(self) -> Any: ...
    @property
    def floats(self) -> Floats | None: ...


class Known(NamedTuple):
    """A range without its node."""

    type: Type
    lo: Any
    hi: Any
    floats: Floats | None = None


def may_be_nan(a: Ranged) -> bool:
    return bool(a.lo == -math.inf and a.hi == math.inf)


def as_floats(a: Ranged) -> Floats:
    return a.floats or (ANY if may_be_nan(a) else Floats(a.lo, a.hi, False))


def from_floats(type_: Type, found: Floats) -> Known:
    return Known(type_, *_LINE, found) if found.nan else Known(type_, found.lo, found.hi)


def either(a: Ranged, b: Ranged) -> Known:
    if not a.type.is_float:
        return Known(a.type, min(a.lo, b.lo), max(a.hi, b.hi))
    p, q = as_floats(a), as_floats(b)
    return from_floats(a.type, Floats(min(p.lo, q.lo), max(p.hi, q.hi), p.nan or q.nan))


def within(limit: Ranged, known: Known) -> Known:
    """Cut a range to another that is known to hold. Two that do not meet give the nearest end."""
    if may_be_nan(limit) or (limit.lo <= known.lo and known.hi <= limit.hi):
        return known
    return Known(known.type, *(min(max(end, limit.lo), limit.hi) for end in known[1:3]))


def known_of(op: Op, type_: Type, args: Sequence[Ranged], value: Any) -> Known:
    if not type_.is_float:
        return Known(type_, *range_of(op, type_, args, value))
    if op is Op.CONST:
        return Known(type_, value, value) if value == value else from_floats(type_, ONLY_NAN)
    if op is Op.SYMBOL:
        return Known(type_, value.lo, value.hi)
    if op is Op.SELECT:
        return either(args[1], args[2])
    if op is Op.PACKET:
        return reduce(either, args[1:], either(args[0], args[0]))
    if not op.is_foldable or op is Op.BITCAST:
        return Known(type_, *_LINE)
    a = args[0]
    if not a.type.is_float:
        return Known(type_, convert(a.type, type_, a.lo), convert(a.type, type_, a.hi))
    operands = [as_floats(arg) for arg in args]
    square = len(args) > 1 and a is args[1]
    if op in _UNBOUNDED_IF_AN_OPERAND_IS and ANY in operands and not square:
        return Known(type_, *_LINE)
    return from_floats(type_, floats_of(op, type_, operands, value, square=square))


def range_of(op: Op, type_: Type, args: Sequence[Ranged], value: Any) -> Range:
    if op is Op.LINEAR:
        lo = hi = value[1]
        for atom, factor in zip(args, value[0], strict=True):
            lo += factor * (atom.lo if factor > 0 else atom.hi)
            hi += factor * (atom.hi if factor > 0 else atom.lo)
        return lo, hi
    if type_.is_float:
        return known_of(op, type_, args, value)[1:3]
    if op is Op.CONST:
        return value, value
    if op is Op.LOOP or op is Op.COORD or op is Op.SYMBOL:
        return value.lo, value.hi
    if op is Op.LANES:
        return min(value), max(value)
    if op is Op.SHUFFLE or op is Op.PACKET:
        return min(a.lo for a in args), max(a.hi for a in args)
    limits = LIMITS[type_]
    if not op.is_foldable or type_ == BOOL:
        return limits
    if op is Op.SELECT:
        return min(args[1].lo, args[2].lo), max(args[1].hi, args[2].hi)
    found = unwrapped_range(op, type_, args, value)
    if found and (type_ == INDEX or (limits[0] <= found[0] and found[1] <= limits[1])):
        return found
    return limits


def unwrapped_range(op: Op, type_: Type, args: Sequence[Ranged], value: Any) -> Range | None:
    """The range of an integer operation before its result is wrapped to its type."""
    a, b = args[0], args[-1]
    match op:
        case Op.ADD:
            return a.lo + b.lo, a.hi + b.hi
        case Op.SUB:
            return a.lo - b.hi, a.hi - b.lo
        case Op.MIN:
            return min(a.lo, b.lo), min(a.hi, b.hi)
        case Op.MAX:
            return max(a.lo, b.lo), max(a.hi, b.hi)
        case Op.MUL if a is b:
            return max(a.lo, -a.hi, 0) ** 2, max(-a.lo, a.hi) ** 2
        case Op.MUL:
            corners = a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi
            return min(corners), max(corners)
        case Op.CAST if a.type.is_float:
            lo, hi, nan = as_floats(a)
            ends = convert(a.type, type_, lo), convert(a.type, type_, hi), *[0] * nan
            return min(ends), max(ends)
        case Op.CAST:
            return a.lo, a.hi
        case Op.DIV:
            divisors = {b.lo, b.hi} | {d for d in (-1, 0, 1) if b.lo <= d <= b.hi}
            quotients = [divide(n, d) for n in (a.lo, a.hi) for d in divisors]
            return min(quotients), max(quotients)
        case Op.MOD:
            most = max(abs(b.lo), abs(b.hi), 1) - 1
            return 0, min(most, a.hi) if a.lo >= 0 else most
        case Op.AND if a.lo >= 0 or b.lo >= 0:
            return 0, min(side.hi for side in (a, b) if side.lo >= 0)
        case Op.OR | Op.XOR if a.lo >= 0 and b.lo >= 0:
            return 0, (1 << max(a.hi, b.hi).bit_length()) - 1
        case Op.NOT:
            top = -1 if type_.is_signed else LIMITS[type_][1]
            return top - a.hi, top - a.lo
        case Op.SHR if b.lo >= 0:
            shifted = [n >> min(count, 64) for n in (a.lo, a.hi) for count in (b.lo, b.hi)]
            return min(shifted), max(shifted)
        case Op.SHL if b.lo >= 0 and b.hi < 64:
            shifted = [n << count for n in (a.lo, a.hi) for count in (b.lo, b.hi)]
            return min(shifted), max(shifted)
        case Op.MATH if value in BIT_MATHS:
            return 0, type_.bits
    return None


def sharpened(op: Op, type_: Type, args: Sequence[Ranged], value: Any) -> Known:
    """As `known_of`, for searches over small ranges: it settles tests, remainders and wrapping.

    A node does not keep this range, since there only its type's whole range says that it may wrap.
    """
    a, b = args[0], args[-1]
    if op is Op.SELECT and a.lo == a.hi:
        chosen = args[1 if a.lo else 2]
        return Known(type_, chosen.lo, chosen.hi, chosen.floats)
    if op is Op.LINEAR or op is Op.SELECT or type_.is_float:
        return known_of(op, type_, args, value)
    if not a.type.is_float and a.lo == a.hi and b.lo == b.hi:
        point = compute(op, type_, a.type, [arg.lo for arg in args], value)
        if point is not None:
            return Known(type_, point, point)
    if type_ == BOOL:
        return Known(BOOL, *_truth(op, a, b))
    if op is Op.MOD and b.lo == b.hi > 0 and a.lo // b.lo == a.hi // b.lo:
        return Known(type_, a.lo % b.lo, a.hi % b.lo)
    if found := unwrapped_range(op, type_, args, value):
        lo, hi = fit(type_, found[0]), fit(type_, found[1])
        if hi - lo == found[1] - found[0]:
            return Known(type_, lo, hi)
    return Known(type_, *LIMITS[type_])


def _truth(op: Op, a: Ranged, b: Ranged) -> Range:
    """Whether a test must hold, and whether it may."""
    if may_be_nan(a) or may_be_nan(b):
        return 0, 1
    meet, same = a.lo <= b.hi and b.lo <= a.hi, a.lo == a.hi == b.lo == b.hi
    ends = {
        Op.LT: (a.hi < b.lo, a.lo < b.hi),
        Op.LE: (a.hi <= b.lo, a.lo <= b.hi),
        Op.EQ: (same, meet),
        Op.NE: (not meet, not same),
        Op.AND: (a.lo and b.lo, a.hi and b.hi),
        Op.OR: (a.lo or b.lo, a.hi or b.hi),
    }
    must, may = ends.get(op, (0, 1))
    return int(must), int(may)
