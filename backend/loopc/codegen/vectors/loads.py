"""Load a vector from a vector of offsets: dense, shuffled, clamped, or lane by lane.

No access goes outside its storage, even to lanes that would be thrown away.
"""

from collections.abc import Callable

from loopc.codegen.vectors.tables import looked_up
from loopc.ir import build, index, vectors
from loopc.ir.arithmetic import floor_power
from loopc.ir.expr import FALSE, TRUE, Expr, const, node
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.ir.strides import SHUFFLED_STRIDE
from loopc.ir.target import Cpu
from loopc.ir.types import INDEX
from loopc.ir.vectors import LaneOffsets, dense_load

#: For a storage and a base, the steps that other loads show to be in bounds.
Reach = Callable[[Storage, Expr], tuple[int, ...]]


def load(storage: Storage, offsets: Expr, mask: Expr, reach: Reach, machine: Cpu) -> Expr:
    """Only the lanes of `mask` need be right, and only their offsets are sure to be in bounds."""
    lanes, (first, last) = offsets.lanes, storage.span
    if mask is not TRUE and not storage.holds(offsets):
        if first.lo > last.hi:
            return const(storage.type, 0)
        if lanes and (masked := _masked(storage, offsets, mask, machine)):
            return build.cast(storage.type, masked)
        offsets = index.maximum(index.minimum(offsets, last), first)
    if not offsets.lanes:
        return node(Op.LOAD, storage.type, (offsets,), storage)
    where = vectors.lane_offsets(offsets, lanes)
    value = None
    if where.scattered is not index.ZERO:
        if len(set(where.steps)) == 1:
            start = index.plus(where.base, where.steps[0])
            value = _clamped(storage, start, where.scattered)
            if value is None and storage.holds(offsets):
                value = looked_up(storage, start, where.scattered, machine)
    elif max(where.steps) - min(where.steps) < SHUFFLED_STRIDE * lanes:
        value = _shuffled(storage, where, reach)
    value = value or node(Op.LOAD, storage.stored_type, (offsets,), storage)
    return build.cast(storage.type, value)


def _shuffled(storage: Storage, where: LaneOffsets, reach: Reach) -> Expr:
    """Load the span that the lanes lie in, and shuffle them out of it."""
    steps, stride, lanes = where.steps, where.stride, len(where.steps)
    lo, hi = min(steps), max(steps)

    def piece(start: int, width: int) -> Expr:
        return dense_load(storage, index.plus(where.base, start), width)

    if stride == 1:
        return piece(lo, lanes)
    known = (*reach(storage, where.base), lo, hi)
    least, most = min(known), max(known)
    if stride and stride > 1:  # src[2*x] and src[2*x + 1] share one load
        start = min(lo - (lo - least) % stride, most + 1 - stride * lanes)
        if start >= least and start + stride * lanes > hi:
            return vectors.shuffle([piece(start, stride * lanes)], (n - start for n in steps))
    width = 1 << (hi - lo).bit_length()
    if width <= min(most - least + 1, 2 * lanes):
        start = min(lo, most + 1 - width)
        return vectors.shuffle([piece(start, width)], (n - start for n in steps))
    # Pieces of one size, the last moved back so that it ends where the lanes do.
    width = floor_power(min(hi - lo + 1, lanes))
    starts = [*range(lo, hi + 1 - width, width), hi + 1 - width]
    sources = [min((step - lo) // width, len(starts) - 1) for step in steps]
    picks = [n * width + step - starts[n] for n, step in zip(sources, steps, strict=True)]
    return vectors.shuffle([piece(start, width) for start in starts], picks)


def _masked(storage: Storage, offsets: Expr, mask: Expr, machine: Cpu) -> Expr | None:
    """Load those elements of the lanes' span that an active lane picks."""
    where = vectors.lane_offsets(offsets, offsets.lanes)
    lo, hi = min(where.steps), max(where.steps)
    if where.scattered is not index.ZERO or not machine.has_masks(storage.type.bytes):
        return None
    if hi - lo >= SHUFFLED_STRIDE * offsets.lanes or len(set(where.steps)) < offsets.lanes:
        return None
    width = offsets.lanes if where.stride == 1 else 1 << (hi - lo).bit_length()
    whole = dense_load(storage, index.plus(where.base, lo), width, spread(mask, where, width))
    return vectors.shuffle([whole], (step - lo for step in where.steps))


def spread(mask: Expr, where: LaneOffsets, width: int) -> Expr:
    """From a mask of lanes to one of the elements of their span. The gaps are off."""
    lanes, lo = len(where.steps), min(where.steps)
    owners = {step - lo: lane for lane, step in enumerate(where.steps)}
    sides = [vectors.broadcast(side, lanes) for side in (mask, FALSE)]
    return vectors.shuffle(sides, (owners.get(n, lanes) for n in range(width)))


def _clamped(storage: Storage, row: Expr, scattered: Expr) -> Expr | None:
    """For `row + scale * clamp(start + steps)`, however the clamp is written."""
    (e, scale), *others = index.terms(scattered)[0].items()
    layers: list[tuple[Op, Expr]] = []  # each is `op(inside, operand)`, outermost first
    while e.type is INDEX and e.op in (Op.MIN, Op.MAX, Op.LINEAR):
        inside = [arg for arg in e.args if arg.lanes]
        if len(inside) > 1 or (e.op is Op.LINEAR and inside[0].op not in (Op.MIN, Op.MAX)):
            break
        operand = index.sub(e, inside[0]) if e.op is Op.LINEAR else e.args[e.args[0] is inside[0]]
        if operand.lanes:
            break
        layers.append((e.op, operand))
        e = inside[0]
    ramp = vectors.lane_offsets(e, e.lanes)
    steps = tuple(step - min(ramp.steps) for step in ramp.steps)
    if others or not layers or ramp.scattered is not index.ZERO:
        return None
    if not 0 < scale * max(steps) < SHUFFLED_STRIDE * e.lanes:
        return None
    start = index.plus(ramp.base, min(ramp.steps))
    ends = [start, index.plus(start, max(steps))]
    for op, operand in reversed(layers):
        combine = index.add if op is Op.LINEAR else index.minimum if op is Op.MIN else index.maximum
        ends = [combine(end, operand) for end in ends]
        start = index.add(start, operand) if op is Op.LINEAR else start
    value = storage, e.lanes, scale, steps
    return node(Op.CLAMPED_LOAD, storage.stored_type, (row, start, *ends), value)
