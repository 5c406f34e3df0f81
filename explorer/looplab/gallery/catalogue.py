"""Find the gallery's examples, and open one in the explorer."""

import runpy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopc import Func, HalideError, Schedule, _tooling
from looplab.explorer import Explorer, explore
from looplab.trials.dispatcher import Task

EXAMPLES = Path(__file__).with_name("examples")


@dataclass(frozen=True)
class Example:
    """An unscheduled pipeline with its inputs bound. `schedules` go from "plain" to "best"."""

    name: str
    summary: str
    out: Func = field(repr=False)
    sizes: list[int]
    schedules: dict[str, Schedule] = field(repr=False)
    folder: Path


def names() -> list[str]:
    return sorted(path.parent.name for path in EXAMPLES.glob("*/*.py"))


def load(name: str) -> Example:
    """A fresh copy of an example, whose Funcs are yours to schedule."""
    if name not in names():
        raise HalideError(f"The gallery has no {name!r}. It has: {', '.join(names())}.")
    folder = EXAMPLES / name
    module = runpy.run_path(str(folder / f"{name}.py"))
    out = module["build"]()
    (region,) = _tooling.output_regions(_tooling.snapshot(out).algorithm, None)
    files = sorted(folder.glob("*.sched"))  # such as 2-vectors.sched
    schedules = {path.stem.partition("-")[2]: Schedule.load(path) for path in files}
    return Example(name, module["__doc__"], out, [n for _, n in region], schedules, folder)


def open(name: str, schedule: str = "plain", **options: Any) -> Explorer:
    """Explore an example from one of its schedules. `options` are those of `explore`.

    The others are timed too, and appear by name among the trials, to be clicked on.
    """
    example = load(name)
    if schedule not in example.schedules:
        known = ", ".join(example.schedules)
        raise HalideError(f"{name} has no schedule called {schedule!r}. It has: {known}.")
    explorer = explore(example.out, example.sizes, example.schedules[schedule], **options)
    session = explorer._session

    def survey(task: Task) -> None:
        for label, each in example.schedules.items():
            trial = session.timed(each) or session.measure(each, task, "file")
            if trial.status == "cancelled":
                return
            if not trial.name:
                session.mark(trial, name=label)

    session.start("timing the gallery's schedules", survey)
    return explorer
