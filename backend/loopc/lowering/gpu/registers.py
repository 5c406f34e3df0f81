"""Distribute a block's buffer across its threads' registers, if no two threads share a point.

    acc[4 * thread.x + i], 64 points for the block  ->  acc[i], 4 points in each thread

So an accumulator can stay in registers while the block stages its operands in shared memory.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from loopc.ir import index
from loopc.ir.errors import ScheduleError
from loopc.ir.layout import dense
from loopc.ir.ops import Op
from loopc.ir.program import Block, Storage, statements
from loopc.ir.rewriting import Point, Rewriter
from loopc.lowering.gpu.accesses import accessed_points
from loopc.lowering.gpu.tasks import THREAD_DEPTH, Shape, thread_index


class _Distribution(NamedTuple):
    """Block-cyclic: along one thread axis, point c belongs to `c[dimension] // step % threads`."""

    step: int
    threads: int
    dimension: int


def distribute(
    body: Block, storages: Sequence[Storage], threads: Shape
) -> tuple[Block, list[Storage]]:
    """The body rewritten to use each thread's part of the storages, and those parts."""
    if not storages:
        return body, []
    points: dict[Storage, dict[Point, None]] = {storage: {} for storage in storages}
    for s in statements(body):
        for storage, at in accessed_points(s):
            if storage in points:
                points[storage][at] = None
    rewriter = Rewriter()
    for storage, accessed in points.items():
        axes = [axis for axis, count in enumerate(threads) if count > 1 and accessed]
        distributions = [_distribution(storage, list(accessed), axis) for axis in axes]
        rewriter.storages[storage] = _per_thread(storage, sorted(distributions, reverse=True))
    return rewriter.block(body), [part for part, _ in rewriter.storages.values()]


def _distribution(storage: Storage, points: list[Point], axis: int) -> _Distribution:
    bit = index.loop_bit(THREAD_DEPTH + axis)
    for d, coordinate in enumerate(points[0]):
        for atom, step in index.terms(coordinate)[0].items():
            if atom.op is Op.LOOP and atom.uses == bit and step > 0:
                along, thread = _Distribution(step, atom.hi + 1, d), thread_index(axis, atom.hi + 1)
                if all(index.mod(index.div(at[d], step), along.threads) is thread for at in points):
                    return along
    raise ScheduleError(
        f"{storage.name}.store_in(MemoryType.{storage.memory.name}): it is stored outside the "
        "thread loops, so each thread must write and read only points of its own. Split every "
        "stage that uses it alike, by factors that divide the tile or with "
        "TailStrategy.GuardWithIf, or leave it in shared memory."
    )


def _per_thread(
    storage: Storage, distributions: list[_Distribution]
) -> tuple[Storage, Callable[[Point], Point]]:
    """One thread's part of a storage, and the map from the block's coordinates to its own."""
    extents = list(storage.extents)
    for step, threads, d in distributions:
        extents[d] = -(-extents[d] // (step * threads)) * step

    def move(at: Point) -> Point:
        own = list(at)
        for step, threads, d in distributions:
            cycle = index.div(own[d], step * threads)
            own[d] = index.add(index.times(cycle, step), index.mod(own[d], step))
        return tuple(own)

    strides = dense((), tuple(extents)).strides
    return storage.reshaped(extents, strides, mins=storage.mins, folded=storage.folded), move
