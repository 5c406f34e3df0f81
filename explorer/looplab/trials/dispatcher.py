"""One background thread that does a session's slow work in turn, so that controls never wait."""

import contextvars
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(eq=False)
class Task:
    """`work` gets the task, and should return soon after `cancelled` says so."""

    label: str
    work: Callable[["Task"], None]
    start: float = 0.0  # not before this, on the monotonic clock
    lasting: bool = False  # still wanted after the schedule changes
    finished: threading.Event = field(default_factory=threading.Event)
    _cancelled: bool = False

    def cancel(self) -> None:
        self._cancelled = True

    def cancelled(self) -> bool:
        return self._cancelled


class Dispatcher:
    """`after` is called with each task that has run, and with the exception that ended it, if any.

    The thread lives only while there is work.
    """

    def __init__(self, after: Callable[[Task, Exception | None], None]) -> None:
        self._after = after
        self._changed = threading.Condition()
        self._queue: list[Task] = []
        self._running: Task | None = None
        self._thread: threading.Thread | None = None

    @property
    def tasks(self) -> list[Task]:
        """Those that are running or waiting, and still wanted."""
        with self._changed:
            tasks = [self._running, *self._queue]
        return [task for task in tasks if task is not None and not task.cancelled()]

    def submit(self, task: Task) -> Task:
        with self._changed:
            self._queue.append(task)
            self._changed.notify_all()
            if self._thread is None:
                # ipykernel finds the cell that a widget's message belongs to in the context.
                run = contextvars.copy_context().run
                self._thread = threading.Thread(target=run, args=(self._serve,), daemon=True)
                self._thread.start()
        return task

    def cancel(self, *, lasting_too: bool = True) -> None:
        with self._changed:
            for task in self.tasks:
                if lasting_too or not task.lasting:
                    task.cancel()
            for task in [task for task in self._queue if task.cancelled()]:
                self._queue.remove(task)
                task.finished.set()
            self._changed.notify_all()

    def join(self, timeout: float | None = None) -> bool:
        """Wait until there is nothing left to do, and say whether that came to be."""
        if threading.current_thread() is self._thread:
            return False
        with self._changed:
            return self._changed.wait_for(lambda: self._thread is None, timeout)

    def _next(self) -> Task | None:
        with self._changed:
            while self._queue:
                task = min(self._queue, key=lambda task: task.start)
                if (wait := task.start - time.monotonic()) <= 0:
                    self._queue.remove(task)
                    self._running = task
                    return task
                self._changed.wait(wait)
            self._thread = None
            self._changed.notify_all()
            return None

    def _serve(self) -> None:
        while task := self._next():
            failure = None
            try:
                task.work(task)
            except Exception as error:
                failure = error
            self._running = None
            try:
                self._after(task, failure)
            except Exception:  # the thread must outlive it, or later tasks would wait forever
                traceback.print_exc()
            task.finished.set()
