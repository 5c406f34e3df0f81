"""The whole explorer, laid out: header, stages, controls beside the tabs, trials beside advice."""

import os

from loopc import HalideError
from loopc._tooling.types import OrderError
from looplab.pages.files import figure_file, save_view
from looplab.session import Changed, Session
from looplab.views import controls
from looplab.views.view import View
from looplab.widgets.build_panel import BuildPanel
from looplab.widgets.code_panels import CodePanel, ExportPanel, OutputPanel, file_stem
from looplab.widgets.gpu_panels import GpuPanel, GpuTimelinePanel
from looplab.widgets.graph_panel import GraphPanel
from looplab.widgets.header import HeaderPanel, MessagePanel
from looplab.widgets.order_panel import OrderPanel
from looplab.widgets.panel import Panel
from looplab.widgets.plan_panels import (
    AdvicePanel,
    DependencePanel,
    FeaturesPanel,
    NestPanel,
)
from looplab.widgets.root_box import RootBox
from looplab.widgets.search_panels import SearchPanel, SweepPanel
from looplab.widgets.setup import SetupPanel
from looplab.widgets.stage_panel import StagePanel
from looplab.widgets.surfaces import ControlEvent, box, close_all
from looplab.widgets.text_panel import TextPanel
from looplab.widgets.trial_panels import ComparePanel, TimelinePanel, TrialsPanel
from looplab.widgets.why_panels import CachePanel, InnerLoopPanel, ProfilePanel

#: Each is made when its tab is first opened.
TABS: list[type[Panel]] = [
    NestPanel,
    GpuPanel,
    OrderPanel,
    DependencePanel,
    FeaturesPanel,
    CachePanel,
    ProfilePanel,
    InnerLoopPanel,
    ComparePanel,
    SweepPanel,
    SearchPanel,
    CodePanel,
    OutputPanel,
    TrialsPanel,
]

#: The header has a button for each, so its tab is hidden until that is first pressed.
WAYS_OUT: list[type[Panel]] = [BuildPanel, ExportPanel]

#: The chart at the bottom is the first of these that applies.
TIMELINES: list[type[Panel]] = [GpuTimelinePanel, TimelinePanel]


class Slot:
    """A box that shows one panel at a time, and makes each when it is first wanted."""

    def __init__(self, session: Session, css: str) -> None:
        self.session, self.css = session, css
        self.panels: dict[type[Panel], Panel] = {}
        self.current: Panel | None = None
        self.widget = box(css="ll-slot")

    def show(self, wanted: type[Panel]) -> None:
        with self.session.lock:
            if wanted not in self.panels:
                self.panels[wanted] = wanted(self.session)
                self.panels[wanted].widget.add_class(self.css)
            if self.current is not self.panels[wanted]:
                if self.current is not None:
                    self.current.set_visible(False)
                self.current = self.panels[wanted]
                self.current.set_visible(True)
                self.widget.children = [panel.widget for panel in self.panels.values()]


class Tabs(Panel):
    """The row of tabs, which decides what `main` and `timeline` show."""

    follows = Changed.PLAN | Changed.STATUS

    def __init__(self, session: Session) -> None:
        self.main, self.timeline = Slot(session, "ll-tab"), Slot(session, "ll-timeline")
        self.main.show(TABS[0])  # listeners are called in order, and this one is urgent
        self._explained: Exception | None = None
        super().__init__(session)

    def view(self) -> View:
        session, error = self.session, self.session.error
        kinds = {kind.title: kind for kind in TABS if kind.applies(session)}
        for kind in WAYS_OUT:
            if kind in self.main.panels or self.chosen.get("tab") == kind.title:
                kinds[kind.title] = kind
        if isinstance(error, OrderError) and error is not self._explained:
            self._explained = error
            if DependencePanel.title in kinds:  # it draws the arrow that would be broken
                self.chosen["tab"] = DependencePanel.title
        self.main.show(kinds[self.pick("tab", kinds)])
        self.timeline.show(next(kind for kind in TIMELINES if kind.applies(session)))
        save = controls.button("⤓", "save", title="Download this view as a figure")
        return View(self.choice("tab", kinds) + save)

    def on_save(self, event: ControlEvent) -> None:
        panel = self.main.current
        assert panel is not None
        if panel.waiting:
            return self.session.show_notice(f"{panel.title} is not ready yet, so it was not saved.")
        suffix = ".svg" if panel.shown.drawing else ".html"
        name = f"{file_stem(self.session)}-{panel.title.lower().replace(' ', '-')}{suffix}"
        self.pane.download(name, figure_file(panel.title, panel.shown, suffix))

    def open(self, title: str) -> None:
        self.choose("tab", title)

    def detach(self) -> None:
        super().detach()
        for panel in (*self.main.panels.values(), *self.timeline.panels.values()):
            panel.detach()


