"""What a stage computes, with links to the Funcs on either side of it."""

from collections.abc import Iterable, Mapping
from html import escape

from loopc._tooling.types import GraphNode, StageId
from looplab.views.controls import button

_LONGEST, _MOST_LINKS = 6000, 24


def definition(nodes: Mapping[str, GraphNode], stage: StageId) -> str:
    """One line, which opens to show the rest."""
    node = nodes[stage.func]
    text = node.formula(stage.func, stage.number)
    head = next((line for line in text.splitlines() if line.startswith(f"{stage.func}[")), text)

    def links(title: str, names: Iterable[str]) -> str:
        found = [
            button(name, "select", name, css="ll-link") if nodes[name].definitions else escape(name)
            for name in names
        ]
        more = f" and {len(found) - _MOST_LINKS} more" * (len(found) > _MOST_LINKS)
        return f"<small>{title}</small> {' '.join(found[:_MOST_LINKS])}{more} " * bool(found)

    readers = (name for name, other in nodes.items() if stage.func in other.sources)
    cut = f"{text[:_LONGEST]} …" if len(text) > _LONGEST else text
    return (
        '<details class="ll-definition"><summary title="The definition of this stage">'
        f"<code>{escape(head[:_LONGEST])}</code></summary><pre>{escape(cut)}</pre>"
        f"<p>{links('reads', node.sources)}{links('read by', readers)}</p></details>"
    )
