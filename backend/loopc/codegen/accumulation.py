"""Recognise a store that combines something into the value that is there."""

from typing import NamedTuple

from loopc.ir import build
from loopc.ir.expr import Expr, node
from loopc.ir.ops import COMBINERS, Op
from loopc.ir.program import Store, loads


class Accumulation(NamedTuple):
    """A store of `op(old, operand)`, where the operand does not read what is stored to."""

    op: Op
    old: Expr
    operand: Expr


def accumulation(store: Store) -> Accumulation | None:
    if len(store.storages) > 1:
        return None
    value, storage = store.values[0], store.storages[0]
    old = node(Op.LOAD, storage.type, store.index, storage)
    if value.op is Op.FMA and value.args[2] is old:
        found = Accumulation(Op.ADD, old, build.binary(Op.MUL, *value.args[:2]))
    elif value.op in COMBINERS and old in value.args:
        found = Accumulation(value.op, old, value.args[value.args[0] is old])
    else:
        return None
    return None if any(e.value is storage for e in loads([found.operand])) else found
