"""Make each stored Func a kernel of its own, or a member of the one that reads it.

A sum that is read point by point goes in its consumer's registers, and a stencil's producer in
the block's shared memory. A contraction does both: its operands pass through shared memory on
their way to a register tile in each thread.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from loopc.auto import patterns
from loopc.auto.dag import SMALL, DagFunc, DagLoad, DagStage, FunctionDag, extents_of, needed
from loopc.auto.decisions import Decisions
from loopc.auto.gpu import tiles
from loopc.auto.gpu.tiles import BlockAxis, GpuLoopWriter
from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.arithmetic import floor_power
from loopc.ir.directives import Directive, MemoryType
from loopc.ir.intervals import Box, between
from loopc.lowering.gpu.chips import Chip
from loopc.lowering.gpu.webgpu import WORD_BYTES, beyond, has_atomics
from loopc.schedule.associativity import monoid_of
from loopc.schedule.draft import level_directive
from loopc.schedule.names import Names
from loopc.schedule.resolved import ROOT, Level

_BLOCK_THREADS = 256
#: Leaves room for several blocks on an SM.
_SHARED_BYTES = 24 << 10
#: A member may compute this many times its points, which is still cheaper than global memory.
_MOST_RECOMPUTATION = 2.0
_MOST_MEMBERS = 12
#: Steps that one GPU thread takes in about the time of a round trip to the host.
_LONGEST_SERIAL = 1 << 14


@dataclass(eq=False)
class _Kernel:
    leader: DagStage
    sides: tuple[BlockAxis, ...]
    block: Level
    thread: Level
    domains: dict[DagStage, Box] = field(default_factory=dict)  # of each stage, in a middle block
    blocks: int = 1
    shared_bytes: int = 0
    in_threads: set[DagStage] = field(default_factory=set)


class Kernels:
    """`every` has each Func that could be stored, and `funcs` those that are."""

    def __init__(
        self,
        algorithm: Algorithm,
        every: FunctionDag,
        funcs: FunctionDag,
        frozen: Collection[str],
        names: Names,
        chip: Chip,
        decisions: Decisions,
        *,
        reassociate: bool,
        fuse: bool,
    ) -> None:
        self.funcs, self.frozen, self.names, self.chip = funcs, frozen, names, chip
        self.decisions, self.reassociate, self.fuse = decisions, reassociate, fuse
        self.directives: list[Directive] = []
        self.kernel_of: dict[DagStage, _Kernel] = {}
        self.algorithm, self.every, self.done = algorithm, every, set(frozen)
        self.wrapped: set[tuple[str, str]] = set()
        for name, func in funcs.items():
            if name not in self.done and not (fuse and self._join(func)):
                if not func.is_output:
                    self.directives.append(level_directive(name, "compute_at", ROOT))
                for stage in func.stages:
                    self._launch(stage)

    def _launch(self, stage: DagStage) -> None:
        if self._needs_the_host(stage):
            return
        if self._scatters_atomically(stage):
            self._atomic(stage)
        elif stage.pure and not (self.fuse and self._contraction(stage)):
            kernel = self._start(stage, self._sides(stage))
            if self.fuse and (found := patterns.transposed(stage)) and len(kernel.sides) > 1:
                for access in found[1] if kernel.sides[1].var == found[0] else ():
                    self._stage_in(stage, access, kernel, kernel.block, kernel.sides[1].points)
        elif not stage.pure and stage.points <= _LONGEST_SERIAL:
            self.directives.append(Directive(stage.id, "gpu_single_thread"))

    def _needs_the_host(self, stage: DagStage) -> bool:
        """Whether it computes in a type that the GPU lacks."""
        adapter, body = self.chip.adapter, stage.body
        roots = (*body.index, *body.values, body.predicate)
        return adapter is not None and beyond(adapter, roots) is not None

    def _sides(self, stage: DagStage) -> tuple[BlockAxis, ...]:
        extents, pick = stage.extents, self.decisions.pick
        long = [var for var in stage.pure if extents[var] > SMALL] or stage.pure[:1]
        if (across_rows := patterns.transposed(stage)) and across_rows[0] in long[1:]:
            long.insert(1, across_rows[0])
        points = math.prod(extents[var] for var in stage.pure)
        ample = points >= 4 * self.chip.units * _BLOCK_THREADS
        sizes = [n for n in (64, 128, 256, 512) if n <= self.chip.max_threads]
        size = pick(stage.id, "threads", _BLOCK_THREADS if ample else 64, sizes)
        if len(long) == 1:
            return (BlockAxis(long[0], min(size, _covering(extents[long[0]]))),)
        x, y = long[:2]
        width = min(pick(stage.id, "threads across", 32, (16, 32, 64)), _covering(extents[x]))
        height = min(size // width, floor_power(extents[y]))
        # An update's tail is guarded, and a guard in a sum would keep it out of registers.
        fits = [n for n in (4, 2, 1) if height * n <= extents[y]]
        fits = [n for n in fits if not stage.id.number or extents[y] % n == 0]
        best = fits[0] if ample and stage.body.nodes < 400 else 1
        rows = pick(stage.id, "rows a thread", best, fits)
        return BlockAxis(x, width), BlockAxis(y, height, rows)

    def _start(self, stage: DagStage, sides: tuple[BlockAxis, ...]) -> _Kernel:
        loops, block, thread = tiles.launch(stage, sides)
        self.directives += loops.directives
        kernel = self.kernel_of[stage] = _Kernel(stage, sides, block, thread, in_threads={stage})
        sizes = dict.fromkeys(stage.pure, 1) | {side.var: side.points for side in sides}
        sizes |= {var: stage.extents[var] for var in tiles.channels(stage, sides)}
        box = []
        for var, side in zip(stage.extents, stage.domain, strict=True):
            size = min(sizes.get(var, stage.extents[var]), stage.extents[var])
            start = side.lo.lo + (stage.extents[var] - size) // 2
            box.append(between(start, start + size - 1))
            kernel.blocks *= -(-stage.extents[var] // size)
        kernel.domains[stage] = tuple(box)
        return kernel

    def _join(self, func: DagFunc) -> bool:
        kernels = {self.kernel_of.get(use) for use in func.uses}
        if func.is_output or len(kernels) > 1 or (kernel := next(iter(kernels), None)) is None:
            return False
        if not func.order or any(len(stage.pure) < len(func.order) for stage in func.stages):
            return False
        if any(map(self._needs_the_host, func.stages)):
            return False
        box = needed(func.name, [(use, kernel.domains[use]) for use in func.uses])
        assert box is not None
        points, use = math.prod(extents_of(box)), patterns.pointwise_use(func)
        if len(kernel.domains) > _MOST_MEMBERS:
            return False
        if use and use[0] in kernel.in_threads:
            if not self.decisions.whether(func.name, "in registers", True):
                return False
            self.directives.append(level_directive(func.name, "compute_at", kernel.thread))
            kernel.in_threads.update(func.stages)
            self.directives += [d for s in func.stages for d in tiles.in_one_thread(s).directives]
        else:
            each = max(func.point_bytes, WORD_BYTES) if self.chip.adapter else func.point_bytes
            size, most = (
                kernel.shared_bytes + points * each,
                min(_SHARED_BYTES, self.chip.shared_limit),
            )
            # A long sum outweighs its trip through memory: it must not be repeated, or lack blocks.
            long = func.stages[-1].terms >= 16
            cheap = points * kernel.blocks <= (1.1 if long else _MOST_RECOMPUTATION) * func.points
            cheap = cheap and (not long or kernel.blocks >= self.chip.units)
            if size > most or not self.decisions.whether(func.name, "shared", cheap):
                return False
            kernel.shared_bytes = size
            self.directives.append(level_directive(func.name, "compute_at", kernel.block))
            for stage in func.stages:
                tiles.distribute(loops := tiles.loops_of(stage), stage.pure, kernel.sides)
                self.directives += loops.directives
        kernel.domains |= func.domains(box)
        self.kernel_of |= dict.fromkeys(func.stages, kernel)
        return True

    def _contraction(self, leader: DagStage) -> bool:
        """Give a stage the tiling that suits a contraction which it reads point by point."""
        for name in leader.body.reads:
            if (func := self.funcs.get(name)) is None or name in (*self.done, leader.id.func):
                continue
            use, update = patterns.pointwise_use(func), patterns.accumulation(func)
            found = update and patterns.contraction(update)
            if any(map(self._needs_the_host, func.stages)):
                continue
            if use and update and found and update.terms > 32 and len(use[1]) == len(func.order):
                dims = func.vector or "", found.across
                if self.decisions.whether(name, "stage operands", True):
                    self._tile_contraction(leader, update, dims, use[1])
                    return True
        return False

    def _tile_contraction(
        self, leader: DagStage, update: DagStage, dims: tuple[str, str], outer_vars: dict[str, str]
    ) -> None:
        func, own = update.func, []
        ample = func.points >= self.chip.units * 128 * 128
        for dim in dims:
            threads = min(16, floor_power(func.extents[dim]))
            fits = [n for n in (8, 4, 2, 1) if threads * n <= func.extents[dim]]
            best = fits[0] if ample and dim != dims[0] else min(fits[0], 4)
            own.append(
                BlockAxis(dim, threads, self.decisions.pick(update.id, f"{dim} each", best, fits))
            )
        kernel = self._start(leader, tuple(s._replace(var=outer_vars[s.var]) for s in own))
        del self.kernel_of[leader]  # its shared memory is for the operands
        self.done.add(func.name)
        self.directives.append(level_directive(func.name, "compute_at", kernel.block))
        self.directives.append(Directive(StageId(func.name), "store_in", (MemoryType.Register,)))
        steps = self.decisions.pick(update.id, "terms a turn", 16, (8, 16, 32))
        for stage in func.stages:
            loops, staging_level = tiles.across_threads(stage, tuple(own), steps)
            self.directives += loops.directives
            for access in patterns.streamed(stage) if stage is update else ():
                if not all(access.stride(dim) for dim in dims):
                    by_terms = access.stride(stage.rvars[0]) == 1
                    self._stage_in(stage, access, kernel, staging_level, steps * by_terms)

    def _stage_in(
        self, stage: DagStage, access: DagLoad, kernel: _Kernel, level: Level, row: int
    ) -> None:
        """Copy what a block reads of an operand into shared memory, along the operand's rows.

        `row` is their length, if they are read down the columns. Rows of an odd length start in
        different banks.
        """
        reader, source = stage.id.func, self._called(stage, access.source)
        if source is None or source in self.frozen or (source, reader) in self.wrapped:
            return
        self.wrapped.add((source, reader))
        known = self.algorithm.functions.get(source)
        args = list(known.args if known else (f"_{d}" for d in range(len(access.strides))))
        copy = self.names.fresh(f"{source}_in_{reader}")
        self.directives.append(Directive(StageId(source), "in_", (reader,), copy))
        self.directives.append(level_directive(copy, "compute_at", level))
        self.kernel_of.pop(stage, None)  # what it reads through the copy must stay at root
        loops, dims = GpuLoopWriter(StageId(copy), args), args
        if source == access.source:
            dims = sorted(args, key=lambda var: abs(access.strides[args.index(var)]))
        elif source in self.every:
            reads = self.every[source].stages[0].accesses
            dims = sorted(args, key=lambda var: sum(a.stride(var) for a in reads) or math.inf)
        if dims != args:
            loops.add("reorder_storage", *dims)
            loops.reorder(dims)
        tiles.distribute(loops, dims, kernel.sides)
        if row and len(dims) > 1:
            loops.add("align_storage", dims[0], row | 1)
        self.directives += loops.directives

    def _called(self, stage: DagStage, source: str) -> str | None:
        """What a Func's one read of `source` is written as: that, or an inlined Func before it."""
        functions, reaches = self.algorithm.functions, {source}
        for name, function in functions.items():
            if name not in self.funcs and not reaches.isdisjoint(function.definitions[0].callees):
                reaches.add(name)
        own = [(s, name) for s in stage.func.stages for name in s.definition.callees]
        found = [(s, name) for s, name in own if name in reaches]
        return found[0][1] if len(found) == 1 and found[0][0] is stage else None

    def _scatters_atomically(self, stage: DagStage) -> bool:
        if stage.terms < 1024 or stage.accumulates or len(stage.definition.values) > 1:
            return False
        monoid = monoid_of(stage.id.func, stage.definition)
        if self.chip.adapter and not has_atomics(self.chip.adapter, stage.body.values[0].type):
            return False
        safe = monoid and monoid.commutative and (monoid.exact or self.reassociate)
        return bool(safe) and stage.points // stage.terms < self.chip.units * _BLOCK_THREADS

    def _atomic(self, stage: DagStage) -> None:
        loops = tiles.loops_of(stage)
        along = max(stage.rvars, key=lambda rvar: min(stage.extents[rvar], self.chip.lanes))
        loops.add("atomic")
        outer, inner = loops.halve(along, min(_BLOCK_THREADS, _covering(stage.extents[along])))
        rest = [var for var in (*stage.rvars, *stage.pure) if var != along]
        loops.reorder([inner, outer, *rest])
        loops.add("gpu_threads", inner)
        for loop in (outer, *rest):
            loops.add("gpu_blocks", loop)
        self.directives += loops.directives


def _covering(extent: int) -> int:
    return 1 << (extent - 1).bit_length()
