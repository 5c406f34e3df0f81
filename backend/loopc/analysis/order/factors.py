"""Small extents and split factors that give a stage's loops the shape that they have at full size.

    800 rows in strips of   8,  32, 400, 800  ->  strips of 5, 7, 10 and all the rows
    tile(128, 32) over 1800×1200              ->  a tile about four times as wide as it is tall

Each choice has a penalty, and the least total wins. The largest penalties are for changing what is
recomputed: whether a factor divides its loop, and whether it covers the whole loop. A tile's
aspect ratio comes next, and then its size.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

from loopc.ir.directives import OUTERMOST
from loopc.schedule.resolved import StageSchedule
from loopc.schedule.transforms import Split, Transform, extents_through

#: A penalty of this much or more means that a split is no longer like the real one.
BAD_FIT = 30.0
_LARGEST_FACTOR = 64
_FEW_TRIPS = 4  # that a reader counts at a glance, and so expects to be right
_LONGEST_TILE = 8  # times as long as it is wide; the proportions of a longer one are compressed


class Fit(NamedTuple):
    penalty: float
    factors: tuple[tuple[int, int], ...] = ()  # (index among the stage's transforms, factor)

    def plus(self, other: "Fit", penalty: float = 0.0) -> "Fit":
        return Fit(self.penalty + other.penalty + penalty, self.factors + other.factors)


class Variable(NamedTuple):
    """A stage variable's real extent, and the small ones that it may have, with their penalties."""

    extent: int
    choices: Mapping[int, float]


@dataclass(frozen=True)
class _Loop:
    """A loop at full size, and the outer and inner loops into which it is split, if it is."""

    extent: int
    position: int  # of its outermost part among the stage's loops, counted from the innermost
    parts: "tuple[_Loop, _Loop] | None" = None
    split: int = -1  # the index of its Split among the stage's transforms


def compressed(count: int) -> float:
    """Up to 4 stays as it is, and each doubling from there adds one."""
    return min(count, 2 + math.log2(max(count, 1)))


def log_distance(a: float, b: float) -> float:
    return math.log(a / b) ** 2


def fit_loops(
    stage: StageSchedule, factors: Mapping[int, int], variables: Mapping[str, Variable]
) -> tuple[dict[str, int], Fit]:
    """A small extent for each variable, and factors to suit. `factors` are the real ones."""
    loops, fused = _trees(stage, factors, {name: v.extent for name, v in variables.items()})
    tile, edge = _tile([(name, loops[name]) for name in variables])
    options: dict[str, dict[int, tuple[Fit, int]]] = {}
    for name, variable in variables.items():
        best = options[name] = {}
        for extent, penalty in variable.choices.items():
            for side, fit in _fits(loops[name], extent, edge if name in tile else 0).items():
                found = fit.plus(Fit(penalty)), extent
                best[side] = min(best.get(side, found), found)
    chosen = {name: min(found.values()) for name, found in options.items()}
    total = Fit(0.0)
    if tile:
        a, b = tile
        real = _side(loops[a], edge), _side(loops[b], edge)
        across, down = min(
            product(options[a], options[b]),
            key=lambda s: (
                options[a][s[0]][0].penalty + options[b][s[1]][0].penalty + _tile_penalty(real, s)
            ),
        )
        chosen |= {a: options[a][across], b: options[b][down]}
        total = Fit(_tile_penalty(real, (across, down)))
    for fit, _ in chosen.values():
        total = total.plus(fit)
    extents = {name: extent for name, (_, extent) in chosen.items()}
    for i, loop in fused.items():
        small = _extents(stage.transforms[: i + 1], dict(total.factors), extents)[-1]
        total = total.plus(_fits(loop, small[stage.transforms[i].results[0]], 0)[1])
    return extents, total


def _extents(
    transforms: Sequence[Transform], factors: Mapping[int, int], whole: Mapping[str, int]
) -> list[dict[str, int]]:
    known = [t.specialized(lambda _, n=n: factors.get(n, 1)) for n, t in enumerate(transforms)]  # type: ignore[misc]
    return extents_through(known, whole)


