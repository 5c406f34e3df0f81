"""Where a graph's nodes go, in columns, and the lanes by which long edges pass between them."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

NODE_HEIGHT, GAP, MARGIN = 38, 30, 6
_ROW, _LANE = 46, 7


class Box(NamedTuple):
    left: float
    middle: float
    width: float
    column: int


class GraphLayout(NamedTuple):
    boxes: dict[str, Box]
    lanes: dict[str, list[Box]]  # for each node, one in each column that its edges cross
    width: float
    height: float


def graph_layout(sources: Mapping[str, Sequence[str]], widths: Mapping[str, float]) -> GraphLayout:
    """Put each node as far right as its consumers allow, and near the height of its producers.

    `sources` lists producers first. The edges from one node share a lane for as long as they can.
    """
    distance = dict.fromkeys(sources, 0)  # from the last column
    reach: dict[str, int] = {}  # that of a node's furthest consumer
    for name in reversed(list(sources)):
        for source in sources[name]:
            distance[source] = max(distance[source], distance[name] + 1)
            reach[source] = min(reach.get(source, distance[name]), distance[name])
    last = max(distance.values())
    columns: list[dict[str, int]] = [{} for _ in range(last + 1)]  # with the height that each needs
    for name, own in distance.items():
        for crossed in range(reach.get(name, own) + 1, own + 1):
            columns[last - crossed][name] = _LANE
        columns[last - own][name] = _ROW
    height = max(sum(column.values()) for column in columns)
    layout = GraphLayout({}, {name: [] for name in sources}, 0, 0)
    left, before = float(MARGIN), dict[str, float]()
    for number, column in enumerate(columns):
        wishes = {
            name: fmean(
                [before[s] for s in (sources[name] if size == _ROW else [name])] or [height / 2]
            )
            for name, size in column.items()
        }
        before = _stacked(wishes, column, height)
        width = max(widths[name] for name, size in column.items() if size == _ROW)
        for name, middle in before.items():
            box = Box(left, middle + MARGIN - (_ROW - NODE_HEIGHT) / 2, width, number)
            if column[name] == _ROW:
                layout.boxes[name] = box
            else:
                layout.lanes[name].append(box)
        left += width + GAP
    return layout._replace(width=left - GAP + MARGIN, height=height + MARGIN)


def _stacked(wishes: dict[str, float], sizes: dict[str, int], height: float) -> dict[str, float]:
    """The middle of each, as near to its wish as the others allow: pooled adjacent violators."""
    order = sorted(wishes, key=lambda name: (wishes[name], -sizes[name]))
    above, taken = {}, 0.0
    for name in order:
        above[name], taken = taken + sizes[name] / 2, taken + sizes[name]
    pools: list[tuple[float, list[str]]] = []  # the slack above some neighbours that touch
    for name in order:
        slack, names = wishes[name] - above[name], [name]
        while pools and pools[-1][0] > slack:
            other, more = pools.pop()
            slack = (other * len(more) + slack * len(names)) / (len(more) + len(names))
            names = more + names
        pools.append((slack, names))
    return {
        name: round(above[name] + min(max(slack, 0), height - taken))
        for slack, names in pools
        for name in names
    }
