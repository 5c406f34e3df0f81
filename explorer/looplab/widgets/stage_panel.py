"""The controls of the selected stage. One set of widgets serves every stage, row by reused row."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from html import escape
from typing import Any

import ipywidgets as w

from loopc import Schedule, _tooling
from loopc._tooling import edits
from looplab.knobs import Edit
from looplab.knobs.directives import Factor, factors, other_directives
from looplab.knobs.loops import (
    LoopKnobs,
    Menu,
    bound,
    choices_of,
    compute_menu,
    loop_knobs,
    mending,
    store_menu,
)
from looplab.knobs.templates import adding, templates
from looplab.session import News, Session
from looplab.widgets import automatic, controls
from looplab.widgets.gpu_panels import gpu_button

#: Further controls beside the stage's name. Each makes a widget, and listens to the session itself.
EXTRAS: list[Callable[[Session], Any]] = [gpu_button, automatic.pin_button]

_ACTIONS = {
    "split": ("split", "Split {} into an outer and an inner loop"),
    "tile": ("tile", "Split {} and the loop inside it, and visit them block by block"),
    "fuse": ("fuse", "Make one loop of {} and the loop inside it"),
    "out": ("↑", "Move {} outwards"),
    "in": ("↓", "Move {} inwards"),
}

Apply = Callable[..., object]


class _MenuControl:
    def __init__(self, label: str, apply: Apply, kind: str) -> None:
        self.menu = Menu({})
        self.widget = controls.menu(label, lambda key: apply(self.menu.choices[key]), kind=kind)

    def show(self, menu: Menu) -> None:
        self.menu = menu
        controls.offer(self.widget, [(label, label) for label in menu.choices], menu.chosen)
        self.widget.disabled = len(menu.choices) < 2


class _LoopRow:
    def __init__(self, apply: Apply) -> None:
        self.actions: dict[str, Edit | str] = {}
        self.name = controls.make(w.HTML, "ll-name")
        self.kind = _MenuControl("", apply, "ll-kind ll-unlabelled")
        self.buttons = {
            action: controls.button(
                label,
                "",
                partial(lambda action: apply(self.actions[action]), action),
                f"ll-do-{action} {'ll-icon' if len(label) == 1 else 'll-small'}",
            )
            for action, (label, _) in _ACTIONS.items()
        }
        self.widget = controls.row(
            self.name, self.kind.widget, *self.buttons.values(), kind="ll-loop"
        )

    def show(self, loop: LoopKnobs) -> None:
        self.actions = loop.actions
        count = "" if loop.extent is None else f" <small>×{loop.extent:,}</small>"
        about = f"{loop.name}{', a reduction loop' * loop.reduction}"
        self.name.value = f'<code title="{escape(about)}"><b>{escape(loop.name)}</b></code>{count}'
        with self.kind.widget.hold_sync():
            self.kind.widget.description = f"Kind of {loop.name}"
            self.kind.show(loop.kinds)
        for action, control in self.buttons.items():
            edit = loop.actions[action]
            with control.hold_sync():
                control.disabled = isinstance(edit, str)
                control.tooltip = (
                    edit if isinstance(edit, str) else _ACTIONS[action][1].format(loop.name)
                )


class _FactorRow:
    factor: Factor

    def __init__(self, apply: Apply) -> None:
        def set_value(value: int) -> None:
            place = self.factor.place
            apply(lambda plan: place.set(plan.schedule, value), place)

        def set_tail(tail: Any) -> None:
            apply(lambda plan: self.factor.place.set(plan.schedule, tail=tail))

        self.name = controls.make(w.HTML, "ll-name")
        self.set_value = set_value
        self.slider: Any = None
        self.tail = controls.menu("Tail", set_tail, kind="ll-tail ll-unlabelled")
        self.tail.tooltip = "What happens where the factor does not divide the loop"
        self.remove = controls.button("✕", "Remove", lambda: apply(self.factor.remove), "ll-icon")
        self.widget = controls.row(kind="ll-factor")

    def show(self, factor: Factor) -> None:
        old = getattr(self, "factor", None)
        values = factor.values
        if old is not None and old.place == factor.place:
            # The scale must not change under a handle that is being dragged.
            own = tuple(self.slider.options)
            values = own if set(values) <= set(own) else values
        self.factor = factor
        self.name.value = f"{escape(factor.place.name)} <code><b>{escape(factor.loop)}</b></code>"
        if self.slider is None or tuple(self.slider.options) != values:
            # Given other options, a slider on the page keeps its old range and sends a wrong value.
            stale = self.slider
            slider = controls.make(
                w.SelectionSlider, "ll-grow", "ll-unlabelled", options=values, value=factor.value
            )
            self.slider = controls.on_change(slider, self.set_value)
            self.widget.children = [self.name, self.slider, self.tail, self.remove]
            if stale is not None:
                stale.close()
        with controls.quietly():
            self.slider.description, self.slider.value = factor.label, factor.value
        tails = [(tail.name.replace("Auto", "auto tail"), tail) for tail in factor.tails]
        controls.offer(self.tail, tails, factor.tail)
        controls.show(self.tail, tails)
        self.remove.tooltip = f"Remove {factor.label}"


class _OtherRow:
    edit: Edit

    def __init__(self, apply: Apply) -> None:
        self.text = controls.make(w.HTML, "ll-grow")
        self.remove = controls.button("✕", "Remove", lambda: apply(self.edit), "ll-icon")
        self.widget = controls.row(self.text, self.remove, kind="ll-other")

    def show(self, item: tuple[str, Edit]) -> None:
        text, self.edit = item
        self.text.value = f"<code>{escape(text)}</code>"
        self.remove.tooltip = f"Remove {text}"


class _Rows:
    """As many rows as have ever been needed at once. Those not needed now are hidden."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make, self.widget = make, controls.box(kind="ll-rows")
        self.rows: list[Any] = []

    def show(self, items: Sequence[Any]) -> None:
        self.rows += [self.make() for _ in items[len(self.rows) :]]
        for row, item in zip(self.rows, items, strict=False):
            row.show(item)
        for place, row in enumerate(self.rows):
            controls.show(row.widget, place < len(items))
        self.widget.children = [row.widget for row in self.rows]
        controls.show(self.widget, items)


