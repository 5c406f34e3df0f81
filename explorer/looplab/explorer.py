"""`explore`, and the Explorer that it returns: the public interface to a Session."""

import os
import sys
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from loopc import HalideError, Plan, Schedule, Target, _tooling
from looplab import sweeps
from looplab.session import JobState, Session, SessionJob
from looplab.trials.history import History, default_history
from looplab.trials.problem import make_problem
from looplab.trials.trial import Backend, Trial

if TYPE_CHECKING:
    from looplab.widgets.screen import Screen

#: The sessions that each notebook cell has made, and the run of the cell that made them.
_by_cell: dict[str, tuple[str, weakref.WeakSet[Session]]] = {}
#: The screens that some cell's output holds, which must outlive their Explorers to be closed.
_displayed: set["Screen"] = set()


class Explorer:
    """A pipeline under a schedule that you change. It shows as a widget, and works without one."""

    __module__ = "looplab"

    def __init__(self, session: Session) -> None:
        self._session = session
        self._screen: Screen | None = None

    @property
    def schedule(self) -> Schedule:
        """The last legal schedule. Assign a Schedule or its text to start a trial."""
        return self._session.schedule

    @schedule.setter
    def schedule(self, schedule: Schedule | str | None) -> None:
        self._session.change(schedule, "python")

    @property
    def plan(self) -> Plan:
        """The Plan of `schedule`, with its loop nest, features and advice."""
        return self._session.plan

    @property
    def history(self) -> History:
        return self._session.history

    @property
    def best(self) -> Trial | None:
        """The fastest trial at these sizes and Params, on this target and machine."""
        return self._session.best

    @property
    def widget(self) -> Any:
        """The ipywidgets box that holds the whole explorer, for a layout of your own."""
        self._built().holders[""] = ""  # the user's own layout, which may be anywhere
        return self._built().root

    def wait(self, timeout: float | None = None) -> Trial:
        """The trial of the latest change. Raises TimeoutError after `timeout` seconds."""
        try:
            return self._session.wait(timeout)
        except KeyboardInterrupt:
            self._session.stop()
            raise

    def export(self, *, format: str = "loopc", algorithm: bool = False) -> str:
        """Source text that reproduces `schedule`, as from `loopc.export`."""
        return self._session.export(format, algorithm=algorithm)

    def view(self, name: str) -> Any:
        """One view, such as "Loop nest" or "Profile", as a widget that follows this explorer.

        Its `save(path)` writes it as HTML or, if it is a drawing, as SVG.
        """
        return self._built().single_view(name)

    def sweep(self, *factors: str, values: Any = None) -> dict[tuple[int, ...], Trial]:
        """Try each value of one factor, or each pair of values of two, and return their trials.

        A factor is named as in the Sweep view, such as "out split y", and by default is the
        selected stage's first. `values` lists those to try, or for two factors is two lists.
        """
        with self._session.lock:
            job = sweeps.start(self._session, sweeps.named(self._session, factors, values))
        self._finish(job)
        return dict(job.result.trials)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file about `schedule` and the trials, which needs no kernel or network."""
        from looplab.pages.files import page_path
        from looplab.pages.report import start_report

        file = page_path(path)
        self._finish(job := start_report(self._session))
        if job.state is not JobState.DONE:
            raise HalideError(f"The report was not written. {job.reason}")
        _tooling.write_file(file, job.result, "report")

    def _finish(self, job: SessionJob) -> None:
        try:
            job.finished.wait()
        except KeyboardInterrupt:
            self._session.stop(job)
            raise
        if job.state is JobState.FAILED:
            raise HalideError(job.reason)

    def close(self) -> None:
        """End the worker process and remove the widgets. `history` and `export` still work."""
        self._session.close()
        if self._screen is not None:
            self._screen.close()
            _displayed.discard(self._screen)

    def __enter__(self) -> "Explorer":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self.plan).replace("Plan", "Explorer", 1)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if self._session.closed:
            return {"text/plain": repr(self)}
        screen, (cell, run) = self._built(), _running_cell()
        screen.holders[cell] = run
        if cell:
            _displayed.add(screen)
        return {**screen.root._repr_mimebundle_(**options), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        from looplab.widgets.root_box import display_with_note

        display_with_note(self._repr_mimebundle_())

    def _built(self) -> "Screen":
        if self._screen is None:
            from looplab.widgets.screen import Screen  # scripts do without Jupyter's imports

            self._screen = Screen(self._session)
        return self._screen


def explore(
    out: Any,
    sizes: Any,
    schedule: Schedule | str | None = None,
    *,
    history: History | str | os.PathLike[str] | None = None,
    tolerance: float | None = None,
    inputs: Mapping[str, Any] | None = None,
    target: Target | str = "host",
    cores: int | None = None,
    backend: Backend = "loopc",
    any_size: bool = False,
) -> Explorer:
    """Explore the schedules of a Func or Pipeline, loopc's or Halide's, at these sizes.

    Each change is compiled, checked against the plain schedule's output and timed, in a worker
    process. Trials are kept in the file `history`, or else in one that belongs to this algorithm.
    `tolerance` is the largest error allowed, as a share of the largest output value.

    With `any_size`, loopc's code for every size is timed, as `Plan.build` writes it. With
    `backend="halide"`, Halide compiles and runs each schedule's export, which is for every size.
    """
    problem = make_problem(
        out,
        sizes,
        inputs=inputs,
        target=target,
        cores=cores,
        tolerance=tolerance,
        backend=backend,
        any_size=any_size,
    )
    if history is None:
        history = default_history(problem.context)
    elif not isinstance(history, History):
        history = History(history)
    made_here = _sessions_of_this_cell()
    session = Session(problem, history, schedule)
    made_here.add(session)
    return Explorer(session)


def _running_cell() -> tuple[str, str]:
    """The ids of the cell and of this run of it, which are empty outside a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    request = shell.get_parent() if shell and hasattr(shell, "get_parent") else {}
    cell = request.get("metadata", {}).get("cellId")
    return (cell, request["header"]["msg_id"]) if cell else ("", "")


def _sessions_of_this_cell() -> weakref.WeakSet[Session]:
    """The running cell's sessions. If the cell has run before, end the workers from that run.

    Those sessions stay open: one that is still shown elsewhere starts a worker when it needs one.
    """
    cell, run = _running_cell()
    if not cell:
        return weakref.WeakSet()
    for screen in list(_displayed):
        if screen.holders.get(cell, run) != run:
            screen.leave(cell)
        if not any(screen.holders):
            _displayed.discard(screen)
    last_run, sessions = _by_cell.get(cell, (run, weakref.WeakSet()))
    if last_run != run:
        for session in list(sessions):
            session.release()
        sessions = weakref.WeakSet()
    _by_cell[cell] = run, sessions
    return sessions
