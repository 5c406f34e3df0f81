"""The graph of a pipeline's inputs and Funcs, laid out in columns for drawing."""

from dataclasses import dataclass

from loopc.ir.algorithm import StageId
from loopc.schedule.resolved import Level, Resolved
from loopc.schedule.wrappers import sources


@dataclass(frozen=True)
class GraphNode:
    name: str
    sources: tuple[str, ...]  # the nodes that it reads
    column: int  # further right than all of those
    stages: tuple[StageId, ...] = ()  # none for an input
    compute: Level | None = None
    output: bool = False


def stage_graph(resolved: Resolved) -> dict[str, GraphNode]:
    """Inputs and then Funcs, producers first, with those that directives make."""
    algorithm = resolved.algorithm
    nodes = {name: GraphNode(name, (), 0) for name in algorithm.inputs}
    for name, function in algorithm.functions.items():
        read = tuple(sources(function))
        column = max((nodes[source].column + 1 for source in read), default=0)
        compute = resolved.funcs[name].compute
        nodes[name] = GraphNode(
            name, read, column, function.stages, compute, name in algorithm.outputs
        )
    return nodes
