"""What a Plan holds, and the analyses that it offers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from loopc.api.automatic import scheduling_problem
from loopc.api.runner import Call, Runner
from loopc.ir.errors import ScheduleError
from loopc.ir.hardware import Cache, checked_caches
from loopc.ir.layout import Region, Sizes
from loopc.ir.program import Program
from loopc.ir.snapshot import Snapshot
from loopc.ir.target import Target
from loopc.lowering.driver import lower_resolved
from loopc.lowering.ragged import with_typical_rows
from loopc.lowering.tree import Lowered
from loopc.runtime.quiet import Checkpoint, carry_on
from loopc.schedule.edits import Chosen
from loopc.schedule.resolve import resolve
from loopc.schedule.resolved import Resolved
from loopc.schedule.value import Schedule

if TYPE_CHECKING:  # analysis is imported on first use, to keep `import loopc` quick
    from loopc.analysis.affine.scopes import Scopes
    from loopc.analysis.fields import ScheduleFeatures
    from loopc.analysis.nest_rows import LoopNest
    from loopc.analysis.program_info import ProgramInfo
    from loopc.api.cache_misses import CacheMisses
    from loopc.auto.advice.ranking import Advice


@dataclass(frozen=True, eq=False, repr=False)
class Planned:
    """All of a Plan but `compile`, so that Kernel can import it without a circle."""

    _snapshot: Snapshot  # with `inputs` bound
    schedule: Schedule
    _resolved: Resolved
    _regions: tuple[Region, ...]  # one for each output
    _sizes: Sizes
    _made: Lowered  # what is compiled
    target: Target
    cores: int

    @property
    def any_size(self) -> bool:
        """Whether its code serves other sizes too. Its analyses are of its own sizes."""
        return self._made.program.sizes.varying is not None

    @cached_property
    def _fixed(self) -> Lowered:
        if not self.any_size:
            return self._made
        return lower_resolved(self._resolved, self._sizes, self.target)

    @cached_property
    def _lowered(self) -> Lowered:
        """What is analysed."""
        typical = with_typical_rows(self._resolved, self._sizes)
        if typical is self._resolved:
            return self._fixed
        return lower_resolved(typical, self._sizes, self.target)

    @property
    def _program(self) -> Program:
        return self._fixed.program

    @cached_property
    def _chosen(self) -> Chosen:
        return Chosen(self.schedule, self._sizes)

    @cached_property
    def _info(self) -> "ProgramInfo":
        from loopc.analysis.program_info import ProgramInfo

        return ProgramInfo(self._lowered)

    def _call(self, program: Program) -> Call:
        """A call of this plan's program, or of an instrumented copy. GPU loops are emulated."""
        runner = Runner(self._resolved, self.target, self.cores, emulate=True)
        runner.compile(program)
        arrays, values = self._snapshot.inputs, self._snapshot.parameters
        return runner.prepare(arrays, values, runner.new_outputs(self._regions, arrays, values))

    @cached_property
    def loop_nest(self) -> "LoopNest":
        """The loops with their extents and storage: text by `str`, a picture in a notebook."""
        from loopc.analysis.loop_nest import loop_nest

        return loop_nest(self._info, self.target.caches if self.target.gpu is None else ())

    @cached_property
    def features(self) -> "dict[str, ScheduleFeatures]":
        """The features of each stage, by its name, producers first."""
        from loopc.analysis.features import Featurizer
        from loopc.analysis.gpu.features import GpuFeaturizer

        featurizer = Featurizer if self.target.gpu is None else GpuFeaturizer
        return featurizer(self._info, self.target).features()

    @cached_property
    def advice(self) -> "tuple[Advice, ...]":
        """What holds the schedule back, best first. Each item's `fix` is a legal Schedule."""
        from loopc.auto.advice.ranking import advise

        sizes = self._regions if len(self._regions) > 1 else self._regions[0]
        problem = scheduling_problem(
            self._snapshot, sizes, reassociate=False, target=self.target, cores=self.cores
        )
        found = advise(problem, self._chosen.flat, self._info, self.features)
        return tuple(filter(None, map(self._in_every_branch, found)))

    def _in_every_branch(self, item: "Advice") -> "Advice | None":
        """None if the fix breaks a specialization that these sizes and Params do not take."""
        if self._resolved.source is None:
            return item
        try:
            fix = self._chosen.rejoined(item.fix)
            resolve(self._snapshot.algorithm, fix.directives)
        except ScheduleError:
            return None
        return replace(item, fix=fix)

    @cached_property
    def scopes(self) -> "Scopes":
        """The affine scopes, which class each value as a symbol, a dimension or neither."""
        from loopc.analysis.affine.scopes import find_scopes

        return find_scopes(self._program)

    def cache_misses(
        self, *, caches: Sequence[Any] | None = None, checkpoint: Checkpoint = carry_on
    ) -> "CacheMisses":
        """For each cache, the 64-byte lines that one run misses, by buffer name.

        `caches` lists `(bytes, ways)`, and is the target's by default. They are simulated, start
        empty and replace by LRU. A long run is sampled, and the result is then marked `sampled`.
        """
        from loopc.api.cache_misses import simulate  # loads LLVM

        levels = self.target.caches if caches is None else checked_caches(caches)
        if levels not in self._misses:
            found = simulate(self._program, self._snapshot.inputs, self.target, levels, checkpoint)
            self._misses[levels] = found
        return self._misses[levels]

    @cached_property
    def _misses(self) -> "dict[tuple[Cache, ...], CacheMisses]":
        return {}

    def to_mlir(self) -> str:
        """An MLIR module: `affine` wherever its rules allow, and `scf` and `memref` elsewhere."""
        from loopc.codegen.mlir.module import module_text

        return module_text(self._program, fma=self.target.machine.fma)

    def __repr__(self) -> str:
        outputs = zip(self._resolved.algorithm.outputs, self._regions, strict=True)
        shapes = ", ".join(f"{name}{[n for _, n in region]}" for name, region in outputs)
        served = "and any other size " * self.any_size
        return f"<Plan of {shapes} {served}for {self.target}, {self.cores} cores>"
