"""The ends of an operation that does not simply rise or fall with its operands.

At known sizes a node's constant range serves for these. Where that range comes from the range of a
symbol it says nothing, so here the same reasoning is done on expressions.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

from loopc.ir import build
from loopc.ir.expr import Expr, const
from loopc.ir.ops import Op

Ends = tuple[Expr, Expr]


def ends_of(e: Expr, args: Sequence[Ends]) -> Ends | None:
    """`args` has the least and the greatest value of each operand."""
    type_, a, b = e.type, args[0], args[-1]
    if type_.is_float and not all(math.isfinite(x.hi - x.lo) for x in (e, *e.args[-2:])):
        return None
    zero = const(type_, 0)

    def hull(*values: Expr) -> Ends:
        lo, hi = (reduce(partial(build.binary, op), values) for op in (Op.MIN, Op.MAX))
        return lo, hi

    def negated(x: Expr) -> Expr:
        return build.binary(Op.SUB, zero, x)

    def magnitude(ends: Ends) -> Ends:
        return hull(zero, ends[0], negated(ends[1]))[1], hull(negated(ends[0]), ends[1])[1]

    if e.op is Op.SELECT:
        return hull(*args[1], *b)
    if type_.code == "uint" or (not type_.is_float and any(map(build.may_wrap, (e, *e.args)))):
        return _aligned(e, args)
    match e.op:
        case Op.MUL if e.args[0] is e.args[1]:
            lo, hi = (build.binary(Op.MUL, end, end) for end in magnitude(a))
            return lo, hi
        case Op.MUL:
            return hull(*(build.binary(Op.MUL, *pair) for pair in product(a, b)))
        case Op.FMA if math.isfinite(e.args[0].hi - e.args[0].lo):
            return hull(*(build.rebuild(e, corner) for corner in product(*args)))
        case Op.MATH if e.value == "abs":
            return magnitude(a)
        case Op.DIV if e.args[1].lo > 0:
            return hull(*(build.binary(Op.DIV, *pair) for pair in product(a, b)))
        case Op.DIV if not type_.is_float:
            return hull(zero, *a) if e.args[1].lo == 0 else hull(*a, *map(negated, a))
        case Op.MOD if not type_.is_float:
            return zero, hull(zero, build.binary(Op.SUB, magnitude(b)[1], const(type_, 1)))[1]
    return _aligned(e, args)


def _aligned(e: Expr, args: Sequence[Ends]) -> Ends | None:
    """`x | 3`, `x ^ 1` and `x & ~7` stay in the aligned block that x is in."""
    if e.op not in (Op.AND, Op.OR, Op.XOR):
        return None
    for (lo, hi), other in zip(args, e.args[::-1], strict=True):
        least, most = (~other.hi, ~other.lo) if e.op is Op.AND else (other.lo, other.hi)
        if 0 <= least <= most < 1 << 16:
            low_bits = (1 << most.bit_length()) - 1
            masks = const(e.type, ~low_bits), const(e.type, low_bits)
            return build.binary(Op.AND, lo, masks[0]), build.binary(Op.OR, hi, masks[1])
    return None