class SingleView(RootBox):
    """One panel in a box of its own."""

    def __init__(self, panel: Panel) -> None:
        super().__init__([panel.widget], lambda: [panel])
        self._panel = panel

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the view as it is now to an .html file or, if it is a drawing, an .svg file."""
        panel, session = self._panel, self._panel.session
        while True:
            with session.lock:
                if session.closed or not (
                    jobs := [*panel.waiting, *filter(None, [session.trying])]
                ):
                    return save_view(path, panel.title, panel.shown)
            jobs[0].finished.wait(0.1)


class Screen:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._root: RootBox | None = None
        self._frames: list[RootBox] = []
        self._panels: list[Panel] = []  # of the root
        self.holders: dict[str, str] = {}  # each cell that shows the root, and in which of its runs

    @property
    def root(self) -> RootBox:
        with self.session.lock:
            if self._root is None:
                self._root = self._build()
                self._frames.append(self._root)
            return self._root

    def single_view(self, name: str) -> SingleView:
        """It waits for the worker, so its static form is whole."""
        every: list[type[Panel]] = [GraphPanel, *TABS, *TIMELINES, AdvicePanel, *WAYS_OUT]
        kinds = {kind.title: kind for kind in every}
        kind = next((k for title, k in kinds.items() if title.lower() == str(name).lower()), None)
        if kind is None:
            raise HalideError(f"There is no view called {name!r}. They are: {', '.join(kinds)}.")
        with self.session.lock:
            panel = kind(self.session).show("ll-alone")
            self._frames.append(frame := SingleView(panel))
        self.session.wait_idle(10)
        return frame

    def leave(self, cell: str) -> None:
        """A cell's output has gone. Close the root if no other shows it.

        A page that reloads fetches every open widget, and JupyterLab gives up on that after 4 s.
        """
        del self.holders[cell]
        with self.session.lock:
            if not self.holders and self._root in self._frames:
                self._frames.remove(self._root)
                close_all(self._root)
                self._root = None
                while self._panels:
                    self._panels.pop().detach()

    def close(self) -> None:
        while self._frames:
            close_all(self._frames.pop())

    def _build(self) -> RootBox:
        session = self.session
        tabs, setup = Tabs(session), SetupPanel(session)
        setup.widget.add_class("ll-setup")
        setup.set_visible(False)
        tabs.show("ll-tabs")
        header = HeaderPanel(session, setup, tabs.open).show("ll-header")
        messages = MessagePanel(session).show("ll-messages")
        text = TextPanel(session).show("ll-text")
        stage = StagePanel(session).show("ll-controls")
        stages = GraphPanel(session).show("ll-stages")
        advice = AdvicePanel(session).show("ll-advices")
        self._panels = [tabs, setup, header, messages, text, stage, stages, advice]
        regions = [
            header.widget,
            setup.widget,
            stages.widget,
            box(
                box(stage.widget, text.widget, css="ll-side"),
                box(tabs.widget, tabs.main.widget, messages.widget, css="ll-main"),
                css="ll-body",
            ),
            box(tabs.timeline.widget, advice.widget, css="ll-footer"),
        ]
        return RootBox(regions, lambda: [stages, tabs.main.panels[TABS[0]], messages])
