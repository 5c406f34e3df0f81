"""Cut a Program into launches and work for the CPU.

    for c: gpu_block y: gpu_thread x: ...  ->  a loop on the host, with a launch in each iteration

As in Halide, a stage with no GPU loop around it or in it runs on the host.
"""

import weakref
from collections.abc import Sequence
from itertools import groupby

from loopc.ir import build, index
from loopc.ir.directives import GPU_KINDS, LoopKind, MemoryType
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr, node, walk
from loopc.ir.extremes import greatest, least
from loopc.ir.ops import Op
from loopc.ir.program import (
    Allocate,
    Block,
    For,
    If,
    Produce,
    Program,
    Role,
    Statement,
    Storage,
    Store,
    statements,
)
from loopc.ir.rewriting import Rewriter
from loopc.ir.target import Target
from loopc.ir.types import I32, I64, INDEX
from loopc.lowering.footprints import is_inexact
from loopc.lowering.gpu.chips import Chip, chip_of
from loopc.lowering.gpu.options import chosen_options
from loopc.lowering.gpu.tasks import (
    DeviceProgram,
    HostIf,
    HostLoop,
    Space,
    Task,
    has_loop,
    stages_of,
)
from loopc.lowering.gpu.threads import fuse_threads
from loopc.lowering.gpu.webgpu import check_program
from loopc.schedule.resolved import Resolved

_cache: weakref.WeakKeyDictionary[Program, tuple[Chip, DeviceProgram]] = weakref.WeakKeyDictionary()


def check_target(resolved: Resolved, target: Target) -> None:
    """Refuse GPU loops without a GPU, and options that the target has no use for."""
    chosen_options(target)
    if target.gpu is not None:
        return
    for name, func in resolved.funcs.items():
        for dim in (dim for stage in func.stages for dim in stage.dims if dim.kind in GPU_KINDS):
            raise ScheduleError(
                f"{name}.{dim.name} is a {dim.kind.value} loop, but the target has no GPU. Pass "
                'target="host-webgpu", "host-cuda" or "amdgpu-gfx90a"; none needs a GPU to plan or '
                "to emulate."
            )


def device_program(program: Program, target: Target) -> DeviceProgram:
    """Raises if a launch asks for more than the target's GPU has."""
    assert target.gpu is not None
    chip, known = chip_of(target.gpu), _cache.get(program)
    if known is None or known[0] is not chip:
        _check_vector_loops(program)
        lowering = _HostLowering(chip)
        tasks = tuple(task for step in program.steps for task in lowering.tasks((step,)))
        _check_host_storage(program, lowering.spaces)
        made = DeviceProgram(tasks, lowering.spaces)
        if chip.adapter:
            check_program(made, chip.adapter)
        known = _cache[program] = chip, made
    return known[1]


def _check_vector_loops(program: Program) -> None:
    for s in statements(program.steps):
        if isinstance(s, For) and s.kind is LoopKind.VECTOR and has_loop(s, *GPU_KINDS):
            raise ScheduleError(
                f"{s.stage.func}.{s.name} is vectorized, but has GPU loops inside it. "
                "Reorder it inside the thread loops."
            )


def _check_host_storage(program: Program, inside: dict[Storage, Space]) -> None:
    made = [x for s in statements(program.steps) if isinstance(s, Allocate) for x in s.storages]
    for storage in (*program.storages, *made):
        if storage.memory is MemoryType.GPUShared and storage not in inside:
            raise ScheduleError(
                f"{storage.name}.store_in(MemoryType.GPUShared): shared memory belongs to one "
                f"block, and {storage.name} is stored outside any. Compute it at its consumer's "
                "innermost gpu_blocks loop."
            )


class _HostLowering:
    def __init__(self, chip: Chip) -> None:
        self.chip, self.rewriter = chip, Rewriter()
        self.spaces: dict[Storage, Space] = {}

    def tasks(self, block: Block) -> tuple[Task, ...]:
        out: list[Task] = []
        for on_gpu, group in groupby(block, lambda s: has_loop(s, *GPU_KINDS)):
            if on_gpu:
                out += [task for s in group for task in self._around_launches(s)]
            elif body := self.rewriter.block(tuple(group)):
                out.append(Produce(stages_of(body), body))
        return tuple(out)

    def _around_launches(self, s: Statement) -> tuple[Task, ...]:
        if isinstance(s, For) and s.kind in GPU_KINDS:
            return (fuse_threads(s, self.chip, self.rewriter, self.spaces),)
        if isinstance(s, For):
            return self._loop(s)
        if isinstance(s, If):
            before, (condition,) = _evaluable(self.rewriter.exprs((s.condition,)), s)
            return (*before, HostIf(condition, self.tasks(s.body)))
        assert isinstance(s, Allocate | Produce)
        for storage in s.storages if isinstance(s, Allocate) else ():
            self.rewriter.rebase(storage, role=Role.ROOT)
        return self.tasks(s.body)

    def _loop(self, loop: For) -> tuple[Task, ...]:
        """Launches go one at a time, so even a parallel loop around them is serial."""
        start, extent = self.rewriter.exprs((loop.min, loop.extent))
        name = f"\0{loop.depth}"  # no Param is called this
        first, last = least(loop.min), greatest(index.add(loop.min, loop.extent)) - 1
        counter = build.cast(INDEX, node(Op.ARG, I32, (), name))
        counter = index.minimum(index.maximum(counter, index.number(first)), index.number(last))
        with self.rewriter.binding(loop.depth, start if extent is index.ONE else counter):
            body = self.tasks(loop.body)
        if extent is index.ONE:
            return body
        before, (start, extent) = _evaluable((start, extent), loop)
        return (*before, HostLoop(name, start, extent, body))


def _evaluable(exprs: Sequence[Expr], around: Statement) -> tuple[list[Task], list[Expr]]:
    """Python works out the host's bounds and tests. One such as `i32(sin(p))`, whose last bit only
    generated code knows, is first stored by a task.
    """
    tasks: list[Task] = []
    made, stage = list(exprs), stages_of((around,))[0]
    for n, e in enumerate(exprs):
        if any(is_inexact(x) or x.op is Op.BITCAST for x in walk([e])):
            type_ = I64 if e.type is INDEX else e.type
            held = Storage(stage.func, type_, Role.ROOT, (), (), ())
            tasks.append(Produce((stage,), (Store(stage, (held,), (), (build.cast(type_, e),)),)))
            made[n] = node(Op.LOAD, type_, (), held)
    return tasks, made
