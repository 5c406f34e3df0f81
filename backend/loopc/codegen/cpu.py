"""One step of a Program as an LLVM module for a CPU.

The module defines `i32 @run(ptr cells)`. Cells are 8 bytes: the runtime's context, then the
address of each array and the value of each Param and symbol, in the order of `Unit.slots`.

The result is 0, or 1 if an allocation failed. The body of a parallel loop becomes a function of
its own, whose cells are its closure.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from loopc.codegen.fingerprint import Slot, fingerprint
from loopc.codegen.llvm.function import Module, Value, constant, scalar_type
from loopc.codegen.llvm.memory import stored_type
from loopc.codegen.llvm.statements import StatementWriter
from loopc.codegen.passes.flatten import flatten
from loopc.codegen.passes.narrow import narrow
from loopc.codegen.passes.partial_sums import hoist_lane_reductions
from loopc.codegen.passes.partition import partition
from loopc.codegen.passes.phases import align_mins, split_phases
from loopc.codegen.passes.rare_clamps import rare_clamps
from loopc.codegen.passes.registers import carry_scans, promote
from loopc.codegen.passes.unroll import unroll
from loopc.codegen.passes.unswitch import unswitch
from loopc.codegen.vectors.loops import vectorize
from loopc.ir import index
from loopc.ir.directives import LoopKind, MemoryType
from loopc.ir.expr import Expr
from loopc.ir.program import (
    STACK_BYTES,
    Allocate,
    Block,
    Event,
    For,
    Mark,
    Prefetch,
    Produce,
    Statement,
    Storage,
    Store,
    children,
    statements,
    written,
)
from loopc.ir.rewriting import map_bodies
from loopc.ir.symbols import argument_of
from loopc.ir.target import Target

#: In instructions. LLVM's schedulers take time that is quadratic in a basic block's length.
_LONGEST_BLOCK = 1000
#: In bytes. A small buffer can become registers only if larger ones have left it some stack.
_SMALL, _KEPT_FOR_SMALL = 2 << 10, 16 << 10
_CONTEXT = "the runtime's context"

#: A Slot, an ARG or a symbol, the depth of an outer loop, or what else a subclass asks for.
Given = Hashable


@dataclass(frozen=True)
class Unit:
    """A step with its Fingerprint, for the JIT. Its IR is made only if the cache misses."""

    key: str
    slots: tuple[Slot, ...]
    events: tuple[Event, ...]
    step: Produce
    target: Target

    def llvm_ir(self) -> str:
        return self.written(CpuWriter, Module())

    def written(self, kind: "type[CpuWriter]", module: Module) -> str:
        block = vectorized((_numbered(self.step, self.events),), self.target)
        writer = kind(module, {slot: n for n, slot in enumerate((_CONTEXT, *self.slots))})
        writer.memory.extensions = self.target.machine.extensions
        writer.function("define i32 @run(ptr %cells) nounwind", block)
        return module.text()


def unit(step: Produce, target: Target) -> Unit:
    return Unit(*fingerprint(step), step, target)


def optimized(block: Block, target: Target) -> Block:
    """The passes over scalar statements."""
    machine = target.machine
    block = narrow(flatten(block, fma=machine.fma, has_float16="float16" in machine.extensions))
    block = split_phases(unroll(partition(align_mins(unswitch(block)))))
    return rare_clamps(carry_scans(promote(hoist_lane_reductions(block, machine))))


def vectorized(block: Block, target: Target) -> Block:
    """After every pass: the statements that are written out as IR."""
    return vectorize(optimized(block, target), target.machine)


def _numbered(step: Produce, events: tuple[Event, ...]) -> Statement:
    """Label each Event with its number."""
    numbers = {event: number for number, event in enumerate(events)}

    def relabel(block: Block) -> Block:
        return tuple(
            Event(numbers[s], s.args) if isinstance(s, Event) else map_bodies(s, relabel)
            for s in block
        )

    return relabel((step,))[0] if events else step


class CpuWriter(StatementWriter):
    def __init__(
        self, module: Module, cells: dict[Given, int], parent: "CpuWriter | None" = None
    ) -> None:
        super().__init__(module)
        self.cells, self.parent = cells, parent
        self.fetched: dict[Given, Value] = {}
        self.closure: list[Value] = []  # what the parent must put in this function's cells
        self.heap: list[Value] = []
        self.stack_bytes = 0
        self.status = self.f.at_entry("ptr", "alloca i32")

    def function(self, header: str, body: Block) -> None:
        f = self.f
        self._allocate_by_symbols(body)
        self.block(body)
        f.entry.append(f"  store i32 0, {self.status}")
        for pointer in self.heap:
            failed, ok = f.at_entry("i1", f"icmp eq {pointer}, null"), f.fresh("allocated")
            f.entry.append(f"  br {failed}, label %failed, label %{ok}\n{ok}:")
        f.line(
            f"  br label %leave\nfailed:\n  store i32 1, {self.status}\n  br label %leave\nleave:"
        )
        for pointer in self.heap:
            f.call("loopc_free", pointer)
        f.line(f"  ret {f.effect('i32', f'load i32, {self.status}')}")
        f.finish(header, _LONGEST_BLOCK)

    def given(self, thing: Given) -> Value:
        if thing not in self.fetched:
            type_ = scalar_type(thing.type) if isinstance(thing, Expr) else "ptr"
            type_ = "i64" if isinstance(thing, int) else type_
            if self.parent:
                outer = self.parent.code.counters.get(thing) if isinstance(thing, int) else None
                self.closure.append(outer or self.parent.given(thing))
                cell = len(self.closure) - 1
            else:
                cell = self.cells[argument_of(thing) if isinstance(thing, Expr) else thing]
            pointer = self.f.at_entry("ptr", f"getelementptr i64, ptr %cells, i64 {cell}")
            self.fetched[thing] = self.f.at_entry(type_, f"load {type_}, {pointer}")
        return self.fetched[thing]

    def other(self, statement: Statement) -> None:
        f = self.f
        if isinstance(statement, Allocate):
            for storage in statement.storages:
                self._allocate(storage)
            self.block(statement.body)
            return
        match statement:
            case For():
                self._parallel_loop(statement)
            case Prefetch():
                pointer = self.memory.address(statement.storage, statement.index[0])
                hints = (constant("i32", n) for n in (0, 3, 1))  # a read of data, to be kept close
                f.call("llvm.prefetch.p0", pointer, *hints)
            case Event():
                cells = self._fill_cells(self.code.values(statement.args))
                args = self.given(_CONTEXT), constant("i32", statement.label), cells
                f.call("loopc_event", *args)
            case Mark():
                if "mark" not in self.fetched:
                    self.fetched["mark"] = f.at_entry("ptr", f.call_text("ptr", "loopc_mark_cell"))
                f.line(f"  store volatile i32 {statement.number}, {self.fetched['mark']}")

    def _allocate(self, storage: Storage) -> None:
        """No buffer's size depends on a loop, so each is made once, as its function starts."""
        if storage in self.fetched:
            return
        room = STACK_BYTES - self.stack_bytes - _KEPT_FOR_SMALL * (storage.bytes > _SMALL)
        if storage.memory is MemoryType.Heap or storage.bytes > room:
            self._on_heap(storage, constant("i64", storage.bytes))
        else:
            self.stack_bytes += storage.bytes
            array = f"[{storage.extents[0]} x {stored_type(storage)}]"
            align = 64 if storage.bytes > 64 else 16
            self.fetched[storage] = self.f.at_entry("ptr", f"alloca {array}, align {align}")

    def _on_heap(self, storage: Storage, size: Value) -> None:
        self.heap.append(self.f.at_entry("ptr", self.f.call_text("ptr", "loopc_alloc", size)))
        self.fetched[storage] = self.heap[-1]

    def _allocate_by_symbols(self, block: Block) -> None:
        """Their sizes take code, which goes before any other."""
        for s in block:
            for storage in s.storages if isinstance(s, Allocate) else ():
                if storage.element_count.uses and storage not in self.fetched:
                    size = self.code.value(index.times(storage.element_count, storage.type.bytes))
                    self.f.move_to_entry()
                    self._on_heap(storage, size)
            if not (isinstance(s, For) and s.kind is LoopKind.PARALLEL):
                self._allocate_by_symbols(children(s))

    def _fill_cells(self, values: list[Value]) -> Value:
        f = self.f
        cells = f.at_entry("ptr", f"alloca [{max(len(values), 1)} x i64]")
        for n, value in enumerate(values):
            value = f.convert("zext", value, "i8") if value.type == "i1" else value
            f.line(f"  store {value}, {f.offset(cells, 'i64', constant('i64', n))}")
        return cells

    def _parallel_loop(self, loop: For) -> None:
        f, task = self.f, type(self)(self.f.module, self.cells, self)
        task.memory.extensions = self.memory.extensions
        task.contended = self.contended or loop.reduction
        task.code.counters[loop.depth] = Value("i64", "%index")
        name = f"@task{sum(key.startswith('@task') for key in f.module.declarations)}"
        f.module.declarations[name] = ""  # keeps the names of tasks apart
        task.function(f"define internal i32 {name}(ptr %cells, i64 %index) nounwind", loop.body)
        cells, bounds = self._fill_cells(task.closure), self.code.values([loop.min, loop.extent])
        status = f.effect(
            "i32", f.call_text("i32", "loopc_parallel_for", Value("ptr", name), cells, *bounds)
        )
        if any(isinstance(s, Allocate) for s in statements(loop.body)):
            ok, failed = f.fresh("joined"), f.effect("i1", f"icmp ne {status}, 0")
            f.line(f"  br {failed}, label %failed, label %{ok}\n{ok}:")
        for storage in written(loop.body):
            f.forget(storage)

    def locked(self, store: Store) -> None:
        f, spin = self.f, self.f.fresh("spin")
        f.module.declarations["lock"] = "@lock = internal global i32 0"
        f.line(f"  br label %{spin}\n{spin}:")
        held = f.effect("i32", "atomicrmw xchg ptr @lock, i32 1 acquire")
        f.line(f"  br {f.effect('i1', f'icmp ne {held}, 0')}, label %{spin}, label %{spin}.mine")
        with f.branch(f"{spin}.mine", f"{spin}.done"):
            for storage in store.storages:
                f.forget(storage)
            self.plain_store(store)
            f.line("  store atomic i32 0, ptr @lock release, align 4")
        f.line(f"{spin}.done:")
