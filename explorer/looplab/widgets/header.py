"""The top of the explorer: the status line, the messages, and the buttons that are always there."""

from collections.abc import Callable
from typing import Any

from looplab.session import News, Session
from looplab.views.status import messages, status
from looplab.views.view import View
from looplab.widgets import controls
from looplab.widgets.panel import Panel


class StatusPanel(Panel):
    follows = News.STATUS

    def view(self) -> View:
        return status(self.session)


class MessagePanel(Panel):
    follows = News.STATUS | News.HISTORY

    def view(self) -> View:
        return messages(self.session)

    def on_dismiss(self, which: str, text: str) -> None:
        if which == "notice":
            self.session.inform("")
        else:
            self.session.complain(None)


def tool(
    session: Session,
    label: str,
    tip: str,
    action: Callable[[], object],
    enabled: Callable[[], object],
    follows: News = News.HISTORY,
) -> Any:
    """A button for the toolbar, which can be pressed whenever `enabled` says so."""
    control = controls.button(label, tip, action)

    def hear(news: News) -> None:
        if news & follows:
            control.disabled = not enabled()

    hear(follows)
    session.listen(hear)
    return control


def undo(session: Session) -> Any:
    return tool(session, "Undo", "Take back the last change", session.undo, lambda: session.undos)


def redo(session: Session) -> Any:
    return tool(session, "Redo", "Make that change again", session.redo, lambda: session.redos)


def best(session: Session) -> Any:
    def elsewhere() -> bool:
        return (trial := session.best) is not None and trial.text != str(session.schedule)

    tip = "Go back to the fastest schedule so far"
    return tool(session, "Best", tip, lambda: session.restore(session.best), elsewhere)


def rerun(session: Session) -> Any:
    """Stops what is running, or else times the schedule again."""

    def act() -> None:
        if control.description == "Stop":
            session.stop()
        else:
            session.change(session.schedule, "repeat")

    def hear(news: News) -> None:
        busy = session.step or session.activity
        with control.hold_sync():
            control.description = "Stop" if busy else "Retime"
            control.tooltip = "Stop what is running" if busy else "Time this schedule again"

    control = controls.button("", "", act, "ll-rerun")
    hear(News.STATUS)
    session.listen(hear)
    return control
