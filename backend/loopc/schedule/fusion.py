"""Check `compute_with`: stages may share outer loops if these match and neither needs the other."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TypeVar

from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import OUTERMOST, Directive
from loopc.schedule.errors import blame, listing, unknown_func
from loopc.schedule.levels import level_text
from loopc.schedule.loops import position
from loopc.schedule.resolved import INLINE, Dim, FuncSchedule, StageSchedule
from loopc.schedule.transforms import Rename, Skew, Split

Node = TypeVar("Node", bound=Hashable)
#: One loop, by what each stage that shares it calls it.
SharedLoop = list[tuple[StageId, str]]


def shared_loops(funcs: Mapping[str, FuncSchedule]) -> dict[StageId, list[SharedLoop]]:
    """For each stage that shares loops, those loops from the outermost in."""

    def loops(stage: StageId) -> list[str]:
        dims = funcs[stage.func].stages[stage.number].dims
        return [OUTERMOST, *(dim.name for dim in reversed(dims))]

    groups: dict[tuple[StageId, int], SharedLoop] = {}
    for name, func in funcs.items():
        for number, schedule in enumerate(func.stages):
            if joined := schedule.compute_with:
                pair = joined.parent, StageId(name, number)
                for i in range(loops(joined.parent).index(joined.var) + 1):
                    old = [groups.get((s, i), [(s, loops(s)[i])]) for s in pair]
                    merged = list(dict.fromkeys(old[0] + old[1]))
                    groups.update({(stage, i): merged for stage, _ in merged})
    found: dict[StageId, list[SharedLoop]] = {}
    for (stage, _), names in sorted(groups.items()):
        found.setdefault(stage, []).append(names)
    return found


def check_fusions(
    algorithm: Algorithm, funcs: Mapping[str, FuncSchedule], directives: Sequence[Directive]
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
    if directives and (reason := out_of_order(funcs)):
        raise blame(directives[-1], reason)


def out_of_order(funcs: Mapping[str, FuncSchedule]) -> str | None:
    """Why the shared loops would let a stage reach a point before an earlier stage has, or None."""
    shared = shared_loops(funcs)
    stages = {
        name: [StageId(name, n) for n in range(len(funcs[name].stages))]
        for name in dict.fromkeys(stage.func for stage in shared)
    }
    steps = [step for own in stages.values() for step in pairwise(own)]
    for depth in range(max(map(len, shared.values()), default=0)):
        leaders = {stage: own[depth][0][0] for stage, own in shared.items() if depth < len(own)}
        together = [(a, b) for a, b in steps if leaders.get(a, a) == leaders.get(b, b)]
        if _has_cycle([step for step in steps if step not in together], leaders.items()):
            return "the stages of a Func would no longer run in their order."
        for a, b in together if depth else ():
            first, second = (funcs[stage.func].stages[stage.number] for stage in (a, b))
            dim = second.dims[-depth]
            if dim.reduction or _lineage(first, dim.name) != _lineage(second, dim.name):
                return (
                    f"{a} and {b} would share the loop {dim.name}. Stages of one Func can share "
                    "only loops over Vars that both have, and that both split and fuse alike."
                )
    return None


def _lineage(schedule: StageSchedule, loop: str) -> Hashable:
    """How a loop was made from the stage's variables, whatever the loops between were called."""
    made: dict[str, Hashable] = {}
    for transform in schedule.transforms:
        sources = tuple(made.get(name, name) for name in transform.sources)
        factor = transform.factor if isinstance(transform, Split | Skew) else None
        for n, name in enumerate(transform.results):
            made[name] = sources[0] if isinstance(transform, Rename) else (sources, factor, n)
    return made.get(loop, loop)


def mismatch(
    funcs: Mapping[str, FuncSchedule], stage: StageId, parent: StageId, var: str
) -> str | None:
    """Why `stage` cannot share the loops of `parent` down to `var`, or None."""
    if parent.func not in funcs:
        return unknown_func(parent.func, funcs)
    if parent == stage:
        return "a stage cannot be computed with itself."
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
