"""Where Halide's default tails are safe: they may compute points that nobody needs.

Along most dimensions extra points do no harm. Along the others `ShiftInwards` is still safe if the
region holds one whole factor, and that follows from a least size of the outputs:

    out.vectorize(x, 8); rows.compute_root().vectorize(x, 16)  ->  out has at least 16 along x
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from math import inf

from loopc.ir.algorithm import Definition, StageId
from loopc.ir.expr import TRUE, Expr, evaluate, walk
from loopc.ir.ops import Op
from loopc.schedule.loops import position
from loopc.schedule.resolved import INLINE, Level, Resolved, StageSchedule
from loopc.schedule.transforms import Fuse, Split, Transform

#: The least extent of each (output, Var).
Extents = dict[tuple[str, str], int]


def exact_dimensions(resolved: Resolved) -> set[tuple[str, str]]:
    """Each (Func, Var) along which a tail must not compute past the region that is needed.

    Extra points would read or write outside an array, break a `bound`, or `print` and `require`.
    """
    algorithm = resolved.algorithm
    exact: set[tuple[str, str]] = set()

    def is_exact(source: str, d: int) -> bool:
        return source in algorithm.inputs or (source, algorithm.functions[source].args[d]) in exact

    for name, function in algorithm.functions.items():
        schedule = resolved.funcs[name]
        nodes = [e for definition in function.definitions for e in definition.nodes]
        own = {bound.var for bound in schedule.bounds if bound.extent is not None}
        own |= {dim.var for dim in schedule.storage if dim.bound or dim.fold}
        if name in algorithm.outputs or any(e.op in (Op.PRINT, Op.REQUIRE) for e in nodes):
            own |= set(function.args)
        accesses = [(e.value[0], e.args) for e in nodes if e.op is Op.CALL]
        accesses += [(e.value, e.args) for e in nodes if e.op is Op.READ]
        accesses += [(name, update.args) for update in function.definitions[1:]]
        while True:  # an update such as f[x, 0] = f[x, x] ties one of its dimensions to another
            exact |= {(name, var) for var in own}
            own = {
                var
                for source, coordinates in accesses
                for d, coordinate in enumerate(coordinates)
                if is_exact(source, d) and not _is_clamped(coordinate)
                for var in _variables(coordinate)
                if (name, var) not in exact
            }
            if not own:
                break
    return exact


def _variables(root: Expr) -> set[str]:
    return {e.value for e in walk([root]) if e.op is Op.VAR}


def _is_clamped(coordinate: Expr) -> bool:
    """Whether a coordinate keeps within one range, whatever the region of its Func."""
    ends = set()
    while coordinate.op in (Op.MIN, Op.MAX) and not all(map(_variables, coordinate.args)):
        ends.add(coordinate.op)
        coordinate = coordinate.args[not _variables(coordinate.args[0])]
    return len(ends) == 2 or not _variables(coordinate)


def all_of(needs: Iterable[Extents | None]) -> Extents | None:
    """Extents that meet every one of some needs. None stands for a need that no size meets."""
    found: Extents = {}
    for need in needs:
        if need is None:
            return None
        found |= {key: max(extent, found.get(key, 0)) for key, extent in need.items()}
    return found


class LeastExtents:
    """How large the outputs must be for a split to shift inwards. None if no size is sure to do.

    `irregular` stages have loops that `resolved` does not show: other branches, or shared loops.
    """

    def __init__(self, resolved: Resolved, irregular: Collection[StageId]) -> None:
        self._resolved = resolved
        self._irregular = {stage.func for stage in irregular}
        self._region = cache(self._region_needs)

    def of_split(self, func: str, split: Split, earlier: Sequence[Transform]) -> Extents | None:
        """`earlier` are the transforms that the pure definition had before `split`."""
        loop, points = split.old, evaluate(split.factor)
        for transform in (t for t in reversed(earlier) if points):
            if loop not in transform.results:
                continue
            if isinstance(transform, Fuse):
                return None
            if isinstance(transform, Split):
                factor = evaluate(transform.factor) or 0
                if loop == transform.inner:
                    return {} if factor >= points else None
                points *= factor
            (loop,) = transform.sources
        return self._own_region(func, loop, points, False) if points else None

    def _own_region(self, func: str, var: str, points: int, slides: bool) -> Extents | None:
        return self._region(func, var, self._resolved.funcs[func].compute, points, slides)

    def _region_needs(
        self, func: str, var: str, level: Level, points: int, slides: bool
    ) -> Extents | None:
        """For `func` to have so many `points` along `var`, in the first iteration of `level`.

        Coordinates only rise, so a later and narrower tile shifts into the tiles before it.
        """
        algorithm, schedule = self._resolved.algorithm, self._resolved.funcs[func]
        for bound in schedule.bounds:
            if bound.var == var and bound.extent is not None:
                return {} if (evaluate(bound.extent) or 0) >= points else None
        if func in algorithm.outputs:
            return {(func, var): points}
        if level == INLINE:
            return None
        slides |= schedule.store not in (None, schedule.compute)
        return all_of(self._consumers_need(func, var, level, points, slides))

    def _consumers_need(
        self, func: str, var: str, level: Level, points: int, slides: bool
    ) -> Iterator[Extents | None]:
        algorithm = self._resolved.algorithm
        d = algorithm.functions[func].args.index(var)
        for consumer in algorithm.consumers[func]:
            definitions = algorithm.functions[consumer].definitions
            stages = self._resolved.funcs[consumer].stages
            for definition, loops in zip(definitions, stages, strict=True):
                for coordinate in _coordinates(definition, func, d):
                    found = _preimage(coordinate, points)
                    if not found or definition.predicate is not TRUE or consumer in self._irregular:
                        yield None
                    elif consumer != level.func:
                        yield self._region(consumer, found[0], level, found[1], slides)
                    elif (tile := _tile(loops, level.var)[found[0]]) < found[1]:
                        yield None
                    else:  # a window that slides across tiles may be one point wide
                        narrowed = slides and tile < inf
                        yield None if narrowed else self._own_region(consumer, *found, slides)


def _coordinates(definition: Definition, func: str, d: int) -> set[Expr]:
    return {e.args[d] for e in definition.nodes if e.op is Op.CALL and e.value[0] == func}


def _preimage(coordinate: Expr, points: int) -> tuple[str, int] | None:
    """The Var that a coordinate rises with, and how many of its values span so many points.

    x // 2 + 1, 8 points  ->  x, 15
    """
    if coordinate.op is Op.VAR:
        return coordinate.value, points
    varying = [arg for arg in coordinate.args if _variables(arg)]
    if len(coordinate.args) != 2 or len(varying) != 1:
        return None
    is_first = varying[0] is coordinate.args[0]
    if coordinate.op is Op.ADD or (coordinate.op is Op.SUB and is_first):
        return _preimage(varying[0], points)
    scale = evaluate(coordinate.args[is_first]) or 0
    if coordinate.op is Op.MUL and scale > 0:
        return _preimage(varying[0], -((1 - points) // scale) + 1)
    if coordinate.op is Op.DIV and is_first and scale > 0:
        return _preimage(varying[0], (points - 1) * scale + 1)
    return None


def _tile(loops: StageSchedule, level: str) -> dict[str, float]:
    """For each variable, how many adjacent values one iteration of a loop covers: inf for all."""
    depth = position(loops.dims, level) or 0
    spans = {dim.name: inf if i < depth else 1 for i, dim in enumerate(loops.dims)}
    for transform in reversed(loops.transforms):
        inner, *outer = (spans.pop(name, 1) for name in transform.results)
        if isinstance(transform, Split) and inner == inf:
            inner = (evaluate(transform.factor) or 1) * outer[0]
        elif isinstance(transform, Fuse) and inner < inf:
            inner = 1
        spans |= dict.fromkeys(transform.sources, inner)
    return spans
