"""Schedule the Funcs whose work is all in their RVars: recurrences, and sums over ragged rows.

Their loops are settled by dependences and not by what they are fused with, so they are computed at
root, and the rest of the pipeline is designed around them as it is around a pin.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from loopc.auto.dag import SMALL, DagFunc, DagStage
from loopc.auto.decisions import Decisions
from loopc.auto.work import work
from loopc.cost.machine import Machine
from loopc.ir.algorithm import StageId
from loopc.ir.arithmetic import floor_power
from loopc.ir.directives import Directive
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import MEMORY, walk
from loopc.ir.layout import Sizes
from loopc.ir.ops import Op
from loopc.ir.strides import slopes_of
from loopc.schedule.associativity import monoid_of
from loopc.schedule.dependences import OrderError, check_order
from loopc.schedule.loops import StageLoops
from loopc.schedule.names import Names
from loopc.schedule.order import ordered_rvars
from loopc.schedule.recurrence import recurrence_of
from loopc.schedule.resolved import StageSchedule
from loopc.schedule.spelling import as_factor
from loopc.schedule.transforms import Constant

Call = tuple[Any, ...]

#: In points. A smaller update is left to the other rules, and a smaller loop to one thread.
_LEAST_WORK, _LEAST_FORK = 1 << 12, 1 << 16
_TASKS_PER_CORE = 16
_LONG_ROW = 64


class Sweeper:
    def __init__(
        self, machine: Machine, sizes: Sizes, decisions: Decisions, funcs: Names, reassociate: bool
    ) -> None:
        self.machine, self.sizes, self.decisions = machine, sizes, decisions
        self.funcs, self.reassociate = funcs, reassociate

    def directives(self, func: DagFunc) -> list[Directive]:
        """Empty if the Func is not of its kind, or no RVar of it can be a vector or a task."""
        ragged = any(stage.definition.rows for stage in func.stages)
        swept = {stage: self._swept(stage) for stage in func.stages if _is_sweep(stage)}
        if not ragged and not any(calls for _, calls in swept.values()):
            return []
        dense = [var for var, _ in swept.values() if var and not func.is_output][-1:]
        order = [*dict.fromkeys([*dense, *func.order])]
        is_turned = not func.is_output and order != [*func.function.args]
        layout: list[Call] = [("reorder_storage", *order)] * is_turned
        found = _written(StageId(func.name), [("compute_root",), *layout])
        for stage in func.stages:
            if stage.definition.rows:
                found += self._rows(stage)
            else:
                calls = swept[stage][1] if stage in swept else self._over_vars(stage, order)
                found += _written(stage.id, calls)
        return found

    def _over_vars(self, stage: DagStage, order: list[str]) -> list[Call]:
        long = [var for var in order if var in stage.pure and stage.extents[var] > SMALL]
        if not long:
            return []
        lanes = min(work(stage, self.machine).lanes, floor_power(stage.extents[long[0]]))
        declared = [var for var in stage.definition.variables if var in long]
        calls: list[Call] = [("reorder", *long)] * (long != declared)
        calls += [("vectorize", long[0], lanes)] * (not stage.rvars)
        trips = stage.extents[long[-1]] // (1 if long[1:] else lanes)
        return calls + self._tasks(stage, long[-1], trips)

    def _tasks(self, stage: DagStage, loop: str, trips: int, points: int = 0) -> list[Call]:
        """A loop that is short, and so runs often, gets few: each core then keeps its data."""
        cores, points = self.machine.cores, points or stage.points
        if cores == 1 or points < _LEAST_FORK:
            return []
        each = min(max(points // (cores * _LEAST_FORK), 1), _TASKS_PER_CORE)
        size = math.ceil(trips / (cores * each))
        return [("parallel", loop, *[size] * (size > 1))] * (trips > 1)

    def _rows(self, stage: DagStage) -> list[Directive]:
        """Rows are tasks. A long one may be summed in lanes."""
        if not stage.pure:
            return []
        rvar, outer = stage.rvars[0], max(stage.pure[::-1], key=stage.extents.__getitem__)
        calls = self._tasks(stage, outer, stage.extents[outer])
        x, lanes = stage.pure[0], work(stage, self.machine).lanes
        varying = slopes_of([length for _, length in stage.body.rows.values()]).values()
        if stage.extents[x] >= lanes and not any(x in slopes for slopes in varying):
            # Each step of a row adds to many points, as in a sparse matrix times a dense one.
            calls = [("reorder", x, *stage.rvars), ("vectorize", x, lanes), *calls * (outer != x)]
            return _written(stage.id, calls)
        monoid = monoid_of(stage.id.func, stage.definition)
        may_factor = monoid and monoid.commutative and (monoid.exact or self.reassociate)
        if not (may_factor and stage.accumulates and len(stage.pure) == 1):
            return _written(stage.id, calls)
        is_long = stage.extents[rvar] >= _LONG_ROW
        if not self.decisions.whether(stage.id, "partial lanes", is_long):
            return _written(stage.id, calls)
        names, made = Names(stage.extents), self.funcs.fresh(f"{stage.id.func}_intm")
        (steps, terms), (tasks, row) = map(names.halves, (rvar, x))
        lane = names.fresh("lane")
        found = _written(stage.id, [("split", rvar, steps, terms, lanes)])
        found.append(Directive(stage.id, "rfactor", (((terms, lane),),), made))
        if calls:
            size = calls[0][2] if calls[0][2:] else 1
            found += _written(stage.id, [("split", x, tasks, row, size), ("parallel", tasks)])
        place: Call = "compute_at", stage.id, row if calls else x
        found += _written(StageId(made), [place, ("reorder_storage", lane, x), ("vectorize", lane)])
        return found + _written(StageId(made, 1), [("vectorize", lane)])

    def _swept(self, stage: DagStage) -> tuple[str | None, list[Call]]:
        """Vectors along the densest RVar that can have them, and then tiles or tasks.

        It also gives the dimension that they run along.
        """
        rvars, natural = stage.rvars, work(stage, self.machine).lanes
        for rank, (var, x) in enumerate(_along_storage(stage)):
            order = [x, *(rvar for rvar in rvars if rvar != x)]
            inside: list[Call] = [("reorder", *order)] * (order != rvars)
            skews = self._skews(stage, [*inside, ("vectorize", x, natural)])
            if skews is None or (skews and not _is_stored_by_wavefronts(stage, skews)):
                continue
            strided = rank > 0 and stage.func.is_output  # whose layout is the caller's
            if strided and not self.decisions.whether(stage.id, "vectors across rows", False):
                continue
            options = [min(natural * n, floor_power(stage.extents[x] / 2)) for n in (1, 2, 4)]
            lanes = self.decisions.pick(stage.id, "lanes", options[0], options)
            vector = [*skews, *inside, ("vectorize", x, lanes)]
            tiles = [] if skews else self._time_tiles(stage, order, lanes)
            return var, tiles or self._with_tasks(stage, vector, [] if skews else order, lanes)
        return None, self._with_tasks(stage, [], rvars, 1) or self._wavefront_of_tiles(stage)

    def _with_tasks(
        self, stage: DagStage, calls: list[Call], order: Sequence[str], lanes: int
    ) -> list[Call]:
        """On the outermost RVar whose iterations are independent."""
        for count in range(len(order), 0, -1):
            rvar, points = order[count - 1], math.prod(stage.extents[r] for r in order[:count])
            trips = stage.extents[rvar] // (lanes if count == 1 else 1)
            tasks = self._tasks(stage, rvar, trips, points)
            if tasks and self._skews(stage, calls + tasks) == []:
                return calls + tasks * self.decisions.whether(stage.id, "parallel", True)
        return calls

    def _time_tiles(self, stage: DagStage, order: list[str], lanes: int) -> list[Call]:
        """Take several steps over a piece of the grid while it is in the cache.

        Each tile needs those before it, so the ones on a diagonal run at once.
        """
        *space, time = order
        size = 2 * stage.func.point_bytes * math.prod(stage.extents[rvar] for rvar in space)
        if not space or time != stage.rvars[-1] or stage.extents[time] < 4:
            return []
        if size < 4 * self.machine.l2 or not _carries(stage, time):
            return []
        tiled, names = space[-2:], Names(stage.extents)
        room = self.machine.l2 * math.prod(stage.extents[rvar] for rvar in tiled) / size
        sides = [floor_power(room)]
        if len(tiled) == 2:
            across = math.sqrt(room) * (8 if tiled[0] == space[0] else 1)
            across = min(across, stage.extents[tiled[0]] / (2 * self.machine.cores))
            sides = [floor_power(across), floor_power(room / floor_power(across))]
        if min(sides) < SMALL or (tiled[0] == space[0] and sides[0] < 2 * lanes):
            return []
        depth = min(*sides, 32)
        depth = self.decisions.pick(stage.id, "time tile", depth, [depth // 2, 2 * depth, 1])
        if depth == 1:
            return []
        scale = self.decisions.pick(stage.id, "tile scale", 1, (0.5, 2))
        # With one tile along a side, no diagonal would have two to run at once.
        most = (floor_power(max(stage.extents[rvar] - 1, 1)) for rvar in tiled)
        factors = [*map(min, (int(side * scale) for side in sides), most), depth]
        outers, inners = zip(*map(names.halves, [*tiled, time]), strict=True)
        calls: list[Call] = [("reorder", *order)] * (order != stage.rvars)
        calls.append(("tile", (*tiled, time), outers, inners, tuple(factors)))
        calls.append(("vectorize", inners[0] if tiled[0] == space[0] else space[0], lanes))
        if (skews := self._skews(stage, calls)) is None:
            return []
        front = _wavefront(outers)
        if self.machine.cores > 1 and self._skews(stage, [*skews, *calls, *front]) == []:
            calls += front
        return [*skews, *calls]

    def _wavefront_of_tiles(self, stage: DagStage) -> list[Call]:
        """Where every point needs its neighbours, the tiles on a diagonal can still be tasks."""
        pair, cores = stage.rvars[:2], self.machine.cores
        sides = tuple(floor_power(stage.extents[rvar] / (4 * cores)) for rvar in pair)
        if cores == 1 or len(pair) < 2 or math.prod(sides) < _LEAST_FORK // 4:
            return []
        outers, inners = zip(*map(Names(stage.extents).halves, pair), strict=True)
        calls: list[Call] = [("tile", tuple(pair), outers, inners, sides)]
        skews = self._skews(stage, calls)
        calls = [*(skews or ()), *calls, *_wavefront(outers)]
        legal = skews is not None and self._skews(stage, calls) == []
        return calls if legal and self.decisions.whether(stage.id, "parallel", True) else []

    def _skews(self, stage: DagStage, calls: Sequence[Call]) -> list[Call] | None:
        return _skews_before(stage, tuple(calls), self.sizes.value_of)


@lru_cache(maxsize=256)
def _skews_before(
    stage: DagStage, calls: tuple[Call, ...], constant: Constant
) -> list[Call] | None:
    """What must come before some directives for them to be legal. None if nothing will do."""
    loops = StageLoops.of(stage.id, stage.definition)
    try:
        for directive in _written(stage.id, calls):
            loops.apply(directive, as_factor)
        schedule = StageSchedule(tuple(loops.dims), tuple(loops.transforms))
        check_order(stage.func.function, stage.id.number, schedule, {}, constant)
    except OrderError as error:
        return [skew.call for skew in error.skews] or None
    except ScheduleError:
        return None
    return []


def _wavefront(loops: Sequence[str]) -> list[Call]:
    return [("skew", loops[1], loops[0], 1), ("parallel", loops[0])]


def _written(stage: StageId, calls: Sequence[Call]) -> list[Directive]:
    return [Directive(stage, name, tuple(args)) for name, *args in calls]


def _is_sweep(stage: DagStage) -> bool:
    """Whether it is a large update that no Var can vectorize, and neither a sum nor a scatter."""
    name, definition = stage.id.func, stage.definition
    if stage.terms < _LEAST_WORK or definition.rows or definition.has_packets:
        return False
    if any(stage.extents[var] > SMALL for var in stage.pure):
        return False
    if any(e.uses & MEMORY for e in stage.body.index):
        return False
    return not (ordered_rvars(name, definition) and monoid_of(name, definition))


def _along_storage(stage: DagStage) -> Iterator[tuple[str, str]]:
    """Each dimension from the densest, with each long RVar that moves what is written along it."""
    for var in stage.func.order:
        for e in walk([stage.definition.args[stage.func.function.args.index(var)]]):
            if e.op is Op.RVAR and stage.extents[e.value] >= 4 * SMALL:
                yield var, e.value


def _carries(stage: DagStage, time: str) -> bool:
    return time in ordered_rvars(stage.id.func, stage.definition)


def _is_stored_by_wavefronts(stage: DagStage, skews: Sequence[Call]) -> bool:
    """Without that, each lane of a vector along a diagonal is a gather and a scatter."""
    function = stage.func.function
    is_last = stage.id == function.stages[-1] and not stage.func.is_output
    of_time = all(var == stage.rvars[-1] for _, var, *_ in skews)
    return is_last and of_time and recurrence_of(function) is not None
