"""The top of the explorer: the status line, the messages, and the buttons that are always there."""

from collections.abc import Callable
from typing import NamedTuple

from looplab import automatic
from looplab.session import Changed, Priority, Session
from looplab.views import controls
from looplab.views.status import messages, setup_line, status
from looplab.views.view import View
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent


class Tool(NamedTuple):
    tip: str
    act: Callable[[], object]
    why_not: str = ""


class HeaderPanel(Panel):
    follows = Changed.STATUS | Changed.JOBS | Changed.HISTORY

    def __init__(self, session: Session, setup: Panel, open_tab: Callable[[str], None]) -> None:
        self.setup, self.open_tab = setup, open_tab
        super().__init__(session)

    def view(self) -> View:
        buttons = (
            controls.button(
                label,
                "tool",
                label,
                title=tool.tip,
                why_not=tool.why_not,
                css="ll-primary" * (label == "Export"),
                pressed=self.setup.visible if label == "Setup" else None,
                repeats=label in ("Undo", "Redo"),
            )
            for label, tool in self._tools().items()
        )
        tools = controls.row(*buttons, css="ll-tools")
        return View(setup_line(self.session.problem) + tools + status(self.session))

    def on_tool(self, event: ControlEvent) -> None:
        tool = self._tools()[event.value]
        if tool.why_not:
            self.session.show_notice(tool.why_not)
        else:
            tool.act()

    def _tools(self) -> dict[str, Tool]:
        session, best = self.session, self.session.best
        if best is None:
            no_best = "Nothing has been timed yet."
        else:
            no_best = "This is the fastest schedule so far." * (best.text == str(session.schedule))
        idle = all(job.priority is Priority.UPKEEP for job in session.jobs)
        return {
            "Undo": Tool(
                "Take back the last change",
                session.undo,
                "There is nothing to undo." * (not session.steps.undos),
            ),
            "Redo": Tool(
                "Make that change again",
                session.redo,
                "There is nothing to redo." * (not session.steps.redos),
            ),
            "Best": Tool(
                "Go to the fastest schedule so far", lambda: session.restore(best), no_best
            ),
            "Retime": Tool("Time this schedule again", session.retime),
            "Stop": Tool("Stop all that is running", session.stop, "Nothing is running." * idle),
            "Auto": Tool(
                "Schedule every stage that is not pinned, without running anything",
                lambda: automatic.auto(session),
            ),
            "Tune": Tool(
                f"Search for a faster schedule for {session.budget:g} s, keeping the pinned stages",
                lambda: automatic.tune(session),
                automatic.why_no_tuning(session),
            ),
            "Setup": Tool(
                "Sizes, target, threads, Params and the code to time", self._toggle_setup
            ),
            "Build": Tool("Get this schedule as a library", lambda: self.open_tab("Build")),
            "Export": Tool("Get this schedule as code", lambda: self.open_tab("Export")),
        }

    def _toggle_setup(self) -> None:
        self.setup.set_visible(not self.setup.visible)
        self.refresh()


class MessagePanel(Panel):
    follows = Changed.STATUS | Changed.HISTORY

    def view(self) -> View:
        return messages(self.session)

    def on_dismiss(self, event: ControlEvent) -> None:
        if event.value == "notice":
            self.session.show_notice("")
        else:
            self.session.show_error(None)
