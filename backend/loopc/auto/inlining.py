"""Which Funcs are cheaper to compute at each use than to store and load."""

from collections.abc import Collection
from dataclasses import dataclass

from loopc.auto import patterns
from loopc.auto.dag import DagFunc, DagStage, FunctionDag
from loopc.auto.decisions import Decisions
from loopc.auto.work import load_price, work
from loopc.cost.machine import Machine
from loopc.cost.prices import INSTRUCTION
from loopc.ir.ops import Op

#: Operations in one stage, past which it spills registers and compiles slowly.
_LARGEST_BODY = 1200
#: What storing a point costs beyond its store, in loads: a loop of its own, and room in the cache.
_STORING = 2.0


@dataclass
class _Body:
    """One point of a stage, with what has been inlined into it so far."""

    arithmetic: float
    loads: float
    count: float  # of loads
    size: float


def choose_inlined(
    funcs: FunctionDag, stored: Collection[str], machine: Machine, decisions: Decisions
) -> set[str]:
    """`funcs` has every Func that can be stored, and those in `stored` must be."""
    free = {
        name
        for name, func in funcs.items()
        if name not in stored and not func.is_output and len(func.function.definitions) == 1
    }
    owners = _owners(funcs, free)
    bodies = {}
    for func in funcs.values():
        for stage in func.stages:
            own = work(stage, machine)
            bodies[stage] = _Body(own.arithmetic, own.loads, len(stage.accesses), stage.body.nodes)
    inlined: set[str] = set()
    hosts: set[DagStage] = set()  # of register tiles
    for name, func in reversed(funcs.items()):
        use = patterns.pointwise_use(func)
        if name not in free:
            if use and (patterns.accumulation(func) or name in stored):
                hosts.add(use[0])
            continue
        stage = func.stages[0]
        body = bodies[stage]
        # Loads of one point, by Funcs that end up in one stage, become one.
        calls = {(owners.get(s, s), a.load.args): (s, a) for s, a in func.readers()}
        dense = INSTRUCTION * func.point_bytes / machine.vector_bytes
        computing = max(body.arithmetic - dense, 0)
        stored_cost = func.points * (computing + body.loads + dense * (1 + _STORING))
        inlined_cost, gains, copies = 0.0, [], 0
        for reader, access in calls.values():
            load = load_price(access, reader, machine)
            # Each of its own loads is then made in the manner of the call.
            loads = max(body.loads, body.count * load) if load > dense else body.loads
            evaluations = [reader.points]
            if reader.id.func in free and _is_border(reader.func):  # which is inlined in its turn
                evaluations = [outer.points for outer, _ in reader.func.readers()]
            stored_cost += sum(evaluations) * load
            inlined_cost += sum(evaluations) * (computing + loads)
            copies += len(evaluations)
            gains.append((bodies[reader], loads - load))
        fits = body.size * copies <= _LARGEST_BODY
        best = fits and (inlined_cost <= stored_cost or _is_border(func))
        if stage in hosts and not use:
            best = False
        if decisions.whether(name, "inline", best) if fits else best:
            inlined.add(name)
            for consumer, extra in gains:
                consumer.arithmetic += computing
                consumer.loads += extra
                consumer.count += body.count - 1
                consumer.size += body.size
            if stage in hosts and use:
                hosts.add(use[0])
    return inlined


def terms_of_sums(funcs: FunctionDag, stored: Collection[str]) -> frozenset[str]:
    """The Funcs that only name a part of a reduction's term: it uses each point about once.

    `term[k, x, y] = a[k, y] * b[x, k]` and `acc[x, y] += term[r, x, y]` are one matrix product.
    """
    found: dict[str, DagStage] = {}  # with the reduction
    for name, func in funcs.items():
        if name in stored or func.is_output or len(func.function.definitions) > 1:
            continue
        calls = {(found.get(s.id.func, s), a.load.args) for s, a in func.readers()}
        sums = {stage for stage, _ in calls}
        if len(sums) == 1 and not func.function.boundary and not _hosts_a_sum(func, funcs):
            (stage,) = sums
            if stage.accumulates and len(calls) * stage.points <= 1.05 * func.points:
                found[name] = stage
    return frozenset(found)


def _hosts_a_sum(func: DagFunc, funcs: FunctionDag) -> bool:
    sources = (funcs.get(access.source) for access in func.stages[0].operands)
    return any(source and patterns.accumulation(source) for source in sources)


def _is_border(func: DagFunc) -> bool:
    """A boundary condition costs nothing away from the edges, unless a long sum reads it."""
    return bool(func.function.boundary) and not any(map(patterns.contraction, func.uses))


def _owners(funcs: FunctionDag, free: Collection[str]) -> dict[DagStage, DagStage]:
    """For each Func that only one stage needs, at that stage's own point, the stage."""
    owners: dict[DagStage, DagStage] = {}
    for name, func in funcs.items():
        uses = {(owners.get(s, s), a.load.args) for s, a in func.readers()}
        if name in free and len(uses) == 1:
            ((owner, at),) = uses
            labels = tuple(e.value.label if e.op is Op.COORD else None for e in at)
            if labels == func.function.args and owner.points == func.points:
                owners[func.stages[0]] = owner
    return owners
