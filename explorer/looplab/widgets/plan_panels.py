"""The panels that explain the plan on show, from its loop nest to its advice."""

from functools import partial

from loopc._tooling import iteration_space
from loopc._tooling.types import OrderError, StageId
from looplab.session import Changed, JobState, Session, SessionJob
from looplab.trials import tasks
from looplab.views import controls
from looplab.views.advice import advice_view, fix_id
from looplab.views.dependences import dependences
from looplab.views.features import FIRST_FEATURE, against_time, by_stage, feature_table
from looplab.views.nest import nest_view
from looplab.views.view import View, empty
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

_MODES = ("by stage", "against time")


class NestPanel(Panel):
    title = "Loop nest"
    follows = Changed.PLAN | Changed.STAGE
    scopes = False

    def view(self) -> View:
        session = self.session
        return nest_view(session.plan, session.previous, session.stage.func, scopes=self.scopes)

    def on_scopes(self, event: ControlEvent) -> None:
        self.scopes = not self.scopes
        self.refresh()


class FeaturesPanel(Panel):
    title = "Features"
    follows = Changed.PLAN | Changed.STAGE | Changed.HISTORY
    charted = True

    def view(self) -> View:
        session, stage, units = self.session, str(self.session.stage), self._units()
        name, figure = self.chosen.setdefault("Chart", FIRST_FEATURE), None
        if self.pick("mode", _MODES) == "against time":
            figure = against_time(session.trials, session.trial, stage, name, units[name])
        table = feature_table(session.plan, session.previous, stage, name)
        return View(table, figure or by_stage(session.plan, name, units[name]))

    def bar_html(self) -> str:
        features = self.menu("Chart", list(self._units()), "ll-grow")
        return controls.row(features, self.choice("mode", _MODES))

    def on_feature(self, event: ControlEvent) -> None:
        self.choose("Chart", event.value)

    def _units(self) -> dict[str, str]:
        fields = next(iter(self.session.plan.features.values())).fields
        return {field.name: field.unit for field in fields}


class AdvicePanel(Panel):
    title = "Advice"

    def view(self) -> View:
        session = self.session
        draw = partial(advice_view, algorithm=session.algorithm, timed=not session.problem.emulated)
        return self.answer(self._job(), "Looking…", draw)

    def bar_html(self) -> str:
        return controls.heading("Advice")

    def on_apply(self, event: ControlEvent) -> None:
        job = self._job()
        advice = job.result if job.state is JobState.DONE else ()
        if fixes := [item.fix for item in advice if fix_id(item) == event.value]:
            self.session.change(fixes[0], "advice")
        else:
            self.session.show_notice(
                "That advice was for an earlier schedule, so it was not applied."
            )

    def _job(self) -> SessionJob:
        return self.ask(tasks.advice, self.session.schedule)


def _updates(session: Session) -> list[StageId]:
    return [stage for f in session.algorithm.functions.values() for stage in f.stages[1:]]


class DependencePanel(Panel):
    """An update's dependences, or the one that a refused schedule would break."""

    title = "Dependences"
    follows = Changed.PLAN | Changed.STAGE | Changed.STATUS

    @classmethod
    def applies(cls, session: Session) -> bool:
        return bool(_updates(session))

    def cache_key(self) -> object:
        return self.session.plan, self.session.stage, self._refusal

    def view(self) -> View:
        if (stage := self._refusal or self._update) is None:
            return empty("Only the iterations of an update can depend on each other.")
        space = iteration_space(self.session.plan, stage)
        return dependences(space) if space else empty(f"{stage} has no iterations.")

    def bar_html(self) -> str:
        updates = [str(update) for update in _updates(self.session)]
        if len(updates) < 2 or self._refusal:
            return ""
        return controls.row(controls.menu("Update", "stage", "", updates, str(self._update)))

    @property
    def _refusal(self) -> OrderError | None:
        return self.session.error if isinstance(self.session.error, OrderError) else None

    @property
    def _update(self) -> StageId | None:
        """The selected update, or else the first of the selected Func, or the last."""
        stage, updates = self.session.stage, _updates(self.session)
        own = [update for update in updates if update.func == stage.func] or updates[-1:]
        return stage if stage in updates else next(iter(own), None)
