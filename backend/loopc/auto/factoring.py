"""Factor reductions: a histogram into strips, a row's sum into lanes, a product into blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from loopc.auto import patterns
from loopc.auto.dag import SMALL, DagStage
from loopc.auto.decisions import Decisions
from loopc.auto.work import work
from loopc.auto.writing import DirectiveWriter
from loopc.cost.machine import Machine
from loopc.ir.algorithm import StageId
from loopc.ir.arithmetic import floor_power
from loopc.ir.directives import Directive
from loopc.lowering.contraction import with_product_fused
from loopc.schedule.associativity import Monoid, monoid_of
from loopc.schedule.names import Names

#: The partial results of a product's blocks may take this many bytes.
_MOST_PARTIAL_BYTES = 64 << 20


def rfactored(
    stage: DagStage, funcs: Names, along: str | None, lanes: int, strips: Callable[[int], int]
) -> list[Directive]:
    """Give a reduction a partial result for each lane along one RVar, and each strip of the last.

    `strips` gives their number from the extent that the last RVar then has.
    """
    writer, pairs = DirectiveWriter(stage.id, [*stage.extents, *stage.func.order]), []
    last = next((rvar for rvar in stage.rvars[::-1] if stage.extents[rvar] > 1), stage.rvars[-1])
    extent = stage.extents[last]
    if along and lanes > 1:
        outer, inner = writer.halve(along, lanes)
        pairs.append((inner, writer.names.fresh("lane")))
        last, extent = (outer, math.ceil(extent / lanes)) if along == last else (last, extent)
    if (count := strips(extent)) > 1:
        pairs.append(
            (writer.halve(last, math.ceil(extent / count))[0], writer.names.fresh("strip"))
        )
    if not pairs:
        return []
    made = funcs.fresh(f"{stage.id.func}_intm")
    directives = [*writer.directives, Directive(stage.id, "rfactor", (tuple(pairs),), made)]
    if lanes > 1 and stage.func.order:
        order = pairs[0][1], *stage.func.function.args
        directives.append(Directive(StageId(made), "reorder_storage", order))
    return directives


@dataclass(frozen=True)
class Factorer:
    """Each `into_` method gives the directives that do it, or none where it would not pay."""

    names: Names
    machine: Machine
    decisions: Decisions
    reassociate: bool

    def into_blocks(self, stage: DagStage) -> list[Directive]:
        blocks = self._blocks(stage) if self.monoid(stage) and patterns.contraction(stage) else 1
        return rfactored(stage, self.names, None, 1, partial(min, blocks))

    def into_one_part(self, stage: DagStage) -> list[Directive]:
        """An output cannot be wrapped, but this comes to the same.

        It also lets a sum round anew, so that a product from another Func can be fused into it.
        """
        func, value = stage.id.func, stage.body.values[0]
        unfused = with_product_fused(value, func) is not value and stage.body.inlined
        wanted = stage.func.is_output or (unfused and patterns.contraction(stage))
        if not (
            wanted
            and self.monoid(stage)
            and self.decisions.whether(func, "wrap", stage.terms >= 32)
        ):
            return []
        writer, rvar = DirectiveWriter(stage.id, stage.extents), stage.rvars[-1]
        pair = writer.halve(rvar, stage.extents[rvar])[0], writer.names.fresh("part")
        made = self.names.fresh(f"{func}_intm")
        return [*writer.directives, Directive(stage.id, "rfactor", ((pair,),), made)]

    def _blocks(self, stage: DagStage) -> int:
        """Into how many to cut a product's terms, so that a panel stays in the second cache."""
        machine, last = self.machine, stage.extents[stage.rvars[-1]]
        panel = stage.terms * machine.vector_bytes * machine.registers // 8
        most = min(last, _MOST_PARTIAL_BYTES // (stage.func.points * stage.func.point_bytes))
        wanted = min(math.ceil(4 * panel / machine.l2), most)
        if wanted < 2:
            return 1
        even = (n for n in range(wanted, min(2 * wanted, most) + 1) if last % n == 0)
        count = next(even, wanted)
        return self.decisions.pick(
            stage.id, "blocks", count if panel > machine.l2 else 1, (1, count)
        )

    def monoid(self, stage: DagStage) -> Monoid | None:
        monoid = monoid_of(stage.id.func, stage.definition)
        return monoid if monoid and (monoid.exact or self.reassociate) else None

    def into_lanes_and_strips(self, stage: DagStage) -> list[Directive]:
        """Turn RVars into Vars, where the stage has none to vectorize or to share among cores."""
        if (monoid := self.monoid(stage)) is None or stage.summed or patterns.contraction(stage):
            return []
        rvars = [rvar for rvar in stage.rvars if stage.extents[rvar] > 1] or stage.rvars
        along = next(
            (r for r in rvars if stage.extents[r] > SMALL and patterns.is_dense(stage, r)), None
        )
        lanes = self._lanes(stage, along) if along and monoid.commutative else 1
        return rfactored(stage, self.names, along, lanes, partial(self._strips, stage))

    def _lanes(self, stage: DagStage, along: str) -> int:
        x, natural = stage.func.vector, work(stage, self.machine).lanes
        if not stage.accumulates or (x is not None and patterns.is_dense(stage, x)):
            return 1
        most = floor_power(stage.extents[along] / 4)
        if most <= SMALL:
            return 1
        # Four registers of partial results hide the latency of each step.
        best = max(natural, 4 * self.machine.vector_bytes // stage.func.point_bytes)
        options = [min(floor_power(best * scale), most) for scale in (1, 0.25, 0.5, 2)]
        return self.decisions.pick(stage.id, "partial lanes", options[0], [*options, 1])

    def has_tasks(self, stage: DagStage) -> bool:
        """Whether its Vars alone can keep the cores busy."""
        cores, x = self.machine.cores, stage.func.vector
        in_vectors = x if patterns.is_dense(stage, x) else None
        counts = (stage.extents[var] // (256 if var == in_vectors else 1) for var in stage.pure)
        return cores == 1 or math.prod(max(n, 1) for n in counts) >= 2 * cores

    def _strips(self, stage: DagStage, extent: int) -> int:
        cores = self.machine.cores
        # Each strip has a copy of the result to clear and to merge.
        most = min(extent, stage.points // (8 * stage.func.points))
        if self.has_tasks(stage) or most < 2:
            return 1
        options = [min(cores * scale, most) for scale in (4, 1, 2, 8, 16)]
        return self.decisions.pick(stage.id, "partial strips", options[0], [*options, 1])
