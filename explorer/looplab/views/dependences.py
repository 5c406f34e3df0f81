"""An update's iteration space: a dot for each iteration, numbered in order, with its arrows."""

import math
from html import escape
from itertools import pairwise

from loopc._tooling.types import Arrow, IterationSpace
from looplab.views.view import View, hint, scrolling

_STEP, _ROW, _RADIUS, _TOP = 54, 46, 12, 58
_LETTER = 7.3
_MEANINGS = {
    "flow": "reads what was written",
    "anti": "overwrites what was read",
    "output": "overwrites what was written",
}

_Point = tuple[int, ...]


def dependences(space: IterationSpace) -> View:
    (a, b), (c, d) = space.shear or ((1, 0), (0, 1))
    places = {
        (column, *row): (a * i + b * j, c * i + d * j)
        for j, row in enumerate(space.rows)
        for i, column in enumerate(space.columns)
    }
    across, columns = "".join(space.variables[:1]), space.columns
    labels = [_label(space.variables[1:], row) for row in space.rows]
    if space.shear:  # the axes are the skewed loops, so the arrows turn with the grid
        x, y, (last_column, last_row) = space.columns[0], space.rows[0][0], max(places.values())
        across, down = (_sum(space.variables, factors) for factors in space.shear)
        columns = tuple(a * x + b * y + n for n in range(last_column + 1))
        labels = [f"{down} = {c * x + d * y + n}" for n in range(last_row + 1)]
    left = 40 + round(_LETTER * max(map(len, [across, *labels])))
    centres = {point: (left + i * _STEP, _TOP + j * _ROW) for point, (i, j) in places.items()}
    parts = [_text(left - 26, 14, across, "ll-axis ll-end")] if across else []
    parts += [_text(left + i * _STEP, 14, str(n), "ll-axis") for i, n in enumerate(columns)]
    parts += [
        _text(left + (i + 0.5) * _STEP, 14, "…", "ll-axis")
        for i, (one, other) in enumerate(pairwise(columns))
        if other > one + 1
    ]
    parts += [
        _text(left - 26, _TOP + r * _ROW + 4, label, "ll-axis ll-end")
        for r, label in enumerate(labels)
    ]
    parts += [_arrow(arrow, centres, f"ll-{arrow.kind}") for arrow in space.arrows]
    parts += [_dot(space, point, *centre) for point, centre in centres.items()]
    parts += [_arrow(space.broken, centres, "ll-broken")] if space.broken else []
    width, height = left + (len(columns) - 0.5) * _STEP, _TOP + (len(labels) - 0.5) * _ROW
    picture = (
        f'<svg class="ll-space" width="{width:.0f}" viewBox="0 0 {width:.0f} {height:.0f}" '
        f'role="img" aria-label="The iterations of {escape(str(space.stage))}">'
        f"{''.join(parts)}</svg>"
    )
    return View(scrolling(f"{_verdict(space)}{picture}{_legend(space)}"), drawing=picture)


def _sum(names: tuple[str, ...], factors: tuple[int, int]) -> str:
    terms = zip(factors, names, strict=False)
    return " + ".join(name if k == 1 else f"{k} {name}" for k, name in terms if k)


def _label(names: tuple[str, ...], values: _Point) -> str:
    return ", ".join(f"{name} = {value}" for name, value in zip(names, values, strict=False))


def _text(x: float, y: float, text: str, css: str = "") -> str:
    return f'<text class="{css}" x="{x:.0f}" y="{y:.0f}">{escape(text)}</text>'


def _dot(space: IterationSpace, point: _Point, x: float, y: float) -> str:
    if (step := space.steps.get(point)) is None:
        return f'<circle class="ll-skipped" cx="{x:.0f}" cy="{y:.0f}" r="3"/>'
    shade = 8 + 42 * step / max(space.steps.values())
    kind = "ll-dot ll-clash" if space.broken and point in space.broken[:2] else "ll-dot"
    return (
        f'<g class="{kind}" style="--shade:{shade:.0f}%">'
        f"<title>{escape(_label(space.variables, point))}: step {step}</title>"
        f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{_RADIUS}"/>{_text(x, y + 4, str(step))}</g>'
    )


def _arrow(arrow: Arrow, centres: dict[_Point, tuple[int, int]], css: str) -> str:
    """Straight between neighbours, and otherwise bowed, to pass the dots between."""
    start, end = complex(*centres[arrow.source]), complex(*centres[arrow.target])
    span = end - start
    near = abs(span.real) <= _STEP and abs(span.imag) <= _ROW
    bow = 0 if near else min(22 + abs(span) / 8, 56) if not span.real * span.imag else 0
    control = (start + end) / 2 - 1j * bow * span / abs(span)
    heading = (end - control) / abs(end - control)
    start += (_RADIUS + 1) * (control - start) / abs(control - start)
    end -= (_RADIUS + 2) * heading
    barbs = [end - 6 * heading * complex(math.cos(a), math.sin(a)) for a in (0.5, -0.5)]
    a, b, c, d, e = (f"{p.real:.1f} {p.imag:.1f}" for p in (start, control, end, *barbs))
    doubt = "" if arrow.certain else " ll-maybe"
    return (
        f'<g class="ll-arrow {css}"><path class="ll-shaft{doubt}" d="M{a}Q{b} {c}"/>'
        f'<path d="M{d}L{c}L{e}"/></g>'
    )


def _verdict(space: IterationSpace) -> str:
    stage = space.stage
    if (broken := space.broken) is not None:
        first, second = (space.steps.get(point, 0) for point in broken[:2])
        how = "at once" if first == second else "the wrong way round"
        text = f"The refused schedule would run the two ends of the red arrow {how}."
        return f'<p class="ll-verdict ll-illegal">{escape(text)}</p>'
    if any(space.steps[arrow.source] >= space.steps[arrow.target] for arrow in space.arrows):
        text = (
            f"Some arrows of {stage} do not lead to a later step. That is allowed, as its terms "
            "may be combined in any order, or a directive says so."
        )
    elif space.arrows:
        text = f"Every arrow of {stage} leads to a later step, so the answer is kept."
    else:
        text = f"No iteration of {stage} here needs another."
    return f'<p class="ll-verdict">{escape(text)}</p>'


def _legend(space: IterationSpace) -> str:
    kinds = {arrow.kind for arrow in space.arrows}
    keys = [
        f'<span class="ll-key ll-{kind}">→ {meaning}</span>'
        for kind, meaning in _MEANINGS.items()
        if kind in kinds
    ]
    text = "Numbers give the order among these iterations; equal numbers may run at once."
    if not all(arrow.certain for arrow in (*space.arrows, *filter(None, [space.broken]))):
        text += " Data decides whether the ends of a dashed arrow meet."
    if len(space.steps) < len(space.rows) * len(space.columns):
        text += " A small dot is left out by `where`."
    total = math.prod(space.extents)
    if (shown := len(space.rows) * len(space.columns)) < total:
        text += f" These are {shown} of {total:,}."
    return " ".join(keys) + hint(text)
