"""Fold a recurrence along its time: keep only the last few steps, in a ring.

    u[x, t]  ->  u[x, t % 3], or under skew(t, x)  u[x, (t + x) % 3]

The second is the same ring, turned a little further in each column, so that a wavefront is dense.

If the starting values are the same at every time, the pure stage fills the ring with them. If not,
the ring holds only what the recurrence writes, and any other point is computed where it is read.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from loopc.ir import build, index
from loopc.ir.algorithm import Definition, Function
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr, const, node, rewrite, walk, with_args
from loopc.ir.intervals import Interval, contains
from loopc.ir.ops import Op
from loopc.ir.types import I32
from loopc.lowering.context import Context
from loopc.lowering.tree import Ring
from loopc.schedule.conflicts import find_conflict
from loopc.schedule.distances import flow_distance, is_kept
from loopc.schedule.fusion import shared_loops
from loopc.schedule.order import own_calls, own_reads, reordered_or_concurrent
from loopc.schedule.recurrence import FARTHEST, Recurrence, Sweeps, is_invariant, recurrence_of
from loopc.schedule.resolved import ROOT
from loopc.schedule.transforms import Fuse, Skew, Transform

_LONGEST_RING = 4096
_UNMOVABLE = (Op.UNDEF, Op.PRINT, Op.REQUIRE)


def ring_of(context: Context, name: str) -> Ring | None:
    if name not in context.rings:
        context.rings[name] = _ring(context, context.algorithm.functions[name])
    return context.rings[name]


def slot(ring: Ring, at: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Where a point is stored."""
    turned = index.mod(index.weighted([(at[d], k) for d, k in ring.phase]), ring.size)
    return (*at[: ring.time], turned, *at[ring.time + 1 :])


def writes(ring: Ring, number: int, at: tuple[Expr, ...]) -> Expr:
    """Whether a definition, which must be an update, writes a point."""
    box = ring.boxes[number - 1]
    return contains(tuple(box.values()), tuple(Interval(at[d], at[d]) for d in box))


def iteration(ring: Ring, number: int, at: tuple[Expr, ...]) -> Iterator[tuple[str, Expr]]:
    """The RVars with which an update writes a point, or else the nearest one that it writes."""
    for d, (rvar, sign, start) in ring.sweeps[number - 1].items():
        if rvar is not None:
            lo, hi = ring.boxes[number - 1][d]
            inside = index.maximum(index.minimum(at[d], hi), lo)
            yield rvar, build.cast(I32, index.times(index.sub(inside, start), sign))


def _ring(context: Context, function: Function) -> Ring | None:
    name, recurrence = function.name, recurrence_of(function)
    if recurrence is None or not _may_change_layout(context, function, recurrence):
        return None
    sweeps = tuple(_in_numbers(context, own) for own in recurrence.sweeps)
    boxes = tuple(map(partial(_written, context), function.definitions[1:], sweeps))
    ends = [end for box in boxes for side in box.values() for end in side]
    if any(end.op is Op.CONST and abs(end.value) >= FARTHEST for end in ends):
        return None
    if any(side.extent.lo < 1 for box in boxes[:-1] for side in box.values()):
        return None
    time, schedule = recurrence.time, context.resolved.funcs[name]
    steps, var = boxes[-1][time].extent, function.args[time]
    phase = _phase(sweeps[-1], time, schedule.stages[-1].transforms)
    wanted = _steps_wanted(context, name, time, boxes[-1][time], sweeps[-1][time].sign)
    movable = _can_start_anywhere(context, function)
    uses_time = any(e.op is Op.VAR and e.value == var for e in walk(function.definitions[0].values))
    filled = wanted is not None and len(sweeps) == 1 and not uses_time
    update = function.definitions[-1]
    if (not filled or update.args in own_reads(name, update)) and not movable:
        return None
    ring = Ring(time, 0, phase, filled, sweeps, boxes)
    if size := wanted and _size(context, function, ring, max(wanted, recurrence.steps)):
        context.note(name, "fold", True, f"is folded to {size} along {var}")
    elif len(phase) > 1 and steps.op is Op.CONST and movable:
        size, ring = max(steps.value, 1), ring._replace(filled=False)
    else:
        return None
    if len(phase) > 1:
        context.note(name, "storage", True, "is stored by wavefronts")
    return ring._replace(size=size)


def _may_change_layout(context: Context, function: Function, recurrence: Recurrence) -> bool:
    resolved, var = context.resolved, function.args[recurrence.time]
    schedule = resolved.funcs[function.name]
    return not (
        resolved.keeps_every_step
        or function.name in context.algorithm.outputs
        or (context.any_size and resolved.source)  # each specialization would want its own ring
        or schedule.trace_loads
        or schedule.trace_stores
        or any(bound.var == var for bound in schedule.bounds)
        or any(dim.var == var and dim.bound is not None for dim in schedule.storage)
        or not shared_loops(resolved.funcs).keys().isdisjoint(function.stages)
        or any(e.op in _UNMOVABLE for d in function.definitions[:-1] for e in d.nodes)
        or any(e.op is Op.UNDEF for e in function.definitions[-1].nodes)
    )


def _can_start_anywhere(context: Context, function: Function) -> bool:
    """Whether all that the starting values are made from is there for any stage to read."""
    funcs, functions = context.resolved.funcs, context.algorithm.functions
    pending = [name for d in function.definitions[:-1] for name in d.callees if name in funcs]
    for name in pending:
        if name not in context.inlined:
            if funcs[name].compute != ROOT:
                return False
        elif any(e.op in _UNMOVABLE for e in functions[name].definitions[0].nodes):
            return False
        else:
            pending += [other for other in functions[name].producers if other not in pending]
    return True


