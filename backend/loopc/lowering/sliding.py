"""Sliding windows: shrink a region to what earlier iterations did not leave in storage.

    rows[y - 1 .. y + 1] for each y  ->  rows[y + 1], after two rows of warm-up

A window that moves steadily along its compute loop is filled by starting that loop early, so a
chain of them keeps only a few rows each. Any other window is compared at run time with the
previous iteration's, which is right whichever way it moves. Folding then reuses the storage of
points that the window has left.
"""

from typing import NamedTuple

from loopc.ir import build, index
from loopc.ir.directives import LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import MEMORY, Expr
from loopc.ir.extremes import greatest, least
from loopc.ir.intervals import Box, Interval
from loopc.ir.ops import Op
from loopc.lowering import bounds, regions
from loopc.lowering.context import Context, Restart
from loopc.lowering.footprints import bound_at_entry
from loopc.lowering.gpu.apart import threads_keep_apart
from loopc.lowering.tree import Loop, Nest, Realization, outermost_nest

_LONGEST_WARM_UP = 4096


class Slide(NamedTuple):
    loop: Loop
    dimension: int


class Window(NamedTuple):
    """What sliding made of a required box."""

    covering: Box  # never empty, and holds the computed box; producers are sized by it
    live: dict[int, Expr]  # for each dimension that may fold, how many points it must keep


def moving_loops(r: Realization) -> list[Loop]:
    """The loops inside the store level and around the productions, outermost first."""
    return [loop for loop in r.compute.path[r.store.depth + 2 :] if loop.var is not index.ZERO]


def slide(context: Context, r: Realization, *, may_warm_up: bool) -> Window:
    """Set what each production of `r` computes."""
    box, site = r.required[r.compute], r.compute
    slides = _possible_slides(context, r)
    asked = [r.function.args.index(dim.var) for dim in r.schedule.storage if dim.fold is not None]
    while not all(_may_fold(r, slides, d) for d in asked):
        slides = slides[1:]
    r.slides = tuple(slides)
    if may_warm_up and (window := _slide_early(context, r, slides)):
        return window
    for level in (site, r.store):
        if any(_runs_early(use, level) for use in r.uses):
            raise Restart(no_warm_up=[level.names[0]])
    if not slides:
        if not r.schedule.bounds and any(site in use.slid for use in r.uses):
            box = regions.read_at(site, r.function.name, r.uses, slid=True) or box
        r.computed = box
        return Window(box, {})
    computed, covering = list(box), list(box)
    for step in slides:
        d = step.dimension
        computed[d] = _less_previous(r, step, computed[d])
    for d in {step.dimension for step in slides}:
        lo, hi = computed[d]
        r.condition = build.all_of([r.condition, index.at_most(lo, hi)])
        lo = index.minimum(lo, box[d].hi)
        covering[d] = Interval(lo, index.maximum(hi, lo))
    r.computed = tuple(computed)
    d = slides[0].dimension
    live = bound_at_entry(box[d].extent, r.required[site.path[0]][d].extent)
    return Window(tuple(covering), {d: live} if _may_fold(r, slides, d) else {})


def _possible_slides(context: Context, r: Realization) -> list[Slide]:
    name, args, box = r.function.name, r.function.args, r.required[r.compute]
    loops, slides = moving_loops(r), []
    if threads_keep_apart(r, loops):
        context.note(name, "slide", False, "does not slide: each thread computes its own region")
        return []
    pure = [
        all(n.body.index[d].op is Op.COORD and d in n.body.pure_dimensions for n in r.nests)
        for d in range(len(args))
    ]
    scratch = 0  # what the reads and writes of updates in the other dimensions depend on
    if len(r.nests) > 1 and loops:
        for nest in r.nests:
            written = bounds.written_by(nest.body, nest.domains[r.compute], in_loop=True)
            for touched in (written, regions.read_at(r.compute, name, [nest]) or ()):
                for d, side in enumerate(touched):
                    scratch |= 0 if pure[d] else side.uses | box[d].uses
    for loop in loops:
        if loop.kind not in (LoopKind.SERIAL, LoopKind.UNROLLED):
            raise ScheduleError(
                f"{name} is stored outside the {loop.kind.value} loop {loop.label} and computed "
                f"inside it, so iterations would race. Store it at {loop.label} or further in."
            )
        moved = [d for d, side in enumerate(box) if side.uses & index.loop_bit(loop.depth)]
        if not moved:
            reason = "its region does not move"
        elif len(moved) > 1:
            reason = f"its region moves in {' and '.join(args[d] for d in moved)} at once"
        elif any(scratch & index.loop_bit(other.depth) for other in loops):
            reason = "its region moves in a dimension that an update reduces or scatters over"
        elif any(side.uses & MEMORY for side in box):
            reason = "its region depends on data"
        elif loop.shared and not r.compute.shared:
            reason = "compute_with shares that loop, which may run when this stage does not"
        elif loop.nest is not r.compute.nest:
            reason = f"it is computed in the loops of another stage, at {r.compute.label}"
        else:
            slides.append(Slide(loop, moved[0]))
            context.note(name, "slide", True, f"slides along {args[moved[0]]} in {loop.label}")
            continue
        context.note(name, "slide", False, f"does not slide in {loop.label}: {reason}")
    return slides


