"""The code for expressions. In a vector loop, those that depend on the lane are vectors."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from loopc.analysis.affine.rules import Rules
from loopc.codegen.maths.functions import expanded
from loopc.codegen.mlir import operations
from loopc.codegen.mlir.function import Function, Value, scalar_type
from loopc.codegen.mlir.maps import Maps
from loopc.ir import index
from loopc.ir.expr import MEMORY, Expr, walk
from loopc.ir.ops import Op


@dataclass(frozen=True)
class Vector:
    """The vector loop being written, if `lanes` is not 0. `mask` has the lanes that are on."""

    depth: int = 0
    lanes: int = 0
    mask: Value | None = None

    def varies(self, *values: Expr) -> bool:
        return bool(self.lanes) and any(e.uses & index.loop_bit(self.depth) for e in values)


def _is_computed(e: Expr) -> bool:
    return e.op not in (Op.CONST, Op.LOOP, Op.ARG)


class Values:
    """`given` supplies a Param or the counter of a loop around the function; `load` a LOAD."""

    def __init__(
        self, f: Function, given: Callable[[Expr], Value], load: Callable[[Expr], Value], fma: bool
    ) -> None:
        self.f, self._given, self._load, self._fma = f, given, load, fma
        self.counters: dict[int, Value] = {}
        self.vector = Vector()

    def enter(self, rules: Rules) -> None:
        """Start a statement at the top level of the scope. Its symbols are worked out here."""
        self.rules, self.maps = rules, Maps(rules, self._operand)
        self._top = self.f.reserve()
        self._symbols: dict[Expr, Value] = {}
        self._pure: ChainMap[Expr, Value] = ChainMap()
        self._loaded: dict[Expr, Value] = {}

    @contextmanager
    def nested(self, vector: Vector | None = None) -> Iterator[None]:
        """Forget, on leaving, what was worked out inside."""
        saved = self._pure, self.vector
        self._pure, self.vector = self._pure.new_child(), vector or self.vector
        yield
        self._pure, self.vector = saved

    def start_statement(self) -> None:
        self._loaded = {}

    def _operand(self, root: Expr) -> Value:
        """A counter, or a symbol, which is worked out before the scope's loops."""
        if not _is_computed(root):
            return self._make(root)
        with self.f.at(self._top):
            for e in walk([root], lambda e: _is_computed(e) and e not in self._symbols):
                if e is root or not self.maps.is_inlined(e):
                    self._symbols[e] = self._make(e)
        return self._symbols[root]

    def _known(self, e: Expr) -> Value | None:
        if self.rules.kind(e) == "symbol":
            return self._operand(e)
        return self._loaded.get(e) or self._pure.get(e)

    def of(self, root: Expr) -> Value:
        def needed(e: Expr) -> Iterator[Expr]:
            """Sums and loads put their affine terms in a map, and need values only for the rest."""
            if e.op is Op.LOAD or e.op is Op.LINEAR:
                atoms = (atom for a in e.args for atom in index.terms(a)[0])
                return (atom for atom in atoms if self.rules.kind(atom) == "neither")
            return (a for a in e.args if a.op is not Op.CONST and not self._is_map(e))

        stack = [] if self._known(root) else [(root, needed(root))]
        while stack:
            e, rest = stack[-1]
            if (operand := next((a for a in rest if not self._known(a)), None)) is not None:
                stack.append((operand, needed(operand)))
            else:
                value = self._make(stack.pop()[0])
                (self._loaded if e.uses & MEMORY else self._pure)[e] = value
        return self._known(root) or self._make(root)

    def all(self, roots: Sequence[Expr]) -> str:
        return ", ".join(self.of(root).ref for root in roots)

    def widened(self, e: Expr, lanes: int) -> Value:
        if e.op is Op.CONST:
            return self.f.constant(scalar_type(e.type), e.value, lanes)
        return self.f.broadcast(self.of(e), lanes)

    def _is_map(self, e: Expr) -> bool:
        return self.maps.is_inlined(e) and not self.vector.varies(e)

    def _make(self, e: Expr) -> Value:
        f, lanes = self.f, self.vector.lanes * self.vector.varies(e)
        if e.op is Op.CONST:
            return f.constant(scalar_type(e.type), e.value)
        if e.op is Op.LOOP and lanes:
            return f.op(f"vector.step : vector<{lanes}xindex>", "index", lanes, e.value.label)
        if e.op is Op.LOOP and e.value.depth >= self.rules.depth:
            return self.counters[e.value.depth]
        if e.op is Op.LOOP or e.op is Op.ARG:
            return self._given(e)
        if e.op is Op.LOAD:
            return self._load(e)
        if self._is_map(e):
            return f.op(f"affine.apply {self.maps.map([e])}", "index")
        if e.op is Op.LINEAR:
            return self._sum(e, lanes)
        if e.op is Op.MATH and (written_out := expanded(e, fma=self._fma)) is not e:
            return self.widened(written_out, lanes)
        return operations.apply(f, e, [self.widened(a, lanes) for a in e.args])

    def _sum(self, e: Expr, lanes: int) -> Value:
        """One `affine.apply` takes the terms that it can."""
        parts, constant = index.terms(e)
        affine = {
            atom: k
            for atom, k in parts.items()
            if self.rules.kind(atom) != "neither" and not self.vector.varies(atom)
        }
        start = index.linear(affine, constant)
        total = None if start is index.ZERO else self.widened(start, lanes)
        for atom, factor in parts.items():
            if atom not in affine:
                term = self.widened(atom, lanes)
                if factor != 1:
                    term = self.f.same_type(
                        "arith.muli", term, self.f.constant("index", factor, lanes)
                    )
                total = self.f.same_type("arith.addi", total, term) if total else term
        assert total is not None
        return total
