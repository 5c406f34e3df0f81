"""Decide whether the loops of an update may run in the order, and at once, as scheduled."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from loopc.ir.algorithm import Function, StageId
from loopc.ir.directives import LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr
from loopc.schedule.associativity import Monoid, monoid_of
from loopc.schedule.conflicts import Conflict, find_conflict
from loopc.schedule.order import IN_ORDER, ordered_rvars, reordered_or_concurrent
from loopc.schedule.resolved import StageSchedule
from loopc.schedule.skewing import skews_for
from loopc.schedule.transforms import Skew


class OrderError(ScheduleError):
    """Loops that would change an update's answer. `conflict` is a pair of iterations to show it."""

    conflict: Conflict
    update: tuple[Function, StageSchedule, Mapping[str, tuple[int, int]]]  # what was checked
    skews: list[Skew]  # that would make the loops legal, if they came before all other transforms


@dataclass(frozen=True)
class OpenQuestions:
    """What only exact dependences can settle about a stage."""

    order: bool = False  # may it run dependent iterations the wrong way round?
    races: bool = False  # may it run them at once?
    monoid: Monoid | None = None

    def __bool__(self) -> bool:
        return self.order or self.races


def open_questions(function: Function, number: int, schedule: StageSchedule) -> OpenQuestions:
    definition = function.definitions[number]
    if not any(reordered_or_concurrent([axis.name for axis in definition.rvars], schedule)):
        return OpenQuestions()
    reordered, at_once = reordered_or_concurrent(ordered_rvars(function.name, definition), schedule)
    if schedule.trusted or not (reordered or at_once):
        return OpenQuestions()
    monoid = monoid_of(function.name, definition)
    asked = schedule.atomic or schedule.factored
    any_order = monoid is not None and monoid.commutative and (monoid.exact or asked)
    safe_at_once = schedule.allow_races or (any_order and schedule.atomic)
    return OpenQuestions(reordered and not any_order, at_once and not safe_at_once, monoid)


def check_order(
    function: Function,
    number: int,
    stage_schedule: StageSchedule,
    bounds: Mapping[str, tuple[int, int]],
    constant: Callable[[Expr], int | None],
) -> None:
    """Raise an OrderError if two iterations that touch one point could swap or overlap.

    `bounds` has the (min, extent) of the stage's variables, and `constant` evaluates an Expr over
    shapes and Params. A vector's lanes count as running at once.
    """
    open_ = open_questions(function, number, stage_schedule)
    if not open_:
        return
    stage = StageId(function.name, number)

    def conflict_in(schedule: StageSchedule) -> Conflict | None:
        order = open_.order or schedule is not stage_schedule
        return find_conflict(
            stage, function, schedule, bounds, constant, order=order, races=open_.races
        )

    if (conflict := conflict_in(stage_schedule)) is None:
        return
    definition, skews = function.definitions[number], None
    if open_.monoid is None and len(definition.rvars) > 1 and not definition.rows:
        with suppress(ScheduleError):  # too intricate to settle
            rvars = [axis.name for axis in definition.rvars]
            skews = skews_for(rvars, stage_schedule, conflict, conflict_in)
    text = _explain(conflict, stage_schedule, open_.monoid)
    if skews:
        calls = "".join(f".skew({skew.var}, {skew.by}, {skew.factor})" for skew in skews)
        text += f"\nA skew would allow it: start the directives of this stage with {stage}{calls}."
    error = OrderError(text)
    error.conflict, error.update = conflict, (function, stage_schedule, bounds)
    error.skews = skews or []
    raise error


def _explain(conflict: Conflict, schedule: StageSchedule, monoid: Monoid | None) -> str:
    stage, loop = conflict.stage, conflict.loop
    first, second = (
        ", ".join(f"{name} = {value}" for name, value in iteration.items())
        for iteration in (conflict.first, conflict.second)
    )
    point = f"{stage.func}[{', '.join(conflict.point) or '()'}]"
    verbs = [verb + "s" if conflict.certain else f"may {verb}" for verb in conflict.accesses]
    evidence = f"iteration ({first}) {verbs[0]} {point}, and then ({second}) {verbs[1]} it"
    commutes = monoid is not None and monoid.commutative
    if conflict.kind in IN_ORDER:
        problem = f"{stage}: this order of loops would change the answer: {evidence}, but with "
        problem += f"{loop} where it is they would run the other way round."
        way = "Keep the RVars in the order of their RDom. Vars may go anywhere among them."
        if commutes:
            way = (
                "Floats round differently in another order, and a schedule changes a float answer "
                f"only where rfactor or atomic() asks. Add {stage}.atomic() to allow it, or keep "
                "the RVars in the order of their RDom."
            )
        return f"{problem}\n{way}"
    how = "vectorized" if conflict.kind is LoopKind.VECTOR else "run in parallel"
    pure = [dim.name for dim in schedule.dims if not dim.reduction]
    ways = [f"choose a loop over a Var ({', '.join(pure)})"] if pure else []
    if monoid is not None:
        ways.append("give each part its own result with rfactor")
    if commutes:
        ways.append("add atomic()")
    way = f"Keep {loop} serial" + "".join(f", or {way}" for way in ways)
    return f"{stage}: {loop} cannot be {how}: {evidence}.\n{way}."
