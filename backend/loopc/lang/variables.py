"""Pure variables, reduction domains and their variables."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

from loopc.ir.algorithm import ENDLESS, rvar_name
from loopc.ir.directives import OUTERMOST
from loopc.ir.errors import HalideError, HalideKeyError, HalideTypeError
from loopc.ir.ops import Op
from loopc.ir.types import BOOL, I32
from loopc.lang.coercion import also_named, is_sequence, listed
from loopc.lang.expr import (
    Expr,
    Operand,
    Special,
    as_expr,
    cast,
    condition,
    constant,
    coordinate,
    describe,
    make,
    optional_expr,
    walk,
)

_unnamed = itertools.count()
_IMPLICIT = re.compile(r"_\d+")
_UNNAMED = re.compile(r"r?v#\d+")


def is_unnamed(name: str) -> bool:
    """Whether a variable's name is a temporary one such as `v#7`, which `capture` replaces."""
    return "#" in name and _UNNAMED.fullmatch(name) is not None


def checked_name(name: Any, kind: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"The name of a {kind} is a string, not {name!r}.")
    return name


class Var(Operand):
    """A pure variable. Two with the same name are the same variable."""

    __slots__ = ("_leaf",)

    def __init__(self, name: str = "") -> None:
        self._leaf = make(Op.VAR, I32, (), checked_name(name, "Var") or f"v#{next(_unnamed)}")

    def _expr(self) -> Expr:
        return self._leaf

    def name(self) -> str:
        return str(self._leaf.value)

    def same_as(self, other: "Var") -> bool:
        return self.name() == other.name()

    def is_placeholder(self) -> bool:
        return self.name() == "_"

    def is_implicit(self) -> bool:
        return self.is_placeholder() or self.implicit_index() >= 0

    def implicit_index(self) -> int:
        return int(self.name()[1:]) if _IMPLICIT.fullmatch(self.name()) else -1

    @staticmethod
    def implicit(index: int) -> "Var":
        return Var(f"_{index}")

    @staticmethod
    def outermost() -> "Var":
        return Var(OUTERMOST)

    def __str__(self) -> str:
        return self.name()

    def __repr__(self) -> str:
        return f"<loopc.Var {self.name()!r}>"


class RVar(Operand):
    """One variable of an RDom, or a new name for a loop that a directive makes from one."""

    __slots__ = ("_extent", "_min", "_name", "_row", "domain")

    def __init__(self, name: "str | RDom" = "") -> None:
        self.domain: RDom | None = None
        self._min = self._extent = Expr()
        #: If its bounds vary, these are they. It then counts from zero, and adds its min to that.
        self._row: tuple[Expr, Expr] | None = None
        if isinstance(name, RDom):
            only = name._only()
            self.domain, self._min, self._extent = name, only._min, only._extent
            name, self._row = only._name, only._row
        self._name: str = checked_name(name, "RVar") or f"rv#{next(_unnamed)}"

    def _expr(self) -> Expr:
        return self._counter() if self._row is None else self._counter() + self._row[0]

    def _counter(self) -> Expr:
        if self.domain is None:
            raise HalideError(
                f"The RVar {self._name} belongs to no RDom, so it can only name a loop in a "
                "schedule. In a definition use a variable of an RDom, such as r.x."
            )
        return make(Op.RVAR, I32, (), self)

    def name(self) -> str:
        return self._name

    def min(self) -> Expr:
        return self._row[0] if self._row else self._min

    def extent(self) -> Expr:
        return self._row[1] if self._row else self._extent

    def __repr__(self) -> str:
        return f"<loopc.RVar {self._name!r}>"


class _MissingRVar(RVar):
    """`r.z` of two dimensions. As in Halide, it is an error only once it is used."""

    __slots__ = ("_index", "_owner")

    def __init__(self, owner: "RDom", index: int) -> None:
        super().__init__(rvar_name(owner._name, index))
        self._owner, self._index = owner, index

    def _expr(self) -> Expr:
        return self._owner[self._index]._expr()  # which refuses


