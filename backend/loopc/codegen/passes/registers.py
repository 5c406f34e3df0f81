"""Keep what a reduction loop reads back in registers, and not in memory.

promote:      for r: f[x] += g[r]              ->  t = f[x];  for r: t += g[r];  f[x] = t
carry_scans:  for r: f[r] = f[r - 1] + g[r]    ->  t = f[0];  for r: f[r] = t = t + g[r]

Both take unrolled statements. `t` is a local buffer with constant offsets, which LLVM's SROA turns
into registers.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeGuard

from loopc.codegen.vectors.lanes import Loops, nested, stores_under
from loopc.ir import build, index
from loopc.ir.directives import LoopKind
from loopc.ir.expr import MEMORY, Expr, node, rewrite
from loopc.ir.ops import Op
from loopc.ir.program import (
    Allocate,
    Block,
    For,
    If,
    Produce,
    Role,
    Statement,
    Storage,
    Store,
    expressions,
    loads,
    statements,
)
from loopc.ir.rewriting import Rewriter, map_bodies, map_exprs

_MOST_POINTS = 64

#: From a reduction loop and the vector loops around it, its replacement or None.
_Rule = Callable[[For, Loops], Statement | None]


def promote(block: Block) -> Block:
    inside = list(statements(block))
    if not any(isinstance(s, For) and s.reduction for s in inside):
        return block
    lanes = sum({index.loop_bit(s.depth) for s in inside if _is_vector(s)})
    serial = sum(
        {index.loop_bit(s.depth) for s in inside if isinstance(s, For) and not _is_vector(s)}
    )
    in_memory = {
        storage
        for storage, offset in _accesses(inside)
        if storage.role is not Role.LOCAL or offset.uses & (~lanes | serial)
    }
    return map_reductions(block, partial(_promoted, in_memory=in_memory))


def carry_scans(block: Block) -> Block:
    """Tasks along an RVar may carry too: none overwrites what another has just stored."""
    out: list[Statement] = []
    for s in block:
        kinds = {loop.kind for loop in statements((s,)) if isinstance(loop, For)}
        inside = LoopKind.PARALLEL in kinds and not _is_vector(s)
        out += (map_bodies(s, carry_scans),) if inside else map_reductions((s,), _carried)
    return tuple(out)


def _is_vector(s: Statement) -> TypeGuard[For]:
    return isinstance(s, For) and s.kind is LoopKind.VECTOR


def _accesses(inside: list[Statement]) -> list[tuple[Storage, Expr]]:
    stores = [s for s in inside if isinstance(s, Store)]
    reads = loads([e for s in inside for e in expressions(s)])
    writes = [pair for s in stores for pair in zip(s.storages, s.index, strict=True)]
    return writes + [(e.value, e.args[0]) for e in reads]


def map_reductions(block: Block, rule: _Rule, vectors: Loops = ()) -> Block:
    """`vectors` are the vector loops around the block."""
    out: list[Statement] = []
    for s in block:
        if isinstance(s, For) and s.reduction and s.kind is not LoopKind.SERIAL:
            out.append(s)  # other threads or lanes update the same points
        elif isinstance(s, For) and s.reduction and (new := rule(s, vectors)):
            out.append(new)
        else:
            inner = (*vectors, s) if _is_vector(s) else vectors
            out.append(map_bodies(s, partial(map_reductions, rule=rule, vectors=inner)))
    return tuple(out)


def lane_number(vectors: Iterable[For]) -> Expr:
    """Counts through all the lanes, with the first loop fastest."""
    lane = index.ZERO
    for loop in vectors:
        counter = index.loop_var(loop.depth, loop.name, 0, loop.extent.hi - 1)
        lane = index.add(lane, index.times(counter, lane.hi + 1))
    return lane


def has_fixed_accesses(loop: For) -> bool:
    """Whether every store in it runs. A guard may be what keeps an access in bounds."""
    return all(
        s.extent.lo > 0 and s.kind in (LoopKind.SERIAL, LoopKind.VECTOR)
        if isinstance(s, For)
        else isinstance(s, Store | Produce)
        for s in statements((loop,))
    )


def _promoted(loop: For, outer: Loops, in_memory: set[Storage]) -> Statement | None:
    if loop.extent.lo < 1 and loop.extent.uses & MEMORY and not outer:  # a row that may be empty
        runs = replace(loop, extent=index.maximum(loop.extent, index.ONE))
        made = _promoted(runs, outer, in_memory)
        return made and If(index.below(index.ZERO, loop.extent), (made,))
    inside = list(statements((loop,)))
    loops = [s for s in inside if isinstance(s, For)]
    stores = [s for s in inside if isinstance(s, Store)]
    if not has_fixed_accesses(loop):
        return None
    paths = [[v for v in path if not v.reduction] for _, path in stores_under((loop,))]
    targets = {s.storages for s in stores}
    if any(len(set(s.index)) > 1 for s in stores):  # a Tuple whose elements are laid out apart
        return None
    if len({tuple((v.depth, v.extent) for v in path) for path in paths}) > 1 or len(targets) != 1:
        return None
    (storages,), inner = targets, paths[0]
    offsets = list(dict.fromkeys(at for x, at in _accesses(inside) if x in storages))
    if in_memory.isdisjoint(storages) or len(offsets) * len(storages) > _MOST_POINTS:
        return None
    if not are_invariant_and_distinct(storages[0], offsets, loops, (*outer, *inner)):
        return None
    lane = lane_number(
        sorted((*outer, *inner), key=lambda v: abs(index.slope(offsets[0], v.depth) or 0))
    )
    lanes, redirect = lane.hi + 1, Rewriter()
    renumbered = {offset: index.plus(lane, n * lanes) for n, offset in enumerate(offsets)}
    held = {storage: storage.temporary(len(offsets) * lanes) for storage in storages}
    before, after = [], []
    for storage, own in held.items():
        redirect.storages[storage] = own, lambda at: tuple(renumbered[offset] for offset in at)
        for at, to in renumbered.items():
            before.append(_copy(stores[0], storage, at, own, to))
            if any(s.index[0] is at for s in stores):
                after.append(_copy(stores[0], own, to, storage, at))
    body = *nested(inner, tuple(before)), *redirect.block((loop,)), *nested(inner, tuple(after))
    return Allocate(tuple(held.values()), body)


def _copy(like: Store, source: Storage, at: Expr, target: Storage, to: Expr) -> Store:
    return Store(like.stage, (target,), (to,), (node(Op.LOAD, source.type, (at,), source),))


def are_invariant_and_distinct(
    storage: Storage, offsets: list[Expr], loops: list[For], vectors: Loops
) -> bool:
    """Whether no loop changes the offsets, and every lane of every offset is a different point."""
    moving = MEMORY
    for s in loops:
        if s.kind is LoopKind.SERIAL or s.reduction:
            moving |= index.loop_bit(s.depth)
    points = [index.sub(offset, offsets[0]) for offset in offsets]
    atoms = (atom for gap in points for atom in index.terms(gap)[0])
    if offsets[0].uses & moving or not all(_is_stride(storage, atom) for atom in atoms):
        return False
    for vector in vectors:
        step = index.slope(offsets[0], vector.depth) or 0
        points = [index.plus(p, lane * step) for p in points for lane in range(vector.extent.value)]
    return len(set(points)) == len(points)


def _is_stride(storage: Storage, e: Expr) -> bool:
    """Offsets that hold different multiples of it are in different rows."""
    return e.op is Op.SYMBOL and e.value.id[:2] == (storage.name, "stride")


def _one_iteration_earlier(offset: Expr, loop: For) -> Expr:
    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        return index.plus(e, -1) if e.op is Op.LOOP else build.rebuild(e, args)

    return rewrite([offset], change, lambda e: e.uses & index.loop_bit(loop.depth))[0]


def _carried(loop: For, around: Loops) -> Statement | None:
    """For a loop around one store, or around one vector of them."""
    if len(loop.body) != 1 or len(around) > 1:
        return None
    outer = around[0] if around else None
    inner = loop.body[0] if isinstance(loop.body[0], For) else None
    body, vector = inner.body if inner else loop.body, inner or outer
    if inner and (outer or inner.kind is not LoopKind.VECTOR or inner.reduction):
        return None
    if len(body) != 1 or not isinstance(store := body[0], Store) or store.atomic:
        return None
    if len(set(store.storages)) < len(store.storages):  # a scatter may write over what is carried
        return None
    if loop.extent.lo < 1 or (
        outer and (loop.min.uses | loop.extent.uses) & index.loop_bit(outer.depth)
    ):
        return None
    lane, read = lane_number([vector] if vector else []), set(loads(store.values))
    held: dict[Expr, Storage] = {}  # for each load of what the previous iteration stored
    values = []
    for storage, offset, value in zip(store.storages, store.index, store.values, strict=True):
        earlier = _one_iteration_earlier(offset, loop)
        apart = not vector or index.slope(offset, vector.depth)
        if earlier is not offset and apart and not offset.uses & MEMORY:
            previous = node(Op.LOAD, storage.type, (earlier,), storage)
            if previous in read:
                held[previous] = storage.temporary(lane.hi + 1)
                values.append(value)
    if not held:
        return None

    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        return node(Op.LOAD, e.type, (lane,), held[e]) if e in held else build.rebuild(e, args)

    loops = [inner] if inner else []

    registers, at = tuple(held.values()), (lane,) * len(held)
    first = Store(store.stage, registers, at, build.substitute(list(held), {loop.depth: loop.min}))
    both = Store(
        store.stage, store.storages + registers, store.index + at, (*store.values, *values)
    )
    body = map_exprs(nested(loops, (both,)), change, MEMORY)
    return Allocate(registers, (*nested(loops, (first,)), replace(loop, body=body)))
