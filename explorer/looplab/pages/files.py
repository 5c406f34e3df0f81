"""A whole HTML or SVG document around some views."""

import json
import os
import re
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from pathlib import Path

from loopc import HalideError, _tooling
from looplab.views.charts import plotly_script
from looplab.views.view import Figure, View, asset, stylesheet

#: Whatever a page holds, it can fetch nothing.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _own(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def chart(figures: Mapping[str, Figure | None]) -> str:
    """Of several, a menu chooses one by its name."""
    drawn = {name: figure for name, figure in figures.items() if figure}
    texts = {name: escape(json.dumps(figure, allow_nan=False)) for name, figure in drawn.items()}
    options = "".join(f'<option data-figure="{t}">{escape(n)}</option>' for n, t in texts.items())
    menu = f'<select aria-label="Chart"{" hidden" * (len(drawn) < 2)}>{options}</select>'
    return f'<figure class="ll-live-chart">{menu}<div></div></figure>' if drawn else ""


def view_html(view: View) -> str:
    if view.figure is None:
        return view.fallback + view.html
    return f"{chart({'': view.figure})}<noscript>{view.fallback}</noscript>{view.html}"


def page(title: str, body: str) -> str:
    """plotly is 5 MB, so only a page with a chart holds it."""
    scripts = [plotly_script().decode()] * ('<figure class="ll-live-chart">' in body)
    scripts.append(asset("theme.js") + asset("graph.js") + _own("page.js"))
    # Inside a script, these would end it or begin a comment.
    texts = (re.sub("<(?=/script|!--)", r"\\x3c", script, flags=re.I) for script in scripts)
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{stylesheet()}{_own('page.css')}</style></head>"
        f'<body class="looplab ll-static">{body}'
        f"{''.join(f'<script>{text}</script>' for text in texts)}</body></html>\n"
    )


def svg(drawing: str) -> str:
    """Its style is plain enough for programs other than browsers."""
    start, _, rest = drawing.partition(">")
    style = f"<style>{_own('drawing.css')}</style>"
    return _NOT_IN_XML.sub("\ufffd", f'{start} xmlns="http://www.w3.org/2000/svg">{style}{rest}\n')


def figure_file(title: str, view: View, suffix: str) -> str:
    if suffix in (".html", ".htm"):
        return page(title, f"<h1>{escape(title)}</h1>{view_html(view)}")
    if suffix == ".svg" and view.drawing:
        return svg(view.drawing)
    if suffix == ".svg":
        way = " On that page, a button on the chart saves it as SVG." * bool(view.figure)
        raise HalideError(f"{title} is not a drawing, so save it as .html.{way}")
    raise HalideError(f"A view is saved as .html, or a drawing as .svg, and not as {suffix!r}.")


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise HalideError(f'Give the path of a file, such as "blur.html", and not {path!r}.')
    return Path(os.path.expanduser(path))


def page_path(path: object) -> Path:
    """Only an HTML file's, so that a slip cannot overwrite a notebook or a schedule."""
    if (file := checked_path(path)).suffix.lower() not in (".html", ".htm"):
        raise HalideError(f"A report is a page of HTML, so its name ends in .html, unlike {file}.")
    return file


def save_view(path: object, title: str, view: View) -> None:
    file = checked_path(path)
    _tooling.write_file(file, figure_file(title, view, file.suffix.lower()), "view")
