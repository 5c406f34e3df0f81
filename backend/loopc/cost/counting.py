"""About how many instructions each stage runs: in whole vectors, in tails and in loops."""

import math
from itertools import combinations

from loopc.analysis.counting import LoopContext
from loopc.analysis.program_info import ProgramInfo, StageRun
from loopc.cost.body import Body, Surroundings
from loopc.cost.instructions import Instructions
from loopc.cost.machine import Machine
from loopc.ir import index
from loopc.ir.directives import EXPANDED_KINDS, LoopKind
from loopc.ir.program import Role, Storage
from loopc.lowering.tree import Realization

#: Trips past which a loop's exit is not predicted.
_LONG_LOOP = 48
#: A masked vector costs as much as this many whole ones.
_MASKED = 1.5


def instructions_of(info: ProgramInfo, machine: Machine) -> dict[StageRun, Instructions]:
    in_registers: set[Storage] = set()
    produced_in: dict[Storage, int] = {}
    for r in info.owners.values():
        loops = sum(index.loop_bit(loop.depth) for loop in r.compute.path[1:])
        produced_in |= dict.fromkeys(r.storages, loops)
        in_registers.update(r.storages if _in_registers(info, r, machine) else ())
    around = Surroundings(machine, info.footprints.trips, in_registers, produced_in, {})
    return {run: _count(info, run, Body(run, around)) for run in info.runs.values()}


def _in_registers(info: ProgramInfo, r: Realization, machine: Machine) -> bool:
    """Whether it is a small local buffer that no rolled loop indexes."""
    if r.storages[0].role is not Role.LOCAL or r.store is not r.compute:
        return False
    readers = (loop for nest in r.uses for loop in nest.loops if loop.depth > r.compute.depth)
    own = (loop for nest in r.nests for loop in nest.loops if not loop.reduction)
    return sum(x.bytes for x in r.storages) <= machine.registers * machine.vector_bytes and all(
        loop.kind in EXPANDED_KINDS or info.footprints.trips(loop) == 1 for loop in (*own, *readers)
    )


def _count(info: ProgramInfo, run: StageRun, body: Body) -> Instructions:
    around = info.trips(run.nest, LoopKind.VECTOR, own=False)
    found, trips = Instructions(productions=run.productions / around), info.footprints.trips
    vectors = [loop for loop in body.loops if loop.kind is LoopKind.VECTOR][-3:]
    # Of nested vector loops, the code generator unrolls those that would make it gather.
    choices = (kept for n in range(len(vectors), 0, -1) for kept in combinations(vectors, n))
    best = min(map(body.one_point, choices), key=lambda way: way.total, default=None)
    scalars = run.points
    if best is not None:
        whole, scalars = run.vectors * run.lanes, run.scalars
        found.add(best, whole)
        narrowest = min(storage.type.bytes for storage in run.store.storages)
        if scalars and narrowest >= body.machine.masked_bytes and not run.store.atomic:
            found.add(best, _MASKED * max(_vectors_begun(info, run) * run.lanes - whole, scalars))
            scalars = 0
    if scalars:
        found.add(body.one_point(()), scalars)
    times = max(run.points / math.prod(map(trips, body.loops)), 1)
    for loop in body.loops:
        if loop.nest is run.nest and loop.kind is LoopKind.SERIAL:
            found.entries += times
            found.long_entries += times * (trips(loop) > _LONG_LOOP)
            found.iterations += times * trips(loop)
        times *= 1 if loop.kind is LoopKind.VECTOR else trips(loop)
    body.share_values()
    return found


def _vectors_begun(info: ProgramInfo, run: StageRun) -> int:
    """Whole ones and partial ones."""
    assert run.vector is not None
    bit, context = index.loop_bit(run.vector.depth), run.context
    loops = tuple(loop for loop in context.loops if loop is not run.vector)
    if any(loop.extent.uses & bit for loop in loops):
        return run.vectors + run.scalars
    return info.count(LoopContext(loops, tuple(t for t in context.tests if not t.uses & bit)))
