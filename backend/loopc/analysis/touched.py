"""The cache lines that one execution of a loop touches, and whether a cache can hold them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from loopc.analysis.accesses import loads_of
from loopc.analysis.features import innermost_dimension
from loopc.analysis.footprints import Extents, lengths
from loopc.analysis.program_info import ProgramInfo, StageRun
from loopc.ir.directives import LoopKind
from loopc.ir.expr import MEMORY, Expr, walk
from loopc.ir.hardware import LINE_BYTES, Cache
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.lowering.tree import Loop


class _Scope(NamedTuple):
    """What one execution of a loop covers, and how many executions there are."""

    loop: Loop
    domain: Extents
    filled: list[float]  # for each variable, the share of its span that is visited
    times: float


class _Side(NamedTuple):
    span: int
    filled: float


class Touched(NamedTuple):
    """Part of one buffer."""

    rows: int
    length: int  # of a row, in bytes of whole lines
    pitch: int  # bytes from one row to the next

    @property
    def lines(self) -> float:
        return self.rows * self.length / LINE_BYTES

    def room(self, way_bytes: int) -> int:
        """Rows a power of two apart compete for a few sets, as if they were that long."""
        return self.rows * max(self.length, min(self.pitch & -self.pitch, way_bytes))

    def collides_in(self, cache: Cache) -> bool:
        """Whether it would fit, but for too many of its rows in the same sets."""
        return self.rows * self.length <= cache.bytes < self.room(cache.bytes // cache.ways)


def _touched(storage: Storage, box: list[_Side], accesses: float) -> Touched:
    steps = [abs(stride) * storage.type.bytes for stride in storage.strides]
    row, rows, pitch = storage.type.bytes, 1, 0
    for d in sorted(range(len(box)), key=lambda d: (d != innermost_dimension(storage), steps[d])):
        span, filled = min(box[d].span, storage.extents[d]), box[d].filled
        if not pitch and steps[d] / filled <= max(row, LINE_BYTES):
            row += steps[d] * max(span - 1, 0)
        elif span > 1:
            rows, pitch = rows * math.ceil(span * filled), pitch or steps[d]
    length = math.ceil(row / LINE_BYTES) * LINE_BYTES
    if rows * length > accesses * LINE_BYTES:  # scattered over a large box
        rows, length = math.ceil(accesses), LINE_BYTES
    return Touched(rows, length, pitch)


@lru_cache(maxsize=4096)
def _variables(side: tuple[Expr, ...]) -> tuple[frozenset[int], bool]:
    """Those of a coordinate, and whether it is computed from data or from floats."""
    nodes = walk(side)
    computed = any(e.uses & MEMORY or e.type.is_float for e in nodes)
    return frozenset(e.value.number for e in nodes if e.op is Op.COORD), computed


def _box(info: ProgramInfo, sides: Sequence[tuple[Expr, ...]], scope: _Scope) -> list[_Side]:
    """Where a coordinate is computed, n lookups are taken to give n neighbouring values."""
    spans, sizes = lengths(info.footprints.around(sides, scope.domain)), lengths(scope.domain)
    found = list(map(_variables, sides))
    computed = [d for d, (numbers, is_computed) in enumerate(found) if numbers and is_computed]
    box = [
        _Side(span, max((scope.filled[n] for n in numbers if sizes[n] > 1), default=1))
        for span, (numbers, _) in zip(spans, found, strict=True)
    ]
    for place, d in enumerate(computed):
        counts = [sizes[n] * scope.filled[n] for n in sorted(found[d][0]) if sizes[n] > 1] or [1]
        # Two such coordinates make a warp, which about keeps the shape of a tile.
        lookups = math.prod(counts if len(computed) == 1 else counts[place : place + 1])
        box[d] = _Side(min(spans[d], int(lookups) + len(sides[d])), 1)
    return box


def _scopes(info: ProgramInfo, run: StageRun, loops: Sequence[Loop]) -> Iterator[_Scope]:
    """From a vector outwards."""
    footprints, nest, times = info.footprints, run.nest, float(run.points)
    variables = info.algorithm.functions[nest.stage.func].definitions[nest.stage.number].variables
    visited = dict.fromkeys(variables, 1)
    for i, loop in reversed(list(enumerate(loops))):
        if (trips := footprints.trips(loop)) > 1:
            times /= trips
            visited = {var: n * trips if var in loop.variables else n for var, n in visited.items()}
            domain = footprints.swept(nest, loops[i:])
            pairs = zip(visited.values(), lengths(domain), strict=True)
            yield _Scope(loop, domain, [min(n / max(span, 1), 1) for n, span in pairs], times)
    times = run.productions
    for loop in reversed(nest.realization.compute.path):
        if (trips := footprints.trips(loop)) > 1 and loop.parent:
            times /= trips
            yield _Scope(
                loop, footprints.domain(nest, loop.parent), [1] * len(variables), max(times, 1)
            )


def touched_by_loops(
    info: ProgramInfo, run: StageRun, *, all_lanes: bool = True
) -> Iterator[tuple[Loop, dict[Storage, Touched], float]]:
    """From the innermost loop outwards: what a stage touches in it, and how often it runs.

    A loop inside a vector loop runs for all its lanes at once. The cost model's rates were fitted
    without `all_lanes`, where it counts one.
    """
    loops = sorted(run.nest.loops, key=lambda loop: all_lanes and loop.kind is LoopKind.VECTOR)
    body, own = run.nest.body, run.store.storages[0].name
    storages = Counter([*(access.storage for access in loads_of(run)), *run.store.storages])
    both = zip(body.writes, body.reads.get(own, body.writes), strict=True)
    sides = {**body.reads, own: [tuple(dict.fromkeys(written + read)) for written, read in both]}
    for scope in _scopes(info, run, loops):
        points = run.points / max(scope.times, 1)
        touched = {
            storage: _touched(storage, _box(info, sides[storage.name], scope), count * points)
            for storage, count in storages.items()
        }
        yield scope.loop, touched, scope.times


def touched_in_loops(info: ProgramInfo) -> dict[Loop, dict[Storage, Touched]]:
    """By all the stages inside each loop. Of a buffer that several use, the largest part counts."""
    found: dict[Loop, dict[Storage, Touched]] = {}
    for run in info.runs.values():
        for loop, touched, _ in touched_by_loops(info, run):
            known = found.setdefault(loop, {})
            for storage, part in touched.items():
                known[storage] = max(known.get(storage, part), part, key=lambda t: t.lines)
    return found
