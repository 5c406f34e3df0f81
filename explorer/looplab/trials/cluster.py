"""Heats on a Dask cluster: one at a time on each worker, and only on machines of one kind.

A Dask worker runs no generated code itself. It keeps a Runner, whose own process does.
"""

import contextlib
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from loopc import HalideError
from looplab.trials.heats import Heat, Outcome, run_heat
from looplab.trials.problem import Problem, machine_name
from looplab.trials.runner import Runner
from looplab.trials.trial import Trial

_POLL = 0.02
_ROLL_CALL = 0.5  # seconds between looks at which workers there are
_PATIENCE = 60.0  # seconds without a worker before giving up

# These belong to a Dask worker's process, and are keyed by search.
_turn = threading.Lock()
_runners: dict[str, Runner] = {}
_ended: set[str] = set()


def _run(search: str, problem: Problem, heat: Heat) -> Outcome:
    with _turn:
        # A copy of the problem works out its context anew, and so names this machine.
        runner = _runners.setdefault(search, Runner(replace(problem)))
        try:
            return run_heat(runner, heat, lambda: search in _ended)
        finally:
            if search in _ended:
                _runners.pop(search).close()


def _end(search: str) -> None:
    def close() -> None:
        with _turn:
            if runner := _runners.pop(search, None):
                runner.close()

    _ended.add(search)
    threading.Thread(target=close, daemon=True).start()  # this runs on the worker's event loop


class Cluster:
    """Uses the workers that are like this machine, or if none is, the commonest kind."""

    def __init__(self, client: Any, problem: Problem) -> None:
        if not all(hasattr(client, name) for name in ("scatter", "nthreads", "submit", "run")):
            raise HalideError(
                f"executor takes a Dask client, as from distributed.Client(), not {client!r}."
            )
        self._client, self._problem, self._search = client, problem, uuid.uuid4().hex
        self._machines: dict[str, str] = {}  # by worker
        self._called = 0.0
        self._heats: dict[Any, tuple[Heat, str]] = {}  # by future, with the worker
        self._sent: Any = None
        self._call_roll()
        if not self._machines:
            raise HalideError(
                "The cluster has no workers. Start some, and call client.wait_for_workers(1)."
            )
        kinds, own = Counter(self._machines.values()), problem.context.machine
        kind = own if own in kinds else kinds.most_common(1)[0][0]
        self.context = replace(problem.context, machine=kind)

    def _call_roll(self) -> None:
        if time.monotonic() < self._called + _ROLL_CALL:
            return
        workers = self._client.nthreads()
        self._machines = {w: kind for w, kind in self._machines.items() if w in workers}
        if new := [worker for worker in workers if worker not in self._machines]:
            answers = self._client.run(machine_name, workers=new, on_error="return")
            for worker, answer in answers.items():
                if isinstance(answer, ImportError):
                    raise HalideError(f"Install looplab on the worker {worker}: {answer}.")
                if isinstance(answer, str):
                    self._machines[worker] = answer
        self._called = time.monotonic()

    def _usable(self) -> list[str]:
        self._call_roll()
        return [w for w, kind in self._machines.items() if kind == self.context.machine]

    def _idle(self) -> list[str]:
        busy = {worker for _, worker in self._heats.values()}
        return [worker for worker in self._usable() if worker not in busy]

    @property
    def running(self) -> int:
        return len(self._heats)

    def has_room(self) -> bool:
        return not self._heats or bool(self._idle())

    def start(self, heat: Heat) -> None:
        self._heats[object()] = heat, ""  # `_dispatch` finds it a worker
        self._dispatch()

    def _dispatch(self) -> None:
        waiting = [key for key, (_, worker) in self._heats.items() if not worker]
        for key, worker in zip(waiting, self._idle(), strict=False):
            if self._sent is None or self._sent.status != "finished":  # its holders were lost
                try:
                    (self._sent,) = self._client.scatter([self._problem], hash=False, timeout=1)
                except (OSError, CancelledError):
                    return
            heat = self._heats.pop(key)[0]
            arguments = _run, self._search, self._sent, heat
            self._heats[self._client.submit(*arguments, workers=[worker], pure=False)] = (
                heat,
                worker,
            )

    def collect(self, cancelled: Callable[[], bool]) -> list[tuple[Heat, Outcome]]:
        last_worker = time.monotonic()
        while self._heats:
            finished = [*filter(None, map(self._harvest, list(self._heats)))]
            if cancelled():
                self._drop()
            if finished:
                return finished
            self._dispatch()
            if self._usable():
                last_worker = time.monotonic()
            elif time.monotonic() > last_worker + _PATIENCE:
                self._drop()
                raise HalideError(f"The cluster has had no usable worker for {_PATIENCE:.0f} s.")
            time.sleep(_POLL)
        return []

    def _harvest(self, future: Any) -> tuple[Heat, Outcome] | None:
        """A heat whose worker was lost goes back to waiting for one."""
        heat, worker = self._heats[future]
        if not worker or (not future.done() and worker in self._machines):
            return None
        del self._heats[future]
        try:
            if future.status in ("finished", "error"):
                return heat, future.result(timeout=2)
        except (CancelledError, OSError):  # lost between finishing and being fetched
            pass
        except Exception as error:
            trial = Trial(str(heat.schedule), self.context, "crashed", f"On {worker}: {error}")
            return heat, Outcome(trial)
        future.cancel()
        self._heats[object()] = heat, ""
        return None

    def _drop(self) -> None:
        futures = [future for future, (_, worker) in self._heats.items() if worker]
        self._heats = {}
        self._client.cancel(futures)

    def close(self) -> None:
        """Stop this search's heats, and end the processes that the workers started for it."""
        with contextlib.suppress(OSError, RuntimeError, CancelledError):  # it may be gone
            self._drop()
            self._client.run(_end, self._search, on_error="ignore")
