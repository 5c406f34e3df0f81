"""Count every access from the start of its buffer, and drop the loops that run once.

rows[x, y + 1], folded by 4 and stored from y = 64*yo  ->  rows[x, (yi + 1) % 4]

A buffer that is allocated in a vector loop gets one more dimension, for the lanes.
"""

from dataclasses import replace

from loopc.ir import index
from loopc.ir.directives import LoopKind
from loopc.ir.program import Block, For, Produce, Storage
from loopc.ir.rewriting import Point, Rewriter


def rebased(step: Produce) -> Produce:
    return Produce(step.stages, _Rebaser().block(step.body))


class _Rebaser(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.lanes: Point = ()  # the counter of the innermost vector loop around this statement

    def access(self, storage: Storage, at: Point) -> tuple[Storage, Point]:
        if moved := super().access(storage, at):
            return moved
        # MLIR takes offsets to be unsigned, so a reversed dimension counts from its other end.
        sides = zip(self.relative(storage, at), storage.extents, storage.strides, strict=True)
        return storage, tuple(
            index.sub(index.number(n - 1), c) if s < 0 else c for c, n, s in sides
        )

    def allocation(self, storage: Storage) -> Storage:
        wider = self.rebase(storage, self.lanes)
        if self.lanes:  # the lanes of one point lie side by side
            strides = (*(stride * wider.extents[-1] for stride in storage.strides), 1)
            wider = wider.reshaped(wider.extents, strides)
            self.storages[storage] = wider, self.storages[storage][1]
        return self.storages[storage][0]

    def loop(self, loop: For) -> Block:
        if loop.extent is index.ONE:
            with self.binding(loop.depth, loop.min):
                return self.block(loop.body)
        outer = self.lanes
        if loop.kind is LoopKind.VECTOR:
            label = f"{loop.stage.func}.{loop.name}"
            self.lanes = (index.loop_var(loop.depth, label, 0, loop.extent.hi - 1),)
        body, self.lanes = self.block(loop.body), outer
        return (replace(loop, body=body),)
