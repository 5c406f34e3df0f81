"""Check and time schedules, one at a time, in a worker process."""

import contextlib
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from loopc import HalideError, Plan, Schedule
from loopc._tooling.types import RefusedByHalide
from looplab.trials import tasks
from looplab.trials.cases import with_timings
from looplab.trials.channel import Shared, share
from looplab.trials.problem import Problem
from looplab.trials.process import SPARE, Fault, Worker, fault_of
from looplab.trials.tasks import Reference
from looplab.trials.trial import Status, Trial, pack


def never() -> bool:
    return False


def ignore(progress: Any) -> None:
    pass


class TrialRunner:
    """Runs one Problem's trials. Use it from one thread at a time, and close it when done.

    No failure of generated code, the compiler or the system raises from `run`: it comes back as a
    trial's status, with its cause. The inputs and the reference output are kept on this side, so a
    worker that is lost takes nothing with it. Each further case has a runner of its own.
    """

    def __init__(self, problem: Problem, *, memory: int | None = None) -> None:
        self.problem = problem
        self.memory = memory  # the most bytes that a worker may hold; None: most of what is free
        self.reference: Reference | None = None
        self._inputs: Shared | None = None
        self._workers: list[Worker] = []  # none or one, in a list that the finalizer can see
        self._token = object()  # stands for the problem, to tell whether a worker has loaded it
        self._cases = [TrialRunner(case, memory=memory) for case in problem.cases]
        weakref.finalize(self, _release, self._workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        return self._workers[0].pid if self._workers else None

    def close(self) -> None:
        """End the worker and free the shared memory. A later trial would set them up again."""
        for runner in self._cases:
            runner.close()
        _release(self._workers)
        self.reference = self._inputs = None

    def set_problem(self, problem: Problem) -> None:
        """Switch to another problem, keeping the worker and the code that it has compiled."""
        if problem is not self.problem:
            self.problem, self._token = problem, object()
            self.reference = self._inputs = None
            self._cases = [TrialRunner(case, memory=self.memory) for case in problem.cases]

    def start(self) -> None:
        """Have a worker starting, without waiting for it. If none can, the next task says why."""
        with contextlib.suppress(OSError):
            for runner in (self, *self._cases):
                runner._worker()

    def _worker(self) -> Worker:
        if self._workers and not self._workers[0].alive:
            self._workers.pop().kill()
        if not self._workers:
            self._workers.append(SPARE.take())
        return self._workers[0]

    def run(
        self,
        schedule: Plan | Schedule | str | None,
        *,
        seconds: float | None = None,
        limit: float | None = None,
        cancelled: Callable[[], bool] = never,
        report: Callable[[Trial | str], None] = ignore,
    ) -> Trial:
        """Lower, compile, check and time one schedule. A Plan must be of this problem.

        Timing takes about `seconds`: by default 0.2, or up to 2 if runs are slow. One run may take
        `limit` seconds: by default 10, or 20 times what the plain schedule takes.
        `report` gets the name of each step, and then the trial with a first rough time. If it is
        `cancelled` after that, that time is kept, and `details` marks it as "rough".
        """
        trial = self._run(schedule, seconds, limit, cancelled, report)
        if not self._cases or trial.timing is None:
            return trial
        timings = [trial.timing]
        for runner, text in zip(self._cases, trial.context.cases, strict=True):
            own = runner._run(trial.schedule, seconds, limit, cancelled, ignore)
            if own.timing is None:
                failure = f"In the case {text}: {own.message}"
                return replace(trial, status=own.status, message=failure, timing=None)
            timings.append(own.timing)
            trial = replace(trial, details={**trial.details, **own.details})
            if (own.error or 0) > (trial.error or 0):
                trial = replace(trial, error=own.error, message=own.message)
        return with_timings(trial, timings)

    def _run(
        self,
        schedule: Plan | Schedule | str | None,
        seconds: float | None,
        limit: float | None,
        cancelled: Callable[[], bool],
        report: Callable[[Trial | str], None],
    ) -> Trial:
        problem = self.problem
        try:
            plan = schedule if isinstance(schedule, Plan) else problem.lower(schedule)
        except HalideError as error:
            return problem.refusal(schedule, error)
        except Exception as error:
            return replace(problem.refusal(schedule, fault_of(error)), status="crashed")
        trial = Trial(str(plan.schedule), problem.context, "cancelled")
        packed = b""

        def on_progress(progress: str | dict[str, Any]) -> None:
            nonlocal trial, packed
            if isinstance(progress, dict):
                trial = replace(trial, **progress)
            report(progress if isinstance(progress, str) else trial)
            if progress == tasks.COMPILING:  # this process has nothing else to do meanwhile
                packed = pack(plan.features)

        try:
            if not problem.why_not_run:
                self.prepare(cancelled, on_progress)
            arguments = plan.schedule, seconds, limit
            outcome = self.call(
                tasks.try_schedule, *arguments, cancelled=cancelled, report=on_progress
            )
            trial = replace(trial, **outcome)
        except Fault as fault:
            if fault.status == "cancelled" and trial.timing is not None:
                trial = replace(trial, details={**trial.details, "rough": True})
            else:
                trial = replace(trial, status=fault.status, message=fault.message, timing=None)
        except HalideError as error:
            status: Status = "illegal" if isinstance(error, RefusedByHalide) else "untimed"
            trial = replace(trial, status=status, message=str(error), timing=None)
        except Exception as error:
            trial = replace(trial, status="crashed", message=str(fault_of(error)), timing=None)
        if not packed and not cancelled():
            with contextlib.suppress(Exception):  # only a trial that has failed already gets here
                packed = pack(plan.features)
        return replace(trial, _packed_features=packed)

    def prepare(
        self, cancelled: Callable[[], bool] = never, report: Callable[[Any], None] = ignore
    ) -> Reference:
        """The output that every trial must match, computed on first use."""
        if self.reference is None:
            report(tasks.PREPARING)
            self.reference = self.call(tasks.make_reference, cancelled=cancelled)
        return self.reference

    def call_in_each_case(
        self, task: Callable[..., Any], *arguments: Any, cancelled: Callable[[], bool]
    ) -> list[Any]:
        return [r.call(task, *arguments, cancelled=cancelled) for r in (self, *self._cases)]

    def call(
        self,
        task: Callable[..., Any],
        *arguments: Any,
        cancelled: Callable[[], bool] = never,
        report: Callable[[Any], None] = ignore,
    ) -> Any:
        """Run `task(state, *arguments)` in the worker, and return or raise what it does.

        `task` is a function at the top of a module. Raises Fault if the worker is lost, the system
        refuses what it needs, or the task is cancelled.
        """
        if cancelled():
            raise Fault("cancelled", "Stopped before it began.")
        try:
            worker = self._worker()
            self._inputs = self._inputs or share(self.problem.native_arrays())
        except (OSError, MemoryError) as error:
            raise fault_of(error) from None
        watch: dict[str, Any] = {"cancelled": cancelled, "report": report, "memory": self.memory}
        if worker.loaded is not self._token:
            bare = self.problem.with_arrays([None] * len(self._inputs.arrays))  # not to be pickled
            bare = replace(bare, cases=())  # their arrays go to their own workers
            worker.call(tasks.load, (bare, self._inputs, self.reference), **watch)
            worker.loaded = self._token
        result = worker.call(task, arguments, **watch)
        SPARE.keep(self._workers)
        return result


def _release(workers: list[Worker]) -> None:
    while workers:
        workers.pop().kill()
    SPARE.drop(workers)
