"""Turn each access's coordinates into one offset, in elements, from the start of its storage.

Afterwards a Store's `index` holds an offset for each of its storages, and under `scatter` it has a
storage once for each point. What the machine has no instruction for has been expanded into
arithmetic: maths functions, and conversions of 16-bit floats.
"""

from dataclasses import replace

from loopc.codegen.maths.functions import expanded
from loopc.codegen.passes.halves import converted
from loopc.ir import build, index
from loopc.ir.directives import LoopKind
from loopc.ir.expr import Expr
from loopc.ir.ops import Op
from loopc.ir.program import Block, Event, For, Role, Storage, Store
from loopc.ir.rewriting import Change, Point, Rewriter
from loopc.ir.types import passed_as


def flatten(block: Block, *, fma: bool, has_float16: bool, has_maths: bool = False) -> Block:
    def change(e: Expr, args: Point) -> Expr:
        e = build.rebuild(e, args)
        if e.op is Op.CAST:
            return converted(e, has_float16=has_float16)
        return expanded(e, fma=fma) if e.op is Op.MATH and not has_maths else e

    return _Flattener(change).block(block)


class _Flattener(Rewriter):
    def __init__(self, change: Change) -> None:
        super().__init__(change, lambda e: e.args or e.op is Op.LOAD)
        self.lane, self.lanes = index.ZERO, 1  # of the vector loops around this statement
        #: A buffer allocated inside vector loops has a copy for each lane, interleaved.
        self.local: dict[Storage, tuple[Storage, Expr, int]] = {}

    def access(self, storage: Storage, at: Point) -> tuple[Storage, Point]:
        flat, lane, lanes = self.local.get(storage, (storage, index.ZERO, 1))
        parts = [
            (index.mul(c, storage.stride_exprs[d]), lanes)
            for d, c in enumerate(self.relative(storage, at))
            if storage.extent_exprs[d].hi > 1 or storage.role is not Role.LOCAL
        ]
        offset = index.weighted([(lane, 1), *parts])
        return flat, (offset if storage.folded else index.rejoined(offset),)

    def allocation(self, storage: Storage) -> Storage:
        count = index.times(storage.element_count, self.lanes)
        flat = replace(storage.reshaped([1], [1]), extent_exprs=(count,))
        self.local[storage] = flat, self.lane, self.lanes
        return flat

    def store(self, s: Store) -> Store:
        points = [(part.storages, self.exprs(part.index)) for part in s.parts]
        storages, offsets = zip(*(self.access(x, at) for xs, at in points for x in xs), strict=True)
        values = self.exprs([value for part in s.parts for value in part.values])
        return Store(s.stage, storages, sum(offsets, ()), values, s.atomic)

    def event(self, s: Event) -> Event:
        return Event(s.label, self.exprs([build.cast(passed_as(e.type), e) for e in s.args]))

    def loop(self, loop: For) -> Block:
        outer = self.lane, self.lanes
        if loop.kind is LoopKind.VECTOR:
            counter = index.loop_var(loop.depth, loop.name, 0, loop.extent.hi - 1)
            self.lane = index.add(index.times(self.lane, loop.extent.hi), counter)
            self.lanes *= loop.extent.hi
        block = super().loop(loop)
        self.lane, self.lanes = outer
        return block
