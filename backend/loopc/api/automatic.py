"""`autoschedule`: a good schedule from the algorithm and its sizes alone."""

from collections.abc import Mapping
from typing import Any

from loopc.api import constraints, layouts
from loopc.api.arguments import output_regions, snapshot_with
from loopc.auto.choosing import choose
from loopc.auto.design import SchedulingProblem
from loopc.auto.pins import Pins
from loopc.auto.scheduling import designer_for, with_pins
from loopc.ir.snapshot import snapshot
from loopc.ir.target import Target, as_target
from loopc.runtime.resources import checked_cores
from loopc.schedule.value import Schedule, as_schedule


def scheduling_problem(
    out: Any,
    sizes: Any,
    pinned: Schedule | str | None = None,
    reassociate: bool = True,
    target: Target | str = "host",
    cores: int | None = None,
) -> SchedulingProblem:
    taken, target = snapshot(out), as_target(target)
    cores = checked_cores(cores, target)
    algorithm, regions = taken.algorithm, output_regions(taken.algorithm, sizes)
    planned = layouts.planned_sizes(algorithm, regions, taken.inputs, taken.parameters)
    constraints.check(algorithm, planned)
    # Even with no pins, an interface brings the directives of the Funcs that it hides.
    kept = as_schedule(taken, Schedule() if pinned is None else pinned).directives
    return with_pins(
        SchedulingProblem(algorithm, planned, target, cores, Pins(), reassociate), kept
    )


def autoschedule(
    out: Any,
    sizes: Any,
    *,
    pinned: Schedule | str | None = None,
    reassociate: bool = True,
    inputs: Mapping[str, Any] | None = None,
    target: Target | str = "host",
    cores: int | None = None,
) -> Schedule:
    """Choose a schedule for a Func or Pipeline at these sizes. Nothing is run or changed.

    The Funcs that `pinned` names keep exactly its directives. Long float sums may be factored,
    which changes their rounding; with `reassociate=False` every bit is the plain schedule's.
    """
    taken = snapshot_with(out, inputs)
    problem = scheduling_problem(taken, sizes, pinned, reassociate, target, cores)
    return choose(designer_for(problem)).schedule
