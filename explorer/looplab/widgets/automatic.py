"""The Auto and Tune buttons, each stage's pin, and the tab that shows a search."""

from functools import partial
from typing import Any

import ipywidgets as w

from looplab import automatic
from looplab.session import News, Session
from looplab.views.predictions import predictions
from looplab.views.view import View, hint
from looplab.widgets import controls, header
from looplab.widgets.panel import Panel

_BUDGETS = (("10 s", 10), ("30 s", 30), ("1 min", 60), ("5 min", 300))
_USUAL = 30


def auto_button(session: Session) -> Any:
    tip = "Schedule every stage that is not pinned, without running anything"
    return controls.button("Auto", tip, partial(automatic.auto, session))


def tune_button(session: Session) -> Any:
    tip = f"Search for a faster schedule for {_USUAL} s, keeping the pinned stages"
    start = partial(automatic.tune, session, _USUAL)
    return header.tool(session, "Tune", tip, start, partial(_can_tune, session), News.STATUS)


def _can_tune(session: Session) -> bool:
    return not (session.activity or session.problem.obstacle or session.problem.emulated)


def pin_button(session: Session) -> Any:
    control = controls.make(w.ToggleButton, description="Pin")
    control.tooltip = "Auto and Tune leave a pinned Func as it is, and any that it is computed in"

    def hear(news: News) -> None:
        if news & (News.STAGE | News.PLAN):
            with controls.quietly(), control.hold_sync():
                control.value = session.stage.func in session.pins
                control.description = "Pinned" if control.value else "Pin"

    hear(News.STAGE)
    session.listen(hear)
    return controls.on_change(
        control, lambda on: automatic.set_pin(session, session.stage.func, on)
    )


class SearchPanel(Panel):
    title = "Search"
    timed = True
    follows = News.HISTORY | News.STAGE | News.STATUS
    charted = True

    def controls(self) -> list[Any]:
        self.budget = controls.menu("For", lambda _: None, _BUDGETS)
        self.budget.value = _USUAL
        self.go = controls.button(
            "Start",
            "Search for a faster schedule",
            lambda: automatic.tune(self.session, self.budget.value),
            "ll-primary",
        )
        return [controls.row(self.budget, self.go)]

    def view(self) -> View:
        session = self.session
        self.go.disabled = not _can_tune(session)
        chart = predictions(session.trials, session.trial)
        pins = hint(f"Pinned: {', '.join(sorted(session.pins))}.") if session.pins else ""
        return View(chart.html + pins, chart.figure, chart.still)
