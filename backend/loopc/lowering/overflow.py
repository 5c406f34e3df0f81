"""In code for any size, take int32 coordinates not to wrap, and check at entry that they do not.

`8 * x` wraps for some x, so its range says nothing, and a read there would be a gather from
anywhere. As INDEX arithmetic it has a stride. What wraps at the typical sizes, as a hash does, is
left to wrap.
"""

import math

from loopc.ir import build, index
from loopc.ir.expr import COORDS, SYMBOLS, Expr, const, rewrite
from loopc.ir.intervals import Box, between, contains
from loopc.ir.ops import Op
from loopc.ir.symbols import LARGE, value_of
from loopc.ir.types import BOOL, I32, INDEX, LIMITS
from loopc.lowering.context import Context
from loopc.lowering.footprints import footprint

_MAY_WRAP = (Op.ADD, Op.SUB, Op.MUL)
_EXACT = (Op.DIV, Op.MOD, Op.MIN, Op.MAX)
#: Room is left for sums of such values.
_MOST_FROM_A_FLOAT = 1 << 29


def without_wrapping(context: Context, name: str, root: Expr, domain: Box) -> Expr:
    """A coordinate, or a test on some, of the Func `name`, whose variables cover `domain`."""
    prologue = context.prologue

    def assume(e: Expr, lo: int, hi: int) -> bool:
        (side,) = footprint([[e]], domain)
        inside = contains((between(lo, hi),), (side,))
        if max(-e.lo, e.hi) >= 1 << 62 or not prologue.holds(inside):
            return False
        text = f"A coordinate in {name} runs from ", side.lo, " to ", side.hi
        prologue.check(inside, "overflow", *text, f", and must stay from {lo} to {hi}.")
        return True

    def change(old: Expr, args: tuple[Expr, ...]) -> Expr:
        e = build.rebuild(old, args)
        if e.type.is_float:
            value = value_of(e, prologue.typical) if e.uses == SYMBOLS else None
            if value is not None and abs(value) < LARGE and not math.isfinite(e.hi - e.lo):
                return prologue.bounded(name, e, -float(LARGE), float(LARGE))
            return e
        if e.type != I32 or not build.may_wrap(e):
            return e
        if e.op is Op.CAST and e.args[0].type.is_float:
            most = _MOST_FROM_A_FLOAT
            if assume(build.cast(INDEX, e), -most, most):
                e = build.binary(Op.MIN, e, const(I32, most))
                return build.binary(Op.MAX, e, const(I32, -most))
        elif e.op is Op.SHL and e.args[1].op is Op.CONST and 0 <= e.args[1].value < 31:
            exact = index.times(build.cast(INDEX, e.args[0]), 1 << e.args[1].value)
            if assume(exact, *LIMITS[I32]):
                return build.cast(I32, exact)
        elif e.op in _MAY_WRAP or e.op in _EXACT:
            exact = build.binary(e.op, *(build.cast(INDEX, arg) for arg in e.args))
            if e.op in _EXACT[1:] or assume(exact, *LIMITS[I32]):
                return build.cast(I32, exact)
        return e

    def enter(e: Expr) -> bool:
        """Wrapping does no harm where the result is small anyway, as under a mask."""
        if e.type is INDEX or e.op is Op.LOAD or not e.uses & (COORDS | SYMBOLS):
            return False
        return e.type == BOOL or e.type.is_float or e.hi - e.lo >= LARGE

    return rewrite([root], change, enter)[0]
