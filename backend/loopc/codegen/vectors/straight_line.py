"""Write a run of stores as vectors. They all run, so they can share loads and be interleaved."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from loopc.codegen.accumulation import accumulation
from loopc.codegen.vectors import gathers, reductions, stores
from loopc.codegen.vectors import loads as vector_loads
from loopc.codegen.vectors.lanes import Lanes, in_memory_order, steps_of
from loopc.codegen.vectors.values import Values
from loopc.ir import build, index, vectors
from loopc.ir.algorithm import StageId
from loopc.ir.arithmetic import identity
from loopc.ir.expr import MEMORY, TRUE, Expr, const, node
from loopc.ir.ops import Op
from loopc.ir.program import (
    Allocate,
    Block,
    If,
    Statement,
    Storage,
    Store,
    expressions,
    loads,
    statements,
    written,
)
from loopc.ir.target import Cpu
from loopc.ir.vectors import loaded_from


class VectorStore(NamedTuple):
    """A scalar store, to be made for those of `lanes` in which the conditions hold."""

    store: Store
    lanes: Lanes
    conditions: tuple[Expr, ...]
    collides: bool  # it accumulates, and several lanes may do so at one point


#: A Storage is one that the run allocates, and a Statement is finished.
Entry = VectorStore | Storage | Statement


def straight_line(entries: list[Entry], machine: Cpu) -> Block:
    run, storages = _Run(entries, machine), []
    for entry in entries:
        if isinstance(entry, Storage):
            storages.append(entry)
        elif isinstance(entry, VectorStore):
            run.add(entry)
        else:
            run.add_finished(entry)
    block = tuple(
        stores.store(*made, machine) if isinstance(made, tuple) else made for made in run.made
    )
    storages += run.interleaver.temporaries
    return (Allocate(tuple(storages), block),) if storages else block


class _Run:
    def __init__(self, entries: list[Entry], machine: Cpu) -> None:
        self.entries, self.machine = entries, machine
        self.made: list[Statement | tuple[StageId, list[stores.Write]]] = []
        self.interleaver = stores.Interleaver()
        self._values: dict[tuple[Lanes, tuple[Expr, ...]], Values] = {}

    @cached_property
    def _reaches(self) -> dict[tuple[Storage, Expr], tuple[int, ...]]:
        found: dict[tuple[Storage, Expr], tuple[int, ...]] = {}
        for entry in self.entries:
            if isinstance(entry, VectorStore) and not entry.conditions:
                for e in loads(entry.store.values):
                    if not e.args[0].uses & MEMORY and (at := steps_of(e.args[0], entry.lanes)):
                        steps = (*found.get((e.value, at[0]), ()), *at[1])
                        found[e.value, at[0]] = min(steps), max(steps)
        return found

    def _reach(self, storage: Storage, base: Expr) -> tuple[int, ...]:
        return self._reaches.get((storage, base), ())

    @cached_property
    def _words(self) -> dict[Expr, gathers.Word]:
        """A word is in bounds only where the loads of both its ends run, with the same base."""
        entries = [entry for entry in self.entries if not isinstance(entry, Storage)]
        changed = written(tuple(x.store if isinstance(x, VectorStore) else x for x in entries))
        users: dict[Expr, set[tuple[Lanes, tuple[Expr, ...]]]] = {}
        for x in entries:
            if isinstance(x, VectorStore):
                for e in loads([*expressions(x.store), *x.conditions]):
                    users.setdefault(e, set()).add((x.lanes, x.conditions))
        alike: dict[Lanes, list[Expr]] = {}
        for e, ((lanes, conditions), *others) in users.items():
            if not others and not conditions and changed.isdisjoint(a.value for a in loads([e])):
                alike.setdefault(lanes, []).append(e)
        return {e: w for own in alike.values() for e, w in gathers.shared_words(own).items()}

    def _word(self, load: Expr) -> gathers.Word | None:
        return self._words.get(load)

    def values(self, lanes: Lanes, conditions: tuple[Expr, ...]) -> Values:
        if (lanes, conditions) not in self._values:
            mask = TRUE
            if conditions:
                outer = self.values(lanes, conditions[:-1])
                mask = build.all_of([outer.mask, *outer.of(conditions[-1:])])
            made = Values(lanes, mask, self._reach, self._word, self.machine)
            self._values[lanes, conditions] = made
        return self._values[lanes, conditions]

    def add_finished(self, statement: Statement) -> None:
        if self.interleaver.waiting:
            for storage in accessed((statement,)):
                self.interleaver.waiting.pop(storage, None)
        self.made.append(statement)

    def add(self, entry: VectorStore) -> None:
        s, lanes = entry.store, in_memory_order(entry.store, entry.lanes)
        if self.interleaver.waiting:
            own = set(zip(s.storages, s.index, strict=True))
            for e in loads([*s.index, *s.values, *entry.conditions]):
                if (e.value, e.args[0]) not in own:
                    self.interleaver.waiting.pop(e.value, None)
        steps = steps_of(s.index[0], lanes) if entry.collides else None
        run = max(Counter(steps[1]).values()) if steps else 1
        if steps and run > 1:
            lanes = lanes.taking(sorted(range(lanes.size), key=steps[1].__getitem__))
        for piece in lanes.pieces(1 if run == lanes.size else run):
            values = self.values(piece, entry.conditions)
            if steps and (run > 1 or piece.size == 1):
                self._reduce(s, values, piece.size // run if run < lanes.size else 1)
            else:
                self._write(s, values.of(s.index), values.of(s.values), values.mask, piece.size)

    def _write(
        self, s: Store, offsets: list[Expr], values: list[Expr], mask: Expr, lanes: int
    ) -> None:
        parts = zip(s.storages, offsets, values, strict=True)
        writes = [stores.Write.of(*part, mask, lanes) for part in parts]
        for w in writes:
            self.interleaver.add(w, writes)
        self.made.append((s.stage, writes))

    def _reduce(self, s: Store, values: Values, points: int) -> None:
        """Each run of lanes accumulates into one of so many points."""
        found, storage, size = accumulation(s), s.storages[0], values.lanes.size
        assert found is not None
        neutral = const(storage.type, identity(found.op, storage.type))
        (operand,), mask = values.of([found.operand]), values.mask
        operand = vectors.broadcast(build.select(mask, operand, neutral), size)
        if mask.lanes:
            mask = reductions.reduced(Op.OR, mask, points * (points > 1))
        where = vectors.lane_offsets(values.of(s.index)[0], size)
        if points == 1:
            at = (index.plus(where.base, where.steps[0]),)
            old = node(Op.LOAD, storage.type, at, storage)
            new = reductions.accumulated(found.op, old, operand, self.machine)
            scalar = replace(s, index=at, values=(new,))
            self.add_finished(scalar if mask is TRUE else If(mask, (scalar,)))
        else:
            offsets = where._replace(steps=where.steps[:: size // points]).offsets
            old = vector_loads.load(storage, offsets, mask, self._reach, self.machine)
            new = reductions.accumulated(found.op, old, operand, self.machine)
            self._write(s, [offsets], [new], mask, points)


def accessed(block: Block) -> set[Storage]:
    return loaded_from(e for s in statements(block) for e in expressions(s)) | written(block)
