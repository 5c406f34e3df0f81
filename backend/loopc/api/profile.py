"""Where a kernel's time goes, stage by stage, and how near each is to the machine's limits."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from loopc.api.planned import Planned
from loopc.api.roofline import Roofline, roofline
from loopc.api.runner import Call
from loopc.ir.algorithm import StageId
from loopc.ir.errors import HalideError
from loopc.ir.expr import walk
from loopc.ir.ops import Op
from loopc.ir.program import Program, Role, Store, expressions, operations, statements
from loopc.ir.text import size_text
from loopc.runtime import memory, timing
from loopc.runtime.executable import Executable
from loopc.runtime.memoization import executable_type
from loopc.runtime.quiet import Checkpoint
from loopc.runtime.sampling import sample, with_marks


@dataclass(frozen=True)
class StageProfile:
    """One stage, with the Funcs that are inlined into it."""

    share: float  # of the run's time, from 0 to 1
    seconds: float
    threads: float  # at work, on average, while it ran
    peak_bytes: int  # of its Func's own storage, over all threads
    operations: float  # in one run, scaled to 32-bit lanes
    traffic: int  # bytes of inputs, outputs and root buffers that it must touch
    attainable: float  # operations a second that the roofline allows it

    @property
    def intensity(self) -> float:
        """Operations to the byte: infinite if all its data is made inside the loops around it."""
        return self.operations / self.traffic if self.traffic else math.inf

    @property
    def rate(self) -> float:
        """Operations a second, or 0 if no sample fell in it."""
        return self.operations / self.seconds if self.seconds else 0.0


@dataclass(frozen=True)
class Profile(Mapping[str, StageProfile]):
    """Maps stage names to their StageProfile."""

    stages: dict[str, StageProfile]
    timing: timing.Timing  # of the kernel without the profiler's marks
    roofline: Roofline
    samples: int

    def __getitem__(self, stage: str) -> StageProfile:
        return self.stages[stage]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stages)

    def __len__(self) -> int:
        return len(self.stages)

    def __str__(self) -> str:
        width = max(map(len, ["stage", *self.stages]))
        lines = [f"{'stage':{width}}  share       time  threads      memory    Gop/s  op/byte"]
        lines += [
            f"{name:{width}} {s.share:6.1%} {timing.duration_text(s.seconds):>10} {s.threads:8.1f} "
            f"{size_text(s.peak_bytes):>11} {s.rate / 1e9:8.1f} {s.intensity:8.2f}"
            for name, s in self.stages.items()
        ]
        lines.append(
            f"{self.timing} in all; the machine's ceilings are {self.roofline.peak / 1e9:.0f} "
            f"Gop/s and {self.roofline.bandwidth / 1e9:.0f} GB/s"
        )
        return "\n".join(lines)

    __repr__ = __str__


def _work(store: Store, points: float) -> tuple[float, int]:
    """The operations and the least memory traffic of `points` executions."""
    computed = (e for e in operations(store) if e.op is not Op.BITCAST)
    each = sum((1 + (e.op is Op.FMA)) * e.args[-1].type.bytes / 4 for e in computed)
    loads = (e.value for e in walk(expressions(store)) if e.op is Op.LOAD)
    touches = Counter([*store.storages, *loads])
    traffic = sum(
        min(math.prod(storage.extents), count * points) * storage.type.bytes
        for storage, count in touches.items()
        if storage.role is not Role.LOCAL
    )
    return each * points, int(traffic)


def _peak_bytes(program: Program, cores: int) -> Counter[str]:
    """For each Func, the sum over its tuple's elements of the largest storage of each."""
    sizes = {s: s.bytes for s in program.storages if s.role is not Role.INPUT}
    sizes |= memory.local_bytes(program.steps, cores)
    largest = {(s.name, s.element): sizes[s] for s in sorted(sizes, key=sizes.__getitem__)}
    totals: Counter[str] = Counter()
    for (name, _), size in largest.items():
        totals[name] += size
    return totals


def profile(plan: Planned, call: Call, seconds: float, checkpoint: Checkpoint) -> Profile:
    if plan.target.gpu is not None:
        raise HalideError("The profiler samples CPU threads. On a GPU, see Kernel.resources.")
    program, seconds = call.executable.program, timing.checked_seconds(seconds)
    whole = timing.benchmark(call.run, seconds / 3, checkpoint)
    marked, groups = with_marks(program)
    executable = executable_type(marked)(marked, plan.target, plan.cores, checkpoint)
    if program.sizes.varying is not None:  # it is sampled, and its work is counted at its sizes
        executable, program = executable.at(cast(Executable, call.executable).values), plan._program
    samples = sample(executable, call.arguments, seconds, checkpoint)
    stores: dict[StageId, Store] = {}
    for statement in statements(program.steps):
        if isinstance(statement, Store):
            stores.setdefault(statement.stage, statement)
    peaks = _peak_bytes(program, plan.cores)
    stages = {}
    for function in program.algorithm.functions.values():
        for stage in (stage for stage in function.stages if stage in stores):
            # Stages that share their loops have one mark, and share its time equally.
            marks = {mark: len(group) for mark, group in enumerate(groups, 1) if stage in group}
            weight = sum(samples.weight.get(mark, 0) / n for mark, n in marks.items())
            seen = sum(samples.thread_looks[mark] / n for mark, n in marks.items())
            share, threads = weight / max(samples.looks, 1), seen / weight if weight else 0.0
            work = _work(stores[stage], plan.features[str(stage)].points_computed_total)
            stages[str(stage)] = StageProfile(
                share, share * whole.median, threads, peaks[stage.func], *work, attainable=0.0
            )
    measured = partial(roofline, plan.target, plan.cores, sum(s.bytes for s in program.storages))
    ceilings = measured()
    if any(stage.rate > ceilings.attainable(stage.intensity) for stage in stages.values()):
        ceilings = measured(remeasure=True)
    stages = {n: replace(s, attainable=ceilings.attainable(s.intensity)) for n, s in stages.items()}
    return Profile(stages, whole, ceilings, samples.looks)
