"""A sweep: every value of one factor, or every pair of values of two, tried in turn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from operator import index
from typing import Any, NamedTuple

from loopc import HalideError, Schedule
from loopc._tooling import Controls
from loopc._tooling.types import Factor, FactorKey
from looplab.session import Changed, Session, SessionJob
from looplab.trials.trial import Trial

NO_FACTOR = "Split, tile or vectorize a loop, and its factor can be swept."
_MOST_IN_A_GRID = 8  # values along each side of a heat map

Point = tuple[int, ...]  # a value for each axis


class SweepAxis(NamedTuple):
    label: str
    values: tuple[int, ...]
    key: FactorKey


@dataclass
class Sweep:
    """The `result` of a sweep's job. `trials` has the points that have been tried so far."""

    axes: list[SweepAxis]
    trials: dict[Point, Trial] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    def at(self, schedule: Schedule, point: Point) -> Schedule:
        for axis, value in zip(self.axes, point, strict=True):
            schedule = axis.key.set(schedule, value)
        return schedule


def axis_label(factor: Factor) -> str:
    return f"{factor.key.stage} {factor.label}"


def factors(session: Session) -> list[Factor]:
    """Those of the selected stage come first, and then those of its Func."""
    stage, found = session.stage, Controls(session.plan).factors()
    return sorted(found, key=lambda f: (f.key.stage != stage, f.key.stage.func != stage.func))


def named(session: Session, names: Sequence[str], values: Any) -> list[SweepAxis]:
    """The axes that `Explorer.sweep` is asked for."""
    known = {axis_label(factor): factor for factor in reversed(factors(session))}
    if not known:
        raise HalideError(NO_FACTOR)
    names = [" ".join(str(name).split()) for name in names] or [*known][-1:]
    if len(set(names)) != len(names) or len(names) > 2 or not known.keys() >= set(names):
        raise HalideError(
            f"A sweep takes one or two of this schedule's factors, and not {names}. "
            f"They are: {', '.join(map(repr, reversed(known)))}."
        )
    axes = axes_of([known[name] for name in names])
    if values is None:
        return axes
    try:
        each = [
            tuple(dict.fromkeys(map(index, own)))
            for own in ([values] if len(axes) == 1 else values)
        ]
    except TypeError:
        each = []
    if len(each) != len(axes) or not all(own and min(own) > 0 for own in each):
        raise HalideError(
            "values lists positive whole numbers, as in [8, 16], or for two factors is a pair of "
            f"such lists. It cannot be {values!r}."
        )
    return [axis._replace(values=own) for axis, own in zip(axes, each, strict=True)]


def axes_of(swept: Sequence[Factor]) -> list[SweepAxis]:
    return [SweepAxis(axis_label(f), _values(f, len(swept) > 1), f.key) for f in swept]


def start(session: Session, axes: list[SweepAxis]) -> SessionJob:
    """Start a sweep, and stop the last one."""
    sweep = Sweep(axes)

    def work(job: SessionJob) -> Sweep:
        for point in product(*(axis.values for axis in sweep.axes)):
            job.progress = f"{len(sweep.trials) + 1} of {sweep.size}"
            trial = session.measure(sweep.at(job.schedule, point), job, seconds=0.08)
            if trial is None:
                break
            with session.lock:
                sweep.trials[point] = session.record(replace(trial, origin="sweep"))
                session.notify(Changed.JOBS)
        return sweep

    with session.lock:
        if session.sweep is not None:
            session.stop(session.sweep)
        session.sweep = session.start("sweeping", work)
        session.sweep.result = sweep
        session.notify(Changed.JOBS)
        return session.sweep


def outdated(session: Session, job: SessionJob) -> str:
    """What has changed since a sweep began, besides the factors that it varies."""
    sweep: Sweep = job.result
    if job.problem.context != session.problem.context:
        return "Setup"
    corner = tuple(axis.values[0] for axis in sweep.axes)
    same = sweep.at(job.schedule, corner) == sweep.at(session.schedule, corner)
    return "" if same else "the schedule"


def apply_point(session: Session, number: int) -> None:
    """Give the swept factors the values that they had in a trial. Later edits stay."""
    with session.lock:
        if (job := session.sweep) is None:
            return
        sweep: Sweep = job.result
        for point, trial in sweep.trials.items():
            if trial.number != number:
                continue
            if not outdated(session, job):
                return session.restore(trial)
            for axis in sweep.axes:
                if axis.key.find(session.schedule) is None:
                    gone = f"The schedule no longer has {axis.label}. Undo, or sweep again."
                    return session.show_error(HalideError(gone))
            session.change(sweep.at(session.schedule, point), "control")


def _values(factor: Factor, in_a_grid: bool) -> tuple[int, ...]:
    """A grid takes the powers of two nearest to the present value, and that value."""
    if not in_a_grid:
        return factor.values
    powers = [v for v in factor.values if v.bit_count() == 1 or v == factor.value]
    powers.sort(key=lambda value: max(value / factor.value, factor.value / value))
    return tuple(sorted(powers[:_MOST_IN_A_GRID]))
