"""Check `compute_with`: stages may share outer loops if these match and neither needs the other."""

from collections.abc import Hashable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TypeVar

from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import Directive
from loopc.schedule.errors import blame, listing, unknown_func
from loopc.schedule.levels import level_text
from loopc.schedule.loops import position
from loopc.schedule.resolved import INLINE, Dim, FuncSchedule

Node = TypeVar("Node", bound=Hashable)


def check_fusions(
    algorithm: Algorithm, funcs: Mapping[str, FuncSchedule], directives: Iterable[Directive]
) -> None:
    joined: dict[StageId, StageId] = {}
    for directive in directives:
        stage = directive.stage
        fusion = funcs[stage.func].stages[stage.number].compute_with
        assert fusion is not None
        if reason := mismatch(funcs, stage, fusion.parent, fusion.var):
            raise blame(directive, reason)
        leader = fusion.parent
        while leader in joined:
            leader = joined[leader]
        if leader == stage:
            raise blame(directive, f"{fusion.parent} is already computed with {stage}.")
        joined[stage] = fusion.parent
        calls = [(p, name) for name, f in algorithm.functions.items() for p in f.producers]
        if _has_cycle(calls, [(a.func, b.func) for a, b in joined.items()]):
            raise blame(
                directive,
                f"one of {stage.func} and {fusion.parent.func} needs the other's values, so they "
                "cannot share loops. Use compute_at to put a producer inside its consumer.",
            )
        steps = [step for f in algorithm.functions.values() for step in pairwise(f.stages)]
        if _has_cycle(steps, joined.items()):
            raise blame(directive, "the stages of a Func would no longer run in their order.")


def mismatch(
    funcs: Mapping[str, FuncSchedule], stage: StageId, parent: StageId, var: str
) -> str | None:
    """Why `stage` cannot share the loops of `parent` down to `var`, or None."""
    if parent.func not in funcs:
        return unknown_func(parent.func, funcs)
    if parent.func == stage.func:
        return "the stages of one Func run one after another, so they cannot share loops."
    own, other = funcs[stage.func], funcs[parent.func]
    if not 0 <= parent.number < len(other.stages):
        return f"there is no {parent}."
    if INLINE in (own.compute, other.compute):
        inlined = stage.func if own.compute == INLINE else parent.func
        return f"{inlined} is inlined, so it has no loops to share. Give both Funcs one level."
    if own.compute != other.compute:
        return (
            f"{stage.func} is computed at {level_text(own.compute)} and {parent.func} at "
            f"{level_text(other.compute)}. Give both the same level."
        )
    mine, theirs = own.stages[stage.number].dims, other.stages[parent.number].dims
    depth = position(theirs, var)
    shared = mine[position(mine, var) :]
    if depth is None or list(map(_signature, shared)) != list(map(_signature, theirs[depth:])):
        return (
            f"the loops from the outermost down to {var} must match in name and kind.\n"
            f"{stage} has: {_described(mine)}. {parent} has: {_described(theirs)}."
        )
    return None


def _signature(dim: Dim) -> tuple[object, ...]:
    return dim.name, dim.kind, dim.reduction


def _described(dims: tuple[Dim, ...]) -> str:
    return listing(f"{dim.kind.value} {dim.name}" for dim in reversed(dims))


def _has_cycle(edges: Iterable[tuple[Node, Node]], merged: Iterable[tuple[Node, Node]]) -> bool:
    """Whether a graph has a cycle once each `merged` pair of nodes is one node."""
    leaders: dict[Node, Node] = {}

    def leader(item: Node) -> Node:
        while item in leaders:
            item = leaders[item]
        return item

    for a, b in merged:
        if leader(a) != leader(b):
            leaders[leader(a)] = leader(b)
    sorter: TopologicalSorter[Node] = TopologicalSorter()
    for before, after in edges:
        sorter.add(leader(after), leader(before))
    try:
        sorter.prepare()
    except CycleError:
        return True
    return False
