"""Search schedules by measurement: propose moves, predict their times, and race the likeliest."""

import contextlib
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from loopc import HalideError, Schedule, Timing, _tooling
from loopc._tooling import Candidate, Moves
from looplab.trials.cost_model import CostModel, Vector, describe
from looplab.trials.heats import DISTURBED, Heat, Outcome
from looplab.trials.problem import Problem
from looplab.trials.trial import Trial
from looplab.trials.venues import Venue

#: Of the time that a heat takes, the share to spend on candidates for the next.
_PROPOSING = 0.35
_MOST_WAITING = 120
#: Moves in a row that lead to nothing new, after which there is taken to be nothing.
_BARREN = 150
#: Loading the cost model's library is not worth it with fewer seconds left.
_WORTH_LEARNING = 5.0
_FINALISTS = 2


@dataclass(eq=False)
class Entry:
    """A schedule that the search knows of."""

    candidate: Candidate
    description: Vector
    predicted: float | None = None
    #: Its seconds on the scale of the first leader's, by way of ratios, and so free of drift.
    score: float = math.inf
    trial: Trial | None = None  # its fastest

    @property
    def record(self) -> float:
        return self.trial.timing.median if self.trial and self.trial.timing else math.inf


class Search:
    """`record` is given each trial to keep. `earlier` trials are learnt from and not repeated."""

    def __init__(
        self,
        problem: Problem,
        venue: Venue,
        record: Callable[[Trial], Trial],
        *,
        pinned: Schedule | str | None = None,
        earlier: Iterable[Trial] = (),
        seed: int = 0,
    ) -> None:
        self.problem, self.venue, self._record = problem, venue, record
        task = _tooling.scheduling_task(
            problem.snapshot,
            problem.regions,
            pinned=pinned,
            target=problem.target,
            cores=problem.cores,
        )
        earlier = [trial for trial in earlier if trial.context == venue.context]
        self.moves = Moves(_tooling.designer_for(task), seed + len(earlier))
        self.automatic = self.moves.start()
        self.model = CostModel()
        self.leader: Entry | None = None
        self.entries: dict[Schedule, Entry] = {}
        self._seen: set[str] = set()  # texts, which old trials have without being parsed
        self._waiting: list[Entry] = []
        self._first: list[Entry] = []
        self._drifts: list[float] = []  # each measured time over its score
        self._failures = 0
        self._heat_seconds, self._deadline = 0.0, math.inf
        self._resume(earlier)

    def _resume(self, trials: list[Trial]) -> None:
        self._seen.update(t.text for t in trials if t.status not in ("cancelled", "untimed"))
        quickest: dict[str, Trial] = {}
        for trial in sorted((t for t in trials if t.timing and t.feature_values), key=_median):
            quickest.setdefault(trial.text, trial)
        for trial in quickest.values():
            description = describe(trial.feature_values, self.problem.cores)
            self.model.add(description, _median(trial))
            if len(self.entries) < 16 and self.moves.task.pins.hold_in(trial.schedule):
                recipe = trial.details.get("recipe")
                candidate = Candidate(
                    trial.schedule, None if recipe is None else (*map(tuple, recipe),)
                )
                entry = Entry(candidate, description, None, _median(trial), trial)
                self.entries[trial.schedule] = entry
        self.leader = min(self.entries.values(), key=lambda entry: entry.score, default=None)

    def run(
        self, start: Schedule | None, deadline: float, cancelled: Callable[[], bool]
    ) -> Trial | None:
        """Search until `deadline`, on the monotonic clock. Gives the winner's best trial.

        However little time there is, one schedule is measured.
        """
        self._deadline = deadline
        starts = [self.automatic]
        if start is not None:
            with contextlib.suppress(HalideError):  # the pins may leave no room for it
                starts.append(Candidate(self.moves.with_pins(start)))
        self._first = [*filter(None, map(self._admit, starts))]

        def late(reserve: float) -> bool:
            spent = time.monotonic() > deadline - reserve
            return cancelled() or (spent and bool(self._drifts or self._failures > 2))

        reserve = 0.12 * (deadline - time.monotonic())
        while not late(min(reserve, self._final_seconds)):
            if not self._step(lambda: late(min(reserve, self._final_seconds) / 2)):
                break
        self._hear(self.venue.collect(lambda: True))
        self._confirm(lambda: late(0))
        return self.leader.trial if self.leader else None

    @property
    def _final_seconds(self) -> float:
        pace = self.leader.record if self.leader else 0.0
        return (_FINALISTS + 1) * (max(0.6, 18 * pace) + 0.15)

    def _step(self, cancelled: Callable[[], bool]) -> bool:
        """Start as many heats as there is room for, and hear of some. False if none is left."""
        while self.venue.has_room() and (self.leader or not self.venue.running):
            if (entry := self._next(cancelled)) is None:
                break
            self.venue.start(self._heat(entry))
        if not self.venue.running:
            return False
        began, running = time.monotonic(), self.venue.running
        outcomes = self.venue.collect(cancelled)
        self._heat_seconds = min((time.monotonic() - began) / running, 1.0)
        self._hear(outcomes)
        # If nothing can be timed here, one trial is enough to say why.
        return bool(self.leader) or all(o.trial.status != "untimed" for _, o in outcomes)

    def _heat(self, entry: Entry, *, final: bool = False) -> Heat:
        if self.leader is None:
            return Heat(entry.candidate.schedule)
        return Heat(
            entry.candidate.schedule, self.leader.candidate.schedule, self.leader.record, final
        )

    def _admit(self, candidate: Candidate | None) -> Entry | None:
        """An entry for a schedule that is new, keeps the pins and lowers."""
        if candidate is None or (text := str(candidate.schedule)) in self._seen:
            return None
        self._seen.add(text)
        if not self.moves.task.pins.hold_in(candidate.schedule):
            return None
        try:
            features = self.problem.lower(candidate.schedule).features
        except HalideError:
            return None
        rows = {stage: values.as_dict() for stage, values in features.items()}
        entry = Entry(candidate, describe(rows, self.problem.cores))
        self.entries[candidate.schedule] = entry
        return entry

    def _next(self, cancelled: Callable[[], bool]) -> Entry | None:
        if self._first:
            return self._first.pop(0)
        if self.leader is None:
            return None
        until = time.monotonic() + _PROPOSING * self._heat_seconds
        for _ in range(_BARREN):
            if cancelled():
                return None
            with _tooling.compiling():  # a worker on this machine may be timing
                self._waiting += filter(None, [self._admit(self._proposal(self.leader))])
            if self._waiting and time.monotonic() > until:
                break
        return self._likeliest() if self._waiting else None

    def _proposal(self, leader: Entry) -> Candidate | None:
        random = self.moves.random
        timed = (entry for entry in self.entries.values() if entry.trial)
        rival = random.choice(sorted(timed, key=lambda entry: entry.score)[:6]).candidate
        draw = random.random()
        if draw < 0.1:
            return self.moves.crossed(leader.candidate, rival)
        if draw < 0.3:  # a person's schedule may lead, and the designed ones still have promise
            return self.moves.neighbour(rival if draw < 0.25 else self.automatic)
        return self.moves.neighbour(leader.candidate)

    def _likeliest(self) -> Entry:
        left = self._deadline - time.monotonic()
        if left > _WORTH_LEARNING or "sklearn.gaussian_process" in sys.modules:
            with _tooling.compiling():
                self.model.fit()
        place, predicted = self.model.choose([entry.description for entry in self._waiting])
        entry = self._waiting.pop(place)
        entry.predicted = predicted * statistics.median(self._drifts[-9:] or [1.0])
        for stale in self._waiting[:-_MOST_WAITING]:
            del self.entries[stale.candidate.schedule]
        del self._waiting[:-_MOST_WAITING]
        return entry

    def _hear(self, outcomes: list[tuple[Heat, Outcome]]) -> None:
        for heat, outcome in outcomes:
            if outcome.trial.status != "cancelled":
                self._judge(heat, outcome)

    def _judge(self, heat: Heat, outcome: Outcome) -> None:
        entry, trial, race = self.entries[heat.schedule], outcome.trial, outcome.race
        rival = self.entries[heat.leader] if heat.leader is not None else None
        if trial.timing is None or trial.context != self.venue.context:
            self._failures += 1
            self._record(replace(trial, origin="tune"))
            return
        score = rival.score * outcome.ratio if rival and outcome.ratio else trial.timing.median
        entry.score = score
        self._drifts.append(trial.timing.median / score)
        if not heat.final:
            self.model.add(entry.description, score)
        wins = race is not None and race.ratio < 0.99 and (race.high < 1 or heat.final)
        wins = wins and (heat.final or trial.timing.median < DISTURBED * heat.pace)
        self._keep(entry, trial, heat)
        # If the machine has got quicker, the leader's record must show that as well.
        if (
            rival
            and rival.trial
            and race
            and (heat.final or (not wins and race.a.median < rival.record))
        ):
            self._keep(rival, _retimed(rival.trial, race.a), replace(heat, final=True))
        if self.leader is None or (wins and score < self.leader.score):
            self.leader = entry

    def _keep(self, entry: Entry, trial: Trial, heat: Heat) -> None:
        details: dict[str, object] = {"recipe": entry.candidate.recipe}
        if entry.predicted and not heat.final:
            details["predicted"] = entry.predicted
        origin = "confirmed" if heat.final else "tune"
        trial = self._record(replace(trial, origin=origin, details=details))
        if _median(trial) < entry.record:
            entry.trial = trial

    def _confirm(self, cancelled: Callable[[], bool]) -> None:
        """Race the winner afresh against its nearest rivals: the least of many times flatters.

        Then go on while another has the quickest time on record, so that the history's best is
        the winner.
        """
        timed = [entry for entry in self.entries.values() if entry.trial]
        rivals = sorted((e for e in timed if e is not self.leader), key=lambda entry: entry.score)
        for round_ in range(_FINALISTS + 3):
            entry = min(timed, key=lambda entry: entry.record, default=None)
            if round_ < min(_FINALISTS, len(rivals)):
                entry = rivals[round_]
            if entry is None or entry is self.leader or cancelled():
                return
            self.venue.start(self._heat(entry, final=True))
            self._hear(self.venue.collect(cancelled))


def _median(trial: Trial) -> float:
    return trial.timing.median if trial.timing else math.inf


def _retimed(trial: Trial, timing: Timing) -> Trial:
    return replace(trial, timing=timing, created=time.time(), name="", starred=False)
