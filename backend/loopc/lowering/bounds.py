"""Bounds inference: from the box of a Func that is needed to the boxes that it reads.

Lowering asks with boxes in terms of loop counters. Analysis and the autoscheduler ask with numbers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from loopc.ir import build, index
from loopc.ir.algorithm import Function, StageId
from loopc.ir.expr import FALSE, SYMBOLS, TRUE, Expr
from loopc.ir.intervals import Box, Interval, union_where
from loopc.ir.ops import Op
from loopc.ir.symbols import value_of
from loopc.lowering.bodies import stage_body
from loopc.lowering.context import Context
from loopc.lowering.footprints import footprint, int32_range, known_at_entry
from loopc.lowering.tree import Body

Ranges = dict[str, tuple[int, int]]


def written_by(body: Body, domain: Box, *, in_loop: bool = False) -> Box:
    return _touched(body, body.writes, domain, in_loop=in_loop)


def _touched(body: Body, sides: Sequence[Sequence[Expr]], domain: Box, *, in_loop: bool) -> Box:
    box = footprint(sides, domain, may_load=in_loop and body.predicate is TRUE)
    return box if in_loop else known_at_entry(box)


def read_by(name: str, readers: Iterable[tuple[Body, Box]], *, in_loop: bool = False) -> Box | None:
    """The box of a Func or input that some stages read, each over its domain."""
    box, some = None, FALSE
    for body, domain in readers:
        if name in body.reads:
            own = _touched(body, body.reads[name], domain, in_loop=in_loop)
            box = own if box is None else union_where(box, some, own, body.runs)
            some = any_runs([body], some)
    return box


def any_runs(bodies: Iterable[Body], start: Expr = FALSE) -> Expr:
    for body in bodies:
        start = body.runs if start in (FALSE, body.runs) else build.binary(Op.OR, start, body.runs)
    return start


def widened_by(body: Body, box: Box, more: Box | None) -> Box:
    """A Func's box, and what one of its own stages touches if that runs."""
    return box if more is None else union_where(box, TRUE, more, body.has_points)


def stage_domains(bodies: Sequence[Body], box: Box, *, in_loop: bool = False) -> list[Box]:
    """The points over which each stage of a Func must run, for the Func to be right in `box`."""
    domains = []
    for body in reversed(bodies):
        domains.append((*body.rdom, *(box[d] for d in body.pure_dimensions)))
        # The earlier stages must supply what this one reads.
        box = widened_by(
            body, box, read_by(body.stage.func, [(body, domains[-1])], in_loop=in_loop)
        )
    return domains[::-1]


def stage_bodies(
    context: Context,
    function: Function,
    box: Box,
    widened: Callable[[StageId, Box, Ranges], Ranges] = lambda stage, box, ranges: ranges,
    needed: Expr = TRUE,
) -> Iterator[Body]:
    """The stages that run for the whole `box`, last first, as each tells the earlier their ranges.

    `widened` is given a stage's box and the ranges of its variables, and may add room for padding.
    """
    for stage, definition in reversed([*zip(function.stages, function.definitions, strict=True)]):
        rdom, has_points = _rdom(context, stage)
        if has_points is FALSE:
            continue
        pure = (side for arg, side in zip(definition.args, box, strict=True) if arg.op is Op.VAR)
        domain = (*rdom, *pure)
        ranges = dict(zip(definition.variables, map(int32_range, domain), strict=True))
        body = stage_body(context, stage, domain, list(widened(stage, box, ranges).values()))
        if body.predicate is not FALSE:
            if context.any_size:
                tests = [c for c in build.conjuncts(body.predicate) if c.uses == SYMBOLS]
                tests = [c for c in tests if value_of(c, context.prologue.typical) is not None]
                body = replace(body, needed=needed, has_points=build.all_of([has_points, *tests]))
            yield body
            box = widened_by(body, box, read_by(function.name, [(body, domain)]))


def _rdom(context: Context, stage: StageId) -> tuple[Box, Expr]:
    """The intervals of a stage's RVars, and whether it has any points. No interval is empty."""
    box, has_points = [], TRUE
    for d, axis in enumerate(context.algorithm.definition(stage).rvars):
        start = context.size(axis.min, f"The start of {axis.name}")
        extent = context.size(axis.extent, f"The extent of {axis.name}")
        has_points = build.all_of([has_points, index.below(index.ZERO, extent)])
        if has_points is FALSE:
            break
        side = Interval(start, index.plus(index.add(start, index.maximum(extent, index.ONE)), -1))
        wraps = max(-side.lo.lo, side.hi.hi) >= 1 << 31
        box.append(context.prologue.named_side(axis.name, d, side) if wraps else side)
    return tuple(box), has_points
