"""Interned expressions: two that are alike are the same object.

`node` builds exactly what it is given, so an algorithm stays as its author wrote it. The
constructors that simplify are in `build` and `index`, and lowering uses those.
"""

import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from loopc.ir.arithmetic import approximate, compute, fit
from loopc.ir.float_ranges import Floats
from loopc.ir.ops import Op
from loopc.ir.ranges import known_of, range_of
from loopc.ir.types import BOOL, Type

# The bits of `Expr.uses`. The loop at depth d has the bit FIRST_LOOP << d.
MEMORY, COORDS, ARGS, SYMBOLS, FIRST_LOOP = 1, 2, 4, 8, 16


class LoopVar(NamedTuple):
    """The counter of the enclosing loop at `depth`, counted from the outermost.

    Depth alone says which loop is meant. The range holds wherever the node is used, so one loop
    may be referred to with several ranges.
    """

    depth: int
    label: str
    lo: int
    hi: int


class Coord(NamedTuple):
    """Variable `number` of a stage, known to lie in [lo, hi]."""

    number: int
    label: str
    lo: int
    hi: int


class Expr:
    """One immutable node. Equality is identity."""

    __slots__ = (
        "__weakref__",
        "args",
        "floats",
        "hi",
        "lanes",
        "lo",
        "op",
        "rank",
        "type",
        "uses",
        "value",
    )

    op: Op
    type: Type
    args: tuple["Expr", ...]
    value: Any
    lanes: int  # 0 for a scalar
    lo: Any  # lo and hi bound every value that the node can take
    hi: Any
    floats: Floats | None  # of a float that may be NaN, if its other values have bounds
    uses: int  # what it depends on, as bits
    rank: int  # orders operands alike in every process, whatever the Funcs are called

    def __repr__(self) -> str:
        return f"<Expr {self.op.name} {self.type}{'' if self.value is None else f' {self.value}'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat table, because pickle would recurse once for each term of a long sum.
        indices = {e: i for i, e in enumerate(walk([self]))}
        return _unflatten, (
            [(e.op, e.type, [indices[a] for a in e.args], e.value) for e in indices],
        )


def _unflatten(rows: list[tuple[Op, Type, list[int], Any]]) -> Expr:
    built: list[Expr] = []
    for op, type_, indices, value in rows:
        built.append(node(op, type_, tuple(built[i] for i in indices), value))
    return built[-1]


class _Entry(weakref.ref[Expr]):
    __slots__ = ("key",)
    key: tuple[Any, ...]


_table: dict[tuple[Any, ...], _Entry] = {}


def _forget(entry: Any, table: dict[Any, Any] = _table) -> None:
    key = entry.key
    if table.get(key) is entry:
        del table[key]


