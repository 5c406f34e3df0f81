"""The schedule that exploring starts from."""

from loopc import HalideError, Plan, Schedule
from looplab.trials.problem import Problem

#: Inlining is where Halide starts too, so it is kept unless it does this many times the least work.
_MOST_WASTE = 40
_NEGLIGIBLE = 2e7  # points, which take well under a second however wasteful they are


def starting_plan(problem: Problem, schedule: Schedule | str | None) -> tuple[Plan, str]:
    """The plan, and a notice if it is not the one asked for. Raises if that one is illegal.

    A pipeline with no schedule inlines everything, which for a deep one would never finish.
    """
    if schedule is not None or problem.snapshot.directives:
        return problem.lower(schedule), ""
    try:
        plan = problem.lower(None)
    except HalideError:  # if inlining is not the cause, the plain schedule raises too
        reason = "it is too large to compile"
    else:
        stages = plan.features.values()
        work = sum(f.points_computed_total + f.inlined_calls for f in stages)
        least = max(1, sum(f.points_computed_minimum for f in stages))
        if work < max(_NEGLIGIBLE, _MOST_WASTE * least):
            return plan, ""
        reason = f"it would do {work / least:,.0f} times the work that it needs"
    return problem.lower(problem.plain().schedule), (
        f"This pipeline has no schedule, and with every stage inlined {reason}. "
        "It starts with its stages computed at root instead."
    )
