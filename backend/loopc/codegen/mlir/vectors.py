"""Whether a vector loop can be written with vector values, or must stay a loop over its lanes."""

from collections.abc import Container

from loopc.ir import index
from loopc.ir.directives import LoopKind
from loopc.ir.program import Event, For, Prefetch, Store, statements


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
    return loop.min is index.ZERO
