"""Rough cycles for each stage of a program that was lowered for a CPU."""

import math
from collections import Counter
from functools import cached_property

from loopc.analysis.accesses import Access, loads_of, strides_along
from loopc.analysis.features import root_stage
from loopc.analysis.program_info import ProgramInfo, StageRun
from loopc.cost.counting import instructions_of
from loopc.cost.instructions import Instructions
from loopc.cost.machine import Machine
from loopc.cost.rates import Demand, Rates, cost_of
from loopc.cost.traffic import Misses, misses_of
from loopc.ir.directives import EXPANDED_KINDS, LoopKind, MemoryType
from loopc.ir.program import STACK_BYTES, Role
from loopc.lowering.tree import Loop, Nest, Realization


class CpuModel:
    global_transactions = 0.0  # only a GPU has them

    def __init__(self, info: ProgramInfo, machine: Machine) -> None:
        self.info, self.machine = info, machine
        self.trips = info.footprints.trips
        self.accesses = {run: loads_of(run) for run in info.runs.values()}
        self._strides: dict[tuple[StageRun, Loop], list[float]] = {}
        groups: dict[Nest, list[StageRun]] = {}
        for run in info.runs.values():
            groups.setdefault(root_stage(run.nest), []).append(run)
        misses: dict[StageRun, Misses] = {}
        for root, runs in groups.items():
            misses |= misses_of(info, runs, self.local_bytes[root], machine)
        counts = instructions_of(info, machine)
        self.demands = {run: self._demand(run, own, misses[run]) for run, own in counts.items()}
        self.costs = {run: cost_of(demand, Rates()) for run, demand in self.demands.items()}
        self.times = {run: cost.time for run, cost in self.costs.items()}
        self.time = max(sum(self.times.values()), 1)

    def strides(self, run: StageRun, loop: Loop) -> list[float]:
        """Elements that the store, and then each load, moves by for one step of a loop."""
        if (run, loop) not in self._strides:
            store = Access(run.store.storages[0], run.store.index)
            self._strides[run, loop] = strides_along([store, *self.accesses[run]], loop.depth)
        return self._strides[run, loop]

    def inner_loop(self, nest: Nest) -> Loop | None:
        """The innermost loop that the code really goes round."""
        rolled = (x for x in nest.loops if x.kind not in EXPANDED_KINDS)
        return next((loop for loop in reversed(list(rolled)) if self.trips(loop) > 1), None)

    @cached_property
    def local(self) -> dict[Nest, list[Realization]]:
        """What is stored inside each root stage."""
        found: dict[Nest, list[Realization]] = {}
        for r in self.info.owners.values():
            if r.storages[0].role is Role.LOCAL:
                found.setdefault(root_stage(r.nests[0]), []).append(r)
        return found

    @cached_property
    def local_bytes(self) -> Counter[Nest]:
        return Counter({nest: sum(map(bytes_of, found)) for nest, found in self.local.items()})

    def executions(self, loop: Loop) -> int:
        """About how many times the body of a loop runs."""
        return math.prod(map(self.trips, loop.path))

    def heap_allocations(self, r: Realization) -> int:
        """A buffer is made once for each task around it, and a large one comes from the heap."""
        tasks = [loop for loop in r.store.path if loop.kind is LoopKind.PARALLEL]
        on_heap = r.schedule.memory is MemoryType.Heap or bytes_of(r) > STACK_BYTES
        return self.executions(tasks[-1]) if tasks and on_heap else 0

    def _demand(self, run: StageRun, instructions: Instructions, misses: Misses) -> Demand:
        nest, cores = run.nest, self.machine.cores
        path = (loop for loop in nest.loops[-1].path if self.trips(loop) > 1)
        parallel = [loop for loop in path if loop.kind is LoopKind.PARALLEL]
        count, own = math.prod(map(self.trips, parallel)), [x for x in parallel if x.nest is nest]
        return Demand(
            instructions,
            misses,
            sum(map(self.executions, own)) / cores,
            # Inside another parallel loop, the cores are already awake.
            sum(self.executions(x) / self.trips(x) for x in parallel[:1] if x in own),
            self.heap_allocations(nest.realization) * (nest is nest.realization.nests[0]),
            count / math.ceil(count / cores),
        )


def bytes_of(r: Realization) -> int:
    return sum(storage.bytes for storage in r.storages)
