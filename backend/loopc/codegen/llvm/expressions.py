"""The code for expressions, scalar and vector."""

from collections.abc import Callable, Sequence

from loopc.codegen.llvm import across_lanes, operations
from loopc.codegen.llvm.clamped import clamped_load
from loopc.codegen.llvm.function import Function, Value, constant, vector_type, weights, wrapped
from loopc.codegen.llvm.memory import Memory
from loopc.codegen.llvm.operations import element_type
from loopc.ir import index
from loopc.ir.expr import Expr, walk
from loopc.ir.ops import RARELY, Op
from loopc.ir.program import Storage
from loopc.ir.types import INDEX
from loopc.ir.vectors import lane_offsets

#: A load in the offset of a load, as in a[b[c[x]]], is emitted by recursion down to this depth.
_MOST_NESTED = 12
_TERM_BY_TERM = frozenset({Op.LOAD, Op.VECTOR_LOAD, Op.CLAMPED_LOAD, Op.LINEAR})


class Expressions:
    """`given` supplies what comes from outside: a storage's address, a Param, an outer counter."""

    def __init__(self, function: Function, given: Callable[[Storage | Expr | int], Value]) -> None:
        self.f, self.given = function, given
        self.memory = Memory(function, given, self.value)
        self.counters: dict[int, Value] = {}
        self._values: dict[Expr, Value] = {}
        self._nesting = 0

    def start_statement(self, known: dict[Expr, Value] | None = None) -> None:
        """A store may have changed any node's value. The Function still shares instructions."""
        self._values = known or {}

    def values(self, roots: Sequence[Expr]) -> list[Value]:
        known = self._values
        self._nesting += 1
        for e in self._needed(roots):
            if e not in known:
                known[e] = self._make(e)
        self._nesting -= 1
        return [known[root] for root in roots]

    def value(self, e: Expr) -> Value:
        return self._values.get(e) or self.values([e])[0]

    def _needed(self, roots: Sequence[Expr]) -> list[Expr]:
        """Operands first. Offsets and sums are left to their users, which go term by term."""
        if self._nesting >= _MOST_NESTED:  # emit every operand now, so that no call nests deeper
            return walk(roots, lambda e: e not in self._values)
        order: list[Expr] = []
        seen: set[Expr] = set()
        stack = [(root, False) for root in reversed(roots)]
        while stack:
            e, ready = stack.pop()
            if ready:
                order.append(e)
            elif e not in seen and e not in self._values:
                seen.add(e)
                stack.append((e, True))
                if e.op is Op.SELECT and e.value == RARELY:
                    stack += [(a, False) for a in e.args[::2]]
                elif e.op not in _TERM_BY_TERM:
                    stack += [(a, False) for a in reversed(e.args)]
        return order

    def widened(self, e: Expr, lanes: int) -> Value:
        """The value as a vector, even if it is a scalar."""
        value = self.value(e)
        if e.lanes:
            return value
        if e.type is INDEX:
            value = self._narrowed(value, element_type(e, lanes))
        return self.f.broadcast(value, lanes)

    def _narrowed(self, value: Value, element: str) -> Value:
        if value.ref[0] != "%":
            return Value(element, value.ref)
        return self.f.resize(value, element)

    def _make(self, e: Expr) -> Value:
        op, lanes = e.op, e.lanes
        if op is Op.SELECT and e.value == RARELY:
            return self._rarely(e)
        if op.is_foldable:
            args = [self.widened(a, lanes) if lanes else self._values[a] for a in e.args]
            if op is Op.SELECT:
                args[0] = self._values[e.args[0]]
            return operations.apply(self.f, e, args, lanes)
        match op:
            case Op.CONST:
                return operations.literal(e)
            case Op.LOAD:
                return self.memory.gather(e) if lanes else self.memory.load(e.value, e.args[0])
            case Op.VECTOR_LOAD:
                return self.memory.load_vector(*e.value, *e.args)
            case Op.CLAMPED_LOAD:
                return self._clamped_load(e)
            case Op.LINEAR | Op.LANES:
                return self._vector_sum(e) if lanes else self._sum(e, "i64", 0)
            case Op.LOOP:
                return self.counters.get(e.value.depth) or self.given(e.value.depth)
            case Op.ARG | Op.SYMBOL:
                return self.given(e)
        return across_lanes.apply(self.f, e, [self._values[a] for a in e.args])

    def _rarely(self, e: Expr) -> Value:
        """Branch round the first side, unless all of it can be hoisted out of this scope."""
        f, test, usual = self.f, self._values[e.args[0]], self._values[e.args[2]]
        if max(test.level, usual.level) < f.level:
            return f.select(test, self.value(e.args[1]), usual)
        name, known = f.fresh("rare"), dict(self._values)
        lanes = f.convert("bitcast", test, f"i{e.lanes or 1}")
        some = f.compare("icmp ne", lanes, constant(lanes.type, 0))
        f.line(f"  br label %{name}.test\n{name}.test:")
        f.line(f"  br {some}, label %{name}, label %{name}.end{weights(1, 1000)}")
        with f.branch(name, f"{name}.done"):
            mixed = f.select(test, self.value(e.args[1]), usual)
        f.line(f"{name}.done:\n  br label %{name}.end\n{name}.end:")
        for later in self._values.keys() - known.keys():  # they exist only in the branch
            del self._values[later]
        sources = f"[{usual.ref}, %{name}.test], [{mixed.ref}, %{name}.done]"
        return f.effect(usual.type, f"phi {usual.type} {sources}")

    def _clamped_load(self, e: Expr) -> Value:
        storage, _, scale, steps = e.value
        row, *ends = (self.memory.address(storage, at) for at in (e.args[0], *storage.span))
        clamp = [self.f.resize(value, "i64") for value in self.values(e.args[1:])]
        return clamped_load(self.f, storage, scale, steps, [row, *clamp, *ends])

    def _sum(self, e: Expr, element: str, lanes: int, start: Value | None = None) -> Value:
        f, (parts, fixed) = self.f, index.terms(e)
        terms = self.memory.outermost_first(parts)
        total = start or (constant(element, fixed, lanes) if fixed or not terms else None)
        for value, factor in terms:
            value = f.resize(value, element, lanes)
            if factor != 1:
                value = f.binary("mul", value, wrapped(element, factor, lanes))
            total = f.binary("add", value, total) if total else value
        assert total is not None
        return total

    def _vector_sum(self, e: Expr) -> Value:
        """The scalar terms are added up first, and broadcast once."""
        lanes, element, parts = e.lanes, element_type(e, e.lanes), lane_offsets(e, e.lanes)
        steps = ", ".join([str(wrapped(element, step)) for step in parts.steps])
        total = Value(vector_type(element, lanes), f"<{steps}>")
        if parts.base is not index.ZERO:
            base = self.f.broadcast(self._narrowed(self.value(parts.base), element), lanes)
            total = self.f.binary("add", base, total)
        return self._sum(parts.scattered, element, lanes, total)
