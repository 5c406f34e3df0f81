"""Turn the expressions inside vector loops into vectors."""

from collections.abc import Callable, Sequence

from loopc.codegen.vectors import fixed_point, gathers, loads
from loopc.codegen.vectors.lanes import Lanes, each_lane
from loopc.ir import build, vectors
from loopc.ir.expr import MEMORY, TRUE, Expr, walk
from loopc.ir.ops import Op
from loopc.ir.target import Cpu
from loopc.ir.types import INDEX


class Values:
    """For one set of lanes, with those of `mask` active. What is the same in all stays scalar."""

    def __init__(
        self,
        lanes: Lanes,
        mask: Expr,
        reach: loads.Reach,
        word: Callable[[Expr], gathers.Word | None],
        machine: Cpu,
    ) -> None:
        self.word = word
        self.lanes, self.mask, self.reach, self.machine = lanes, mask, reach, machine
        self._affected = lanes.bits | MEMORY * (mask is not TRUE)
        self._new: dict[Expr, Expr] = {}

    def of(self, roots: Sequence[Expr]) -> list[Expr]:
        new, affected = self._new, self._affected
        for e in walk(roots, lambda e: e.uses & affected and e not in new):
            new[e] = self._vector(e, tuple([new.get(a, a) for a in e.args]))
        return [new.get(root, root) for root in roots]

    def _vector(self, e: Expr, args: tuple[Expr, ...]) -> Expr:
        if e.op is Op.LOAD:
            made = loads.load(e.value, args[0], self.mask, self.reach, self.machine)
            word = self.word(e) if made.op is Op.LOAD and made.lanes else None
            return gathers.from_word(made, word) if word else made
        if e.type is INDEX and e.op is not Op.LINEAR and (known := each_lane(e, self.lanes)):
            return vectors.constants(known)
        made = build.rebuild(e, args)
        return fixed_point.selected(made, e, self.machine) if made.lanes else made
