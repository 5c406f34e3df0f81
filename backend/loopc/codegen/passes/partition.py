"""Loop partitioning: give a loop a steady state in which its clamps and guards do nothing.

    for xo in [0, 96): vectorized xi: src[clamp(16*xo + xi - 1, 0, 1535)]

becomes the first iteration alone, where the clamp is a constant shuffle, and then

    for xo in [1, 96): vectorized xi: src[16*xo + xi - 1]

A "choice" is a `min`, `max`, `<=` or wrapping `%` on coordinates. The steady state takes the likely
side of each, as Halide does with `likely`; the prologue and epilogue keep the original body.
"""

from dataclasses import replace
from functools import partial

from loopc.ir import build, index
from loopc.ir.directives import EXPANDED_KINDS, LoopKind, Partition
from loopc.ir.expr import ARGS, FALSE, MEMORY, TRUE, Expr, rewrite, walk
from loopc.ir.extremes import greatest, least
from loopc.ir.inequalities import solve_nonpositive
from loopc.ir.intervals import Interval, intervals
from loopc.ir.ops import Op
from loopc.ir.program import Block, For, If, Statement, expressions, statements
from loopc.ir.rewriting import bind, map_bodies, map_exprs, tidy_loop
from loopc.ir.types import INDEX

#: Up to this many iterations of prologue and epilogue are peeled, so their indices are constants.
_PEELED = 3
#: A reduction this short is not partitioned itself; the loop around it is.
_MOST_TAPS = 16
#: With this few operations, even the `min` of a shifted last vector is worth removing.
_SMALL_BODY = 40
_NARROW_TILE = 16
#: A body with more operations than this is not copied.
_LARGEST_BODY = 4000
#: Bounds are found for each choice separately, so nested choices take quadratic time.
_MOST_NESTED = 64
#: Added to a loop's depth for the counter that tells its prologue from its epilogue.
_EDGE_DEPTH = 256


def partition(block: Block, around: tuple[For, ...] = ()) -> Block:
    out: list[Statement] = []
    for s in block:
        if isinstance(s, For) and s.kind is LoopKind.VECTOR:
            out.append(s)  # a loop inside it cannot have other bounds for each lane
            continue
        inner = (*around, s) if isinstance(s, For) else around
        s = map_bodies(s, partial(partition, around=inner))
        if (
            isinstance(s, For)
            and s.kind not in EXPANDED_KINDS
            and s.partition is not Partition.Never
        ):
            out += _Partitioner(s, around).result()
        else:
            out.append(s)
    return tuple(out)


def unpartitioned(block: Block) -> Block:
    """For code that seldom runs, and so should be short."""
    made = (map_bodies(s, unpartitioned) for s in block)
    return tuple(replace(s, partition=Partition.Never) if isinstance(s, For) else s for s in made)


def _is_short(loop: For) -> bool:
    """Whether a loop is too short for a steady state, like a vector or the taps of a filter."""
    if loop.min is not index.ZERO or loop.partition is Partition.Always:
        return loop.kind in EXPANDED_KINDS
    return loop.kind in EXPANDED_KINDS or loop.extent.hi <= (_MOST_TAPS if loop.reduction else 0)


def highest(e: Expr, loops: dict[int, Interval]) -> Expr:
    """The most that an index reaches as some loops run."""
    bits = sum(index.loop_bit(depth) for depth in loops)
    return intervals([e], bits, lambda var: loops[var.value.depth])[0].hi if e.uses & bits else e


def outside_guards(e: Expr, around: tuple[For, ...]) -> Expr:
    """Give counters their loops' whole ranges. A narrower one holds only under a stage's guard."""
    loops = {loop.depth: loop for loop in around}

    def change(part: Expr, args: tuple[Expr, ...]) -> Expr:
        if part.op is Op.LOOP and (loop := loops.get(part.value.depth)):
            lo, hi = least(loop.min), greatest(index.add(loop.min, loop.extent)) - 1
            return index.loop_var(loop.depth, part.value.label, min(lo, part.lo), max(hi, part.hi))
        return build.rebuild(part, args)

    bits = sum(map(index.loop_bit, loops))
    return rewrite([e], change, lambda part: part.uses & bits)[0]


def _is_choice(e: Expr) -> bool:
    """Whether a node picks between cases by coordinates, and one case may hold nearly always."""
    if e.op is Op.MOD and e.type is INDEX and e.args[1].op is Op.CONST:
        return bool(e.args[1].value > 16 and e.args[0].hi - e.args[0].lo < 3 * e.args[1].value)
    return e.op in (Op.MIN, Op.MAX, Op.LE) and e.args[0].type is INDEX


def _nesting(choices: list[Expr]) -> int:
    depths: dict[Expr, int] = {}
    for e in walk(choices):
        depths[e] = max([depths[a] for a in e.args], default=0) + _is_choice(e)
    return max(depths.values())


