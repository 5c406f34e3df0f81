"""The memory that a vectorized statement touches, and the values that decide where."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopc.ir import index
from loopc.ir.expr import TRUE, Expr
from loopc.ir.ops import Op
from loopc.ir.program import (
    Block,
    For,
    If,
    Role,
    Statement,
    Storage,
    Store,
    expressions,
    statements,
)
from loopc.ir.vectors import constants, every_load, loaded_from, storage_of


class Touch(NamedTuple):
    """`length` elements from `offset`. If that is a vector, so many from each lane of `mask`."""

    storage: Storage
    offset: Expr
    length: Expr = index.ONE
    mask: Expr = TRUE


def _dense(storage: Storage, first: Expr, lanes: int, mask: Expr = TRUE) -> Touch:
    if mask is TRUE:
        return Touch(storage, first, index.number(lanes))
    return Touch(storage, index.add(first, constants(range(lanes))), mask=mask)


def _load(e: Expr) -> Touch:
    storage = storage_of(e)
    if e.op is Op.LOAD:  # a gather may take several elements for each lane
        return Touch(storage, e.args[0], index.number(e.type.bytes // storage.type.bytes))
    if e.op is Op.VECTOR_LOAD:
        return _dense(storage, e.args[0], e.lanes, *e.args[1:])
    (row, start, lo, hi), (scale, steps) = e.args, e.value[2:]
    first, last = (
        index.times(index.maximum(index.minimum(index.plus(start, step), hi), lo), scale)
        for step in (0, max(steps))
    )
    return Touch(storage, index.add(row, first), index.plus(index.sub(last, first), 1))


def reads(s: Statement) -> list[Touch]:
    """A Prefetch is only a hint, and an Event is not part of the work."""
    return [*map(_load, every_load(expressions(s)))] if isinstance(s, Store | For | If) else []


def writes(s: Statement) -> Iterator[Touch]:
    if isinstance(s, Store):
        masks = s.masks or [TRUE] * len(s.values)
        for storage, offset, value, mask in zip(s.storages, s.index, s.values, masks, strict=True):
            if offset.lanes:
                yield Touch(storage, offset, mask=mask)
            else:
                yield _dense(storage, offset, value.lanes or 1, mask)


class Trace:
    """One step's statements, with what each touches in memory.

    `computed` has the storages whose values are needed: to say where some access goes, or whether
    it is made. It starts as those that later steps need.
    """

    def __init__(self, block: Block, computed: set[Storage]) -> None:
        self.block, every = block, list(statements(block))
        found = {s: (reads(s), [*writes(s)]) for s in every}
        touches = [touch for read, written in found.values() for touch in (*read, *written)]
        # LLVM's SROA turns a local buffer whose offsets are all constant into registers.
        held = {t.storage for t in touches if t.storage.role is not Role.LOCAL or t.offset.uses}
        self.reads = {s: [t for t in found[s][0] if t.storage in held] for s in every}
        self.writes = {s: [t for t in found[s][1] if t.storage in held] for s in every}
        deciding = [e for s in every if isinstance(s, For | If) for e in expressions(s)]
        deciding += [e for touch in touches for e in touch[1:]]
        self.computed = _with_sources(computed | loaded_from(deciding), every)

    def computes(self, s: Statement) -> bool:
        return isinstance(s, Store) and not self.computed.isdisjoint(s.storages)

    def can_skip(self, loop: For) -> bool:
        """Whether nothing outside a loop needs the values that it computes."""
        inside = set(statements((loop,)))
        made = {x for s in inside if isinstance(s, Store) for x in s.storages} & self.computed
        if any(storage.role is not Role.LOCAL for storage in made):
            return False
        outside = (e for s in self.reads if s not in inside for e in expressions(s))
        return not made or made.isdisjoint(loaded_from(outside))


def _with_sources(wanted: set[Storage], every: Sequence[Statement]) -> set[Storage]:
    """With all that they are computed from, and the rest of their Tuples."""
    stores = [s for s in every if isinstance(s, Store)]
    while making := [s for s in stores if not wanted.isdisjoint(s.storages)]:
        stores = [s for s in stores if wanted.isdisjoint(s.storages)]
        wanted = wanted | {storage for s in making for storage in s.storages}
        wanted |= loaded_from(value for s in making for value in s.values)
    return wanted
