"""Search schedules by measurement: propose moves, and time the one with the least estimate."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from loopc import Comparison, HalideError, Schedule, _tooling
from loopc._tooling.types import Candidate
from looplab.trials.best import fastest, pairing_details
from looplab.trials.cases import MEDIANS
from looplab.trials.problem import Problem
from looplab.trials.result import SearchResult, chained, swapped
from looplab.trials.rounds import LONG_PAIRING, Executor, Outcome, Round, repeated
from looplab.trials.trial import Trial, median

#: Time spent on proposing candidates, as a share of the time that the last round took.
_PROPOSING = 0.35
_MOST_WAITING = 120
#: Proposals for one round. If none is new and no candidate is waiting, the search ends.
_MOST_PROPOSALS = 150
#: Time grows as this power of the estimate, since no schedule changes much of the memory traffic.
_DAMPING = 0.8
#: How many of the next best schedules are compared with the leader once more, at the end.
_RUNNERS_UP = 2


@dataclass(eq=False)
class SearchEntry:
    """A schedule that the search knows of."""

    candidate: Candidate
    estimate: float = math.inf  # by the cost model, if this search proposed it
    predicted: float | None = None  # the estimate in seconds, scaled by earlier measurements
    #: Its rival's score times their measured ratio. Unlike a median, it is free of drift.
    score: float = math.inf
    trial: Trial | None = None  # its latest


class _OutOfTime(Exception):
    """Time ran out while proposing, or while waiting for a worker to finish timing."""


class Search:
    """`record` is given each trial to keep. `earlier` trials are built on and not repeated.

    The leader is the best schedule so far, and the start is the one that the search has to beat.
    A candidate takes the lead only if a paired timing calls it "faster". The start leads unless
    it is "slower". Each trial records whether it won, so `fastest` finds the leader in a history.
    """

    def __init__(
        self,
        problem: Problem,
        executor: Executor,
        record: Callable[[Trial], Trial],
        *,
        pinned: Schedule | str | None = None,
        earlier: Iterable[Trial] = (),
        seed: int = 0,
    ) -> None:
        self.problem, self.executor, self._record = problem, executor, record
        earlier = [trial for trial in earlier if trial.context == executor.context]
        self.moves = problem.moves(pinned, seed + len(earlier))
        self.automatic = self.moves.start()
        self.leader: SearchEntry | None = None
        self.entries: dict[Schedule, SearchEntry] = {}
        self._seen: set[str] = set()  # texts, which old trials have without being parsed
        self._waiting: list[SearchEntry] = []
        self._first: list[SearchEntry] = []  # to be measured before any move, or measured again
        self._start: SearchEntry | None = None
        self._gain: Comparison | None = None  # of the leader over the start
        self._scales: list[float] = []  # each measured time over its estimate
        self._failures = 0
        self._round_seconds = 0.0
        self._resume(earlier)

    def _resume(self, trials: list[Trial]) -> None:
        self._seen.update(t.text for t in trials if t.status not in ("cancelled", "untimed"))
        timed = [trial for trial in trials if trial.timing]
        self._earlier: dict[str, Trial] = {}  # the quickest of each schedule
        for trial in sorted(timed, key=median):
            self._earlier.setdefault(trial.text, trial)
        for trial in self._earlier.values():
            if len(self.entries) < 16 and self._keeps_pins(trial):
                self._add_trial(trial)
        best = fastest(timed)
        if best is not None and not self._keeps_pins(best):
            best = fastest(filter(self._keeps_pins, timed))
        self.leader = self._add_trial(best) if best else None

    def _keeps_pins(self, trial: Trial) -> bool:
        try:
            return self.moves.problem.pins.hold_in(trial.schedule)
        except HalideError:  # the file was damaged there
            return False

    def _add_trial(self, trial: Trial) -> SearchEntry:
        recipe = trial.details.get("recipe")
        candidate = Candidate(trial.schedule, None if recipe is None else (*map(tuple, recipe),))
        entry = self.entries[trial.schedule] = SearchEntry(
            candidate, score=median(trial), trial=trial
        )
        return entry

    @property
    def result(self) -> SearchResult:
        """So far. There is no winner until the leader has been compared with a timed start."""
        leader, start = self.leader, self._start
        if leader is None or start is None or start.trial is None:
            return SearchResult(leader.trial if leader else None)
        if leader is not start and self._gain is None:
            return SearchResult(start=start.trial)
        return SearchResult(leader.trial, self._gain, start.trial)

    def run(
        self, start: Schedule | None, deadline: float, cancelled: Callable[[], bool]
    ) -> SearchResult:
        """Search until `deadline`, on the monotonic clock, and longer if nothing has a time yet.

        With no `start`, the first leader is the start: the best earlier trial, or the automatic.
        """
        self._queue_starts(start)
        most_reserved = 0.12 * (deadline - time.monotonic())

        def late(closing_rounds: int) -> bool:
            """Whether only the time for this many of the closing rounds is left."""
            one_run = median(self.leader.trial) if self.leader and self.leader.trial else 0.0
            pairings = (max(LONG_PAIRING, 18 * one_run) + 0.15) * (1 + len(self.problem.cases))
            each = min(most_reserved / (_RUNNERS_UP + 1), pairings)
            spent = time.monotonic() > deadline - closing_rounds * each
            return cancelled() or (spent and bool(self.leader or self._failures > 2))

        while not late(_RUNNERS_UP + 1):
            if not self._step(lambda: late(_RUNNERS_UP)):
                break
        self._take_outcomes(self.executor.collect(lambda: True))
        for rival in self._runners_up():
            if rival is not self.leader:
                self._run_round(self._round(rival), lambda: late(1))
        # The leader was picked for its low times, which overstate its gain. So it is timed afresh.
        if self.leader and self._start and self._gain:
            self._run_round(self._round(self.leader, self._start), lambda: late(0))
        return self.result

    def _queue_starts(self, start: Schedule | None) -> None:
        """The automatic schedule is measured before an untried start, which may be very slow."""
        automatic = self._add_candidate(self.automatic)
        if start is None:
            self._start = self.leader or automatic
        else:
            with contextlib.suppress(HalideError):  # the pins may leave no room for it
                start = self.moves.with_pins(start)
                if start not in self.entries and (trial := self._earlier.get(str(start))):
                    self._add_trial(trial)
                self._seen.discard(str(start))
                self._start = self.entries.get(start) or self._add_candidate(Candidate(start))
        order = [self._start, automatic] if self.leader else [automatic, self._start]
        self._first = [e for e in dict.fromkeys(order) if e is not None and e is not self.leader]

    def _runners_up(self) -> list[SearchEntry]:
        if self.leader and self._start and not self._start_is_settled:
            return [self._start]
        return [entry for entry in self._ranked() if entry is not self.leader][:_RUNNERS_UP]

    def _ranked(self) -> list[SearchEntry]:
        return sorted((e for e in self.entries.values() if e.trial), key=lambda e: e.score)

    def _run_round(self, round_: Round, cancelled: Callable[[], bool]) -> None:
        if not cancelled():
            self.executor.start(round_)
            self._take_outcomes(self.executor.collect(cancelled))

    def _step(self, cancelled: Callable[[], bool]) -> bool:
        """Start as many rounds as there is room for, and collect some. False if none is left."""
        while self.executor.has_room() and (self._start_is_settled or not self.executor.running):
            if (entry := self._next(cancelled)) is None:
                break
            self.executor.start(self._round(entry))
        if not self.executor.running:
            return False
        began, running = time.monotonic(), self.executor.running
        outcomes = self.executor.collect(cancelled)
        self._round_seconds = min((time.monotonic() - began) / running, 1.0)
        self._take_outcomes(outcomes)
        # If nothing can be timed here, one trial is enough to say why.
        return bool(self.leader) or all(o.trial.status != "untimed" for _, o in outcomes)

    @property
    def _start_is_settled(self) -> bool:
        """Whether the leader is the start or has beaten it. Until then, one round at a time."""
        return self.leader is not None and (self._start in (None, self.leader) or bool(self._gain))

    def _round(self, entry: SearchEntry, rival: SearchEntry | None = None) -> Round:
        schedule, rival = entry.candidate.schedule, rival or self.leader
        if rival is None or rival.trial is None:
            return Round(schedule)
        thorough = entry.trial is not None or entry is self._start
        return Round(schedule, rival.candidate.schedule, median(rival.trial), thorough, entry.trial)

    def _add_candidate(self, candidate: Candidate | None) -> SearchEntry | None:
        """An entry for a schedule that is new, keeps the pins and lowers."""
        if candidate is None or (text := str(candidate.schedule)) in self._seen:
            return None
        self._seen.add(text)
        schedule = candidate.schedule
        if schedule in self.entries or not self.moves.problem.pins.hold_in(schedule):
            return None
        try:
            plans = [case.lower(schedule) for case in (self.problem, *self.problem.cases)]
            cycles = math.prod(_tooling.estimate(plan).time ** (1 / len(plans)) for plan in plans)
        except HalideError:
            return None
        entry = self.entries[schedule] = SearchEntry(candidate, cycles**_DAMPING)
        return entry

    def _next(self, cancelled: Callable[[], bool]) -> SearchEntry | None:
        self._first = [entry for entry in self._first if entry is not self.leader]
        if self._first:
            return self._first.pop(0)
        if self.leader is None:
            return self._last_resort()

        def checkpoint() -> None:
            if cancelled():
                raise _OutOfTime

        until = time.monotonic() + _PROPOSING * self._round_seconds
        with contextlib.suppress(_OutOfTime):
            for _ in range(_MOST_PROPOSALS):
                checkpoint()
                with _tooling.compiling(checkpoint):  # a worker on this machine may be timing
                    self._waiting += filter(
                        None, [self._add_candidate(self._proposal(self.leader))]
                    )
                if self._waiting and time.monotonic() > until:
                    break
            if self._waiting:
                return self._pop_best_estimate()
        return None

    def _last_resort(self) -> SearchEntry | None:
        """The plain schedule, for when Halide, another case or `any_size` rules out the starts."""
        problem = self.problem
        if not (problem.any_size or problem.cases) or self.executor.running:
            return None
        try:
            return self._add_candidate(Candidate(self.moves.with_pins(problem.plain().schedule)))
        except HalideError:
            return None

    def _proposal(self, leader: SearchEntry) -> Candidate | None:
        random = self.moves.random
        rival = random.choice(self._ranked()[:6]).candidate
        draw = random.random()
        if draw < 0.1:
            return self.moves.crossed(leader.candidate, rival)
        if draw < 0.3:  # even if the user's schedule leads, try the neighbours of others
            return self.moves.neighbour(rival if draw < 0.25 else self.automatic)
        return self.moves.neighbour(leader.candidate)

    def _pop_best_estimate(self) -> SearchEntry:
        entry = min(self._waiting, key=lambda entry: entry.estimate)
        self._waiting.remove(entry)
        if self._scales:
            entry.predicted = entry.estimate * statistics.median(self._scales[-9:])
        for stale in self._waiting[:-_MOST_WAITING]:
            del self.entries[stale.candidate.schedule]
        del self._waiting[:-_MOST_WAITING]
        return entry

    def _take_outcomes(self, outcomes: list[tuple[Round, Outcome]]) -> None:
        for round_, outcome in outcomes:
            if outcome.trial.status != "cancelled":
                self._take_outcome(round_, outcome)

    def _take_outcome(self, round_: Round, outcome: Outcome) -> None:
        entry, trial, paired = self.entries[round_.schedule], outcome.trial, outcome.paired
        rival = self.entries[round_.leader] if round_.leader is not None else None
        if trial.timing is None or trial.context != self.executor.context:
            self._failures += 1
            if entry is self._start and not self._gain:
                self._start = None
            self._record(replace(trial, origin="tune", details={}))
        elif rival is None:
            entry.score = trial.timing.median
            self._keep(entry, trial, None, leads=True)
        elif entry is self.leader and paired:
            self._confirm_leader(entry, trial, rival, paired)
        else:
            entry.score = rival.score * (outcome.ratio or 1.0)
            self._update_leader(entry, trial, rival, paired)

    def _update_leader(
        self, entry: SearchEntry, trial: Trial, rival: SearchEntry, paired: Comparison | None
    ) -> None:
        verdict = paired.verdict if paired else None
        leads = verdict == "faster"
        if rival is not self.leader:  # on a cluster, the lead may have changed meanwhile
            if leads and self.leader and entry.score < self.leader.score:
                self._first.append(entry)
            leads = False
        elif paired and entry is self._start:
            leads = verdict != "slower" and (verdict != "unknown" or self._gain is None)
            if verdict != "unknown":
                self._gain = None if leads else swapped(paired)
            elif leads and rival.score < entry.score:
                self._first.append(rival)
        elif paired and leads and self._start:
            self._gain = chained(self._gain, paired) if self._gain else paired
        self._keep(entry, trial, rival, leads=leads)

    def _confirm_leader(
        self, leader: SearchEntry, trial: Trial, start: SearchEntry, paired: Comparison
    ) -> None:
        """The closing round, of leader against start. If it is undecided, the leader stays."""
        if paired.verdict == "faster":
            self._gain = paired
            self._keep(leader, trial, start, leads=True)
        elif paired.verdict != "unknown" and start.trial:
            self._gain = None
            self._keep(start, replace(repeated(start.trial), timing=paired.a), leader, leads=True)

    def _keep(
        self, entry: SearchEntry, trial: Trial, rival: SearchEntry | None, *, leads: bool
    ) -> None:
        details: dict[str, object] = {"recipe": entry.candidate.recipe}
        if MEDIANS in trial.details:
            details[MEDIANS] = trial.details[MEDIANS]
        if rival and rival.trial:
            details |= pairing_details(rival.trial, won=leads)
        if entry.trial is None:
            self._scales.append(median(trial) / entry.estimate)
            if entry.predicted:
                details["predicted"] = entry.predicted
        origin = "confirmed" if entry.trial else "tune"
        entry.trial = trial = replace(trial, origin=origin, details=details)
        if leads:  # first, since Ctrl-C may come while it is being recorded
            self.leader = entry
        entry.trial = self._record(trial)
