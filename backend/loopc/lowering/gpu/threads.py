"""Turn a nest of block and thread loops into the code of one thread.

    gpu_block b:                                 if thread.x < 34: rows[thread.x] = ...
      gpu_thread i in 34: rows[i] = ...    ->    barrier
      gpu_thread j in 32: out[b, j] = ...        if thread.x < 32: out[block.x, thread.x] = ...

The innermost thread loop of each stage is x, and a block is as long along each axis as the
longest loop. Every thread must reach every barrier, so a test that differs between threads is
pushed inwards until no barrier can lie inside it.
"""

from dataclasses import replace
from math import prod

from loopc.ir import build, index
from loopc.ir.directives import GPU_KINDS, OUTERMOST, LoopKind, MemoryType
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import FALSE, MEMORY, TRUE, Expr
from loopc.ir.extremes import greatest, least
from loopc.ir.program import (
    Allocate,
    Block,
    For,
    If,
    Mark,
    Prefetch,
    Produce,
    Role,
    Statement,
    Storage,
    Store,
    children,
    statements,
)
from loopc.ir.rewriting import Rewriter
from loopc.lowering.gpu.barriers import with_barriers
from loopc.lowering.gpu.chips import MAX_PRIVATE_BYTES, Chip
from loopc.lowering.gpu.registers import distribute
from loopc.lowering.gpu.shared import lay_out
from loopc.lowering.gpu.tasks import (
    THREAD_BITS,
    Launch,
    Shape,
    Space,
    block_index,
    has_loop,
    stages_of,
    thread_index,
)

_BLOCK, _THREAD = GPU_KINDS
_MAX_GRID = (2**31 - 1, 65535, 65535)


def fuse_threads(nest: For, chip: Chip, rewriter: Rewriter, spaces: dict[Storage, Space]) -> Launch:
    """`rewriter` has bound the host's loop counters. `spaces` gains the storages made inside."""
    fuser = _Fuser(nest, chip, rewriter, spaces)
    body = fuser.collective((nest,))
    body, distributed = distribute(body, fuser.to_distribute, fuser.threads)
    private = (*fuser.private, *distributed)
    if (size := sum(storage.bytes for storage in private)) > MAX_PRIVATE_BYTES:
        largest = max(private, key=lambda storage: storage.bytes)
        raise ScheduleError(
            f"Each thread of {nest.stage} needs {size:,} bytes of its own, {largest.bytes:,} of "
            f"them for {largest.name}, and the limit is {MAX_PRIVATE_BYTES:,}. Compute "
            f"{largest.name} further in, or at root."
        )
    shared = lay_out(body, fuser.shared, nest.stage, chip)
    body = with_barriers(body, shared, private)
    return Launch(nest.stage, fuser.grid, fuser.threads, body, shared, private)


def _axes(s: Statement, kind: LoopKind, found: dict[For, int]) -> int:
    """Give each loop of a kind its axis in `found`, 0 for the innermost. Returns how many nest."""
    inside = max((_axes(child, kind, found) for child in children(s)), default=0)
    if isinstance(s, For) and s.kind is kind:
        found[s] = inside
        return inside + 1
    return inside


def _label(loop: For) -> str:
    return f"{loop.stage.func}.{loop.name}"


def _count(loop: For) -> int:
    return max(greatest(loop.extent), 1)


def _extents(axes: dict[For, int]) -> list[int]:
    extents = [1] * max(3, max(axes.values(), default=0) + 1)
    for loop, axis in axes.items():
        extents[axis] = max(extents[axis], _count(loop))
    return extents


def _block_shape(nest: For, axes: dict[For, int], chip: Chip) -> Shape:
    x, y, z, *more = _extents(axes)
    longest = {axis: loop for loop, axis in sorted(axes.items(), key=lambda a: _count(a[0]))}
    loops = " × ".join(f"{_label(longest[a])} ({_count(longest[a]):,})" for a in sorted(longest))
    if more:
        raise ScheduleError(
            f"{nest.stage} has {len(longest)} thread loops inside each other: {loops}. A block "
            "has three axes, so fuse two of them. A Func computed inside threads needs none."
        )
    whose = f" on {chip.name}" * (chip.adapter is not None)
    if x * y * z > chip.max_threads:
        raise ScheduleError(
            f"A block of {nest.stage} would have {x * y * z:,} threads, for {loops}, and the "
            f"limit{whose} is {chip.max_threads:,}. Use a smaller tile, or split a loop and give "
            "only one part to gpu_threads."
        )
    for axis, (count, most) in enumerate(zip((x, y, z), chip.max_block, strict=True)):
        if count > most:
            which = (
                "innermost thread loop",
                "second thread loop",
                "outermost of three thread loops",
            )
            remedy = "Reorder it further in" if axis == 2 else "Split it"
            raise ScheduleError(
                f"{_label(longest[axis])} has {count} threads, and{whose} the {which[axis]} may "
                f"have {most}. {remedy}."
            )
    return x, y, z


