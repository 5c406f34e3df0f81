"""One pass from an algorithm to a schedule for a GPU."""

from loopc.auto.dag import DagStage, Vectors
from loopc.auto.decisions import Decisions, Overrides
from loopc.auto.design import Design, Designer
from loopc.auto.factoring import rfactored
from loopc.auto.gpu.kernels import Kernels
from loopc.auto.inlining import choose_inlined
from loopc.cost.machine import Machine
from loopc.ir.arithmetic import floor_power
from loopc.ir.directives import Directive
from loopc.schedule.associativity import monoid_of
from loopc.schedule.names import Names, func_names
from loopc.schedule.value import Schedule

#: What is worth inlining depends on the ratio of arithmetic to loads, which is much as on a CPU.
_LIKE_A_CPU = Machine(cores=1, vector_bytes=32, registers=16, l1=32 << 10, l2=512 << 10)
#: A sum with fewer points than this, and more terms, is factored to give the GPU threads.
_FEW_POINTS, _MANY_TERMS = 4096, 512
_PARTIAL_SUMS = 1 << 17


class GpuDesigner(Designer):
    def design(self, overrides: Overrides | None = None, *, fuse: bool = True) -> Design:
        problem, decisions = self.problem, Decisions(overrides)
        assert self.machine.chip is not None
        algorithm, frozen = self._rewritten(()).resolved.algorithm, problem.pins.frozen
        names = func_names(algorithm)
        rewrites: tuple[Directive, ...] = ()
        for _ in range(2 if fuse else 0):  # the merge of many partial sums is a long sum too
            for func in self._dag(rewrites, frozenset(), Vectors()).values():
                if func.name not in frozen:
                    rewrites += tuple(
                        d for s in func.stages for d in self._factor(s, names, decisions)
                    )
        every = self._dag(rewrites, frozenset(), Vectors())
        inlined = choose_inlined(every, frozen, _LIKE_A_CPU, decisions)
        kernels = Kernels(
            self._rewritten(rewrites).resolved.algorithm,
            every,
            self._dag(rewrites, frozenset(inlined), Vectors()),
            frozen,
            names,
            self.machine.chip,
            decisions,
            reassociate=problem.reassociate,
            fuse=fuse,
        )
        directives = [*problem.pins.directives, *rewrites, *kernels.directives]
        return Design(Schedule(directives, algorithm=problem.algorithm), decisions.answers)

    def _factor(self, stage: DagStage, names: Names, decisions: Decisions) -> list[Directive]:
        """Neighbouring threads take neighbouring terms, if the sum allows any order."""
        points = stage.func.points
        if not stage.accumulates or points >= _FEW_POINTS or stage.terms <= _MANY_TERMS:
            return []
        monoid = monoid_of(stage.id.func, stage.definition)
        if not monoid or not (monoid.exact or self.problem.reassociate):
            return []
        if not decisions.whether(stage.id, f"factor {stage.terms} terms", True):
            return []
        wanted = min(floor_power(_PARTIAL_SUMS / points), floor_power(stage.terms / 16))
        first, *others = (rvar for rvar in stage.rvars if stage.extents[rvar] > 1)
        lanes = (
            min(wanted, stage.extents[first], 256 if others else wanted)
            if monoid.commutative
            else 1
        )
        return rfactored(stage, names, first, lanes, lambda extent: wanted // lanes)
