"""The directives for one stage's loops, in the fewest calls that a person would use."""

import math
from collections.abc import Iterable
from typing import Any

from loopc.auto.dag import DagStage
from loopc.auto.inner import Extents, InnerLoops, RegisterTile
from loopc.auto.tiling import TileShape
from loopc.ir.algorithm import StageId
from loopc.ir.directives import Directive
from loopc.schedule.names import Names
from loopc.schedule.resolved import ROOT, Level, StageSchedule


class DirectiveWriter:
    """Collects the directives of one stage. `names` makes names for its new loops."""

    def __init__(self, stage: StageId, taken: Iterable[str]) -> None:
        self.id, self.names = stage, Names(taken)
        self.directives: list[Directive] = []

    def add(self, name: str, *args: Any) -> None:
        self.directives.append(Directive(self.id, name, args))

    def level(self, loop: str) -> Level:
        return Level(self.id.func, loop, self.id.number or None)

    def halve(self, loop: str, factor: int) -> tuple[str, str]:
        """Split a loop into an outer and an inner one with new names."""
        outer, inner = self.names.halves(loop)
        self.add("split", loop, outer, inner, factor)
        return outer, inner


class LoopWriter(DirectiveWriter):
    """Splits come first, then one reorder, then the kinds of the loops."""

    def __init__(self, stage: DagStage, start: StageSchedule) -> None:
        self.stage, self.dims = stage, [dim.name for dim in start.dims]
        super().__init__(stage.id, [*self.dims, *stage.func.order])
        self.loop = {var: var for var in stage.pure}  # the loop over each Var within a tile
        self.marks: list[tuple[Any, ...]] = []
        self.tile_level = self.row_level = self.block_level = ROOT

    def _split(self, loop: str, outer: str, inner: str, factor: int) -> None:
        self.add("split", loop, outer, inner, factor)
        i = self.dims.index(loop)
        self.dims[i : i + 1] = inner, outer

    def _reorder(self, order: list[str]) -> None:
        moved = [i for i, name in enumerate(order) if self.dims[i] != name]
        if moved:
            self.add("reorder", *order[moved[0] : moved[-1] + 1])

    def _finish(self) -> list[Directive]:
        for mark in self.marks:
            self.add(*mark)
        return self.directives

    def _inside(self, inner: InnerLoops, extents: Extents, last: str | None = None) -> list[str]:
        """The loops within a tile, innermost first."""
        loop, x, block = self.loop, inner.vector, inner.block
        order = [loop.pop(var) for var in inner.channels]
        self.marks += [self._whole(*pair) for pair in zip(inner.channels, order, strict=True)]
        if block and x:
            order.append(lanes := self.names.after(x, "v"))
            self._split(loop[x], loop[x], lanes, block.width)
            self.block_level = self.level(loop[x])
            if inner.lanes == 1:
                self.marks.append(("unroll", lanes))
            elif block.width > inner.lanes:
                self.marks += [("vectorize", lanes, inner.lanes), ("unroll", lanes)]
            else:
                self.marks.append(("vectorize", lanes))
        elif x:
            self.marks.append(("vectorize", loop[x], inner.lanes))
        block = block or RegisterTile(1)
        for var, count in ((block.beside or "", block.layers), (block.across or "", block.rows)):
            if var in loop and count > 1:
                if count < extents[var] or var == last:
                    order.append(self.names.after(var, "u" if block.unrolled else "b"))
                    self._split(loop[var], loop[var], order[-1], count)
                else:
                    order.append(loop.pop(var))
                if block.unrolled:
                    self.marks.append(("unroll", order[-1]))
        if x:
            order.append(loop.pop(x))
        # What a block shares between its rows is still in the cache for the rows that follow.
        rest = sorted(loop, key=lambda var: (var == last, var != block.across))
        return [*self._with_rvars(inner, order), *(loop[var] for var in rest)]

    def _whole(self, var: str, loop: str) -> tuple[str, str]:
        return "vectorize" if var in self.stage.func.interleaved else "unroll", loop

    def _with_rvars(self, inner: InnerLoops, pure: list[str]) -> list[str]:
        """The loops over RVars go outside those, but for the terms that are summed across lanes."""
        self._mark_rvars(inner)
        rvars = self.stage.rvars
        if self.stage.summed is None:
            return [*pure, *rvars]
        rvar, lanes = self.stage.summed
        outer, terms = None, rvar
        if lanes < self.stage.extents[rvar]:
            outer, terms = self.names.halves(rvar)
            self._split(rvar, outer, terms, lanes)
        self.marks += [("atomic",), ("vectorize", terms)]
        return [terms, *pure, *filter(None, (outer if name == rvar else name for name in rvars))]

    def _mark_rvars(self, inner: InnerLoops) -> None:
        self.marks += [("unroll", rvar) for rvar in inner.rvars]
        if inner.unroll > 1:
            self.marks.append(("unroll", self.stage.rvars[len(inner.rvars)], inner.unroll))

    def member(self, inner: InnerLoops, extents: Extents) -> list[Directive]:
        self._reorder(self._inside(inner, extents))
        return self._finish()

    def in_registers(self, inner: InnerLoops, extents: Extents) -> list[Directive]:
        """Every Var is vectorized or unrolled, inside the RVars."""
        pure = sorted(self.stage.pure, key=lambda var: var == inner.outermost)
        self._reorder(self._with_rvars(inner, pure))
        for var in self.stage.pure:
            if var == inner.vector:
                self.marks.append(("vectorize", var, inner.lanes))
            if extents[var] > (inner.lanes if var == inner.vector else 1):
                self.marks.append(self._whole(var, var))
        return self._finish()

    def leader(
        self, inner: InnerLoops, shape: TileShape, cores: int, *, alone: bool
    ) -> list[Directive]:
        """`cores` is 1 to stay serial. A stage that is `alone` has no members to make room for."""
        stage, outers = self.stage, {}
        for var in stage.pure if cores > 1 or not alone else ():
            size, extent = shape.tile[var], stage.extents[var]
            if size == 1 < extent:
                outers[var] = self.loop.pop(var)
            elif size < extent:
                outers[var], self.loop[var] = self.names.halves(var)
                self._split(var, outers[var], self.loop[var], size)
        down = self.loop.get(shape.down or "")
        order = self._inside(inner, shape.tile, shape.down)
        self._reorder([*order, *outers.values()])
        counts = [math.ceil(stage.extents[var] / shape.tile[var]) for var in outers]
        loops = list(outers.values())
        while cores > 1 and len(loops) > 1 and counts[-1] % cores and counts[-1] < 8 * cores:
            fused = self.names.fresh("task")
            self.add("fuse", *loops[-2:], fused)
            loops[-2:], counts[-2:] = [fused], [counts[-2] * counts[-1]]
        if loops:
            self.tile_level = self.level(loops[0])
            if cores > 1:
                self.add("parallel", loops[-1])
        self.row_level = self.level(down) if down else self.tile_level
        return self._finish()
