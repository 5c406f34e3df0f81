"""With no GPU to time them on: memory transactions and occupancy by trial."""

from collections.abc import Sequence
from html import escape
from typing import Any

from looplab.trials.trial import Trial
from looplab.views import charts, units
from looplab.views.view import View, empty, table

_MOST_ROWS = 30


def summary(trial: Trial) -> str:
    details = trial.details
    return f"{units.amount(details['traffic'])} transactions, {details['occupancy']:.0%} occupancy"


def gpu_timeline(trials: Sequence[Trial], current: Trial | None = None) -> View:
    shown = [trial for trial in trials if trial.details.get("traffic")]
    if not shown:
        return empty(
            "Each schedule with GPU loops is emulated and compiled, and gets a point here."
        )
    traffic = [trial.details["traffic"] for trial in shown]
    shares = [trial.details["occupancy"] for trial in shown]
    data = [
        _series("transactions", shown, traffic, charts.ACCENT, "circle"),
        _series("occupancy", shown, shares, charts.GOOD, "diamond") | {"yaxis": "y2"},
    ]
    first, last = shown[0].number, max(shown[-1].number, shown[0].number + 9)
    x = charts.axis(range=[first - 0.5, last + 0.5], showgrid=False, tickformat="d")
    y = charts.log_axis(traffic, units.amount, "global transactions") | {"color": charts.ACCENT}
    right = charts.axis("occupancy", overlaying="y", side="right", range=[0, 1.08], showgrid=False)
    right |= {"tickformat": ".0%", "color": charts.GOOD, "tickvals": [0, 0.25, 0.5, 0.75, 1]}
    bands = [_band(trial.number) for trial in shown if trial == current]
    rows = [
        (escape(t.label), units.amount(t.details["traffic"]), f"{t.details['occupancy']:.0%}")
        for t in shown[-_MOST_ROWS:]
    ]
    return View(
        figure=charts.figure(data, x, y, height=190, yaxis2=right, shapes=bands),
        still=table(("Trial", "Global transactions", "Occupancy"), rows),
    )


def _series(name: str, trials: list[Trial], values: list[float], color: str, symbol: str) -> Any:
    def about(trial: Trial) -> str:
        options = trial.context.target.split()[1:]
        return charts.label("\n".join([f"{trial.label}: {summary(trial)}", *options]))

    return {
        "name": name,
        "x": [trial.number for trial in trials],
        "y": values,
        "mode": "lines+markers",
        "line": {"color": color, "width": 1},
        "marker": {"color": color, "size": 8, "symbol": symbol},
        "customdata": [trial.number for trial in trials],
        "hovertext": list(map(about, trials)),
        "hoverinfo": "text",
    }


def _band(number: int) -> dict[str, Any]:
    """Marks the schedule on show."""
    place = {"x0": number - 0.3, "x1": number + 0.3, "yref": "paper", "y0": 0, "y1": 1}
    return {
        "fillcolor": charts.FAINT,
        "opacity": 0.18,
        "line": {"width": 0},
        "layer": "below",
    } | place
