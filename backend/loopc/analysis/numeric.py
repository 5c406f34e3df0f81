"""Evaluate expressions with NumPy, for whole arrays of loop counters at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopc.ir.expr import Expr, walk
from loopc.ir.ops import BIT_MATHS, Op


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


_MATHS = {"abs": np.abs, "round": np.rint, "popcount": np.bitwise_count} | {
    name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc")
}


def _applied(e: Expr, args: list[Any]) -> Any:
    """None for a maths function whose rounding is generated code's."""
    a, b = args[0], args[-1]
    if e.op in (Op.SHL, Op.SHR):  # NumPy, too, shifts every bit out past the width
        count = np.minimum(np.abs(b.astype(np.float64)), 64).astype(a.dtype)
        return np.where((b >= 0) == (e.op is Op.SHL), a << count, a >> count)
    if e.op is Op.FMA:
        return a.astype(np.float64) * args[1] + b
    if e.op is Op.BITCAST:
        return a.view(e.type.dtype)
    if e.op is not Op.MATH:
        return _ON_ARRAYS[e.op](*args)
    if e.value in BIT_MATHS:
        a = a.view(f"u{e.type.bytes}")
        if e.value == "count_trailing_zeros":
            return np.bitwise_count(~a & (a - 1))
        if e.value == "count_leading_zeros":
            return np.sum([a >> bit == 0 for bit in range(e.type.bits)], axis=0)
    return _MATHS[e.value](a) if e.value in _MATHS else None


def over_arrays(roots: Sequence[Expr], leaf: Callable[[Expr], Any]) -> list[Any]:
    """The value of each root, or None if unknown. `leaf` gives counters, Params and loads."""
    values: dict[Expr, Any] = {}
    with np.errstate(all="ignore"):  # NumPy, too, gives zero for a division by zero
        for e in walk(roots):
            args = [values[a] for a in e.args]
            if e.op is Op.CONST:
                result = e.value
            elif not (e.op.is_foldable or e.op is Op.LINEAR):
                result = leaf(e)
            elif any(arg is None for arg in args):
                result = None
            elif e.op is Op.LINEAR:
                result = sum(k * a for k, a in zip(e.value[0], args, strict=True)) + e.value[1]
            else:
                result = _applied(e, args)
            values[e] = None if result is None else np.asarray(result).astype(e.type.dtype)
    return [values[root] for root in roots]
