"""Collect what a program for any size works out and checks at entry.

Each line is also evaluated for the typical sizes, so lowering can ask whether an assumption holds
there before it makes it.
"""

from math import gcd
from typing import Any

from loopc.ir import build, index
from loopc.ir.algorithm import Algorithm
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.expr import FALSE, TRUE, Expr, const, evaluate, node
from loopc.ir.extremes import greatest, least
from loopc.ir.intervals import Interval
from loopc.ir.layout import SHAPE_FIELDS, Layout, Shape, Sizes
from loopc.ir.ops import Op
from loopc.ir.symbols import (
    GIVEN_RANGES,
    HUGE,
    LARGE,
    Check,
    Let,
    SymbolId,
    message,
    symbol,
    value_of,
)
from loopc.ir.types import INDEX, LIMITS

#: A Func's region may be wider than any array, and its coordinates still fit in 32 bits.
_RANGES = {"min": (-(1 << 29), 1 << 29), "extent": (1, 3 << 28), "stride": (1, 1 << 32)}
#: A Param whose typical value is at least this is taken for a size, and a smaller one for a radius.
_SIZE_LIKE = 256


class PrologueBuilder:
    def __init__(self, algorithm: Algorithm, sizes: Sizes) -> None:
        self.algorithm, self.sizes = algorithm, sizes
        self.lines: dict[Let | Check, None] = {}
        self.typical: dict[SymbolId | str, Any] = dict(sizes.parameters.items())
        self._defined: dict[tuple[SymbolId, Expr], Expr] = {}

    def shape(self, name: str, layout: Layout, element: int = 0) -> Shape:
        """An array's layout, with a symbol for each part that varies."""
        if not self.sizes.varying:
            return layout.exprs

        def part(id_: SymbolId, value: int) -> Expr:
            if id_ not in (self.sizes.varying or ()):
                return index.number(value)
            self.typical[id_] = value
            return symbol(id_, *GIVEN_RANGES[id_.field], HUGE * (id_.field != "min"))

        mins, extents, strides = (
            tuple(
                part(SymbolId(name, field, d, element * (field == "stride")), value)
                for d, value in enumerate(values)
            )
            for field, values in zip(SHAPE_FIELDS, layout, strict=True)
        )
        return mins, extents, strides

    def holds(self, condition: Expr) -> bool:
        """In the typical case."""
        return bool(value_of(condition, self.typical))

    def check(self, condition: Expr, kind: Any, *parts: str | Expr) -> None:
        """What fails at every size is refused now."""
        if condition is FALSE:
            error = ScheduleError if kind == "bound" else HalideError
            raise error(message(parts, self.typical))
        if condition is not TRUE:
            self.lines[Check(condition, kind, parts)] = None

    def parameter(self, name: str) -> Expr:
        """A Param that a region depends on. It keeps to its declared range, or to that of a min."""
        declared = self.algorithm.parameters[name]
        type_, passed = declared.type, node(Op.ARG, declared.type, (), name)
        lo, hi = LIMITS[type_]
        if not type_.is_float:
            lo, hi = max(lo, GIVEN_RANGES["min"][0]), min(hi, GIVEN_RANGES["min"][1])
        ends = [None if end is None else evaluate(end) for end in (declared.min, declared.max)]
        lo, hi = (own if end is None else end for own, end in zip((lo, hi), ends, strict=True))
        typical = self.typical.get(name, 1)
        if not type_.is_float and ends == [None, None] and not lo <= typical <= hi:
            lo, hi = LIMITS[type_]
        if type_.is_float or type_.bits == 1 or hi > LIMITS[INDEX][1]:
            return self.bounded(name, passed, lo, hi)
        guess = HUGE if typical >= _SIZE_LIKE else typical
        self._check_range(f"The Param {name}", passed, lo, hi, "param")
        made = self._let(SymbolId(name, "value"), build.cast(INDEX, passed), lo, hi, guess)
        return build.cast(type_, made)

    def bounded(self, name: str, e: Expr, lo: Any, hi: Any) -> Expr:
        """A value over symbols and Params, which must lie in a range."""
        if (lo, hi) != LIMITS[e.type]:
            self._check_range(f"A value that {name} gives to a coordinate", e, lo, hi, "param")
        return self._let(SymbolId(name, "value"), e, lo, hi, min(max(1, lo), hi))

    def _check_range(self, what: str, e: Expr, lo: Any, hi: Any, kind: str) -> None:
        low, high = const(e.type, lo), const(e.type, hi)
        inside = build.all_of([build.binary(Op.LE, low, e), build.binary(Op.LE, e, high)])
        self.check(inside, kind, f"{what} is ", e, f", but must be from {lo} to {hi}.")

    def _let(self, id_: SymbolId, e: Expr, lo: Any, hi: Any, guess: Any) -> Expr:
        if (id_, e) not in self._defined:
            numbered = id_._replace(serial=len(self._defined) + 1)
            made = self._defined[id_, e] = symbol(numbered, lo, hi, guess, e.type)
            self.lines[Let(made, e)] = None
            self.typical[numbered] = value_of(e, self.typical)
        return self._defined[id_, e]

    def named(self, id_: SymbolId, e: Expr) -> Expr:
        """A min, extent or stride as a symbol of its own. What divides it stays in sight.

        Large ranges are rounded, so that stages which differ only in their sizes get one code.
        """
        if e.op is Op.CONST or (e.op is Op.SYMBOL and e.value.id.field == id_.field != "stride"):
            return e
        parts, constant = index.terms(e)
        unit = 1 if id_.field == "stride" else gcd(*parts.values())
        rest = constant % unit
        lo, hi = _RANGES[id_.field]
        lo = max(lo, least(e)) if id_.field != "min" or least(e) > -LARGE else lo
        lo = 1 if id_.field != "min" and lo < 16 else lo
        hi = greatest(e) if greatest(e) < LARGE else hi
        what = f"The {id_.field} of {id_.name} in dimension {id_.dimension}"
        self._check_range(what, e, lo, hi, "overflow")
        lo, hi = -((rest - lo) // unit), (hi - rest) // unit
        if lo >= hi:
            return index.number(lo * unit + rest)
        guess = min(max(0, lo), hi) if id_.field == "min" else HUGE if hi * unit >= LARGE else hi
        made = self._let(id_, index.div(index.plus(e, -rest), unit), lo, hi, guess)
        return index.plus(index.times(made, unit), rest)

    def named_side(self, name: str, dimension: int, side: Interval) -> Interval:
        lo = self.named(SymbolId(name, "min", dimension), side.lo)
        extent = self.named(SymbolId(name, "extent", dimension), side.extent)
        return Interval(lo, index.plus(index.add(lo, extent), -1))
