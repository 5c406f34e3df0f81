"""The order of evaluation as grids of cells. Unplayed, they are shaded by order of computation.

The player animates the same drawing: it finds point n of grid g as the nth rect of `data-grid=g`,
or where a cell covers several points, as the rect that `data-cells` gives for n.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from loopc._tooling.types import Algorithm, Grid, Order
from looplab.views.cells import cell_layout
from looplab.views.charts import FAINT
from looplab.views.view import asset, colors, hint

_MOST_GRIDS = 6
_MOST_NAMES = 4
_PITCH = 10


class _Figure(NamedTuple):
    html: str
    rects: str
    caption: str
    tint: str
    width: int
    height: int


def order_drawing(order: Order, algorithm: Algorithm) -> tuple[str, str]:
    """A grid for each Func that was traced and, if there is room, for what they load most.

    It is given as HTML, and as one SVG element.
    """
    tints = colors(algorithm.functions)
    first: list[dict[int, int]] = [{} for _ in order.grids]
    again: list[set[int]] = [set() for _ in order.grids]
    loads: Counter[int] = Counter()
    followed = {buffer.grid for buffer in order.buffers}
    for step in order.steps:
        written = order.buffers[step.buffer].grid
        again[written].update(step.again)
        read = [load for load in step.loads if load[0] not in followed]
        loads.update(grid for grid, _ in read)
        for grid, points in [(written, step.stores), *read]:
            for point in points:
                first[grid].setdefault(point, step.tick)
    last = max([1, *(step.tick for step in order.steps)])
    drawn = followed | {grid for grid, _ in loads.most_common(_MOST_GRIDS - len(followed))}
    figures = [
        _figure(index, grid, tints.get(grid.name, FAINT), shades, again[index])
        for index, grid in enumerate(order.grids)
        if index in drawn
        for shades in [{point: 0.2 + 0.8 * tick / last for point, tick in first[index].items()}]
    ]
    style, grids = asset("order.css"), "".join(figure.html for figure in figures)
    notes = " ".join(filter(None, [order.note, *_notes(order, drawn)]))
    return f'<style>{style}</style><div class="ll-grids">{grids}</div>{hint(notes)}', _row(figures)


def _row(figures: Sequence[_Figure]) -> str:
    parts, left, height = [], 0.0, max((figure.height for figure in figures), default=0)
    for figure in figures:
        caption = f'<text y="{height + 16}">{escape(figure.caption)}</text>'
        place = f'transform="translate({left + _PITCH:.0f} {_PITCH})" fill="{figure.tint}"'
        parts.append(f"<g {place}>{figure.rects}{caption}</g>")
        left += max(figure.width, 7.3 * len(figure.caption)) + 2 * _PITCH
    return f'<svg width="{left:.0f}" height="{height + 36}">{"".join(parts)}</svg>'


def static_order(drawing: str) -> str:
    return drawing + hint("Paler points are computed earlier, and outlined ones more than once.")


def _notes(order: Order, drawn: set[int]) -> Iterator[str]:
    if repeating := [grid for grid in order.grids if grid.work > 1]:
        works = (f"{grid.name} {_times(grid.work)}" for grid in repeating)
        yield f"Work at full size: {', '.join(works)}."
    if any(grid.kind == "output" for grid in repeating):
        yield "Where a factor does not divide its loop, the last piece is shifted back to fit."
    if not order.steps:
        yield "Nothing is computed at these sizes."
    if order.inlined:
        yield f"Inlined, and so without a grid: {_names(order.inlined)}."
    shown = {order.grids[index].name for index in drawn}
    if hidden := [name for name in order.omitted if name not in shown]:
        yield f"Select a stage to follow it. Not drawn: {_names(hidden)}."


def _times(work: float) -> str:
    """With enough digits to tell it from 1."""
    return f"{work:,.{max(2 - (work >= 10), -math.floor(math.log10(work - 1)))}f}×"


def _names(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)


def _figure(
    index: int, grid: Grid, tint: str, shades: dict[int, float], again: set[int]
) -> _Figure:
    cells = cell_layout(grid.extents)
    where = {point: cells.cell(point) for point in shades}
    shade = {where[point]: value for point, value in reversed(shades.items())}
    repeated = {where[point] for point in again}
    rects = "".join(
        f'<rect x="{x * _PITCH}" y="{y * _PITCH}" width="9" height="9" '
        f'fill-opacity="{shade.get(cell, 0):.2f}"' + ' class="ll-again"' * (cell in repeated) + "/>"
        for cell, (x, y) in enumerate(cells.positions)
    )
    shape = [*grid.extents[:2], *(extent for extent in grid.extents[2:] if extent > 1)]
    facts = ["×".join(map(str, shape)) or "one point"] * (not grid.gapped)
    facts += ["gaps closed"] * grid.gapped
    facts += [f"ring of {size} in {variable}" for variable, size in grid.folds]
    mapping = ""
    if (covered := math.prod(cells.bins)) > 1:
        facts.append(f"{covered} to a cell")
        mapping = f' data-cells="{escape(json.dumps(where))}"'
    name = escape(grid.name)
    html = (
        f'<figure data-grid="{index}"{mapping} '
        f'style="--tint:{tint};--columns:{cells.width};--rows:{cells.height}">'
        f'<svg viewBox="0 0 {cells.width * _PITCH} {cells.height * _PITCH}" role="img" '
        f'aria-label="The points of {name}">{rects}</svg>'
        f"<figcaption><b>{name}</b> {escape(', '.join(facts))}<small></small></figcaption></figure>"
    )
    caption = f"{grid.name} {', '.join(facts)}"
    return _Figure(html, rects, caption, tint, cells.width * _PITCH, cells.height * _PITCH)
