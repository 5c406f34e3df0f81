"""What every plotly figure shares: colours from the notebook's theme, axes and margins."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from looplab.views.view import Figure

# The chart widget looks these up, since plotly cannot.
TEXT = "var(--jp-ui-font-color2, #777)"
INK = "var(--jp-ui-font-color1, #222)"
PAPER = "var(--jp-layout-color1, #fff)"
GRID = "rgba(128, 128, 128, 0.2)"
ACCENT, GOOD, BAD, STAR, FAINT = "#3d8bdb", "#2fa877", "#dd5a6c", "#e0a316", "#8a94a0"

_LEAST_PLOT = 400, 170  # in pixels, within the axes
_SIDES = {
    "middle left": (-1, 0),
    "middle right": (1, 0),
    "bottom center": (0, -1),
    "top center": (0, 1),
}


def plotly_script() -> bytes:
    return files("plotly").joinpath("package_data/plotly.min.js").read_bytes()


def figure(data: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **more: Any) -> Figure:
    layout = {
        "height": 220,
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"color": TEXT, "size": 11, "family": "var(--jp-ui-font-family, sans-serif)"},
        "hoverlabel": {"bgcolor": PAPER, "bordercolor": FAINT, "font": {"color": INK, "size": 12}},
        "hovermode": "closest",
        "showlegend": False,
        "xaxis": x,
        "yaxis": y,
    }
    return {"data": data, "layout": layout | more}


def line(name: str, x: Sequence[float], y: Sequence[float], **style: Any) -> dict[str, Any]:
    """A trace that ignores the pointer. `style` is plotly's for a line: color, width and so on."""
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": style, "hoverinfo": "skip"}


def markers(name: str, x: Sequence[Any], y: Sequence[float], **style: Any) -> dict[str, Any]:
    """As `line`, with a marker at each point."""
    return {"name": name, "x": x, "y": y, "mode": "markers", "marker": style, "hoverinfo": "skip"}


def hover(texts: Iterable[str]) -> dict[str, Any]:
    """To merge into a trace, so that it shows a text for the point under the pointer."""
    return {"hovertext": [*map(label, texts)], "hoverinfo": "text"}


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    plain = {"gridcolor": GRID, "zeroline": False, "automargin": True, "fixedrange": True}
    plain |= {"ticks": "", "ticklabelstandoff": 4}
    return plain | {"title": {"text": label(title), "standoff": 6, "font": {"size": 11}}} | more


def log_axis(values: Sequence[float], show: Callable[[float], str], title: str = "") -> Any:
    """An axis over positive values, with round ticks that carry their unit."""
    low, high = math.log10(min(values)), math.log10(max(values))
    margin = max(0.1 * (high - low), 0.2 - (high - low) / 2)
    low, high = low - margin, high + margin
    steps = (1, 1.5, 2, 3, 5, 7) if high - low < 1 else (1, 2, 5) if high - low < 2.5 else (1,)
    powers = range(math.floor(low), math.ceil(high) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    return axis(title, type="log", range=[low, high], tickvals=ticks, ticktext=[*map(show, ticks)])


def label(text: str) -> str:
    """plotly reads its own subset of HTML in every label."""
    return escape(text, quote=False).replace("\n", "<br>")


def label_sides(
    spots: Mapping[str, tuple[float, float]], x: dict[str, Any], y: dict[str, Any]
) -> dict[str, str]:
    """On log axes, a side of each point where its name is clear of the others and of the edges.

    Earlier names choose first, and one with no room is left out.
    """

    def pixels(value: float, scale: dict[str, Any], length: int) -> float:
        low, high = scale["range"]
        return float((math.log10(value) - low) / (high - low) * length)

    width, height = _LEAST_PLOT
    centres = {n: (pixels(a, x, width), pixels(b, y, height)) for n, (a, b) in spots.items()}
    taken = [(a, b, 5.0, 5.0) for a, b in centres.values()]  # centres and half sizes
    sides = {}
    for name, (a, b) in centres.items():
        half = 3.4 * len(name)
        for side, (right, up) in _SIDES.items():
            u, v = a + right * (half + 11), b + up * 18
            inside = half <= u <= width - half and 7 <= v <= height - 7
            if inside and all(
                abs(u - p) >= half + w or abs(v - q) >= 7 + h for p, q, w, h in taken
            ):
                sides[name] = side
                taken.append((u, v, half, 7.0))
                break
    return sides
