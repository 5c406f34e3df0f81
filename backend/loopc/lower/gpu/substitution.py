"""Rewrite statements so that loop counters and storages become others."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from loopc.ir import build, index
from loopc.ir.expr import MEMORY, Expr, node, rewrite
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

Point = tuple[Expr, ...]


class Substitution:
    def __init__(self) -> None:
        self.loops: dict[int, Expr] = {}
        #: The new storage, and the way from old coordinates to its own.
        self.storages: dict[Storage, tuple[Storage, Callable[[Point], Point]]] = {}

    def exprs(self, roots: Sequence[Expr]) -> Point:
        bits = MEMORY + sum(map(index.loop_bit, self.loops))

        def change(e: Expr, args: Point) -> Expr:
            if e.op is Op.LOAD:
                storage, at = self._access(e.value, args)
                return node(Op.LOAD, e.type, at, storage)
            return self.loops[e.value.depth] if e.op is Op.LOOP else build.rebuild(e, args)

        return rewrite(roots, change, lambda e: e.uses & bits)

    def _access(self, storage: Storage, at: Point) -> tuple[Storage, Point]:
        if storage not in self.storages:
            return storage, at
        new, move = self.storages[storage]
        return new, move(at)

    def rebase(self, storage: Storage, copies: Sequence[Expr] = (), **changes: object) -> Storage:
        """Make a storage start at zero, so that it no longer depends on the loops around it.

        It gains an outer dimension for each of `copies`, which are thread and block indices.
        """
        mins = self.exprs(storage.mins)
        extents, strides = list(storage.extents), list(storage.strides)
        size = storage.bytes // storage.type.bytes
        for copy in copies:
            extents.append(copy.hi + 1)
            strides.append(size)
            size *= copy.hi + 1

        def move(at: Point) -> Point:
            own = [index.sub(c, low) for c, low in zip(at, mins, strict=True)]
            for d in storage.folded:
                own[d] = index.mod(own[d], storage.extents[d])
            return (*own, *copies)

        shape = {"extents": tuple(extents), "strides": tuple(strides), "folded": frozenset()}
        new = replace(storage, mins=(index.ZERO,) * len(extents), **shape, **changes)  # type: ignore[arg-type]
        self.storages[storage] = new, move
        return new

    def block(self, block: Block) -> Block:
        return tuple(made for s in block for made in self.statement(s))

    def statement(self, s: Statement) -> Block:
        match s:
            case Store():
                at = self.exprs(s.index)
                storages, points = zip(*(self._access(x, at) for x in s.storages), strict=True)
                return (Store(s.stage, storages, points[0], self.exprs(s.values), s.atomic),)
            case For():
                start, extent = self.exprs((s.min, s.extent))
                return (replace(s, min=start, extent=extent, body=self.block(s.body)),)
            case If():
                bodies = self.block(s.body), self.block(s.otherwise)
                return (If(self.exprs((s.condition,))[0], *bodies),)
            case Allocate():
                return (Allocate(tuple(map(self.rebase, s.storages)), self.block(s.body)),)
            case Produce():
                return (Produce(s.stages, self.block(s.body)),)
            case Prefetch():
                return (Prefetch(*self._access(s.storage, self.exprs(s.index))),)
            case Event():
                return (Event(s.label, self.exprs(s.args)),)
        return (s,)
