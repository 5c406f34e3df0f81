"""The constant range of a node, from the ranges of its operands.

An integer result that may wrap has its type's whole range. A float may be NaN only if its
range is the whole line.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from loopc.ir.arithmetic import EXACT_MATHS, convert, divide, fit, fused
from loopc.ir.ops import BIT_MATHS, Op
from loopc.ir.types import BOOL, INDEX, LIMITS, Type

Range = tuple[Any, Any]
_LINE = (-math.inf, math.inf)


class Ranged(Protocol):
    type: Type
    lo: Any
    hi: Any


def may_be_nan(a: Ranged) -> bool:
    return bool(a.lo == -math.inf and a.hi == math.inf)


def range_of(op: Op, type_: Type, args: Sequence[Ranged], value: Any) -> Range:
    if op is Op.LINEAR:
        lo = hi = value[1]
        for atom, factor in zip(args, value[0], strict=True):
            lo += factor * (atom.lo if factor > 0 else atom.hi)
            hi += factor * (atom.hi if factor > 0 else atom.lo)
        return lo, hi
    if op is Op.CONST:
        return (value, value) if value == value else _LINE
    if op is Op.LOOP or op is Op.COORD:
        return value.lo, value.hi
    limits = LIMITS[type_]
    if op < Op.FMA or type_ == BOOL:
        return limits
    if op is Op.SELECT:
        return min(args[1].lo, args[2].lo), max(args[1].hi, args[2].hi)
    if type_.code == "float":
        return _float_range(op, type_, args, value)
    found = _integer_range(op, type_, args, value)
    if found and (type_ == INDEX or (limits[0] <= found[0] and found[1] <= limits[1])):
        return found
    return limits


def _integer_range(op: Op, type_: Type, args: Sequence[Ranged], value: Any) -> Range | None:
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
        case Op.MUL:
            corners = a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi
            return min(corners), max(corners)
        case Op.CAST if a.type.is_float:
            return convert(a.type, type_, a.lo), convert(a.type, type_, a.hi)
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
        case Op.SHR if b.lo >= 0:
            shifted = [n >> min(count, 64) for n in (a.lo, a.hi) for count in (b.lo, b.hi)]
            return min(shifted), max(shifted)
        case Op.SHL if b.lo >= 0 and b.hi < 64:
            shifted = [n << count for n in (a.lo, a.hi) for count in (b.lo, b.hi)]
            return min(shifted), max(shifted)
        case Op.MATH if value in BIT_MATHS:
            return 0, type_.bits
    return None


def _float_range(op: Op, type_: Type, args: Sequence[Ranged], value: Any) -> Range:
    a, b = args[0], args[-1]
    if op is Op.MIN or op is Op.MAX:
        pick = min if op is Op.MIN else max
        return _LINE if may_be_nan(b) else (pick(a.lo, b.lo), pick(a.hi, b.hi))
    if op is Op.CAST:
        return convert(a.type, type_, a.lo), convert(a.type, type_, a.hi)
    for arg in args:
        if not (math.isfinite(arg.lo) and math.isfinite(arg.hi)):
            return _LINE
    ends: list[Any]
    match op:
        case Op.ADD:
            ends = [a.lo + b.lo, a.hi + b.hi]
        case Op.SUB:
            ends = [a.lo - b.hi, a.hi - b.lo]
        case Op.MUL:
            ends = [p * q for p in (a.lo, a.hi) for q in (b.lo, b.hi)]
        case Op.DIV if b.lo > 0 or b.hi < 0:
            ends = [p / q for p in (a.lo, a.hi) for q in (b.lo, b.hi)]
        case Op.FMA:
            pairs = [(p, q) for p in (a.lo, a.hi) for q in (args[1].lo, args[1].hi)]
            pairs.sort(key=lambda pair: pair[0] * pair[1])
            ends = [fused(type_, *pairs[0], b.lo), fused(type_, *pairs[-1], b.hi)]
        case Op.MATH if value == "abs":
            ends = [max(a.lo, -a.hi, 0.0), max(-a.lo, a.hi)]
        case Op.MATH if value in EXACT_MATHS and (value != "sqrt" or a.lo >= 0):
            ends = [EXACT_MATHS[value](a.lo), EXACT_MATHS[value](a.hi)]
        case Op.MATH if value in ("sin", "cos", "tanh", "erf"):
            ends = [-1.0, 1.0]
        case _:
            return _LINE
    return fit(type_, min(ends)), fit(type_, max(ends))