class StagePanel:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.stage = controls.menu("Stage", session.select, kind="ll-stage ll-grow")
        reset = controls.button("Reset", "Remove every directive of this Func", self._reset)
        self.compute = _MenuControl("compute at", self._apply, "ll-grow ll-compute")
        self.store = _MenuControl("store at", self._apply, "ll-grow ll-store")
        self.levels = controls.row(self.compute.widget, self.store.widget)
        self.loops_title = controls.heading("Loops, outermost first")
        self.inlined = controls.make(w.HTML, "ll-prose")
        self.inlined.value = (
            '<p class="ll-hint">This Func is inlined: its formula is worked out wherever it is '
            "used, so it has no loops. Compute it somewhere to give it some.</p>"
        )
        self.loops = _Rows(lambda: _LoopRow(self._apply))
        self.factors = _Rows(lambda: _FactorRow(self._apply))
        self.others = _Rows(lambda: _OtherRow(self._apply))
        self.factors_title = controls.heading("Factors and directives")
        self.templates: dict[str, str] = {}
        self.more = controls.menu("Add a directive", self._fill, kind="ll-more ll-unlabelled")
        self.call = controls.make(
            w.Text, "ll-grow", "ll-unlabelled", "ll-typed", description="Call"
        )
        self.call.on_msg(lambda _, message, buffers: self._add())  # sent on Enter
        self.add = controls.button("Add", "Add this directive to the stage", self._add)
        self.widget = controls.box(
            controls.row(self.stage, *(make(session) for make in EXTRAS), reset),
            self.levels,
            self.loops_title,
            self.inlined,
            self.loops.widget,
            self.factors_title,
            self.factors.widget,
            self.others.widget,
            controls.row(self.more, self.call, self.add),
            kind="ll-controls",
        )
        self._show()
        session.listen(lambda news: self._show() if news & (News.PLAN | News.STAGE) else None)

    def _apply(self, edit: Edit | str, gesture: Hashable = None) -> bool:
        """A refused edit puts the controls back."""
        with self.session.lock:
            done = callable(edit) and self.session.edit(edit, gesture=gesture)
            if not done:
                self._show()
            return done

    def _reset(self) -> None:
        self._apply(mending(bound(edits.with_funcs, [self.session.stage.func], Schedule())))

    def _fill(self, name: str) -> None:
        self.call.value = self.templates.get(name, "")
        self.call.tooltip = "\n".join(_tooling.usages(name)) if name else ""
        controls.show(self.call, name)
        controls.show(self.add, name)

    def _add(self) -> None:
        if self.call.value.strip() and self._apply(adding(self.session.stage, self.call.value)):
            self.more.index = 0

    def _show(self) -> None:
        plan, stage = self.session.plan, self.session.stage
        choices, algorithm = choices_of(plan), plan.resolved.algorithm
        moved = self.stage.value != stage
        controls.offer(self.stage, [(str(each), each) for each in self.session.stages], stage)
        own, others = factors(plan, stage), other_directives(plan, stage)
        self.factors.show(own)
        self.others.show(others)
        controls.show(self.factors_title, own or others)
        self.compute.show(compute_menu(plan, choices, stage.func))
        self.store.show(store_menu(plan, choices, stage.func))
        controls.show(self.levels, stage.func not in algorithm.outputs)
        controls.show(self.store.widget, self.store.menu.choices)
        loops = loop_knobs(plan, choices, stage)
        self.loops.show(loops)
        controls.show(self.loops_title, loops)
        controls.show(self.inlined, not loops and stage.func not in plan.lowered.realizations)
        self.templates = templates(plan, choices, stage)
        names = [("add a directive…", ""), *((name, name) for name in self.templates)]
        controls.offer(self.more, names, "" if moved else self.more.value)
        if not self.more.value:
            self._fill("")
