"""Give coordinates ordinary integer types, for a GPU on which 64 bits are optional.

A coordinate is an int32 if its range fits, and an int64 if not. An offset in a buffer always fits,
so its sums and products may wrap in 32 bits on the way, whatever their ranges.
"""

from collections.abc import Sequence
from functools import reduce

from loopc.ir import index
from loopc.ir.build import holds_value
from loopc.ir.expr import Expr, const, node, walk, with_args
from loopc.ir.ops import Op
from loopc.ir.program import Block, For, Statement, Store, expressions, statements
from loopc.ir.types import BOOL, I32, I64, INDEX, Type

_WRAPPING = (Op.LINEAR, Op.ADD, Op.SUB, Op.MUL)


class Coordinates:
    """Rewrites the expressions of a block so that no node has the type INDEX."""

    def __init__(self, block: Block) -> None:
        #: By depth, the range of the loops' counters. A shared loop's node has a far looser one.
        self._counters: dict[int, tuple[int, int]] = {}
        for s in statements(block):
            if isinstance(s, For):
                first, last = s.min.lo, max(s.min.lo, index.add(s.min, s.extent).hi - 1)
                low, high = self._counters.get(s.depth, (first, last))
                self._counters[s.depth] = min(low, first), max(high, last)
        self._exact: dict[Expr, Expr] = {}
        self._low: dict[Expr, Expr] = {}  # the lowest 32 bits of each INDEX node

    def exact(self, root: Expr) -> Expr:
        for e in walk([root], lambda e: e not in self._exact):
            self._exact[e] = self._coordinate(e) if e.type is INDEX else self._value(e)
        return self._exact[root]

    def offset(self, e: Expr) -> Expr:
        self.exact(e)
        return self._low[e]

    def ends(self, loop: For) -> list[Expr]:
        """The start and the stop, in one type."""
        return self._alike([loop.min, index.add(loop.min, loop.extent)])

    def of(self, s: Statement) -> list[Expr]:
        """All that a statement evaluates, without its body."""
        if isinstance(s, Store):
            offsets = [self.offset(e) for part in s.parts for e in part.index]
            return offsets + [self.exact(e) for part in s.parts for e in part.values]
        return self.ends(s) if isinstance(s, For) else list(map(self.exact, expressions(s)))

    def _alike(self, operands: Sequence[Expr], least: Type = I32) -> list[Expr]:
        widest = max([least, *(self.exact(e).type for e in operands if e.type is INDEX)])
        return [
            _cast(widest, self._exact[e]) if e.type is INDEX else self._exact[e] for e in operands
        ]

    def _value(self, e: Expr) -> Expr:
        truncates = e.op is Op.CAST and e.type.bits <= 32 and e.type != BOOL and not e.type.is_float
        if e.op is Op.LOAD:
            return with_args(e, tuple(self._low[at] for at in e.args))
        if truncates and e.args[0].type is INDEX:
            return _cast(e.type, self._low[e.args[0]])
        return with_args(e, tuple(self._alike(e.args)))

    def _coordinate(self, e: Expr) -> Expr:
        made = self._in(I64, e)
        if holds_value(e, I32) or holds_value(made, I32):
            made = self._in(I32, e)
        if e.op in _WRAPPING:
            self._low[e] = _typed(e, I32, [self._low[arg] for arg in e.args])
            return self._low[e] if made.type == I32 else made
        from_integer = e.op is Op.CAST and not e.args[0].type.is_float
        self._low[e] = _cast(I32, self._exact[e.args[0]] if from_integer else made)
        return made

    def _in(self, type_: Type, e: Expr) -> Expr:
        """In a type that holds its value. It is worked out in its operands' if that is wider."""
        if e.op is Op.LOOP:
            low, high = self._counters.get(e.value.depth, (e.lo, e.hi))
            lo, hi = (min(max(end, low), high) for end in (e.lo, e.hi))
            return node(Op.LOOP, type_, (), e.value._replace(lo=lo, hi=hi))
        args = self._alike(e.args, type_)
        if e.op is Op.CAST:
            return _cast(type_, args[0])
        own = args[-1].type if args else type_
        return _cast(type_, _typed(e, own, args))


def _cast(type_: Type, e: Expr) -> Expr:
    if e.type == type_:
        return e
    folds = e.op is Op.CONST and not e.type.is_float
    return const(type_, e.value) if folds else node(Op.CAST, type_, (e,))


def _typed(e: Expr, type_: Type, args: list[Expr]) -> Expr:
    """The constant of a sum goes last, so that unrolled accesses share the rest."""
    if e.op is not Op.LINEAR:
        return node(e.op, type_, tuple(args), e.value)

    def scaled(atom: Expr, factor: int) -> Expr:
        return atom if factor == 1 else node(Op.MUL, type_, (atom, const(type_, factor)))

    def plus(total: Expr, term: tuple[Expr, int]) -> Expr:
        atom, factor = term
        return node(Op.ADD if factor > 0 else Op.SUB, type_, (total, scaled(atom, abs(factor))))

    (factors, fixed) = e.value
    first, *others = sorted(zip(args, factors, strict=True), key=lambda term: term[1] < 0)
    if fixed:
        others.append((const(type_, abs(fixed)), 1 if fixed > 0 else -1))
    return reduce(plus, others, scaled(*first))
