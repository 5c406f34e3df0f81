"""The panel that draws an update's dependences, or the one that a refused schedule would break."""

from functools import partial
from typing import Any

from loopc._tooling import OrderError, StageId, refused_space, scheduled_space, value_of
from looplab.session import News, Session
from looplab.views.dependences import dependences
from looplab.views.view import View, empty
from looplab.widgets import controls
from looplab.widgets.panel import Panel


def _updates(session: Session) -> list[StageId]:
    functions = session.plan.resolved.algorithm.functions.values()
    return [stage for function in functions for stage in function.stages[1:]]


class DependencePanel(Panel):
    title = "Dependences"
    follows = News.PLAN | News.STAGE | News.STATUS

    @classmethod
    def applies(cls, session: Session) -> bool:
        return bool(_updates(session))

    def controls(self) -> list[Any]:
        self.drawn: tuple[object, ...] = ()
        self.update = controls.menu("Update", self.session.select)
        return [self.update]

    def view(self) -> View:
        """It shows the selected update, or else the first of the selected Func, or the last."""
        session, plan = self.session, self.session.plan
        refusal = session.error if isinstance(session.error, OrderError) else None
        if self.drawn == (plan, session.stage, refusal):
            return self.shown
        self.drawn, updates = (plan, session.stage, refusal), _updates(session)
        controls.show(self.update, len(updates) > 1 and not refusal)
        constant = partial(value_of, sizes=plan.program.sizes)
        if refusal:
            return dependences(refused_space(refusal, constant))
        if not updates:
            return empty("Only the iterations of an update can depend on each other.")
        own = [stage for stage in updates if stage.func == session.stage.func] or updates[-1:]
        stage = session.stage if session.stage in updates else own[0]
        controls.offer(self.update, [(str(update), update) for update in updates], stage)
        space = scheduled_space(plan.lowered, stage, constant)
        return dependences(space) if space else empty(f"{stage} has no iterations.")
