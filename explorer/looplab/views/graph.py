"""The pipeline as a graph, from inputs on the left to outputs on the right.

A large one also gets an overview and buttons to zoom, which `graph.js` brings to life.
"""

from collections.abc import Collection, Mapping
from html import escape
from typing import NamedTuple

from loopc._tooling.types import GraphNode
from looplab.views.graph_layout import GAP, NODE_HEIGHT, Box, GraphLayout, graph_layout
from looplab.views.view import View, colors, scrolling

#: With more nodes than this, a graph is unlikely to fit the screen.
LARGE = 12
_LETTER = 7.3  # the width of a character of a name, in pixels
_LONGEST, _LONGEST_TIP = 24, 400
_ZOOM = (("−", "out", "Zoom out"), ("+", "in", "Zoom in"), ("Fit", "fit", "Show the whole graph"))

Nodes = Mapping[str, GraphNode]


class Emphasis(NamedTuple):
    """Names of Funcs."""

    selected: str = ""
    others: Collection[str] = ()  # that are selected with it
    found: Collection[str] = ()  # by a search
    pinned: Collection[str] = ()


def matches(nodes: Nodes, text: str) -> list[str]:
    """The Funcs with some text in their names or, if there are none, their levels or formulas."""
    funcs = {name: node for name, node in nodes.items() if node.definitions}
    if not (wanted := text.strip().casefold()):
        return []
    named = sorted(
        (n for n in funcs if wanted in n.casefold()), key=lambda n: n.casefold() != wanted
    )
    return named or [n for n, node in funcs.items() if wanted in _about(n, node).casefold()]


def graph(
    nodes: Nodes, shares: Mapping[str, float], emphasis: Emphasis, *, fold: bool = False
) -> View:
    """`shares` has each Func's share of the run time. `fold` hides the Funcs that are inlined."""
    kept = {emphasis.selected, *emphasis.others, *emphasis.found}
    hidden = {n for n, node in nodes.items() if fold and node.level == "inline" and n not in kept}
    sources, inside = _folded(nodes, hidden)
    captions = {
        name: "pinned, " * (name in emphasis.pinned)
        + nodes[name].level
        + f" +{len(inside[name])}" * bool(inside[name])
        for name in sources
    }
    letters = {n: max(len(_short(n)), 0.8 * len(_short(captions[n])) + 4) for n in sources}
    layout = graph_layout(sources, {name: 20 + _LETTER * n for name, n in letters.items()})
    tints = colors(name for name, node in nodes.items() if node.definitions)
    pairs = [(source, name) for name in sources for source in sources[name]]
    pairs.sort(key=lambda pair: emphasis.selected in pair)  # so that lit edges lie on top
    parts = [_edge(layout, *pair, emphasis.selected, pair[0] in tints) for pair in pairs]
    for name in sources:
        tip = _about(name, nodes[name])[:_LONGEST_TIP]
        tip += f"\nInlines {', '.join(inside[name])}"[:_LONGEST_TIP] * bool(inside[name])
        looks = tints.get(name), shares.get(name), emphasis
        parts.append(_node(name, captions[name], tip, layout.boxes[name], *looks))
    size = f'viewBox="0 0 {layout.width:.0f} {layout.height:.0f}"'
    drawing = (
        f'<svg class="ll-graph" {size} width="{layout.width:.0f}" height="{layout.height:.0f}" '
        f'style="--width:{layout.width:.0f}px" role="group" aria-label="Stages">'
        f"{''.join(parts)}</svg>"
    )
    overview = _overview(layout, size, tints, emphasis) if len(nodes) > LARGE else ""
    return View(f'<div class="ll-map">{scrolling(drawing)}{overview}</div>', drawing=drawing)


def _about(name: str, node: GraphNode) -> str:
    formulas = (node.formula(name, number) for number in range(len(node.definitions)))
    return "\n".join([f"{name}: {node.level}", *formulas])


