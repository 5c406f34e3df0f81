"""Arithmetic on coordinates, kept in one canonical form.

An INDEX expression is a constant, an atom, or a LINEAR sum of atoms in a fixed order. An atom is
a variable, `//`, `%`, `min`, `max`, `select`, a product, or a cast of data. So `(x + 1) - x` is
the node `1`, and the stride of a loop in an index is a coefficient that can be read off.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import gcd
from operator import attrgetter
from typing import Any

from loopc.ir.expr import FALSE, FIRST_LOOP, TRUE, Expr, LoopVar, evaluate, node
from loopc.ir.extremes import greatest, least
from loopc.ir.ops import Op
from loopc.ir.types import BOOL, INDEX

Terms = dict[Expr, int]
_rank = attrgetter("rank")
_CONST, _LINEAR = Op.CONST, Op.LINEAR


@lru_cache(maxsize=4096)
def number(value: int) -> Expr:
    return node(_CONST, INDEX, (), value)


ZERO, ONE = number(0), number(1)


def numbers(values: Iterable[int]) -> tuple[Expr, ...]:
    return tuple(map(number, values))


def loop_var(depth: int, label: str, lo: int, hi: int) -> Expr:
    return number(lo) if lo == hi else node(Op.LOOP, INDEX, (), LoopVar(depth, label, lo, hi))


def loop_bit(depth: int) -> int:
    return FIRST_LOOP << depth


def deepest_loop(e: Expr) -> int:
    """The depth of the innermost loop that `e` depends on, or -1."""
    return (e.uses // FIRST_LOOP).bit_length() - 1


def terms(e: Expr) -> tuple[Terms, int]:
    if e.op is _LINEAR:
        return dict(zip(e.args, e.value[0], strict=True)), e.value[1]
    return ({}, e.value) if e.op is _CONST else ({e: 1}, 0)


def linear(parts: Terms, constant: int) -> Expr:
    atoms = sorted([atom for atom, factor in parts.items() if factor], key=_rank)
    if not atoms:
        return number(constant)
    if len(atoms) == 1 and not constant and parts[atoms[0]] == 1:
        return atoms[0]
    return node(_LINEAR, INDEX, tuple(atoms), (tuple([parts[atom] for atom in atoms]), constant))


def weighted(pairs: list[tuple[Expr, int]], constant: int = 0) -> Expr:
    """The sum of each expression times its factor."""
    parts: Terms = {}
    for e, factor in pairs:
        if e.op is _CONST:
            constant += factor * e.value
        elif e.op is _LINEAR:
            constant += factor * e.value[1]
            for atom, inner in zip(e.args, e.value[0], strict=True):
                parts[atom] = parts.get(atom, 0) + factor * inner
        else:
            parts[e] = parts.get(e, 0) + factor
    return linear(parts, constant)


def plus(e: Expr, constant: int) -> Expr:
    if not constant:
        return e
    if e.op is _LINEAR and (len(e.args) > 1 or e.value[1] + constant):
        return node(_LINEAR, INDEX, e.args, (e.value[0], e.value[1] + constant))
    return weighted([(e, 1)], constant)


def add(a: Expr, b: Expr) -> Expr:
    return plus(a, b.value) if b.op is _CONST else weighted([(a, 1), (b, 1)])


def sub(a: Expr, b: Expr) -> Expr:
    return plus(a, -b.value) if b.op is _CONST else weighted([(a, 1), (b, -1)])


def times(e: Expr, factor: int) -> Expr:
    return e if factor == 1 else weighted([(e, factor)])


def mul(a: Expr, b: Expr) -> Expr:
    if a.op is _CONST or b.op is _CONST:
        return times(b, a.value) if a.op is _CONST else times(a, b.value)
    for total, factor in ((a, b), (b, a)):
        if total.op is _LINEAR and factor.op is Op.SYMBOL:  # so that offsets differ by strides
            parts = [(mul(atom, factor), k) for atom, k in terms(total)[0].items()]
            return weighted([*parts, (factor, total.value[1])])
    return _atom(Op.MUL, *sorted((a, b), key=_rank))


def _atom(op: Op, *args: Expr) -> Expr:
    e = node(op, INDEX, args)
    return number(e.lo) if e.lo == e.hi else e


def _split_multiples(e: Expr, divisor: int) -> tuple[Expr, Expr]:
    """(q, r) with e == q * divisor + r, where q takes every term that it can."""
    parts, constant = terms(e)
    whole = {atom: k // divisor for atom, k in parts.items() if k % divisor == 0}
    rest = {atom: k for atom, k in parts.items() if k % divisor}
    return linear(whole, constant // divisor), linear(rest, constant % divisor)


def div(a: Expr, b: Expr | int) -> Expr:
    """Euclidean division: `(16 * xo + xi) // 8` is `2 * xo + xi // 8`."""
    if isinstance(b, Expr) and b.op is not _CONST:
        return ZERO if a.lo >= 0 and greatest(sub(a, b)) < 0 else _atom(Op.DIV, a, b)
    divisor = b.value if isinstance(b, Expr) else b
    if divisor <= 1:
        return times(div(a, -divisor), -1) if divisor < 0 else times(a, divisor)
    whole, rest = _split_multiples(a, divisor)
    if rest.lo // divisor == rest.hi // divisor:
        return plus(whole, rest.lo // divisor)
    if rest.op is Op.DIV and rest.args[1].op is _CONST:
        return add(whole, div(rest.args[0], rest.args[1].value * divisor))
    for factor in sorted({gcd(k, divisor) for k in terms(rest)[0].values()} - {1}, reverse=True):
        coarse, fine = _split_multiples(rest, factor)
        if fine.lo >= 0 and fine.hi < factor:  # (8 * xo + xi) // 16 is xo // 2
            return add(whole, div(coarse, divisor // factor))
    return add(whole, _atom(Op.DIV, rest, number(divisor)))


def mod(a: Expr, b: Expr | int) -> Expr:
    if isinstance(b, Expr) and b.op is not _CONST:
        return a if a.lo >= 0 and greatest(sub(a, b)) < 0 else _atom(Op.MOD, a, b)
    divisor = abs(b.value if isinstance(b, Expr) else b)
    if divisor <= 1:
        return ZERO
    rest = _split_multiples(a, divisor)[1]
    if rest.lo // divisor == rest.hi // divisor:
        return plus(rest, -(rest.lo // divisor) * divisor)
    for factor in sorted({gcd(k, divisor) for k in terms(rest)[0].values()} - {1}, reverse=True):
        coarse, fine = _split_multiples(rest, factor)
        if fine.lo >= 0 and fine.hi < factor:  # (8 * xo + xi) % 16 is 8 * (xo % 2) + xi
            return add(times(mod(coarse, divisor // factor), factor), fine)
    return _atom(Op.MOD, rest, number(divisor))


def _extreme(op: Op, a: Expr, b: Expr) -> Expr:
    if a is b or a.hi <= b.lo:
        return a if op is Op.MIN else b
    if b.hi <= a.lo:
        return b if op is Op.MIN else a
    if a.op is _CONST or (b.op is not _CONST and b.rank < a.rank):
        a, b = b, a
    if b.op is _CONST:
        inner = a.args[0] if a.op is _LINEAR and a.value[0] == (1,) else a
        if inner.op is op and inner.args[1].op is _CONST:  # the tighter constant is b
            return _extreme(op, add(inner.args[0], sub(a, inner)), b)
    else:
        gap = sub(a, b)
        if greatest(gap) <= 0:
            return a if op is Op.MIN else b
        if least(gap) >= 0:
            return b if op is Op.MIN else a
    return _atom(op, a, b)


def minimum(a: Expr, b: Expr) -> Expr:
    return _extreme(Op.MIN, a, b)


def maximum(a: Expr, b: Expr) -> Expr:
    return _extreme(Op.MAX, a, b)


def clamp(e: Expr, lo: int, hi: int) -> Expr:
    return maximum(minimum(e, number(hi)), number(lo))


def at_most(a: Expr, b: Expr) -> Expr:
    """`a <= b`, always written as `difference <= 0`."""
    gap = sub(a, b)
    if greatest(gap) <= 0:
        return TRUE
    return FALSE if least(gap) > 0 else node(Op.LE, BOOL, (gap, ZERO))


def below(a: Expr, b: Expr) -> Expr:
    return at_most(plus(a, 1), b)


def equal(a: Expr, b: Expr) -> Expr:
    gap = sub(a, b)
    if gap.lo > 0 or gap.hi < 0:
        return FALSE
    return TRUE if gap is ZERO else node(Op.EQ, BOOL, (gap, ZERO))


def slope(e: Expr, depth: int) -> int | None:
    """How much `e` grows with each iteration of a loop, or None if that is not constant."""
    bit, total = loop_bit(depth), 0
    if e.uses & bit:
        for atom, factor in terms(e)[0].items():
            if atom.uses & bit:
                if atom.op is not Op.LOOP:
                    return None
                total += factor
    return total


def estimate(e: Expr, counter: Callable[[Expr], int]) -> int:
    """About the value of `e` for some values of its loops' counters. Only for guesses."""

    def leaf(part: Expr) -> Any:
        return part.value.guess if part.op is Op.SYMBOL else counter(part)

    value = evaluate(e, leaf, exact=False)
    return int((e.lo + e.hi) // 2 if value is None else value)


def without(e: Expr, depth: int) -> Expr:
    """The terms of `e` that do not depend on a loop."""
    parts, constant = terms(e)
    bit = loop_bit(depth)
    return linear({atom: k for atom, k in parts.items() if not atom.uses & bit}, constant)


def rejoined(offset: Expr) -> Expr:
    """`n * (t // n) + t % n` is `t`, which makes a fused loop over a dense array dense."""
    for atom, factor in terms(offset)[0].items():
        if atom.op is Op.MOD and atom.args[1].op is _CONST:
            whole, size = atom.args
            parts = [(whole, factor), (div(whole, size), -factor * size.value)]
            joined = weighted([(offset, 1), (atom, -factor), *parts])
            if len(terms(joined)[0]) - len(terms(whole)[0]) < len(offset.args) - 1:
                return joined
    return offset
