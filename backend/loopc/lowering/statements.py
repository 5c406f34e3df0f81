"""From the finished tree of loops to statements."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from loopc.ir import build, index
from loopc.ir.algorithm import StageId
from loopc.ir.directives import LoopKind, Partition
from loopc.ir.expr import FALSE, MEMORY, TRUE, Expr, node, rewrite
from loopc.ir.ops import Op
from loopc.ir.program import (
    Allocate,
    Block,
    Event,
    For,
    If,
    Message,
    Prefetch,
    Produce,
    Role,
    Statement,
    Storage,
    Store,
    expressions,
    loads,
)
from loopc.ir.upper_bounds import upper_bound
from loopc.lowering import regions
from loopc.lowering.context import Context
from loopc.lowering.placement import Placement
from loopc.lowering.predicates import on_coordinates
from loopc.lowering.ragged import row_tests, tests_in_bounds
from loopc.lowering.sharing import groups_in_order, in_order
from loopc.lowering.tree import Loop, Nest, Realization
from loopc.lowering.trimming import trimmed
from loopc.schedule.order import ordered_rvars, reordered_or_concurrent

_CACHE_LINE = 64


def guarded(conditions: Sequence[Expr], body: Block) -> Block:
    condition = build.all_of(conditions)
    if condition is FALSE or not body:
        return ()
    return body if condition is TRUE else (If(condition, body),)


class Writer:
    def __init__(self, context: Context, placement: Placement) -> None:
        self.context, self.placement = context, placement
        self.nests: dict[Store, Nest] = {}
        self.groups: dict[Loop, list[Nest]] = {}  # by the outermost loop, which they share
        self.sources: dict[tuple[Nest, str], Realization] = {
            (nest, name): r
            for name, realizations in placement.realizations.items()
            for r in realizations
            for nest in (*r.uses, *r.nests)
        }

    def steps(self) -> list[Produce]:
        root = self.placement.root
        inside: dict[Loop, list[Realization]] = {}  # stored at root, but used by one step only
        for r in root.stored:
            if r.compute is not root:
                inside.setdefault(r.compute.path[1], []).append(r)
        steps = []
        for group in groups_in_order(root):
            step = self._produce(group)
            if step.body:
                body = _allocated(inside.get(group[0].loops[0], []), step.body)
                steps.append(Produce(step.stages, body))
        return steps

    def _produce(self, nests: list[Nest]) -> Produce:
        self.groups[nests[0].loops[0]] = nests
        return Produce(tuple(nest.stage for nest in nests), self._loops(nests, 0))

    def _loops(self, nests: list[Nest], i: int) -> Block:
        """The loops from number `i` inwards, of nests that share all those before it."""
        groups: dict[Loop | Nest, list[Nest]] = {}
        for nest in nests:
            groups.setdefault(nest.loops[i] if i < len(nest.loops) else nest, []).append(nest)
        block: list[Statement] = []
        for group in in_order(list(groups.values())):
            nest = group[0]
            loop = nest.loops[i] if i < len(nest.loops) else None
            body = self._loop(loop, group, i) if loop else self._store(nest)
            if i and nest.loops[i - 1].shared and not (loop and loop.shared):
                body = guarded(self._own_guards(nest), body)
            block += body
        return tuple(block)

    def _own_guards(self, nest: Nest) -> list[Expr]:
        """What a nest must test inside its shared loops, which may run further for others."""
        known = {index.below(loop.var, loop.extent) for loop in nest.loops if loop.shared}
        known.add(_any_condition(self.groups[nest.loops[0]]))
        return [test for test in (*nest.guards, nest.realization.condition) if test not in known]

    def _loop(self, loop: Loop, nests: list[Nest], i: int) -> Block:
        early: list[Statement] = []
        body: list[Statement] = [s for nest in nests for s in self._prefetches(nest, loop)]
        for group in groups_in_order(loop) if loop.computed else ():
            made = guarded([_any_condition(group)], (self._produce(group),))
            (early if group[0].realization.early else body).extend(made)
        block = _allocated(loop.stored, (*body, *self._loops(nests, i + 1)))
        if loop.warm_up:
            counter = index.loop_var(loop.depth, loop.label, -loop.warm_up, loop.var.hi)
            block = (*early, *guarded([index.at_most(index.ZERO, counter)], block))
        start, extent = index.number(-loop.warm_up), index.plus(loop.extent, loop.warm_up)
        guards: Sequence[Expr] = loop.guards
        if loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL) and not (loop.shared or loop.warm_up):
            nest = nests[0]
            if nest.schedule.is_skewed:
                start, extent, guards = trimmed(guards, loop.depth, extent)
            if rows := [*row_tests(nest, loop, lambda e: self._lowered(nest, [e])[e])]:
                extent = index.sub(trimmed(rows, loop.depth, index.add(start, extent))[1], start)
        block = guarded(guards, block)
        if not block:
            return ()
        stage = loop.nest.stage if loop.nest else nests[0].stage
        rest = loop.kind, block, self._partition(loop), loop.reduction
        return (For(stage, loop.name, loop.depth, start, extent, *rest),)

    @staticmethod
    def _partition(loop: Loop) -> Partition:
        """Only the first steps of a folded recurrence need to compute their starting values."""
        ring = loop.nest.realization.ring if loop.nest else None
        is_time = loop.reduction and loop.parent is not None and not loop.parent.reduction
        if ring and not ring.filled and is_time and loop.partition is Partition.Auto:
            return Partition.Always
        return loop.partition

    def _storages(self, nest: Nest, name: str) -> tuple[Storage, ...]:
        inputs = self.context.inputs
        return (inputs[name],) if name in inputs else self.sources[nest, name].storages

    def _lowered(self, nest: Nest, roots: Sequence[Expr]) -> dict[Expr, Expr]:
        """Each node of some expressions of a body, in terms of its loops and storages."""
        made: dict[Expr, Expr] = {}

        def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
            if e.op is Op.COORD:
                made[e] = nest.coordinates[e.value.number]
            elif e.op is Op.LOAD:
                made[e] = node(
                    Op.LOAD, e.type, args, self._storages(nest, e.value.name)[e.value.element]
                )
            else:
                made[e] = build.rebuild(e, args)
            return made[e]

        rewrite(roots, change)
        return made

    def _store(self, nest: Nest) -> Block:
        body, name = nest.body, nest.stage.func
        if all(e.op is Op.UNDEF for e in self.context.algorithm.definition(nest.stage).values):
            return ()

        def lowered(roots: Sequence[Expr]) -> tuple[Expr, ...]:
            return tuple([made[e] for e in roots])

        extra = [e for effect in body.effects for e in (effect.condition, *effect.args)]
        made = self._lowered(nest, [*body.roots, *extra])
        storages, atomic = nest.realization.storages, nest.schedule.atomic
        store, *scattered = (
            Store(nest.stage, storages, lowered(at), lowered(values), atomic)
            for at, values in body.assignments
        )
        store = replace(store, scattered=tuple(scattered)) if scattered else store
        block: list[Statement] = list(self._load_traces(expressions(store)))
        for effect in body.effects:
            event = Event(effect.message, lowered(effect.args))
            block += guarded([made[effect.condition]], (event,))
        if nest.realization.schedule.trace_stores:
            block += [
                Event(Message("store", (name, n)), (*part.index, value))
                for part in store.parts
                for n, value in enumerate(part.values)
            ]
        first, ended = build.conjuncts(on_coordinates(body.predicate)), tests_in_bounds(nest)
        rest = [made[c] for c in build.conjuncts(body.predicate) if c not in (*first, *ended)]
        if rest and not block and self._may_blend(nest):
            store, rest = _blended(store, rest, nest)
        self.nests[store] = nest
        return guarded([made[c] for c in first], guarded(rest, (*block, store)))

    def _may_blend(self, nest: Nest) -> bool:
        """Whether a step that a `where` on data rejects may run, and write back the old value."""
        if nest.body.bounded_by_data or nest.body.scattered or nest.schedule.atomic:
            return False
        definition = self.context.algorithm.definition(nest.stage)
        _, meet = reordered_or_concurrent(ordered_rvars(nest.stage.func, definition), nest.schedule)
        return not meet

    def _load_traces(self, roots: Sequence[Expr]) -> list[Event]:
        funcs, inputs = self.context.resolved.funcs, self.context.algorithm.inputs
        return [
            Event(Message("load", (e.value.name, e.value.element)), (*e.args, e))
            for e in loads(roots)
            if (funcs.get(e.value.name) or inputs[e.value.name]).trace_loads
        ]

    def _prefetches(self, nest: Nest, loop: Loop) -> Block:
        """Fetch the box that the loop's body reads, as it will be some iterations from now."""
        block: list[Statement] = []
        for request in nest.schedule.prefetches:
            if (nest.stage, request.at) not in loop.names:
                continue
            uses = [use for use in self.placement.uses[request.source] if loop in use.domains]
            box = regions.read_at(loop, request.source, uses)
            if not box or any(side.uses & MEMORY for side in box):
                continue
            source = self.sources.get((uses[0], request.source))
            if source and source.store.depth >= loop.depth:
                continue
            ahead = next(
                other for other in nest.loops if (nest.stage, request.ahead) in other.names
            )
            offset = self.context.integer(request.offset, f"The prefetch offset of {nest.stage}")
            later = {ahead.depth: index.plus(ahead.var, offset)}
            starts = build.substitute([side.lo for side in box], later)
            for storage in self._storages(uses[0], request.source):
                sides = zip(box, storage.extent_exprs, strict=True)
                extents = [index.minimum(upper_bound(side.extent, n), n) for side, n in sides]
                block += _prefetch_box(nest.stage, storage, loop.depth + 1, starts, extents)
        return tuple(block)