def _at_midpoint(e: Expr) -> int:
    return index.estimate(e, lambda var: (max(var.lo, 0) + min(var.hi, 1 << 20)) // 2)


class _Partitioner:
    def __init__(self, loop: For, around: tuple[For, ...]) -> None:
        self.loop, self.around, self.bit = loop, around, index.loop_bit(loop.depth)
        self.inner: dict[int, Interval] = {}  # the short loops inside
        self.lasts: dict[tuple[int, str], int] = {}  # their last iterations, by depth and label
        self.lanes = self.serial = 0  # the bits of the inner loops of each kind
        #: For each choice that is settled, what is at most zero in the steady state.
        self.limits: dict[Expr, list[Expr]] = {}
        self.operands: dict[Expr, tuple[Expr, ...]] = {}  # that a settled select still has
        self.splits = loop.kind is LoopKind.SERIAL  # if not, each iteration tests the limits
        self.all = list(statements(loop.body))
        rare = (statements(s.otherwise) for s in self.all if isinstance(s, If) and s.likely)
        self.rare = {s for block in rare for s in block}
        vectors = [s for s in self.all if isinstance(s, For) and s.kind is LoopKind.VECTOR]
        in_vectors = {s for vector in vectors for s in statements(vector.body)}
        #: What a choice may not depend on. For a short loop, that includes outer counters.
        self.unknown = MEMORY | ARGS | (self.bit - 1) * _is_short(loop)
        for s in self.all:
            if isinstance(s, For) and not (
                _is_short(s) or (s in in_vectors and s.min is index.ZERO)
            ):
                self.serial |= index.loop_bit(s.depth)
            elif isinstance(s, For):
                last = max(
                    s.extent.hi - 1, self.inner[s.depth].hi.value if s.depth in self.inner else 0
                )
                self.inner[s.depth] = Interval(index.ZERO, index.number(last))
                key = s.depth, f"{s.stage.func}.{s.name}"
                self.lasts[key] = max(s.extent.hi - 1, self.lasts.get(key, 0))
                self.lanes |= index.loop_bit(s.depth) * (s.kind is LoopKind.VECTOR)

    def result(self) -> Block:
        loop = self.loop
        if not self._is_worth_it():
            return (loop,)
        steady = map_exprs(loop.body, self._take_likely, self.bit)
        if not (limits := self._limits_in_use()):
            return (loop,)
        if self.splits:
            return self._split(steady, limits)
        inside = build.all_of(index.at_most(limit, index.ZERO) for limit in limits)
        return (loop if inside is FALSE else replace(loop, body=(If(inside, steady, loop.body),)),)

    def _limits_in_use(self) -> list[Expr]:
        """Not those of the choices in a side of a select that the steady state never takes."""
        seen = dict.fromkeys(e for s in self.all for e in expressions(s))
        pending = list(seen)
        for e in pending:
            fresh = [a for a in self.operands.get(e, e.args) if a.uses & self.bit and a not in seen]
            seen |= dict.fromkeys(fresh)
            pending += fresh
        return [limit for e, own in self.limits.items() if e in seen for limit in own]

    def _decides(self, e: Expr) -> bool:
        """Whether this is the innermost loop whose partitioning could remove a choice."""
        return bool(
            e.uses & self.bit and not e.uses & (self.unknown | self.serial) and _is_choice(e)
        )

    def _is_worth_it(self) -> bool:
        """A choice that varies by lane forces a gather, and any one slows a scalar inner loop."""
        usual = [s for s in self.all if s not in self.rare]
        nodes = walk([e for s in usual for e in expressions(s)])
        if len(nodes) > _LARGEST_BODY:
            return False
        choices = [e for e in nodes if self._decides(e)]
        if not choices or _nesting(choices) > _MOST_NESTED:
            return False
        wrapping = set(walk(e.args[1] for e in nodes if e.op is Op.SELECT and e.type is INDEX))
        outermost = [e for e in choices if e not in wrapping]  # a mirror's `%` is for its edges
        if any(self._is_fused(e) for e in walk(outermost, lambda e: e.op is not Op.SELECT)):
            self.splits = False
        if self.loop.partition is Partition.Always or any(e.uses & self.lanes for e in choices):
            return True
        if not self.serial and (not self.lanes or len(nodes) <= _SMALL_BODY):
            return True
        # An inner loop was partitioned, but is so short that its bounds cost as much as its body.
        partitioned = [s for s in usual if isinstance(s, For) and s.partition is Partition.Never]
        bounds = walk([s.extent for s in partitioned if 1 < s.extent.hi <= _NARROW_TILE])
        if not set(choices).isdisjoint(bounds):
            return True
        # A window that slides at the grain of a vector adds one row, but for its first time.
        for extent in (s.extent for s in usual if isinstance(s, For)):
            tested = any(e.op is Op.LE and e in choices for e in walk([extent]))
            if tested and greatest(extent) <= _NARROW_TILE:
                return True
        # A guard on a short loop, or a shifted last vector whose phase under `//` is unknown.
        unrolled = sum(map(index.loop_bit, self.inner))
        phased = [
            e.args[0]
            for e in nodes
            if e.op in (Op.DIV, Op.MOD) and e.type is INDEX and e.uses & self.lanes
        ]
        return any(e.op is Op.LE and e.uses & unrolled for e in choices) or any(
            atom in choices for e in phased for atom in index.terms(e)[0]
        )

    def _is_fused(self, e: Expr) -> bool:
        """As `xy % 96` of a fused loop: edges recur in each row, so no range is free of them."""
        return e.op is Op.MOD and bool(e.uses & self.bit) and not _is_choice(e)

    def _take_likely(self, old: Expr, args: tuple[Expr, ...]) -> Expr:
        """Replace a choice by its likely case, and note when that case holds."""
        if old.op is Op.SELECT and args[0].op is Op.CONST:
            self.operands[old] = old.args[0], old.args[1 if args[0] is TRUE else 2]
        e = build.rebuild(old, args)
        if not self._decides(e):
            return e
        a, b = e.args
        if e.op is Op.MOD:
            likely = index.plus(a, -(_at_midpoint(a) // b.value) * b.value)
            limits = [index.times(likely, -1), index.plus(likely, 1 - b.value)]
        elif e.op is Op.LE:
            likely = TRUE if _at_midpoint(a) <= 0 or self._is_guard(e) else FALSE
            limits = [a if likely is TRUE else index.sub(index.ONE, a)]
        else:
            excess = index.sub(a, b) if e.op is Op.MIN else index.sub(b, a)
            if (a.uses ^ b.uses) & self.lanes:
                first = bool(a.uses & self.lanes)
            else:
                first = _at_midpoint(excess) <= 0
            likely, limits = (a, [excess]) if first else (b, [index.times(excess, -1)])
        limits = [outside_guards(self._highest(limit), self.around) for limit in limits]
        if self.splits and self._steady_range(limits) is None:
            return e
        self.limits[old] = limits
        return likely

    def _highest(self, limit: Expr) -> Expr:
        """As the short loops run. Those of two stages may have one depth and differ in length."""
        spans: dict[int, Interval] = {}
        for e in walk([limit]):
            if e.op is Op.LOOP and (depth := e.value.depth) in self.inner:
                any_stage = self.inner[depth].hi.value
                last = max(self.lasts.get((depth, e.value.label), any_stage), e.hi)
                last = max(min(last, any_stage), spans[depth].hi.value if depth in spans else 0)
                spans[depth] = Interval(index.ZERO, index.number(last))
        return highest(limit, spans)

    def _is_guard(self, test: Expr) -> bool:
        guards = (s for s in self.all if isinstance(s, If) and not s.otherwise)
        return bool(test.uses & self.lanes) and any(
            test in build.conjuncts(s.condition) for s in guards
        )

    def _steady_range(self, limits: list[Expr]) -> tuple[Expr, Expr] | None:
        """The first iteration in which no limit is positive, and the one after the last."""
        loop = self.loop
        span: tuple[Expr, Expr] | None = loop.min, index.add(loop.min, loop.extent)
        for limit in dict.fromkeys(limits):
            span = span and solve_nonpositive(limit, loop.depth, *span)
        return span

    def _split(self, steady: Block, limits: list[Expr]) -> Block:
        loop = self.loop
        end = index.add(loop.min, loop.extent)
        first, stop = self._steady_range(limits) or (end, end)
        first = index.minimum(first, index.maximum(end, loop.min))
        stop = index.maximum(stop, first)
        before, after = index.sub(first, loop.min), index.sub(end, stop)

        def part(start: Expr, extent: Expr, body: Block) -> Block:
            made = replace(loop, min=start, extent=extent, body=body, partition=Partition.Never)
            return tidy_loop(made) if extent.hi > 0 and body else ()

        middle = part(first, index.sub(stop, first), steady)
        if (
            all(e.op is Op.CONST for e in (first, stop, before, after))
            and before.value + after.value <= _PEELED
            and self.lanes
        ):
            edges = [range(loop.min.value, first.value), range(stop.value, end.value)]
            head, tail = (
                [s for v in edge for s in bind(loop.body, {loop.depth: index.number(v)})]
                for edge in edges
            )
            return (*head, *middle, *tail)
        if not middle and steady:
            return (loop,)
        if before.hi <= 0 or after.hi <= 0:
            return (*part(loop.min, before, loop.body), *middle, *part(stop, after, loop.body))
        # One copy of the original body serves as both prologue and epilogue.
        side = index.loop_var(loop.depth + _EDGE_DEPTH, "edge", 0, 1)
        leading = index.at_most(side, index.ZERO)
        edge = part(
            build.select(leading, loop.min, stop), build.select(leading, before, after), loop.body
        )
        both = (*edge, If(leading, middle))
        return (
            For(loop.stage, "edge", side.value.depth, index.ZERO, index.number(2), loop.kind, both),
        )
