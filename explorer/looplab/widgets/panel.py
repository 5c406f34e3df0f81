"""A Panel: some controls above a View, drawn again when the session has news for it."""

from typing import Any, ClassVar

from loopc import HalideError
from loopc._tooling import StageId
from looplab.session import News, Session
from looplab.trials.trial import Trial
from looplab.views.view import View, empty
from looplab.widgets import controls
from looplab.widgets.surfaces import Chart, Pane


class Panel:
    """To add a view, subclass this, write `view`, and list it in `screen.TABS`.

    A panel draws only while it is visible. An element of its HTML with `data-action="name"`
    calls the method `on_name(value, text)`, and a click on a chart's point calls `on_pick`.
    """

    title: ClassVar[str] = ""
    follows: ClassVar[News] = News.PLAN
    charted: ClassVar[bool] = False  # whether its View may have a figure
    timed: ClassVar[bool] = False  # whether it is about times, which emulation does not give

    def __init__(self, session: Session) -> None:
        self.session = session
        self.visible = False
        self.shown = View()
        self.pane = Pane(self._handle)
        self.chart = Chart(self._handle) if self.charted else None
        parts = [*self.controls(), *([self.chart] if self.chart else []), self.pane]
        self.widget = controls.box(*parts, kind="ll-panel")
        session.listen(self._hear)

    @classmethod
    def applies(cls, session: Session) -> bool:
        """Whether its tab is offered, as a GPU's are only for a GPU target."""
        return not (cls.timed and session.problem.emulated)

    def controls(self) -> list[Any]:
        """Make the widgets that go above the View. Called once."""
        return []

    def view(self) -> View:
        """Bring the controls up to date, and give what to show."""
        raise NotImplementedError

    def set_visible(self, visible: bool) -> None:
        self.visible = visible
        if visible:
            self.refresh()
        controls.show(self.widget, visible)

    def refresh(self, *_: object) -> None:
        with self.session.lock:
            try:
                self.shown = self.view()
            except HalideError as error:
                self.shown = empty(str(error))
            self.pane.html = self.shown.html
            if self.chart is not None:
                self.chart.draw(self.shown.figure)

    def trial(self, number: str) -> Trial:
        return self.session.history[int(number) - 1]

    def on_select(self, func: str, text: str) -> None:
        self.session.select(StageId(func))

    def on_restore(self, number: str, text: str) -> None:
        self.session.restore(self.trial(number))

    on_pick = on_restore

    def _hear(self, news: News) -> None:
        if self.visible and news & self.follows:
            self.refresh()

    def _handle(self, message: dict[str, Any]) -> None:
        try:
            getattr(self, f"on_{message['action']}")(message["value"], message.get("text", ""))
        except HalideError as error:
            self.session.complain(error)


def awaited(answer: Any, waiting: str) -> View | None:
    """What to show in place of an answer from `Session.ask` that is late or is a failure."""
    if answer is None:
        return empty(waiting)
    return empty(str(answer)) if isinstance(answer, Exception) else None
