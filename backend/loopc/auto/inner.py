"""The innermost loops of a stage: its vectors, what is unrolled, and its register tile."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from loopc.auto import patterns
from loopc.auto.dag import SMALL, DagStage
from loopc.auto.decisions import Decisions
from loopc.auto.work import work
from loopc.cost.machine import Machine
from loopc.cost.prices import GATHER, LATENCY, LOOP
from loopc.ir.arithmetic import floor_power, round_up
from loopc.ir.hardware import LINE_BYTES
from loopc.ir.ops import Op
from loopc.ir.types import INDEX

#: Operations that unrolling and wide vectors may bring one loop body to.
UNROLLED_SIZE = 2500

Extents = Mapping[str, float]


@dataclass(frozen=True)
class RegisterTile:
    """A small box of a stage that is done together: `width` along its vectors, by `rows`."""

    width: int
    across: str | None = None
    rows: int = 1
    unrolled: bool = True
    #: Where vectors do not divide the first Var well, more of them are taken along another.
    beside: str | None = None
    layers: int = 1


@dataclass(frozen=True)
class InnerLoops:
    vector: str | None = None
    lanes: int = 1
    channels: tuple[str, ...] = ()  # short Vars, unrolled inside everything else
    block: RegisterTile | None = None
    rvars: tuple[str, ...] = ()  # the innermost ones, unrolled
    outermost: str | None = None  # in registers, the Var whose operand is loaded for each row
    unroll: int = 1  # a factor, for the innermost RVar that is left


@lru_cache(maxsize=4096)
def vector_of(stage: DagStage, machine: Machine) -> str | None:
    """The Var along which a stage gains by vectors, if any."""
    x = stage.vector
    if x not in stage.pure or patterns.scatters(stage) or stage.body.effects:
        return None
    # The few strips of a factored sum are for the cores to share, and not for lanes.
    few = stage.extents[x] < 16 * machine.cores and stage.pure == [x]
    return None if stage.rvars and few and not patterns.is_dense(stage, x) else x


@lru_cache(maxsize=4096)
def channels_of(stage: DagStage) -> tuple[str, ...]:
    """Short Vars whose points are interleaved, choose by their coordinate, or share loads."""
    x, found, size = stage.func.vector, [], stage.body.nodes
    tested = {
        var
        for e, slopes in stage.slopes.items()
        if e.op in (Op.EQ, Op.NE, Op.LT, Op.LE) and len(slopes) == 1
        for var in slopes
    }
    for var in stage.pure:
        extent = stage.extents[var]
        if var == x or not 1 < extent <= SMALL or size * extent > UNROLLED_SIZE:
            continue
        inside = x is None or stage.func.order.index(var) < stage.func.order.index(x)
        interleaved = any(0 < a.stride(var) < min(a.stride(x), SMALL) for a in stage.operands)
        shared = any(a.stride(x) and not a.stride(var) for a in stage.operands)
        if inside or interleaved or shared or var in tested:
            found.append(var)
            size *= extent
    return tuple(found)


def rows_of(stage: DagStage, machine: Machine) -> str | None:
    """The Var whose points a scalar recurrence can interleave, since each waits on its last."""
    if not stage.rvars or vector_of(stage, machine) or patterns.scatters(stage):
        return None
    return next((v for v in stage.pure if stage.extents[v] >= 16 * machine.cores), None)


@lru_cache(maxsize=4096)
def _entry(stage: DagStage) -> float:
    """Cycles to start a row. In a register tile, no loop runs along it for each term."""
    return LOOP / stage.terms if patterns.accumulation(stage.func) is stage else LOOP


def cycles(stage: DagStage, extents: Extents, machine: Machine) -> float:
    """To run a stage over a box with these extents of its Vars."""
    price, x = work(stage, machine), vector_of(stage, machine)
    points = stage.terms * math.prod([extents[var] for var in stage.pure])
    if stage.summed and stage.summed.fills_vector:
        return points * (price.vector + 2 * LOOP / stage.terms) + LOOP
    if x is not None and extents[x] >= 2:
        lanes = min(price.lanes, floor_power(extents[x]))
        each = min(price.vector * price.lanes / lanes, price.scalar + GATHER)
        return points / extents[x] * (round_up(extents[x], lanes) * each + _entry(stage))
    rows = rows_of(stage, machine) or x
    waits = stage.rvars and rows and extents[rows] < SMALL
    return points * (max(price.scalar, LATENCY / 2) if waits else price.scalar) + LOOP


def inner_loops(
    stage: DagStage, extents: Extents, machine: Machine, decisions: Decisions
) -> InnerLoops:
    x, price = vector_of(stage, machine), work(stage, machine)
    channels = tuple(var for var in channels_of(stage) if extents[var] > 1)
    size = stage.body.nodes * math.prod(stage.extents[var] for var in channels)
    if x is None or extents[x] < 2:
        block = None
        if (across := rows_of(stage, machine)) and extents[across] >= SMALL:
            counts = (1, 2, 4) if stage.summed else (4, 1, 2, 8)
            options = [n for n in counts if n <= extents[across] and n * size <= UNROLLED_SIZE]
            rows = decisions.pick(stage.id, "rows", (options or [1])[0], options)
            block = RegisterTile(1, across, rows) if rows > 1 else None
        inner = InnerLoops(channels=channels, block=block)
        return with_rvars(inner, stage, size * (block.rows if block else 1), decisions)
    gathers = sum(access.stride(x) > SMALL for access in stage.accesses)
    widest = max(e.type.bytes for e in stage.slopes if e.type is not INDEX)
    # Two registers a step halve the loop's own cost, as long as the values still fit.
    roomy = size <= 150 and not gathers and widest * price.lanes <= machine.vector_bytes
    best = price.lanes * (2 if roomy else 1)
    if stage.accumulates and extents[x] * widest <= 4 * machine.vector_bytes:
        best = max(best, floor_power(extents[x]))
    if gathers:
        best = min(best, 16)
    options = [min(floor_power(best * k), floor_power(extents[x])) for k in (1, 0.5, 2, 4)]
    options = [n for n in options if n * size <= 16 * UNROLLED_SIZE] or [min(options)]
    lanes = decisions.pick(stage.id, "lanes", options[0], options)
    inner = InnerLoops(x, lanes, channels)
    if (across_rows := patterns.transposed(stage)) and extents[across_rows[0]] > SMALL:
        # Finish with the cache lines that a gather touched before moving on to others.
        line = LINE_BYTES // across_rows[1][0].load.type.bytes
        options = [min(line * k, floor_power(extents[across_rows[0]])) for k in (2, 1, 4)]
        rows = decisions.pick(stage.id, "rows", options[0], options)
        inner = replace(inner, block=RegisterTile(lanes, across_rows[0], rows, unrolled=False))
    return inner


def with_rvars(inner: InnerLoops, stage: DagStage, size: float, decisions: Decisions) -> InnerLoops:
    """Unroll short RVars whole, from the innermost, and perhaps the next one in part."""
    if stage.summed:
        return inner
    whole: list[str] = []
    for rvar in stage.rvars:
        extent = stage.extents[rvar]
        if extent > 16 or size * extent > UNROLLED_SIZE / 4:
            break
        whole.append(rvar)
        size *= extent
    count = decisions.pick(stage.id, "unrolled RVars", len(whole), range(len(whole) + 1))
    factor = 1
    if count == len(whole) < len(stage.rvars):
        extent = stage.extents[stage.rvars[count]]
        options = [n for n in (1, 2, 4, 8) if extent % n == 0 and n * size <= UNROLLED_SIZE]
        # A step of a histogram is so short that the loop's own instructions count.
        best = 4 if patterns.scatters(stage) and size <= 20 and 4 in options else 1
        factor = decisions.pick(stage.id, "unroll", best, options)
    return replace(inner, rvars=tuple(whole[:count]), unroll=factor)
