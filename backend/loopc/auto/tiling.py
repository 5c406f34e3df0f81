"""The shapes that a group's tiles may take."""

import math
from dataclasses import dataclass
from itertools import product

from loopc.auto.dag import SMALL, DagStage
from loopc.auto.decisions import Decisions
from loopc.auto.inner import RegisterTile, channels_of, vector_of
from loopc.auto.work import work
from loopc.cost.machine import Machine
from loopc.ir.arithmetic import round_up
from loopc.ir.directives import LoopKind
from loopc.ir.extremes import greatest
from loopc.lowering.tree import Loop, Nest
from loopc.schedule.resolved import ROOT, Level


@dataclass(frozen=True, eq=False)
class TileShape:
    """The extents of a leader's Vars in one task, and in one step of the loop along `down`."""

    tile: dict[str, int]
    row: dict[str, int]
    tiles: int
    down: str | None = None
    parallel: bool = True
    #: A factor on its cost, for what the prices leave out.
    penalty: float = 1.0
    #: The answers that led here, by topic.
    answers: tuple[tuple[str, int | str | None], ...] = ()
    #: For a pinned stage, its own loops that make a tile and a row.
    levels: tuple[Level, Level] | None = None


class Tiler:
    """`block` is the leader's register tile. With `panels`, tiles are as narrow as it is."""

    def __init__(
        self, stage: DagStage, block: RegisterTile | None, machine: Machine, *, panels: bool
    ) -> None:
        self.stage, self.block, self.panels = stage, block, panels
        #: Whether a panel's rows are vectors, as opposed to each of its columns being dense.
        self.streams = panels and block is not None and block.width > SMALL + 2
        self.x = x = vector_of(stage, machine)
        self.counts = [machine.cores * k for k in (1, 2, 4, 8, 16)]
        self.lanes = block.width if block else 2 * work(stage, machine).lanes
        self.whole = {*channels_of(stage), *(v for v in stage.pure if stage.extents[v] == 1)}
        self.others = [var for var in stage.pure if var != x and var not in self.whole]
        self.options: dict[str, list[int | str | None]] = {}

    def shapes(self, decisions: Decisions) -> list[TileShape]:
        stage, others = self.stage, self.others
        long = [var for var in others if stage.extents[var] >= 16]
        downs: list[str | None] = [*long[-2:]]
        if self.panels and others:
            downs = [others[-1]]
        elif not downs:
            downs = [max(others, key=stage.extents.__getitem__, default=None)]
        rests = ["inside"] if self.panels else ["outside", "inside"]
        self.options = {
            "tile width": [*self._widths()],
            "strips along": [*downs],
            "strip height": [*dict.fromkeys(h for down in downs for h in self._heights(down))],
            "other Vars": [*rests[: 1 + (len(others) > 1)]],
        }
        allowed = {t: decisions.allowed(stage.id, t, own) for t, own in self.options.items()}
        shapes = []
        for width, down, rest in product(allowed["tile width"], downs, allowed["other Vars"]):
            heights = self._heights(down)
            for height in [h for h in heights if h in allowed["strip height"]] or heights:
                if down in allowed["strips along"]:
                    shapes.append(self._shape(int(width or 1), down, height, str(rest)))
        return shapes

    def record(self, shape: TileShape, decisions: Decisions) -> None:
        for topic, answer in shape.answers:
            decisions.pick(self.stage.id, topic, answer, self.options[topic])

    def _widths(self) -> list[int]:
        if self.x is None:
            return [1]
        extent, lanes = self.stage.extents[self.x], self.lanes
        if self.panels:
            widths = [lanes * k for k in ((1, 2, 3, 4) if self.streams else (8, 2, 4, 16, 32))]
        elif math.prod(self.stage.extents[var] for var in self.others) >= self.counts[2]:
            widths = [extent, *(round_up(extent / k, lanes) for k in (2, 4, 8, 32))]
            widths = [extent, *(w for w in widths if w >= 4 * lanes)]
        else:  # the cores have to share out the vector dimension
            widths = [extent, *(round_up(extent / k, lanes) for k in self.counts)]
            widths += [w for w in (1 << 10, 1 << 12, 1 << 14) if w < widths[-1]]
        return list(dict.fromkeys(min(width, extent) for width in widths))

    def _heights(self, down: str | None) -> list[int]:
        if down is None:
            return [1]
        extent, step = self.stage.extents[down], self._step(down)
        even = [math.ceil(extent / k) for k in (1, *self.counts)]
        heights = (round_up(h, step) for h in (*even, 64, 32, 16, 8, *[1] * self.panels))
        return sorted({min(h, extent) for h in heights}, reverse=True)

    def _step(self, var: str) -> int:
        block = self.block or RegisterTile(1)
        return {block.across: block.rows, block.beside: block.layers}.get(var, 1)

    def _shape(self, width: int, down: str | None, height: int, rest: str) -> TileShape:
        extents = self.stage.extents
        tile = {var: extents[var] for var in self.stage.pure}
        if rest == "outside":
            tile |= {var: self._step(var) for var in self.others}
        if self.x:
            tile[self.x] = width
        if down:
            tile[down] = height
        row = {**tile, down: min(self._step(down), height)} if down else tile
        tiles = math.prod(math.ceil(extents[var] / n) for var, n in tile.items())
        answers = zip(self.options, (width, down, height, rest), strict=True)
        # Only a panel as narrow as the register tile is read in one unbroken stream.
        penalty = 1.25 if self.streams and width > self.lanes else 1.0
        return TileShape(tile, row, tiles, down, penalty=penalty, answers=tuple(answers))


def pinned_shape(stage: DagStage, nest: Nest) -> TileShape | None:
    """Read a tile and a row off the loops that the user gave. `nest` has every site."""
    variables = stage.definition.variables

    def extents(loop: Loop) -> dict[str, int]:
        sides = dict(zip(variables, nest.domains[loop], strict=True))
        return {var: min(greatest(sides[var].extent), stage.extents[var]) for var in stage.pure}

    def level(loop: Loop) -> Level:
        return Level(stage.id.func, loop.name, stage.id.number or None)

    outer: list[Loop] = []
    for loop in nest.loops:
        if loop.reduction or loop.shared or loop.kind not in (LoopKind.SERIAL, LoopKind.PARALLEL):
            break
        outer.append(loop)
    if len(outer) < 2 or any(loop.kind is LoopKind.PARALLEL for loop in nest.loops[len(outer) :]):
        return None
    shared = [i for i, loop in enumerate(outer) if loop.kind is LoopKind.PARALLEL]
    first = last = shared[-1] if shared else 0
    x = stage.func.vector
    for i in range(first + 1, len(outer)):  # the innermost loop that leaves rows whole
        if x in stage.pure and extents(outer[i])[x] < extents(outer[i - 1])[x]:
            break
        last = i
    first = max(first, last - 1)
    tile, row = extents(outer[first]), extents(outer[last])
    tiles = math.prod(math.ceil(stage.extents[var] / n) for var, n in tile.items())
    levels = level(outer[first]) if first else ROOT, level(outer[last]) if last else ROOT
    return TileShape(tile, row, tiles, parallel=bool(shared), levels=levels)
