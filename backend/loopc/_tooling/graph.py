"""The graph of a pipeline's inputs and Funcs, for drawing."""

from typing import NamedTuple

from loopc.api.planned import Planned
from loopc.ir.algorithm import Definition
from loopc.ir.text import definition_text
from loopc.schedule.levels import level_text
from loopc.schedule.resolved import INLINE, ROOT
from loopc.schedule.wrappers import sources


class GraphNode(NamedTuple):
    sources: tuple[str, ...]  # the nodes that it reads
    level: str  # "input", "output", "root", "inline", or such as "at out.y"
    definitions: tuple[Definition, ...] = ()

    def formula(self, name: str, number: int) -> str:
        """One definition as text."""
        return definition_text(name, self.definitions[number])


def stage_graph(plan: Planned) -> dict[str, GraphNode]:
    """Inputs and then Funcs, producers first, with those that directives make."""
    algorithm = plan._resolved.algorithm
    nodes = dict.fromkeys(algorithm.inputs, GraphNode((), "input"))
    for name, function in algorithm.functions.items():
        level = plan._resolved.funcs[name].compute
        text = level.var if level in (ROOT, INLINE) else f"at {level_text(level)}"
        nodes[name] = GraphNode(
            tuple(sources(function)),
            "output" if name in algorithm.outputs else text,
            function.definitions,
        )
    return nodes
