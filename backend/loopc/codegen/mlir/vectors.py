"""Whether a vector loop can be written with vector values, or must stay a loop over its lanes."""

from collections.abc import Container

from loopc.ir import index
from loopc.ir.directives import LoopKind
from loopc.ir.expr import MEMORY, walk
from loopc.ir.ops import Op
from loopc.ir.program import Event, For, Prefetch, Store, expressions, statements


def has_vector_form(loop: For, scopes: Container[For]) -> bool:
    """`scopes` are the loops that become functions, to which a vector's lane cannot be passed."""
    bit = index.loop_bit(loop.depth)
    for s in statements(loop.body):
        if isinstance(s, Event | Prefetch) or (isinstance(s, Store) and s.atomic):
            return False
        if isinstance(s, For):
            in_step = s.kind in (LoopKind.SERIAL, LoopKind.UNROLLED)
            if not in_step or s in scopes or (s.min.uses | s.extent.uses) & bit:
                return False
        loads = (e for e in walk(expressions(s), lambda e: e.uses & MEMORY) if e.op is Op.LOAD)
        storages = [e.value for e in loads if e.uses & bit]
        storages += s.storages if isinstance(s, Store) else ()
        if any(stride < 0 for storage in storages for stride in storage.strides):
            return False  # a gather's offsets count up from the start of the buffer
    return loop.min is index.ZERO
