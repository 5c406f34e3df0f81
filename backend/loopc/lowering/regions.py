"""The box of each Func that one iteration of each enclosing loop needs.

Three regions are kept apart. The *required* one holds what consumers read for points that
matter. The *computed* one is that, less what a sliding window kept. The *touched* one adds the
padding of rounded-up loops, and is what gets allocated.
"""

import math
from collections.abc import Callable, Iterable

from loopc.ir import index
from loopc.ir.build import implies
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.expr import TRUE, Expr, walk
from loopc.ir.extremes import greatest
from loopc.ir.intervals import Box, Interval, contains, keeping_points, union_where
from loopc.ir.ops import Op
from loopc.lowering import bounds
from loopc.lowering.context import Context
from loopc.lowering.footprints import bound_at_entry
from loopc.lowering.tree import Loop, Nest, Realization
from loopc.schedule.order import own_calls
from loopc.schedule.resolved import Bound


def read_at(site: Loop, name: str, uses: Iterable[Nest], *, slid: bool = False) -> Box | None:
    """What some stages read of a Func or input in one iteration of a site."""
    domains = ((use.body, use.current(site) if slid else use.domains[site]) for use in uses)
    return bounds.read_by(name, domains, in_loop=site.depth >= 0)


def padded(nest: Nest, domain: Box) -> Box:
    sides = zip(domain, nest.padding, strict=True)
    return tuple(Interval(side.lo, index.plus(side.hi, extra)) for side, extra in sides)


def stage_domains(r: Realization, box: Box, site: Loop) -> dict[Nest, Box]:
    domains = bounds.stage_domains([nest.body for nest in r.nests], box, in_loop=site.depth >= 0)
    return dict(zip(r.nests, domains, strict=True))


def touched(r: Realization, site: Loop) -> Box:
    """All that is read or written in one iteration of a site."""
    name = r.function.name
    in_step = site is r.compute and not r.slides and not r.schedule.bounds
    box = r.computed if in_step else r.required[site]

    def domain(nest: Nest) -> Box:
        return padded(nest, nest.current(site) if in_step else nest.domains[site])

    for nest in r.nests:
        if nest.stage.number or len(r.nests) > 1 or any(nest.padding):
            written = bounds.written_by(nest.body, domain(nest), in_loop=site.depth >= 0)
            box = bounds.widened_by(nest.body, box, written)
    readers = [*(use for use in r.uses if any(use.padding)), *r.nests]
    readers = [nest for nest in readers if name in nest.body.reads]
    extra = bounds.read_by(name, ((n.body, domain(n)) for n in readers), in_loop=site.depth >= 0)
    if extra is None:
        return box
    return union_where(extra, bounds.any_runs(nest.body for nest in readers), box, r.needed)


def required_boxes(context: Context, r: Realization) -> dict[Loop, Box]:
    """The required box at each site from the root to where the Func is computed."""
    name = r.function.name
    boxes: dict[Loop, Box] = {}
    outer = None
    for site in r.compute.path:
        if site.is_site or site is r.compute:
            box = read_at(site, name, r.uses)
            if (layouts := context.sizes.outputs.get(name)) and 0 not in layouts[0].extents:
                own, read = context.outputs[name][0].box, bounds.any_runs(u.body for u in r.uses)
                box = own if box is None else union_where(box, read, own, TRUE)
            assert box is not None
            boxes[site] = outer = keeping_points(outer or box, box)
    for bound in r.schedule.bounds:
        _apply_bound(context, r, bound, boxes)
    return boxes


