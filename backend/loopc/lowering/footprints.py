"""The box around the coordinates of some accesses."""

from collections.abc import Sequence
from functools import reduce

from loopc.ir.expr import ARGS, COORDS, MEMORY, SYMBOLS, Expr
from loopc.ir.intervals import Box, Interval, intervals, union
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.ir.types import I32, INDEX, LIMITS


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


def int32_range(side: Interval) -> tuple[int, int]:
    """The values of a variable. Symbols' ranges may allow more than the checks at entry do."""
    lo, hi = LIMITS[I32] if side.uses & SYMBOLS else LIMITS[INDEX]
    return max(side.lo.lo, lo), min(side.hi.hi, hi)
