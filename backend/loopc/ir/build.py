"""Constructors that simplify, for the expressions of a lowered program.

Every rule gives bit for bit the value of the unsimplified expression, so what a schedule inlines
cannot change an answer. An int32 made only from coordinates is held as a cast of an INDEX.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from loopc.ir import index
from loopc.ir.arithmetic import compute
from loopc.ir.expr import FALSE, TRUE, Expr, const, node, rewrite
from loopc.ir.ops import Op
from loopc.ir.ranges import may_be_nan
from loopc.ir.types import BOOL, I32, INDEX, LIMITS, Type

_INDEX_RULES: dict[Op, Any] = {
    Op.ADD: index.add,
    Op.SUB: index.sub,
    Op.MUL: index.mul,
    Op.DIV: index.div,
    Op.MOD: index.mod,
    Op.MIN: index.minimum,
    Op.MAX: index.maximum,
    Op.LE: index.at_most,
    Op.LT: index.below,
    Op.EQ: index.equal,
    Op.NE: lambda a, b: negate(index.equal(a, b)),
}
_I32_LOW, _I32_HIGH = LIMITS[I32]


def apply(op: Op, type_: Type, args: tuple[Expr, ...], value: Any = None) -> Expr:
    if op is Op.LINEAR:
        return index.weighted(list(zip(args, value[0], strict=True)), value[1])
    if not op.is_foldable:
        return node(op, type_, args, value)
    if op is Op.SELECT:
        return select(args[0], args[1], args[2], value)
    a, b = args[0], args[-1]
    if a.type is INDEX and op in _INDEX_RULES:
        return _INDEX_RULES[op](a, b)  # type: ignore[no-any-return]
    if a.op is Op.CONST and b.op is Op.CONST and args[len(args) // 2].op is Op.CONST:
        folded = compute(op, type_, a.type, [arg.value for arg in args], value)
        if folded is not None:
            return const(type_, folded)
    if op is Op.CAST:
        return cast(type_, a)
    if a.type == I32 and op in _INDEX_RULES and (p := _coordinate(a)) and (q := _coordinate(b)):
        result: Expr = _INDEX_RULES[op](p, q)
        if type_ == BOOL or (result.lo >= _I32_LOW and result.hi <= _I32_HIGH):
            return cast(type_, result)
    if (simpler := _by_ranges(op, a, b)) is not None:
        return simpler
    if op is Op.NOT and type_ == BOOL:
        return negate(a)
    e = node(op, type_, args, value)
    return const(type_, e.lo) if e.lo == e.hi and not type_.is_float else e


def _coordinate(e: Expr) -> Expr | None:
    if e.op is Op.CONST:
        return index.number(e.value)
    if e.op is Op.CAST and e.args[0].type is INDEX:
        return e.args[0]
    return None


def _by_ranges(op: Op, a: Expr, b: Expr) -> Expr | None:
    if a.type.is_float:
        if (op is Op.MIN or op is Op.MAX) and not may_be_nan(a) and not may_be_nan(b):
            if a.hi < b.lo or a.hi == b.lo != 0:  # the two zeros are equal but not the same
                return a if op is Op.MIN else b
            if b.hi <= a.lo and op is Op.MIN:
                return b
            if b.hi < a.lo or b.hi == a.lo != 0:
                return a
        return None
    match op:
        case Op.ADD | Op.OR | Op.XOR if a.lo == a.hi == 0:
            return b
        case Op.ADD | Op.OR | Op.XOR | Op.SUB | Op.SHL | Op.SHR if b.lo == b.hi == 0:
            return a
        case Op.MUL if a.lo == a.hi == 1:
            return b
        case Op.MUL | Op.DIV if b.lo == b.hi == 1:
            return a
        case Op.MIN | Op.MAX if a.hi <= b.lo or a is b:
            return a if op is Op.MIN else b
        case Op.MIN | Op.MAX if b.hi <= a.lo:
            return b if op is Op.MIN else a
        case Op.LT if a.hi < b.lo or a.lo >= b.hi:
            return TRUE if a.hi < b.lo else FALSE
        case Op.LE if a.hi <= b.lo or a.lo > b.hi:
            return TRUE if a.hi <= b.lo else FALSE
        case Op.EQ | Op.NE if a.hi < b.lo or b.hi < a.lo:
            return TRUE if op is Op.NE else FALSE
        case Op.AND | Op.OR if a.type == BOOL:
            neutral = TRUE if op is Op.AND else FALSE
            for one, other in ((a, b), (b, a)):
                if one.op is Op.CONST or one is other:
                    return other if one is neutral else one
    return None


def holds_value(source: Expr, type_: Type) -> bool:
    """Whether an integer keeps its value when it is cast to an integer type."""
    low, high = LIMITS[type_]
    return not (source.type.is_float or type_.is_float) and low <= source.lo and source.hi <= high


def uncast(e: Expr) -> Expr:
    """Without the outer casts that keep an integer's value."""
    while e.op is Op.CAST and holds_value(e.args[0], e.type):
        e = e.args[0]
    return e


