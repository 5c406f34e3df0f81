"""Simulated cache misses: by level and buffer or stage, and against run time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from loopc._tooling.types import Algorithm, CacheMisses
from looplab import units
from looplab.trials.trial import Trial
from looplab.views import charts
from looplab.views.features import changed_value
from looplab.views.timeline import points, ring
from looplab.views.view import (
    Figure,
    chip,
    colors,
    hint,
    scrolling,
    stage_colors,
    stage_link,
    table,
)

ALL_LEVELS = "all levels"
_MOST_PARTS, _MOST_ROWS = 8, 60
_INPUT_TINTS = ("#6f7d8c", "#a3adb8", "#4d5863", "#8b7d6b")


def _buffer_colors(algorithm: Algorithm) -> dict[str, str]:
    inputs = {name: _INPUT_TINTS[n % len(_INPUT_TINTS)] for n, name in enumerate(algorithm.inputs)}
    return inputs | colors(algorithm.functions)


def by_level(misses: CacheMisses, algorithm: Algorithm, *, stages: bool = False) -> Figure:
    """A bar for each level, in a part for each buffer or each stage."""
    parts: dict[str, Counter[int]] = {}
    for stage, buffers in misses.stages.items():
        for name, traffic in buffers.items():
            parts.setdefault(stage if stages else name, Counter()).update(
                dict(enumerate(traffic.misses))
            )
    tints = stage_colors(algorithm) if stages else _buffer_colors(algorithm)
    order = sorted(parts, key=lambda name: -parts[name].total())
    series = [(name, parts[name], tints[name]) for name in order[:_MOST_PARTS]]
    if rest := order[_MOST_PARTS:]:
        series.append(
            (f"{len(rest)} more", sum(map(parts.__getitem__, rest), Counter()), charts.GRID)
        )
    levels = [
        f"{name} · {units.size(cache.bytes)}"
        for name, cache in zip(misses.names, misses.caches, strict=True)
    ]
    bars = [
        {"type": "bar", "orientation": "h", "name": charts.label(name), "y": levels}
        | {"x": [lines[n] for n in range(len(levels))], "marker": {"color": tint}}
        | charts.hover(f"{name}: {lines[n]:,} lines" for n in range(len(levels)))
        for name, lines, tint in series
    ]
    totals = {"mode": "text", "x": misses.totals, "y": levels, "textposition": "middle right"}
    totals |= {"text": [f" {units.amount(n)}" for n in misses.totals], "hoverinfo": "skip"}
    x = charts.axis(
        "64-byte lines missed", range=[0, 1.14 * max(misses.totals) or 1], tickformat="~s"
    )
    y = charts.axis(type="category", autorange="reversed", showgrid=False)
    legend = {"orientation": "h", "traceorder": "normal", "y": 1, "yanchor": "bottom"}
    data: list[Any] = [*bars, totals | {"showlegend": False}]
    return charts.figure(data, x, y, height=175, barmode="stack", showlegend=True, legend=legend)


def against_time(
    totals: Mapping[Trial, Sequence[int]], current: Trial | None, names: Sequence[str], level: str
) -> Figure | None:
    """`totals` has the misses of timed trials at each level. `level` may be ALL_LEVELS."""
    counts = {
        trial: max(sum(own) if level == ALL_LEVELS else own[names.index(level)], 1)
        for trial, own in totals.items()
    }
    if not counts:
        return None
    data = [points([*counts], [*counts.values()])]
    data += [ring(count, trial) for trial, count in counts.items() if trial == current]
    x = charts.log_axis([*counts.values()], units.amount, f"lines missed in {level}")
    return charts.figure(data, x, charts.log_axis(data[0]["y"], units.duration), height=175)


def miss_table(misses: CacheMisses, before: CacheMisses | None, algorithm: Algorithm) -> str:
    """A row for each buffer that each stage touches, the worst first. Changes are marked."""
    tints, buffers = stage_colors(algorithm), _buffer_colors(algorithm)
    found = [
        (s, name, traffic) for s, own in misses.stages.items() for name, traffic in own.items()
    ]
    found.sort(key=lambda row: -sum(row[2].misses))
    rows = []
    for stage, name, traffic in found[:_MOST_ROWS]:
        old = before.stages.get(stage, {}).get(name) if before else None
        cells = [
            changed_value(lines, old.misses[n] if old else None, units.amount)
            for n, lines in enumerate(traffic.misses)
        ]
        touched = units.size(traffic.bytes)
        rows.append((stage_link(stage, tints[stage]), chip(name, buffers[name]), touched, *cells))
    head = ["Stage", "Buffer", "Loads and stores", *(f"{escape(n)} misses" for n in misses.names)]
    said = f"Of {len(found)} rows, these miss most. " * (len(found) > _MOST_ROWS)
    if misses.sampled:
        said += "These are estimates: the program is long, so its loops were sampled. "
    ways = ", ".join(str(cache.ways) for cache in misses.caches)
    said += f"One run is simulated, on one core whose caches start empty and have {ways} ways."
    return scrolling(table(head, rows, "ll-misses") + hint(said))
