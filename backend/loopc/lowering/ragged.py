"""Loops over a ragged RVar, whose extent depends on Vars or on data.

Such an RVar counts up to ENDLESS, and a test in its `where` stops it at its real extent. Bounds are
inferred for the whole count, so no data can lead outside a buffer. The test becomes the loop's end.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from loopc.ir import build, index
from loopc.ir.algorithm import ENDLESS, USUAL_ROW, Axis, Definition
from loopc.ir.directives import LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr, const, walk
from loopc.ir.intervals import Interval, intervals
from loopc.ir.layout import Sizes
from loopc.ir.ops import Op
from loopc.ir.types import I32
from loopc.lowering.tree import Loop, Nest
from loopc.schedule.resolved import Resolved

_MAY_VARY = (LoopKind.SERIAL, LoopKind.PARALLEL)


def row_loops(nest: Nest) -> list[Loop]:
    """The loops that come from its ragged RVars, outermost first."""
    return [loop for loop in nest.loops if not loop.variables.isdisjoint(nest.body.rows)]


def row_tests(nest: Nest, loop: Loop, lowered: Callable[[Expr], Expr]) -> Iterator[Expr]:
    """What must hold for an iteration of a loop to reach a point that is inside its row."""
    inner = -index.loop_bit(loop.depth + 1)
    for name in sorted(loop.variables.intersection(nest.body.rows)):
        position, length = map(lowered, nest.body.rows[name])
        if index.deepest_loop(length) >= loop.depth:
            outer = nest.loops[-1].path[index.deepest_loop(length) + 1].name
            raise ScheduleError(
                f"The extent of {name} in {nest.stage} changes with {outer}, so the loop "
                f"{loop.name} must stay inside {outer}. Reorder them."
            )
        (span,) = intervals([position], inner, lambda e: Interval(*index.numbers((e.lo, e.hi))))
        yield index.below(span.lo, length)


def tests_in_bounds(nest: Nest) -> list[Expr]:
    """The tests of its `where` that the end of a loop makes needless."""
    found = []
    for name, (position, length) in nest.body.rows.items():
        last = [loop for loop in nest.loops if name in loop.variables][-1]
        if position.op is Op.COORD and last.kind in _MAY_VARY and not last.warm_up:
            found.append(build.binary(Op.LT, *(build.cast(I32, e) for e in (position, length))))
    return found


def check_row_loops(nest: Nest) -> None:
    """The outermost part of a ragged RVar must be able to end anywhere."""
    for name in nest.body.rows:
        loops = [dim for dim in nest.schedule.dims if name in dim.variables and not dim.is_inner]
        shared = any(loop.shared for loop in row_loops(nest))
        if shared or loops[0].kind not in _MAY_VARY:
            raise ScheduleError(
                f"The extent of {name} in {nest.stage} varies, so {loops[0].name} must be a serial "
                "or parallel loop that no other stage shares. Split a piece off it first, as in "
                f"unroll({name}, 4)."
            )


def with_typical_rows(resolved: Resolved, sizes: Sizes) -> Resolved:
    """For counting and pricing only: each ragged RVar ends at a guess of its mean extent."""
    algorithm = resolved.algorithm
    if not algorithm.is_ragged:
        return resolved

    def shortened(definition: Definition, axis: Axis) -> Axis:
        if not axis.ragged:
            return axis
        steps = -(-_mean_length(definition, axis, sizes) * axis.extent.hi // ENDLESS)
        return replace(axis, extent=const(I32, steps))

    functions = {
        name: replace(
            function,
            definitions=tuple(
                replace(d, rvars=tuple(shortened(d, axis) for axis in d.rvars))
                for d in function.definitions
            ),
        )
        for name, function in algorithm.functions.items()
    }
    return replace(resolved, algorithm=replace(algorithm, functions=functions))


def _mean_length(definition: Definition, axis: Axis, sizes: Sizes) -> int:
    """The length of an input that the RVar runs along, shared among rows if data places them."""

    def extent(read: Expr, d: int) -> int:
        return sizes.inputs[read.value].extents[d] if read.value in sizes.inputs else 0

    def direct(e: Expr) -> list[Expr]:
        """Its nodes, but for those that only go into the coordinates of a load."""
        own = walk([e], lambda part: part.op not in (Op.READ, Op.CALL))
        return [e, *(arg for part in own for arg in part.args)]

    lengths = []
    for read in (e for e in definition.nodes if e.op is Op.READ):
        for d, parts in enumerate(map(direct, read.args)):
            if any(e.op is Op.RVAR and e.value == axis.name for e in parts):
                rows = [extent(e, 0) for e in parts if e.op is Op.READ and e.args]
                lengths.append(extent(read, d) // max([1, *rows]))
    return max(lengths, default=0) or USUAL_ROW