def _in_numbers(context: Context, sweeps: Sweeps) -> Sweeps:
    return {d: s._replace(start=context.size(s.start, "A coordinate")) for d, s in sweeps.items()}


def _written(context: Context, definition: Definition, sweeps: Sweeps) -> dict[int, Interval]:
    spans: dict[str | None, Interval] = {None: Interval(index.ZERO, index.ZERO)}
    for axis in definition.rvars:
        first = context.size(axis.min, f"The start of {axis.name}")
        extent = context.size(axis.extent, f"The extent of {axis.name}")
        spans[axis.name] = Interval(first, index.plus(index.add(first, extent), -1))
    return {
        d: Interval(*(index.add(start, index.times(end, sign)) for end in spans[rvar][::sign]))
        for d, (rvar, sign, start) in sweeps.items()
    }


def _steps_wanted(context: Context, name: str, time: int, side: Interval, sign: int) -> int | None:
    """How many of the last steps the consumers read. None if they may read any."""
    last, most = side.hi if sign > 0 else side.lo, 1
    for consumer in context.algorithm.consumers[name]:
        for definition in context.algorithm.functions[consumer].definitions:
            for at in (call.args[time] for call in own_calls(name, definition)):
                if not is_invariant(at):
                    return None
                lag = index.times(index.sub(last, context.size(at, "A coordinate")), sign)
                if lag.op is not Op.CONST or lag.value < 0:
                    return None
                most = max(most, lag.value + 1)
    return most


def _phase(
    sweeps: Sweeps, time: int, transforms: tuple[Transform, ...]
) -> tuple[tuple[int, int], ...]:
    """The loop over time after its skews, as a multiple of each dimension's coordinate."""
    loops = {sweep.rvar: {d: sweep.sign} for d, sweep in sweeps.items()}
    found = own = loops[sweeps[time].rvar]
    for transform in transforms:
        if isinstance(transform, Skew) and loops.keys() >= {*transform.sources}:
            a, b = loops[transform.var], loops[transform.by]
            loops[transform.var] = {d: a.get(d, 0) + transform.factor * b.get(d, 0) for d in a | b}
            found = loops.get(sweeps[time].rvar, found)
        else:
            loops = {name: form for name, form in loops.items() if name not in transform.sources}
    return tuple((found if found[time] == own[time] else own).items())


def _size(context: Context, function: Function, ring: Ring, least: int) -> int | None:
    """A ring that is safe in the order of the schedule, and shorter than the whole run."""
    name, var = function.name, function.args[ring.time]
    steps = ring.boxes[-1][ring.time].extent
    doubled = (1 << n for n in range((least + 2).bit_length(), _LONGEST_RING.bit_length()))
    sizes = [least, least + 1, least + 2, *doubled]
    (dim,) = (dim for dim in context.resolved.funcs[name].storage if dim.var == var)
    if dim.fold is not None:
        asked = context.integer(dim.fold, f"The fold of {name} along {var}", positive=True)
        # The steps before the first count too, so even a run shorter than the ring may need it.
        if least <= asked < steps.hi + least and _is_safe(context, function, ring.time, asked):
            return asked
        if asked >= steps.hi:
            return None
        sizes = [size for size in sizes if size > asked]
    fits = (n for n in sizes if n < steps.hi and _is_safe(context, function, ring.time, n))
    size = next(fits, None)
    if dim.fold is not None and not dim.may_widen:
        way = f"Fold by {size}" if size else "Remove the fold"
        raise ScheduleError(
            f"{name}.fold_storage({var}, {asked}): a step would be overwritten while it is still "
            f"needed. {way}, or let fewer steps be under way at once."
        )
    return size


def _is_safe(context: Context, function: Function, time: int, size: int) -> bool:
    """Whether the schedule keeps the order of all that touches each slot."""
    stage, update = function.stages[-1], function.definitions[-1]
    schedule = context.resolved.funcs[function.name].stages[-1]
    if not any(reordered_or_concurrent([axis.name for axis in update.rvars], schedule)):
        return True

    schedule, last = context.with_typical_factors(stage), update.rvars[-1].name
    flows = [flow_distance(update, at) for at in {update.args, *own_reads(stage.func, update)}]
    if None not in flows:  # from each access to the write that next takes its slot
        ahead = ({n: size * (n == last) - k for n, k in flow.items()} for flow in flows if flow)
        extents = {axis.name: context.known(axis.extent) for axis in update.rvars}
        known = None if None in extents.values() else extents
        kept = all(is_kept(update, distance, schedule, context.known, known) for distance in ahead)
        if kept or not any(isinstance(transform, Fuse) for transform in schedule.transforms):
            return kept

    def wrapped(at: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return (*at[:time], node(Op.MOD, I32, (at[time], const(I32, size))), *at[time + 1 :])

    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        return with_args(e, wrapped(args) if e.op is Op.CALL and e.value[0] == stage.func else args)

    folded = replace(update, args=wrapped(update.args), values=rewrite(update.values, change))
    function = replace(function, definitions=(*function.definitions[:-1], folded))
    try:
        return not find_conflict(
            stage, function, schedule, {}, context.known, order=True, races=True
        )
    except ScheduleError:  # too intricate to settle
        return False
