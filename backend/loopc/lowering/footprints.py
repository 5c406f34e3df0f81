"""The box around the coordinates of some accesses."""

from collections.abc import Sequence
from functools import reduce
from itertools import count

from loopc.ir import build
from loopc.ir.arithmetic import EXACT_MATHS
from loopc.ir.expr import ARGS, COORDS, MEMORY, SYMBOLS, Coord, Expr, node, rewrite, walk
from loopc.ir.intervals import Box, Interval, intervals, union
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.ir.types import I32, INDEX, LIMITS
from loopc.ir.upper_bounds import upper_bound


def footprint(sides: Sequence[Sequence[Expr]], domain: Box, *, may_load: bool = False) -> Box:
    """The box around some coordinates of a body, as its variables cover `domain`.

    With `may_load`, an input may be read early, to find the one point that is looked up through it.
    """

    def leaf(e: Expr) -> Interval | None:
        return domain[e.value.number] if e.op is Op.COORD else None

    def loadable(load: Expr) -> bool:
        return may_load and isinstance(load.value, Storage)

    roots = [e for side in sides for e in side]
    found = iter(intervals(roots, COORDS | MEMORY | ARGS, leaf, loadable))
    return tuple(reduce(union, [next(found) for _ in side]) for side in sides)


def known_at_entry(box: Box) -> Box:
    """Widen the ends that rest on `sin` or its like, whose value only generated code knows."""
    ends = [end for side in box for end in side]
    if all(end.op is Op.CONST for end in ends) or not any(map(is_inexact, walk(ends))):
        return box
    numbers = count()

    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        is_leaf = e.type is INDEX and e.op in (Op.CAST, Op.SELECT)
        if is_leaf and any(map(is_inexact, walk(args[:1]))):
            return node(Op.COORD, INDEX, (), Coord(next(numbers), "", e.lo, e.hi))
        return build.rebuild(e, args)

    found = intervals(rewrite(ends, change), COORDS, lambda e: None)
    return tuple(Interval(a.lo, b.hi) for a, b in zip(found[::2], found[1::2], strict=True))


def bound_at_entry(e: Expr, limit: Expr) -> Expr:
    """An `upper_bound` that can be evaluated before the code runs, as a buffer's size must be."""
    most = upper_bound(e, limit)
    return known_at_entry((Interval(most, most),))[0].hi


def is_inexact(e: Expr) -> bool:
    return e.op is Op.MATH and e.type.is_float and e.value not in EXACT_MATHS


def int32_range(side: Interval) -> tuple[int, int]:
    """The values of a variable. Symbols' ranges may allow more than the checks at entry do."""
    lo, hi = LIMITS[I32] if side.uses & SYMBOLS else LIMITS[INDEX]
    return max(side.lo.lo, lo), min(side.hi.hi, hi)
