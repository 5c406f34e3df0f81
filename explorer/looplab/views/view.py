"""A View, and the pieces of HTML that views are put together from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.resources import files
from itertools import chain, repeat
from typing import Any

from loopc._tooling.types import Algorithm

Figure = dict[str, Any]  # plotly's JSON: "data" and "layout"

_PALETTE = (
    *("#3d8bdb", "#e8833a", "#2fa877", "#b466d1", "#1fa5b5"),
    *("#d463a8", "#b39b1e", "#7d7fe6", "#7ea63a", "#dd5a6c"),
)


@dataclass(frozen=True)
class View:
    """`figure` goes above `html`. Where no script runs, as on GitHub, `fallback` stands for it.

    If the view is out of date, `old` says what it is waiting for, such as "Profiling…". If it is
    a drawing, `drawing` is that as one SVG element, for saving.
    """

    html: str = ""
    figure: Figure | None = None
    fallback: str = ""
    old: str = ""
    drawing: str = ""

    def _repr_html_(self) -> str:
        return static(self.fallback + self.html)


@cache
def asset(name: str) -> str:
    """A style sheet or a script that both widgets and saved pages use."""
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def stylesheet() -> str:
    return asset("views.css") + asset("graph.css") + asset("why.css")


def static(html: str) -> str:
    return f'<style>{stylesheet()}</style><div class="looplab ll-static">{html}</div>'


def colors(names: Iterable[str]) -> dict[str, str]:
    """A colour for each Func, the same in every view and legible in both themes."""
    return {name: _PALETTE[i % len(_PALETTE)] for i, name in enumerate(names)}


def stage_colors(algorithm: Algorithm) -> dict[str, str]:
    tints = colors(algorithm.functions)
    return {str(s): tints[name] for name, f in algorithm.functions.items() for s in f.stages}


def hint(text: str) -> str:
    return f'<p class="ll-hint">{escape(text)}</p>'


def warning(text: str) -> str:
    return f'<p class="ll-hint ll-outdated">{escape(text)}</p>'


def not_halides(backend: str, what: str) -> str:
    """For a view of loopc's code, while the times on show are Halide's."""
    text = f"This is {what}. The trials time Halide's, which differs."
    return warning(text) if backend == "halide" else ""


def empty(text: str) -> View:
    """For a view that has nothing to show yet."""
    return View(f'<p class="ll-empty">{escape(text)}</p>')


def chip(name: str, color: str) -> str:
    return f'<span class="ll-chip"><i style="background:{color}"></i>{escape(name)}</span>'


def stage_link(name: str, color: str, *, selected: bool = False) -> str:
    """A chip for the first cell of a table. A click anywhere in its row selects the stage."""
    state = (
        f'aria-pressed="{str(selected).lower()}" data-action="select" data-value="{escape(name)}"'
    )
    return f'<button class="ll-button ll-link ll-whole-row" {state}>{chip(name, color)}</button>'


def meter(share: float, color: str) -> str:
    return f'<span class="ll-meter"><i style="width:{share:.0%};background:{color}"></i></span>'


def table(
    head: Sequence[str], rows: Iterable[Sequence[str]], css: str = "", keys: Iterable[int] = ()
) -> str:
    """The cells are HTML already. With `keys`, a row keeps its controls when rows move."""
    starts = chain((f'<tr data-key="{key}">' for key in keys), repeat("<tr>"))
    body = "".join(f"{next(starts)}{''.join(f'<td>{c}</td>' for c in row)}</tr>" for row in rows)
    top = "".join(f"<th>{cell}</th>" for cell in head)
    return (
        f'<table class="ll-table {css}"><thead><tr>{top}</tr></thead><tbody>{body}</tbody></table>'
    )


def scrolling(html: str) -> str:
    return f'<div class="ll-scroll" tabindex="0">{html}</div>'
