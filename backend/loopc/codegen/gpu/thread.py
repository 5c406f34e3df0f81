"""The code of one thread. It has no vectors, and its coordinates have 32 bits where they fit."""

from math import gcd

from loopc.codegen.llvm import operations
from loopc.codegen.llvm.expressions import Expressions
from loopc.codegen.llvm.function import Module, Value, constant, wrapped
from loopc.codegen.llvm.memory import Memory, stored_type
from loopc.codegen.llvm.operations import element_type
from loopc.codegen.llvm.statements import StatementWriter
from loopc.codegen.passes.flatten import flatten
from loopc.codegen.passes.registers import promote
from loopc.codegen.passes.unroll import unroll
from loopc.ir import index
from loopc.ir.expr import Expr, walk
from loopc.ir.ops import Op
from loopc.ir.program import Block, Produce, Storage, Store, statements, written
from loopc.ir.rewriting import map_bodies
from loopc.ir.types import INDEX
from loopc.lowering.gpu.shared import ALIGNMENT
from loopc.lowering.gpu.tasks import Launch

_FAR_FROM_WRAPPING = 1 << 30


def thread_code(launch: Launch, *, fma: bool, has_float16: bool, has_maths: bool = False) -> Block:
    """A launch's body, flattened and unrolled."""

    def promoted(block: Block) -> Block:
        """Nothing may be held in a register across a barrier, nor for an atomic update."""
        return tuple(
            Produce(s.stages, promote(s.body))
            if isinstance(s, Produce) and not _has_atomics(s.body)
            else map_bodies(s, promoted)
            for s in block
        )

    body = flatten(launch.body, fma=fma, has_float16=has_float16, has_maths=has_maths)
    return promoted(unroll(body))


def _has_atomics(block: Block) -> bool:
    return any(isinstance(s, Store) and s.atomic for s in statements(block))


def _width(e: Expr) -> str:
    return element_type(e, 1)


class ThreadMemory(Memory):
    def address(self, storage: Storage, offset: Expr) -> Value:
        """The constant goes last, so that unrolled accesses share the rest."""
        parts, fixed = index.terms(offset)
        pointer, element = self.pointer(storage), stored_type(storage)
        if parts:
            pointer = self.f.offset(pointer, element, self.value(index.linear(parts, 0)))
        return self.f.offset(pointer, element, constant("i64", fixed))

    def alignment(self, storage: Storage, offset: Expr) -> int:
        """The back ends merge neighbouring accesses only if they are known to be aligned."""
        factors: dict[Expr, int] = {}
        for e in walk([offset], lambda e: e.type is INDEX):
            parts = [factors.get(arg, 1) for arg in e.args]
            if e.op is Op.LINEAR:
                factors[e] = gcd(e.value[1], *map(int.__mul__, e.value[0], parts))
            elif e.op in (Op.MIN, Op.MAX, Op.SELECT):
                factors[e] = gcd(*parts[-2:])
            else:
                factors[e] = e.value if e.op is Op.CONST else 1
        return gcd(factors[offset] * storage.type.bytes, ALIGNMENT)


class ThreadExpressions(Expressions):
    def _make(self, e: Expr) -> Value:
        if e.type is INDEX and e.op is Op.CONST:
            return constant(_width(e), e.value)
        if e.op is Op.LINEAR:
            return self._weighted_sum(e)
        sides = [side for side in (e, *e.args) if side.type is INDEX]
        if not sides or e.op is Op.LOAD:
            return super()._make(e)
        if e.op is Op.LOOP or e.op is Op.CAST:
            made = super()._make(e)
        else:
            widest = max(map(_width, sides))
            args = [self.value(arg) for arg in e.args]
            for n, arg in enumerate(e.args):
                args[n] = self.f.resize(args[n], widest) if arg.type is INDEX else args[n]
            made = operations.apply(self.f, e, args, 0)
        return self.f.resize(made, _width(e)) if e.type is INDEX else made

    def _weighted_sum(self, e: Expr) -> Value:
        """The result fits its width, so it is right even if a partial sum wraps."""
        f, element, (parts, fixed) = self.f, _width(e), index.terms(e)
        reach = abs(fixed) + sum(abs(k) * max(-atom.lo, atom.hi) for atom, k in parts.items())
        flag = " nsw" * (reach < _FAR_FROM_WRAPPING)
        total = None
        for value, factor in self.memory.outermost_first(parts):
            term = f.resize(value, element)
            if factor != 1:
                term = f.binary(f"mul{flag}", term, wrapped(element, factor))
            total = f.binary(f"add{flag}", total, term) if total else term
        assert total is not None
        return f.binary(f"add{flag}", total, wrapped(element, fixed)) if fixed else total


class ThreadWriter(StatementWriter):
    def __init__(self, module: Module, launch: Launch) -> None:
        super().__init__(module)
        self.launch = launch
        self.code = ThreadExpressions(self.f, self.given)
        self.memory = self.code.memory = ThreadMemory(self.f, self.given, self.code.value)

    def locked(self, store: Store) -> None:
        raise AssertionError("lowering refuses an atomic update of a Tuple on a GPU")

    def private_array(self, storage: Storage, space: int = 0) -> Value:
        count, qualifier = storage.bytes // storage.type.bytes, f"addrspace({space})"
        text = f"alloca [{count} x {stored_type(storage)}], align {ALIGNMENT}, {qualifier}"
        return self.f.at_entry(f"ptr {qualifier}", text)

    def forget_loads(self) -> None:
        """After a barrier, other threads may have changed whatever is not private."""
        for storage in written(self.launch.body):
            if storage not in self.launch.private:
                self.f.forget(storage)
