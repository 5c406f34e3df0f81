"""The explorer's state and actions, with no widget in it.

An action lowers its schedule at once, on the caller's thread, and leaves compiling and timing to
the dispatcher's. Listeners hear of both, with the lock held.
"""

import os
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import Any

import loopc
from loopc import HalideError, Plan, Schedule
from loopc._tooling import StageId
from looplab.trials.dispatcher import Dispatcher, Task
from looplab.trials.history import History, fastest
from looplab.trials.problem import Problem
from looplab.trials.process import Fault
from looplab.trials.runner import Runner
from looplab.trials.start import starting_plan
from looplab.trials.trial import Trial

_GESTURE = 1.0  # seconds within which moves of one control are one step to undo
_KEPT_ANSWERS = 24


class News(Flag):
    PLAN = auto()  # another schedule, or other sizes
    STAGE = auto()  # another stage is selected
    STATUS = auto()  # progress, a first time, a message
    HISTORY = auto()  # a trial was added, marked or put on show
    ANSWER = auto()  # something that `ask` was waiting for


@dataclass
class _Attempt:
    """One change, and its trial once there is one."""

    trial: Trial | None = None
    task: Task | None = None


class Session:
    def __init__(
        self, problem: Problem, history: History, schedule: Schedule | str | None = None
    ) -> None:
        self.lock = threading.RLock()
        self.problem, self.history = problem, history
        self.runner = Runner(problem)  # only tasks may use it
        self.runner.start()
        try:
            self.plan, self.notice = starting_plan(problem, schedule)
        except BaseException:
            self.runner.close()
            raise
        self.previous: Plan | None = None
        self.first = self.plan.schedule  # what speed-ups are measured from
        self.stage = StageId(problem.snapshot.algorithm.outputs[-1])
        self.trial: Trial | None = None  # of the schedule on show; at first with a rough time
        self.step = ""  # what the worker is doing for that trial
        self.error: Exception | None = None  # why the latest action was refused
        self.typed = False  # whether the latest change came from the editor
        self.closed = False
        self.pins: frozenset[str] = frozenset()  # Funcs that Auto and Tune must leave alone
        self.undos: list[Schedule] = []
        self.redos: list[Schedule] = []
        self._gesture: tuple[Hashable, float] = (None, 0.0)
        self._listeners: list[Callable[[News], None]] = []
        self._answers: dict[Hashable, Any] = {}
        self._asked: dict[Hashable, Task] = {}
        self._dispatcher = Dispatcher(self._finished)
        with self.lock:
            self._try(self.plan, "start")

    @property
    def schedule(self) -> Schedule:
        return self.plan.schedule

    @property
    def stages(self) -> list[StageId]:
        """Those that can be selected: all, but for any that the pipeline's interface hides."""
        taken, functions = self.problem.snapshot, self.plan.resolved.algorithm.functions
        offered = taken.interface.offered(taken.algorithm) if taken.interface else functions
        hidden = taken.algorithm.functions.keys() - offered
        return [stage for name, f in functions.items() if name not in hidden for stage in f.stages]

    @property
    def trials(self) -> list[Trial]:
        """Those whose times can be compared with the one on show."""
        return self.history.within(self.problem.context)

    @property
    def best(self) -> Trial | None:
        return fastest(self.trials)

    @property
    def activity(self) -> str:
        """The long task in progress, in words, if there is one."""
        return next((task.label for task in self._dispatcher.tasks if task.label), "")

    def timed(self, schedule: Schedule) -> Trial | None:
        """The latest good trial of a schedule."""
        text = str(schedule)
        return next((t for t in reversed(self.trials) if t.timing and t.text == text), None)

    def listen(self, listener: Callable[[News], None]) -> None:
        self._listeners.append(listener)

    def announce(self, news: News) -> None:
        with self.lock:
            for listener in list(self._listeners):
                listener(news)

    def change(
        self, schedule: Schedule | str | None, origin: str = "", *, gesture: Hashable = None
    ) -> bool:
        """Show a schedule and start its trial. An illegal one changes nothing, and says why."""
        with self.lock:
            self._check_open()
            typed = origin == "editor"
            try:
                plan = self.problem.lower(schedule)
            except HalideError as error:
                trial = replace(self.problem.refusal(schedule, error), origin=origin)
                keep = trial.text and not typed  # text is illegal many times as it is typed
                self._attempt = _Attempt(self.history.add(trial) if keep else trial)
                self.complain(error)
                self.announce(News.HISTORY)
                return False
            if typed and plan.schedule == self.schedule:
                self._attempt = self._shown
                self.complain(None)
                return True
            self._remember(plan.schedule, gesture)
            self._try(plan, origin)
            return True

    def edit(self, make: Callable[[Plan], Schedule], *, gesture: Hashable = None) -> bool:
        """Change to what `make` derives from the plan on show. It too may refuse."""
        with self.lock:
            try:
                schedule = make(self.plan)
            except HalideError as error:
                self.complain(error)
                return False
            return self.change(schedule, "control", gesture=gesture)

    def undo(self) -> None:
        self._step(self.undos, self.redos)

    def redo(self) -> None:
        self._step(self.redos, self.undos)

    def restore(self, trial: Trial | None) -> None:
        """Go back to a trial's schedule. Its time stands if it was taken in this context."""
        with self.lock:
            if trial is None:
                return
            if not trial.timing or trial.context != self.problem.context:
                self.change(trial.schedule, "restored")
            elif plan := self._lowered(trial.schedule):
                self._remember(plan.schedule, None)
                self._try(plan, "restored", trial)

    def select(self, stage: StageId) -> None:
        with self.lock:
            if stage != self.stage and stage in self.stages:
                self.stage = stage
                self.announce(News.STAGE)

    def configure(self, **changes: Any) -> bool:
        """Try the same schedule with other `sizes`, `inputs`, `target` or `cores`."""
        with self.lock:
            self._check_open()
            try:
                problem = self.problem.changed(**changes)
                plan = problem.lower(self.schedule)
            except HalideError as error:
                self.complain(error)
                return False
            self._dispatcher.cancel()
            self.problem, self.first, self._answers, self._asked = problem, self.schedule, {}, {}
            self._try(plan, "setup")
            return True

    def load(self, path: str | os.PathLike[str]) -> bool:
        try:
            schedule = Schedule.load(path)
        except HalideError as error:
            self.complain(error)
            return False
        return self.change(schedule, "file")

    def export(self, format: str = "loopc", *, algorithm: bool = False) -> str:
        with self.lock:
            problem, schedule = self.problem, self.schedule
        return loopc.export(
            problem.snapshot,
            problem.regions,
            schedule,
            format=format,
            algorithm=algorithm,
            target=problem.target,
            cores=problem.cores,
        )

    def mark(self, trial: Trial, *, name: str | None = None, starred: bool | None = None) -> None:
        self.history.mark(trial, name=name, starred=starred)
        self.announce(News.HISTORY)

    def complain(self, error: Exception | None) -> None:
        with self.lock:
            self.error = error
            self.announce(News.STATUS)

    def inform(self, notice: str) -> None:
        with self.lock:
            self.notice = notice
            self.announce(News.STATUS)

    def start(self, label: str, work: Callable[[Task], None], **options: Any) -> Task:
        """Do `work` in the background, where it may use `runner` and `measure`.

        A task with a label is shown, with a way to stop it. A change of schedule cancels it.
        """
        with self.lock:
            self._check_open()
            problem = self.problem

            def run(task: Task) -> None:
                self.runner.turn_to(problem)
                work(task)

            task = self._dispatcher.submit(Task(label, run, **options))
            if label:
                self.announce(News.STATUS)
            return task

    def measure(self, schedule: Schedule, task: Task, origin: str, **options: Any) -> Trial:
        """From within a task, try a schedule and record it without putting it on show."""
        trial = self.runner.run(schedule, cancelled=task.cancelled, **options)
        if trial.status != "cancelled":
            trial = self.history.add(replace(trial, origin=origin))
            self.announce(News.HISTORY)
        return trial

    def ask(self, job: Callable[..., Any], *arguments: Hashable, delay: float = 0.0) -> Any:
        """What `job(bench, *arguments)` gives in the worker, or the exception that it raises.

        Until that is known it returns None at once, and News.ANSWER says when to ask again.
        """
        key = (job, *arguments)
        with self.lock:
            answers = self._answers
            if key in answers or self.closed:
                return answers.get(key)

            def work(task: Task) -> None:
                try:
                    answer = self.runner.call(job, *arguments, cancelled=task.cancelled)
                except (HalideError, Fault) as error:
                    answer = error
                with self.lock:
                    if not task.cancelled():
                        answers[key] = answer
                        for old in list(answers)[:-_KEPT_ANSWERS]:
                            del answers[old]
                        self.announce(News.ANSWER)

            self._asked = {
                k: t for k, t in self._asked.items() if not (t.cancelled() or t.finished.is_set())
            }
            if key not in self._asked:
                self._asked[key] = self.start("", work, start=time.monotonic() + delay)
            return None

    def wait(self, timeout: float | None = None) -> Trial:
        """The trial of the latest change, even of one that is made meanwhile."""
        end = None if timeout is None else time.monotonic() + timeout
        while True:
            attempt = self._attempt
            left = None if end is None else max(0.0, end - time.monotonic())
            if attempt.task is not None and not attempt.task.finished.wait(left):
                raise TimeoutError(f"The trial is still {self.step} after {timeout} s.")
            with self.lock:
                if attempt is self._attempt:
                    assert attempt.trial is not None
                    return attempt.trial

    def settle(self, timeout: float | None = None) -> bool:
        """Wait until nothing is left to do in the background."""
        return self._dispatcher.join(timeout)

    def stop(self) -> None:
        with self.lock:
            self._dispatcher.cancel()
            if self.step and not (self.trial and self.trial.timing):
                self.trial = self._shown.trial
            self.step = ""
            self.announce(News.STATUS)

    def release(self) -> None:
        """End the worker and free the shared memory, until the next change needs them."""
        with self.lock:
            self.stop()
            self._dispatcher.submit(Task("", lambda task: self.runner.close(), lasting=True))
        self.settle(10)

    def close(self) -> None:
        with self.lock:
            self._listeners.clear()
            self.closed = True
        self.release()

    def _check_open(self) -> None:
        if self.closed:
            raise HalideError("This explorer is closed. Call `explore` again: its trials are kept.")

    def _lowered(self, schedule: Schedule) -> Plan | None:
        try:
            return self.problem.lower(schedule)
        except HalideError as error:
            self.complain(error)
            return None

    def _remember(self, schedule: Schedule, gesture: Hashable) -> None:
        (last, then), now = self._gesture, time.monotonic()
        if schedule != self.schedule:
            if gesture is None or gesture != last or now > then + _GESTURE:
                self.undos.append(self.schedule)
            self.redos.clear()
        self._gesture = gesture, now

    def _step(self, source: list[Schedule], other: list[Schedule]) -> None:
        with self.lock:
            if source and (plan := self._lowered(source[-1])):
                source.pop()
                other.append(self.schedule)
                self._gesture = None, 0.0
                self._try(plan, "restored", self.timed(plan.schedule))

    def _try(self, plan: Plan, origin: str, known: Trial | None = None) -> None:
        """Put a plan on show, with the trial that it has had or else a new one."""
        self._dispatcher.cancel(lasting_too=False)
        if plan.schedule != self.schedule:
            self.previous = self.plan
        self.plan, self.trial, self.error, self.typed = plan, known, None, origin == "editor"
        if self.stage not in self.stages:
            self.stage = StageId(plan.resolved.algorithm.outputs[-1])
        self._attempt = self._shown = attempt = _Attempt(known)
        self.step = "" if known else "compiling"
        if not known:
            stopped = "Stopped before it finished."
            attempt.trial = Trial(str(plan.schedule), self.problem.context, "cancelled", stopped)
            if self.runner.problem is not self.problem or self.runner.reference is None:
                self._prepare()
            attempt.task = self.start("", lambda task: self._run(task, plan, attempt, origin))
        self.announce(News.PLAN | News.STATUS | News.HISTORY)

    def _prepare(self) -> None:
        """Compute the reference in a task of its own, which quick changes do not restart."""

        def work(task: Task) -> None:
            try:
                self.runner.prepare(task.cancelled)
            except (HalideError, Fault):
                return  # the trial meets it again, and reports it

        if not self.problem.obstacle:
            self.step = "preparing"
            self.start("", work, lasting=True)

    def _run(self, task: Task, plan: Plan, attempt: _Attempt, origin: str) -> None:
        def report(news: Trial | str) -> None:
            with self.lock:
                if attempt is self._shown and not task.cancelled():
                    if isinstance(news, Trial):
                        self.trial = news
                    elif news == self.step:
                        return
                    else:
                        self.step = news
                    self.announce(News.STATUS)

        trial = self.runner.run(plan, cancelled=task.cancelled, report=report)
        trial = replace(trial, origin=origin)
        if trial.status != "cancelled" or attempt is self._shown:  # not those that were overtaken
            trial = self.history.add(trial)
        with self.lock:
            attempt.trial = trial
            if attempt is self._shown:
                self.trial, self.step = trial, ""
            self.announce(News.STATUS | News.HISTORY)

    def _finished(self, task: Task, failure: Exception | None) -> None:
        if failure is not None:
            self.step = ""
            self.complain(failure)
        elif task.label:
            self.announce(News.STATUS)
