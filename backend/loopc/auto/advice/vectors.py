"""Stages that leave the vector unit idle: scalar ones, narrow vectors and gathers."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopc.analysis.accesses import count_loads
from loopc.analysis.program_info import StageRun
from loopc.auto.advice.situation import CpuSituation, Finding, Remedy, call, listed
from loopc.ir import index
from loopc.ir.arithmetic import floor_power
from loopc.ir.directives import Directive, LoopKind
from loopc.ir.strides import SHUFFLED_STRIDE
from loopc.lowering.tree import Loop
from loopc.schedule import edits, loop_edits
from loopc.schedule.associativity import monoid_of
from loopc.schedule.resolved import INLINE

_FEWEST_LANES = 4
#: An inner loop this short, such as one over colours, is unrolled around the vector.
_SHORT = 4
#: A body with fewer operations than this has registers to spare for two vectors at a time.
_SMALL_BODY = 200
_GATHER_PRICE = 8


class _Vectorized(NamedTuple):
    run: StageRun
    loop: Loop
    lanes: int
    directives: list[Directive]

    @property
    def action(self) -> str:
        return f"Vectorize {self.directives[0].stage} along {self.loop.name} by {self.lanes}"


def _price(s: CpuSituation, run: StageRun, loop: Loop) -> float:
    """Of the loads and the store, if a loop were the vector."""
    prices = [_GATHER_PRICE if n > SHUFFLED_STRIDE else n for n in s.model.strides(run, loop)]
    return prices[0] + sum(prices)


def _is_dense(s: CpuSituation, run: StageRun, loop: Loop) -> bool:
    strides = s.model.strides(run, loop)
    return strides[0] <= SHUFFLED_STRIDE >= statistics.median_low(strides)


def _best_loop(s: CpuSituation, run: StageRun, loops: Sequence[Loop]) -> Loop | None:
    kinds = (LoopKind.SERIAL, LoopKind.PARALLEL)
    free = [x for x in loops if x.kind in kinds and not x.reduction and not x.shared]
    long = [loop for loop in reversed(free) if s.trips(loop) >= _FEWEST_LANES]
    return min(long, key=lambda loop: _price(s, run, loop), default=None)


def _vectorized(s: CpuSituation, run: StageRun, loop: Loop) -> _Vectorized:
    nest, stage, native = run.nest, run.nest.stage, s.native_lanes(run)
    roomy = s.trips(loop) >= 8 * native and nest.body.nodes < _SMALL_BODY
    lanes = min(native * (1 + roomy), floor_power(s.trips(loop)))
    inside = [x for x in nest.loops[: nest.loops.index(loop) : -1] if x.kind is not LoopKind.VECTOR]
    short = [x for x in inside if not x.reduction and x.extent.lo == x.extent.hi <= _SHORT]
    sites = any(x.computed or x.stored for x in inside)
    directives = [
        call(stage, "unroll", x.name)
        for x in short
        if x.kind is LoopKind.SERIAL and x.extent.hi > 1 and not sites
    ]
    rest = [x for x in inside if sites or x not in short]
    summing = any(not any(e.uses & index.loop_bit(x.depth) for e in run.store.index) for x in rest)
    pinned = sites or loop.computed or loop.kind is LoopKind.PARALLEL
    if rest and not (summing or pinned) and _is_dense(s, run, loop):
        directives.append(call(stage, "reorder", loop.name, *(x.name for x in rest)))
        rest = []
    directives.append(call(stage, "vectorize", loop.name, lanes))
    if rest:  # a sum stays in its register while the loops inside go round
        name = s.implied_inner(nest, "vectorize", loop)
        directives.append(call(stage, "reorder", name, *(x.name for x in inside)))
    return _Vectorized(run, loop, lanes, directives)


def _host(s: CpuSituation, run: StageRun) -> StageRun:
    """A reduction that is left inline, such as `sum`, takes its vectors from its consumer."""
    nest = run.nest
    while nest.realization.schedule.compute == INLINE and nest.realization.compute.nest:
        nest = nest.realization.compute.nest
    return s.info.runs.get(nest, run)


def scalar_stages(s: CpuSituation) -> Iterator[Finding]:
    hosts: dict[StageRun, _Vectorized] = {}
    for run in (run for run in s.runs if not run.vector):
        host = _host(s, run)
        if host not in hosts and (loop := _best_loop(s, run, host.nest.loops)):
            hosts[host] = _vectorized(s, host, loop)._replace(run=run)
    found = list(hosts.values())
    # Where most accesses would be gathers there is little to gain, so those are tried apart.
    dense = [v for v in found if _is_dense(s, v.run, v.loop)]
    for group in (dense, *([v] for v in found if v not in dense)):
        if not group:
            continue
        first, names = group[0], listed(v.run.nest.stage for v in group)
        action = first.action if len(group) == 1 else f"Vectorize {names}"
        remedies = [s.remedy(action, (d for v in group for d in v.directives))]
        remedies += [s.remedy(first.action, first.directives)] * (len(group) > 1)
        yield Finding(
            "scalar",
            first.run.nest.stage,
            f"{names} {'computes' if len(group) == 1 else 'compute'} one point at a time, where "
            f"a vector holds {s.native_lanes(first.run)}.",
            ("vector_size", "native_vector_size", "num_scalars"),
            sum(s.time(v.run) for v in group) * (0.8 if group is dense else 0.2),
            remedies,
        )


def scalar_sweeps(s: CpuSituation) -> Iterator[Finding]:
    """Updates that have no Var to vectorize along. An RVar may do, or a diagonal of two."""
    for run in s.runs:
        stage, loops = run.nest.stage, run.nest.loops
        definition = s.algorithm.definition(stage)
        if run.vector or _best_loop(s, _host(s, run), _host(s, run).nest.loops):
            continue
        if any(loop.reduction for loop in loops) and not monoid_of(stage.func, definition):
            yield Finding(
                "scalar",
                stage,
                f"{stage} computes one point at a time, where a vector holds "
                f"{s.native_lanes(run)}. Points of its RDom that do not need each other can share "
                "one: those of a row, or after a skew those of a diagonal.",
                ("vector_size", "native_vector_size", "num_scalars"),
                s.time(run) * 0.8,
                [s.automatic([stage.func])],
            )


def _own_vector(run: StageRun) -> Loop | None:
    return next((x for x in run.nest.loops if run.vector and x.depth == run.vector.depth), None)


def narrow_vectors(s: CpuSituation) -> Iterator[Finding]:
    for run in s.runs:
        if not (vector := _own_vector(run)):
            continue
        stage, native = run.nest.stage, s.native_lanes(run)
        variables = s.algorithm.definition(stage).variables
        domain = s.info.footprints.domain(run.nest, run.nest.realization.compute)
        along = vector.variables
        room = max(hi - lo + 1 for v, (lo, hi) in zip(variables, domain, strict=True) if v in along)
        lanes = min(native, floor_power(room))
        if lanes > run.lanes:
            action = f"Give {stage} {lanes} lanes"
            yield Finding(
                "narrow_vector",
                stage,
                f"{stage} uses {run.lanes} lanes, where a vector holds {native}.",
                ("vector_size", "native_vector_size", "num_vectors"),
                s.time(run) * (1 - run.lanes / lanes),
                [s.edit(action, loop_edits.set_split, stage, vector.name, factor=lanes)],
            )


def _along_another_loop(s: CpuSituation, run: StageRun, vector: Loop) -> Iterator[Remedy]:
    nest = run.nest
    along = vector.variables
    others = [x for x in nest.loops if along.isdisjoint(x.variables)]
    loop = _best_loop(s, run, others)
    if loop and _price(s, run, loop) < _price(s, run, vector):
        new = _vectorized(s, run, loop)
        scalar = s.edit("", loop_edits.set_kind, nest.stage, vector.name, LoopKind.SERIAL)
        yield Remedy(new.action, lambda: edits.add(scalar.build(), *new.directives))


def transposed(s: CpuSituation, run: StageRun, loop: Loop, least: float) -> Iterator[Remedy]:
    """Lay out each buffer that a loop strides through so that it runs along the rows."""
    touched = [(run.store.storages[0], run.store.index), *s.model.accesses[run]]
    done: set[str] = set(s.algorithm.outputs)
    for (storage, at), stride in zip(touched, s.model.strides(run, loop), strict=True):
        moving = [d for d, e in enumerate(at) if e.uses & index.loop_bit(loop.depth)]
        r = s.info.owners.get(storage)
        if r and stride > least and len(moving) == 1 and storage.name not in done:
            done.add(storage.name)
            yield from s.stored_along(r, r.function.args[moving[0]])


def gathers(s: CpuSituation) -> Iterator[Finding]:
    for run in s.runs:
        if not (vector := _own_vector(run)):
            continue
        stage, gathered = run.nest.stage, count_loads(run).gathered
        faults = [f"gathers from {listed(gathered)}"] if gathered else []
        faults += ["scatters its results"] * (s.model.strides(run, vector)[0] > SHUFFLED_STRIDE)
        if faults:
            action = f"Make {stage} scalar"
            yield Finding(
                "gather",
                stage,
                f"{stage} {' and '.join(faults)} one lane at a time: neighbouring lanes are not "
                "neighbours in memory.",
                ("scalar_loads_per_vector", "vector_loads_per_vector", "vector_size"),
                s.time(run) / 2,
                [
                    *_along_another_loop(s, run, vector),
                    *transposed(s, run, vector, SHUFFLED_STRIDE),
                    s.edit(action, loop_edits.set_kind, stage, vector.name, LoopKind.SERIAL),
                    s.automatic([stage.func]),
                ],
            )
