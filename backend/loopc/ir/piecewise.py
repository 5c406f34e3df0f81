"""Coordinates that rise and fall, written with min and max so that intervals bound them tightly.

A mirror is made of `%` and `select`, whose intervals span all of the image wherever they reach past
an edge. Over the known range of x it is a few lines, and the ends of a line are its bounds:

    mirror_image over 100 points  ->  max(-1 - x, min(x, 199 - x))
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from math import gcd, inf
from typing import NamedTuple

from loopc.ir import build, index
from loopc.ir.expr import COORDS, Expr, walk
from loopc.ir.ops import Op
from loopc.ir.types import I32, INDEX

_MOST_LINES = 9
_MOST_PIECES = 100  # before neighbours on one line are joined
_MOST_NODES = 100
_JUMPS = (Op.MOD, Op.SELECT)


class _Piece(NamedTuple):
    """`slope * t + offset`, for each t up to `last`."""

    slope: int
    offset: int
    last: float

    def at(self, t: int) -> int:
        return self.slope * t + self.offset

    def within(self, t: int, low: float, high: float) -> float:
        """The last of the values from t on for which it stays between two bounds."""
        room = high - self.at(t) if self.slope > 0 else self.at(t) - low
        steps = room // abs(self.slope) if self.slope and room < inf else inf
        return min(self.last, t + steps)


@lru_cache(maxsize=1024)
def envelope(coordinates: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Coordinates whose least and greatest are, at every point, those of the ones given."""
    found: list[Expr] = []
    groups: dict[Expr, list[list[_Piece]]] = {}
    if not any(map(_jumps, coordinates)):
        return coordinates
    for e in coordinates:
        lifted = _as_index(e) if _jumps(e) else e
        if (base := _base(lifted)) is not None and (pieces := _pieces_of(lifted, base)):
            groups.setdefault(base, []).append(pieces)
        else:
            found.append(_unfolded(e))
    for base, group in groups.items():
        ends = [_written(_extreme_of(group, op, base), base) for op in (Op.MIN, Op.MAX)]
        if None in ends:
            return tuple(map(_unfolded, coordinates))
        found += filter(None, ends)
    return tuple(dict.fromkeys(found))


def _jumps(e: Expr) -> bool:
    nodes = walk([e], lambda part: part.uses & COORDS and part.op is not Op.LOAD)
    return len(nodes) <= _MOST_NODES and any(part.op in _JUMPS for part in nodes)


def _as_index(e: Expr) -> Expr:
    """The same value, with its selects and tests on INDEXes. After a shift they are on int32s."""

    def lift(part: Expr) -> Expr:
        return _as_index(build.cast(INDEX, part))

    if e.op is Op.CAST and e.type is INDEX and e.args[0].op is Op.SELECT and e.args[0].type == I32:
        test, yes, no = e.args[0].args
        return build.select(_as_index(test), lift(yes), lift(no))
    if e.op in (Op.LT, Op.LE, Op.EQ, Op.NE) and e.args[0].type == I32:
        return build.apply(e.op, e.type, tuple(map(lift, e.args)))
    return build.rebuild(e, tuple(map(_as_index, e.args))) if _is_piecewise(e) else e


def _unfolded(e: Expr) -> Expr:
    """The same value, with min and max in place of the jumps that allow it."""
    if e.type is not INDEX or not _jumps(e):
        return e
    if (base := _base(e)) is not None and any(n.op in _JUMPS for n in walk([e], _is_piecewise)):
        written = _written(_pieces_of(e, base), base)
        if written is not None:
            return written
    return build.rebuild(e, tuple(map(_unfolded, e.args)))


def _is_piecewise(e: Expr) -> bool:
    if e.op is Op.MOD:
        return e.type is INDEX and e.args[1].op is Op.CONST
    if e.op in (Op.AND, Op.OR, Op.NOT):
        return e.type.bits == 1
    kinds = (Op.LINEAR, Op.MIN, Op.MAX, Op.SELECT, Op.LE, Op.EQ)
    return e.op is Op.CONST or (e.op in kinds and e.args[-1].type is INDEX)