def _blended(store: Store, tests: list[Expr], nest: Nest) -> tuple[Store, list[Expr]]:
    """Tests that differ by lane become a select, which every machine has. The others are left.

    vector x: if g[x] > 0: f[x] = v  ->  vector x: f[x] = select(g[x] > 0, v, f[x])
    """
    vectors = (loop for loop in nest.loops[-1].path if loop.kind is LoopKind.VECTOR)
    lanes = sum(index.loop_bit(loop.depth) for loop in vectors)
    holds = build.all_of(test for test in tests if test.uses & lanes)
    values = tuple(
        build.select(holds, value, node(Op.LOAD, value.type, store.index, storage))
        for value, storage in zip(store.values, store.storages, strict=True)
    )
    return replace(store, values=values), [test for test in tests if not test.uses & lanes]


def _any_condition(group: list[Nest]) -> Expr:
    """Whether some window of the nests has points to add."""
    return reduce(
        partial(build.binary, Op.OR), dict.fromkeys(n.realization.condition for n in group)
    )


def _allocated(realizations: Sequence[Realization], body: Block) -> Block:
    storages = tuple(s for r in reversed(realizations) for s in r.storages if s.role is Role.LOCAL)
    return (Allocate(storages, body),) if storages else body


def _over_box(stage: StageId, name: str, depth: int, trips: list[Expr], body: Statement) -> Block:
    """Serial loops around `body`, with dimension 0 innermost."""
    for d, count in enumerate(trips):
        at = depth + len(trips) - 1 - d
        body = For(stage, f"{name}{d}", at, index.ZERO, count, LoopKind.SERIAL, (body,))
    return (body,)


