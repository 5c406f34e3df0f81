"""Loop transforms as index maps. Every loop counts from zero.

A transform says which loops it replaces by which, and how the counters of each follow from those of
the other. Lowering, dependences, `rfactor` and the views know a transform only through that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from loopc.ir import build, index
from loopc.ir.directives import OUTERMOST, TailStrategy
from loopc.ir.expr import Expr, const
from loopc.ir.intervals import Interval, remainder
from loopc.ir.ops import Op

#: One value for each of a transform's sources or results, all of one integer type.
Values = Sequence[Expr]
#: Gives the value of an Expr over shapes and Params.
Constant = Callable[[Expr], Any]


class Transform(ABC):
    """`extents` are always those of its sources."""

    @property
    @abstractmethod
    def sources(self) -> tuple[str, ...]:
        """The loops that it takes away, innermost first."""

    @property
    @abstractmethod
    def results(self) -> tuple[str, ...]:
        """The loops that it makes, innermost first."""

    @property
    @abstractmethod
    def call(self) -> tuple[Any, ...]:
        """The name and arguments of the directive that asks for it."""

    def specialized(self, constant: Constant) -> Self:
        """With numbers in place of shapes and Params."""
        return self

    def result_extents(self, extents: Values) -> Values:
        return extents

    def forward(self, counters: Values, extents: Values) -> Values:
        """From the counters of the sources to those of the results."""
        return counters

    def backward(self, counters: Values, extents: Values) -> Values:
        """The inverse. A counter may run past its extent, as in the tail of a split."""
        return counters

    def covered(self, spans: Sequence[Interval], extents: Values) -> Sequence[Interval]:
        """`backward` on intervals of INDEX counters. This one suits a map that only rises."""
        lows, highs = (self.backward(ends, extents) for ends in zip(*spans, strict=True))
        return list(map(Interval, lows, highs))


@dataclass(frozen=True)
class Split(Transform):
    """`old` becomes `outer * factor + inner`. Either new name may be the old one again."""

    old: str
    outer: str
    inner: str
    factor: Expr
    tail: TailStrategy = TailStrategy.Auto
    #: The directive whose short form, such as `vectorize(x, 8)`, gives `inner` its name.
    short_form: str | None = field(default=None, compare=False)

    sources = property(lambda self: (self.old,))
    results = property(lambda self: (self.inner, self.outer))
    call = property(lambda s: ("split", s.old, s.outer, s.inner, s.factor, s.tail))

    def specialized(self, constant: Constant) -> Self:
        return replace(self, factor=const(self.factor.type, max(constant(self.factor) or 1, 1)))

    def result_extents(self, extents: Values) -> Values:
        factor = build.cast(extents[0].type, self.factor)
        padding = build.binary(Op.SUB, factor, const(factor.type, 1))
        return factor, build.binary(Op.DIV, build.binary(Op.ADD, extents[0], padding), factor)

    def forward(self, counters: Values, extents: Values) -> Values:
        factor = build.cast(extents[0].type, self.factor)
        return [build.binary(op, counters[0], factor) for op in (Op.MOD, Op.DIV)]

    def backward(self, counters: Values, extents: Values) -> Values:
        start = build.binary(Op.MUL, counters[1], build.cast(extents[0].type, self.factor))
        return (build.binary(Op.ADD, start, counters[0]),)


@dataclass(frozen=True)
class Fuse(Transform):
    """`fused` is `outer * extent of inner + inner`."""

    inner: str
    outer: str
    fused: str

    sources = property(lambda self: (self.inner, self.outer))
    results = property(lambda self: (self.fused,))
    call = property(lambda self: ("fuse", self.inner, self.outer, self.fused))

    def result_extents(self, extents: Values) -> Values:
        return (build.binary(Op.MUL, *extents),)

    def forward(self, counters: Values, extents: Values) -> Values:
        return (build.binary(Op.ADD, build.binary(Op.MUL, counters[1], extents[0]), counters[0]),)

    def backward(self, counters: Values, extents: Values) -> Values:
        return [build.binary(op, counters[0], extents[0]) for op in (Op.MOD, Op.DIV)]

    def covered(self, spans: Sequence[Interval], extents: Values) -> Sequence[Interval]:
        (fused,), size = spans, extents[0]
        return remainder(fused, size), Interval(*(index.div(end, size) for end in fused))


@dataclass(frozen=True)
class Skew(Transform):
    """The loop `var` comes to count `var + factor * by`. Both keep their names and places."""

    var: str
    by: str
    factor: int

    sources = results = property(lambda self: (self.var, self.by))
    call = property(lambda self: ("skew", self.var, self.by, self.factor))

    def _moved(self, op: Op, var: Expr, by: Expr) -> Expr:
        return build.binary(op, var, build.binary(Op.MUL, by, const(by.type, self.factor)))

    def result_extents(self, extents: Values) -> Values:
        last = build.binary(Op.SUB, extents[1], const(extents[1].type, 1))
        return self._moved(Op.ADD, extents[0], last), extents[1]

    def forward(self, counters: Values, extents: Values) -> Values:
        return self._moved(Op.ADD, *counters), counters[1]

    def backward(self, counters: Values, extents: Values) -> Values:
        return self._moved(Op.SUB, *counters), counters[1]

    def covered(self, spans: Sequence[Interval], extents: Values) -> Sequence[Interval]:
        var, by = spans
        return Interval(self._moved(Op.SUB, var.lo, by.hi), self._moved(Op.SUB, var.hi, by.lo)), by


@dataclass(frozen=True)
class Rename(Transform):
    old: str
    new: str

    sources = property(lambda self: (self.old,))
    results = property(lambda self: (self.new,))
    call = property(lambda self: ("rename", self.old, self.new))


def counters_after(
    transforms: Sequence[Transform],
    extents: Mapping[str, Expr],
    counters: Mapping[str, Expr],
    constant: Constant,
) -> dict[str, Expr]:
    """At one point of some variables, the counters of the loops that are made from them."""
    sizes, at = dict(extents), dict(counters)
    for transform in (t.specialized(constant) for t in transforms if t.sources[0] in at):
        own = [sizes.pop(name) for name in transform.sources]
        moved = transform.forward([at.pop(name) for name in transform.sources], own)
        at |= zip(transform.results, moved, strict=True)
        sizes |= zip(transform.results, transform.result_extents(own), strict=True)
    return at


def extents_through(
    transforms: Sequence[Transform], extents: Mapping[str, int]
) -> list[dict[str, int]]:
    """The extent of every loop at the start, and after each specialized transform."""
    states = [{**extents, OUTERMOST: 1}]
    for transform in transforms:
        live = dict(states[-1])
        made = transform.result_extents([index.number(live.pop(n)) for n in transform.sources])
        states.append(live | {n: e.value for n, e in zip(transform.results, made, strict=True)})
    return states
