"""Recognise an update of the form `f[p] = f[p] ⊕ anything`, where ⊕ is associative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loopc.ir.algorithm import Definition
from loopc.ir.expr import Expr, const, node, walk
from loopc.ir.ops import Op
from loopc.ir.types import BOOL, LIMITS, Type

Values = Sequence[Expr]


@dataclass(frozen=True)
class Monoid:
    identity: tuple[Expr, ...]
    combine: Callable[[Values, Values], tuple[Expr, ...]]  # of an earlier and a later result
    commutative: bool
    exact: bool  # regrouping cannot change a bit of the answer
    neutral: bool = True  # False if combining with `identity` can still settle a tie


_OPS = (Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)
_WRAPPING = (Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR)  # their low bits ignore the high ones
_KEEP = Op.CALL  # stands for the old value with nothing done to it yet


def monoid_of(name: str, definition: Definition) -> Monoid | None:
    """The operation of an update of the Func `name`, if it is one that we can prove associative."""
    own = [e for e in definition.nodes if e.op is Op.CALL and e.value[0] == name]
    if not own or any(call.args != definition.args for call in own):
        return None
    tainted = set(own)
    for e in definition.nodes:
        if not tainted.isdisjoint(e.args):
            tainted.add(e)
    if not tainted.isdisjoint([*definition.args, definition.predicate]):
        return None
    values = definition.values
    olds = [node(Op.CALL, v.type, definition.args, (name, at)) for at, v in enumerate(values)]
    ops = [_operation(value, old, tainted) for value, old in zip(values, olds, strict=True)]
    if None not in ops:
        return _elementwise([op for op in ops if op is not None], [old.type for old in olds])
    return _best_so_far(values, olds, tainted) or _complex_product(values, olds, tainted)


def _operation(value: Expr, old: Expr, tainted: set[Expr]) -> Op | None:
    """The one operation on every path from `value` down to `old`."""
    if value not in tainted:
        return None
    found: dict[Expr, Op | None] = {}
    casts = False
    for e in walk([value], tainted.__contains__):
        inner = [arg for arg in e.args if arg in tainted]
        ops = {found[arg] for arg in inner}
        if e is old:
            ops = {_KEEP}
        elif e.op in (Op.LT, Op.LE) and e is not value:
            ops = {e.op}  # which only a select that picks the least or greatest may use
        elif e.op is Op.SELECT and e.args[0] not in tainted and len(inner) == 2:
            pass  # select(c, f + a, f) is f + select(c, a, 0)
        elif e.op is Op.SELECT and (extreme := _extreme(e, old, tainted)):
            ops = {extreme}
        elif e.op is Op.CAST and _keeps_bits(e.type, old.type):
            casts = True
        elif len(inner) == 1 and (e.op in _OPS or (e.op is Op.SUB and e.args[0] is inner[0])):
            ops.add(Op.ADD if e.op is Op.SUB else e.op)
        else:
            return None
        ops.discard(_KEEP)
        if len(ops) > 1:
            return None
        found[e] = ops.pop() if ops else _KEEP
    return None if casts and found[value] not in _WRAPPING else found[value]


def _keeps_bits(wide: Type, narrow: Type) -> bool:
    return {wide.code, narrow.code} <= {"int", "uint"} and wide.bits >= narrow.bits


def _extreme(choice: Expr, old: Expr, tainted: set[Expr]) -> Op | None:
    """MIN for select(a < f, a, f), and so on."""
    test, *sides = choice.args
    if test.op not in (Op.LT, Op.LE) or old not in sides or set(test.args) != set(sides):
        return None
    if tainted.issuperset(sides):
        return None
    return Op.MIN if test.args[0] is sides[0] else Op.MAX


def _identity(op: Op, type_: Type) -> Expr:
    low, high = LIMITS[type_]
    return const(type_, {Op.MUL: 1, Op.MIN: high, Op.MAX: low, Op.AND: -1}.get(op, 0))


def _elementwise(ops: list[Op], types: list[Type]) -> Monoid:
    def combine(earlier: Values, later: Values) -> tuple[Expr, ...]:
        parts = zip(ops, earlier, later, strict=True)
        return tuple(a if op is _KEEP else node(op, a.type, (a, b)) for op, a, b in parts)

    # Even a float min or max depends on the order, through NaN and the sign of zero.
    exact = not any(t.is_float and op is not _KEEP for op, t in zip(ops, types, strict=True))
    return Monoid(tuple(map(_identity, ops, types)), combine, commutative=True, exact=exact)


def _best_so_far(values: Values, olds: Values, tainted: set[Expr]) -> Monoid | None:
    """argmin and argmax: one element is a key, and the others follow whichever side wins.

    The order settles ties, so this is not commutative.
    """
    tests = {value.args[0] for value in values if value.op is Op.SELECT}
    if len(tests) != 1 or (test := tests.pop()).op not in (Op.LT, Op.LE):
        return None
    old_first = test.args[0] in olds
    old_key, new_key = test.args if old_first else reversed(test.args)
    if old_key not in olds or new_key in tainted:
        return None
    key = olds.index(old_key)
    pairs = list(zip(values, olds, strict=True))
    choices = [(value, old) for value, old in pairs if value.op is Op.SELECT]
    takes_if_true = choices[0][0].args[2] is choices[0][1]
    for value, old in choices:
        new, kept = value.args[1:] if takes_if_true else reversed(value.args[1:])
        if kept is not old or new in tainted or (old is old_key and new is not new_key):
            return None
    op = Op.MIN if old_first != takes_if_true else Op.MAX
    for value, old in pairs:
        if value.op is not Op.SELECT and not (
            old is old_key and value.op is op and set(value.args) == {old_key, new_key}
        ):
            return None

    def combine(earlier: Values, later: Values) -> tuple[Expr, ...]:
        keys = (earlier[key], later[key]) if old_first else (later[key], earlier[key])
        wins = node(test.op, BOOL, keys)
        sides = (later, earlier) if takes_if_true else (earlier, later)
        return tuple(node(Op.SELECT, a.type, (wins, a, b)) for a, b in zip(*sides, strict=True))

    identity = tuple(_identity(op if old is old_key else Op.ADD, old.type) for old in olds)
    ignores_nan = takes_if_true and len(choices) == len(values)
    return Monoid(
        identity,
        combine,
        commutative=False,
        exact=ignores_nan or not old_key.type.is_float,
        neutral=(test.op is Op.LT) == takes_if_true,
    )


def _complex_product(values: Values, olds: Values, tainted: set[Expr]) -> Monoid | None:
    """(a, b) becomes (a * c - b * d, a * d + b * c)."""
    if len(values) != 2 or values[0].op is not Op.SUB or values[1].op is not Op.ADD:
        return None

    def terms(value: Expr) -> list[tuple[Expr, Expr] | None]:
        pairs = [sorted(t.args, key=olds.count) if t.op is Op.MUL else [] for t in value.args]
        return [(p[1], p[0]) if p and p[1] in olds and p[0] not in tainted else None for p in pairs]

    first, second = terms(values[0])
    if first is None or second is None or [first[0], second[0]] != list(olds):
        return None
    if set(terms(values[1])) != {(olds[0], second[1]), (olds[1], first[1])}:
        return None
    type_ = olds[0].type

    def combine(earlier: Values, later: Values) -> tuple[Expr, ...]:
        ac, ad, bc, bd = (node(Op.MUL, type_, (p, q)) for p in earlier for q in later)
        return node(Op.SUB, type_, (ac, bd)), node(Op.ADD, type_, (ad, bc))

    identity = const(type_, 1), const(type_, 0)
    return Monoid(identity, combine, commutative=True, exact=not type_.is_float)
