"""What a step's machine code depends on, without the names of its Funcs and loops."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from loopc.ir.expr import Expr, walk
from loopc.ir.ops import Op
from loopc.ir.program import (
    Allocate,
    Event,
    For,
    If,
    Mark,
    Prefetch,
    Produce,
    Role,
    Storage,
    Store,
    children,
    expressions,
    statements,
)
from loopc.ir.symbols import SymbolId, argument_of

#: What a step is given: an array, a Param by its name, or a symbol.
Slot = Storage | str | SymbolId


class Fingerprint(NamedTuple):
    key: str
    slots: tuple[Slot, ...]
    events: tuple[Event, ...]


def fingerprint(step: Produce) -> Fingerprint:
    """Steps that differ only in names get one key, and so are compiled once."""
    rows: list[Any] = []
    numbers: dict[Any, int] = {}
    slots: list[Slot] = []
    events: list[Event] = []

    def number(thing: Slot) -> int:
        if thing not in numbers:
            numbers[thing] = len(numbers)
            if not isinstance(thing, Storage) or thing.role is not Role.LOCAL:
                slots.append(thing)
            if isinstance(thing, Storage):
                local = thing.role is Role.LOCAL  # whose mins are its Allocate's expressions
                shape = numbered(
                    (*thing.extent_exprs, *thing.stride_exprs, *thing.mins * (not local))
                )
                rows.append((*thing.type, local, shape, sorted(thing.folded), thing.memory.value))
        return numbers[thing]

    def payload(e: Expr) -> Any:
        if e.op is Op.LOOP:
            return e.value.depth, e.lo, e.hi
        if e.op is Op.SYMBOL:
            return number(argument_of(e)), e.value.id.field, *e.value[1:]
        return number(e.value) if e.op is Op.LOAD or e.op is Op.ARG else e.value

    def numbered(roots: Sequence[Expr]) -> list[int]:
        for e in walk(roots, lambda e: e not in numbers):
            row = e.op.number, *e.type, payload(e), *[numbers[a] for a in e.args]
            if e not in numbers:  # the shape of a storage may have had it since
                rows.append(row)
                numbers[e] = len(numbers)
        return [numbers[e] for e in roots]

    for s in statements((step,)):
        roots = numbered(expressions(s))
        own: Any = None
        match s:
            case For():
                own = s.depth, s.kind.value, s.partition.value, s.reduction
            case Store():
                own = [number(storage) for storage in s.storages], s.atomic
            case Allocate():
                own = [number(storage) for storage in s.storages]
            case If():
                own = len(s.body)
            case Prefetch():
                own = number(s.storage)
            case Mark():
                own = s.number
            case Event():
                events.append(s)
        rows.append((type(s).__name__, len(children(s)), own, roots))
    key = hashlib.blake2b(repr(rows).encode(), digest_size=20).hexdigest()
    return Fingerprint(key, tuple(slots), tuple(events))
