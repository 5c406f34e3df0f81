"""The widgets that panels are made of: live HTML, charts, an editor, and boxes for them."""

import gzip
import json
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import anywidget
import ipywidgets as w
import traitlets

from looplab.views.charts import plotly_script
from looplab.views.view import Figure, asset, stylesheet

_layouts: list[Any] = []


class ControlEvent(NamedTuple):
    """What the user did with a control."""

    action: str
    value: str = ""  # which control of that action it is
    text: str = ""  # what was typed, picked or slid to
    gesture: str | None = None  # the same throughout one drag, or one visit by keyboard


Handler = Callable[[ControlEvent], object]


def source(*names: str) -> str:
    folder = files(__package__).joinpath("static")
    return "\n".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names)


@cache
def _plotly() -> bytes:
    return gzip.compress(plotly_script(), 1)


def blank_layout() -> Any:
    """All widgets share one Layout, which halves the number to send. It is never changed."""
    if not _layouts or _layouts[0].comm is None:
        _layouts[:] = [w.Layout()]
    return _layouts[0]


def box(*children: Any, css: str = "") -> Any:
    return w.VBox(children, _dom_classes=css.split(), layout=blank_layout())


def close_all(widget: Any) -> None:
    """Close a widget with all that it holds, since ipywidgets keeps each alive until then."""
    pending = [widget]
    while pending:
        current = pending.pop()
        pending += getattr(current, "children", ())
        if getattr(current, "layout", None) not in (None, *_layouts):
            pending.append(current.layout)
        current.close()


class Surface(anywidget.AnyWidget):
    #: The token of the last message handled. Until it is, the control keeps the user's value.
    ack = traitlets.Unicode().tag(sync=True)

    def __init__(self, css: str, handler: Handler | None = None) -> None:
        super().__init__(_dom_classes=[css], layout=blank_layout())
        self._handler, self._token = handler, ""
        self.on_msg(lambda _, message, buffers: self.receive(message))

    def receive(self, message: dict[str, Any]) -> None:
        token = self._token = message.pop("token", self.ack)
        try:
            if self._handler is not None:
                self._handler(ControlEvent(**message))
        finally:
            self.ack = token


class Styles(Surface):
    """Carries the style sheets, so that the other widgets need not."""

    _esm = "export default { render() {} }"
    _css = stylesheet() + source("explorer.css", "controls.css")


class Pane(Surface):
    _esm = asset("graph.js") + source("input.js", "morph.js", "pane.js")
    html = traitlets.Unicode().tag(sync=True)
    old = traitlets.Unicode().tag(sync=True)

    def download(self, name: str, text: str) -> None:
        """Have the browser save a file. If the widget is shown twice, only the one used does."""
        self.send({"token": self._token, "name": name, "text": text})


class Chart(Surface):
    _esm = asset("theme.js") + source("input.js", "chart.js")
    figure = traitlets.Unicode().tag(sync=True)

    def __init__(self, handler: Handler) -> None:
        def respond(event: ControlEvent) -> None:
            if event.action == "plotly":
                self.send({}, [_plotly()])
            else:
                handler(event)

        super().__init__("ll-chart", respond)

    def draw(self, figure: Figure | None) -> None:
        # As text, which is several times quicker to compare and to send than nested lists.
        self.figure = json.dumps(figure, allow_nan=False) if figure else ""


class Editor(Surface):
    _esm = source("input.js", "editor.js")
    text = traitlets.Unicode().tag(sync=True)
