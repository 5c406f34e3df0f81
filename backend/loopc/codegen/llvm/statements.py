"""The code for loops, branches and stores. A back end adds allocation and its own kinds of loop."""

from abc import ABC, abstractmethod

from loopc.codegen.llvm import atomics
from loopc.codegen.llvm.expressions import Expressions
from loopc.codegen.llvm.function import Function, Module, Value, weights
from loopc.ir import index
from loopc.ir.directives import LoopKind
from loopc.ir.expr import MEMORY, TRUE, Expr
from loopc.ir.ops import Op
from loopc.ir.program import Block, For, If, Produce, Statement, Storage, Store, written


def _keeps_some_lanes(value: Expr, storage: Storage) -> bool:
    """LLVM would make a masked store of it, which on AMD's chips takes three times as long."""
    chooses = value.op in (Op.SELECT, Op.MIN, Op.MAX)
    return chooses and any(a.op is Op.VECTOR_LOAD and a.value[0] is storage for a in value.args)


class StatementWriter(ABC):
    """Writes statements that have no unrolled or vector loops left into one function."""

    def __init__(self, module: Module) -> None:
        self.f = Function(module)
        self.code = Expressions(self.f, self.given)
        self.memory = self.code.memory
        self.contended = False  # whether other threads may update the same points

    @abstractmethod
    def given(self, thing: Storage | Expr | int) -> Value:
        """A storage's address, an ARG's value, or the counter of a loop around the function."""

    @abstractmethod
    def other(self, statement: Statement) -> None:
        """Write an Allocate, Prefetch, Event or Mark, or a loop that is not serial."""

    @abstractmethod
    def locked(self, store: Store) -> None:
        """Make a contended store of a tuple."""

    def block(self, block: Block) -> None:
        for s in block:
            self.code.start_statement()
            if isinstance(s, Store):
                self.store(s)
            elif isinstance(s, If):
                self._branch(s)
            elif isinstance(s, Produce):
                self.block(s.body)
            elif isinstance(s, For) and s.kind is LoopKind.SERIAL:
                self.serial_loop(s)
            else:
                self.other(s)

    def serial_loop(self, loop: For) -> None:
        ends = self.code.values([loop.min, index.add(loop.min, loop.extent)])
        # On a GPU one end may be an i32 and the other an i64.
        start, stop = (self.f.resize(end, max(e.type for e in ends)) for end in ends)
        self.iterations(loop, start, stop, may_be_empty=loop.extent.lo < 1)

    def iterations(self, loop: For, start: Value, stop: Value, *, may_be_empty: bool) -> None:
        outer = self.code.counters.copy()
        with self.f.loop(start, stop, written(loop.body), may_be_empty=may_be_empty) as counter:
            self.code.counters[loop.depth] = self.counter(counter)
            self.block(loop.body)
        self.code.counters = outer

    def counter(self, value: Value) -> Value:
        """A loop's counter, as its body is to see it."""
        return value

    def _branch(self, s: If) -> None:
        test, name = self.code.value(s.condition), self.f.fresh("if")
        self.f.line(
            f"  br {test}, label %{name}.yes, label %{name}.no{weights(1000, 1) * s.likely}"
        )
        for side, body in (("yes", s.body), ("no", s.otherwise)):
            with self.f.branch(f"{name}.{side}", f"{name}.end"):
                self.block(body)
        self.f.line(f"{name}.end:")

    def store(self, s: Store) -> None:
        if not (s.atomic and self.contended):
            self.plain_store(s)
        elif len(s.storages) == 1:
            atomics.atomic_store(self.code, s)
        else:
            self.locked(s)

    def plain_store(self, s: Store) -> None:
        code, memory = self.code, self.memory
        values = code.values(s.values)
        masks = [None if mask is TRUE else code.value(mask) for mask in s.masks]
        for offset in s.index:  # an offset may read what the first store is about to change
            code.values([a for a in index.terms(offset)[0] if a.uses & MEMORY])
        for n, (storage, offset, value) in enumerate(zip(s.storages, s.index, values, strict=True)):
            if not masks:
                memory.store(storage, offset, value)
            else:
                if _keeps_some_lanes(s.values[n], storage):
                    value = self.f.freeze(value)
                write = memory.scatter if offset.lanes else memory.store_vector
                write(storage, offset, value, masks[n])
