"""One step of a search: a candidate is checked, timed, and raced against the best so far.

A machine's speed drifts by more than the gains that are left late in a search, so a candidate is
judged only by its ratio to the leader, taken at the same moment.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import loopc
from loopc import Comparison, HalideError, Schedule
from looplab.trials.bench import Bench
from looplab.trials.process import Fault
from looplab.trials.runner import Runner
from looplab.trials.trial import Trial

#: A time this far over a schedule's own record says more of the machine than of the schedule.
DISTURBED = 1.5
#: A candidate that takes this many times the leader's record is not raced.
_HOPELESS = 4
#: Where a run takes over _SLOW seconds a race is dear, and is only for those that look _CLOSE.
_SLOW, _CLOSE = 0.01, 1.03


@dataclass(frozen=True)
class Heat:
    """`pace` is about how many seconds a run of the leader takes. A `final` is always a race."""

    schedule: Schedule
    leader: Schedule | None = None
    pace: float = 0.0
    final: bool = False


@dataclass(frozen=True)
class Outcome:
    """`ratio` is the candidate's time over the leader's. After a `race` both have fresh times."""

    trial: Trial
    ratio: float | None = None
    race: Comparison | None = None


def run_heat(runner: Runner, heat: Heat, cancelled: Callable[[], bool]) -> Outcome:
    if heat.leader is None:
        return Outcome(runner.run(heat.schedule, seconds=0.15, cancelled=cancelled))
    seconds = min(max(2 * heat.pace, 0.005), 0.1)
    limit = max(20 * heat.pace, 2.0)
    trial = runner.run(heat.schedule, seconds=seconds, limit=limit, cancelled=cancelled)
    if trial.timing is None:
        return Outcome(trial)
    try:
        if not heat.final and trial.timing.median > _HOPELESS * heat.pace:
            return Outcome(trial, trial.timing.median / heat.pace)
        if not heat.final and heat.pace > _SLOW:
            now = runner.call(_glance, heat.leader, seconds, cancelled=cancelled)
            # One that looks like a record is raced even so, or it would stand as the best.
            if trial.timing.median > max(_CLOSE * now, heat.pace):
                return Outcome(trial, trial.timing.median / now)
        race = runner.call(_race, heat, heat.leader, cancelled=cancelled)
    except (Fault, HalideError) as fault:
        status = fault.status if isinstance(fault, Fault) else "untimed"
        return Outcome(replace(trial, status=status, message=str(fault), timing=None))
    return Outcome(replace(trial, timing=race.b), race.ratio, race)


def _glance(bench: Bench, schedule: Schedule, seconds: float) -> float:
    return bench.runnable(schedule).benchmark(seconds=seconds, checkpoint=bench.checkpoint).median


def _race(bench: Bench, heat: Heat, leader: Schedule) -> Comparison:
    ahead, behind = bench.runnable(leader), bench.runnable(heat.schedule)
    # After a pause, the system may keep threads on one core for a while. Give that time to pass.
    until = time.monotonic() + (0.3 if heat.final else 0.1)
    while time.monotonic() < until and _glance(bench, leader, 0.01) > DISTURBED * heat.pace:
        continue
    seconds = 0.6 if heat.final else 0.1
    return loopc.compare(ahead, behind, seconds=seconds, checkpoint=bench.checkpoint)
