"""The tabs that try many schedules: a search, and a sweep of one or two factors."""

from loopc._tooling.types import Factor
from looplab import automatic, sweeps
from looplab.session import Changed
from looplab.views import controls
from looplab.views.sweep import sweep_view
from looplab.views.timeline import predictions
from looplab.views.view import View, empty, hint
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

_BUDGETS = {"10": "10 s", "30": "30 s", "60": "1 min", "300": "5 min"}


class SearchPanel(Panel):
    title = "Search"
    timed = True
    follows = Changed.HISTORY | Changed.STAGE
    charted = True

    def view(self) -> View:
        session = self.session
        chart = predictions(session.trials, session.trial)
        pins = hint(f"Pinned: {', '.join(sorted(session.pins))}.") if session.pins else ""
        return View(chart.html + pins, chart.figure, chart.fallback)

    def bar_html(self) -> str:
        tip, why_not = "Search for a faster schedule", automatic.why_no_tuning(self.session)
        return controls.row(
            controls.menu("For", "budget", "", _BUDGETS, f"{self.session.budget:g}"),
            controls.button("Start", "start", title=tip, css="ll-primary", why_not=why_not),
        )

    def on_budget(self, event: ControlEvent) -> None:
        self.session.budget = float(event.text)
        self.session.notify(Changed.STAGE | Changed.STATUS)

    def on_start(self, event: ControlEvent) -> None:
        automatic.tune(self.session)


class SweepPanel(Panel):
    title = "Sweep"
    timed = True
    follows = Changed.PLAN | Changed.STAGE | Changed.JOBS
    charted = True

    def cache_key(self) -> object:
        job = self.session.sweep
        return (
            self.session.plan,
            self.session.stage,
            job and (job, job.state, len(job.result.trials)),
        )

    def view(self) -> View:
        if (job := self.session.sweep) is not None:
            return sweep_view(job, sweeps.outdated(self.session, job))
        about = "A sweep times each value of a factor, or each pair of values of two."
        return empty(about if self._factors() else sweeps.NO_FACTOR)

    def bar_html(self) -> str:
        every = {key: sweeps.axis_label(factor) for key, factor in self._factors().items()}
        labels = {key: every[key] for key in self._own()}
        others = {key: text for key, text in every.items() if key != self.pick("Vary", labels)}
        tip, why_not = "Try each value in turn", "" if labels else sweeps.NO_FACTOR
        return controls.row(
            self.menu("Vary", labels, "ll-grow"),
            self.menu("and", {"": "nothing else"} | others, "ll-grow"),
            controls.button("Sweep", "start", title=tip, css="ll-primary", why_not=why_not),
        )

    def on_start(self, event: ControlEvent) -> None:
        if not (found := self._factors()):
            return self.session.show_notice(sweeps.NO_FACTOR)
        keys = dict.fromkeys((self.pick("Vary", self._own()), self.chosen.get("and", "")))
        sweeps.start(self.session, sweeps.axes_of([found[key] for key in keys if key in found]))

    def on_pick(self, event: ControlEvent) -> None:
        sweeps.apply_point(self.session, int(event.value))

    def _factors(self) -> dict[str, Factor]:
        return {str(factor.key): factor for factor in sweeps.factors(self.session)}

    def _own(self) -> list[str]:
        """The factors of the selected Func or, if it has none, of all."""
        found, func = self._factors(), self.session.stage.func
        return [key for key, factor in found.items() if factor.key.stage.func == func] or [*found]
