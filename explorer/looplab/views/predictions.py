"""The cost model's predictions against the times that were then measured."""

import statistics
from collections.abc import Sequence

from looplab.trials.trial import Trial
from looplab.views import charts, units
from looplab.views.timeline import points, ring
from looplab.views.view import View, empty, hint, table


def predictions(trials: Sequence[Trial], current: Trial | None = None) -> View:
    """Each prediction was made before its trial ran, so the model is not marking its own work."""
    timed = [(t, t.timing) for t in trials if t.timing and t.details.get("predicted")]
    if not timed:
        return empty("Press Tune. Each schedule that the cost model picks gets a point here.")
    predicted = [float(trial.details["predicted"]) for trial, _ in timed]
    measured = [timing.median for _, timing in timed]
    both = [*predicted, *measured]
    diagonal = {
        "name": "as predicted",
        "x": [min(both), max(both)],
        "y": [min(both), max(both)],
        "mode": "lines",
        "line": {"color": charts.GRID, "width": 2},
        "hoverinfo": "skip",
    }
    data = [diagonal, points(timed, predicted)]
    data += [
        ring(x, timing.median)
        for x, (t, timing) in zip(predicted, timed, strict=True)
        if t == current
    ]
    x, y = (charts.log_axis(both, units.duration, title) for title in ("predicted", "measured"))
    error = statistics.median(abs(p / m - 1) for p, m in zip(predicted, measured, strict=True))
    rows = [
        (f"#{trial.number}", units.duration(guess), units.duration(timing.median))
        for guess, (trial, timing) in zip(predicted, timed, strict=True)
    ]
    return View(
        hint(
            f"Half of these {len(timed)} predictions were within {error:.0%}. "
            "Click a point to see its schedule."
        ),
        charts.figure(data, x, y, height=280),
        table(("Trial", "Predicted", "Measured"), rows[-30:]),
    )
