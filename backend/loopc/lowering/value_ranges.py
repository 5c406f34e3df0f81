"""The range of the values of a stored Func, for when they are used as coordinates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from loopc.ir import build, index
from loopc.ir.expr import MEMORY, Expr, const, rewrite
from loopc.ir.intervals import Interval
from loopc.ir.ops import Op
from loopc.ir.ranges import Known, Ranged, as_floats, either, known_of
from loopc.ir.symbols import LARGE
from loopc.ir.types import F32, I32, INDEX, LIMITS, U32
from loopc.lowering.context import Context, Restart

#: A table may be this long and still be indexed by data and a run-time Param together.
TABLE_LIMIT = 1 << 16
_NESTED_CALLS = 32


def clamp_loads(
    context: Context, coordinate: Expr, in_symbols: Callable[[Expr], Interval | None]
) -> Expr:
    """Clamp each load of a Func to the values that the Func can take.

    That changes no real value. It bounds the coordinate, and it holds even for a load of the
    padding that a rounded-up loop reads. `in_symbols` is asked where the range rests on the sizes.
    """

    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        e = build.rebuild(e, args)
        if e.op is not Op.LOAD or e.value.name not in context.algorithm.functions:
            return e
        if e not in context.load_ranges:
            context.load_ranges[e] = _range_of_load(context, e)
        lo, hi, nan = as_floats(context.load_ranges[e])
        if context.any_size and hi - lo >= LARGE and (side := in_symbols(e)) and side.uses:
            inside = index.maximum(index.minimum(build.cast(INDEX, e), side.hi), side.lo)
            return build.cast(I32, inside)
        if (lo, hi) == LIMITS[e.type]:
            return e
        # A float zero may have either sign, which a clamp at zero would lose.
        margin, stored = 1e-30 if e.type.is_float else 0, e.type
        e = build.cast(F32, e) if stored.is_half else e
        for op, end in ((Op.MIN, hi or margin), (Op.MAX, lo or -margin)):
            limit = const(e.type, end)  # a NaN stays one only as the second operand
            e = build.binary(op, limit, e) if nan else build.binary(op, e, limit)
        return build.cast(stored, e)

    return rewrite([coordinate], change, lambda e: e.uses & MEMORY)[0]


def distance_operands(steps: Sequence[Any], i: int) -> tuple[int, int] | None:
    """The indices of `a` and `b`, if a step is `abs(a - b)` or `absd(a, b)` on integers.

    The ranges of `max(a, -a)` and `max(a, b) - min(a, b)` do not show that they are not negative.
    """
    op, type_, indices, _ = steps[i]
    if op is Op.CAST and steps[indices[0]][1].bits == type_.bits:
        op, type_, indices, _ = steps[indices[0]]
    if op not in (Op.MAX, Op.SUB) or type_.is_float:
        return None
    first, second = steps[indices[0]], steps[indices[1]]
    if op is Op.SUB:
        is_absd = (first[0], second[0]) == (Op.MAX, Op.MIN) and first[2] == second[2]
        return (first[2][0], first[2][1]) if is_absd else None
    if not type_.is_signed or second[0] is not Op.SUB or second[2][1] != indices[0]:
        return None
    zero = steps[second[2][0]]
    return (indices[0], second[2][0]) if zero[0] is Op.CONST and zero[3] == 0 else None


def distance_in_coordinates(a: Expr, b: Expr) -> Expr | None:
    """`absd` of int32s in a form whose interval needs no constant cap, if it fits an int32."""
    gap = index.sub(build.cast(INDEX, a), build.cast(INDEX, b))
    size = index.maximum(index.maximum(gap, index.times(gap, -1)), index.ZERO)
    return build.cast(U32, build.cast(I32, size)) if build.holds_value(size, I32) else None


def cap_distances(coordinate: Expr, most: Mapping[Expr, int]) -> Expr:
    """Cap each `abs` and `absd` in a coordinate at the most that it can be."""

    def change(old: Expr, args: tuple[Expr, ...]) -> Expr:
        e = build.rebuild(old, args)
        return (
            build.binary(Op.MIN, e, const(e.type, most[old])) if most.get(old, e.hi) < e.hi else e
        )

    return rewrite([coordinate], change, lambda e: e.op is not Op.LOAD)[0]


def _known(e: Expr) -> Known:
    return Known(e.type, e.lo, e.hi, e.floats)


def _range_of_load(context: Context, load: Expr) -> Known:
    if not context.value_ranges:
        _find_ranges(context)
    search = _Search(context, _NESTED_CALLS)
    known = search.call((load.value.name, load.value.element), load.args)
    lo, hi, _ = as_floats(known)
    if search.parameters and hi - lo >= TABLE_LIMIT:
        raise Restart(fixed=search.parameters)
    return known


def _find_ranges(context: Context) -> None:
    """The range of each Func over all coordinates, producers first."""
    ranges = context.value_ranges
    for name, function in context.algorithm.functions.items():
        keys = [(name, i) for i in range(len(function.types))]
        ranges.update(zip(keys, (Known(t, *LIMITS[t]) for t in function.types), strict=True))
        found = [_Search(context, 0).values(d.values, {}) for d in function.definitions]
        for key, each in zip(keys, zip(*found, strict=True), strict=True):
            ranges[key] = reduce(either, each)


@dataclass
class _Search:
    """Ranges for known ranges of the coordinates, looking through a limited number of calls."""

    context: Context
    calls_left: int
    parameters: set[str] = field(default_factory=set)  # met, but left to run time

    def call(self, key: tuple[str, int], coordinates: Sequence[Ranged]) -> Known:
        function = self.context.algorithm.functions[key[0]]
        if self.calls_left <= 0 or len(function.definitions) > 1:
            return self.context.value_ranges[key]
        self.calls_left -= 1
        variables = dict(zip(function.args, coordinates, strict=True))
        return self.values(function.definitions[0].values, variables)[key[1]]

    def values(self, roots: tuple[Expr, ...], variables: Mapping[str, Ranged]) -> list[Known]:
        context = self.context
        steps, results = context.steps(roots)
        known: list[Known] = []
        for op, type_, indices, value in steps:
            args = [known[i] for i in indices]
            if op is Op.CALL:  # a copy, since an operand given twice is taken for a square
                found = Known(*self.call(value, args))
            elif op is Op.VAR and value in variables:
                ends = variables[value].lo, variables[value].hi
                lo, hi = (min(max(end, -(2**31)), 2**31 - 1) for end in ends)
                found = Known(type_, lo, hi)
            elif op is Op.SHAPE:
                found = _known(context.shape(*value))
            elif op is Op.PARAM and value in context.constraints.fixed:
                found = _known(context.parameter(value))
            elif op is Op.PRINT or op is Op.REQUIRE:
                found = args[0]
            else:
                found = known_of(op, type_, args, value)
                if op is Op.PARAM:
                    self.parameters.add(value)
            if type_.code == "uint" and (pair := distance_operands(steps, len(known))):
                a, b = known[pair[0]], known[pair[1]]
                found = found._replace(hi=min(found.hi, max(a.hi - b.lo, b.hi - a.lo)))
            known.append(found)
        return [known[i] for i in results]
