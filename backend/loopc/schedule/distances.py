"""Dependences at a constant distance, which can be shown to be kept without a solver.

f[r.x, r.y] = f[r.x + 1, r.y - 1]   ->   each iteration needs the one (-1, 1) before it
"""

from collections.abc import Mapping
from functools import lru_cache

from loopc.ir.algorithm import Definition
from loopc.ir.expr import Expr
from loopc.schedule.order import IN_ORDER
from loopc.schedule.recurrence import lags, sweeps_of
from loopc.schedule.resolved import StageSchedule
from loopc.schedule.transforms import Constant, Fuse, Skew, Split, Transform, extents_through

#: How far the later iteration is ahead of the earlier, along each RVar or loop.
Distance = Mapping[str, int]
_MOST_CASES = 256


@lru_cache(maxsize=1024)
def flow_distance(definition: Definition, at: tuple[Expr, ...]) -> Distance | None:
    """From the one iteration that writes a point to an iteration that reads it `at` there."""
    if (sweeps := sweeps_of(definition)) is None:
        return None
    found = lags(definition, sweeps, at)
    if None in found.values():
        return None
    return {sweep.rvar: found[d] or 0 for d, sweep in sweeps.items() if sweep.rvar}


def is_kept(
    definition: Definition,
    distance: Distance,
    schedule: StageSchedule,
    constant: Constant,
    extents: Mapping[str, int] | None = None,
) -> bool:
    """Whether two iterations so far apart surely run in the RDom's order. False if unsure.

    The RVars' `extents` rule out steps that a loop has no room for, as to a second tile of one.
    """
    ahead = next((distance[a.name] for a in reversed(definition.rvars) if distance[a.name]), 0)
    if not ahead:
        return True
    cases = [{name: n if ahead > 0 else -n for name, n in distance.items()}]
    for transform in schedule.transforms:
        if cases and transform.sources[0] in cases[0]:
            if isinstance(transform, Fuse) or len(cases) > _MOST_CASES:
                return False
            cases = [new for case in cases for new in _after(transform, case, constant)]
            if extents is not None:
                extents = extents_through([transform.specialized(constant)], extents)[-1]
                cases = [c for c in cases if all(abs(n) < extents[name] for name, n in c.items())]
    dims = [dim for dim in reversed(schedule.dims) if dim.reduction]
    for case in cases:
        first = next(dim for dim in dims if case[dim.name])
        if case[first.name] < 0 or first.kind not in IN_ORDER:
            return False
    return True


def _after(transform: Transform, distance: Distance, constant: Constant) -> list[dict[str, int]]:
    rest = {name: n for name, n in distance.items() if name not in transform.sources}
    own = [distance[name] for name in transform.sources]
    made = [own]
    if isinstance(transform, Split):
        factor = max(constant(transform.factor) or 1, 1) if own[0] else 1
        outer, inner = divmod(own[0], factor)
        made = [[inner, outer], *[[inner - factor, outer + 1]] * bool(inner)]
    elif isinstance(transform, Skew):
        made = [[own[0] + transform.factor * own[1], own[1]]]
    return [rest | dict(zip(transform.results, each, strict=True)) for each in made]
