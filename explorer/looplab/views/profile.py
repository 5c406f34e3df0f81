"""Where the time goes, and how near each stage is to the machine's limits."""

import math
from collections.abc import Mapping
from html import escape

from loopc._tooling.types import Algorithm, Profile
from looplab import units
from looplab.views import charts
from looplab.views.view import Figure, View, hint, meter, scrolling, stage_colors, stage_link, table

_MOST_LABELS = 8
_ABOVE = "The compiler needed fewer operations than were counted, or the machine was less busy."
#: For the roof of each level, nearest first, and for the stages that it limits.
_DASHES, _SYMBOLS = ("dot", "dash", "longdash", "solid"), ("circle", "diamond", "square", "x")


def func_shares(shares: Mapping[str, float], algorithm: Algorithm) -> dict[str, float]:
    """From each stage's share of the time, each stored Func's."""
    return {
        name: sum(shares.get(str(stage), 0) for stage in function.stages)
        for name, function in algorithm.functions.items()
        if name in shares
    }


def profile_view(profile: Profile, algorithm: Algorithm, selected: str = "") -> View:
    tints = stage_colors(algorithm)
    rows = [
        (
            stage_link(name, tints[name], selected=name == selected),
            meter(stage.share, tints[name]) + f"{stage.share:4.0%}".replace(" ", "\u2007", 1),
            units.duration(stage.seconds) if stage.seconds else "–",
            f"{stage.threads:.1f}" if stage.threads else "–",
            units.size(stage.peak_bytes),
            _of_the_roof(profile, name),
            f'<span title="{escape(str(stage.verdict))}">{stage.verdict.label}</span>',
        )
        for name, stage in sorted(profile.items(), key=lambda item: -item[1].share)
    ]
    roof = profile.roofline
    speeds = ", ".join(
        f"{units.rounded(rate / 1e9)} from {n}" for n, rate in roof.bandwidths.items()
    )
    about = hint(
        f"The roofs were measured here: {units.rounded(roof.peak / 1e9)} G operations/s and, in "
        f"GB/s, {speeds}. A stage has a point for each level that it takes bytes from, by "
        "simulation, and the large one is for its lowest roof. An inlined Func counts as part of "
        "its consumer."
    )
    if any(s.rate > s.attainable and profile.is_sampled(name) for name, s in profile.items()):
        about += hint(f"A stage is above the roof. {_ABOVE}")
    head = ("Stage", "Share", "Time", "Threads", "Memory", "Of the roof", "Bound by")
    return View(scrolling(table(head, rows) + about), _roofline(profile, tints))


def _of_the_roof(profile: Profile, name: str) -> str:
    stage = profile[name]
    if not profile.is_sampled(name):
        return '<small title="Too few samples fell in it to give a rate.">too brief</small>'
    if stage.rate > stage.attainable:
        return f'<span class="ll-noisy" title="{_ABOVE}">above it</span>'
    return f"{stage.rate / stage.attainable:.0%}" if stage.rate else "–"


def _roofline(profile: Profile, tints: Mapping[str, str]) -> Figure:
    peak, speeds = profile.roofline.peak / 1e9, profile.roofline.bandwidths
    ridges = {level: profile.roofline.peak / speed for level, speed in speeds.items()}
    stages = {name: s for name, s in profile.items() if s.rate and profile.is_sampled(name)}
    intensities = {
        name: {level: s.operations / size for level, size in s.served.items() if size}
        for name, s in stages.items()
    }
    lowest = {
        name: min(own, key=lambda level: own[level] * speeds[level])
        for name, own in intensities.items()
        if own
    }
    binding = {name: intensities[name][level] for name, level in lowest.items()}
    left = min([min(ridges.values()) / 4, *binding.values()]) / 2
    right = max([max(ridges.values()) * 2, *binding.values()]) * 2
    data = []
    for (level, ridge), dash, symbol in zip(ridges.items(), _DASHES, _SYMBOLS, strict=True):
        corners = [left / 4, ridge, right * 4], [left / 4 / ridge * peak, peak, peak]
        style = {"legendgroup": level, "mode": "lines+markers"}
        roof = charts.line(level, *corners, color=charts.FAINT, width=1.5, dash=dash) | style
        data.append(roof | {"marker": {"symbol": symbol, "size": 6, "color": charts.FAINT}})
        names = [name for name in stages if level in intensities[name]]
        dots = charts.markers(
            "stages",
            [intensities[name][level] for name in names],
            [stages[name].rate / 1e9 for name in names],
            color=[tints[name] for name in names],
            symbol=symbol,
            size=[7 + 12 * math.sqrt(stages[n].share) if lowest[n] == level else 5 for n in names],
        )
        dots |= {"legendgroup": level, "showlegend": False} | charts.hover(
            f"{name}: {units.rounded(stages[name].rate / 1e9)} Gop/s, with "
            f"{units.size(stages[name].served[level])} from {level}"
            for name in names
        )
        data.append(dots)
    rates = {name: stages[name].rate / 1e9 for name in binding}
    heights = [peak, left / max(ridges.values()) * peak, *rates.values()]
    x = charts.log_axis([left, right], units.rounded, "operations for each byte from a level")
    y = charts.log_axis(heights, units.rounded, "G operations/s")
    heaviest = sorted(binding, key=lambda name: -stages[name].share)[:_MOST_LABELS]
    sides = charts.label_sides({name: (binding[name], rates[name]) for name in heaviest}, x, y)
    labels = charts.markers(
        "names", [binding[n] for n in sides], [rates[n] for n in sides], size=16
    )
    labels["marker"]["opacity"] = 0
    labels |= {"mode": "markers+text", "text": [*map(charts.label, sides)], "showlegend": False}
    data.append(labels | {"textposition": [*sides.values()]})
    legend = {"x": 1, "xanchor": "right", "y": 0, "yanchor": "bottom", "tracegroupgap": 0}
    return charts.figure(data, x, y, showlegend=True, legend=legend | {"bgcolor": "rgba(0,0,0,0)"})
