"""The controls and panels of a GPU target."""

from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as w

from loopc import Target, _tooling
from looplab.knobs.gpu import free_loops, to_gpu
from looplab.session import News, Session
from looplab.trials import bench
from looplab.trials.trial import Context
from looplab.views.gpu import gpu_view
from looplab.views.gpu_timeline import gpu_timeline
from looplab.views.view import View, empty
from looplab.widgets import controls
from looplab.widgets.panel import Panel, awaited

#: The label of each of the AMD scheduler's options, with the values that a menu offers.
_MENUS = {
    "sched-strategy": ("strategy", _tooling.GPU_OPTIONS["sched-strategy"].values),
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


def gpu_button(session: Session) -> Any:
    """For the selected stage."""
    tip = "Tile this stage into blocks of threads, or give it its block's threads"
    control = controls.button(
        "To GPU", tip, lambda: session.edit(lambda p: to_gpu(p, session.stage))
    )

    def hear(news: News) -> None:
        if news & (News.PLAN | News.STAGE):
            controls.show(
                control, session.plan.target.gpu and free_loops(session.plan, session.stage)
            )

    hear(News.PLAN)
    session.listen(hear)
    return control


class GpuPanel(Panel):
    title = "GPU"
    follows = News.PLAN | News.HISTORY | News.ANSWER
    charted = True

    @classmethod
    def applies(cls, session: Session) -> bool:
        return session.problem.target.gpu is not None

    def controls(self) -> list[Any]:
        self.launch = controls.menu("launch", self.refresh)
        self.options = {
            name: controls.menu(label, partial(self._set, name))
            for name, (label, _) in _MENUS.items()
        }
        for name, label in _SWITCHES.items():
            switch = controls.make(w.ToggleButton, description=label)
            self.options[name] = controls.on_change(switch, partial(self._set, name))
        for name, control in self.options.items():
            control.tooltip = f"amdgpu-{name}: {_tooling.GPU_OPTIONS[name].effect}"
        self.scheduler = controls.row(*self.options.values(), kind="ll-wrap ll-scheduler")
        return [self.scheduler, controls.row(self.launch)]

    def _set(self, name: str, value: Any) -> None:
        target = self.session.problem.target
        options = _tooling.chosen_options(target) | {name: value}
        changed = Target(str(target), options=options)
        self.session.configure(target=Target(str(target), options=_tooling.chosen_options(changed)))

    def _show_options(self, target: Target) -> None:
        controls.show(self.scheduler, target.gpu and target.gpu.vendor == "amd")
        chosen = _tooling.chosen_options(target)
        for name, control in self.options.items():
            value = chosen.get(name, _tooling.GPU_OPTIONS[name].default)
            if name in _MENUS:
                values = dict.fromkeys((*_MENUS[name][1], value))
                controls.offer(control, [(str(each), each) for each in values], value)
            else:
                with controls.quietly():
                    control.value = value

    def view(self) -> View:
        session = self.session
        self._show_options(session.problem.target)
        if not self.applies(session):
            return empty('This view is for a GPU target, such as "host-cuda" or "amdgpu-gfx90a".')
        answer = session.ask(bench.resources, session.schedule)
        if answer is None and self.shown.figure is not None:
            return self.shown  # so that the old curve stays to be compared with the new
        if waiting := awaited(answer, "Compiling for the GPU…"):
            return waiting
        launches = [launch for launch, _ in answer]
        controls.offer(
            self.launch, [(x.stage, n) for n, x in enumerate(launches)], self.launch.value
        )
        controls.show(self.launch, len(launches) > 1)
        if not launches:
            return empty("No stage has GPU loops yet. Press To GPU beside a stage's name, or Auto.")
        return gpu_view(session.plan, launches, self.launch.value, answer[self.launch.value][1])


class GpuTimelinePanel(Panel):
    title = "Transactions"
    follows = News.HISTORY
    charted = True

    @classmethod
    def applies(cls, session: Session) -> bool:
        return session.problem.emulated

    def controls(self) -> list[Any]:
        return [controls.heading("Transactions and occupancy by trial · click one to restore it")]

    def view(self) -> View:
        """Trials under other scheduler options belong here too: they are what is compared."""
        session, context = self.session, _without_options(self.session.problem.context)
        trials = [trial for trial in session.history if _without_options(trial.context) == context]
        return gpu_timeline(trials, None if session.step else session.trial)


def _without_options(context: Context) -> Context:
    return replace(context, target=context.target.partition(" ")[0])
