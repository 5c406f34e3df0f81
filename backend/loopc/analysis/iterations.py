"""The first few iterations of an update: their dependences, and when the schedule runs each.

They form a grid. The innermost variable runs along a row, and each row fixes all the others. The
dependences come from simulating the iterations in the algorithm's own order, so no schedule can
change them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any, Literal, NamedTuple

from loopc.ir import index
from loopc.ir.algorithm import Function, StageId
from loopc.ir.directives import OUTERMOST
from loopc.ir.expr import Expr, evaluate
from loopc.ir.ops import Op
from loopc.lowering.tree import Lowered
from loopc.schedule.conflicts import Conflict
from loopc.schedule.dependences import OrderError
from loopc.schedule.order import IN_ORDER, own_reads
from loopc.schedule.resolved import StageSchedule
from loopc.schedule.transforms import Constant, Skew, counters_after

_COLUMNS, _ROWS = 10, 6

_Kind = Literal["flow", "anti", "output"]
Point = tuple[int, ...]  # a value for each variable, innermost first
_Location = tuple[int | None, ...]  # in the Func; a coordinate that depends on data is None
_Accesses = list[tuple[Point, _Location]]


class Arrow(NamedTuple):
    """A dependence: `source` must run before `target`. One that data decides is not `certain`."""

    source: Point
    target: Point
    kind: _Kind
    certain: bool


@dataclass(frozen=True)
class IterationSpace:
    stage: StageId
    variables: tuple[str, ...]
    extents: tuple[int, ...]
    columns: tuple[int, ...]
    rows: tuple[Point, ...]
    #: When each iteration runs, from 1. Those that may run at once share a number, and those that
    #: a `where` rejects have none.
    steps: dict[Point, int]
    arrows: tuple[Arrow, ...]
    broken: Arrow | None = None  # the dependence that a refused schedule violates
    #: If a skew shears the grid, what the loops along its columns and rows count, as multiples of
    #: the first two variables.
    shear: tuple[tuple[int, int], tuple[int, int]] | None = None


def scheduled_space(lowered: Lowered, stage: StageId, constant: Constant) -> IterationSpace | None:
    """None if the stage never runs."""
    for nest in lowered.nests_of(stage):
        function = nest.realization.function
        names = function.definitions[stage.number].variables
        sides = zip(names, nest.domains[lowered.root], strict=True)
        bounds = {name: (s.lo.lo, s.hi.hi - s.lo.lo + 1) for name, s in sides}
        return _space(stage, function, nest.schedule, bounds, constant, None)
    return None


def refused_space(error: OrderError, constant: Constant) -> IterationSpace:
    return _space(error.conflict.stage, *error.update, constant, error.conflict)


def _space(
    stage: StageId,
    function: Function,
    schedule: StageSchedule,
    bounds: Mapping[str, tuple[int, int]],
    constant: Constant,
    conflict: Conflict | None,
) -> IterationSpace:
    natural = function.definitions[stage.number].variables
    names, shear = _sheared(natural, schedule)
    spans = [range(bounds[name][0], sum(bounds[name])) for name in names] or [range(1)]
    if shear:
        spans = [spans[0][:_ROWS], spans[1], *(span[:1] for span in spans[2:])]
    ends = [conflict.first, conflict.second] if conflict else []
    pair = [tuple(end.get(name, bounds[name][0]) for name in names) for end in ends]
    columns = _window([(n,) for n in spans[0][:_COLUMNS]], [p[:1] for p in pair], _COLUMNS)
    outer = product(*(span[:_ROWS] for span in reversed(spans[1:])))
    rows = _window([row[::-1] for row in islice(outer, _ROWS)], [p[1:] for p in pair], _ROWS)
    points = [(*column, *row) for row in rows for column in columns]
    points.sort(key=lambda point: [point[names.index(name)] for name in reversed(natural)])
    running, arrows = _simulate(stage, function, names, points, constant)
    times = {
        p: _time(dict(zip(names, p, strict=False)), schedule, bounds, constant) for p in running
    }
    numbers = {time: n for n, time in enumerate(sorted(set(times.values())), 1)}
    broken = None
    if conflict is not None:
        first, second = conflict.accesses
        kind: _Kind = "anti" if first == "read" else "flow" if second == "read" else "output"
        broken = Arrow(pair[0], pair[1], kind, conflict.certain)
    return IterationSpace(
        stage,
        names,
        tuple(bounds[name][1] for name in names),
        tuple(column[0] for column in columns),
        tuple(rows),
        {point: numbers[time] for point, time in times.items()},
        tuple(arrow for arrow in arrows if [arrow.source, arrow.target] != pair),
        broken,
        shear if conflict is None else None,
    )


def _sheared(
    variables: tuple[str, ...], schedule: StageSchedule
) -> tuple[tuple[str, ...], tuple[tuple[int, int], tuple[int, int]] | None]:
    """The variables, with the two of the first skew in front, and what skews make of those two."""
    whole, skews = set(variables), []
    for transform in schedule.transforms:
        if isinstance(transform, Skew) and whole >= {*transform.sources}:
            skews.append(transform)
        else:
            whole -= {*transform.sources}
    if not skews:
        return variables, None
    pair = sorted(skews[0].sources, key=variables.index)
    loops = {pair[0]: (1, 0), pair[1]: (0, 1)}
    for skew in (skew for skew in skews if {*skew.sources} == {*pair}):
        (a, b), (c, d) = loops[skew.var], loops[skew.by]
        loops[skew.var] = a + skew.factor * c, b + skew.factor * d
    names = *pair, *(name for name in variables if name not in pair)
    return names, (loops[pair[0]], loops[pair[1]])


def _window(first: list[Point], wanted: list[Point], size: int) -> list[Point]:
    """Up to `size` points in order: all the `wanted` ones, and as many of `first` as fit."""
    kept = list(dict.fromkeys([*wanted, *first]))[:size]
    return sorted(kept, key=lambda point: point[::-1])


def _time(
    at: dict[str, int],
    schedule: StageSchedule,
    bounds: Mapping[str, tuple[int, int]],
    constant: Constant,
) -> tuple[int, ...]:
    """The counters of the loops that run in order, outermost first."""
    extents = {OUTERMOST: index.ONE} | {name: index.number(bounds[name][1]) for name in at}
    start = {OUTERMOST: index.ZERO} | {n: index.number(v - bounds[n][0]) for n, v in at.items()}
    counters = counters_after(schedule.transforms, extents, start, constant)
    return tuple(counters[d.name].value for d in reversed(schedule.dims) if d.kind in IN_ORDER)


def _simulate(
    stage: StageId,
    function: Function,
    names: Sequence[str],
    points: Sequence[Point],
    constant: Constant,
) -> tuple[list[Point], list[Arrow]]:
    """The iterations that may run, and the direct dependences between them."""
    definition = function.definitions[stage.number]
    sources = own_reads(stage.func, definition)
    writes: _Accesses = []
    reads: _Accesses = []
    arrows: dict[tuple[Point, Point], Arrow] = {}

    def add_arrows(earlier: _Accesses, point: Point, location: _Location, kind: _Kind) -> None:
        for source, other in reversed(earlier):
            if all(None in (a, b) or a == b for a, b in zip(location, other, strict=True)):
                arrow = Arrow(source, point, kind, None not in (*location, *other))
                arrows.setdefault((source, point), arrow)
                if kind != "anti" or not arrow.certain:  # a write must follow every read
                    return

    for point in points:
        at = dict(zip(names, point, strict=False))

        def leaf(e: Expr, at: dict[str, int] = at) -> Any:
            if e.op in (Op.VAR, Op.RVAR):
                return at[e.value]
            return constant(e) if e.op in (Op.PARAM, Op.SHAPE) else None

        if evaluate(definition.predicate, leaf) == 0:
            continue
        written, read = (
            dict.fromkeys(tuple(evaluate(arg, leaf) for arg in at) for at in accesses)
            for accesses in ([each.at for each in definition.assignments], sources)
        )
        for location in read:
            add_arrows(writes, point, location, "flow")
        for location in written:
            add_arrows(reads, point, location, "anti")
            add_arrows(writes, point, location, "output")
        reads += [(point, location) for location in read]
        reads = [entry for entry in reads if entry[1] not in written]  # now ordered by a write
        writes += [(point, location) for location in written]
    return list(dict.fromkeys(point for point, _ in writes)), list(arrows.values())
