"""The float rewrites that change rounding, made within each definition before any inlining.

Since no schedule has a say in them, every schedule gives the same bits. Only a sum that a schedule
asks to round anew is contracted again afterwards.

    a * b + c  ->  fma(a, b, c)        x / 3.0  ->  x * (1 / 3.0)        0.0 + x  ->  x
"""

import math
from collections import Counter
from functools import lru_cache
from typing import Any

from loopc.ir.arithmetic import compute
from loopc.ir.expr import Expr, const, node, walk, with_args
from loopc.ir.ops import Op
from loopc.ir.types import Type
from loopc.lowering.halves import in_float32

#: An operation whose operands are the results of earlier steps.
Step = tuple[Op, Type, tuple[int, ...], Any]


@lru_cache(maxsize=2048)
def contracted(roots: tuple[Expr, ...], fma: bool) -> tuple[list[Step], list[int]]:
    """The steps that compute the roots, and the step that gives each."""
    order = walk(roots)
    strict = set(walk([e for e in order if e.op is Op.STRICT]))
    users = Counter([a for e in order for a in e.args] + list(roots))
    new: dict[Expr, Expr] = {}
    for e in order:
        args = tuple([new[a] for a in e.args])
        if e.op is Op.STRICT:
            new[e] = args[0]
        elif (folded := _folded(e, args)) is not None:
            new[e] = folded
        elif e.type.is_float and not e.type.is_half and e not in strict:
            free = [fma and users[a] == 1 and a not in strict for a in e.args]
            new[e] = _relaxed(e, args, free)
        else:
            new[e] = with_args(e, args)
    roots = tuple([new[root] for root in roots])
    if any(e.type.is_half for e in order):
        roots = in_float32(roots)
    indices = {e: i for i, e in enumerate(walk(roots))}
    steps = [(e.op, e.type, tuple([indices[a] for a in e.args]), e.value) for e in indices]
    return steps, [indices[root] for root in roots]


def with_product_fused(value: Expr, func: str) -> Expr:
    """For `func += term`, where inlining has shown the term to be a product."""
    if value.op is Op.ADD and value.type.is_float:
        for old, term in (value.args, value.args[::-1]):
            if old.op is Op.LOAD and old.value.name == func and term.op is Op.MUL:
                return node(Op.FMA, value.type, (*term.args, old))
    return value


def _folded(e: Expr, args: tuple[Expr, ...]) -> Expr | None:
    if not e.op.is_foldable or any(a.op is not Op.CONST for a in args):
        return None
    value = compute(e.op, e.type, args[0].type, [a.value for a in args], e.value)
    return None if value is None else const(e.type, value)


def _relaxed(e: Expr, args: tuple[Expr, ...], fusable: list[bool]) -> Expr:
    def negative(a: Expr) -> Expr:
        return node(Op.MUL, e.type, (a, const(e.type, -1.0)))

    if e.op is Op.DIV and args[1].op is Op.CONST and args[1].value:
        inverse = const(e.type, 1 / args[1].value)
        if math.isfinite(inverse.value) and abs(inverse.value) > 1e-30:
            return node(Op.MUL, e.type, (args[0], inverse))
    if e.op is Op.ADD or e.op is Op.SUB:
        a, b = args
        if b.op is Op.CONST and b.value == 0:
            return a
        if a.op is Op.CONST and a.value == 0 and e.op is Op.ADD:
            return b
        if fusable[1] and b.op is Op.MUL and e.args[1].op in (Op.MUL, Op.DIV):
            second = b.args[1] if e.op is Op.ADD else negative(b.args[1])
            return node(Op.FMA, e.type, (b.args[0], second, a))
        if fusable[0] and a.op is Op.MUL:
            return node(Op.FMA, e.type, (*a.args, b if e.op is Op.ADD else negative(b)))
    return with_args(e, args)
