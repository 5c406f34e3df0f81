"""The lines that a plan misses in each cache, by simulation."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from loopc.api.layouts import Array, address_of, new_array
from loopc.api.noise import noise
from loopc.codegen.cpu import vectorized
from loopc.codegen.tracing.accesses import Trace
from loopc.codegen.tracing.sampling import choose_windows
from loopc.codegen.tracing.writer import SIMULATOR, Site, TracedStep, traced_step
from loopc.ir.arithmetic import round_up
from loopc.ir.errors import HalideError
from loopc.ir.hardware import LINE_BYTES, Cache, level_names
from loopc.ir.layout import Layout
from loopc.ir.program import Program, Role, Storage
from loopc.ir.snapshot import Binding
from loopc.ir.target import Target
from loopc.ir.text import size_text
from loopc.runtime import jit, memory
from loopc.runtime.caches import Counters, Simulator
from loopc.runtime.events import cell_format
from loopc.runtime.quiet import Checkpoint, compiling

#: A program with more accesses is sampled down to about this many.
MOST_ACCESSES = 16_000_000
_PAGE = 4096


class Traffic(NamedTuple):
    """Of one stage to one buffer."""

    bytes: int  # loaded and stored
    misses: tuple[int, ...]  # lines, for each level


@dataclass(frozen=True)
class CacheMisses(Sequence[dict[str, int]]):
    """For each cache, nearest first, the 64-byte lines that one run misses, by buffer name."""

    caches: tuple[Cache, ...]
    stages: dict[str, dict[str, Traffic]]  # by stage and then by buffer
    sampled: bool  # whether iterations were skipped, so that the counts are estimates
    footprint: int  # the bytes of all its buffers

    @cached_property
    def _levels(self) -> list[dict[str, int]]:
        levels: list[dict[str, int]] = [{} for _ in self.caches]
        for buffers in self.stages.values():
            for name, traffic in buffers.items():
                for level, lines in zip(levels, traffic.misses, strict=True):
                    level[name] = level.get(name, 0) + lines
        return levels

    @overload
    def __getitem__(self, level: int) -> dict[str, int]: ...
    @overload
    def __getitem__(self, level: slice) -> list[dict[str, int]]: ...
    def __getitem__(self, level: int | slice) -> Any:
        return [*map(dict, self._levels)][level]  # copies, since a Plan keeps this

    def __len__(self) -> int:
        return len(self.caches)

    @property
    def names(self) -> tuple[str, ...]:
        """Such as "L1", for each level."""
        return tuple(level_names(self)[:-1])

    @property
    def totals(self) -> tuple[int, ...]:
        return tuple(sum(level.values()) for level in self)

    def served(self, stage: str, capacities: Sequence[int]) -> dict[str, int]:
        """The bytes that a stage takes from each level, in a run that follows another.

        A level whose capacity holds all the buffers then has them already, so what is left of its
        misses is conflicts. Nearly all those of the last level are first touches, in that case.
        """
        own = self.stages.get(stage, {}).values()
        lines = [sum(traffic.misses[n] for traffic in own) for n in range(len(self))]
        warm = (
            n - lines[-1] * (self.footprint <= size)
            for n, size in zip(lines, capacities, strict=True)
        )
        sizes = [sum(traffic.bytes for traffic in own), *(n * LINE_BYTES for n in warm)]
        return dict(zip(level_names(self), sizes, strict=True))

    def __str__(self) -> str:
        head = [
            f"{n} of {size_text(c.bytes)}" for n, c in zip(self.names, self.caches, strict=True)
        ]
        rows = [["lines missed", *head]]
        rows += [[name, *(f"{level[name]:,}" for level in self)] for name in self[0]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, counts, widths[1:])])
            for name, *counts in rows
        ]
        note = "These are estimates, from a sample of the iterations."
        return "\n".join(lines + [note] * self.sampled)

    __repr__ = __str__


def simulate(
    program: Program,
    inputs: Mapping[str, Binding],
    target: Target,
    caches: tuple[Cache, ...],
    checkpoint: Checkpoint,
    budget: float = MOST_ACCESSES,
) -> CacheMisses:
    if target.gpu is not None:
        raise HalideError("Only a CPU's caches are simulated. On a GPU, see Plan.features.")
    target = Target("host") if target._missing_here() else target
    with compiling(checkpoint):
        simulator, steps = Simulator(caches), _traced(program, target, budget, checkpoint)
        code = jit.load(steps, target.machine, checkpoint)
        sites = [[slot for slot in step.slots if isinstance(slot, Site)] for step in steps]
        addresses, footprint = _addresses([[site.storage for site in own] for own in sites])
        counters = {
            site: Counters(addresses[site.storage], site.storage.type.bytes)
            for own in sites
            for site in own
        }
        cells, skipped = _Cells(program, inputs, simulator, counters), False
        for step, own, run in zip(steps, sites, code, strict=True):
            before = simulator.saved() if step.may_skip and step is not steps[-1] else None
            if simulator.run(run, cells.of(step), checkpoint):
                skipped = True
                if before:  # later steps must find all that it used, and not only the sample
                    simulator.restore(before)
                    simulator.sweep(_used({site: counters[site] for site in own}))
    return CacheMisses(caches, _by_stage(program, counters, len(caches)), skipped, footprint)


def _traced(
    program: Program, target: Target, budget: float, checkpoint: Checkpoint
) -> list[TracedStep]:
    traces: list[Trace] = []
    for step in reversed(program.steps):
        checkpoint()
        later = traces[0].computed if traces else set()
        traces.insert(0, Trace(vectorized((step,), target), later))
    windows, steps = choose_windows(traces, budget), []
    for step, trace in zip(program.steps, traces, strict=True):
        checkpoint()
        steps.append(traced_step(trace, step.stages[0], windows))
    return steps


def _addresses(used: Sequence[Sequence[Storage]]) -> tuple[dict[Storage, int], int]:
    """Where each step's buffers lie, and the bytes that they take in all.

    Each input and output starts a page, as large arrays do. The root buffers are packed as they
    are in a real run, and after them the steps share one stack.
    """
    starts: dict[Storage, int] = {}
    end = _PAGE
    for storage in dict.fromkeys(x for own in used for x in own):
        if storage.role in (Role.INPUT, Role.OUTPUT):
            starts[storage], end = end, round_up(end + storage.bytes, _PAGE) + _PAGE
    arrays = sum(storage.bytes for storage in starts)
    end += LINE_BYTES  # after malloc's header
    offsets, arena = memory.pack(memory.lifetimes(used))
    starts |= {storage: end + offset for storage, offset in offsets.items()}
    stack = 0
    for own in used:
        taken = 0
        for storage in dict.fromkeys(x for x in own if x.role is Role.LOCAL):
            starts[storage] = end + arena + taken
            taken += round_up(storage.bytes, LINE_BYTES)
        stack = max(stack, taken)
    firsts = {x: start - x.span.lo.lo * x.type.bytes for x, start in starts.items()}
    return firsts, arrays + arena + stack


def _used(counters: Mapping[Site, Counters]) -> list[range]:
    """The end of each buffer, for as many lines as a step may have fetched from it."""
    fetched: dict[Storage, float] = {}
    ends: dict[Storage, int] = {}
    for (_, storage), own in counters.items():
        fetched[storage] = fetched.get(storage, 0) + own.misses[0] * LINE_BYTES
        ends[storage] = own.address + (storage.span.hi.hi + 1) * storage.type.bytes
    return [range(ends[x] - int(min(size, x.bytes)), ends[x]) for x, size in fetched.items()]


def _by_stage(
    program: Program, counters: Mapping[Site, Counters], levels: int
) -> dict[str, dict[str, Traffic]]:
    """In the order of the pipeline. The elements of a Tuple count as one buffer."""
    algorithm = program.algorithm
    ranks = {name: n for n, name in enumerate((*algorithm.inputs, *algorithm.functions))}
    sums: dict[str, dict[str, Any]] = {}
    for site in sorted(
        counters, key=lambda s: (ranks[s.stage.func], s.stage, ranks[s.storage.name])
    ):
        own, buffers = counters[site], sums.setdefault(str(site.stage), {})
        counts = np.array([own.bytes, *own.misses[:levels]])
        buffers[site.storage.name] = buffers.get(site.storage.name, 0) + counts
    return {
        stage: {name: Traffic(round(n[0]), tuple(map(round, n[1:]))) for name, n in own.items()}
        for stage, own in sums.items()
    }


class _Cells:
    """The arguments of traced steps. Only a buffer that decides addresses gets real memory."""

    def __init__(
        self,
        program: Program,
        inputs: Mapping[str, Binding],
        simulator: Simulator,
        counters: Mapping[Site, Counters],
    ) -> None:
        self.program, self.inputs = program, inputs
        self.pointers: dict[Any, int] = {SIMULATOR: simulator.address}
        self.pointers |= {site: ctypes.addressof(own) for site, own in counters.items()}
        self.arrays: list[Array] = []

    def of(self, step: TracedStep) -> bytes:
        return b"".join(map(self._cell, step.slots))

    def _cell(self, slot: Any) -> bytes:
        if isinstance(slot, Storage) and slot not in self.pointers:
            self.arrays.append(self._array(slot))
            self.pointers[slot] = address_of(self.arrays[-1])
        if slot in self.pointers:
            return struct.pack("=Q", self.pointers[slot])
        form = cell_format([self.program.algorithm.parameters[slot].type])
        return struct.pack(f"={form}", self.program.sizes.parameters.get(slot, 0))

    def _array(self, storage: Storage) -> Array:
        name, dtype = storage.name, storage.type.dtype
        layout = Layout((0,) * len(storage.extents), storage.extents, storage.strides)
        if storage.role is Role.INPUT and name not in self.inputs:
            return noise(name, dtype, layout).array
        array = new_array(name, dtype, layout)
        array[...] = self.inputs[name].array if storage.role is Role.INPUT else 0
        return array
