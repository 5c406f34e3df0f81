"""Narrow a coordinate to the values that it takes where an update's `where` holds.

The result is only for bounds inference. It equals the coordinate wherever the predicate is true.
"""

import heapq
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from itertools import count, islice
from typing import Any

from loopc.ir import build, index
from loopc.ir.expr import COORDS, MEMORY, SYMBOLS, TRUE, Expr, node, walk
from loopc.ir.extremes import greatest
from loopc.ir.ops import Op
from loopc.ir.ranges import Known, sharpened, within
from loopc.ir.types import BOOL, INDEX

_MOST_NODES = 200
_MOST_EDGES = 4
_MOST_BOXES = 200


def on_coordinates(predicate: Expr) -> Expr:
    """The conjuncts that read no memory. Generated code tests them before the others."""
    return build.all_of(c for c in build.conjuncts(predicate) if not c.uses & MEMORY)


@lru_cache(maxsize=1024)
def narrowed(coordinate: Expr, predicate: Expr, rvars: int) -> Expr:
    """Under `x + r <= 9`, `x + r + 1` is at most 10. The first `rvars` variables are RVars."""
    if predicate is TRUE or len(walk([coordinate, predicate], _varies)) > _MOST_NODES:
        return coordinate
    known = index.linear(
        {a: k for a, k in index.terms(coordinate)[0].items() if not a.uses & ~(COORDS | SYMBOLS)}, 0
    )
    if (condition := _about(known, _without_nots(predicate, True))) is TRUE:
        return coordinate

    def is_reduced(atom: Expr) -> bool:
        return _varies(atom) and all(var.value.number < rvars for var in _variables(atom))

    def goes(atom: Expr, limit: Expr) -> bool:
        """An RVar spans its RDom at every site, so an edge that is free of it is the tighter."""
        return is_reduced(atom) or not any(map(is_reduced, index.terms(limit)[0]))

    terms = index.terms(known)[0]
    window = index.linear({a: k for a, k in terms.items() if is_reduced(a)}, 0)
    result = index.weighted(
        [
            (
                index.div(narrowed(a.args[0], predicate, rvars), a.args[1])
                if a.op is Op.DIV
                else a,
                k,
            )
            for a, k in terms.items()
        ]
    )
    if window is not known and window is not index.ZERO:
        result = index.add(
            index.sub(result, window), index.clamp(window, *_range(window, condition))
        )
    lo, hi = _range(known, condition)
    # Where the predicate leaves no points, an edge must not drag the region outwards.
    for edge in _useful(_edges(known, condition, goes), hi):
        result = index.minimum(result, index.maximum(edge, index.number(lo)))
    for edge in _useful(_edges(index.times(known, -1), condition, goes), -lo):
        result = index.maximum(result, index.minimum(index.times(edge, -1), index.number(hi)))
    return index.add(index.sub(coordinate, known), index.clamp(result, lo, hi))


def _useful(edges: Iterator[Expr], most: int) -> list[Expr]:
    return [edge for edge in dict.fromkeys(edges) if edge.lo < most][:_MOST_EDGES]


def _varies(e: Expr) -> bool:
    return bool(e.uses & COORDS) and e.op is not Op.LOAD


def _variables(e: Expr) -> list[Expr]:
    return [part for part in walk([e], _varies) if part.op is Op.COORD]


def _without_nots(e: Expr, holds: bool) -> Expr:
    if e.op is Op.NOT:
        return _without_nots(e.args[0], not holds)
    if e.op in (Op.AND, Op.OR) and _varies(e):
        op = Op.AND if (e.op is Op.AND) == holds else Op.OR
        return node(op, BOOL, tuple(_without_nots(arg, holds) for arg in e.args))
    return e if holds else build.negate(e)


def _about(e: Expr, condition: Expr) -> Expr:
    """The conjuncts that bear on the variables of `e`, directly or through others."""
    parts = {part: set(_variables(part)) for part in build.conjuncts(condition)}
    reached = set(_variables(e))
    for _ in parts:
        reached = reached.union(*(used for used in parts.values() if used & reached))
    return build.all_of(part for part, used in parts.items() if used & reached)


def _edges(
    e: Expr, condition: Expr, goes: Callable[[Expr, Expr], bool], chain: int = 2
) -> Iterator[Expr]:
    """Upper bounds of `e`, each with an atom put in terms of others by one of the comparisons."""
    parts, terms = build.conjuncts(condition), index.terms(e)[0]
    for part in parts:
        if part.op is Op.OR:
            sides = [[e, *_edges(e, side, goes, 0)][:_MOST_EDGES] for side in part.args]
            if all(len(side) > 1 for side in sides):
                yield index.maximum(*(reduce(index.minimum, side[1:]) for side in sides))
        if part.op not in (Op.LE, Op.EQ) or part.args[0].type is not INDEX:
            continue
        if part.uses & ~SYMBOLS != COORDS:
            continue
        for sign in (1, -1) if part.op is Op.EQ else (1,):
            limit = index.times(part.args[0], sign)  # limit <= 0
            for atom, factor in index.terms(limit)[0].items():
                if (own := terms.get(atom, 0)) * factor > 0 and _varies(atom) and goes(atom, limit):
                    scaled = index.weighted([(e, abs(factor)), (limit, -abs(own))])
                    yield (edge := index.div(scaled, abs(factor)))
                    if chain:
                        others = build.all_of(other for other in parts if other is not part)
                        yield from _edges(edge, others, goes, chain - 1)


def _range(e: Expr, condition: Expr) -> tuple[int, int]:
    """Constant bounds. If the condition never holds, they are the one value nearest to zero."""
    lo, hi = -_greatest(index.times(e, -1), condition), _greatest(e, condition)
    return (lo, hi) if lo <= hi else (min(max(0, e.lo), e.hi),) * 2


def _greatest(e: Expr, condition: Expr) -> int:
    """Branch and bound over boxes of the variables, for conditions of any form."""
    edges = islice(_edges(e, condition, lambda atom, limit: True), 8 * _MOST_EDGES)
    most = min(map(greatest, [e, *edges]))
    nodes = walk([e, condition], _varies)
    own = _variables(e)
    boxes: list[tuple[int, int, bool, dict[Expr, Known]]] = []
    ticket = count(0, -1)  # among equals the newest is taken, so the search goes deep first

    def add(box: dict[Expr, Known]) -> None:
        table: dict[Expr, Any] = dict(box)
        for part in nodes:
            if part.args:
                args = [table.get(arg, arg) for arg in part.args]
                table[part] = within(part, sharpened(part.op, part.type, args, part.value))
        truth = table.get(condition, condition)
        if truth.hi:
            bound = min(table.get(e, e).hi, most)
            heapq.heappush(boxes, (-bound, next(ticket), bool(truth.lo), box))

    add({part: Known(INDEX, part.lo, part.hi) for part in nodes if part.op is Op.COORD})
    for _ in range(_MOST_BOXES):
        if not boxes or boxes[0][2]:
            break
        box = boxes[0][3]
        var = max(box, key=lambda v: (v in own and box[v].hi > box[v].lo, box[v].hi - box[v].lo))
        lo, hi = box[var].lo, box[var].hi
        if lo == hi:
            break
        heapq.heappop(boxes)
        for half in ((lo, (lo + hi) // 2), ((lo + hi) // 2 + 1, hi)):
            add(box | {var: Known(INDEX, *half)})
    return -boxes[0][0] if boxes else int(e.lo) - 1
