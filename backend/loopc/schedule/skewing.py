"""Find skews that make an update's loops legal, by mending one broken dependence at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from loopc.schedule.conflicts import Conflict
from loopc.schedule.order import IN_ORDER
from loopc.schedule.resolved import StageSchedule
from loopc.schedule.transforms import Skew

_MOST_ROUNDS = 6
_STEEPEST = 8


def skews_for(
    rvars: Sequence[str],
    schedule: StageSchedule,
    conflict: Conflict,
    conflict_in: Callable[[StageSchedule], Conflict | None],
) -> list[Skew] | None:
    """Skews of the RVars, innermost first, to put before all the stage's transforms.

    A dependence that points backwards along an RVar is turned by skewing that RVar by the one
    that carries it, after which the two can be tiled. One that points only forwards, inside a
    parallel or vector loop, is given to a serial loop further out: that makes a wavefront.
    """
    turns: dict[tuple[str, str], int] = {}
    fronts: dict[tuple[str, str], int] = {}
    for _ in range(_MOST_ROUNDS):
        distance = {name: conflict.second[name] - conflict.first[name] for name in rvars}
        carrier = next(name for name in reversed(rvars) if distance[name])
        for (var, by), factor in turns.items():
            distance[var] += factor * distance[by]
        if backwards := [name for name in rvars if distance[name] < 0]:
            for var in backwards:
                more = -(distance[var] // max(distance[carrier], 1))
                turns[var, carrier] = turns.get((var, carrier), 0) + more
        else:
            outer = _serial_outside(schedule, conflict.loop, set(rvars) - {carrier})
            if outer is None or conflict.kind in IN_ORDER or (outer, carrier) in fronts:
                return None
            fronts[outer, carrier] = 1
        skews = [Skew(*pair, factor) for pair, factor in (*turns.items(), *fronts.items())]
        if not conflict.certain or any(skew.factor > _STEEPEST for skew in skews):
            return None
        found = conflict_in(replace(schedule, transforms=(*skews, *schedule.transforms)))
        if found is None:
            return skews
        conflict = found
    return None


def _serial_outside(schedule: StageSchedule, loop: str, among: set[str]) -> str | None:
    """The RVar of the nearest serial loop around one."""
    names = [dim.name for dim in schedule.dims]
    for dim in schedule.dims[names.index(loop) + 1 :]:
        if dim.kind in IN_ORDER and len(dim.variables) == 1 and dim.variables <= among:
            return min(dim.variables)
    return None
