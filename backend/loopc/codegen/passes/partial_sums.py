"""Move a reduction across lanes out of the loop that repeats it.

    for ro: vector ri in 16: f += g[16*ro + ri]

keeps a partial result for each lane, and reduces those once:

    t[0..15] = 0;  for ro: vector ri: t[ri] += g[16*ro + ri];  vector ri: f += t[ri]

The update is atomic, so its terms may be taken in any order. Bytes that are summed in 32 bits share
a partial result between four lanes, which is what a dot product instruction takes.
"""

from dataclasses import replace
from functools import partial

from loopc.codegen.accumulation import accumulation
from loopc.codegen.passes.registers import (
    are_invariant_and_distinct,
    has_fixed_accesses,
    lane_number,
    map_reductions,
)
from loopc.codegen.vectors.lanes import Loops, nested, stores_under
from loopc.ir import build, index
from loopc.ir.arithmetic import identity
from loopc.ir.expr import Expr, const, node
from loopc.ir.ops import Op
from loopc.ir.program import Allocate, Block, For, Statement, Store, loads, statements
from loopc.ir.rewriting import Rewriter
from loopc.ir.target import Cpu


def hoist_lane_reductions(block: Block, machine: Cpu) -> Block:
    return map_reductions(block, partial(_hoisted, machine=machine))


def _hoisted(loop: For, outer: Loops, machine: Cpu) -> Statement | None:
    stores = list(stores_under((loop,)))
    if not all(s.atomic for s, _ in stores) or not stores or not has_fixed_accesses(loop):
        return None
    found = list(filter(None, (accumulation(s) for s, _ in stores)))
    shapes = {tuple((v.depth, v.extent, v.reduction) for v in path) for _, path in stores}
    if len(found) < len(stores) or len(shapes) > 1 or len({(x.op, x.old.value) for x in found}) > 1:
        return None
    (first, path), op = stores[0], found[0].op
    across, pure = ([v for v in path if v.reduction is kind] for kind in (True, False))
    (storage,), offsets = first.storages, list(dict.fromkeys(s.index[0] for s, _ in stores))
    loops = [s for s in statements((loop,)) if isinstance(s, For)]
    if len(across) != 1 or not are_invariant_and_distinct(storage, offsets, loops, (*outer, *pure)):
        return None
    run = _run(op, found[0].operand, machine)
    count, rest = divmod(across[0].extent.value, run)
    if rest or count < 2 or count.bit_count() > 1:
        return None
    parts = replace(across[0], extent=index.number(count))
    lane = lane_number([parts, *pure[::-1], *outer[::-1]])
    held = storage.temporary(len(offsets) * (lane.hi + 1))
    at = {offset: index.plus(lane, n * (lane.hi + 1)) for n, offset in enumerate(offsets)}
    shared = {parts.depth: index.div(lane_number(across), run)}
    redirect = Rewriter()
    redirect.storages[storage] = held, lambda old: build.substitute([at[old[0]]], shared)
    neutral = const(storage.type, identity(op, storage.type))
    clear, merge = [], []
    for offset, own in at.items():
        clear.append(Store(first.stage, (held,), (own,), (neutral,)))
        old, part = (node(Op.LOAD, x.type, (e,), x) for x, e in ((storage, offset), (held, own)))
        merge.append(replace(first, index=(offset,), values=(node(op, old.type, (old, part)),)))
    before, after = (nested([*pure, parts], tuple(body)) for body in (clear, merge))
    return Allocate((held,), (*before, *redirect.block((loop,)), *after))


def _run(op: Op, operand: Expr, machine: Cpu) -> int:
    """How many lanes the machine's widening sums take at once."""
    if op is not Op.ADD or operand.type.is_float:
        return 1
    if operand.lo >= 0 and operand.hi < 256 and operand.type.bytes > 1:
        return 8
    ratio = operand.type.bytes // max((e.type.bytes for e in loads([operand])), default=8) or 1
    return min(ratio, machine.dot_terms) if build.uncast(operand).op is Op.MUL else ratio
