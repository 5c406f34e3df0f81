"""`tune`: the search, with a history, a clock and a progress bar around it."""

import contextlib
import math
import numbers
import os
import time
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from loopc import HalideError, Schedule, Target
from looplab import units
from looplab.trials.cluster import DaskExecutor
from looplab.trials.history import History
from looplab.trials.problem import Problem, make_problem
from looplab.trials.result import SearchResult
from looplab.trials.rounds import Executor, LocalExecutor
from looplab.trials.runner import TrialRunner, never
from looplab.trials.search import Search
from looplab.trials.trial import Backend, Trial, median

_BAR = "tuning {bar} {n:.0f} of {total:.0f} s{postfix}"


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
    backend: Backend = "loopc",
    any_size: bool = False,
    cases: Iterable[tuple[Any, Mapping[str, Any] | None]] | None = None,
) -> History:
    """Search for a fast schedule by measurement, for `seconds` or until interrupted.

    It starts from `autoschedule`'s answer and from `schedule`, and the Funcs that `pinned` names
    keep exactly its directives. The result's `best` is the winner. Trials already in `history` are
    built on, and `executor` is a Dask client whose workers do the measuring.

    `backend` and `any_size` say which code is timed, as for `explore`. `cases` are further
    `(sizes, inputs)` pairs: each is checked, and a trial's time is the geometric mean over all.
    """
    began = time.monotonic()
    check_seconds(seconds)
    problem = make_problem(
        out,
        sizes,
        inputs=inputs,
        target=target,
        cores=cores,
        tolerance=tolerance,
        backend=backend,
        any_size=any_size,
        cases=cases,
    )
    trials = history if isinstance(history, History) else History(history)
    result = run_search(problem, trials, began, seconds, schedule, pinned, executor, progress)
    if result.winner is None and trials and trials[-1].timing is None:
        warnings.warn(f"No schedule could be timed. {trials[-1].message}", stacklevel=2)
    return trials


def run_search(
    problem: Problem,
    trials: History,
    began: float,
    seconds: float,
    schedule: Schedule | str | None,
    pinned: Schedule | str | None,
    client: Any,
    progress: bool,
) -> SearchResult:
    """Search until `seconds` after `began`, or until Ctrl-C."""
    from tqdm.auto import tqdm

    with contextlib.ExitStack() as stack:
        executor: Executor
        if client is None:
            runner = stack.enter_context(TrialRunner(problem))
            runner.start()
            executor = LocalExecutor(runner)
        else:
            executor = stack.enter_context(contextlib.closing(DaskExecutor(client, problem)))
        # With no directives every Func is inlined, which is too slow to be worth starting from.
        unscheduled = schedule is None and not problem.snapshot.directives
        start = None if unscheduled else _legal_in_each_case(problem, schedule)
        bar = tqdm(total=seconds, bar_format=_BAR, disable=not progress, miniters=0)
        stack.enter_context(bar)
        search = None

        def record(trial: Trial) -> Trial:
            trial = trials.add(trial)
            count = len(trials.within(executor.context))
            if search and search.leader and search.leader.trial:
                best_time = units.duration(median(search.leader.trial))
                bar.set_postfix_str(f"{count} trials, best {best_time}", refresh=False)
            bar.update(min(time.monotonic() - began, seconds) - bar.n)
            return trial

        with contextlib.suppress(KeyboardInterrupt):
            search = Search(problem, executor, record, pinned=pinned, earlier=trials)
            search.run(start, began + seconds, never)
        if search is None or search.leader is None:
            return SearchResult()
        if (result := search.result).winner is None:  # it ended before the start was compared
            return SearchResult(search.leader.trial)
        count = len(trials.within(executor.context))
        bar.set_postfix_str(f"{count} trials, best {result}", refresh=False)
        return result


def _legal_in_each_case(problem: Problem, schedule: Schedule | str | None) -> Schedule:
    start = problem.lower(schedule).schedule
    for case, text in zip(problem.cases, problem.context.cases, strict=True):
        try:
            case.lower(start)
        except HalideError as error:
            raise HalideError(f"In the case {text}: {error}") from None
    return start


def check_seconds(seconds: Any) -> None:
    if isinstance(seconds, bool) or not (
        isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf
    ):
        raise HalideError(f"seconds is how long to search, such as 30. It cannot be {seconds!r}.")
