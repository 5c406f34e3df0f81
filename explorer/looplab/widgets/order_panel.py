"""The Order tab: a small copy of the plan on show, played step by step."""

import json

import traitlets

from loopc._tooling.types import MOST_TRACED, Order
from looplab.session import Changed, JobState, Session
from looplab.trials import tasks
from looplab.views.order import order_drawing, static_order
from looplab.views.view import View
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import Surface, source


class Player(Surface):
    _esm = source("input.js", "player.js")
    _css = source("player.css")
    trace = traitlets.Unicode().tag(sync=True)

    def load(self, order: Order, drawing: str) -> None:
        """An equal trace changes nothing, so it plays on."""
        trace = {
            "grids": [grid._asdict() for grid in order.grids],
            "buffers": [buffer._asdict() for buffer in order.buffers],
            "fields": order.steps[0]._fields if order.steps else (),
            "steps": order.steps,
            "gpu": order.gpu,
            "cacheSizes": order.cache_sizes,
            "linePoints": order.line_points,
            "drawing": drawing,
        }
        self.trace = json.dumps(trace, separators=(",", ":"))


class OrderPanel(Panel):
    title = "Order"
    follows = Changed.PLAN | Changed.STAGE

    def __init__(self, session: Session) -> None:
        self.player = Player("ll-player")
        super().__init__(session, self.player)

    def view(self) -> View:
        session, focus = self.session, self.session.stage.func
        stored = {row.func for row in session.plan.loop_nest.rows if row.kind == "compute"}
        if len(stored) > MOST_TRACED:
            job = self.ask(tasks.order, session.schedule, focus)
        else:
            job = self.ask(tasks.order, session.schedule)
            if job.state is JobState.DONE and job.result.omitted:
                job = self.ask(tasks.order, session.schedule, focus)
        if job.state in (JobState.STOPPED, JobState.FAILED):
            self.player.trace = ""
        return self.answer(job, "Tracing a small run…", self._play)

    def _play(self, order: Order) -> View:
        html, drawing = order_drawing(order, self.session.algorithm)
        self.player.load(order, html)
        return View(fallback=static_order(html), drawing=drawing)
