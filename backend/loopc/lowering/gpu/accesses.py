"""The storages that statements load and store, by which barriers and lifetimes are placed."""

from typing import NamedTuple

from loopc.ir.algorithm import StageId
from loopc.ir.program import Block, Statement, Storage, Store, expressions, loads, statements
from loopc.ir.rewriting import Point


class StorageUse(NamedTuple):
    storage: Storage
    writes: bool
    stage: StageId | None  # None for a load in a bound or a test
    atomic: bool


def accessed_points(s: Statement) -> list[tuple[Storage, Point]]:
    """Of the statement itself, without its body."""
    found = [(e.value, e.args) for e in loads(expressions(s))]
    if isinstance(s, Store):
        found += [(x, part.index) for part in s.parts for x in part.storages]
    return found


def storage_uses(block: Block) -> list[StorageUse]:
    """Each distinct use, in program order."""
    found: list[StorageUse] = []
    for s in statements(block):
        owner = (s.stage, s.atomic) if isinstance(s, Store) else (None, False)
        found += (StorageUse(e.value, False, *owner) for e in loads(expressions(s)))
        if isinstance(s, Store):
            found += (StorageUse(storage, True, *owner) for storage in s.storages)
    return list(dict.fromkeys(found))
