"""From the DAG of the stored Funcs to their levels and loops."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from loopc.auto import patterns
from loopc.auto.dag import DagFunc, DagStage, FunctionDag
from loopc.auto.decisions import Decisions
from loopc.auto.grouping import Granularity, Group, Production
from loopc.auto.inner import (
    Extents,
    InnerLoops,
    RegisterTile,
    inner_loops,
    vector_of,
    with_rvars,
)
from loopc.auto.register_tiles import register_lanes, register_tile
from loopc.auto.rewrites import MadeFuncs
from loopc.auto.tiling import Tiler, TileShape, pinned_shape
from loopc.auto.writing import LoopWriter
from loopc.cost.machine import Machine
from loopc.cost.prices import FORK
from loopc.ir.algorithm import StageId
from loopc.ir.directives import Directive
from loopc.lowering.tree import Nest
from loopc.schedule.draft import level_directive
from loopc.schedule.resolved import ROOT, Level, Resolved

#: A Func that is computed in registers, and its host's Var for each of its dimensions.
_Held = tuple[DagFunc, dict[str, str]]


def _reordered(resolved: Resolved, funcs: FunctionDag, made: MadeFuncs) -> set[str]:
    """The Funcs that must be told the order of their storage."""
    declared = {name: [dim.var for dim in resolved.funcs[name].storage] for name in funcs}
    found = {name for name, func in funcs.items() if func.order != declared[name]}
    for directive in made.directives:  # partial results would take their sum's new order
        if directive.name == "rfactor" and directive.stage.func in found:
            found.add(directive.result or "")
    return found


class Placer:
    """`pinned` has the nests of the pinned stages at root, which other Funcs may go inside."""

    def __init__(
        self,
        resolved: Resolved,
        funcs: FunctionDag,
        machine: Machine,
        decisions: Decisions,
        *,
        frozen: Collection[str],
        pinned: Mapping[StageId, Nest],
        made: MadeFuncs,
        fuse: bool,
    ) -> None:
        self.resolved, self.machine, self.decisions = resolved, machine, decisions
        self.packed, self.merges = made.packed, made.merges
        self.directives: list[Directive] = []
        self.held: dict[DagStage, list[_Held]] = {}
        self.blocks: dict[DagStage, RegisterTile] = {}
        self.tilers: dict[Group, Tiler | None] = {}
        self.group_of: dict[DagStage, Group] = {}
        self.in_registers: set[str] = set()
        self.reordered = _reordered(resolved, funcs, made)
        for name, func in funcs.items() if fuse else ():
            if name not in frozen:
                self._hold(func, frozen, transposed=name in made.transposed)
        for name, func in funcs.items():
            if name in frozen:
                for stage in func.stages:
                    if stage.id in pinned and (shape := pinned_shape(stage, pinned[stage.id])):
                        self._lead(stage, [shape], None)
            elif not (fuse and self._join(func)):
                self._at_root(func)
        for group, tiler in self.tilers.items():
            self._write(group, tiler)

    def _hold(self, func: DagFunc, frozen: Collection[str], *, transposed: bool) -> None:
        """Keep a sum, or a block that is being transposed, in the registers of its consumer."""
        use = patterns.pointwise_use(func)
        if use is None or not (
            transposed or func.name in self.merges or patterns.accumulation(func)
        ):
            return
        host, names = use
        for outer, held in self.held.items():
            for merge, its_names in held:
                if merge is host.func and merge.name in self.merges:  # the part goes where it does
                    host, names = outer, {dim: its_names.get(v, "") for dim, v in names.items()}
        x = vector_of(host, self.machine)
        if x is None or host.id.func in frozen or host.id.func in self.in_registers:
            return
        along = names.get(func.vector or "")
        if (along not in (x, None) and x in names.values()) if transposed else along == x:
            self.held.setdefault(host, []).append((func, names))
            self.in_registers.add(func.name)

    def _contracts(self, stage: DagStage) -> bool:
        sums = (s for func, _ in self.held.get(stage, ()) for s in func.stages)
        return any(map(patterns.contraction, sums))

    def _join(self, func: DagFunc) -> bool:
        groups = {self.group_of.get(use) for use in func.uses}
        group = groups.pop() if len(groups) == 1 else None
        # A register tile needs rows of its own to share its loads between.
        if group is None or func.is_output or any(map(self._contracts, func.stages)):
            return False
        packed = func.name in self.packed and self._contracts(group.leader)
        forced = packed or func.name in self.in_registers
        if not group.consider(func, self.decisions, forced=forced):
            return False
        self.group_of |= dict.fromkeys(func.stages, group)
        return True

    def _at_root(self, func: DagFunc) -> None:
        if not func.is_output:
            self._place(func, ROOT)
        for stage in func.stages:
            block = self._inner(stage, stage.extents).block
            tiler = Tiler(stage, block, self.machine, panels=self._contracts(stage))
            self._lead(stage, tiler.shapes(self.decisions), tiler)

    def _lead(self, stage: DagStage, shapes: list[TileShape], tiler: Tiler | None) -> None:
        self.group_of[stage] = group = Group(stage, shapes, self.machine)
        self.tilers[group] = tiler

    def _inner(self, stage: DagStage, extents: Extents) -> InnerLoops:
        if stage not in self.held:
            return inner_loops(stage, extents, self.machine, self.decisions)
        plain = inner_loops(stage, extents, self.machine, Decisions())
        if stage not in self.blocks:
            held = [pair for pair in self.held[stage] if pair[0].name not in self.merges]
            self.blocks[stage] = register_tile(
                stage, held or self.held[stage], extents, self.machine, self.decisions
            )
        width = self.blocks[stage].width
        lanes = math.gcd(width, register_lanes(stage.func, width, self.machine))
        return replace(plain, vector=stage.func.vector, lanes=lanes, block=self.blocks[stage])

    def _place(self, func: DagFunc, compute: Level, store: Level | None = None) -> None:
        self.directives.append(level_directive(func.name, "compute_at", compute))
        if store is not None and store != compute:
            self.directives.append(level_directive(func.name, "store_at", store))
        if func.name in self.reordered:
            self.directives.append(Directive(StageId(func.name), "reorder_storage", (*func.order,)))

    def _writer(self, stage: DagStage) -> LoopWriter:
        return LoopWriter(stage, self.resolved.funcs[stage.id.func].stages[stage.id.number])

    def _write(self, group: Group, tiler: Tiler | None) -> None:
        cost, leader = group.best, group.leader
        shape = cost.shape
        if tiler is None:
            tile, row = shape.levels or (ROOT, ROOT)
        else:
            tiler.record(shape, self.decisions)
            cores = self.machine.cores if shape.tiles > 1 else 1
            worth = cost.cycles * shape.tiles * (1 - 1 / cores) > FORK
            if cores > 1 and not self.decisions.whether(leader.id, "parallel", worth):
                cores = 1
            writer, inner = self._writer(leader), self._inner(leader, shape.tile)
            self.directives += writer.leader(inner, shape, cores, alone=not group.members)
            self._write_held(leader, inner, writer.block_level)
            tile, row = writer.tile_level, writer.row_level
        last: tuple[DagFunc, Production, InnerLoops] | None = None
        for name, func in group.members.items():
            if name not in self.in_registers:
                granularity, extents, _ = cost.productions[name]
                store = tile if granularity is Granularity.SLIDE else None
                self._place(func, tile if granularity is Granularity.TILE else row, store)
                for stage in func.stages:
                    writer, inner = self._writer(stage), self._inner(stage, extents)
                    self.directives += writer.member(inner, extents)
                    self._write_held(stage, inner, writer.block_level)
                if last and last[1:] == (cost.productions[name], inner) and not inner.block:
                    self._share_loops(func, last[0], inner)
                last = func, cost.productions[name], inner

    def _share_loops(self, func: DagFunc, other: DagFunc, inner: InnerLoops) -> None:
        """Neighbours that read the same data may have loads and arithmetic in common."""
        stages = [*func.stages, *other.stages]
        sources = [{access.source for access in stage.operands} for stage in stages]
        alike = len(stages) == 2 and func.function.args == other.function.args
        if not alike or not inner.vector or func.name in sources[1]:
            return
        if sources[0] & sources[1] and self.decisions.whether(func.name, "compute with", False):
            where = other.name, inner.vector
            self.directives.append(Directive(StageId(func.name), "compute_with", where))

    def _write_held(self, host: DagStage, inner: InnerLoops, level: Level) -> None:
        for func, names in self.held.get(host, ()):
            block = self.blocks[host]
            box = {var: host.extents[var] for var in inner.channels}
            box |= {block.across or "": block.rows, block.beside or "": block.layers}
            box[inner.vector or ""] = block.width
            extents = {dim: box.get(names.get(dim, ""), 1) for dim in func.order}
            width = extents[func.vector or ""]
            lanes = math.gcd(width, register_lanes(func, width, self.machine))
            if any(stage.vector != func.vector for stage in func.stages):
                lanes = 1
            rows = next(
                (d for d, var in names.items() if block.beside and var == block.across), None
            )
            self._place(func, level)
            for stage in func.stages:
                size = stage.body.nodes * math.prod(extents.values()) / lanes
                own = InnerLoops(func.vector if lanes > 1 else None, lanes, outermost=rows)
                own = with_rvars(own, stage, size, self.decisions)
                self.directives += self._writer(stage).in_registers(own, extents)