def _counters(stage: StageId, name: str, depth: int, trips: list[Expr]) -> list[Expr]:
    return [
        index.loop_var(depth + len(trips) - 1 - d, f"{stage.func}.{name}{d}", 0, count.hi - 1)
        for d, count in enumerate(trips)
    ]


def _prefetch_box(
    stage: StageId, storage: Storage, depth: int, starts: tuple[Expr, ...], extents: list[Expr]
) -> Block:
    gaps = (abs(stride.hi) * storage.type.bytes for stride in storage.stride_exprs)
    steps = [max(_CACHE_LINE // max(gap, 1), 1) for gap in gaps]
    trips = [index.div(index.plus(n, k - 1), k) for n, k in zip(extents, steps, strict=True)]
    moves = zip(starts, _counters(stage, "prefetch", depth, trips), steps, strict=True)
    at = tuple(index.add(start, index.times(counter, step)) for start, counter, step in moves)
    return _over_box(stage, "prefetch", depth, trips, Prefetch(storage, at))


def crop(
    stage: StageId, sources: tuple[Storage, ...], targets: tuple[Storage, ...], output: Storage
) -> Produce:
    """The step that copies an output's region to or from the larger one that is computed."""
    trips = list(output.extent_exprs)
    at = tuple(map(index.add, output.mins, _counters(stage, "crop", 0, trips)))
    values = tuple(node(Op.LOAD, source.type, at, source) for source in sources)
    return Produce((stage,), _over_box(stage, "crop", 0, trips, Store(stage, targets, at, values)))
