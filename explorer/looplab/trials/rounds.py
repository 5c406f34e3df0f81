"""One round of a search: a candidate is checked, timed, and compared with the leader.

The leader is the best schedule so far. A machine's speed drifts by more than the gains that are
left late in a search, so a candidate wins only in a paired timing, where `loopc.compare` runs the
two in turns. The constants here only decide how long to spend on a candidate.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from loopc import Comparison, HalideError, Schedule
from looplab.trials import tasks
from looplab.trials.cases import combined, with_timings
from looplab.trials.process import Fault
from looplab.trials.runner import TrialRunner
from looplab.trials.trial import Trial, TrialContext

LONG_PAIRING, _SHORT_PAIRING = 0.6, 0.1  # seconds for a paired timing
#: A candidate whose fastest run takes this many times the leader's median gets no paired timing.
_HOPELESS = 1.3
#: If a short paired timing is undecided, with a ratio below this, a long one follows.
_PROMISING = 0.95


@dataclass(frozen=True)
class Round:
    schedule: Schedule
    leader: Schedule | None = None
    leader_seconds: float = 0.0  # about how long one run of the leader takes
    thorough: bool = False  # whether it gets a long paired timing, however slow it looks
    checked: Trial | None = None  # an earlier trial of `schedule`, which saves checking it again


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    ratio: float | None = None  # the candidate's time over the leader's
    paired: Comparison | None = None  # with the leader as `a`, and the candidate as `b`


class Executor(Protocol):
    """Runs rounds: in this process's own worker, or on a Dask cluster (see `cluster`)."""

    context: TrialContext  # of the times that it measures

    @property
    def running(self) -> int:
        """How many rounds have been started and not yet collected."""

    def has_room(self) -> bool: ...

    def start(self, round_: Round) -> None: ...

    def collect(self, cancelled: Callable[[], bool]) -> list[tuple[Round, Outcome]]:
        """Wait for some of them. Once `cancelled`, give what has finished and drop the rest."""


class LocalExecutor:
    """A round runs inside `collect`, so the search never competes with it for the cores."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner, self.context = runner, runner.problem.context
        self._rounds: list[Round] = []

    @property
    def running(self) -> int:
        return len(self._rounds)

    def has_room(self) -> bool:
        return not self._rounds

    def start(self, round_: Round) -> None:
        self._rounds.append(round_)

    def collect(self, cancelled: Callable[[], bool]) -> list[tuple[Round, Outcome]]:
        rounds, self._rounds = self._rounds, []
        return [(round_, run_round(self._runner, round_, cancelled)) for round_ in rounds]


def run_round(runner: TrialRunner, round_: Round, cancelled: Callable[[], bool]) -> Outcome:
    schedule, leader, thorough = round_.schedule, round_.leader, round_.thorough
    if leader is None:
        return Outcome(runner.run(schedule, seconds=0.15, cancelled=cancelled))
    seconds = min(max(2 * round_.leader_seconds, 0.005), 0.1)
    if round_.checked is not None:
        trial = repeated(round_.checked)
    else:
        # The mean time of several cases sets no limit for the largest.
        limit = None if thorough or runner.problem.cases else max(20 * round_.leader_seconds, 2.0)
        trial = runner.run(schedule, seconds=seconds, limit=limit, cancelled=cancelled)
    if trial.timing is None:
        return Outcome(trial)
    try:
        if not thorough:
            medians = runner.call_in_each_case(tasks.median, leader, seconds, cancelled=cancelled)
            leader_now = statistics.geometric_mean(medians)
            if min(trial.timing.samples) > _HOPELESS * leader_now:
                return Outcome(trial, trial.timing.median / leader_now)
        pairing = leader, schedule, thorough
        each = runner.call_in_each_case(_paired_timing, *pairing, cancelled=cancelled)
    except (Fault, HalideError) as fault:
        status = fault.status if isinstance(fault, Fault) else "untimed"
        return Outcome(replace(trial, status=status, message=str(fault), timing=None))
    paired = combined(each)
    if round_.checked is not None or len(paired.b.samples) >= len(trial.timing.samples):
        trial = with_timings(trial, [comparison.b for comparison in each])
    return Outcome(trial, paired.ratio, paired)


def repeated(trial: Trial) -> Trial:
    """A new trial of the same schedule, without the user's marks."""
    return replace(trial, created=time.time(), name="", starred=False)


def _paired_timing(
    state: tasks.WorkerState, leader: Schedule, candidate: Schedule, thorough: bool
) -> Comparison:
    a, b = state.runnable(leader), state.runnable(candidate)
    if not thorough:
        found = state.paired(a, b, _SHORT_PAIRING)
        if found.verdict != "unknown" or found.ratio > _PROMISING:
            return found
    return state.paired(a, b, LONG_PAIRING)
