"""Charts with a point for each trial: run times, predictions, and an emulated GPU's figures."""

import statistics
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from looplab import units
from looplab.trials.best import leaders
from looplab.trials.trial import Trial, median
from looplab.views import charts
from looplab.views.view import View, empty, hint, table

_MOST_BARS = 150  # error bars hide each other beyond this, and are slow to draw
_MOST_ROWS = 30


def timeline(trials: Sequence[Trial], current: Trial | None = None) -> View:
    """Run time by trial: each with its interval, the best so far, and those that failed."""
    timed = [trial for trial in trials if trial.timing]
    if not timed:
        return empty("Each schedule that you try is checked and timed, and gets a point here.")
    medians, best = [*map(median, timed)], list(leaders(trials))
    steps = [*_numbers(best), trials[-1].number + 0.4], [*map(median, best), median(best[-1])]
    data = [charts.line("best so far", *steps, shape="hv", color=charts.GOOD, width=1.5)]
    data.append(points(timed, _numbers(timed)))
    if starred := [trial for trial in timed if trial.starred]:
        stars = _numbers(starred), [*map(median, starred)]
        data.append(charts.markers("starred", *stars, symbol="star", size=13, color=charts.STAR))
    if current is not None and current.timing:
        data.append(ring(current.number, current))
    if failed := [t for t in trials if t.status in ("wrong", "crashed", "timeout")]:
        top = _numbers(failed), [max(medians)] * len(failed)
        crosses = charts.markers("failed", *top, symbol="x", size=8, color=charts.BAD)
        data.append(crosses | _clickable(failed, lambda trial: f"{trial.label} {trial.status}"))
    x, y = _trial_axis(trials, margin=0.01), charts.log_axis(medians, units.duration)
    rows = [
        (escape(trial.label), units.duration(median(trial)), units.spread(trial.timing))
        for trial in timed[-_MOST_ROWS:]
        if trial.timing
    ]
    static = table(("Trial", "Time", "Interval"), rows)
    return View(figure=charts.figure(data, x, y, height=190), fallback=static)


def predictions(trials: Sequence[Trial], current: Trial | None = None) -> View:
    """The time that the search expected of each trial before it ran, against the measured one."""
    timed = [trial for trial in trials if trial.timing and trial.details.get("predicted")]
    if not timed:
        return empty("Press Tune. Each schedule that the cost model picks gets a point here.")
    predicted = {trial: float(trial.details["predicted"]) for trial in timed}
    both = [*predicted.values(), *map(median, timed)]
    ends = [min(both), max(both)]
    data = [charts.line("as predicted", ends, ends, color=charts.GRID, width=2)]
    data.append(points(timed, [predicted[trial] for trial in timed]))
    data += [ring(predicted[trial], trial) for trial in timed if trial == current]
    x, y = (charts.log_axis(both, units.duration, title) for title in ("predicted", "measured"))
    error = statistics.median(abs(predicted[trial] / median(trial) - 1) for trial in timed)
    rows = [
        (f"#{trial.number}", units.duration(predicted[trial]), units.duration(median(trial)))
        for trial in timed[-_MOST_ROWS:]
    ]
    said = f"Half of these {len(timed)} predictions were within {error:.0%}."
    html = hint(f"{said} Click a point to see its schedule.")
    static = table(("Trial", "Predicted", "Measured"), rows)
    return View(html, charts.figure(data, x, y, height=280), static)


