"""The interval that an expression covers while some of its variables range over intervals.

Shrinking the variables' intervals never widens a result. Bounds inference leans on that: what
a Func needs in one iteration of a loop lies within what it needs in the whole loop.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from loopc.ir import build, index
from loopc.ir.corners import ends_of
from loopc.ir.expr import COORDS, SYMBOLS, TRUE, Expr, const, walk
from loopc.ir.ops import Op
from loopc.ir.symbols import LARGE
from loopc.ir.types import BOOL, INDEX

#: A shorter period is taken whole, which keeps the extent of a small table constant.
_LONG_PERIOD = 32


class Interval(NamedTuple):
    """Both ends are included."""

    lo: Expr
    hi: Expr

    @property
    def extent(self) -> Expr:
        return index.weighted([(self.hi, 1), (self.lo, -1)], 1)

    @property
    def uses(self) -> int:
        return self.lo.uses | self.hi.uses


Box = tuple[Interval, ...]


def between(lo: int, hi: int) -> Interval:
    return Interval(index.number(lo), index.number(hi))


def union(a: Interval, b: Interval) -> Interval:
    return a if a == b else Interval(index.minimum(a.lo, b.lo), index.maximum(a.hi, b.hi))


def union_boxes(a: Box | None, b: Box) -> Box:
    return b if a is None else tuple(map(union, a, b))


def union_where(a: Box, has_a: Expr, b: Box, has_b: Expr) -> Box:
    """Each box counts only where its condition holds. One of them must."""
    if has_a is has_b:
        return union_boxes(a, b)

    def where(condition: Expr, yes: Box, no: Box) -> Box:
        """The terms that both have stay outside the select, so that slopes stay in sight."""

        def end(p: Expr, q: Expr) -> Expr:
            return index.add(q, build.select(condition, index.sub(p, q), index.ZERO))

        if condition is TRUE:
            return yes
        return tuple(Interval(*map(end, p, q)) for p, q in zip(yes, no, strict=True))

    return where(has_b, where(has_a, union_boxes(a, b), b), a)


def contains(outer: Box, inner: Box) -> Expr:
    tests = ((a.lo, b.lo, b.hi, a.hi) for a, b in zip(outer, inner, strict=True))
    return build.all_of(index.at_most(*pair) for t in tests for pair in (t[:2], t[2:]))


def remainder(a: Interval, size: Expr) -> Interval:
    """The interval of `a % size`, which is all of it where `a` crosses a multiple of the size."""
    lo, last = index.mod(a.lo, size), index.plus(size, -1)
    if a.lo is a.hi:
        return Interval(lo, lo)
    hi = index.add(lo, index.sub(a.hi, a.lo))
    return Interval(build.select(index.at_most(hi, last), lo, index.ZERO), index.minimum(hi, last))


def intervals(
    roots: Sequence[Expr],
    varying: int,
    leaf: Callable[[Expr], Interval | None],
    loadable: Callable[[Expr], bool] = lambda load: False,
) -> list[Interval]:
    """Bound each root over the nodes that have a `varying` bit.

    `leaf` gives a variable's interval, or None for its cached range. A load at a single point
    stays in the result if it is `loadable`.
    """
    table: dict[Expr, Interval] = {}
    spread: set[Expr] = set()  # the nodes that depend on more than single points
    for e in walk(roots, lambda e: e.uses & varying):
        if not e.args and e.op is not Op.LOAD:
            found = leaf(e)
            if found is None or found.lo is not found.hi:
                spread.add(e)
        else:
            args = [table.get(a) or Interval(a, a) for a in e.args]
            if spread.isdisjoint(e.args) and (e.op is not Op.LOAD or loadable(e)):
                point = build.rebuild(e, tuple([arg.lo for arg in args]))
                found = Interval(point, point)
            else:
                spread.add(e)
                found = _monotone(e, args) or _in_symbols(e, args)
        table[e] = found or Interval(const(e.type, e.lo), const(e.type, e.hi))
    return [table.get(root) or Interval(root, root) for root in roots]


def keeping_points(outer: Box, inner: Box) -> Box:
    """`inner`, but for the sides in which the box around it is one expression.

    Those extents then fold to 1. And `intervals` is exact on a point and loose on a range, so what
    a range was taken to read might reach beyond the room that was made for the point's reads.
    """
    return tuple(a if a.lo is a.hi else b for a, b in zip(outer, inner, strict=True))


def _in_symbols(e: Expr, args: list[Interval]) -> Interval | None:
    """In place of a constant range that is only that of the sizes which code may be given."""
    if e.op.is_foldable and e.hi - e.lo >= LARGE and any(arg.uses & SYMBOLS for arg in args):
        return Interval(*ends) if (ends := ends_of(e, args)) else None
    return None


def _monotone(e: Expr, args: list[Interval]) -> Interval | None:
    """Apply the node to the ends of its operands, if it only rises or falls with each."""
    if e.op is Op.LINEAR:
        pairs = list(zip(args, e.value[0], strict=True))
        return Interval(
            index.weighted([(a.lo if k > 0 else a.hi, k) for a, k in pairs], e.value[1]),
            index.weighted([(a.hi if k > 0 else a.lo, k) for a, k in pairs], e.value[1]),
        )
    if e.op is Op.SELECT and e.type is INDEX:
        (must, may), yes, no = args
        either = union(yes, no)
        if not _is_on_coordinates(e.args[0]):
            return either
        cases = zip(yes, either, no, strict=True)
        return Interval(*(build.select(must, a, build.select(may, b, c)) for a, b, c in cases))
    if _is_on_coordinates(e) and e.type == BOOL:
        return _truth(e, args)
    if _is_on_coordinates(e) and e.op is Op.MOD and e.type is INDEX:
        size = e.args[1]
        is_long = _is_size(size) and size.lo > 0 and size.hi >= _LONG_PERIOD
        return remainder(args[0], size) if is_long else None
    rising = _directions(e)
    if rising is None:
        return None
    ends = [arg if up else Interval(arg.hi, arg.lo) for arg, up in zip(args, rising, strict=True)]
    return Interval(*(build.rebuild(e, operands) for operands in zip(*ends, strict=True)))


def _is_on_coordinates(e: Expr) -> bool:
    return bool(e.uses) and not e.uses & ~(COORDS | SYMBOLS)


def _is_size(e: Expr) -> bool:
    """Whether it has one value for the whole run."""
    return e.op is Op.CONST or e.uses == SYMBOLS


def _truth(e: Expr, args: list[Interval]) -> Interval | None:
    """Whether a test must hold, and whether it may."""
    a, b = args[0], args[-1]
    if e.op is Op.NOT:
        return Interval(build.negate(a.hi), build.negate(a.lo))
    if e.op in (Op.AND, Op.OR):
        return Interval(build.binary(e.op, a.lo, b.lo), build.binary(e.op, a.hi, b.hi))
    if e.op is Op.LE and e.args[0].type is INDEX:
        return Interval(index.at_most(a.hi, b.lo), index.at_most(a.lo, b.hi))
    return None


def _directions(e: Expr) -> tuple[bool, ...] | None:
    """For each operand, whether the result rises with it. None if there is no one answer."""
    if e.type == BOOL or e.op is Op.LOAD:
        return None
    floats = [side for side in (e, *e.args) if side.type.is_float]
    if not all(math.isfinite(side.lo) and math.isfinite(side.hi) for side in floats):
        return None
    a, b = e.args[0], e.args[1 if len(e.args) > 1 else 0]
    if e.op in (Op.MIN, Op.MAX):
        return True, True
    if e.op is Op.CAST:
        exact = floats or a.type is INDEX or build.holds_value(a, e.type)
        return (True,) if exact and (a.type is not INDEX or _fits_coordinate(e)) else None
    if not floats and build.may_wrap(e):
        return None
    match e.op:
        case Op.ADD | Op.SUB:
            return True, e.op is Op.ADD
        case Op.MUL | Op.FMA:
            with_a, with_b = _sign(b, a), _sign(a, b)
            if with_a is not None and with_b is not None:
                return (with_a, with_b, True)[: len(e.args)]
        case Op.DIV if _is_size(b) and (b.lo > 0 or b.hi < 0):
            return b.lo > 0, True
        case Op.SHL | Op.SHR if b.op is Op.CONST:
            return True, True
        case Op.MATH if e.value in ("floor", "ceil", "round", "trunc", "sqrt"):
            return (True,)
    return None


def _fits_coordinate(e: Expr) -> bool:
    return e.type.is_float or build.holds_value(e.args[0], e.type)


def _sign(factor: Expr, other: Expr) -> bool | None:
    """Whether a product rises with `other`. A constant does not move, so either answer will do."""
    if factor.lo >= 0 or _is_size(other):
        return True
    return False if factor.hi <= 0 else None
