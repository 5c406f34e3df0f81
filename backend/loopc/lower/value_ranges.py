"""The range of the values of a stored Func, for when they are used as coordinates."""

from dataclasses import dataclass
from typing import Any

from loopc.ir import build
from loopc.ir.expr import MEMORY, Expr, const, rewrite
from loopc.ir.ops import Op
from loopc.ir.ranges import range_of
from loopc.ir.types import LIMITS, Type
from loopc.lower.context import Context
from loopc.lower.contraction import contracted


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
        if not context.value_ranges:
            _find_ranges(context)
        lo, hi = context.value_ranges[e.value.name, e.value.place]
        if (lo, hi) == LIMITS[e.type]:
            return e
        # A float zero may have either sign, which a clamp at zero would lose.
        margin = 1e-30 if e.type.is_float else 0
        e = build.binary(Op.MIN, e, const(e.type, hi or margin))
        return build.binary(Op.MAX, e, const(e.type, lo or -margin))

    return rewrite([coordinate], change, lambda e: e.uses & MEMORY)[0]


def _find_ranges(context: Context) -> None:
    ranges = context.value_ranges
    for name, function in context.algorithm.functions.items():
        keys = [(name, place) for place in range(len(function.types))]
        for definition in function.definitions:
            before = {key: ranges[key] for key in keys if key in ranges}
            ranges.update(zip(keys, (LIMITS[t] for t in function.types), strict=True))
            steps, results = contracted(definition.values, context.target.machine.fma)
            known: list[_Known] = []
            for op, type_, places, value in steps:
                args = [known[place] for place in places]
                if op is Op.CALL:
                    lo, hi = ranges[value]
                elif op is Op.SHAPE:
                    lo = hi = context.shape(*value)
                elif op is Op.PARAM and value in context.choices.fixed:
                    lo, hi = range_of(
                        Op.CONST, type_, (), const(type_, context.parameter(value)).value
                    )
                elif op is Op.PRINT or op is Op.REQUIRE:
                    lo, hi = args[0].lo, args[0].hi
                else:
                    lo, hi = range_of(op, type_, args, value)
                known.append(_Known(type_, lo, hi))
            for key, place in zip(keys, results, strict=True):
                lo, hi = before.get(key, (known[place].lo, known[place].hi))
                ranges[key] = min(lo, known[place].lo), max(hi, known[place].hi)
