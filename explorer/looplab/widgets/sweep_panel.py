"""Try every value of one or two factors, and watch the chart fill in."""

from itertools import product
from typing import Any

from loopc import Schedule
from looplab.knobs.directives import Factor, Place, factors
from looplab.session import News
from looplab.trials.dispatcher import Task
from looplab.trials.trial import Trial
from looplab.views.sweep import Axis, sweep_view
from looplab.views.view import View, empty
from looplab.widgets import controls
from looplab.widgets.panel import Panel

_MOST_IN_A_GRID = 8  # values along each side of a heat map


class SweepPanel(Panel):
    title = "Sweep"
    timed = True
    follows = News.PLAN | News.ANSWER
    charted = True

    def controls(self) -> list[Any]:
        self.factors: dict[Place, Factor] = {}
        self.axes: list[Axis] = []
        self.results: dict[tuple[int, ...], Trial] = {}
        self.task: Task | None = None
        self.first = controls.menu("Vary", self.refresh, kind="ll-grow")
        self.second = controls.menu("and", self.refresh, kind="ll-grow")
        self.go = controls.button("Sweep", "Try each value in turn", self.start, "ll-primary")
        return [controls.row(self.first, self.second, self.go)]

    def view(self) -> View:
        self.factors = {factor.place: factor for factor in factors(self.session.plan)}
        options = [(_label(factor), place) for place, factor in self.factors.items()]
        controls.offer(self.first, options, self.first.value)
        others = [option for option in options if option[1] != self.first.value]
        controls.offer(self.second, [("nothing else", ""), *others], self.second.value)
        self.go.disabled = not options
        if self.axes:
            return sweep_view(self.axes, self.results)
        if not options:
            return empty("Split, tile or vectorize a loop, and its factor can be swept here.")
        return empty("A sweep times each value of a factor, or each pair of values of two.")

    def start(self) -> None:
        session = self.session
        with session.lock:
            chosen = [self.factors[p] for p in (self.first.value, self.second.value) if p]
            axes = [Axis(_label(factor), _values(factor, len(chosen) > 1)) for factor in chosen]
            base = session.schedule
            results: dict[tuple[int, ...], Trial] = {}

            def work(task: Task) -> None:
                for point in product(*(axis.values for axis in axes)):
                    schedule: Schedule = base
                    for factor, value in zip(chosen, point, strict=True):
                        schedule = factor.place.set(schedule, value)
                    trial = session.measure(schedule, task, "sweep", seconds=0.08)
                    if trial.status == "cancelled":
                        return
                    with session.lock:
                        results[point] = trial
                        session.announce(News.ANSWER)

            if self.task is not None:
                self.task.cancel()
            self.axes, self.results = axes, results
            self.task = session.start("sweeping", work)
            self.refresh()


def _label(factor: Factor) -> str:
    return f"{factor.place.stage} {factor.label}"


def _values(factor: Factor, in_a_grid: bool) -> tuple[int, ...]:
    """A grid takes the powers of two nearest to the present value, and that value."""
    if not in_a_grid:
        return factor.values
    powers = [v for v in factor.values if v.bit_count() == 1 or v == factor.value]
    powers.sort(key=lambda value: max(value / factor.value, factor.value / value))
    return tuple(sorted(powers[:_MOST_IN_A_GRID]))
