"""Expressions as numbers: over arrays of loop counters, or over ranges of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from loopc.ir.arithmetic import compute
from loopc.ir.expr import Expr, walk
from loopc.ir.ops import Op
from loopc.ir.ranges import range_of
from loopc.ir.types import Type

Span = tuple[int, int]  # both ends are included


def _divide(a: Any, b: Any) -> Any:
    return a / b if np.result_type(a).kind == "f" else np.sign(b) * (a // np.abs(b))


def _remainder(a: Any, b: Any) -> Any:
    return a - b * np.floor(a / b) if np.result_type(a).kind == "f" else a % np.abs(b)


_ON_ARRAYS: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: _divide,
    Op.MOD: _remainder,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.NOT: np.invert,
    Op.SELECT: np.where,
    Op.CAST: np.asarray,
}


def _one_by_one(e: Expr, args: list[Any]) -> Any:
    def one(*values: Any) -> Any:
        return compute(e.op, e.type, e.args[0].type, values, e.value)

    result = np.asarray(np.frompyfunc(one, len(args), 1)(*args))
    return None if None in result.flat else result


def over_arrays(roots: Sequence[Expr], leaf: Callable[[Expr], Any]) -> list[Any]:
    """The value of each root, or None if unknown. `leaf` gives counters, Params and loads."""
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):  # NumPy, too, gives zero for a division by zero
        for e in walk(roots):
            args = [values[a] for a in e.args]
            if e.op is Op.CONST:
                result = e.value
            elif e.op < Op.LINEAR:
                result = leaf(e)
            elif any(arg is None for arg in args):
                result = None
            elif e.op is Op.LINEAR:
                result = sum(k * a for k, a in zip(e.value[0], args, strict=True)) + e.value[1]
            else:
                result = _ON_ARRAYS[e.op](*args) if e.op in _ON_ARRAYS else _one_by_one(e, args)
            values[e] = None if result is None else np.asarray(result).astype(e.type.dtype)
    return [values[root] for root in roots]


class _Range(NamedTuple):
    type: Type
    lo: Any
    hi: Any


def spans(
    roots: Sequence[Expr], leaf: Callable[[Expr], Span | None], *, guess: bool = False
) -> list[Span]:
    """The least and greatest value of each root. `leaf` narrows counters and stage variables.

    With `guess`, loads at n points are taken to give n neighbouring values, as a table might.
    """
    table: dict[Expr, Any] = {}
    for e in walk(roots, lambda e: e.uses and (guess or e.op is not Op.LOAD)):
        if e.op is Op.LOAD:
            points = math.prod(a.hi - a.lo + 1 for a in (table.get(a, a) for a in e.args))
            low = min(max(0, e.lo), e.hi)
            if points < e.hi - low and (points == 1 or not e.type.is_float):
                table[e] = _Range(e.type, low, low + points - 1)
            continue
        if not e.args:
            if (found := leaf(e)) is not None:
                table[e] = _Range(e.type, *found)
            continue
        args = [table.get(a, a) for a in e.args]
        lo, hi = range_of(e.op, e.type, args, e.value)
        if e.op is Op.SELECT and args[0].lo == args[0].hi:
            chosen = args[1 if args[0].lo else 2]
            lo, hi = chosen.lo, chosen.hi
        elif lo != hi and e.op is not Op.LINEAR and all(a.lo == a.hi for a in args):
            point = compute(e.op, e.type, e.args[0].type, [a.lo for a in args], e.value)
            lo, hi = (lo, hi) if point is None or point != point else (point, point)
        elif e.op is Op.MOD and not e.type.is_float and args[1].lo == args[1].hi > 0:
            a, size = args[0], args[1].lo
            lo, hi = (a.lo % size, a.hi % size) if a.lo // size == a.hi // size else (lo, hi)
        table[e] = _Range(e.type, min(max(lo, e.lo), e.hi), min(max(hi, e.lo), e.hi))
    return [(found.lo, found.hi) for found in (table.get(root, root) for root in roots)]
