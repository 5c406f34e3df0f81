"""Count every access from the start of its buffer, and drop the loops that run once.

rows[x, y + 1], folded by 4 and stored from y = 64*yo  ->  rows[x, (yi + 1) % 4]

A buffer that is allocated in a vector loop gets one more dimension, for the lanes.
"""

from collections.abc import Sequence
from dataclasses import replace

from loopc.ir import build, index
from loopc.ir.directives import LoopKind
from loopc.ir.expr import Expr, node, walk
from loopc.ir.ops import Op
from loopc.ir.program import (
    Allocate,
    Block,
    Event,
    For,
    If,
    Prefetch,
    Produce,
    Statement,
    Storage,
    Store,
)


def positioned(step: Produce) -> Produce:
    return Produce(step.stages, _Positions().block(step.body, {}))


class _Positions:
    def __init__(self) -> None:
        self.new: dict[Expr, Expr] = {}
        self.lane: Expr | None = None
        self.copies: dict[Storage, tuple[Storage, Expr]] = {}

    def _rewritten(self, roots: Sequence[Expr]) -> tuple[Expr, ...]:
        new = self.new
        for e in walk(roots, lambda e: e not in new):
            args = tuple([new[a] for a in e.args])
            if e.op is Op.LOAD:
                new[e] = node(Op.LOAD, e.type, self._place(e.value, args), self._storage(e.value))
            else:
                new[e] = build.rebuild(e, args)
        return tuple([new[root] for root in roots])

    def _place(self, storage: Storage, at: tuple[Expr, ...]) -> tuple[Expr, ...]:
        steps = list(map(index.sub, at, self._rewritten(storage.mins)))
        for d, stride in enumerate(storage.strides):
            if stride < 0:  # MLIR's lowering takes offsets to be unsigned
                steps[d] = index.sub(index.number(storage.extents[d] - 1), steps[d])
        place = tuple(
            index.mod(step, storage.extents[d]) if d in storage.folded else step
            for d, step in enumerate(steps)
        )
        return (*place, self.copies[storage][1]) if storage in self.copies else place

    def _storage(self, storage: Storage) -> Storage:
        return self.copies[storage][0] if storage in self.copies else storage

    def _allocated(self, storage: Storage) -> Storage:
        if self.lane is not None:
            lanes = self.lane.hi + 1
            wider = replace(
                storage,
                mins=(*storage.mins, index.ZERO),
                extents=(*storage.extents, lanes),
                strides=(*(stride * lanes for stride in storage.strides), 1),
            )
            self.copies[storage] = wider, self.lane
        return self._storage(storage)

    def block(self, block: Block, dropped: dict[int, Expr]) -> Block:
        """`dropped` has the only value of each counter whose loop is gone."""

        def values(roots: Sequence[Expr]) -> tuple[Expr, ...]:
            return build.substitute(self._rewritten(roots), dropped)

        def place(storage: Storage, at: Sequence[Expr]) -> tuple[Expr, ...]:
            return build.substitute(self._place(storage, self._rewritten(at)), dropped)

        out: list[Statement] = []
        for s in block:
            match s:
                case Store():  # the elements of a tuple have the same mins and folds
                    at = place(s.storages[0], s.index)
                    storages = tuple(map(self._storage, s.storages))
                    out.append(Store(s.stage, storages, at, values(s.values), s.atomic))
                case For():
                    start, extent = values((s.min, s.extent))
                    if extent is index.ONE:
                        out += self.block(s.body, {**dropped, s.depth: start})
                    elif extent.hi > 0:
                        outer = self.lane
                        if s.kind is LoopKind.VECTOR:
                            label = f"{s.stage.func}.{s.name}"
                            self.lane = index.loop_var(s.depth, label, 0, extent.hi - 1)
                        body, self.lane = self.block(s.body, dropped), outer
                        out.append(replace(s, min=start, extent=extent, body=body))
                case If():
                    yes, no = self.block(s.body, dropped), self.block(s.otherwise, dropped)
                    out.append(If(values((s.condition,))[0], yes, no))
                case Allocate():
                    storages = tuple(map(self._allocated, s.storages))
                    out.append(Allocate(storages, self.block(s.body, dropped)))
                case Produce():
                    out.append(replace(s, body=self.block(s.body, dropped)))
                case Prefetch():
                    out.append(Prefetch(self._storage(s.storage), place(s.storage, s.index)))
                case Event():
                    out.append(Event(s.label, values(s.args)))
        return tuple(out)
