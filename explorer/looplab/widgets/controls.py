"""ipywidgets' controls, made so that code can set one without it looking like the user's doing."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any

import ipywidgets as w

_thread = threading.local()
_blanks: dict[Any, Any] = {}


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Within this, setting a control does not call its action."""
    before, _thread.quiet = getattr(_thread, "quiet", False), True
    try:
        yield
    finally:
        _thread.quiet = before


def on_change(control: Any, action: Callable[[Any], object]) -> Any:
    def changed(change: Any) -> None:
        if not getattr(_thread, "quiet", False):
            action(change["new"])

    control.observe(changed, "value")
    return control


def blank(kind: Any) -> Any:
    """The one Layout or Style of a kind. CSS does the styling, so none is ever changed."""
    if kind not in _blanks or _blanks[kind].comm is None:
        _blanks[kind] = kind()
    return _blanks[kind]


def make(kind: Any, *classes: str, **traits: Any) -> Any:
    """A widget without a Layout and a Style of its own, which would treble the number to send."""
    if hasattr(kind, "style"):
        traits["style"] = blank(kind.style.klass)
    return kind(_dom_classes=classes, layout=blank(w.Layout), **traits)


def box(*children: Any, kind: str = "") -> Any:
    return make(w.VBox, *kind.split(), children=children)


def row(*children: Any, kind: str = "") -> Any:
    return make(w.HBox, "ll-row", *kind.split(), children=children)


def heading(text: str) -> Any:
    return make(w.HTML, "ll-heading", value=f'<span class="ll-title">{escape(text)}</span>')


def button(label: str, tip: str, action: Callable[[], object], kind: str = "") -> Any:
    control = make(w.Button, *kind.split(), description=label, tooltip=tip)
    control.on_click(lambda _: action())
    return control


def menu(
    label: str, action: Callable[[Any], object], options: Sequence[Any] = (), kind: str = ""
) -> Any:
    return on_change(make(w.Dropdown, *kind.split(), description=label, options=options), action)


def choice(options: Sequence[Any], action: Callable[[Any], object], kind: str = "ll-choice") -> Any:
    return on_change(make(w.ToggleButtons, kind, options=options), action)


def field(label: str, action: Callable[[str], object], kind: str = "", **traits: Any) -> Any:
    """A line of text, which acts on Enter and on leaving it."""
    control = make(w.Text, *kind.split(), description=label, continuous_update=False, **traits)
    return on_change(control, action)


def offer(control: Any, options: Sequence[tuple[str, Any]], value: Any) -> None:
    """Give a menu its choices and its value, in one message, and only if they changed."""
    options = tuple(options)
    with quietly(), control.hold_sync():
        if tuple(control.options) != options:
            control.options = options
        values = [each for _, each in options]
        control.index = values.index(value) if value in values else 0 if values else None


def show(widget: Any, visible: object) -> None:
    (widget.remove_class if visible else widget.add_class)("ll-hidden")


def close_all(widget: Any) -> None:
    """Close a widget with all that it holds, since ipywidgets keeps each alive until then."""
    pending = [widget]
    while pending:
        current = pending.pop()
        pending += getattr(current, "children", ())
        pending += (getattr(current, part, None) for part in ("layout", "style") if current)
        if current is not None and current not in _blanks.values():
            current.close()