def _grid(nest: For, axes: dict[For, int]) -> tuple[Shape, list[Expr]]:
    """The grid and each block loop's index. Loops too many or too long for it are fused into x."""
    extents = _extents(axes)
    if len(extents) == 3 and all(map(int.__le__, extents, _MAX_GRID)):
        x, y, z = extents
        return (x, y, z), [block_index(axis, count) for axis, count in enumerate(extents)]
    if (total := prod(extents)) > _MAX_GRID[0]:
        raise ScheduleError(
            f"{nest.stage} would launch {total:,} blocks, and the limit is {_MAX_GRID[0]:,}. "
            "Use larger tiles."
        )
    whole = block_index(0, total)
    parts = [index.div(whole, prod(extents[:axis])) for axis in range(len(extents))]
    return (total, 1, 1), list(map(index.mod, parts, extents))


class _Fuser:
    def __init__(
        self, nest: For, chip: Chip, rewriter: Rewriter, spaces: dict[Storage, Space]
    ) -> None:
        self.nest, self.rewriter, self.spaces = nest, rewriter, spaces
        self._check(nest)
        thread_axes: dict[For, int] = {}
        block_axes: dict[For, int] = {}
        _axes(nest, _THREAD, thread_axes)
        _axes(nest, _BLOCK, block_axes)
        self.axes = thread_axes | block_axes
        self.threads = _block_shape(nest, thread_axes, chip)
        self.grid, blocks = _grid(nest, block_axes)
        self.indices = {
            _BLOCK: blocks,
            _THREAD: [thread_index(axis, count) for axis, count in enumerate(self.threads)],
        }
        self.open: list[For] = []  # the block and thread loops around the present statement
        self.guards: list[Expr] = []  # divergent tests being pushed inwards, outermost first
        self.depth = 0  # the serial loops around the present statement that hold GPU loops
        self.shared: dict[Storage, int] = {}  # with the `depth` of its allocation
        self.private: list[Storage] = []
        self.to_distribute: list[Storage] = []

    def _check(self, nest: For) -> None:
        for s in statements((nest,)):
            if isinstance(s, For) and s.kind is LoopKind.PARALLEL:
                raise ScheduleError(
                    f"{_label(s)} is parallel, but lies inside the GPU loop {_label(nest)}. "
                    "Make it serial, or a gpu_threads loop."
                )
            if isinstance(s, For) and s.kind is _THREAD and has_loop(s, _BLOCK):
                raise ScheduleError(
                    f"The thread loop {_label(s)} has block loops inside it. Blocks go outside "
                    "threads: reorder them, or take gpu_blocks off the Func that is computed there."
                )
            if isinstance(s, Produce) and has_loop(s, _BLOCK):
                raise ScheduleError(
                    f"{s.stages[0]} has block loops, but is computed inside a block of "
                    f"{nest.stage}. Give it only gpu_threads, or compute it at root."
                )
        everywhere = stages_of((nest,))
        for s in statements((nest,)):
            if isinstance(s, For) and s.kind is _BLOCK:
                inside = stages_of(s.body)
                for other in everywhere:
                    if other.func == s.stage.func and other not in inside:
                        raise ScheduleError(
                            f"{s.stage} and {other} share a launch, but not the block loop "
                            f"{_label(s)}, and blocks run in any order. Let compute_with join "
                            "all their block loops, or leave it out."
                        )
            if isinstance(s, Allocate) and has_loop(s, _BLOCK):
                inner = [b for b in statements(s.body) if isinstance(b, For) and b.kind is _BLOCK]
                raise ScheduleError(
                    f"{s.storages[0].name} is stored between the block loops of {nest.stage}, but "
                    f"blocks share no memory. Compute it at {_label(inner[-1])}, or at root."
                )

    def collective(self, block: Block) -> Block:
        """Control flow that is uniform across a block. Each divergent part becomes a Produce."""
        out: list[Statement] = []
        for s in block:
            if not has_loop(s, *GPU_KINDS):
                out += self._produce((s,))
            elif isinstance(s, For):
                out += self._gpu_loop(s) if s.kind in GPU_KINDS else self._serial_loop(s)
            elif isinstance(s, If):
                out += self._guarded(self.rewriter.exprs((s.condition,))[0], s.body)
            else:
                assert isinstance(s, Allocate | Produce)
                for storage in s.storages if isinstance(s, Allocate) else ():
                    self._allocate(storage, collective=True)
                out += self.collective(s.body)
        return tuple(out)

    def _is_uniform(self, *exprs: Expr) -> bool:
        """Whether all threads get the same value, and can compute it even where a guard fails."""
        return not any(e.uses & (THREAD_BITS | MEMORY * bool(self.guards)) for e in exprs)

    def _guarded(self, condition: Expr, block: Block) -> Block:
        if condition is FALSE:
            return ()
        deferred = not self._is_uniform(condition)
        self.guards += [condition] * deferred
        together = any(has_loop(s, *GPU_KINDS) for s in block)
        body = self.collective(block) if together else self._produce(block)
        del self.guards[len(self.guards) - deferred :]
        return body if deferred or condition is TRUE or not body else (If(condition, body),)

    def _gpu_loop(self, loop: For) -> Block:
        axis, count = self.axes[loop], _count(loop)
        whole = self.indices[loop.kind][axis]
        test = index.below(whole, self.rewriter.exprs((loop.extent,))[0])
        # Under that test the thread's index is below `count`, so its node gets the tighter range.
        counter = thread_index(axis, count) if loop.kind is _THREAD else whole
        self.open.append(loop)
        with self.rewriter.binding(loop.depth, counter):
            body = self._guarded(test, loop.body)
        self.open.pop()
        return body

    def _serial_loop(self, loop: For) -> Block:
        start, extent = self.rewriter.exprs((loop.min, loop.extent))
        if extent is index.ONE:
            with self.rewriter.binding(loop.depth, start):
                return self.collective(loop.body)
        test = TRUE
        if not self._is_uniform(start, extent):
            first, stop = least(loop.min), greatest(index.add(loop.min, loop.extent))
            counter = index.loop_var(loop.depth, _label(loop), first, stop - 1)
            ends = index.at_most(start, counter), index.below(counter, index.add(start, extent))
            test = build.all_of(ends)
            start, extent = index.number(first), index.number(stop - first)
        self.depth += 1
        body = self._guarded(test, loop.body)
        self.depth -= 1
        return (replace(loop, min=start, extent=extent, body=body),) if body else ()

    def _produce(self, block: Block) -> Block:
        """Code with no GPU loop along an axis runs only in thread 0, or block 0, of that axis."""
        used = {(loop.kind, self.axes[loop]) for loop in self.open}
        first = [
            index.at_most(at, index.ZERO)
            for kind, indices in self.indices.items()
            for axis, at in enumerate(indices)
            if (kind, axis) not in used
        ]
        tests: list[list[Expr]] = [first]
        for guard in self.guards:  # a load is made only once the tests before it have passed
            if guard.uses & MEMORY:
                tests.append([])
            tests[-1].append(guard)
        body = self._thread_code(block)
        for test in map(build.all_of, reversed(tests)):
            body = body if test is TRUE or not body else (If(test, body),)
        return (Produce(stages_of(body), body),) if body else ()

    def _thread_code(self, block: Block) -> Block:
        """For code with no GPU loop. A thread has no vector unit, so vector loops are unrolled."""
        out: list[Statement] = []
        for s in block:
            match s:
                case For() if s.name == OUTERMOST and s.extent is index.ONE:
                    with self.rewriter.binding(s.depth, index.ZERO):
                        out += self._thread_code(s.body)
                case For():
                    start, extent = self.rewriter.exprs((s.min, s.extent))
                    kind = LoopKind.UNROLLED if s.kind is LoopKind.VECTOR else s.kind
                    body = self._thread_code(s.body)
                    out.append(replace(s, min=start, extent=extent, kind=kind, body=body))
                case If():
                    out.append(
                        If(self.rewriter.exprs((s.condition,))[0], self._thread_code(s.body))
                    )
                case Allocate() | Produce():
                    for storage in s.storages if isinstance(s, Allocate) else ():
                        self._allocate(storage, collective=False)
                    out += self._thread_code(s.body)
                case Store():
                    out.append(self.rewriter.store(replace(s, atomic=self._is_contended(s))))
                case Prefetch() | Mark():
                    pass
                case _:
                    out += self.rewriter.block((s,))
        return tuple(out)

    def _is_contended(self, store: Store) -> bool:
        reductions = [loop for loop in self.open if loop.reduction and loop.stage == store.stage]
        if store.atomic and reductions and len(store.storages) > 1:
            raise ScheduleError(
                f"{store.stage}.atomic(): a GPU cannot update a Tuple in one step. Make "
                f"{_label(reductions[0])} serial, or use rfactor."
            )
        return store.atomic and bool(reductions)

    def _allocate(self, storage: Storage, *, collective: bool) -> None:
        """What is stored inside a thread is its own, and what is outside is its block's."""
        threads = [self.rewriter.counters[loop.depth] for loop in self.open if loop.kind is _THREAD]
        if storage.memory is MemoryType.Heap:
            self.spaces[storage] = Space.GLOBAL
            self.rewriter.rebase(storage, [*threads, *self.indices[_BLOCK]], role=Role.ROOT)
        elif storage.memory in (MemoryType.Register, MemoryType.Stack) or (
            threads and not collective and storage.memory is not MemoryType.GPUShared
        ):
            self.spaces[storage] = Space.PRIVATE
            if collective:
                self.to_distribute.append(self.rewriter.rebase(storage, threads))
            else:
                self.private.append(self.rewriter.rebase(storage))
        else:
            self.spaces[storage] = Space.SHARED
            self.shared[self.rewriter.rebase(storage, threads)] = self.depth
