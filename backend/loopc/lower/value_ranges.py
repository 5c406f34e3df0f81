"""The range of the values of a stored Func, for when they are used as coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from loopc.ir import build
from loopc.ir.expr import MEMORY, Expr, const, rewrite
from loopc.ir.ops import Op
from loopc.ir.ranges import Range, range_of
from loopc.ir.types import LIMITS, Type
from loopc.lower.context import Context, Restart

#: A table may be this long and still be indexed by data and a run-time Param together.
TABLE_LIMIT = 1 << 16
_NESTED_CALLS = 32


@dataclass
class _Known:
    type: Type
    lo: Any
    hi: Any


def clamp_loads(context: Context, coordinate: Expr) -> Expr:
    """Clamp each load of a Func to the values that the Func can take.

    That changes no real value. It bounds the coordinate, and it holds even for a load of the
    padding that a rounded-up loop reads.
    """

    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        e = build.rebuild(e, args)
        if e.op is not Op.LOAD or e.value.name not in context.algorithm.functions:
            return e
        lo, hi = _range_of_load(context, e)
        if (lo, hi) == LIMITS[e.type]:
            return e
        # A float zero may have either sign, which a clamp at zero would lose.
        margin = 1e-30 if e.type.is_float else 0
        e = build.binary(Op.MIN, e, const(e.type, hi or margin))
        return build.binary(Op.MAX, e, const(e.type, lo or -margin))

    return rewrite([coordinate], change, lambda e: e.uses & MEMORY)[0]


def distance_operands(steps: Sequence[Any], place: int) -> tuple[int, int] | None:
    """The places of `a` and `b`, if a step is `abs(a - b)` or `absd(a, b)` on integers.

    The ranges of `max(a, -a)` and `max(a, b) - min(a, b)` do not show that they are not negative.
    """
    op, type_, places, _ = steps[place]
    if op is Op.CAST and steps[places[0]][1].bits == type_.bits:
        op, type_, places, _ = steps[places[0]]
    if op not in (Op.MAX, Op.SUB) or type_.is_float:
        return None
    first, second = steps[places[0]], steps[places[1]]
    if op is Op.SUB:
        is_absd = (first[0], second[0]) == (Op.MAX, Op.MIN) and first[2] == second[2]
        return (first[2][0], first[2][1]) if is_absd else None
    if not type_.is_signed or second[0] is not Op.SUB or second[2][1] != places[0]:
        return None
    zero = steps[second[2][0]]
    return (places[0], second[2][0]) if zero[0] is Op.CONST and zero[3] == 0 else None


def cap_distances(coordinate: Expr, most: Mapping[Expr, int]) -> Expr:
    """Cap each `abs` and `absd` in a coordinate at the most that it can be."""

    def change(old: Expr, args: tuple[Expr, ...]) -> Expr:
        e = build.rebuild(old, args)
        return (
            build.binary(Op.MIN, e, const(e.type, most[old])) if most.get(old, e.hi) < e.hi else e
        )

    return rewrite([coordinate], change, lambda e: e.op is not Op.LOAD)[0]


def _range_of_load(context: Context, load: Expr) -> Range:
    if not context.value_ranges:
        _find_ranges(context)
    search = _Search(context, _NESTED_CALLS)
    lo, hi = search.call((load.value.name, load.value.place), [(a.lo, a.hi) for a in load.args])
    if search.parameters and hi - lo >= TABLE_LIMIT:
        context.choices.fixed |= search.parameters
        raise Restart
    return lo, hi


def _find_ranges(context: Context) -> None:
    """The range of each Func over all coordinates, producers first."""
    ranges = context.value_ranges
    for name, function in context.algorithm.functions.items():
        keys = [(name, place) for place in range(len(function.types))]
        ranges.update(zip(keys, (LIMITS[t] for t in function.types), strict=True))
        found = [_Search(context, 0).values(d.values, {}) for d in function.definitions]
        for key, each in zip(keys, zip(*found, strict=True), strict=True):
            ranges[key] = min(lo for lo, _ in each), max(hi for _, hi in each)


@dataclass
class _Search:
    """Ranges for known ranges of the coordinates, looking through a limited number of calls."""

    context: Context
    calls_left: int
    parameters: set[str] = field(default_factory=set)  # met, but left to run time

    def call(self, key: tuple[str, int], coordinates: list[Range]) -> Range:
        function = self.context.algorithm.functions[key[0]]
        if self.calls_left <= 0 or len(function.definitions) > 1:
            return self.context.value_ranges[key]
        self.calls_left -= 1
        variables = dict(zip(function.args, coordinates, strict=True))
        return self.values(function.definitions[0].values, variables)[key[1]]

    def values(self, roots: tuple[Expr, ...], variables: Mapping[str, Range]) -> list[Range]:
        context = self.context
        steps, results = context.steps(roots)
        known: list[_Known] = []
        for op, type_, places, value in steps:
            args = [known[place] for place in places]
            if op is Op.CALL:
                lo, hi = self.call(value, [(arg.lo, arg.hi) for arg in args])
            elif op is Op.VAR and value in variables:
                lo, hi = (min(max(end, -(2**31)), 2**31 - 1) for end in variables[value])
            elif op is Op.SHAPE:
                lo = hi = context.shape(*value)
            elif op is Op.PARAM and value in context.choices.fixed:
                fixed = const(type_, context.parameter(value))
                lo, hi = fixed.lo, fixed.hi
            elif op is Op.PARAM:
                lo, hi = LIMITS[type_]
                self.parameters.add(value)
            elif op is Op.PRINT or op is Op.REQUIRE:
                lo, hi = args[0].lo, args[0].hi
            else:
                lo, hi = range_of(op, type_, args, value)
            if type_.code == "uint" and (pair := distance_operands(steps, len(known))):
                a, b = known[pair[0]], known[pair[1]]
                hi = min(hi, max(a.hi - b.lo, b.hi - a.lo))
            known.append(_Known(type_, lo, hi))
        return [(known[place].lo, known[place].hi) for place in results]
