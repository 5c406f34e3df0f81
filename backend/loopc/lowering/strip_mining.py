"""In code for any size, split a vector or unrolled loop whose extent has no bound.

vectorize(x), for a typical extent of 16  ->  vectorize(x, 16)
"""

from collections.abc import Collection
from dataclasses import replace

from loopc.ir.algorithm import StageId
from loopc.ir.directives import LoopKind
from loopc.ir.expr import const
from loopc.ir.types import I32
from loopc.schedule.resolved import Resolved
from loopc.schedule.transforms import Split

#: A typical extent beyond this does not say what the schedule's author had in mind.
LONGEST = 64


def factor_for(kind: LoopKind, typical: int) -> int:
    return max(typical, 1) if typical <= LONGEST else 16 if kind is LoopKind.VECTOR else 1


def strip_mined(resolved: Resolved, loops: Collection[tuple[StageId, str, int]]) -> Resolved:
    """The inner loop keeps the name, and so what is computed there."""
    if not loops:
        return resolved
    funcs = dict(resolved.funcs)
    for (func, number), name, factor in sorted({own[:2]: own for own in sorted(loops)}.values()):
        stages = list(funcs[func].stages)
        dims, outer = list(stages[number].dims), f"{name} in strips"
        at = next(i for i, dim in enumerate(dims) if dim.name == name)
        dims.insert(at + 1, replace(dims[at], name=outer, kind=LoopKind.SERIAL))
        transforms = *stages[number].transforms, Split(name, outer, name, const(I32, factor))
        stages[number] = replace(stages[number], dims=tuple(dims), transforms=transforms)
        funcs[func] = replace(funcs[func], stages=tuple(stages))
    return replace(resolved, funcs=funcs)
