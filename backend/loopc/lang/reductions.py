"""Inline reductions. Each makes a Func with an update, and returns a call to it."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from loopc.ir.errors import HalideError
from loopc.ir.ops import Op
from loopc.ir.types import I32, LIMITS
from loopc.lang.definition import domains
from loopc.lang.expr import Expr, as_expr, binary, constant, make_select, replace, walk
from loopc.lang.func import Func
from loopc.lang.variables import RDom, Var

T = TypeVar("T")


class _Reduction:
    """The Func of a reduction, with a Var for each free variable of the value.

    sum(r, f[x + r, s.x])  ->  g[x, s.x], where g[x, s_x] += f[x + r, s_x]
    """

    def __init__(self, kind: str, args: tuple[Any, ...], rdom: Any, expr: Any, name: str) -> None:
        if args and isinstance(args[-1], str):
            args, name = args[:-1], args[-1]
        given = [item for item in (rdom, *args, expr) if item is not None]
        if not 1 <= len(given) <= 2 or (len(given) == 2 and not isinstance(given[0], RDom)):
            raise TypeError(f"{kind} takes an optional RDom, a value and an optional name.")
        value = as_expr(given[-1])
        found = given[:1] if len(given) == 2 else domains(walk([value]))
        if len(found) != 1:
            raise HalideError(
                f"The value given to {kind} uses {len(found)} RDoms. It must use exactly one, or "
                f"say which to reduce over, as in {kind}(r, value)."
            )
        self.domain: RDom = found[0]
        self.func = Func(name)
        self.func._name = name or kind
        self.call_args: list[Expr] = []
        self.vars: list[Expr] = []
        self.point = [rvar._expr() for rvar in self.domain]
        nodes = walk([value, self.domain.predicate, *self.point])
        taken = {e.value for e in nodes if e.op is Op.VAR}
        replacements: dict[Any, Expr] = {}
        for e in nodes:
            free = e.op is Op.VAR or (e.op is Op.RVAR and e.value.domain is not self.domain)
            if free and (key := self._key(e)) not in replacements:
                replacements[key] = e if e.op is Op.VAR else _fresh(e.value.name(), taken)
                self.call_args.append(e)
                self.vars.append(replacements[key])
        if any(e.op is Op.RVAR for e in self.call_args):
            value = self._without_outer_rvars(value, replacements)
        self.value = value

    @staticmethod
    def _key(e: Expr) -> Any:
        return e.value if e.op is Op.VAR else (id(e.value.domain), e.value.name())

    def _without_outer_rvars(self, value: Expr, replacements: dict[Any, Expr]) -> Expr:
        # The predicate may use them too, so the reduction gets an RDom of its own.
        old = self.domain
        self.domain = RDom([(r._min, r._extent) for r in old], old._name)
        for theirs, mine in zip(old, self.domain, strict=True):
            replacements[self._key(theirs._counter())] = mine._counter()
        value, self.domain.predicate, *self.point = replace(
            [value, old.predicate, *self.point],
            lambda e: replacements[self._key(e)] if e.op is Op.RVAR else None,
        )
        old._used = True
        return value

    def define(self, start: list[Expr], step: Callable[..., list[Expr]]) -> list[Expr]:
        self.func._define(self.vars, start)
        self.func._define(self.vars, step(*self.func[self.vars]), self.domain)
        return list(self.func[self.call_args])


def _fresh(rvar: str, taken: set[str]) -> Expr:
    name = rvar.replace(".", "_")
    while name in taken:
        name += "_"
    taken.add(name)
    return Var(name)._expr()


def _fold(op: Op, r: _Reduction) -> Expr:
    low, high = LIMITS[r.value.scalar]
    start = constant(r.value.scalar, {Op.ADD: 0, Op.MUL: 1, Op.MIN: high, Op.MAX: low}[op])
    return r.define([start], lambda so_far: [binary(op, so_far, r.value)])[0]


def _search(least: bool, r: _Reduction) -> tuple[Expr, ...]:
    type_ = r.value.scalar
    start = [*(constant(I32, 0) for _ in r.domain), constant(type_, LIMITS[type_][least])]

    def step(*best: Expr) -> list[Expr]:
        better = r.value < best[-1] if least else r.value > best[-1]
        here = [*r.point, r.value]
        return [make_select(better, new, old) for new, old in zip(here, best, strict=True)]

    return tuple(r.define(start, step))


def _reduction(kind: str, doc: str, define: Callable[[_Reduction], T]) -> Callable[..., T]:
    def reduce(*args: Any, rdom: Any = None, expr: Any = None, name: str = "") -> T:
        return define(_Reduction(kind, args, rdom, expr, name))

    reduce.__name__ = reduce.__qualname__ = kind
    reduce.__doc__ = f"`{kind}([rdom,] value[, name])`: {doc} over an RDom."
    return reduce


sum = _reduction("sum", "the sum", partial(_fold, Op.ADD))
product = _reduction("product", "the product", partial(_fold, Op.MUL))
minimum = _reduction("minimum", "the least value", partial(_fold, Op.MIN))
maximum = _reduction("maximum", "the greatest value", partial(_fold, Op.MAX))
argmin = _reduction("argmin", "(*coordinates, value) of the first minimum", partial(_search, True))
argmax = _reduction("argmax", "(*coordinates, value) of the first maximum", partial(_search, False))
