"""A schedule with the same shape as another, at a size where each point can be drawn.

tile(x, y, 256, 32).vectorize(xi, 16) over 1536×2560  ->  tile(8, 4).vectorize(4) over 16×16
"""

from collections.abc import Callable
from dataclasses import replace

from loopc.ir.algorithm import Definition, Dimension
from loopc.ir.expr import Expr, const
from loopc.ir.types import I32
from loopc.schedule.resolved import Fuse, Rename, Resolved, Split, StageSchedule

Region = tuple[tuple[int, int], ...]
Constant = Callable[[Expr], int]

_INNERMOST = 4  # the factor of a split whose inner loop is not split again
_PLANES = 3  # the extent of each dimension after the two that are drawn


def small_region(region: Region, side: int) -> Region:
    long = [d for d, (_, extent) in enumerate(region) if extent > _INNERMOST][:2]
    return tuple((m, min(n, side if d in long else _PLANES)) for d, (m, n) in enumerate(region))


def miniature(resolved: Resolved, side: int, constant: Constant, *, factors: bool) -> Resolved:
    """Shrink reductions, bounds and, if asked, split factors. Drop what is declared of shapes."""
    algorithm = resolved.algorithm

    def shortened(definition: Definition) -> Definition:
        axes = (
            replace(axis, extent=const(I32, min(constant(axis.extent), side)))
            for axis in definition.rvars
        )
        return replace(definition, rvars=tuple(axes))

    functions = {
        name: replace(f, definitions=tuple(map(shortened, f.definitions)), dimensions=())
        for name, f in algorithm.functions.items()
    }
    inputs = {
        name: replace(source, dimensions=(Dimension(),) * len(source.dimensions))
        for name, source in algorithm.inputs.items()
    }
    funcs = resolved.funcs
    if factors:
        funcs = {
            name: replace(
                f,
                stages=tuple(_small_loops(stage, constant) for stage in f.stages),
                bounds=tuple(b for b in f.bounds if b.extent and constant(b.extent) <= _PLANES),
                storage=tuple(replace(dim, bound=None) for dim in f.storage),
            )
            for name, f in funcs.items()
        }
    small = replace(algorithm, functions=functions, inputs=inputs, requirements=())
    return replace(resolved, algorithm=small, funcs=funcs)


def _small_loops(stage: StageSchedule, constant: Constant) -> StageSchedule:
    """Each split gets twice the room that the later splits of its inner loop take."""
    room: dict[str, int] = {}
    changes = []
    for change in reversed(stage.changes):
        if isinstance(change, Split):
            inside, outside = room.pop(change.inner, 0), room.pop(change.outer, 0)
            factor = min(constant(change.factor), 2 * inside or _INNERMOST)
            room[change.old] = factor * max(outside // 2, 1)
            change = replace(change, factor=const(I32, factor))
        elif isinstance(change, Rename):
            room[change.old] = room.pop(change.new, 0)
        elif isinstance(change, Fuse):
            room.pop(change.fused, None)
        changes.append(change)
    return replace(stage, changes=tuple(reversed(changes)))
