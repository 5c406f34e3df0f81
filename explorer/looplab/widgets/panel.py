"""A Panel: some controls above a View, drawn again when what it `follows` changes."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from loopc import HalideError
from loopc._tooling.types import StageId
from looplab.session import Changed, JobState, Session, SessionJob
from looplab.trials.trial import Trial
from looplab.views import controls
from looplab.views.view import View, empty
from looplab.widgets.surfaces import Chart, ControlEvent, Pane, Surface, box


class Panel:
    """To add a view, subclass this, write `view`, and list it in `screen.TABS`.

    A panel draws only while it is visible. A control of `views.controls` with the action "name"
    calls the method `on_name`, and a click on a chart's point calls `on_pick`.
    """

    title: ClassVar[str] = ""
    follows: ClassVar[Changed] = Changed.PLAN
    charted: ClassVar[bool] = False  # whether its View may have a figure
    timed: ClassVar[bool] = False  # whether it is about times, which emulation does not give

    def __init__(self, session: Session, *surfaces: Surface) -> None:
        """`surfaces` go between the controls and the View."""
        self.session = session
        self.visible = False
        self.shown = View()
        self.chosen: dict[str, str] = {}  # what the user set this panel's own controls to
        self._answered: View | None = None
        self._awaited: list[SessionJob] = []
        self._cache_key: object = None
        self.pane = Pane("ll-pane", self._handle)
        self.bar = Pane("ll-bar", self._handle) if type(self).bar_html != Panel.bar_html else None
        self.chart = Chart(self._handle) if self.charted else None
        parts = self.bar, *surfaces, self.chart, self.pane
        self.widget = box(*filter(None, parts), css="ll-panel")
        session.listen(self._on_change)

    @classmethod
    def applies(cls, session: Session) -> bool:
        """Whether its tab is offered, as a GPU's are only for a GPU target."""
        return not (cls.timed and session.problem.emulated)

    def view(self) -> View:
        raise NotImplementedError

    def bar_html(self) -> str:
        """The controls above the View. It is called after `view`."""
        return ""

    def cache_key(self) -> object:
        """All that a costly view depends on, so that other changes do not redraw it."""
        return object()

    def show(self, css: str) -> Self:
        self.widget.add_class(css)
        self.set_visible(True)
        return self

    def set_visible(self, visible: bool) -> None:
        self.visible = visible
        if visible:
            self.refresh()
        (self.widget.remove_class if visible else self.widget.add_class)("ll-hidden")

    def detach(self) -> None:
        """Stop following the session, which then no longer keeps this alive."""
        self.session.unlisten(self._on_change)

    def refresh(self) -> None:
        with self.session.lock:
            if (cache_key := (self.cache_key(), dict(self.chosen))) == self._cache_key:
                return
            self._cache_key, self._awaited = cache_key, []
            try:
                self.shown = self.view()
            except HalideError as error:
                self.shown = empty(str(error))
            self.pane.html, self.pane.old = self.shown.html, self.shown.old
            if self.bar is not None:
                self.bar.html = self.bar_html()
            if self.chart is not None:
                self.chart.draw(self.shown.figure)

    def ask(self, question: Callable[..., Any], *arguments: Hashable, **options: Any) -> SessionJob:
        """As `Session.ask`. The panel is drawn again when the job has ended."""
        job = self.session.ask((self, question, len(arguments)), question, *arguments, **options)
        if job.state is not JobState.DONE:
            self._awaited.append(job)
        return job

    @property
    def waiting(self) -> list[SessionJob]:
        """The jobs whose results it has yet to draw."""
        return [job for job in self._awaited if not job.finished.is_set()]

    def answer(self, job: SessionJob, waiting: str, draw: Callable[[Any], View]) -> View:
        """A job's result, or why there is none. While it is pending, the last one is marked old."""
        if job.state is JobState.DONE:
            self._answered = draw(job.result)
            return self._answered
        if job.pending:
            return self.while_waiting(waiting)
        self._answered = None
        return View(unanswered(job))

    def while_waiting(self, waiting: str) -> View:
        """The last answer stays, or the pane would flicker at every change."""
        return empty(waiting) if self._answered is None else replace(self._answered, old=waiting)

    def pick(self, name: str, options: Iterable[str]) -> str:
        """The one that the user chose, or else the first."""
        offered = list(options)
        return self.chosen[name] if self.chosen.get(name) in offered else next(iter(offered), "")

    def menu(self, name: str, options: Mapping[str, str] | list[str], css: str = "") -> str:
        return controls.menu(name, "set", name, options, self.pick(name, options), css=css)

    def choice(self, name: str, options: Iterable[str]) -> str:
        return controls.choice("choose", name, options, self.pick(name, options))

    def trial(self, number: str) -> Trial:
        return self.session.history[int(number) - 1]

    def choose(self, name: str, value: str) -> None:
        self.chosen[name] = value
        self.refresh()

    def on_set(self, event: ControlEvent) -> None:
        self.choose(event.value, event.text)

    def on_choose(self, event: ControlEvent) -> None:
        self.choose(*event.value.split(":", 1))

    def on_select(self, event: ControlEvent) -> None:
        self.session.select(*self._stages_called(event.value))

    def on_select_too(self, event: ControlEvent) -> None:
        """Add a stage to those that are selected, or take it away."""
        now, clicked = [self.session.stage, *self.session.others], self._stages_called(event.value)
        self.session.select(*(s for s in (*now, *clicked) if (s in now) != (s in clicked)))

    def on_stage(self, event: ControlEvent) -> None:
        self.session.select(*self._stages_called(event.text))

    def _stages_called(self, name: str) -> list[StageId]:
        return [stage for stage in self.session.stages if str(stage) == name]

    def on_restore(self, event: ControlEvent) -> None:
        self.session.restore(self.trial(event.value))

    def on_pick(self, event: ControlEvent) -> None:
        self.on_restore(event)

    def on_retry(self, event: ControlEvent) -> None:
        self.session.retry()

    def _on_change(self, changed: Changed) -> None:
        ended = changed & Changed.JOBS and not all(job.pending for job in self._awaited)
        if self.visible and (ended or changed & self.follows):
            self.refresh()

    def _handle(self, event: ControlEvent) -> None:
        with self.session.lock:
            try:
                getattr(self, f"on_{event.action}")(event)
            except HalideError as error:
                self.session.show_error(error)


def unanswered(job: SessionJob) -> str:
    """Why a job has no result, and a button that asks again."""
    again = controls.button("Try again", "retry")
    return f'<div class="ll-unanswered">{empty(job.reason).html}{again}</div>'
