"""The autoscheduler's two ways in: for a whole pipeline, and for some Funcs of a schedule."""

from collections.abc import Iterable
from dataclasses import replace

from loopc.auto.choosing import choose
from loopc.auto.design import Designer, SchedulingProblem
from loopc.auto.gpu.design import GpuDesigner
from loopc.auto.pins import complete, named, pinning
from loopc.ir.directives import Directive
from loopc.ir.errors import HalideError, ScheduleError
from loopc.schedule.signatures import arguments, aspect
from loopc.schedule.table import Argument, Aspect
from loopc.schedule.value import Schedule, unlocated


def designer_for(problem: SchedulingProblem) -> Designer:
    return Designer(problem) if problem.target.gpu is None else GpuDesigner(problem)


def with_pins(problem: SchedulingProblem, pinned: tuple[Directive, ...]) -> SchedulingProblem:
    """A pin may name loops and Funcs that the answer without pins has. Those are then kept too."""
    algorithm, lanes = problem.algorithm, problem.target.machine.vector_bytes // 4
    try:
        return replace(problem, pins=complete(algorithm, pinned, lanes))
    except ScheduleError as error:
        own = named(pinned)
        try:
            free = choose(designer_for(problem)).schedule
            rest = [d for d in free.directives if d.stage.func not in own]
            merged = Schedule([*pinned, *rest], algorithm=algorithm)
            pins = complete(algorithm, pinning(merged, own, algorithm.outputs).directives, lanes)
        except HalideError:
            raise error from None
        return replace(problem, pins=replace(pins, given=unlocated(pinned)))


def rescheduled(problem: SchedulingProblem, schedule: Schedule, funcs: Iterable[str]) -> Schedule:
    """Schedule some Funcs anew, with all that is inside their loops or is made from them."""
    ties = [(d.stage.func, d.result) for d in schedule.directives if d.result]
    ties += [(made, source) for source, made in ties]
    ties += [
        (host, d.stage.func) for d in schedule.directives for host in arguments(d, Argument.HOST)
    ]
    free = set(funcs)
    while tied := {b for a, b in ties if a in free} - free:
        free |= tied
    traces = (Aspect.LOAD_TRACE, Aspect.STORE_TRACE)
    traced = {d.stage.func for d in schedule.directives if aspect(d) in traces}
    if held := free & (problem.pins.frozen | traced):
        raise ScheduleError(f"{min(held)} must keep its directives.")
    algorithm = problem.algorithm
    kept = {*algorithm.functions, *named(schedule.directives)} - free
    pinned = pinning(schedule, kept, algorithm.outputs).directives
    pins = complete(algorithm, pinned, problem.target.machine.vector_bytes // 4)
    designed = designer_for(replace(problem, pins=pins)).design().schedule
    padding = set(pinned).difference(schedule.directives)  # only there to name a Func as pinned
    return Schedule((d for d in designed.directives if d not in padding), algorithm=algorithm)