def _folded(nodes: Nodes, hidden: set[str]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """For each node that is left, the nodes that it reads, and the hidden ones on the way."""
    sources: dict[str, dict[str, None]] = {}
    inside: dict[str, dict[str, None]] = {}
    for name, node in nodes.items():
        sources[name], inside[name] = {}, {}
        for source in node.sources:
            sources[name] |= sources[source] if source in hidden else {source: None}
            inside[name] |= {**inside[source], source: None} if source in hidden else {}
    left = [name for name in nodes if name not in hidden]
    return {name: [*sources[name]] for name in left}, {name: [*inside[name]] for name in left}


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def _edge(layout: GraphLayout, source: str, target: str, selected: str, is_func: bool) -> str:
    """A click follows it: away from the selected stage, and otherwise to its consumer."""
    first, last = layout.boxes[source], layout.boxes[target]
    path, y = f"M{first.left + first.width:.0f} {first.middle:.0f}", first.middle
    for box in (*layout.lanes[source][: last.column - first.column - 1], last):
        if box.middle != y:
            path += f"H{box.left - GAP:.0f}c15 0 14 {box.middle - y:.0f} 29 {box.middle - y:.0f}"
            y = box.middle
    path += f"H{last.left - 1:.0f}"
    far = source if target == selected and is_func else target
    lit = " ll-lit" * (selected in (source, target))
    return (
        f'<g class="ll-edge{lit}" data-key="{escape(f"{source} {target}")}" data-action="select" '
        f'data-value="{escape(far)}"><title>{escape(f"{source} → {target}")}</title>'
        f'<path class="ll-grip" d="{path}"/><path d="{path}m-4 -3l4 3l-4 3"/></g>'
    )


def _node(
    name: str,
    caption: str,
    tip: str,
    box: Box,
    tint: str | None,
    share: float | None,
    emphasis: Emphasis,
) -> str:
    kinds = ["ll-node", "ll-input" * (tint is None), "ll-inline" * ("inline" in caption.split())]
    kinds.append("ll-found" * (name in emphasis.found))
    about = f"{name}: {caption}" + (f", {share:.0%} of the time" if share is not None else "")
    attributes = f'class="{" ".join(kinds)}" aria-label="{escape(about)}"'
    if tint is not None:
        pressed = name == emphasis.selected or name in emphasis.others
        attributes += (
            f' color="{tint}" style="--tint:{tint}" role="button" tabindex="0" data-action="select"'
            f' data-value="{escape(name)}" aria-pressed="{str(pressed).lower()}"'
        )
        attributes += ' data-reveal=""' * (name == emphasis.selected)
    parts = [
        f"<title>{escape(tip)}</title>",
        f'<rect width="{box.width:.0f}" height="{NODE_HEIGHT}" rx="7"/>',
        f'<text x="10" y="16">{escape(_short(name))}</text>',
        f'<text class="ll-caption" x="10" y="29">{escape(_short(caption))}</text>',
    ]
    if share is not None:
        parts += [
            f'<text class="ll-share" x="{box.width - 8:.0f}" y="29">{share:.0%}</text>',
            f'<path class="ll-bar" d="M8 34h{(box.width - 16) * share:.1f}"/>',
        ]
    where = f"translate({box.left:.0f} {box.middle - NODE_HEIGHT / 2})"
    return f'<g {attributes} transform="{where}">{"".join(parts)}</g>'


def _overview(layout: GraphLayout, size: str, tints: Mapping[str, str], emphasis: Emphasis) -> str:
    marks = []
    for name, box in layout.boxes.items():
        chosen = name == emphasis.selected or name in emphasis.others
        css = "ll-chosen" if chosen else "ll-found" * (name in emphasis.found)
        marks.append(
            f'<rect class="{css}" x="{box.left:.0f}" y="{box.middle - NODE_HEIGHT / 2:.0f}" '
            f'width="{box.width:.0f}" height="{NODE_HEIGHT}" fill="{tints.get(name, "gray")}"/>'
        )
    buttons = "".join(
        f'<button class="ll-button ll-zoom" data-zoom="{how}" aria-label="{tip}" title="{tip}">'
        f"{label}</button>"
        for label, how, tip in _ZOOM
    )
    return (
        '<div class="ll-navigator"><div class="ll-overview" title="Drag to move about the graph">'
        f'<svg {size} preserveAspectRatio="none" aria-hidden="true">{"".join(marks)}</svg><i></i>'
        f"</div>{buttons}</div>"
    )
