"""Schedule features: a table with their meanings, one by stage, and one against run time."""

from collections.abc import Callable, Sequence
from html import escape

from loopc import Plan
from loopc._tooling import algorithm_of
from looplab import units
from looplab.trials.trial import Trial
from looplab.views import charts
from looplab.views.controls import button
from looplab.views.timeline import points, ring
from looplab.views.view import Figure, chip, scrolling, stage_colors, table

FIRST_FEATURE = "points_computed_total"
_MOST_COLUMNS = 6
_HEIGHT = 160


def feature_table(
    plan: Plan, previous: Plan | None, stage: str, picked: str, columns: int = _MOST_COLUMNS
) -> str:
    """A row for each feature and a column for each stage near `stage`. Changes are marked."""
    features, before = plan.features, previous.features if previous else {}
    stages = list(features)
    centre = stages.index(stage) if stage in stages else len(stages)
    first = max(0, min(centre - columns // 2, len(stages) - columns))
    stages = stages[first : first + columns]
    olds = [before[name].as_dict() if name in before else {} for name in stages]
    rows = []
    for name, unit, meaning in features[stages[-1]].fields:
        css = "ll-link" + " ll-changed-value" * (name == picked)
        link = button(name, "feature", name, title="Chart this feature", css=css)
        cells = [
            changed_value(features[each][name], old.get(name), _formatter(unit))
            for each, old in zip(stages, olds, strict=True)
        ]
        rows.append((f"{link}<small>{escape(meaning)}</small>", *cells))
    tints = stage_colors(algorithm_of(plan))
    return scrolling(table(["Feature", *(chip(s, tints[s]) for s in stages)], rows, "ll-features"))


def by_stage(plan: Plan, feature: str, unit: str) -> Figure:
    tints, show = stage_colors(algorithm_of(plan)), _formatter(unit)
    values = [features[feature] for features in plan.features.values()]
    bars = {
        "type": "bar",
        "x": [charts.label(stage) for stage in plan.features],
        "y": values,
        "width": min(0.7, 0.12 * len(values)),
        "marker": {"color": [tints[stage] for stage in plan.features]},
        "text": [*map(show, values)],
        "textposition": "outside" if len(values) <= 12 else "none",
        "cliponaxis": False,
        "hoverinfo": "x+text",
    }
    y = charts.axis(unit, range=[0, 1.2 * max(values) or 1], tickformat=_tick_format(values))
    return charts.figure([bars], charts.axis(type="category"), y, height=_HEIGHT)


def against_time(
    trials: Sequence[Trial], current: Trial | None, stage: str, feature: str, unit: str
) -> Figure | None:
    def value(trial: Trial) -> float | None:
        return trial.feature_values.get(stage, {}).get(feature)

    timed = [trial for trial in trials if trial.timing and value(trial) is not None]
    if not timed:
        return None
    values = [value(trial) or 0.0 for trial in timed]
    data = [points(timed, values)]
    if current is not None and current.timing and value(current) is not None:
        data.append(ring(value(current), current))
    title = f"{feature} of {stage}"
    if min(values) > 0:
        x = charts.log_axis(values, _formatter(unit), title)
    else:
        x = charts.axis(f"{title}, in {unit}", tickformat=_tick_format(values))
    y = charts.log_axis(data[0]["y"], units.duration)
    return charts.figure(data, x, y, height=_HEIGHT)


def _tick_format(values: Sequence[float]) -> str:
    """SI prefixes for large values only: half a load is 0.5, and not 500m."""
    return "~s" if max(values) >= 1000 else "~g"


def _formatter(unit: str) -> Callable[[float], str]:
    return units.size if unit == "bytes" else units.amount


def changed_value(value: float, old: float | None, show: Callable[[float], str]) -> str:
    if old is None or show(old) == show(value):
        return show(value)
    was = f'<small class="ll-was">was {show(old)}</small>'
    return f'<span class="ll-changed-value">{show(value)}</span>{was}'
