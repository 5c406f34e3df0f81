"""Choose which of some nested vector loops make up the vector. The others are unrolled.

`vectorize(c).vectorize(x, 16)` over interleaved RGB is best as one vector of 48 lanes. If the input
is planar, or the code selects by c, it is best as three vectors along x.
"""

from collections import Counter
from itertools import combinations

from loopc.codegen.vectors.lanes import Loops, in_memory_order, lanes_of, steps_of, stores_under
from loopc.ir import index
from loopc.ir.expr import MEMORY, Expr
from loopc.ir.ops import Op
from loopc.ir.program import For, Store
from loopc.ir.strides import SHUFFLED_STRIDE

#: Only the innermost of these many depths are searched.
_MOST_DEPTHS = 4
#: In instructions, for each register that it fills.
_DENSE, _SHUFFLE = 1, 2
#: The lanes of a register, for weighing a short vector against a long one.
_REGISTER = 16


def depths_to_keep(loop: For) -> frozenset[int]:
    """`loop` is the outermost vector loop of its nest."""
    stores = list(stores_under((loop,)))
    depths = sorted({x.depth for _, path in stores for x in path} | {loop.depth})[-_MOST_DEPTHS:]
    if len(depths) == 1:
        return frozenset(depths)

    def price(kept: tuple[int, ...]) -> float:
        return sum(_price(store, path, kept) for store, path in stores)

    choices = (kept for n in range(len(depths), 0, -1) for kept in combinations(depths, n))
    return frozenset(min(choices, key=price))


def _price(store: Store, path: Loops, kept: tuple[int, ...]) -> float:
    """Roughly, the instructions for all the iterations of the vector loops around a store."""
    lanes = in_memory_order(store, lanes_of([x for x in path if x.depth in kept]))
    copies, registers = lanes_of(path).size // lanes.size, -(-lanes.size // _REGISTER)
    nodes = _live(store, sum(index.loop_bit(x.depth) for x in path if x.depth not in kept))
    total = float(registers * sum(e.op.is_foldable for e in nodes))
    is_dot = False
    if found := steps_of(store.index[0], lanes):
        groups = set(Counter(found[1]).values())
        if len(groups) > 1 or min(groups).bit_count() > 1:  # `reductions` could not pair them
            total *= lanes.size
        elif _widens(store, nodes):  # one instruction multiplies and sums a run
            total /= min(min(groups), 4) ** 2
            is_dot = min(groups) > 1
    for offset in (*store.index, *(e.args[0] for e in nodes if e.op is Op.LOAD)):
        found = steps_of(offset, lanes)
        steps = found[1] if found else ()
        steps = tuple(dict.fromkeys(steps)) if offset in store.index else steps
        if steps and len(set(steps)) == 1:
            total += _DENSE
        elif steps and steps == tuple(range(steps[0], steps[0] + len(steps))):
            total += _DENSE * -(-len(steps) // _REGISTER)
        elif steps and max(steps) - min(steps) < SHUFFLED_STRIDE * lanes.size:
            span = (max(steps) - min(steps)) / _REGISTER
            # A dot product's operands are narrow, so few registers hold their span.
            total += _SHUFFLE * (registers if is_dot else max(registers, span))
        else:
            total += _SHUFFLE * lanes.size
    return copies * total


def _widens(store: Store, nodes: list[Expr]) -> bool:
    """Whether it sums integers that are narrower than the sum."""
    (total, *_), read = store.storages, [e.value for e in nodes if e.op is Op.LOAD]
    narrow = all(x.type.bytes < total.type.bytes for x in read if x is not total)
    return narrow and not total.type.is_float


def _live(store: Store, unrolled: int) -> list[Expr]:
    """The nodes that read data. A select by unrolled loops alone keeps just one of its sides."""
    order, pending = [], list(store.values)
    seen = set(pending)
    while pending:
        order.append(e := pending.pop())
        decided = e.op is Op.SELECT and not e.args[0].uses & ~unrolled
        fresh = [
            a for a in (e.args[1:2] if decided else e.args) if a.uses & MEMORY and a not in seen
        ]
        seen.update(fresh)
        pending += fresh
    return order