class Range:
    """A `min` and an `extent`. A pair is accepted wherever a Range is."""

    def __init__(self, min: Any = None, extent: Any = None) -> None:
        if is_sequence(min) and extent is None:
            min, extent = listed(min)
        self.min, self.extent = Expr(optional_expr(min)), Expr(optional_expr(extent))


def as_range(value: Any) -> Range:
    if isinstance(value, Range):
        return value
    if not is_sequence(value) or len(value) != 2:
        raise HalideTypeError(f"Expected a (min, extent) pair for each dimension, not {value!r}.")
    return Range(value)


_VARYING = (Op.VAR, Op.RVAR, Op.CALL, Op.READ, Special.RANDOM)


def invariant(e: Expr, what: str) -> Expr:
    """Check that a value is known before the pipeline runs."""
    for part in walk([e]):
        if part.op in _VARYING:
            raise HalideError(
                f"{what} depends on {describe(part)}, but may use only constants, Params and the "
                "shapes of inputs and outputs."
            )
    return e


def _as_int(value: Any, what: str) -> Expr:
    """A bound or a factor. As in Halide, an integer of any width is cast to int32."""
    e = as_expr(value)
    if e.op is Op.CONST and e.scalar.is_float and abs(e.value) < 2**24 and e.value % 1 == 0:
        return constant(I32, e.value)
    wide = e.op is not Op.CONST and not e.scalar.is_float
    return cast(I32, e) if wide else coordinate(e, what)


def invariant_int(value: Any, what: str) -> Expr:
    return invariant(_as_int(value, what), what)


def _varies(e: Expr) -> bool:
    return any(part.op in _VARYING for part in walk([e]))


class RDom(Operand):
    """The points that an update runs over, first dimension innermost.

    It is ragged if its bounds depend on the update's Vars or on data.
    """

    __slots__ = ("_name", "_used", "predicate", "rvars")

    @also_named(buffer="region", image_param="region")
    def __init__(self, region: Any = None, name: str = "") -> None:
        self._name = checked_name(name, "RDom") or "r"
        self._used = False
        self.predicate = constant(BOOL, 1)
        self.rvars: list[RVar] = []
        if hasattr(region, "_region"):
            region = region._region()
        for i, item in enumerate(() if region is None else listed(region)):
            bounds = as_range(item)
            rvar = RVar(rvar_name(self._name, i))
            rvar.domain = self
            rvar._min = _as_int(bounds.min, f"The min of {rvar.name()}")
            rvar._extent = _as_int(bounds.extent, f"The extent of {rvar.name()}")
            if _varies(rvar._min) or _varies(rvar._extent):
                rvar._row, rvar._min = (rvar._min, rvar._extent), constant(I32, 0)
            if _varies(rvar._extent):
                self.where(make(Op.LT, BOOL, (rvar._counter(), rvar._extent)))
                rvar._extent = constant(I32, ENDLESS)
            self.rvars.append(rvar)

    def _only(self) -> RVar:
        if len(self.rvars) != 1:
            raise HalideError(
                f"The RDom {self._name} has {len(self.rvars)} dimensions, so it cannot stand for "
                f"one variable. Pick one, such as {self._name}.x."
            )
        return self.rvars[0]

    def _expr(self) -> Expr:
        return self._only()._expr()

    def where(self, predicate: Any) -> None:
        """Skip the points where `predicate` is false."""
        if self._used:
            raise HalideError(
                f"The RDom {self._name} is already used in a definition. Call `where` before "
                "that, or make another RDom."
            )
        test = condition(predicate, "RDom.where")
        always = self.predicate.op is Op.CONST and self.predicate.value
        self.predicate = test if always else self.predicate & test

    def defined(self) -> bool:
        return bool(self.rvars)

    def domain(self) -> "RDom":
        return self

    def same_as(self, other: "RDom") -> bool:
        return self is other

    def dimensions(self) -> int:
        return len(self.rvars)

    def __len__(self) -> int:
        return len(self.rvars)

    def __iter__(self) -> Iterator[RVar]:
        return iter(self.rvars)

    def __getitem__(self, index: int) -> RVar:
        if not 0 <= operator.index(index) < len(self.rvars):
            raise HalideKeyError(
                f"The RDom {self._name} has {len(self.rvars)} dimensions, so it has none at "
                f"index {index}. Give it a (min, extent) pair for each."
            )
        return self.rvars[index]

    def __bool__(self) -> bool:
        return True

    def _axis(self, index: int) -> RVar:
        return self.rvars[index] if index < len(self.rvars) else _MissingRVar(self, index)

    x = property(lambda self: self._axis(0))
    y = property(lambda self: self._axis(1))
    z = property(lambda self: self._axis(2))
    w = property(lambda self: self._axis(3))

    def __repr__(self) -> str:
        spans = (f"({describe(r.min())}, {describe(r.extent())})" for r in self.rvars)
        return f"<loopc.RDom {self._name!r} [{', '.join(spans)}]>"


