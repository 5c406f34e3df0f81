"""About how often a stage misses each cache.

From the innermost loop outwards, data is reused across the iterations of a loop for as long as
one iteration fits in the cache. The first loop whose body does not fit fetches it all anew.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from loopc.analysis.accesses import loads_of
from loopc.analysis.features import innermost_dimension
from loopc.analysis.footprints import Extents, lengths
from loopc.analysis.program_info import ProgramInfo, StageRun
from loopc.cost.machine import Machine
from loopc.ir.expr import MEMORY, Expr, walk
from loopc.ir.hardware import LINE_BYTES
from loopc.ir.ops import Op
from loopc.ir.program import Role, Storage

_PAGE = 4096


class Misses(NamedTuple):
    """For each of three caches."""

    lines: list[float]
    rows: list[float]  # the lines among them that start a row, where no prefetcher expects them


class _Scope(NamedTuple):
    """What one execution of a loop covers, and how many executions there are."""

    domain: Extents
    filled: list[float]  # for each variable, the share of its span that is visited
    times: float


class _Side(NamedTuple):
    span: int
    filled: float


class _Touched(NamedTuple):
    rows: int
    lines: float
    room: float  # bytes of cache that it takes


def _touched(storage: Storage, box: list[_Side], accesses: float) -> _Touched:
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
    # Rows a power of two apart compete for a few sets of the cache, as if they were that long.
    return _Touched(
        rows, rows * length / LINE_BYTES, rows * max(length, min(pitch & -pitch, _PAGE))
    )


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


def _scopes(info: ProgramInfo, run: StageRun) -> Iterator[_Scope]:
    """From a vector outwards."""
    footprints, nest, times = info.footprints, run.nest, float(run.points)
    variables = info.algorithm.functions[nest.stage.func].definitions[nest.stage.number].variables
    visited = dict.fromkeys(variables, 1)
    for i, loop in reversed(list(enumerate(nest.loops))):
        if (trips := footprints.trips(loop)) > 1:
            times /= trips
            visited = {var: n * trips if var in loop.variables else n for var, n in visited.items()}
            domain = footprints.swept(nest, nest.loops[i:])
            pairs = zip(visited.values(), lengths(domain), strict=True)
            yield _Scope(domain, [min(n / max(span, 1), 1) for n, span in pairs], times)
    times = run.productions
    for loop in reversed(nest.realization.compute.path):
        if (trips := footprints.trips(loop)) > 1 and loop.parent:
            times /= trips
            yield _Scope(footprints.domain(nest, loop.parent), [1] * len(variables), max(times, 1))


def misses_of(
    info: ProgramInfo, runs: Sequence[StageRun], local_bytes: int, machine: Machine
) -> dict[StageRun, Misses]:
    """For the stages inside one root stage, whose buffers there take `local_bytes` in all.

    If those are small, so are the tiles, and what one stage fetches is still there for the others.
    """
    found = {run: Misses([], []) for run in runs}
    fetches = {run: list(_fetches(info, run, machine)) for run in reversed(runs)}  # producers first
    for level, cache in enumerate((machine.l1, machine.l2, machine.l3)):
        fetched: dict[Storage, float] = {}
        for run, own in fetches.items():
            (touched, times), lines, rows = own[level], 0.0, 0.0
            for storage, part in touched.items():
                is_local = storage.role is Role.LOCAL
                if (local_bytes if is_local else 2 * storage.bytes) > cache and part.lines:
                    there = fetched.get(storage, 0) if 2 * local_bytes < cache else 0
                    fresh = max(times - there / part.lines, 0)
                    lines, rows = lines + fresh * part.lines, rows + fresh * part.rows
                    fetched[storage] = max(there, times * part.lines)
            found[run].lines.append(lines)
            found[run].rows.append(rows)
    return found


def _fetches(
    info: ProgramInfo, run: StageRun, machine: Machine
) -> Iterator[tuple[dict[Storage, _Touched], float]]:
    """For each cache, what the first loop that does not fit touches, and how often it runs."""
    body, own = run.nest.body, run.store.storages[0].name
    storages = Counter([*(access.storage for access in loads_of(run)), *run.store.storages])
    both = zip(body.writes, body.reads.get(own, body.writes), strict=True)
    sides = {**body.reads, own: [tuple(dict.fromkeys(written + read)) for written, read in both]}
    caches = [machine.l1, machine.l2, machine.l3]
    touched: dict[Storage, _Touched] = {}
    times = 0.0
    for scope in _scopes(info, run):
        times = scope.times
        points = run.points / max(times, 1)
        touched = {
            storage: _touched(storage, _box(info, sides[storage.name], scope), count * points)
            for storage, count in storages.items()
        }
        while caches and sum(part.room for part in touched.values()) > caches[0]:
            caches.pop(0)
            yield touched, times
        if not caches:
            break
    yield from [(touched, times)] * len(caches)
