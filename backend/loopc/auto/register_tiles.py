"""The block of a stage for which a sum, or a transpose, is computed in registers."""

import math
from itertools import product

from loopc.auto import patterns
from loopc.auto.dag import DagFunc, DagStage
from loopc.auto.decisions import Decisions
from loopc.auto.inner import UNROLLED_SIZE, Extents, RegisterTile, channels_of
from loopc.cost.machine import Machine
from loopc.cost.prices import LATENCY
from loopc.ir.arithmetic import floor_power


def register_tile(
    host: DagStage,
    held: list[tuple[DagFunc, dict[str, str]]],
    extents: Extents,
    machine: Machine,
    decisions: Decisions,
) -> RegisterTile:
    """The block of `host` for which the Funcs in `held` are computed in registers.

    Each comes with the host's Var for each of its dimensions.
    """
    x = host.func.vector or ""
    func, names = max(held, key=lambda pair: max(stage.points for stage in pair[0].stages))
    lanes = register_lanes(func, extents[x], machine)
    stage = patterns.accumulation(func)
    if stage is None and len(func.stages) > 1:  # a merge whose part is computed elsewhere
        return RegisterTile(lanes)
    if stage is None:  # a block that is loaded by rows and read by columns: a transpose
        across = names[func.vector or ""]
        side = min(decisions.pick(host.id, "square", 8, (4, 16)), floor_power(extents[x]))
        return RegisterTile(side, across, min(side, floor_power(extents[across])))
    found = patterns.contraction(stage)
    shared = names.get(found.across) if found else None
    channels = math.prod(host.extents[var] for var in channels_of(host) if var != shared)
    each = channels * sum(len(other.function.types) for other, _ in held)
    size = sum(s.body.nodes for other, _ in held for s in other.stages) + host.body.nodes
    most = max(min(machine.registers // each, UNROLLED_SIZE // (size * channels)), 1)
    if shared is None or shared in channels_of(host):
        most = min(most // (host.extents[shared] if shared else 1) or 1, int(extents[x]) // lanes)
        counts = [n for n in (4, 8, 2, 1) if n <= max(most * 0.75, 1)]
        return RegisterTile(lanes * decisions.pick(host.id, "registers", counts[0], counts))

    assert found is not None
    beside = names.get(found.beside or "")
    beside = None if beside in channels_of(host) else beside
    lanes = 1 if stage.summed and stage.summed.fills_vector else lanes
    spans = extents[x] / lanes, extents[shared], extents[beside] if beside else 1

    def price(tile: tuple[int, ...]) -> float:
        """Each step loads a vector for each column and layer, and a scalar for each row."""
        vectors, rows = tile[0] * tile[2], tile[1]
        counts = [span / side for span, side in zip(spans, tile, strict=True)]
        ragged = host.id.number and any(n % 1 for n in counts)  # an update cannot shift its tail
        step = max(vectors * rows, vectors + rows, LATENCY) + 0.3 * (vectors + rows) + 1
        return math.prod(map(math.ceil, counts)) * step * (1.5 if ragged else 1) * 1.01 ** tile[2]

    spare = 1 if func.function.types[0].is_float else 2  # for a row's operand, and for a product
    sides = (
        range(1, max(min(int(n), top), 1) + 1) for n, top in zip(spans, (6, 14, 4), strict=True)
    )
    tiles = [t for t in product(*sides) if t[0] * t[2] * (t[1] + 1) + spare <= max(most, 4)]
    # Histories name a tile of one layer by its columns and rows.
    options = [tile[: 2 + (tile[2] > 1)] for tile in sorted(tiles, key=price)[:6]]
    columns, rows, layers = (*decisions.pick(host.id, "register tile", options[0], options), 1)[:3]
    return RegisterTile(columns * lanes, shared, rows, True, beside if layers > 1 else None, layers)


def register_lanes(func: DagFunc, extent: float, machine: Machine) -> int:
    widest = max(type_.bytes for type_ in func.function.types)
    return min(max(machine.vector_bytes // widest, 1), floor_power(extent))