def gpu_timeline(trials: Sequence[Trial], current: Trial | None = None) -> View:
    """For a GPU that is emulated, and so gives no times: transactions and occupancy by trial."""
    shown = [trial for trial in trials if trial.details.get("traffic")]
    if not shown:
        return empty(
            "Each schedule with GPU loops is emulated and compiled, and gets a point here."
        )

    def about(trial: Trial) -> str:
        options = trial.context.target.split()[1:]
        return "\n".join([f"{trial.label}: {gpu_summary(trial)}", *options])

    def series(name: str, detail: str, color: str, symbol: str) -> dict[str, Any]:
        values = [trial.details.get(detail, 0) for trial in shown]
        trace = charts.markers(name, _numbers(shown), values, color=color, size=8, symbol=symbol)
        joined = {"mode": "lines+markers", "line": {"color": color, "width": 1}}
        return trace | joined | _clickable(shown, about)

    traffic = series("transactions", "traffic", charts.ACCENT, "circle")
    data = [traffic, series("occupancy", "occupancy", charts.GOOD, "diamond") | {"yaxis": "y2"}]
    y = charts.log_axis(traffic["y"], units.amount, "global transactions")
    y |= {"color": charts.ACCENT}
    right = charts.axis("occupancy", overlaying="y", side="right", range=[0, 1.08], showgrid=False)
    right |= {"tickformat": ".0%", "color": charts.GOOD, "tickvals": [0, 0.25, 0.5, 0.75, 1]}
    bands = [_band(trial.number) for trial in shown if trial == current]
    rows = [
        (escape(t.label), units.amount(t.details["traffic"]), _occupancy(t) or "?")
        for t in shown[-_MOST_ROWS:]
    ]
    if not any(map(_occupancy, shown)):  # WebGPU reports none
        data, right = [traffic], right | {"visible": False}
    figure = charts.figure(data, _trial_axis(shown), y, height=190, yaxis2=right, shapes=bands)
    return View(figure=figure, fallback=table(("Trial", "Global transactions", "Occupancy"), rows))


def gpu_summary(trial: Trial) -> str:
    text, occupancy = f"{units.amount(trial.details['traffic'])} transactions", _occupancy(trial)
    return f"{text}, {occupancy} occupancy" if occupancy else text


def _occupancy(trial: Trial) -> str:
    return f"{trial.details['occupancy']:.0%}" if "occupancy" in trial.details else ""


def points(timed: Sequence[Trial], x: Sequence[Any]) -> dict[str, Any]:
    """A trace with the time of each trial, and its interval."""

    def about(trial: Trial) -> str:
        assert trial.timing is not None
        return f"{trial.label}: {units.duration(median(trial))} {units.spread(trial.timing)}"

    few, timings = len(timed) <= _MOST_BARS, [trial.timing for trial in timed if trial.timing]
    y = [timing.median for timing in timings]
    trace = charts.markers("trials", x, y, size=8 if few else 4, color=charts.ACCENT)
    if few:
        trace["error_y"] = {
            "array": [timing.high - timing.median for timing in timings],
            "arrayminus": [timing.median - timing.low for timing in timings],
            "color": charts.ACCENT,
            "thickness": 1.2,
            "width": 3,
        }
    return trace | _clickable(timed, about)


def ring(x: Any, trial: Trial) -> dict[str, Any]:
    """Marks the trial on show, in a chart of times."""
    style = {"symbol": "circle-open", "size": 16, "color": charts.INK, "line": {"width": 1.5}}
    return charts.markers("current", [x], [median(trial)], **style)


def _band(number: int) -> dict[str, Any]:
    """Marks the trial on show, in a chart with two series."""
    box = {"x0": number - 0.3, "x1": number + 0.3, "yref": "paper", "y0": 0, "y1": 1}
    style = {"fillcolor": charts.FAINT, "opacity": 0.18, "line": {"width": 0}, "layer": "below"}
    return box | style


def _numbers(trials: Sequence[Trial]) -> list[float]:
    return [trial.number for trial in trials]


def _clickable(trials: Sequence[Trial], about: Callable[[Trial], str]) -> dict[str, Any]:
    """Each point carries its trial's number, so that a click finds the trial."""
    return {"customdata": _numbers(trials)} | charts.hover(map(about, trials))


def _trial_axis(trials: Sequence[Trial], margin: float = 0.0) -> dict[str, Any]:
    """It spans at least ten trials. `margin` is a share of that span."""
    first, last = trials[0].number, max(trials[-1].number, trials[0].number + 9)
    room = 0.5 + (last - first) * margin
    return charts.axis(range=[first - room, last + room], showgrid=False, tickformat="d")
