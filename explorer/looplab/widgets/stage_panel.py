"""The controls of the selected stage."""

import json
from collections.abc import Mapping
from dataclasses import replace
from html import escape

from loopc import HalideError, TailStrategy, _tooling
from loopc._tooling import Controls, algorithm_of
from loopc._tooling.types import Edit, Factor, LoopControls, Menu
from looplab import automatic
from looplab.session import Changed, Session
from looplab.views import controls
from looplab.views.definition import definition
from looplab.views.view import View, hint, scrolling
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

_ACTIONS = {
    "split": ("split", "Split {} into an outer and an inner loop"),
    "tile": ("tile", "Split {} and the loop inside it, and visit them block by block"),
    "fuse": ("fuse", "Make one loop of {} and the loop inside it"),
    "skew": (
        "skew",
        "Add another loop's counter to {}. The outermost then counts wavefronts, and any other "
        "can be tiled with it",
    ),
    "out": ("↑", "Move {} outwards"),
    "in": ("↓", "Move {} inwards"),
}
_INLINED = (
    "This Func is inlined: its formula is worked out wherever it is used, so it has no loops. "
    "Compute it somewhere to give it some."
)
_GONE = "The schedule changed just before that control was used, so nothing was done."
_MOST_NAMES = 3
_NOTABLE_REPEAT = 0.02  # of a loop's iterations


