"""A launch as a module for the CPU. Blocks run one by one, and so do threads, between barriers.

It defines `i32 @run(ptr cells)`. The 8-byte cells hold the context for events, the state of the
race detector (`races`), the block's scratch memory, each slot, and the stamps of each of `watched`.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby

from loopc.codegen.gpu import races
from loopc.codegen.gpu.kernel import GpuKernel
from loopc.codegen.gpu.thread import ThreadMemory, ThreadWriter, thread_code
from loopc.codegen.llvm.function import Module, Value, constant, scalar_type
from loopc.codegen.llvm.memory import stored_type
from loopc.ir.arithmetic import round_up
from loopc.ir.expr import Expr
from loopc.ir.program import (
    Allocate,
    Barrier,
    Block,
    Event,
    Statement,
    Storage,
    Store,
    statements,
    written,
)
from loopc.lowering.gpu.shared import ALIGNMENT
from loopc.lowering.gpu.tasks import BLOCK_DEPTH, THREAD_DEPTH, Shape

_CONTEXT, _WATCH, _SCRATCH, _FIRST_SLOT = range(4)


class Emulated:
    """Scratch memory holds shared memory, each thread's private storages, and shared's stamps."""

    def __init__(self, kernel: GpuKernel, fma: bool) -> None:
        self.kernel, self.fma, self.key = kernel, fma, f"emulated {kernel.key}"
        launch = kernel.launch
        self.watched = [s for s in kernel.buffers if s in kernel.written]
        #: Where each private storage starts. Its copies lie one after another, by thread.
        self.private_starts: dict[Storage, int] = {}
        self.data_bytes = round_up(launch.shared_bytes, ALIGNMENT)
        for storage in (s for s in kernel.storages if s in launch.private):
            self.private_starts[storage] = self.data_bytes
            self.data_bytes += round_up(storage.bytes, ALIGNMENT) * launch.block_size
        #: The bytes of shared memory that one pair of stamps stands for.
        self.grain = min((storage.type.bytes for storage in launch.shared), default=1)
        self.scratch_bytes = self.data_bytes + launch.shared_bytes // self.grain * races.STAMP_BYTES

    def llvm_ir(self) -> str:
        module = Module()
        module.functions.append(races.WATCHERS)
        body = thread_code(self.kernel.launch, fma=self.fma, has_float16=False)
        _EmulatedWriter(module, self).function(body)
        return module.text()


class _WatchedMemory(ThreadMemory):
    def __init__(self, writer: "_EmulatedWriter") -> None:
        super().__init__(writer.f, writer.given, writer.code.value)
        self.writer = writer

    def load(self, storage: Storage, offset: Expr) -> Value:
        self.writer.watch(storage, offset)
        return super().load(storage, offset)

    def store(self, storage: Storage, offset: Expr, value: Value) -> None:
        if storage in self.writer.checked:
            f, word = self.f, f"i{8 * storage.type.bytes}"
            old = f.effect(word, f"load {word}, {self.address(storage, offset)}")
            new = f.convert("bitcast", f.convert("zext", value, stored_type(storage)), word)
            self.writer.watch(storage, offset, f.compare("icmp ne", old, new))
        super().store(storage, offset, value)


class _EmulatedWriter(ThreadWriter):
    def __init__(self, module: Module, unit: Emulated) -> None:
        super().__init__(module, unit.kernel.launch)
        self.memory = self.code.memory = _WatchedMemory(self)
        self.unit = unit
        self.checked = unit.kernel.written - set(self.launch.private)
        self.thread: Value | None = None  # its number, inside a loop over the threads
        self.atomic: tuple[Storage, ...] = ()  # what the present statement updates atomically
        self.cells: dict[int, Value] = {}
        self.temporaries: dict[Storage, Value] = {}

    def function(self, body: Block) -> None:
        f = self.f
        self._set(races.LAUNCH_START, self._next_epoch())
        with self._loop_over(self.launch.grid, BLOCK_DEPTH, body) as block:
            self._set(races.BLOCK_START, self._next_epoch())
            self._set(races.BLOCK, f.convert("zext", block, "i64"))
            # Poison, so that reading what only an earlier block wrote gives a wrong answer.
            fill = constant("i8", -1), constant("i64", self.unit.data_bytes), Value("i1", "false")
            f.call("llvm.memset.p0.i64", self._cell(_SCRATCH), *fill)
            self.block(body)
        f.line("  ret i32 0")
        f.finish("define i32 @run(ptr %cells) nounwind")

    @contextmanager
    def _loop_over(self, shape: Shape, depth: int, body: Block) -> Iterator[Value]:
        """Nested loops over z, y and x. Gives the linear index, with x fastest."""
        f, number = self.f, constant("i32", 0)
        with ExitStack() as loops:
            for axis in (axis for axis in (2, 1, 0) if shape[axis] > 1):
                count = constant("i32", shape[axis])
                loop = f.loop(constant("i32", 0), count, written(body), may_be_empty=False)
                counter = self.code.counters[depth + axis] = loops.enter_context(loop)
                number = f.binary("add", f.binary("mul", number, count), counter)
            yield number

    def block(self, block: Block) -> None:
        if self.thread is not None:
            super().block(block)
            return
        for has_barrier, group in groupby(block, _has_barrier):
            run = tuple(group)
            if has_barrier:
                super().block(run)
                continue
            with self._loop_over(self.launch.threads, THREAD_DEPTH, run) as thread:
                self.thread = self.f.convert("zext", thread, "i64")
                super().block(run)
                self.thread = None

    def _cell(self, number: int, type_: str = "ptr") -> Value:
        if number not in self.cells:
            pointer = self.f.at_entry("ptr", f"getelementptr i64, ptr %cells, i64 {number}")
            self.cells[number] = self.f.at_entry(type_, f"load {type_}, {pointer}")
        return self.cells[number]

    def _watch_cell(self, cell: int) -> Value:
        return self.f.offset(self._cell(_WATCH), "i64", constant("i64", cell))

    def _set(self, cell: int, value: Value) -> None:
        self.f.line(f"  store {value}, {self._watch_cell(cell)}")

    def _next_epoch(self) -> Value:
        now = self.f.effect("i64", f"load i64, {self._watch_cell(races.NOW)}")
        later = self.f.effect("i64", f"add {now}, 1")
        self._set(races.NOW, later)
        return later

    def _scratch(self, start: int) -> Value:
        return self.f.offset(self._cell(_SCRATCH), "i8", constant("i64", start))

    def given(self, thing: Storage | Expr | int) -> Value:
        assert not isinstance(thing, int)
        slots = self.unit.kernel.slots
        if isinstance(thing, Expr):
            return self._cell(_FIRST_SLOT + slots.index(thing.value), scalar_type(thing.type))
        if thing in self.launch.shared:
            return self._scratch(self.launch.shared[thing].start)
        if thing in self.unit.private_starts:
            assert self.thread is not None
            copies = self._scratch(self.unit.private_starts[thing])
            return self.f.offset(copies, f"[{round_up(thing.bytes, ALIGNMENT)} x i8]", self.thread)
        return self.temporaries.get(thing) or self._cell(_FIRST_SLOT + slots.index(thing))

    def watch(self, storage: Storage, offset: Expr, changes: Value | None = None) -> None:
        """Record a read, or a write that `changes` the element or not."""
        if storage not in self.checked or self.thread is None:
            return
        f, unit, is_shared = self.f, self.unit, storage in self.launch.shared
        at = f.resize(self.code.value(offset), "i64")
        pairs = storage.type.bytes // unit.grain if is_shared else 1
        if is_shared:
            skipped = self.launch.shared[storage].start // unit.grain * races.STAMP_BYTES
            stamps = self._scratch(unit.data_bytes + skipped)
        else:
            stamps = self._cell(_FIRST_SLOT + len(unit.kernel.slots) + unit.watched.index(storage))
        stamps = f.offset(stamps, f"[{pairs * races.STAMP_BYTES} x i8]", at)
        point = f.binary("shl", at, constant("i64", races.STORAGE_BITS))
        point = f.binary("or", point, constant("i64", unit.kernel.storages.index(storage)))
        me = constant("i64", races.ATOMIC) if storage in self.atomic else self.thread
        rest = [me, point, constant("i1", int(not is_shared)), *([changes] if changes else [])]
        for pair in range(pairs):
            own = f.offset(stamps, "i8", constant("i64", pair * races.STAMP_BYTES))
            args = ", ".join(map(str, (self._cell(_WATCH), own, *rest)))
            f.line(f"  call void @watch_{'write' if changes else 'read'}({args})")

    def store(self, s: Store) -> None:
        """Threads run one at a time, so even an atomic store is a plain one."""
        self.atomic = s.storages if s.atomic else ()
        self.plain_store(s)
        self.atomic = ()

    def other(self, statement: Statement) -> None:
        if isinstance(statement, Allocate):
            for storage in statement.storages:
                self.temporaries[storage] = self.private_array(storage)
            self.block(statement.body)
        elif isinstance(statement, Event):
            self._event(statement)
        else:
            self._next_epoch()
            self.forget_loads()

    def _event(self, event: Event) -> None:
        f, values = self.f, self.code.values(event.args)
        cells = f.at_entry("ptr", f"alloca [{len(values) + 1} x i64]")
        for n, (arg, value) in enumerate(zip(event.args, values, strict=True)):
            if arg.type.code in ("bool", "index"):
                value = f.convert("zext" if value.type == "i1" else "sext", value, "i64")
            f.line(f"  store {value}, {f.offset(cells, 'i64', constant('i64', n))}")
        number = constant("i32", self.unit.kernel.event_number(event))
        f.call("loopc_event", self._cell(_CONTEXT), number, cells)


def _has_barrier(statement: Statement) -> bool:
    return any(isinstance(s, Barrier) for s in statements((statement,)))
