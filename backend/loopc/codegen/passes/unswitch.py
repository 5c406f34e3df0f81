"""Loop unswitching: test once, outside a loop, that the sizes fill its vectors and unrolled loops.

    for xo: vectorized xi: if xi < width: body

becomes

    if 16 <= width: for xo: vectorized xi: body
    else:           for xi in [0, width): body

Only code for any size has such guards. The copy for small sizes is kept small, so that it costs
little to compile: its unrolled loops are rolled up, or if it has none, its vector loops.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from loopc.codegen.passes.partition import highest, outside_guards, unpartitioned
from loopc.ir import build, index
from loopc.ir.algorithm import StageId
from loopc.ir.directives import EXPANDED_KINDS, LoopKind
from loopc.ir.expr import ARGS, FALSE, MEMORY, SYMBOLS, TRUE, Expr
from loopc.ir.extremes import greatest
from loopc.ir.inequalities import solve
from loopc.ir.intervals import Interval, between
from loopc.ir.ops import Op
from loopc.ir.program import Block, For, If, Statement, Storage, children, statements
from loopc.ir.rewriting import Rewriter, bind, map_bodies, map_exprs
from loopc.ir.types import INDEX

Loops = tuple[For, ...]
_LARGEST_TILE = 4096  # in bytes


def unswitch(block: Block, around: Loops = ()) -> Block:
    if not any(isinstance(s, If) and s.condition.uses & SYMBOLS for s in statements(block)):
        return block
    return tuple(_unswitched(s, around) for s in block)


def _is_host(s: Statement) -> bool:
    """A reduction's loop stays with the code that starts and ends it, which may share registers."""
    return isinstance(s, For) and s.kind not in EXPANDED_KINDS and not s.reduction


def _guards(block: Block, inner: Loops = ()) -> Iterator[tuple[Expr, Loops]]:
    """Those that no other host loop is around, each with the loops on the way to it."""
    for s in block:
        if isinstance(s, If) and not s.otherwise:
            yield from ((test, inner) for test in build.conjuncts(s.condition))
        if not _is_host(s):
            yield from _guards(children(s), (*inner, s) if isinstance(s, For) else inner)


def _spans(loops: Loops) -> dict[int, Interval]:
    return {x.depth: between(0, x.extent.hi - 1) for x in loops if x.kind in EXPANDED_KINDS}


def _unswitched(s: Statement, around: Loops) -> Statement:
    if isinstance(s, For) and s.kind is LoopKind.VECTOR:
        return s
    inner = (*around, s) if isinstance(s, For) else around
    may_host = isinstance(s, For) and (
        _is_host(s) or (s.reduction and not any(map(_is_host, around)))
    )
    limits: dict[Expr, Expr] = {}  # for each guard, what is at most zero if it always holds
    guarded: list[For] = []
    for test, loops in _guards(children(s)) if may_host else ():
        own = [x for x in loops if x.kind in EXPANDED_KINDS and test.uses & index.loop_bit(x.depth)]
        if own and test.op is Op.LE and test.args[0].type is INDEX and test.uses & SYMBOLS:
            limit = highest(test.args[0], _spans(loops))
            if index.deepest_loop(limit) < inner[-1].depth and not limit.uses & (MEMORY | ARGS):
                limits[test] = outside_guards(limit, around)
                guarded += own
    full = build.all_of(index.at_most(limit, index.ZERO) for limit in limits.values())
    if not limits or full is FALSE:
        return map_bodies(s, lambda body: unswitch(body, inner))
    assert isinstance(s, For)
    unrolled = [x for x in guarded if x.kind is LoopKind.UNROLLED]
    large = (map_bodies(s, lambda body: unswitch(_assuming(body, limits), inner)),)
    small: Block = (s,)
    if _runs_once_unless(s, limits.values(), max(x.extent.hi for x in guarded)):
        small = bind(s.body, {s.depth: s.min})
    chosen = {(x.stage, x.depth) for x in unrolled or guarded}
    return If(full, large, _OwnTiles().block(_rolled(small, chosen, not unrolled)), likely=True)


def _runs_once_unless(loop: For, limits: Iterable[Expr], lanes: int) -> bool:
    """Whether a loop has one iteration if any limit is positive, as when it counts vectors."""
    more = index.times(index.plus(loop.extent, -2), lanes)
    return loop.extent.lo > 0 and all(greatest(index.add(more, e)) <= 0 for e in limits)


def _assuming(block: Block, limits: dict[Expr, Expr]) -> Block:
    """Take the guards to hold, and settle the choices that follow from that."""
    uses, known = 0, set(limits.values())
    for limit in known:
        uses |= limit.uses

    def follows(e: Expr) -> bool:
        return any(greatest(index.sub(e, limit)) <= 0 for limit in known)

    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        if e in limits:
            return TRUE
        e = build.rebuild(e, args)
        if e.op in (Op.MIN, Op.MAX) and e.type is INDEX and not e.uses & ~uses:
            for low, high in (e.args, e.args[::-1]):
                if follows(index.sub(low, high)):
                    return low if e.op is Op.MIN else high
        return e

    return map_exprs(block, change, SYMBOLS)


class _OwnTiles(Rewriter):
    """A rolled loop's offsets are not constants, and would keep a shared tile out of registers."""

    def allocation(self, storage: Storage) -> Storage:
        if storage.element_count.hi * storage.type.bytes > _LARGEST_TILE:
            return storage
        self.storages[storage] = replace(storage), lambda at: at
        return self.storages[storage][0]


def _rolled(block: Block, loops: Collection[tuple[StageId, int]], scalar: bool) -> Block:
    """Make some loops serial. With `scalar`, so are the vector and unrolled loops around them."""

    def is_chosen(s: Statement) -> bool:
        return isinstance(s, For) and s.kind in EXPANDED_KINDS and (s.stage, s.depth) in loops

    def roll(s: Statement) -> Statement:
        made = map_bodies(s, lambda body: tuple(map(roll, body)))
        if not isinstance(made, For) or made.kind not in EXPANDED_KINDS:
            return made
        rolls = is_chosen(s) or (scalar and any(map(is_chosen, statements((s,)))))
        return _shortened(replace(made, kind=LoopKind.SERIAL)) if rolls else made

    return unpartitioned(tuple(map(roll, block)))


def _shortened(loop: For) -> For:
    """End a loop where its guard would start to fail."""
    match loop.body:
        case (If(condition, body, ()),) if loop.min is index.ZERO and not condition.uses & MEMORY:
            first, stop = solve(condition, loop.depth, loop.min, loop.extent) or (None, None)
            if first is index.ZERO and stop is not None:
                return replace(loop, extent=stop, body=body)
    return loop
