"""About how often a stage misses each cache.

From the innermost loop outwards, data is reused across the iterations of a loop for as long as
one iteration fits in the cache. The first loop whose body does not fit fetches it all anew.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from loopc.analysis.accesses import Access
from loopc.analysis.features import innermost_dimension
from loopc.analysis.footprints import Extents, hull, lengths, volume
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


class _Touched(NamedTuple):
    rows: int
    lines: float
    room: float  # bytes of cache that it takes


def _touched(storage: Storage, box: Extents, accesses: int) -> _Touched:
    sides = [min(n, most) for n, most in zip(lengths(box), storage.extents, strict=True)]
    steps = [abs(stride) * storage.type.bytes for stride in storage.strides]
    row, rows, pitch = storage.type.bytes, 1, 0
    for d in sorted(range(len(box)), key=lambda d: (d != innermost_dimension(storage), steps[d])):
        if not pitch and steps[d] <= max(row, LINE_BYTES):
            row += steps[d] * max(sides[d] - 1, 0)
        elif sides[d] > 1:
            rows, pitch = rows * sides[d], pitch or steps[d]
    length = math.ceil(row / LINE_BYTES) * LINE_BYTES
    if rows * length > accesses * LINE_BYTES:  # lookups scattered over a large box
        rows, length = accesses, LINE_BYTES
    # Rows a power of two apart compete for a few sets of the cache, as if they were that long.
    return _Touched(
        rows, rows * length / LINE_BYTES, rows * max(length, min(pitch & -pitch, _PAGE))
    )


def _box(info: ProgramInfo, sides: Sequence[Sequence[Expr]], domain: Extents) -> Extents:
    """Where data decides a coordinate, n lookups are taken to give n neighbouring values."""
    box, sizes = list(info.footprints.around(sides, domain)), lengths(domain)
    for d, side in enumerate(sides):
        if any(e.uses & MEMORY for e in side):
            numbers = {e.value.number for e in walk(side) if e.op is Op.COORD}
            lookups = len(side) * math.prod(sizes[number] for number in numbers)
            box[d] = box[d][0], min(box[d][1], box[d][0] + lookups - 1)
    return tuple(box)


def _scopes(info: ProgramInfo, run: StageRun) -> Iterator[tuple[Extents, float]]:
    """From a vector outwards, the points that each loop covers, and how many times it runs."""
    footprints, nest, times = info.footprints, run.nest, float(run.points)
    for i, loop in reversed(list(enumerate(nest.loops))):
        if (trips := footprints.trips(loop)) > 1:
            times /= trips
            yield footprints.swept(nest, nest.loops[i:]), times
    times = run.productions
    for loop in reversed(nest.realization.compute.path):
        if (trips := footprints.trips(loop)) > 1 and loop.parent:
            times /= trips
            yield footprints.domain(nest, loop.parent), max(times, 1)


def misses_of(
    info: ProgramInfo, run: StageRun, accesses: list[Access], local_bytes: int, machine: Machine
) -> Misses:
    """`local_bytes` is the size of all the buffers inside the root stage around this one."""
    body, own = run.nest.body, run.store.storages[0]
    storages = Counter([*(access.storage for access in accesses), *run.store.storages])
    caches, found = [machine.l1, machine.l2, machine.l3], Misses([], [])

    def miss(cache: int, touched: dict[Storage, _Touched], times: float) -> None:
        parts = [
            part
            for storage, part in touched.items()
            if (local_bytes if storage.role is Role.LOCAL else 2 * storage.bytes) > cache
        ]
        found.lines.append(times * sum(part.lines for part in parts))
        found.rows.append(times * sum(part.rows for part in parts))

    touched: dict[Storage, _Touched] = {}
    times = 0.0
    for domain, times in _scopes(info, run):
        around = partial(_box, info, domain=domain)
        boxes = {name: around(sides) for name, sides in body.reads.items()}
        boxes[own.name] = hull(boxes.get(own.name), around(body.writes))
        points = volume(domain)
        touched = {x: _touched(x, boxes[x.name], n * points) for x, n in storages.items()}
        while caches and sum(part.room for part in touched.values()) > caches[0]:
            miss(caches.pop(0), touched, times)
        if not caches:
            break
    for cache in caches:
        miss(cache, touched, times)
    return found
