"""The schedule on show, the actions that change it, and the jobs that try it."""

import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from enum import Flag, auto
from functools import partial
from typing import Any

from loopc import HalideError, Plan, Schedule
from loopc._tooling import algorithm_of
from loopc._tooling.types import Algorithm, StageId
from looplab.session import text as texts
from looplab.session.jobs import Dispatcher, JobState, Priority, SessionJob
from looplab.session.questions import Questions, ask_worker
from looplab.session.steps import UndoStack, UndoStep
from looplab.trials import tasks
from looplab.trials.best import fastest
from looplab.trials.history import History
from looplab.trials.problem import Problem
from looplab.trials.runner import TrialRunner
from looplab.trials.start import starting_plan
from looplab.trials.trial import Trial, is_complete, median

STOPPED = "Stopped before it finished."
_OTHER_CONTEXT = "Stopped, because Setup changed."


class Changed(Flag):
    """What listeners are told has changed."""

    PLAN = auto()  # another schedule, or another context
    STAGE = auto()  # another stage is selected or pinned
    STATUS = auto()  # a first time, a message, the editor's text
    HISTORY = auto()  # a trial was added, marked or put on show
    JOBS = auto()  # a job was queued, began, got further or ended


class Session:
    def __init__(
        self, problem: Problem, history: History, schedule: Schedule | str | None = None
    ) -> None:
        self.lock = threading.RLock()
        self.history = history
        self.runner = TrialRunner(problem)  # only jobs may use it
        self.runner.start()
        try:
            self.plan, notice = starting_plan(problem, schedule)
        except BaseException:
            self.runner.close()
            raise
        text = schedule if isinstance(schedule, str) else str(self.plan.schedule)
        self.steps = UndoStack(UndoStep(problem, self.plan.schedule, texts.without_header(text)))
        self.first = self.plan.schedule  # what speed-ups are measured from
        self.previous: Plan | None = None
        self.stage = StageId(problem.snapshot.algorithm.outputs[-1])
        self.others: tuple[StageId, ...] = ()  # the stages that are selected with it
        #: The simulated misses of trials at each level, or none where that failed.
        self.missed_lines: dict[Trial, tuple[int, ...]] = {}
        self.error: Exception | None = None  # why the latest action was refused
        self.notice = ""
        self.pins: frozenset[str] = frozenset()  # Funcs that Auto and Tune must leave alone
        self.budget = 30.0  # seconds for a search
        self.search: SessionJob | None = None  # the latest search, and the latest sweep
        self.sweep: SessionJob | None = None
        self.own_trials_only = False  # whether it hides the trials that other explorers made
        self.closed = False
        self._released = False
        self._own: set[float] = set()  # when each trial of this session was created
        self._rough_trial: Trial | None = None  # the trial in progress, with a first rough time
        self._refused: Trial | None = None  # of the latest change, if that was illegal
        self._listeners: list[Callable[[Changed], None]] = []
        self._pending_changes: list[Changed] = []
        self._dispatcher = Dispatcher(self.lock, self._run, self._job_changed)
        self._questions = Questions(self._dispatcher)
        with self.lock:
            self._show(self.plan, "start", notice)

    @property
    def problem(self) -> Problem:
        return self.steps.now.problem

    @property
    def schedule(self) -> Schedule:
        return self.plan.schedule

    @property
    def algorithm(self) -> Algorithm:
        """With the Funcs that the schedule's directives add."""
        return algorithm_of(self.plan)

    @property
    def text(self) -> str:
        """What the editor holds: the refused `draft` if there is one, or else the schedule."""
        return self.steps.now.text if self.draft is None else self.draft

    @property
    def draft(self) -> str | None:
        return self.steps.now.draft

    @property
    def trying(self) -> SessionJob | None:
        """The job that checks and times the schedule on show, while it is queued or running."""
        job = self.steps.now.job
        return job if job is not None and job.pending else None

    @property
    def trial(self) -> Trial | None:
        """Of the schedule on show, in this context."""
        return self._rough_trial if self.trying else self.steps.now.trial

    @property
    def timed(self) -> bool:
        """Whether the schedule on show was right, and has been timed in full."""
        step = self.steps.now
        return not self.trying and step.tried and bool(step.trial and step.trial.timing)

    @property
    def jobs(self) -> list[SessionJob]:
        """Those that are queued or running."""
        return self._dispatcher.pending

    @property
    def stages(self) -> list[StageId]:
        """Those that can be selected: all, but for any that the pipeline's interface hides."""
        snapshot, functions = self.problem.snapshot, self.algorithm.functions
        offered = (
            snapshot.interface.offered(snapshot.algorithm) if snapshot.interface else functions
        )
        hidden = snapshot.algorithm.functions.keys() - offered
        return [stage for name, f in functions.items() if name not in hidden for stage in f.stages]

    @property
    def all_trials(self) -> list[Trial]:
        """In every context."""
        return [t for t in self.history if not self.own_trials_only or t.created in self._own]

    @property
    def trials(self) -> list[Trial]:
        """Those whose times can be compared with the one on show."""
        context = self.problem.context
        return [trial for trial in self.all_trials if trial.context == context]

    @property
    def start_trial(self) -> Trial | None:
        """The latest complete trial of the first schedule, in this context."""
        text = str(self.first)
        return next((t for t in reversed(self.trials) if t.text == text and is_complete(t)), None)

    @property
    def best(self) -> Trial | None:
        return fastest(self.trials)

    def against_start(self) -> SessionJob | None:
        """The job that times the first schedule and the one on show in turns, if there is one."""
        start = self.start_trial
        if not self.timed or self.schedule == self.first or (start and not start.timing):
            return None
        # A run cannot be interrupted cheaply, so slower schedules wait for a longer pause.
        slowest = max(median(trial) for trial in (start, self.trial) if trial)
        delay, pair = 0.05 + min(4 * slowest, 2), (self.first, self.schedule)
        return self.ask(self, tasks.compare, *pair, delay=delay, priority=Priority.BACKGROUND)

    def listen(self, listener: Callable[[Changed], None]) -> None:
        self._listeners.append(listener)

    def unlisten(self, listener: Callable[[Changed], None]) -> None:
        self._listeners = [other for other in self._listeners if other != listener]

    def notify(self, changed: Changed) -> None:
        """Call the listeners. If one causes a further change, that is told after this one."""
        with self.lock:
            self._pending_changes.append(changed)
            if len(self._pending_changes) > 1:
                return
            try:
                for each in self._pending_changes:
                    for listener in list(self._listeners):
                        listener(each)
            finally:
                self._pending_changes.clear()

    def change(
        self, schedule: Schedule | str | None, origin: str = "", *, gesture: Hashable = None
    ) -> bool:
        """Show a schedule and start its trial. An illegal one changes nothing, and says why."""
        with self.lock:
            self._check_open()
            now, typed = self.steps.now, origin == "editor"
            try:
                if origin in ("editor", "file"):
                    plan, warning = _lower_with_warnings(self.problem, schedule)
                else:
                    plan, warning = self.problem.lower(schedule), ""
            except HalideError as error:
                self._refuse(schedule, error, origin)
                return False
            if not isinstance(schedule, str):
                text = now.text_for(plan)
            else:
                text = schedule if typed else texts.without_header(schedule)
            if plan.schedule != self.schedule:
                self.steps.take(UndoStep(self.problem, plan.schedule, text), gesture)
                self._show(plan, origin, warning)
            elif origin == "python":
                now.text, now.draft = text, None
                self.retime(origin)
            else:
                now.text, now.draft, self._refused = text, None, None
                self.show_notice(
                    warning or ("" if typed else "That is the schedule on show already.")
                )
            return True

    def edit(self, make: Callable[[Plan], Schedule], *, gesture: Hashable = None) -> bool:
        """Change to the schedule that `make` derives from the plan. Either step may refuse."""
        with self.lock:
            try:
                schedule = make(self.plan)
            except HalideError as error:
                self.show_error(error)
                return False
            if gesture is not None and schedule == self.schedule:
                return True
            return self.change(schedule, "control", gesture=gesture)

    def revert(self) -> None:
        """Give up the text that was refused."""
        with self.lock:
            self.change(self.steps.now.text, "editor")

    def retime(self, origin: str = "repeat") -> None:
        """If it is stopped, the time that was on show stays."""
        with self.lock:
            self.remeasure(tasks.profile, tasks.shares, tasks.compare)
            self._show(self.plan, origin, again=True)

    def remeasure(self, *questions: Hashable) -> None:
        """Forget their answers for the schedule on show."""
        with self.lock:
            self._check_open()
            self._released = False
            self._questions.remeasure(self.schedule, questions)

    def undo(self) -> None:
        self._move(self.steps.undos, self.steps.redos)

    def redo(self) -> None:
        self._move(self.steps.redos, self.steps.undos)

    def restore(self, trial: Trial | None, notice: str = "") -> None:
        """Go back to a trial and its Setup. One from another machine or input is tried anew."""
        with self.lock:
            self._check_open()
            if trial is None or (trial == self.trial and self.draft is None):
                return self.show_notice(notice)
            try:
                problem = self.problem.in_context(trial.context)
                plan = problem.lower(trial.schedule)
            except HalideError as error:
                return self.show_error(error)
            known = trial if trial.timing and trial.context == problem.context else None
            if trial.context != problem.context:
                notice = f"#{trial.number} ran on another machine or with other inputs. "
                notice += "Its schedule is tried again here."
            text = self.steps.now.text_for(plan, trial.details.get("text"))
            self.steps.take(UndoStep(problem, plan.schedule, text, known))
            self._show(plan, "restored", notice)

    def configure(self, **changes: Any) -> bool:
        """Try the same schedule with other `sizes`, `inputs`, `target`, `cores` or code to time."""
        with self.lock:
            self._check_open()
            try:
                problem = self.problem.changed(**changes)
                if "sizes" in changes and any(n < 1 for box in problem.regions for _, n in box):
                    raise HalideError("A size must be at least 1, or there is nothing to time.")
                plan = problem.lower(self.schedule)
            except HalideError as error:
                self.show_error(error)
                return False
            now = self.steps.now
            if problem.context == now.problem.context:
                self.show_error(None)
                return True
            step = UndoStep(problem, plan.schedule, now.text, draft=now.draft)
            earlier = (old for old in reversed(self.steps.undos) if old.key == step.key)
            step.trial = next((old.trial for old in earlier if old.tried), None)
            self.steps.take(step)
            self._show(plan, "setup")
            return True

    def select(self, *stages: StageId) -> None:
        """The first gets the controls. A directive that is added goes to all."""
        with self.lock:
            known = tuple(filter(set(self.stages).__contains__, stages))
            if known and known != (self.stage, *self.others):
                self.stage, self.others = known[0], known[1:]
                self.notify(Changed.STAGE)

    def export(self, format: str = "loopc", *, algorithm: bool = False) -> str:
        with self.lock:
            problem, schedule = self.problem, self.schedule
        return problem.export(schedule, format, algorithm=algorithm)

    def mark(self, trial: Trial, *, name: str | None = None, starred: bool | None = None) -> None:
        self.history.mark(trial, name=name, starred=starred)
        self.notify(Changed.HISTORY)

    def show_error(self, error: Exception | None) -> None:
        """An error takes the place of any notice, which may no longer be true."""
        with self.lock:
            self.error, self.notice = error, "" if error else self.notice
            self.notify(Changed.STATUS)

    def show_notice(self, notice: str) -> None:
        with self.lock:
            self.error, self.notice = None, notice
            self.notify(Changed.STATUS)

    def start(
        self, label: str, work: Callable[[SessionJob], Any], priority: Priority = Priority.SERIES
    ) -> SessionJob:
        """Queue a job. In a series of trials, `measure` and `record` let other jobs run."""
        with self.lock:
            self._check_open()
            self._released = False
            job = self._submit(label, priority, work)
            self.notify(Changed.STATUS)
            return job

    def measure(self, schedule: Schedule, job: SessionJob, **options: Any) -> Trial | None:
        """Within a series, try a schedule. The user's own trial goes first. None once stopped."""

        def overtaken() -> bool:
            return job.stopped() or self.trying is not None

        while not job.stopped():
            self._dispatcher.give_way(job)
            trial = self.runner.run(schedule, cancelled=overtaken, **options)
            if is_complete(trial):
                return trial
        return None

    def record(self, trial: Trial, job: SessionJob | None = None) -> Trial:
        """Keep a trial. A series passes its `job`, and so lets more urgent jobs run."""
        self._own.add(trial.created)
        trial = self.history.add(trial)
        self.notify(Changed.HISTORY | Changed.STATUS)
        if job is not None:
            self._dispatcher.give_way(job)
        return trial

    def ask(
        self,
        asker: Hashable,
        question: Callable[..., Any],
        *arguments: Hashable,
        delay: float = 0,
        priority: Priority = Priority.QUESTION,
    ) -> SessionJob:
        """The job whose result is `question(state, *arguments)`, computed in the worker."""
        work = partial(ask_worker, self.runner, self._dispatcher, question, arguments)

        def submit() -> SessionJob:
            job = self._submit("", priority, work, time.monotonic() + delay)
            if self._released:
                self._dispatcher.stop(job, STOPPED)
            return job

        with self.lock:
            return self._questions.ask(asker, (self.problem.context, question, *arguments), submit)

    def known(self, question: Callable[..., Any], *arguments: Hashable) -> Any:
        """The answer, if some view has had it, or else None."""
        return self._questions.known((self.problem.context, question, *arguments))

    def call(self, job: SessionJob, question: Callable[..., Any], *arguments: Hashable) -> Any:
        """From within a job's work, get the answer to a question."""
        with self.lock:
            answer = self._questions.known((job.problem.context, question, *arguments))
        if answer is not None:
            return answer
        return ask_worker(self.runner, self._dispatcher, question, arguments, job)

    def retry(self) -> None:
        """Ask again whatever was stopped or failed."""
        with self.lock:
            self._check_open()
            self._released = False
            self._questions.retry()
            self.notify(Changed.JOBS)

    def wait(self, timeout: float | None = None) -> Trial:
        """The trial of the latest change, even of one that is made meanwhile."""
        end = None if timeout is None else time.monotonic() + timeout
        while True:
            with self.lock:
                step, job = self.steps.now, self.steps.now.job
                if self._refused is not None:
                    return self._refused
                if job is None or job.finished.is_set():
                    stopped = Trial(str(step.schedule), step.problem.context, "cancelled", STOPPED)
                    return step.trial or stopped
            if not job.finished.wait(None if end is None else max(0.0, end - time.monotonic())):
                raise TimeoutError(f"The trial is still {job.label} after {timeout} s.")

    def wait_idle(self, timeout: float | None = None) -> bool:
        """Wait until nothing is left to do in the background."""
        return self._dispatcher.join(timeout)

    def stop(self, *jobs: SessionJob, reason: str = STOPPED) -> None:
        """Stop these jobs, or else all."""
        with self.lock:
            series = [job.label for job in self.jobs if job.priority is Priority.SERIES]
            for job in jobs or self.jobs:
                self._dispatcher.stop(job, reason)
            if series and not jobs:
                self.notice = f"Stopped {' and '.join(series)}. The trials so far are kept."
            self.notify(~Changed.PLAN)

    def release(self) -> None:
        """End the worker and free the shared memory, until the next change needs them."""
        with self.lock:
            self._released = True
            self.stop(reason="Stopped, because its cell was run again.")
            self._submit("", Priority.UPKEEP, lambda job: self.runner.close())
        self.wait_idle(10)

    def close(self) -> None:
        with self.lock:
            self._listeners.clear()
            self.closed = True
        self.release()

    def _check_open(self) -> None:
        if self.closed:
            raise HalideError("This explorer is closed. Call `explore` again: its trials are kept.")

    def _refuse(self, schedule: Schedule | str | None, error: HalideError, origin: str) -> None:
        trial = replace(self.problem.refusal(schedule, error), origin=origin)
        if origin == "editor":  # text is illegal many times as it is typed, so it is no trial
            self.steps.now.draft = str(schedule)
        elif trial.text:
            trial = self.record(trial)
        self._refused = trial
        self.show_error(error)

    def _move(self, source: deque[UndoStep], other: deque[UndoStep]) -> None:
        with self.lock:
            self._check_open()
            if source:
                plan = source[-1].problem.lower(source[-1].schedule)
                self.steps.move(source, other)
                self._show(plan, "restored")

    def _show(self, plan: Plan, origin: str, notice: str = "", *, again: bool = False) -> None:
        """Put the present step on show, and try it unless it has been."""
        step = self.steps.now
        self._questions.withdraw()
        for job in self.jobs:
            if job.priority is Priority.TRIAL:
                self._dispatcher.stop(job, "A later change overtook it.")
            elif job.problem.context != step.problem.context:
                self._dispatcher.stop(job, _OTHER_CONTEXT)
                if job.priority is Priority.SERIES:
                    notice = f"{notice} Stopped {job.label}, because Setup changed.".lstrip()
        self.previous = self.previous if plan is self.plan else self.plan
        self.plan, self.notice, self._released = plan, notice, False
        self.error = self._refused = self._rough_trial = None
        self.pins = self.pins.intersection(self.algorithm.functions)
        left = [*filter(set(self.stages).__contains__, (self.stage, *self.others))]
        self.stage, self.others = (
            left[0] if left else StageId(self.algorithm.outputs[-1]),
            tuple(left[1:]),
        )
        if again or not step.tried:
            self._try(step, plan, origin)
        self.notify(Changed.PLAN | Changed.STATUS | Changed.HISTORY | Changed.JOBS)

    def _submit(
        self, label: str, priority: Priority, work: Callable[[SessionJob], Any], start: float = 0.0
    ) -> SessionJob:
        job = SessionJob(label, priority, self.problem, self.schedule, work, start)
        return self._dispatcher.submit(job)

    def _try(self, step: UndoStep, plan: Plan, origin: str) -> None:
        def report(job: SessionJob, progress: Trial | str) -> None:
            with self.lock:
                if job.stopped() or progress == job.label:
                    return
                if isinstance(progress, Trial):
                    self._rough_trial = progress
                else:
                    job.label = progress
                self.notify(Changed.STATUS)

        def work(job: SessionJob) -> None:
            trial = self.runner.run(plan, cancelled=job.stopped, report=partial(report, job))
            if not is_complete(trial) and step.tried:
                return
            if texts.comments(step.text):
                trial = replace(trial, details={**trial.details, "text": step.text})
            if trial.status != "cancelled" or step is self.steps.now:  # not if it was overtaken
                step.trial = self.record(replace(trial, origin=origin))

        label = tasks.COMPILING
        prepared = self.runner.problem.context == step.problem.context and self.runner.reference
        if not (prepared or step.problem.why_not_run):
            # The reference gets a job of its own, so that a quick change does not restart it.
            # If it fails, the trial tries again and reports why.
            label = tasks.PREPARING
            self._submit("", Priority.UPKEEP, lambda job: self.runner.prepare(job.stopped))
        step.job = self._submit(label, Priority.TRIAL, work)

    def _run(self, job: SessionJob) -> Any:
        if job.problem.context != self.runner.problem.context:
            self.runner.set_problem(job.problem)
        return job.work(job)

    def _job_changed(self, job: SessionJob) -> None:
        if job.state is JobState.FAILED and job.priority in (Priority.TRIAL, Priority.SERIES):
            self.show_error(HalideError(job.reason))
        changed = Changed.STATUS | Changed.JOBS
        if not job.pending and job.priority is Priority.TRIAL:
            changed |= Changed.HISTORY
        if job is self.search:
            changed |= Changed.STAGE  # pins cannot change while it lasts
        self.notify(changed)


def _lower_with_warnings(problem: Problem, schedule: Schedule | str | None) -> tuple[Plan, str]:
    """For changes made in a widget, where the user would not see a warning in a cell's output."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        plan = problem.lower(schedule)
    return plan, " ".join(str(warning.message) for warning in caught)
