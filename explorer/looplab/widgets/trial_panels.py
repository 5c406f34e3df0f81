"""The panels that show trials: over time, as a list, and two against each other."""

from typing import Any

from looplab.session import News
from looplab.trials import bench
from looplab.trials.trial import Trial
from looplab.views import units
from looplab.views.comparison import comparison_view
from looplab.views.timeline import timeline
from looplab.views.trial_list import trial_list
from looplab.views.view import View, empty
from looplab.widgets import controls
from looplab.widgets.panel import Panel

_MOST_OFFERED = 60  # recent trials in a menu, besides those that stand out


class TimelinePanel(Panel):
    title = "Run time"
    follows = News.HISTORY
    charted = True

    def controls(self) -> list[Any]:
        return [controls.heading("Run time by trial · click one to restore it")]

    def view(self) -> View:
        session = self.session
        if session.step and self.shown.figure is not None and not session.activity:
            # Drawing takes a core from the trial that is about to be timed, so it waits for that.
            return self.shown
        return timeline(session.trials, None if session.step else session.trial)


class TrialsPanel(Panel):
    title = "Trials"
    follows = News.HISTORY

    def controls(self) -> list[Any]:
        self.pages = 1
        self.order = controls.choice(["Latest", "Fastest", "Starred"], self.refresh)
        self.order.add_class("ll-grow")
        csv = controls.button("CSV", "Download every trial in the history", self._download)
        return [controls.row(self.order, csv)]

    def view(self) -> View:
        trials = self.session.trials[::-1]
        if self.order.value == "Fastest":
            trials = sorted((t for t in trials if t.timing), key=_median)
        elif self.order.value == "Starred":
            trials = [trial for trial in trials if trial.starred]
        return trial_list(trials, self.session.best, self.session.trial, self.pages)

    def on_star(self, number: str, text: str) -> None:
        trial = self.trial(number)
        self.session.mark(trial, starred=not trial.starred)

    def on_name(self, number: str, text: str) -> None:
        self.session.mark(self.trial(number), name=text.strip())

    def on_more(self, value: str, text: str) -> None:
        self.pages *= 2
        self.refresh()

    def _download(self) -> None:
        self.pane.download("trials.csv", self.session.history.to_csv())


class ComparePanel(Panel):
    title = "Compare"
    timed = True
    follows = News.HISTORY | News.ANSWER

    def controls(self) -> list[Any]:
        self.a = controls.menu("Compare", self.refresh, kind="ll-grow")
        self.b = controls.menu("with", self.refresh, kind="ll-grow")
        self.nests: dict[Trial, str] = {}
        return [controls.row(self.a, self.b)]

    def view(self) -> View:
        session = self.session
        timed = [trial for trial in session.trials if trial.timing]
        best = session.best
        notable = [
            t for t in timed[:-_MOST_OFFERED] if t.starred or t.name or t in (best, timed[0])
        ]
        offered = {t.number: t for t in [*notable, *timed[-_MOST_OFFERED:]][::-1]}
        options = [(f"{t.label} · {units.duration(_median(t))}", n) for n, t in offered.items()]
        controls.offer(self.a, [("the trial before", 0), *options], self.a.value)
        controls.offer(self.b, [("the trial on show", 0), *options], self.b.value)
        b = offered.get(self.b.value) or (None if session.step else session.trial)
        others = [t for t in timed if b is not None and t.text != b.text]
        earlier = [t for t in others if b is not None and t.number < b.number] or others
        a = offered.get(self.a.value) or (earlier[-1] if earlier else None)
        if a is None or b is None or b.timing is None:
            return empty("Two timed trials are needed. Change the schedule, and they show here.")
        self.nests = {
            t: self.nests.get(t) or str(session.problem.lower(t.schedule).loop_nest) for t in (a, b)
        }
        measured = session.ask(bench.compare, a.schedule, b.schedule, delay=0.3)
        return comparison_view(a, b, (self.nests[a], self.nests[b]), measured)


def _median(trial: Trial) -> float:
    assert trial.timing is not None
    return trial.timing.median
