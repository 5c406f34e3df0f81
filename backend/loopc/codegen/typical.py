"""The typical iteration of a nest of statements: the middle one of each loop."""

from typing import Any, NamedTuple

from loopc.ir.algorithm import USUAL_ROW
from loopc.ir.expr import MEMORY, Expr, evaluate
from loopc.ir.extremes import greatest
from loopc.ir.ops import Op
from loopc.ir.program import For, If


class Typical(NamedTuple):
    """A place in the nest, and about how often it is reached."""

    counters: tuple[tuple[int, int], ...] = ()  # each loop's depth and middle value
    times: float = 1.0

    def value(self, e: Expr) -> Any:
        """None if it depends on data or on a Param."""
        counters = dict(self.counters)

        def leaf(part: Expr) -> Any:
            if part.op is Op.SYMBOL:
                return part.value.guess
            return counters.get(part.value.depth) if part.op is Op.LOOP else None

        return evaluate(e, leaf, exact=False)

    def trips(self, loop: For) -> int:
        extent = self.value(loop.extent)
        if extent is None and loop.reduction and loop.extent.uses & MEMORY:  # a ragged row
            extent = min(greatest(loop.extent), USUAL_ROW)
        return max(greatest(loop.extent) if extent is None else int(extent), 0)

    def inside(self, loop: For, iteration: int | None = None) -> "Typical":
        """At an iteration counted from 0, or else at the middle one."""
        trips, start = self.trips(loop), self.value(loop.min)
        counter = loop.min.lo if start is None else start
        counter += trips // 2 if iteration is None else iteration
        return Typical((*self.counters, (loop.depth, counter)), self.times * trips)

    def sides(self, branch: If) -> tuple["Typical", "Typical"]:
        """In its body and in its `otherwise`. A test that cannot be told counts as passed."""
        skipped, holds = self._replace(times=0.0), self.value(branch.condition)
        return (self, skipped) if holds is None or holds else (skipped, self)
