"""Inner loops that walk across rows, or that load the same values again and again."""

import math
from collections.abc import Iterator

from loopc.analysis.footprints import lengths
from loopc.analysis.program_info import StageRun
from loopc.auto.advice.situation import (
    CpuSituation,
    Finding,
    Remedy,
    call,
    holds_others,
    listed,
    loop_names,
)
from loopc.auto.advice.vectors import transposed
from loopc.ir.directives import LoopKind
from loopc.ir.hardware import LINE_BYTES
from loopc.ir.ops import Op
from loopc.ir.text import size_text
from loopc.lowering.tree import Loop
from loopc.schedule.resolved import INLINE

_TILE = 16
_FEWEST_SUMS = 4  # in registers at once, to hide the latency of a step
_SHORTEST_SUM = 16


def _jumps(s: CpuSituation, run: StageRun, loop: Loop) -> dict[str, float]:
    """The buffers in which each step of a loop skips whole cache lines, with the bytes."""
    storages = [run.store.storages[0], *(a.storage for a in s.model.accesses[run])]
    copies = run.lanes * s.info.trips(run.nest, LoopKind.UNROLLED)
    return {
        storage.name: stride * storage.type.bytes
        for storage, stride in zip(storages, s.model.strides(run, loop), strict=True)
        if max(LINE_BYTES / storage.type.bytes, 4 * copies) <= stride < math.inf
    }


def interchanges(s: CpuSituation, run: StageRun, inner: Loop) -> Iterator[Remedy]:
    nest, stage = run.nest, run.nest.stage
    jumps, i = _jumps(s, run, inner), nest.loops.index(inner)
    outer = [loop for loop in reversed(nest.loops[:i]) if s.trips(loop) > 1]
    better = [loop for loop in outer if not jumps.keys() <= _jumps(s, run, loop).keys()]
    for loop in sorted(better, key=lambda loop: len(_jumps(s, run, loop)))[:2]:
        passed = [x.name for x in nest.loops[i : nest.loops.index(loop) : -1]]
        if loop.kind is LoopKind.SERIAL:
            order = call(stage, "reorder", loop.name, *passed)
            yield s.remedy(f"Move {stage}.{loop.name} inside {inner.name}", [order])
        if s.trips(loop) >= 2 * _TILE:
            name = loop_names(nest).after(loop.name, "i")
            tile = [call(stage, "split", loop.name, loop.name, name, _TILE)]
            tile += [call(stage, "serial", name)] * (loop.kind is not LoopKind.SERIAL)
            tile.append(call(stage, "reorder", name, *passed))
            yield s.remedy(f"Run {_TILE} steps of {stage}.{loop.name} inside {inner.name}", tile)


def strided_loops(s: CpuSituation) -> Iterator[Finding]:
    for run in s.runs:
        inner, cost = s.model.inner_loop(run.nest), s.model.costs[run]
        if inner and cost.memory > cost.arithmetic / 4 and (jumps := _jumps(s, run, inner)):
            layouts = () if run.vector else transposed(s, run, inner, 1)
            yield Finding(
                "stride",
                run.nest.stage,
                f"Each step of the inner loop {run.nest.stage}.{inner.name} jumps "
                f"{size_text(max(jumps.values()))} in {listed(jumps)}, to another cache line.",
                ("innermost_loop_extent", "unique_lines_read_per_realization"),
                cost.memory / cost.threads * 0.6,
                [*interchanges(s, run, inner), *layouts],
            )


def reloads(s: CpuSituation) -> Iterator[Finding]:
    for run in s.runs:
        nest, stage = run.nest, run.nest.stage
        definition = s.algorithm.definition(stage)
        inline = nest.realization.schedule.compute == INLINE
        domain = s.info.footprints.domain(nest, s.root if inline else nest.realization.compute)
        sizes = dict(zip(definition.variables, lengths(domain), strict=True))
        terms = math.prod(sizes[axis.name] for axis in definition.rvars)
        along = sorted(nest.schedule.vectorized_variables)
        if inline and run.vector and not along:  # it has its consumer's lanes
            along = list(definition.variables[len(definition.rvars) :][:1])
        summed = all(arg.op in (Op.VAR, Op.CONST) for arg in definition.args)
        reductions = {v for x in nest.loops if x.reduction for v in x.variables}
        if terms < _SHORTEST_SUM or not summed or len(along) != 1 or along[0] in reductions:
            continue
        if s.info.trips(nest, LoopKind.UNROLLED) < _FEWEST_SUMS and not holds_others(nest):
            func, readers = stage.func, [use.stage.func for use in nest.realization.uses]
            operands = [name for name in nest.body.reads if name in s.info.lowered.realizations]
            yield Finding(
                "reload",
                stage,
                f"{stage} adds up {terms:,} terms for one vector at a time, so each step waits for "
                "the last, and no load serves a second sum.",
                ("unrolled_loop_extent", "vector_loads_per_vector", "scalar_loads_per_vector"),
                s.time(run) * 0.7,
                [s.automatic([func, *readers, *operands]), s.automatic([func])],
            )
