"""`compute_with`: how stages line up in the loops that they share, and the order of such groups."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from loopc.ir import index
from loopc.ir.algorithm import StageId
from loopc.ir.directives import LoopAlignStrategy, LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr
from loopc.ir.extremes import greatest
from loopc.ir.intervals import Interval
from loopc.ir.ops import Op
from loopc.lowering.context import Context
from loopc.lowering.tree import Loop, Nest, outermost_nest
from loopc.schedule.loops import position


def delays(
    context: Context, loop: Loop, spans: Mapping[Nest, Interval]
) -> Iterator[tuple[StageId, str, int]]:
    """How many iterations of a shared loop each stage sits out. `spans` are what each would cover.

    For f over [0, 9] and g over [2, 7], g waits for 0 with AlignStart, 2 with NoAlign and 4 with
    AlignEnd. Auto is NoAlign, except between sliding windows, whose new rows seldom coincide.
    """
    nests = {nest.stage: nest for nest in spans}
    slides = any(nest.realization.slides for nest in spans)
    asked: list[StageId] = []

    def start(nest: Nest) -> Expr:
        own, join = spans[nest], nest.schedule.compute_with
        if not join or join.parent not in nests or _is_inside(nest, loop.name, join.var):
            return own.lo
        parent, how = nests[join.parent], dict(join.align).get(loop.name, LoopAlignStrategy.Auto)
        if how is LoopAlignStrategy.AlignStart or (how is LoopAlignStrategy.Auto and slides):
            return start(parent)
        asked.extend([nest.stage] * (how is not LoopAlignStrategy.Auto))
        if how is LoopAlignStrategy.AlignEnd:
            return index.add(start(parent), index.sub(spans[parent].extent, own.extent))
        return index.add(start(parent), index.sub(own.lo, spans[parent].lo))

    starts = list(map(start, spans))
    gaps = [index.sub(own, starts[0]) for own in starts]
    if all(gap is index.ZERO for gap in gaps):
        return
    if any(gap.op is not Op.CONST for gap in gaps):
        reason = "the distance between the stages varies"
    elif loop.kind not in (LoopKind.SERIAL, LoopKind.PARALLEL):
        reason = f"it is a {loop.kind.value} loop"
    elif len({stage.func for stage in nests}) < len(nests):
        reason = "two stages of one Func share it"
    else:
        first = min(gap.value for gap in gaps)
        longest = sum(greatest(span.extent) for span in spans.values())  # more would only idle
        for stage, gap in zip(nests, gaps, strict=True):
            if gap.value > first:
                yield stage, loop.name, min(gap.value - first, longest)
        return
    for stage in asked:
        context.note(stage.func, "align", False, f"not aligned in {loop.name}, since {reason}")


def _is_inside(nest: Nest, loop: str, other: str) -> bool:
    own, theirs = (position(nest.schedule.dims, name) for name in (loop, other))
    assert own is not None and theirs is not None
    return own < theirs


def groups_in_order(site: Loop) -> list[list[Nest]]:
    """The nests at a site, producers first, with those that share their loops together."""
    groups: dict[Loop, list[Nest]] = {}
    for r in reversed(site.computed):
        for nest in r.nests:
            groups.setdefault(nest.loops[0], []).append(nest)
    uses = ((r.nests[-1], outermost_nest(use, site)) for r in site.computed for use in r.uses)
    return in_order(list(groups.values()), uses)


def in_order(
    groups: list[list[Nest]], uses: Iterable[tuple[Nest, Nest | None]] = ()
) -> list[list[Nest]]:
    """Sort groups so that each Func's stages keep their order, and each of `uses` does."""
    if all(len(group) == 1 for group in groups):
        return groups
    numbers = {nest: number for number, group in enumerate(groups) for nest in group}
    before: dict[int, list[int]] = {number: [] for number in range(len(groups))}
    for earlier, later in (*_steps(list(numbers)), *uses):
        if later is not None and numbers[earlier] != numbers[later]:
            before[numbers[later]].append(numbers[earlier])
    try:
        return [groups[number] for number in TopologicalSorter(before).static_order()]
    except CycleError as error:
        stages = dict.fromkeys(str(n.stage) for number in error.args[1] for n in groups[number])
        raise ScheduleError(
            f"compute_with joins stages that depend on each other: {', '.join(stages)}. "
            f"Use compute_at to interleave a producer with its consumer."
        ) from None


def _steps(nests: Sequence[Nest]) -> Iterator[tuple[Nest, Nest]]:
    pairs = pairwise(sorted(nests, key=lambda nest: nest.stage))
    return ((a, b) for a, b in pairs if a.realization is b.realization)