def _apply_bound(context: Context, r: Realization, bound: Bound, boxes: dict[Loop, Box]) -> None:
    name, d = r.function.name, r.function.args.index(bound.var)

    def value(e: Expr, *, positive: bool) -> Expr:
        return context.size(e, f"The bound of {name} on {bound.var}", positive=positive)

    def check(condition: Expr, *parts: str | Expr) -> None:
        context.prologue.check(implies(r.needed, condition), "bound", *parts)

    def change(how: Callable[[Interval], Interval], only: Iterable[Loop] = boxes) -> None:
        for site in list(only):
            boxes[site] = (*boxes[site][:d], how(boxes[site][d]), *boxes[site][d + 1 :])

    def lengthen(extent: Expr, limit: Expr) -> None:
        """Outer sites get room for the most that any one production grows."""
        side = boxes[r.compute][d]
        most = bound_at_entry(index.sub(extent, side.extent), limit)
        change(lambda outer: Interval(outer.lo, index.add(outer.hi, most)))
        change(lambda _: Interval(side.lo, index.plus(index.add(side.lo, extent), -1)), [r.compute])

    whole, needed = boxes[r.compute.path[0]][d], boxes[r.compute][d].extent
    if bound.min is not None:
        start = value(bound.min, positive=False)
        end = whole.hi
        if bound.extent:
            end = index.plus(index.add(start, value(bound.extent, positive=True)), -1)
        check(
            contains((Interval(start, end),), (whole,)),
            *(f"{name}.bound({bound.var}, ...) covers ", start, " to ", end, ", but ", whole.lo),
            *(" to ", whole.hi, " are needed. Widen the bound or remove it."),
        )
        change(lambda _: Interval(start, index.maximum(start, end)))
    elif bound.extent is not None:
        extent = value(bound.extent, positive=True)
        most = index.minimum(bound_at_entry(needed, whole.extent), whole.extent)
        check(
            index.at_most(most, extent),
            *(f"{name}.bound_extent({bound.var}, ", extent, "): up to ", most, " are needed at "),
            f"{r.compute.label}. Raise the bound, or compute {name} further in.",
        )
        lengthen(extent, extent)
    if bound.modulus is not None:
        step = value(bound.modulus, positive=True)

        spare = index.plus(step, -1)

        def down(e: Expr, rest: Expr) -> Expr:
            return index.add(index.mul(index.div(index.sub(e, rest), step), step), rest)

        if bound.remainder is None:
            lengthen(down(index.add(boxes[r.compute][d].extent, spare), index.ZERO), spare)
        else:
            rest = value(bound.remainder, positive=False)
            change(lambda s: Interval(down(s.lo, rest), index.add(down(s.hi, rest), spare)))


def check_bounded(context: Context, r: Realization, box: Box) -> None:
    for var, side in zip(r.function.args, box, strict=True):
        if context.is_unbounded(side):
            name = r.function.name
            users = ", ".join(dict.fromkeys(use.stage.func for use in r.uses)) or name
            can_inline = len(r.function.definitions) == 1
            raise (ScheduleError if can_inline else HalideError)(
                f"{name} cannot be stored: nothing bounds the {var} at which it is used (by "
                f"{users}). Clamp that coordinate{f', or inline {name}' if can_inline else ''}."
            )


def spans(box: Box) -> list[str | Expr]:
    """For a Check's message: `[0, 9] × [0, 4]`."""
    parts = ((" × ["[3 * (not d) :], s.lo, ", ", s.hi, "]") for d, s in enumerate(box))
    return [part for side in parts for part in side]


def wide_read(context: Context, r: Realization) -> str:
    """For an error about a buffer's size: a read that needs far more points than its stage."""
    name, site = r.function.name, r.store
    for use in r.uses:
        sides, domain = use.body.reads[name], use.domains[site]
        box = read_at(site, name, [use]) or ()
        for var, side, span in zip(r.function.args, sides, box, strict=True):
            numbers = {e.value.number for e in walk(side) if e.op is Op.COORD}
            own = math.prod(greatest(domain[number].extent) for number in numbers)
            if (needed := greatest(span.extent)) > 4 * (own + 8):
                functions = map(context.algorithm.functions.__getitem__, use.body.inlined)
                callers = (f.name for f in functions if own_calls(name, f.definitions[0]))
                through = next(callers, None)
                return (
                    f"\n{use.stage} reads {name}{f' through {through}' * bool(through)} at any of "
                    f"{needed:,} values of {var}, for only {own:,} of its own."
                    + f" Store {through} there in its place."
                    * bool(through)
                )
    return ""