class StagePanel(Panel):
    """A control's value names its stage and loop, so that a late event cannot act on another."""

    follows = Changed.PLAN | Changed.STAGE

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.edits: dict[tuple[str, str], Edit | str] = {}  # by a control's value and its text
        self.factors: dict[str, Factor] = {}
        self.templates: dict[str, tuple[str, list[str]]] = {}
        self._scales: Mapping[str, tuple[int, ...]] = {}  # of the slider that is being moved
        self._stage = session.stage

    def view(self) -> View:
        plan, stage = self.session.plan, self.session.stage
        if stage != self._stage:
            self._stage, self.chosen = stage, {}
        self.edits, self.factors, offered = {}, {}, Controls(plan)
        nodes = _tooling.stage_graph(plan)
        parts = [self._top(offered), definition(nodes, stage), self._others()]
        if stage.func not in algorithm_of(plan).outputs:
            levels = zip(("compute at", "store at"), offered.levels(stage.func), strict=True)
            parts.append(controls.row(*(self._menu(*m, "ll-grow") for m in levels), key="levels"))
        if loops := offered.loops(stage):
            parts += [controls.heading("Loops, outermost first"), *map(self._loop, loops)]
        elif nodes[stage.func].level == "inline":
            parts.append(hint(_INLINED))
        rows = [*map(self._factor, offered.factors(stage))]
        rows += [self._other(*item) for item in offered.other_directives(stage)]
        if rows:
            parts += [controls.heading("Factors and directives"), *rows]
        return View(scrolling("".join([*parts, self._adder(offered)])))

    def on_edit(self, event: ControlEvent) -> None:
        edit = self.edits.get((event.value, event.text), _GONE)
        if isinstance(edit, str):
            self.session.show_notice(edit)
        else:
            self.session.edit(edit)

    def on_slide(self, event: ControlEvent) -> None:
        if factor := self.factors.get(event.value):
            self._scales = {event.value: factor.values}  # it must not change under the handle
        try:
            self._set_factor(event, event.gesture)
        finally:
            self._scales = {}

    def on_factor(self, event: ControlEvent) -> None:
        self._set_factor(event, None)

    def on_pin(self, event: ControlEvent) -> None:
        automatic.set_pin(self.session, event.value, event.value not in self.session.pins)

    def on_template(self, event: ControlEvent) -> None:
        self.chosen = {"directive": event.text, "call": self.templates.get(event.text, ("",))[0]}
        self.refresh()

    def on_add(self, event: ControlEvent) -> None:
        call = self.chosen.get("call", "").strip()
        session = self.session
        if call and session.edit(Controls.adding(session.stage, call, session.others)):
            self.chosen = {}
            self.refresh()

    def _set_factor(self, event: ControlEvent, gesture: str | None) -> None:
        if (factor := self.factors.get(event.value)) is None:
            return self.session.show_notice(_GONE)
        text = event.text.strip()
        if not (text.isdecimal() and len(text) < 19):
            raise HalideError(f"The factor of {factor.label} must be a whole number, not {text!r}.")
        self.session.edit(lambda plan: factor.key.set(plan.schedule, int(text)), gesture=gesture)

    def _key(self, *names: object) -> str:
        return json.dumps([str(self.session.stage), *map(str, names)])

    def _button(self, label: str, tip: str, edit: Edit | str, key: str, css: str = "") -> str:
        self.edits[key, ""] = edit
        why_not, repeats = edit if isinstance(edit, str) else "", label in "↑↓"
        return controls.button(
            label, "edit", key, title=tip, css=css, why_not=why_not, repeats=repeats
        )

    def _menu(self, label: str, menu: Menu, css: str, key: str = "", tip: str = "") -> str:
        if not menu.choices:
            return ""
        key = key or self._key(label)
        self.edits |= {(key, text): edit for text, edit in menu.choices.items()}
        options = list(menu.choices)
        return controls.menu(label, "edit", key, options, menu.chosen, css=css, title=tip)

    def _top(self, offered: Controls) -> str:
        session, stage = self.session, self.session.stage
        stages = map(str, session.stages)
        parts = [controls.menu("Stage", "stage", "", stages, str(stage), css="ll-stage ll-grow")]
        if to_gpu := offered.to_gpu(stage):
            tip = "Tile this stage into blocks of threads, or give it its block's threads"
            parts.append(self._button("To GPU", tip, to_gpu, self._key("gpu")))
        pinned = stage.func in session.pins
        pin = controls.button(
            "Pinned" if pinned else "Pin",
            "pin",
            stage.func,
            title="Auto and Tune leave a pinned Func as it is, and any that it is computed in",
            why_not=automatic.why_no_pinning(session),
            pressed=pinned,
        )
        clear = offered.reset(stage.func)
        reset = self._button("Reset", "Remove every directive of this Func", clear, self._key())
        return controls.row(*parts, pin, reset, key="stage")

    def _others(self) -> str:
        stage, names = self.session.stage, [str(other) for other in self.session.others]
        if not names:
            return ""
        listed = ", ".join(names[:_MOST_NAMES])
        listed += f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        alone = controls.button("✕", "select", stage, title=f"Select {stage} alone", css="ll-icon")
        said = hint(f"Selected with it: {listed}. A directive that you add goes to them all.")
        return controls.row(said, alone, key="others")

    def _loop(self, loop: LoopControls) -> str:
        count = (
            "" if loop.extent is None else f" <small>×{'≤' * loop.varies}{loop.extent:,}</small>"
        )
        about = escape(f"{loop.name}{', a reduction loop' * loop.reduction}")
        name = f'<span class="ll-name" title="{about}">{_code(loop.name)}{count}</span>'
        buttons = [
            self._button(
                label,
                tip.format(loop.name),
                loop.actions[action],
                self._key(action, loop.name),
                "ll-icon" if len(label) == 1 else "ll-small",
            )
            for action, (label, tip) in _ACTIONS.items()
        ]
        kinds = self._menu(f"Kind of {loop.name}", loop.kinds, "ll-kind ll-unlabelled")
        return controls.row(name, kinds, *buttons, css="ll-loop", key=self._key("loop", loop.name))

    def _factor(self, factor: Factor) -> str:
        key = self._key(factor.key, factor.loop)
        values = self._scales.get(key, ())
        self.factors[key] = factor = (
            replace(factor, values=values) if factor.value in values else factor
        )

        def tail_edit(tail: TailStrategy) -> Edit:
            return lambda plan: factor.key.set(plan.schedule, tail=tail)

        tails = Menu({_tail_name(t): tail_edit(t) for t in factor.tails}, _tail_name(factor.tail))
        tip = "What happens where the factor does not divide the loop"
        html = controls.row(
            f'<span class="ll-name">{escape(factor.key.name)} {_code(factor.loop)}</span>',
            controls.slider(factor.label, "slide", key, factor.values, factor.value),
            controls.field(
                f"Factor of {factor.label}",
                "factor",
                key,
                str(factor.value),
                css="ll-unlabelled ll-readout",
            ),
            self._menu(f"Tail of {factor.label}", tails, "ll-tail ll-unlabelled", key, tip),
            self._button("✕", f"Remove {factor.label}", factor.remove, key, "ll-icon"),
            css="ll-factor",
            key=key,
        )
        if factor.repeated > _NOTABLE_REPEAT * factor.extent:
            html += hint(
                f"{factor.value:,} does not divide {factor.extent:,}, so the last piece is shifted "
                f"inwards and repeats {factor.repeated:,}."
            )
        return html

    def _other(self, text: str, remove: Edit) -> str:
        key = self._key("remove", text)
        cross = self._button("✕", f"Remove {text}", remove, key, "ll-icon")
        words = f'<code class="ll-grow">{escape(text)}</code>'
        return controls.row(words, cross, css="ll-other", key=key)

    def _adder(self, offered: Controls) -> str:
        self.templates = offered.templates(self.session.stage)
        names = {"": "add a directive…"} | {name: name for name in self.templates}
        name = self.pick("directive", names)
        parts = [
            controls.menu(
                "Add a directive", "template", "", names, name, css="ll-more ll-unlabelled"
            )
        ]
        if name:
            tip, css = "\n".join(self.templates[name][1]), "ll-grow ll-unlabelled ll-typed"
            call = self.chosen["call"]
            parts.append(
                controls.field("Call", "set", "call", call, title=tip, css=css, enter="add")
            )
            label = f"Add to {count + 1}" if (count := len(self.session.others)) else "Add"
            parts.append(controls.button(label, "add", title="Add it to each selected stage"))
        return controls.row(*parts, css="ll-adder", key="adder")


def _code(loop: str) -> str:
    return f"<code><b>{escape(loop)}</b></code>"


def _tail_name(tail: TailStrategy) -> str:
    return tail.name.replace("Auto", "auto tail")
