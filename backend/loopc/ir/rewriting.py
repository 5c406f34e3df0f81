"""The one way to rewrite statements: their expressions, loop counters and storages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from loopc.ir import build, index
from loopc.ir.directives import GPU_KINDS
from loopc.ir.expr import FALSE, MEMORY, TRUE, Expr, node, walk
from loopc.ir.inequalities import solve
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
#: Makes a new node from an old one and its rewritten operands.
Change = Callable[[Expr, Point], Expr]


class Rewriter:
    """Rebuilds statements, and drops those that the rewrite makes dead.

    `change` sees each node that `enter` accepts, once, however many statements share it. A subclass
    may also override `access`, `allocation`, and the method for a kind of statement.
    """

    def __init__(
        self, change: Change = build.rebuild, enter: Callable[[Expr], Any] | None = None
    ) -> None:
        self.change, self.enter = change, enter or (lambda e: e.uses & self._affected)
        #: The value that replaces each loop counter, by depth. See `binding`.
        self.counters: dict[int, Expr] = {}
        #: The storage that replaces each, and the map from old coordinates to new ones.
        self.storages: dict[Storage, tuple[Storage, Callable[[Point], Point]]] = {}
        self._affected = MEMORY
        self._new: dict[Expr, Expr] = {}

    @contextmanager
    def binding(self, depth: int, value: Expr) -> Iterator[None]:
        """Replace a loop's counter while its body is rewritten."""
        outer = self.counters, self._affected, self._new
        self.counters, self._new = {**self.counters, depth: value}, {}
        self._affected |= index.loop_bit(depth)
        yield
        self.counters, self._affected, self._new = outer

    def exprs(self, roots: Sequence[Expr]) -> Point:
        new, enter = self._new, self.enter
        for e in walk(roots, lambda e: e not in new and enter(e)):
            args = tuple([new.get(a, a) for a in e.args])
            if e.op is Op.LOOP:
                new[e] = self.counters.get(e.value.depth, e)
            elif e.op is Op.LOAD and (moved := self.access(e.value, args)):
                new[e] = node(Op.LOAD, e.type, moved[1], moved[0])
            else:
                new[e] = self.change(e, args)
        return tuple([new.get(root, root) for root in roots])

    def access(self, storage: Storage, at: Point) -> tuple[Storage, Point] | None:
        """Where a load, store or prefetch goes instead, or None if it stays."""
        if storage not in self.storages:
            return None
        new, move = self.storages[storage]
        return new, move(at)

    def allocation(self, storage: Storage) -> Storage:
        """The storage that an Allocate makes instead."""
        varies = any(low.op is not Op.CONST for low in storage.mins)
        return self.rebase(storage) if varies else storage

    def relative(self, storage: Storage, at: Point) -> Point:
        """Coordinates counted from the storage's mins, and wrapped where it is folded."""
        moved = map(index.sub, at, self.exprs(storage.mins))
        return tuple(
            index.mod(c, storage.extent_exprs[d]) if d in storage.folded else c
            for d, c in enumerate(moved)
        )

    def rebase(self, storage: Storage, copies: Sequence[Expr] = (), **changes: Any) -> Storage:
        """Make a storage start at zero, so that it no longer depends on the loops around it.

        It gains an outer dimension for each of `copies`, such as a thread's index.
        """
        extents, strides = list(storage.extents), list(storage.strides)
        size = storage.bytes // storage.type.bytes
        for copy in copies:
            extents.append(copy.hi + 1)
            strides.append(size)
            size *= copy.hi + 1
        new = storage.reshaped(extents, strides, **changes)
        self.storages[storage] = new, lambda at: (*self.relative(storage, at), *copies)
        return new

    def loop(self, loop: For) -> Block:
        """`loop` has its new bounds and its old body."""
        body = self.block(loop.body)
        return tidy_loop(replace(loop, body=body)) if body else ()

    def store(self, s: Store) -> Store:
        at = self.exprs(s.index)
        storages, points = zip(*[self.access(x, at) or (x, at) for x in s.storages], strict=True)
        scattered = tuple(map(self.store, s.scattered))
        return Store(s.stage, storages, points[0], self.exprs(s.values), s.atomic, (), scattered)

    def event(self, s: Event) -> Event:
        return Event(s.label, self.exprs(s.args))

    def block(self, block: Block) -> Block:
        out: list[Statement] = []
        for s in block:
            match s:
                case Store():
                    out.append(self.store(s))
                case If():
                    (condition,) = self.exprs((s.condition,))
                    body = () if condition is FALSE else self.block(s.body)
                    otherwise = () if condition is TRUE else self.block(s.otherwise)
                    if condition.op is Op.CONST:
                        out += body + otherwise
                    elif body or otherwise:
                        out.append(If(condition, body, otherwise, s.likely))
                case For():
                    start, extent = self.exprs((s.min, s.extent))
                    if extent.hi > 0:
                        same = start is s.min and extent is s.extent
                        out += self.loop(s if same else replace(s, min=start, extent=extent))
                case Allocate():
                    storages = tuple(map(self.allocation, s.storages))
                    out.append(Allocate(storages, self.block(s.body)))
                case Produce():
                    out.append(Produce(s.stages, self.block(s.body)))
                case Prefetch():
                    at = self.exprs(s.index)
                    out.append(Prefetch(*self.access(s.storage, at) or (s.storage, at)))
                case Event():
                    out.append(self.event(s))
                case _:
                    out.append(s)
        return tuple(out)


def map_exprs(block: Block, change: Change, uses: int) -> Block:
    """Apply `change` to each node that depends on one of the bits in `uses`."""
    return Rewriter(change, lambda e: e.uses & uses).block(block)


def map_bodies(s: Statement, how: Callable[[Block], Block]) -> Statement:
    if isinstance(s, If):
        return If(s.condition, how(s.body), how(s.otherwise), s.likely)
    return replace(s, body=how(s.body)) if isinstance(s, For | Allocate | Produce) else s


def bind(block: Block, counters: Mapping[int, Expr]) -> Block:
    """Put expressions in place of loop counters, which go by depth."""
    bits = sum(map(index.loop_bit, counters))
    rewriter = Rewriter(enter=lambda e: e.uses & bits)
    rewriter.counters = dict(counters)
    return rewriter.block(block)


def tidy_loop(loop: For) -> Block:
    """Remove a loop of one iteration, and shorten one whose guard is constant.

    vectorized xi in [0, 8): if xi < 5: ...  ->  vectorized xi in [0, 5): ...
    """
    if loop.kind in GPU_KINDS:
        return (loop,)
    if loop.extent is index.ONE:
        return bind(loop.body, {loop.depth: loop.min})
    if len(loop.body) != 1 or not isinstance(guard := loop.body[0], If) or guard.otherwise:
        return (loop,)
    if loop.min is not index.ZERO or loop.extent.op is not Op.CONST:
        return (loop,)
    for test in build.conjuncts(guard.condition):
        alone = test.uses == index.loop_bit(loop.depth)
        passing = solve(test, loop.depth, loop.min, loop.extent) if alone else None
        # No loop moves `acos(12.0)`, but it is not a CONST either: only generated code knows it.
        known = passing and passing[0] is index.ZERO and passing[1].op is Op.CONST
        if passing and known and passing[1].hi < loop.extent.hi:
            trips = passing[1].hi
            counter = index.loop_var(loop.depth, loop.name, 0, max(trips - 1, 0))
            body = bind(loop.body, {loop.depth: counter}) if trips > 0 else ()
            return tidy_loop(replace(loop, extent=passing[1], body=body)) if body else ()
    return (loop,)