def abs_operand(e: Expr) -> Expr | None:
    """The signed integer a, if `e` is `max(a, 0 - a)`, which is how `abs` is written."""
    if e.op is not Op.MAX or e.type.code != "int" or e.args[1].op is not Op.SUB:
        return None
    return e.args[0] if e.args[1].args == (const(e.type, 0), e.args[0]) else None


def may_wrap(e: Expr) -> bool:
    return e.type is not INDEX and (e.lo, e.hi) == LIMITS[e.type]


def cast(type_: Type, e: Expr) -> Expr:
    if e.type == type_:
        return e
    if e.op is Op.CONST:
        return const(type_, compute(Op.CAST, type_, e.type, [e.value]))
    if e.op is Op.CAST and _is_exact(e) and (type_ == I32 or e.args[0].type is not INDEX):
        return cast(type_, e.args[0])
    if type_ is INDEX and e.type == I32:
        return _to_index(e)
    made = node(Op.CAST, type_, (e,))
    return const(type_, made.lo) if made.lo == made.hi and not type_.is_float else made


def _is_exact(e: Expr) -> bool:
    """Whether a cast keeps its integer's value. Only an INDEX that fits is ever cast to int32."""
    return (e.type == I32 and e.args[0].type is INDEX) or holds_value(e.args[0], e.type)


def _to_index(root: Expr) -> Expr:
    """Redo int32 arithmetic on coordinates as far down as it cannot wrap."""

    def converts(e: Expr) -> bool:
        if e.type != I32 or e.op not in _INDEX_RULES:
            return False
        return e.op in (Op.MIN, Op.MAX, Op.MOD) or not may_wrap(e)

    def leaf(e: Expr) -> Expr:
        if e.type is INDEX:
            return e
        if e.op is Op.CAST and _is_exact(e):
            return cast(INDEX, e.args[0])
        return index.number(e.value) if e.op is Op.CONST else node(Op.CAST, INDEX, (e,))

    if not converts(root):
        return leaf(root)
    return rewrite([root], lambda e, args: _INDEX_RULES[e.op](*map(leaf, args)), converts)[0]


def select(condition: Expr, yes: Expr, no: Expr, value: str | None = None) -> Expr:
    if condition is TRUE or yes is no:
        return yes
    if condition is FALSE:
        return no
    if yes.type == I32 and (p := _coordinate(yes)) and (q := _coordinate(no)):
        return cast(I32, node(Op.SELECT, INDEX, (condition, p, q)))
    return node(Op.SELECT, yes.type, (condition, yes, no), value)


def negate(e: Expr) -> Expr:
    if e.op is Op.CONST:
        return FALSE if e.value else TRUE
    if e.op is Op.LE and e.args[0].type is INDEX:
        return index.below(e.args[1], e.args[0])
    return e.args[0] if e.op is Op.NOT else node(Op.NOT, BOOL, (e,))


def binary(op: Op, a: Expr, b: Expr) -> Expr:
    return apply(op, op.result_type(a.type), (a, b))


def all_of(conditions: Iterable[Expr]) -> Expr:
    result = TRUE
    for condition in dict.fromkeys(conditions):
        result = binary(Op.AND, result, condition)
    return result


def implies(premise: Expr, conclusion: Expr) -> Expr:
    return binary(Op.OR, negate(premise), conclusion)


def conjuncts(condition: Expr) -> list[Expr]:
    found, stack = [], [condition]
    while stack:
        e = stack.pop()
        if e.op is Op.AND:
            stack.extend(reversed(e.args))
        elif e is not TRUE:
            found.append(e)
    return found


def rebuild(e: Expr, args: tuple[Expr, ...]) -> Expr:
    return e if args == e.args else apply(e.op, e.type, args, e.value)


def substitute(roots: Sequence[Expr], loops: Mapping[int, Expr]) -> tuple[Expr, ...]:
    """Put an expression in place of the counter of each loop, given by its depth."""
    bits = sum(index.loop_bit(depth) for depth in loops)

    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        return loops[e.value.depth] if e.op is Op.LOOP else rebuild(e, args)

    return rewrite(roots, change, lambda e: e.uses & bits)
