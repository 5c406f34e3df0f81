"""How the loads and the store of a stage move through memory as one of its loops runs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loopc.analysis.numeric import Span, over_arrays
from loopc.analysis.survey import Run, Survey
from loopc.ir import index
from loopc.ir.directives import LoopKind
from loopc.ir.expr import MEMORY, Expr, walk
from loopc.ir.ops import Op
from loopc.ir.program import Storage

#: Up to this stride the code generator loads whole vectors and shuffles them.
SHUFFLED_STRIDE = 4


class Access(NamedTuple):
    storage: Storage
    coordinates: tuple[Expr, ...]


class Loads(NamedTuple):
    """For one vector of a stage. A load that an unrolled loop shares counts as a fraction."""

    broadcasts: float
    vectors: float
    gathered: dict[str, float]  # how many gathers from each Func or input
    each_point: float


def loads_of(run: Run) -> list[Access]:
    roots = [*run.store.index, *run.store.values, *run.reach.tests]
    nodes = walk(roots, lambda e: e.uses & MEMORY)
    loads = (Access(e.value, e.args) for e in nodes if e.op is Op.LOAD)
    # Any other is read further out, to find the bounds of a region.
    return [load for load in loads if load.storage.name in run.nest.body.reads]


def stretches(
    accesses: Sequence[Access], depth: int, steps: int, counters: dict[int, Span]
) -> list[int | None]:
    """How many elements each access spans over the first steps of a loop, or None if data decides.

    The other loops stand at `counters`, so clamps that only act at the edges do not count.
    """
    bit = index.loop_bit(depth)
    moving = list({e: None for _, at in accesses for e in at if e.uses & bit})
    scattered = {
        e for e in moving if any(a.uses & bit and a.uses & MEMORY for a in index.terms(e)[0])
    }

    def leaf(e: Expr) -> Any:
        if e.op is not Op.LOOP:
            return 0
        if e.value.depth != depth:
            return counters[e.value.depth][0]
        return np.arange(steps) + max(min(counters[depth][0], e.hi + 1 - steps), 0)

    # A constant offset does not change how a coordinate moves, so a stencil's taps share one.
    shapes = {e: index.plus(e, -index.terms(e)[1]) for e in moving if e not in scattered}
    roots = list(dict.fromkeys(shapes.values()))
    places = dict(zip(roots, over_arrays(roots, leaf), strict=True))
    known: dict[tuple[tuple[Expr | None, int], ...], int | None] = {}
    found = []
    for storage, at in accesses:
        pairs = zip(at, storage.strides, strict=True)
        key = tuple((shapes.get(e), stride) for e, stride in pairs if e.uses & bit)
        if key not in known:
            parts = [places[e] * k for e, k in key if e is not None and places[e] is not None]
            known[key] = int(np.ptp(sum(parts))) + 1 if len(parts) == len(key) else None
        found.append(known[key])
    return found


def count_loads(survey: Survey, run: Run) -> Loads:
    accesses, lanes = loads_of(run), run.lanes
    block = []  # the unrolled loops that no serial loop separates from the statement
    for loop in reversed(run.nest.loops):
        if loop.kind is LoopKind.UNROLLED:
            block.append(loop)
        elif loop.kind is not LoopKind.VECTOR and loop.extent is not index.ONE:
            break
    reaches: Sequence[int | None] = [1] * len(accesses)
    if run.vector:
        counters = survey.footprints.counters(run.nest.loops[-1])
        reaches = stretches(accesses, run.vector.depth, lanes, counters)
    broadcasts = vectors = each_point = 0.0
    gathered: dict[str, float] = {}
    for (storage, at), stretch in zip(accesses, reaches, strict=True):
        idle = (x for x in block if not any(e.uses & index.loop_bit(x.depth) for e in at))
        share = 1 / math.prod(max(loop.extent.hi, 1) for loop in idle)
        each_point += share
        if stretch == 1:
            broadcasts += share
        elif stretch is None or stretch > SHUFFLED_STRIDE * lanes:
            gathered[storage.name] = gathered.get(storage.name, 0) + share
        else:
            vectors += share * -(-stretch // lanes)
    return Loads(broadcasts, vectors, gathered, each_point)
