"""Where heats are run: in this process's own worker, or on a Dask cluster (see `cluster`)."""

from collections.abc import Callable
from typing import Protocol

from looplab.trials.heats import Heat, Outcome, run_heat
from looplab.trials.runner import Runner
from looplab.trials.trial import Context


class Venue(Protocol):
    @property
    def context(self) -> Context:
        """That of the times which the search compares."""

    @property
    def running(self) -> int:
        """How many heats have been started and not yet collected."""

    def has_room(self) -> bool: ...

    def start(self, heat: Heat) -> None: ...

    def collect(self, cancelled: Callable[[], bool]) -> list[tuple[Heat, Outcome]]:
        """Wait for some of them. Once `cancelled`, give what has finished and drop the rest."""


class Here:
    """A heat runs while it is collected, so the search never competes with it for the cores."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._heats: list[Heat] = []

    @property
    def context(self) -> Context:
        return self._runner.problem.context

    @property
    def running(self) -> int:
        return len(self._heats)

    def has_room(self) -> bool:
        return not self._heats

    def start(self, heat: Heat) -> None:
        self._heats.append(heat)

    def collect(self, cancelled: Callable[[], bool]) -> list[tuple[Heat, Outcome]]:
        heats, self._heats = self._heats, []
        return [(heat, run_heat(self._runner, heat, cancelled)) for heat in heats]