def node(op: Op, type_: Type, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
    """The one node with these parts. `value` must be hashable."""
    # Operands are keyed by id, so that a dead entry keeps nothing alive. Floats are keyed by
    # their bits, since 0.0 == -0.0.
    key = (op, type_, value.hex() if value.__class__ is float else value, *map(id, args))
    entry = _table.get(key)
    if entry is not None and (e := entry()) is not None:
        return e
    e = Expr()
    e.op, e.type, e.args, e.value = op, type_, args, value
    if type_.is_float:
        _, e.lo, e.hi, e.floats = known_of(op, type_, args, value)
    else:
        (e.lo, e.hi), e.floats = range_of(op, type_, args, value), None
    uses, rank, e.lanes = 0, op.number, 0
    for arg in args:
        uses |= arg.uses
        if arg.lanes:
            e.lanes = arg.lanes
        rank = rank * 1_000_003 + arg.rank
    if not op.is_foldable:
        uses, rank = _identify(op, value, uses, rank)
        if op in _LANES:
            e.lanes = _LANES[op](value)
    e.uses, e.rank = uses, rank % 2_305_843_009_213_693_951
    fresh = _Entry(e, _forget)
    fresh.key = key
    if (entry := _table.setdefault(key, fresh)) is not fresh:
        if (other := entry()) is not None:  # another thread was first
            return other
        _table[key] = fresh
    return e


#: The operations whose result need not have the lanes of their operands.
_LANES: dict[Op, Callable[[Any], int]] = {
    Op.LANES: len,
    Op.SHUFFLE: len,
    Op.VECTOR_LOAD: itemgetter(1),
    Op.CLAMPED_LOAD: itemgetter(1),
    Op.INTRINSIC: itemgetter(1),
    Op.REINTERPRET: int,
    Op.REDUCE: lambda op: 0,
}


def _identify(op: Op, value: Any, uses: int, rank: int) -> tuple[int, int]:
    if op is Op.LINEAR or op is Op.CONST or op is Op.LANES:
        return uses, rank + (hash(value) if value == value else 0)
    if op is Op.LOAD or op is Op.VECTOR_LOAD or op is Op.CLAMPED_LOAD:
        return uses | MEMORY, rank
    if op is Op.LOOP:
        return FIRST_LOOP << value.depth, 1000 + value.depth
    if op is Op.COORD:
        return COORDS, 100 + value.number
    if op is Op.ARG:
        return ARGS, zlib.crc32(value.encode(errors="replace"))
    if op is Op.SYMBOL:
        return SYMBOLS, zlib.crc32(value.id.field.encode()) + value.id.dimension
    return uses, rank


def const(type_: Type, value: int | float) -> Expr:
    return node(Op.CONST, type_, (), fit(type_, value))


TRUE, FALSE = const(BOOL, 1), const(BOOL, 0)


def walk(roots: Iterable[Expr], enter: Callable[[Expr], Any] | None = None) -> list[Expr]:
    """Each node once, operands before their users. Nodes that `enter` rejects are left out."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Any]] = [(None, iter(roots))]
    while stack:
        for e in stack[-1][1]:
            if e not in seen:
                seen.add(e)
                if enter is not None and not enter(e):
                    continue
                if e.args:
                    stack.append((e, iter(e.args)))
                    break
                order.append(e)
        else:
            if (done := stack.pop()[0]) is not None:
                order.append(done)
    return order


def with_args(e: Expr, args: tuple[Expr, ...]) -> Expr:
    return e if args == e.args else node(e.op, e.type, args, e.value)


def rewrite(
    roots: Sequence[Expr],
    change: Callable[[Expr, tuple[Expr, ...]], Expr],
    enter: Callable[[Expr], Any] | None = None,
) -> tuple[Expr, ...]:
    """Rebuild from the leaves up. `change` gets each old node with its new operands."""
    new: dict[Expr, Expr] = {}
    for e in walk(roots, enter):
        new[e] = change(e, tuple([new.get(a, a) for a in e.args]))
    return tuple([new.get(root, root) for root in roots])


def evaluate(
    root: Expr, leaf: Callable[[Expr], Any] = lambda e: None, *, exact: bool = True
) -> Any:
    """The value of an expression, or None if unknown. `leaf` gives variables and parameters.

    `sin` and its like are unknown if the value must be `exact`ly that of generated code.
    """
    values: dict[Expr, Any] = {}
    for e in walk([root]):
        args = [values[a] for a in e.args]
        if e.op is Op.CONST:
            result = e.value
        elif None in args:
            result = None
        elif e.op is Op.LINEAR:
            result = e.value[1] + sum(k * a for k, a in zip(e.value[0], args, strict=True))
        elif e.op is Op.STRICT:
            result = args[0]
        elif not e.op.is_foldable:
            result = leaf(e)
        else:
            result = compute(e.op, e.type, e.args[0].type, args, e.value)
            if result is None and not exact and e.op is Op.MATH and e.type.is_float:
                result = fit(e.type, approximate(e.value, args))
        values[e] = result
    return values[root]