class VarOrRVar:
    """Either kind of variable, as a directive takes it."""

    def __init__(self, variable: "Var | RVar | RDom | str", is_rvar: bool = False) -> None:
        if isinstance(variable, str):
            variable = RVar(variable) if is_rvar else Var(variable)
        self.is_rvar = not isinstance(variable, Var)
        self.var = variable if isinstance(variable, Var) else Var()
        self.rvar = RVar() if isinstance(variable, Var) else RVar(loop_name(variable))

    def name(self) -> str:
        return self.rvar.name() if self.is_rvar else self.var.name()


def loop_name(variable: Any) -> str:
    if isinstance(variable, RDom):
        return variable._only().name()
    if isinstance(variable, Var | RVar | VarOrRVar):
        return variable.name()
    raise TypeError(f"Expected a Var or an RVar, not {variable!r}.")


def vars(names: str) -> tuple[Var, ...]:
    """One Var for each word: `x, y = vars("x y")`."""
    return tuple(Var(name) for name in names.split())


def index_list(key: Any) -> list[Expr]:
    """What stands between the brackets of `f[...]`."""
    items = key if type(key) is tuple else listed(key)
    try:
        return [as_expr(item) for item in items]
    except TypeError:
        refuse_slices(items)
        raise


def refuse_slices(items: Sequence[Any]) -> None:
    if any(isinstance(item, slice) or item is Ellipsis for item in items):
        raise HalideTypeError(
            "An index is one coordinate, not a slice, and the sizes given to `realize` set the "
            "range. NumPy's a[1:-1] is a[x + 1] with a size that is 2 smaller, a[::2] is a[2 * x], "
            "a[::-1] is a[width - 1 - x], and `...` is `_`. The axes are reversed, so "
            "a[1:, :] is a[x, y + 1]. To slice a Buffer's data, use np.asarray(buffer)."
        ) from None


def fill_placeholder(args: Sequence[Expr], count: int) -> list[Expr]:
    """Put `count` implicit variables where `_` stands."""
    positions = [n for n, a in enumerate(args) if a.op is Op.VAR and a.value == "_"]
    if not positions:
        return list(args)
    if len(positions) > 1:
        raise HalideError("A call may have only one `_`. Name the other variables.")
    implicit = [Var.implicit(n)._expr() for n in range(count)]
    return [*args[: positions[0]], *implicit, *args[positions[0] + 1 :]]


def call_args(args: Sequence[Expr], dimensions: int, name: str) -> tuple[Expr, ...]:
    """The int32 coordinates of a call to a Func or an input."""
    args = fill_placeholder(args, dimensions - len(args) + 1)
    if len(args) != dimensions:
        raise HalideError(
            f"{name} has {dimensions} dimensions, but is called with {len(args)} coordinates. "
            "Give one for each, or `_` for the rest."
        )
    return tuple([a if a.scalar == I32 else coordinate(a, f"An index of {name}") for a in args])
