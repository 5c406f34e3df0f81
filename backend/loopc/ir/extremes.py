"""Constant bounds on an index that are tighter than its cached range.

The cached range of `min(y + 7, 99) - y` treats the two terms apart and is useless. Taking the
cases of the `min` one at a time lets `y` cancel, and gives 7.
"""

from functools import lru_cache

from loopc.ir.expr import Expr
from loopc.ir.ops import Op

#: Cases looked at for one bound. Past this the cached ranges are used, which is still sound.
_EFFORT = 120
_CHOICES = (Op.MIN, Op.MAX, Op.SELECT)

_Terms = dict[Expr, int]


def greatest(e: Expr) -> int:
    return _bound(e, 1) if _correlated(e) else int(e.hi)


def least(e: Expr) -> int:
    return -_bound(e, -1) if _correlated(e) else int(e.lo)


def _correlated(e: Expr) -> bool:
    if e.op is not Op.LINEAR:
        return e.op in _CHOICES or (e.op is Op.DIV and _correlated(e.args[0]))
    seen = 0
    for atom in e.args:
        if atom.uses & seen or atom.op in _CHOICES:
            return True
        seen |= atom.uses
    return False


@lru_cache(maxsize=8192)
def _bound(e: Expr, sign: int) -> int:
    parts: _Terms = {}
    return _search(parts, _put(parts, e, sign), [_EFFORT])


def _put(parts: _Terms, e: Expr, factor: int) -> int:
    """Add `factor * e` to the terms, and return its constant."""
    if e.op is Op.CONST:
        return int(factor * e.value)
    is_sum = e.op is Op.LINEAR
    for atom, inner in zip(e.args, e.value[0], strict=True) if is_sum else ((e, 1),):
        if total := parts.pop(atom, 0) + factor * inner:
            parts[atom] = total
    return int(factor * e.value[1]) if is_sum else 0


def _search(parts: _Terms, constant: int, effort: list[int]) -> int:
    best: int = constant + sum(k * (atom.hi if k > 0 else atom.lo) for atom, k in parts.items())
    effort[0] -= 1
    if effort[0] < 0:
        return best

    def case(atom: Expr, branch: Expr) -> int:
        rest = dict(parts)
        return _search(rest, constant + _put(rest, branch, rest.pop(atom)), effort)

    seen = shared = 0
    for atom in parts:
        shared |= seen & atom.uses
        seen |= atom.uses
    open_ = [a for a in parts if a.op in _CHOICES and (a.uses & shared or len(parts) == 1)]
    for atom in open_:  # both cases must be bounded, and taking them apart loses nothing
        if atom.op is Op.SELECT or (atom.op is Op.MAX) == (parts[atom] > 0):
            return min(best, max(case(atom, branch) for branch in atom.args[-2:]))
    for atom, k in parts.items():
        if (
            atom.op is Op.DIV
            and (atom.uses & shared or len(parts) == 1)
            and atom.args[1].op is Op.CONST
        ):
            d = atom.args[1].value  # n - d + 1 <= d * (n // d) <= n
            rest = {other: factor * d for other, factor in parts.items() if other is not atom}
            scaled = constant * d + _put(rest, atom.args[0], k) + max(-k, 0) * (d - 1)
            best = min(best, _search(rest, scaled, effort) // d)
            break
    for atom in open_:  # either case alone gives a bound
        best = min(best, *(case(atom, branch) for branch in atom.args))
    return best
