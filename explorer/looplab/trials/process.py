"""A worker process as its parent sees it: started, called, watched and killed."""

import contextlib
import errno
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, Literal

import psutil

from looplab.trials.channel import receive, send

#: Seconds that stale work gets to reach a checkpoint before its process is killed.
GRACE = 0.4
#: Seconds that a step may take unless the task asks for more, as a long run does.
TIMEOUT = 30.0
#: The one step in which a crash is not looplab's fault, nor that of the generated code.
HALIDE_COMPILING = "Compiling with Halide"
_POLL = 0.02
_START = "import sys; sys.path[:] = sys.argv[2:]; from looplab.trials.worker import main; main()"


class Fault(Exception):
    """A task did not finish. `status` is what a trial would say of it."""

    def __init__(self, status: Literal["crashed", "timeout", "cancelled"], message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message

    def __str__(self) -> str:
        return self.message


_REMEDIES = {
    errno.EMFILE: "Close some explorers or files, or raise `ulimit -n`.",
    errno.EFBIG: "Arrays reach the worker through a file: raise `ulimit -f`, or try smaller sizes.",
    errno.ENOSPC: "Make room for temporary files, or set TMPDIR to a folder that has some.",
    errno.EAGAIN: "End some processes, or raise `ulimit -u`.",
    errno.ENOMEM: "Try smaller sizes.",
}


def fault_of(error: Exception) -> Fault:
    """Explain an error that comes from the system or from looplab, and not from a schedule."""
    if isinstance(error, MemoryError):
        message = "There was not enough memory. Try smaller sizes."
    elif isinstance(error, OSError):
        remedy = _REMEDIES.get(error.errno or 0, "")
        message = f"The system refused what a trial needs: {error}. {remedy}".strip()
    else:
        message = f"A bug in looplab:\n{''.join(traceback.format_exception(error, limit=-4))}"
    return Fault("crashed", message)


class Worker:
    """One process, which runs one task at a time."""

    def __init__(self) -> None:
        self.loaded: object = None  # identifies the problem that it has loaded
        self._calls, self._step = 0, ""
        self._socket, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as files:
            files.enter_context(self._socket).settimeout(TIMEOUT)
            self._errors = files.enter_context(tempfile.TemporaryFile())
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # interrupting a notebook's kernel signals its whole group
            )
            self._files = files.pop_all()
        self.pid = self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._files.close()

    def call(
        self,
        task: Callable[..., Any],
        arguments: tuple[Any, ...],
        *,
        cancelled: Callable[[], bool],
        report: Callable[[Any], None],
        memory: int | None = None,
    ) -> Any:
        """Run `task(state, *arguments)` in the process. Raises Fault if it does not finish.

        `memory` is the most bytes that the process may hold: by default, most of what is free.
        """
        self._calls += 1
        try:
            send(self._socket, (self._calls, task, arguments))
            kind, value = self._watch(cancelled, report, memory)
        except TimeoutError:
            self.kill()
            raise Fault("timeout", "The worker process stopped answering.") from None
        except (EOFError, OSError, psutil.Error) as error:  # macOS raises any for a lost peer
            refused = isinstance(error, OSError) and error.errno in _REMEDIES
            fault = fault_of(error) if refused else Fault("crashed", self._cause_of_death(error))
            self.kill()
            raise fault from None
        except BaseException:  # the task may still be running, and nobody will read its answer
            self.kill()
            raise
        if kind == "fatal":
            self.kill()
        if kind != "returned":
            raise value
        return value

    def _watch(
        self,
        cancelled: Callable[[], bool],
        report: Callable[[Any], None],
        memory: int | None,
    ) -> tuple[str, Any]:
        process = psutil.Process(self.pid)
        if memory is None:
            memory = process.memory_info().rss + psutil.virtual_memory().available * 4 // 5
        self._step, timeout, last_message = "Starting the worker", TIMEOUT, time.monotonic()
        asked_to_stop = None
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            while True:
                if asked_to_stop is None and cancelled():
                    asked_to_stop = time.monotonic()
                    send(self._socket, (self._calls, None, ()))
                if selector.select(_POLL / 4):
                    kind, value = receive(self._socket)
                    if kind == "step":
                        self._step, timeout = value
                    elif kind == "report":
                        report(value)
                    else:
                        return kind, value
                    last_message = time.monotonic()
                    continue
                now = time.monotonic()
                if asked_to_stop is not None and now > asked_to_stop + GRACE:
                    raise Fault("cancelled", "Stopped before it finished.")
                if now > last_message + timeout:
                    raise Fault(
                        "timeout", f"{self._step} took over {timeout:.3g} s and was stopped."
                    )
                if now > last_message + _POLL and process.memory_info().rss > memory:
                    raise Fault(
                        "crashed",
                        f"{self._step} took over {memory / 2**20:,.0f} MiB of memory and was "
                        "stopped. Compute large stages inside their consumers, or try smaller "
                        "sizes.",
                    )

    def _cause_of_death(self, error: Exception) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        code = self._process.returncode
        if code is None:
            cause = f"The worker process could not be reached: {error!r}."
        elif code == -signal.SIGKILL:
            cause = "The worker process was killed, as happens when memory runs out."
        elif code < 0:
            cause = f"The worker process crashed: {signal.strsignal(-code)}."
        else:
            cause = "The worker process ended."
        if self._step == HALIDE_COMPILING:
            cause += " Halide was compiling this schedule, so try another, or loopc's code."
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 600))
        return f"{cause}\n{self._errors.read().decode(errors='replace')}".strip()


class Spare:
    """One idle worker, shared by all runners, so that replacing a killed one takes no time."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._worker: Worker | None = None
        self._users: set[int] = set()

    def take(self) -> Worker:
        """The spare, or else a new worker."""
        with self._lock:
            worker, self._worker = self._worker, None
        if worker is not None and not worker.alive:
            worker.kill()
            worker = None
        return worker or Worker()

    def keep(self, user: object) -> None:
        """A spare only saves time, so if the system refuses one, there is none."""
        with self._lock, contextlib.suppress(OSError):
            self._users.add(id(user))
            self._worker = self._worker or Worker()

    def drop(self, user: object) -> None:
        """The spare ends when its last user is done."""
        with self._lock:
            self._users.discard(id(user))
            if not self._users and self._worker is not None:
                self._worker.kill()
                self._worker = None


SPARE = Spare()
