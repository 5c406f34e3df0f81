"""What views ask the worker, and the answers that it has given."""

from collections.abc import Callable, Hashable
from typing import Any

from loopc import Schedule
from looplab.session.jobs import Dispatcher, JobState, Priority, SessionJob
from looplab.trials.process import Fault
from looplab.trials.runner import TrialRunner

_KEPT_ANSWERS = 48

#: A context, a function from `trials.tasks`, and its arguments.
Key = tuple[Hashable, ...]


class Questions:
    """Each asker has one question at a time, and equal questions share a job."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._jobs: dict[Key, SessionJob] = {}  # the least recently asked first
        self._asked: dict[Hashable, Key] = {}

    def ask(self, asker: Hashable, key: Key, submit: Callable[[], SessionJob]) -> SessionJob:
        before, self._asked[asker] = self._asked.get(asker), key
        if before not in self._asked.values():
            self._forget(lambda old, job: old == before and job.pending)
        job = self._jobs[key] = self._jobs.pop(key) if key in self._jobs else submit()
        surplus = set(list(self._jobs)[:-_KEPT_ANSWERS]).difference(self._asked.values())
        self._forget(lambda old, _: old in surplus)
        return job

    def known(self, key: Key) -> Any:
        job = self._jobs.get(key)
        return job.result if job and job.state is JobState.DONE else None

    def withdraw(self) -> None:
        """Forget those that have no answer. Whoever still wants one asks again."""
        self._forget(lambda _, job: job.state is not JobState.DONE)

    def retry(self) -> None:
        self._forget(lambda _, job: job.state in (JobState.STOPPED, JobState.FAILED))

    def remeasure(self, schedule: Schedule, measurements: tuple[Hashable, ...]) -> None:
        """Forget what these functions have measured of a schedule."""
        self._forget(lambda key, _: key[1] in measurements and schedule in key[2:])

    def _forget(self, unwanted: Callable[[Key, SessionJob], bool]) -> None:
        for key in [key for key, job in self._jobs.items() if unwanted(key, job)]:
            self._dispatcher.stop(self._jobs.pop(key), "It was no longer wanted.")


def ask_worker(
    runner: TrialRunner,
    dispatcher: Dispatcher,
    question: Callable[..., Any],
    arguments: tuple[Hashable, ...],
    job: SessionJob,
) -> Any:
    """The work of a question's job. One in the background yields to others, and begins again."""
    yielded = False

    def cancelled() -> bool:
        nonlocal yielded
        yielded |= job.priority is Priority.BACKGROUND and dispatcher.is_overtaken(job)
        return yielded or job.stopped()

    while True:
        try:
            return runner.call(question, *arguments, cancelled=cancelled)
        except Fault:
            if job.stopped() or not yielded:
                raise
        dispatcher.give_way(job)
        yielded = False