def _trees(
    stage: StageSchedule, factors: Mapping[int, int], whole: Mapping[str, int]
) -> tuple[dict[str, _Loop], dict[int, _Loop]]:
    """The splits of each variable, and those of each fused loop by the index of its Fuse."""
    states = _extents(stage.transforms, factors, whole)
    names = [*(dim.name for dim in stage.dims), OUTERMOST]
    loops = {name: _Loop(states[-1][name], position) for position, name in enumerate(names)}
    fused = {}
    for i, transform in reversed(list(enumerate(stage.transforms))):
        before = states[i]
        made = [loops.pop(name) for name in reversed(transform.results)]
        position, first = max(loop.position for loop in made), transform.sources[0]
        if isinstance(transform, Split):
            loops[first] = _Loop(before[first], position, (made[0], made[1]), i)
        elif len(transform.sources) == len(made):
            loops |= zip(transform.sources, reversed(made), strict=True)
        else:
            fused[i] = made[0]
            loops |= {name: _Loop(before[name], position) for name in transform.sources}
    return loops, dict(sorted(fused.items()))


def _tile(loops: Sequence[tuple[str, _Loop]]) -> tuple[tuple[str, ...], int]:
    """The first two variables that make a tile, and the position of the loop just around it."""
    for (a, first), (b, second) in combinations(loops, 2):
        edge = min(first.position, second.position)
        if first.parts and second.parts and min(_side(first, edge), _side(second, edge)) > 1:
            return (a, b), edge
    return (), 0


def _side(loop: _Loop, edge: int) -> int:
    """How many points of a variable the loops inside position `edge` cover."""
    if loop.parts:
        return min(math.prod(_side(part, edge) for part in loop.parts), loop.extent)
    return loop.extent if loop.position < edge else 1


def _tile_penalty(real: tuple[int, int], small: tuple[int, int]) -> float:
    """Zero for a tile with the real aspect ratio, whose shorter side is `compressed`."""
    if real == small:
        return 0.0
    (short, a), (long, b) = sorted(zip(real, small, strict=True))
    ratio = min(long / short, _LONGEST_TILE * (long / short / _LONGEST_TILE) ** 0.15)
    transposed = b < a or (a == b) != (short == long)
    return (
        12 * log_distance(b / a, ratio) + 12 * log_distance(a, compressed(short)) + 5 * transposed
    )


@lru_cache(maxsize=8192)
def _fits(loop: _Loop, extent: int, edge: int) -> dict[int, Fit]:
    """The best factors for a loop of `extent`, for each `_side` that they can give the tile."""
    if loop.parts is None:
        return {extent if loop.position < edge else 1: Fit(0.0)}
    outer, inner = loop.parts
    best: dict[int, Fit] = {}
    for factor, penalty in _factors(loop.extent, inner.extent, extent):
        own = Fit(penalty, ((loop.split, factor),))
        outers, inners = _fits(outer, -(-extent // factor), edge), _fits(inner, factor, edge)
        for (a, outside), (b, inside) in product(outers.items(), inners.items()):
            side, fit = min(a * b, extent), own.plus(outside).plus(inside)
            best[side] = min(best.get(side, fit), fit)
    return best


def _factors(whole: int, real: int, extent: int) -> Iterator[tuple[int, float]]:
    """The factors that may stand for `real` when a loop of `whole` has shrunk to `extent`."""
    if extent == whole:
        yield real, 0.0
        return
    if real >= whole:
        yield extent + (real > whole), 0.0
        return
    real_trips = -(-whole // real)
    for factor in range(1, min(real, extent, _LARGEST_FACTOR) + 1):
        trips = -(-extent // factor)
        penalty = 3 * BAD_FIT * ((extent % factor == 0) != (whole % real == 0))
        penalty += BAD_FIT * ((trips == 1) + (factor == 1 < real))
        penalty += (20 if real <= _FEW_TRIPS else 8) * log_distance(factor, compressed(real))
        penalty += (40 if real_trips <= _FEW_TRIPS else 1) * log_distance(
            trips, compressed(real_trips)
        )
        yield (
            factor,
            penalty + 10 * log_distance(trips * factor / extent, real_trips * real / whole),
        )
