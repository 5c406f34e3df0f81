"""The controls and panels of a GPU target."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from loopc import Target, _tooling
from looplab.session import Changed, Session
from looplab.trials import tasks
from looplab.trials.trial import TrialContext
from looplab.views import controls
from looplab.views.gpu import NO_LAUNCHES, gpu_view
from looplab.views.timeline import gpu_timeline
from looplab.views.view import View, empty
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

_AMD_OPTIONS = _tooling.gpu_options(Target("amdgpu-gfx90a"))
#: The label of each of the AMD scheduler's options, with the values that a menu offers.
_MENUS = {
    "sched-strategy": ("strategy", _AMD_OPTIONS["sched-strategy"][0].values),
    "schedule-metric-bias": ("occupancy bias", (0, 5, 10, 25, 50, 100)),
    "waves-per-eu": ("least waves", (0, 1, 2, 4, 6, 8, 10, 16)),
    "scheduler-pending-queue-limit": ("pending queue", (0, 16, 64, 256, 1024)),
}
_SWITCHES = {
    "schedule-relaxed-occupancy": "relaxed occupancy",
    "disable-unclustered-high-rp-reschedule": "skip high-pressure stage",
    "disable-clustered-low-occupancy-reschedule": "skip low-occupancy stage",
    "use-amdgpu-trackers": "AMD trackers",
}


class GpuPanel(Panel):
    title = "GPU"
    follows = Changed.PLAN
    charted = True
    launches: Mapping[str, str] = {}

    @classmethod
    def applies(cls, session: Session) -> bool:
        return session.problem.target.gpu is not None

    def view(self) -> View:
        if not self.applies(self.session):
            return empty('This view is for a GPU target, such as "host-webgpu" or "amdgpu-gfx90a".')
        job = self.ask(tasks.resources, self.session.schedule)
        return self.answer(job, "Compiling for the GPU…", self._draw)

    def bar_html(self) -> str:
        gpu, options = self.session.problem.target.gpu, []
        for name in (*_MENUS, *_SWITCHES) if gpu and gpu.vendor == "amd" else ():
            value, tip = self._option(name), f"amdgpu-{name}: {_AMD_OPTIONS[name][0].effect}"
            if name in _MENUS:
                label, values = _MENUS[name]
                texts = map(str, (*values, value))
                options.append(controls.menu(label, "option", name, texts, str(value), title=tip))
            else:
                options.append(
                    controls.button(_SWITCHES[name], "option", name, title=tip, pressed=value)
                )
        launch = (
            self.menu("launch", self.launches)
            if len(self.launches) > 1 and not self.session.problem.is_webgpu
            else ""
        )
        return controls.row(*options, launch, css="ll-wrap ll-scheduler")

    def on_option(self, event: ControlEvent) -> None:
        target, now = self.session.problem.target, self._option(event.value)
        value = not now if event.value in _SWITCHES else type(now)(event.text)
        chosen = {
            name: new
            for name, (option, old) in _tooling.gpu_options(target).items()
            if (new := value if name == event.value else old) != option.default
        }
        self.session.configure(target=Target(str(target), options=chosen))

    def _option(self, name: str) -> Any:
        return _tooling.gpu_options(self.session.problem.target)[name][1]

    def _draw(self, answer: list[tuple[Any, Any]]) -> View:
        launches = [launch for launch, _ in answer]
        self.launches = {str(index): launch.stage for index, launch in enumerate(launches)}
        if not launches:
            return empty(NO_LAUNCHES)
        index = int(self.pick("launch", self.launches))
        return gpu_view(self.session.plan, launches, index, answer[index][1])


class GpuTimelinePanel(Panel):
    title = "Transactions"
    follows = Changed.HISTORY
    charted = True

    @classmethod
    def applies(cls, session: Session) -> bool:
        return session.problem.emulated

    def bar_html(self) -> str:
        return controls.heading("Transactions and occupancy by trial · click one to restore it")

    def view(self) -> View:
        """Trials under other scheduler options belong here too: they are what is compared."""
        session, context = self.session, _without_options(self.session.problem.context)
        trials = [
            trial for trial in session.all_trials if _without_options(trial.context) == context
        ]
        return gpu_timeline(trials, None if session.trying else session.trial)


def _without_options(context: TrialContext) -> TrialContext:
    return replace(context, target=context.target.partition(" ")[0])
