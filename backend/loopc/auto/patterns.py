"""The shapes of computation that call for loops of their own kind."""

import math
from typing import NamedTuple

from loopc.auto.dag import SMALL, DagFunc, DagLoad, DagStage
from loopc.ir.expr import MEMORY
from loopc.ir.ops import Op
from loopc.ir.strides import NONLINEAR

#: Terms of a sum below which sharing its operands between points gains little.
_LONG_SUM = 16
#: Bytes from one term to the next at which each is in a stream of its own.
_FAR = 1024


class Contraction(NamedTuple):
    """As in c[x, y] += a[k, y] * b[x, k], where x is the vector dimension.

    Each vector of a `panel` (b) serves every point along `across` (y).
    """

    across: str
    panels: tuple[DagLoad, ...]
    beside: str | None  # another Var that only the panels change with, as the rows of an image


def streamed(stage: DagStage) -> list[DagLoad]:
    """The operands that change from one term of an update to the next."""
    return [a for a in stage.operands if any(a.stride(rvar) for rvar in stage.rvars)]


def contraction(stage: DagStage, x: str | None = None) -> Contraction | None:
    """With vectors along `x`, which defaults to the Func's own."""
    x = x or stage.func.vector
    if x is None or not stage.accumulates or stage.terms < _LONG_SUM:
        return None
    moving = streamed(stage)
    vectors = [a for a in moving if a.stride(x)]
    for across in stage.pure:
        if across != x and stage.extents[across] > 1:
            panels = tuple(a for a in vectors if not a.stride(across))
            # A convolution with few channels shares the other way: its weights are broadcast.
            if panels and len(panels) == len(vectors) < len(moving):
                others = (var for var in stage.pure if var not in (x, across))
                moved = (v for v in others if {a for a in moving if a.stride(v)} == {*panels})
                return Contraction(across, panels, next(moved, None))
    return None


def scatters(stage: DagStage) -> bool:
    """Whether data decides where it writes, as in a histogram."""
    return any(e.uses & MEMORY for e in stage.body.index)


def is_dense(stage: DagStage, var: str | None) -> bool:
    """Whether vectors along a variable can mostly be loaded whole."""
    strides = [stride for access in streamed(stage) if (stride := access.stride(var))]
    return 2 * sum(stride <= SMALL for stride in strides) >= len(strides)


def transposed(stage: DagStage) -> tuple[str, list[DagLoad]] | None:
    """A Var other than the vector's along which some operands lie densely, and those operands."""
    x = stage.func.vector
    if stage.rvars or x not in stage.extents:
        return None
    strided = [a for a in stage.operands if SMALL < a.stride(x) < NONLINEAR]
    for var in stage.pure:
        if stage.extents[var] > SMALL and (found := [a for a in strided if a.stride(var) == 1]):
            return var, found
    return None


def pointwise_use(func: DagFunc) -> tuple[DagStage, dict[str, str]] | None:
    """The one stage that reads a Func, if it reads each point once and in no loop of its own.

    With it comes the Var of that stage that indexes each dimension of the Func.
    """
    readers = list(func.readers())
    if func.is_output or not readers:
        return None
    use, access = readers[0]
    if use.terms > 1 or use.points != func.points:
        return None
    if any(other is not use or a.load.args != access.load.args for other, a in readers):
        return None
    names = {}
    for dim, e, slopes in zip(func.function.args, access.load.args, access.slopes, strict=True):
        shifted = e.op is Op.COORD or (e.op is Op.LINEAR and e.args[0].op is Op.COORD)
        if shifted and list(slopes.values()) == [1]:
            names[dim] = next(iter(slopes))
        elif e.op is not Op.CONST:
            return None
    return (use, names) if len(set(names.values())) == len(names) else None


def accumulation(func: DagFunc) -> DagStage | None:
    """The longest update of a Func whose points could each stay in a register until done."""
    updates = func.stages[1:]
    if func.vector is None or any(len(s.pure) < len(func.order) for s in updates):
        return None
    longest = max((s for s in updates if s.accumulates), key=lambda s: s.terms, default=None)
    if longest is None or contraction(longest):
        return longest
    # Going down a few columns of a large array defeats the prefetcher; whole rows are quicker.
    far = {
        r
        for a in streamed(longest)
        for r in longest.rvars
        if a.stride(r) * a.load.type.bytes >= _FAR
    }
    rows = math.prod(longest.extents[rvar] for rvar in far)
    wide = func.extents[func.vector] * func.point_bytes >= _FAR
    return longest if is_dense(longest, func.vector) and not (wide and rows > 64) else None


def across_scan(func: DagFunc) -> str | None:
    """For a Func with a recurrence along its vectors, a dimension whose points are independent."""
    scans = [s for s in func.stages if s.rvars and func.vector not in s.pure and not scatters(s)]
    free = (v for v in func.order if all(v in stage.pure for stage in func.stages))
    return next((v for v in free if func.extents[v] >= _LONG_SUM), None) if scans else None
