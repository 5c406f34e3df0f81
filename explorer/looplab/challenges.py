"""Exercises that check themselves: goals for a schedule, ticked off as an explorer meets them."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from html import escape
from typing import Any

from loopc import Plan, _tooling
from looplab.explorer import Explorer
from looplab.session import Changed, Session
from looplab.views.view import View, table
from looplab.widgets.panel import Panel
from looplab.widgets.root_box import RootBox, display_with_note

__all__ = ["Challenge", "Goal", "work"]


@dataclass(frozen=True)
class Goal:
    """A number that a Plan must bring within limits. A feature is the same on every machine."""

    text: str
    measure: Callable[[Plan], float]
    _: KW_ONLY
    at_least: float = -math.inf
    at_most: float = math.inf

    def value(self, plan: Plan) -> float:
        """NaN, which meets no goal, if the schedule has removed what is measured."""
        try:
            return float(self.measure(plan))
        except (KeyError, ZeroDivisionError):
            return math.nan

    def is_met(self, plan: Plan) -> bool:
        return self.allows(self.value(plan))

    def allows(self, value: float) -> bool:
        return self.at_least <= value <= self.at_most

    @property
    def limits(self) -> str:
        ends = ("at least", self.at_least), ("at most", self.at_most)
        return ", ".join(f"{words} {_number(end, 12)}" for words, end in ends if math.isfinite(end))

    def value_text(self, value: float) -> str:
        """With enough digits that a value which misses a limit does not look equal to it."""
        missed = [_number(end, 12) for end in (self.at_least, self.at_most) if end != value]
        texts = (_number(value, digits) for digits in range(3, 13))
        return next((text for text in texts if text not in missed), str(value))


#: How many points of a stage are computed, stored or inlined, divided by the number needed.
work = _tooling.recomputation


class Challenge:
    """An explorer with goals above it. It is passed when a correct schedule meets them all."""

    def __init__(self, explorer: Explorer, *goals: Goal) -> None:
        self.explorer, self.goals = explorer, goals
        self._frame: RootBox | None = None
        explorer._session.own_trials_only = True  # or Best would solve it from earlier trials
        explorer._session.notify(Changed.HISTORY)

    def passed(self, timeout: float | None = None) -> bool:
        """Wait for the trial of the latest change, and judge it."""
        self.explorer.wait(timeout)
        return _is_passed(self.explorer._session, self.goals)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if self._frame is None:
            with self.explorer._session.lock:
                panel = _GoalPanel(self.explorer._session, self.goals).show("ll-goals")
            self._frame = RootBox([panel.widget, self.explorer.widget], lambda: [panel])
        return self._frame._repr_mimebundle_(**options)

    def _ipython_display_(self) -> None:
        display_with_note(self._repr_mimebundle_())


def _is_passed(session: Session, goals: tuple[Goal, ...]) -> bool:
    correct = session.trial is not None and session.trial.status in ("ok", "untimed")
    return correct and all(goal.is_met(session.plan) for goal in goals)


def _number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "none"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


class _GoalPanel(Panel):
    follows = Changed.PLAN | Changed.HISTORY

    def __init__(self, session: Session, goals: tuple[Goal, ...]) -> None:
        self.goals = goals
        super().__init__(session)

    def view(self) -> View:
        plan, rows = self.session.plan, []
        for goal in self.goals:
            css, mark = ("ll-ok", "✓") if goal.is_met(plan) else ("ll-wrong", "✗")
            now = f'<b class="{css}">{goal.value_text(goal.value(plan))}</b>'
            rows.append((f'<b class="{css}">{mark}</b> {escape(goal.text)}', goal.limits, now))
        met = sum(goal.is_met(plan) for goal in self.goals)
        head = f"{met} of {len(rows)} goals met"
        if _is_passed(self.session, self.goals):
            head = '<span class="ll-ok">Solved: every goal is met.</span>'
        return View(table((head, "goal", "now"), rows))
