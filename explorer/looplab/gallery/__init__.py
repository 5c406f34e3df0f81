"""Material to try looplab on: a photograph, and pipelines with schedules from plain to best.

Each folder of `examples` has a Python file, whose `build()` gives the output, and `.sched` files.
`coffee.png` is by Rachel Michetti, courtesy of Pikolo Espresso Bar. She released it under CC0,
and it is among scikit-image's sample data.
"""

import runpy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
from numpy.typing import NDArray

from loopc import Func, HalideError, Schedule, Target, _tooling
from loopc._tooling.types import SOFTWARE
from looplab.explorer import Explorer, explore
from looplab.session import SessionJob
from looplab.session.text import without_header
from looplab.trials.trial import is_complete

__all__ = ["Example", "load", "local_gpu", "names", "open", "photo"]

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
    (region,) = _tooling.estimated_sizes(out)
    schedules = {label: Schedule.load(path) for label, path in _files(folder).items()}
    return Example(name, module["__doc__"], out, [n for _, n in region], schedules, folder)


def open(name: str, schedule: str = "plain", **options: Any) -> Explorer:
    """Explore an example from one of its schedules. `options` are those of `explore`.

    The others are timed too, and appear by name among the trials, to be clicked on.
    """
    example = load(name)
    if schedule not in example.schedules:
        known = ", ".join(example.schedules)
        raise HalideError(f"{name} has no schedule called {schedule!r}. It has: {known}.")
    files = _files(example.folder)
    texts = {label: path.read_text(encoding="utf-8") for label, path in files.items()}
    explorer = explore(example.out, example.sizes, texts[schedule], **options)
    session = explorer._session

    def time_all(job: SessionJob) -> None:
        for number, (label, text) in enumerate(texts.items(), 1):
            job.progress = f"{number} of {len(texts)}"
            each = job.problem.lower(text).schedule
            known = [t for t in session.trials if t.text == str(each) and is_complete(t)]
            if not known:
                if (trial := session.measure(each, job)) is None:
                    return
                details = {**trial.details, "text": without_header(text)}
                known = [session.record(replace(trial, origin="file", details=details))]
            if not any(trial.name for trial in known):
                session.mark(known[-1], name=label)

    session.start("timing the gallery's schedules", time_all)
    return explorer


def photo(*, gray: bool = False, zoom: int = 1) -> NDArray[np.uint8]:
    """A cup of coffee, 600×400 before `zoom` repeats each pixel along both axes.

    Its shape is (3, height, width), which a pipeline reads as `[x, y, c]`, or (height, width)
    in gray.
    """
    data = Path(__file__).with_name("coffee.png").read_bytes()
    pixels = iio.imread(data, mode="L") if gray else iio.imread(data).transpose(2, 0, 1)
    return np.ascontiguousarray(pixels.repeat(zoom, axis=-1).repeat(zoom, axis=-2), np.uint8)


def local_gpu() -> str | None:
    """A target for this machine's GPU, if it has one that loopc can run on. Software is no GPU."""
    for name in ("host-cuda", "host-webgpu"):
        device = _tooling.this_host().device(Target(name))
        if device and not device.endswith(SOFTWARE):
            return name
    return None


def _files(folder: Path) -> dict[str, Path]:
    """By name, from files such as 2-vectors.sched."""
    return {path.stem.partition("-")[2]: path for path in sorted(folder.glob("*.sched"))}