def _base(root: Expr) -> Expr | None:
    """The sum, such as `x + r`, of which a coordinate is a piecewise linear function."""
    if root.uses != COORDS:
        return None
    sums = [] if _is_piecewise(root) else [{root: 1}]
    for e in walk([root], _is_piecewise):
        if e.op is Op.LINEAR:
            sums.append({a: k for a, k in index.terms(e)[0].items() if not _is_piecewise(a)})
        else:
            sums += [{arg: 1} for arg in e.args if not _is_piecewise(arg)]
    bases = set()
    for terms in filter(None, sums):
        if any(atom.type is not INDEX for atom in terms):
            return None
        unit = gcd(*terms.values()) * (1 if next(iter(terms.values())) > 0 else -1)
        bases.add(index.linear({atom: k // unit for atom, k in terms.items()}, 0))
    return bases.pop() if len(bases) == 1 else None


def _follow(piece_at: Callable[[int], _Piece], base: Expr) -> list[_Piece]:
    """The pieces over the range of `base`, or none if they are too many."""
    pieces: list[_Piece] = []
    t = base.lo
    while t <= base.hi and len(pieces) < _MOST_PIECES:
        piece = piece_at(t)
        t = int(min(piece.last, base.hi)) + 1
        pieces.append(piece._replace(last=t - 1))
    return pieces if t > base.hi else []


def _pieces_of(root: Expr, base: Expr) -> list[_Piece]:
    nodes = walk([root], _is_piecewise)
    atom, factor = next(iter(index.terms(base)[0].items()))

    def piece_at(t: int) -> _Piece:
        found: dict[Expr, _Piece] = {}
        for e in nodes:
            if e.op is Op.LINEAR:
                terms, offset = index.terms(e)
                parts = [(found[a], k) for a, k in terms.items() if a in found]
                found[e] = _Piece(
                    terms.get(atom, 0) // factor + sum(k * p.slope for p, k in parts),
                    offset + sum(k * p.offset for p, k in parts),
                    min((p.last for p, _ in parts), default=inf),
                )
            else:
                found[e] = _apply(e, [found.get(a, _Piece(1, 0, inf)) for a in e.args], t)
        return found.get(root, _Piece(1, 0, inf))

    return _follow(piece_at, base)


def _apply(e: Expr, args: list[_Piece], t: int) -> _Piece:
    if e.op is Op.CONST:
        return _Piece(0, e.value, inf)
    a, last = args[0], min(arg.last for arg in args)
    if e.op in (Op.MIN, Op.MAX):
        return _extreme(e.op, args, t)
    if e.op is Op.SELECT:
        chosen = args[1 if a.offset else 2]
        return chosen._replace(last=min(a.last, chosen.last))
    if e.op is Op.MOD:
        size = args[1].offset
        start = a.at(t) // size * size
        return _Piece(a.slope, a.offset - start, a.within(t, start, start + size - 1))
    if e.op in (Op.LE, Op.EQ):  # against zero
        value = a.at(t)
        low, high = (1, inf) if value > 0 else (-inf, -1) if value < 0 else (0, 0)
        return _Piece(0, value <= 0 if e.op is Op.LE else value == 0, a.within(t, low, high))
    truths = [arg.offset for arg in args]
    holds = not a.offset if e.op is Op.NOT else all(truths) if e.op is Op.AND else any(truths)
    return _Piece(0, holds, last)


def _extreme(op: Op, pieces: Sequence[_Piece], t: int) -> _Piece:
    sign = 1 if op is Op.MIN else -1
    best = min(pieces, key=lambda p: (sign * p.at(t), sign * p.slope))
    leads = (
        _Piece(sign * (p.slope - best.slope), sign * (p.offset - best.offset), p.last)
        for p in pieces
    )
    return best._replace(last=min(lead.within(t, 0, inf) for lead in leads))


def _extreme_of(group: list[list[_Piece]], op: Op, base: Expr) -> list[_Piece]:
    return _follow(
        lambda t: _extreme(op, [next(p for p in pieces if p.last >= t) for pieces in group], t),
        base,
    )


def _written(pieces: list[_Piece], base: Expr) -> Expr | None:
    """The greatest, over its lines, of the least of the lines that lie above that one.

    A jump is a steep line between two neighbouring values of t.
    """
    corners: dict[int, int] = {}
    start = base.lo
    for piece in pieces:
        corners |= {t: piece.at(t) for t in (start, int(piece.last))}
        start = int(piece.last) + 1
    spans: list[tuple[_Piece, int, int]] = []
    for (a, first), (b, second) in pairwise(corners.items()):
        slope = (second - first) // (b - a)
        line = _Piece(slope, first - slope * a, inf)
        spans.append((line, spans.pop()[1] if spans and spans[-1][0] == line else a, b))
    if not 0 < len(spans) <= _MOST_LINES:
        return None
    lines = {line: index.plus(index.times(base, line.slope), line.offset) for line, _, _ in spans}
    if any(max(-e.lo, e.hi) >= 1 << 56 for e in lines.values()):
        return None
    above = [
        [other for other in lines if all(other.at(t) >= line.at(t) for t in ends)]
        for line, *ends in spans
    ]
    needed = [own for own in above if not any(set(other) < set(own) for other in above)]
    form = reduce(index.maximum, (reduce(index.minimum, map(lines.__getitem__, o)) for o in needed))
    low, high = (index.number(end(corners.values())) for end in (min, max))
    return index.minimum(index.maximum(form, low), high)
