"""A bound on an index that holds in every iteration: a number, or else in terms of symbols.

min(n*yo + n, height) - n*yo  ->  n
"""

from functools import reduce

from loopc.ir import index
from loopc.ir.expr import SYMBOLS, Expr
from loopc.ir.extremes import greatest
from loopc.ir.ops import Op
from loopc.ir.symbols import LARGE

_MOST_CASES = 6  # nested


def upper_bound(e: Expr, limit: Expr) -> Expr:
    """`limit` is a bound that is known, for when no better one is found."""
    most = greatest(e)
    if most < LARGE or not (e.uses | limit.uses) & SYMBOLS:
        return index.number(most)
    return invariant_bound(e) or limit


def invariant_bound(e: Expr, cases: int = _MOST_CASES) -> Expr | None:
    parts, constant = index.terms(e)
    moving = {atom: k for atom, k in parts.items() if atom.uses & ~SYMBOLS}
    most = greatest(index.linear(moving, 0))
    if abs(most) < LARGE:
        return index.linear({a: k for a, k in parts.items() if a not in moving}, constant + most)
    atom = next((a for a in moving if a.op in (Op.MIN, Op.MAX, Op.SELECT)), None)
    if atom is None or not cases:
        return None
    k = moving[atom]
    sides = (index.weighted([(e, 1), (atom, -k), (side, k)]) for side in atom.args[-2:])
    found = list(filter(None, (invariant_bound(side, cases - 1) for side in sides)))
    if atom.op is Op.SELECT or (atom.op is Op.MAX) == (k > 0):
        return index.maximum(*found) if len(found) == 2 else None
    return reduce(index.minimum, found) if found else None
