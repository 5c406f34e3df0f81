"""`tune`: the search, with a history, a clock and a progress bar around it."""

import contextlib
import math
import numbers
import os
import time
import warnings
from collections.abc import Mapping
from typing import Any

from loopc import HalideError, Schedule, Target, _tooling
from looplab.trials.cluster import Cluster
from looplab.trials.history import History, fastest
from looplab.trials.problem import Problem, pose
from looplab.trials.runner import Runner, never
from looplab.trials.search import Search
from looplab.trials.trial import Trial
from looplab.trials.venues import Here, Venue


def tune(
    out: Any,
    sizes: Any,
    seconds: float,
    schedule: Schedule | str | None = None,
    *,
    pinned: Schedule | str | None = None,
    history: History | str | os.PathLike[str] | None = None,
    tolerance: float | None = None,
    executor: Any = None,
    progress: bool = True,
    inputs: Mapping[str, Any] | None = None,
    target: Target | str = "host",
    cores: int | None = None,
) -> History:
    """Search for a fast schedule by measurement, for `seconds` or until interrupted.

    It starts from `autoschedule`'s answer and from `schedule`, and the Funcs that `pinned` names
    keep exactly its directives. The result's `best` is the winner. Trials already in `history` are
    built on, and `executor` is a Dask client whose workers do the measuring.
    """
    began = time.monotonic()
    check_seconds(seconds)
    problem = pose(out, sizes, inputs=inputs, target=target, cores=cores, tolerance=tolerance)
    trials = history if isinstance(history, History) else History(history)
    with contextlib.ExitStack() as stack:
        venue: Venue
        if executor is None:
            runner = stack.enter_context(Runner(problem))
            runner.start()
            venue = Here(runner)
        else:
            venue = stack.enter_context(contextlib.closing(Cluster(executor, problem)))
        start = _start(problem, schedule)
        bar = stack.enter_context(_bar(seconds, shown=progress))

        def record(trial: Trial) -> Trial:
            trial = trials.add(trial)
            own = trials.within(venue.context)
            if (best := fastest(own)) and best.timing:
                best_time = _tooling.duration_text(best.timing.median)
                bar.set_postfix_str(f"{len(own)} trials, best {best_time}", refresh=False)
            bar.update(min(time.monotonic() - began, seconds) - bar.n)
            return trial

        with contextlib.suppress(KeyboardInterrupt):
            search = Search(problem, venue, record, pinned=pinned, earlier=trials)
            if search.run(start, began + seconds, never) is None and trials:
                warnings.warn(f"No schedule could be timed. {trials[-1].message}", stacklevel=2)
    return trials


def check_seconds(seconds: Any) -> None:
    if isinstance(seconds, bool) or not (
        isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf
    ):
        raise HalideError(f"seconds is how long to search, such as 30. It cannot be {seconds!r}.")


def _start(problem: Problem, schedule: Schedule | str | None) -> Schedule | None:
    """Raises if it is illegal. A pipeline with no directives is all inlined, which is no start."""
    if schedule is None and not problem.snapshot.directives:
        return None
    return problem.lower(schedule).schedule


def _bar(seconds: float, *, shown: bool) -> Any:
    from tqdm.auto import tqdm

    layout = "tuning {bar} {n:.0f} of {total:.0f} s{postfix}"
    return tqdm(total=seconds, bar_format=layout, disable=not shown, miniters=0)