def _movers(r: Realization, first: Loop, dimension: int) -> list[Loop]:
    """The loops from `first` inwards that move the region in one dimension."""
    uses = r.required[r.compute][dimension].uses
    loops = [loop for loop in moving_loops(r) if loop.depth >= first.depth]
    return [loop for loop in loops if uses & index.loop_bit(loop.depth)]


def _may_fold(r: Realization, slides: list[Slide], dimension: int) -> bool:
    """Whether all that a production inherits is still there when a dimension is folded.

    It is if each window follows the one it inherits from with no other window in between.
    """
    if not slides:
        return True
    movers = _movers(r, slides[0].loop, dimension)
    leading = [loop for loop in moving_loops(r) if loop.depth >= slides[0].loop.depth]
    return movers == leading[: len(movers)] == [step.loop for step in slides[: len(movers)]]


def _less_previous(r: Realization, step: Slide, side: Interval) -> Interval:
    """Take the window of the previous iteration of a loop off one end of `side`."""
    loop, window = step.loop, r.required[r.compute][step.dimension]
    # Inner loops that slide the same way are set to their last iteration. Any other keeps its
    # value, since it may move the region in other dimensions too.
    movers = [inner for inner, d in r.slides if d == step.dimension and inner.depth > loop.depth]
    # After the first iteration of an inner loop, that loop's own slide takes over.
    tests = [index.below(index.ZERO, loop.var), *(index.at_most(m.var, index.ZERO) for m in movers)]
    earlier = {loop.depth: index.plus(loop.var, -1)}
    for inner in r.compute.path[loop.depth + 1 :]:  # did that earlier iteration run at all?
        extent = build.substitute([inner.extent], earlier)[0]
        if inner in movers:
            earlier[inner.depth] = index.plus(extent, -1)
            tests.append(index.below(index.ZERO, extent))
        elif extent is not inner.extent:
            tests.append(index.below(inner.var, extent))
        tests += [g for g in build.substitute(inner.guards, earlier) if g not in inner.guards]
    before = Interval(*build.substitute(window, earlier))
    if _moves_forward(window, loop):
        tests.append(index.at_most(before.lo, window.lo))
        start = index.maximum(side.lo, index.plus(before.hi, 1))
        return Interval(build.select(build.all_of(tests), start, side.lo), side.hi)
    tests.append(index.at_most(window.hi, before.hi))
    end = index.minimum(side.hi, index.plus(before.lo, -1))
    return Interval(side.lo, build.select(build.all_of(tests), end, side.hi))


def _moves_forward(window: Interval, loop: Loop) -> bool:
    """A guess from two iterations. A wrong one loses only the reuse."""

    def position(counter: int) -> int:
        def leaf(e: Expr) -> int:
            return counter if e.value.depth == loop.depth else (max(e.lo, 0) + e.hi) // 2

        return index.estimate(index.add(window.lo, window.hi), leaf)

    return position(loop.var.hi) >= position(0)


def _runs_early(use: Nest, site: Loop) -> bool:
    outer = outermost_nest(use, site) if site.warm_up else None
    return outer is not None and outer.realization.early


def _slide_early(context: Context, r: Realization, slides: list[Slide]) -> Window | None:
    loop, box = r.compute, r.required[r.compute]
    if [step.loop for step in slides] != [loop] or loop.kind is not LoopKind.SERIAL:
        return None
    if loop.guards or r.schedule.bounds or loop.names[0] in context.constraints.no_warm_up:
        return None
    if any(_runs_early(use, r.store) for use in r.uses):
        return None
    d = slides[0].dimension
    step, extent = index.slope(box[d].hi, loop.depth) or 0, box[d].extent
    if step <= 0 or index.slope(box[d].lo, loop.depth) != step:
        return None
    if least(extent) < step or not step < greatest(extent) <= _LONGEST_WARM_UP:
        return None
    counter = index.loop_var(loop.depth, loop.label, -_LONGEST_WARM_UP, loop.var.hi)
    front = build.substitute([box[d].hi], {loop.depth: counter})[0]
    live = step
    for use in r.uses:
        read = regions.read_at(loop, r.function.name, [use], slid=True) or box
        read_lo, read_hi = build.substitute(read[d], {loop.depth: counter})
        if _runs_early(use, loop) and greatest(index.sub(read_hi, front)) > 0:
            return None
        live = max(live, greatest(Interval(read_lo, front).extent))
    first, back = index.without(box[d].lo, loop.depth), index.plus(front, 1 - step)
    start = back if index.mod(extent, step) is index.ZERO else index.maximum(back, first)
    r.computed = (*box[:d], Interval(start, front), *box[d + 1 :])
    r.condition, r.early = index.at_most(first, front), True
    loop.warm_up = max(loop.warm_up, (greatest(extent) - 1) // step)
    covering = *box[:d], Interval(back, front), *box[d + 1 :]
    return Window(covering, {d: index.number(min(live, greatest(extent)))})
