"""The graph of stages, with a search for a large one."""

from loopc._tooling import stage_graph
from loopc._tooling.types import StageId
from looplab.session import Changed, JobState, Priority
from looplab.trials import tasks
from looplab.views import controls
from looplab.views.graph import LARGE, Emphasis, graph, matches
from looplab.views.profile import func_shares
from looplab.views.view import View, hint
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

#: Seconds without a change before the worker is asked for anything that the user did not ask for.
_IDLE_DELAY = 0.6
_FOLDED_FROM = 30  # nodes
_TIP = "Shift and a click select several stages, to give them one directive."


class GraphPanel(Panel):
    title = "Stages"
    follows = Changed.PLAN | Changed.STAGE | Changed.HISTORY
    found: tuple[str, ...] = ()
    _profile: object = None  # whose shares are on show

    def view(self) -> View:
        session, nodes = self.session, stage_graph(self.session.plan)
        offered = {stage.func for stage in session.stages}
        self.found = tuple(n for n in matches(nodes, self.chosen.get("find", "")) if n in offered)
        others = {stage.func for stage in session.others}
        emphasis = Emphasis(session.stage.func, others, self.found, session.pins)
        several = sum(node.level not in ("input", "inline") for node in nodes.values()) > 1
        shares = func_shares(self._shares() if several else {}, session.algorithm)
        return graph(nodes, shares, emphasis, fold=self._folds)

    def bar_html(self) -> str:
        if self._size <= LARGE:
            return ""
        text, count = self.chosen.get("find", ""), len(self.found)
        about = "Part of a name, a level or a formula. Enter goes to the next that matches."
        parts = [
            controls.field(
                "Find a stage",
                "set",
                "find",
                text,
                title=about,
                css="ll-unlabelled",
                placeholder="Find a stage",
                enter="next",
            ),
            controls.checkbox("Fold inlined stages", "set", "fold", self._folds),
        ]
        if count > 1:
            parts.insert(1, controls.button(f"Select all {count}", "all"))
        return controls.row(*parts, hint("None matches." if text.strip() and not count else _TIP))

    def on_next(self, event: ControlEvent) -> None:
        if found := self.found:
            now = self.session.stage.func
            after = found.index(now) + 1 if now in found else 0
            self.session.select(StageId(found[after % len(found)]))

    def on_all(self, event: ControlEvent) -> None:
        if found := sorted(self.found, key=lambda name: name != self.session.stage.func):
            self.session.select(*map(StageId, found))

    @property
    def _size(self) -> int:
        return len(self.session.algorithm.functions) + len(self.session.algorithm.inputs)

    @property
    def _folds(self) -> bool:
        return self._size > LARGE and bool(self.chosen.get("fold", self._size > _FOLDED_FROM))

    def _shares(self) -> dict[str, float]:
        """A profile's if there is one, so that the two views agree."""
        session, problem = self.session, self.session.problem
        if not session.timed or problem.backend != "loopc" or problem.target.gpu is not None:
            return {}
        if profile := session.known(tasks.profile, session.schedule):
            return {name: stage.share for name, stage in profile.items()}
        job = self.ask(
            tasks.shares, session.schedule, delay=_IDLE_DELAY, priority=Priority.BACKGROUND
        )
        return job.result if job.state is JobState.DONE else {}

    def _on_change(self, changed: Changed) -> None:
        profiled = self.session.known(tasks.profile, self.session.schedule)
        if changed & Changed.JOBS and profiled is not self._profile:
            self._profile, changed = profiled, changed | Changed.HISTORY
        super()._on_change(changed)
