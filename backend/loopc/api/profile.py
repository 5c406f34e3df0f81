"""Where a kernel's time goes, stage by stage, and how near each is to the machine's limits."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

from loopc.api.cache_misses import simulate
from loopc.api.planned import Planned
from loopc.api.roofline import Roofline, capacities, roofline
from loopc.api.runner import Call
from loopc.cost.bottleneck import Limits, Measured, Verdict, verdict
from loopc.cost.cpu import CpuModel
from loopc.cost.machine import machine_of
from loopc.ir.algorithm import StageId
from loopc.ir.errors import HalideError
from loopc.ir.hardware import LINE_BYTES
from loopc.ir.host import host
from loopc.ir.ops import Op
from loopc.ir.program import Program, Role, Store, operations, statements
from loopc.ir.text import size_text
from loopc.runtime import memory, timing
from loopc.runtime.executable import Executable
from loopc.runtime.memoization import executable_type
from loopc.runtime.quiet import Checkpoint
from loopc.runtime.sampling import sample, with_marks

#: With fewer samples, a stage's time is uncertain by over a third.
FEWEST_SAMPLES = 30


@dataclass(frozen=True)
class StageProfile:
    """One stage, with the Funcs that are inlined into it."""

    share: float  # of the run's time, from 0 to 1
    seconds: float
    threads: float  # at work, on average, while it ran
    peak_bytes: int  # of its Func's own storage, over all threads
    operations: float  # in one run, scaled to 32-bit lanes
    traffic: int  # bytes of the lines that it fetches into the nearest cache, which starts empty
    attainable: float  # operations a second that the lowest of its roofs allows it
    served: dict[str, int]  # the bytes that it takes from each level, when runs follow each other
    verdict: Verdict

    @property
    def intensity(self) -> float:
        """Operations to the byte of `traffic`, or infinity if it has none."""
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

    def is_sampled(self, stage: str) -> bool:
        """Whether enough samples fell in a stage to give its rate."""
        return self[stage].share * self.samples >= FEWEST_SAMPLES

    def __getitem__(self, stage: str) -> StageProfile:
        return self.stages[stage]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stages)

    def __len__(self) -> int:
        return len(self.stages)

    def __str__(self) -> str:
        width = max(map(len, ["stage", *self.stages]))
        head = "share       time  threads      memory    Gop/s  op/byte  bound by"
        lines = [f"{'stage':{width}}  {head}"]
        lines += [
            f"{name:{width}} {s.share:6.1%} {timing.duration_text(s.seconds):>10} {s.threads:8.1f} "
            f"{size_text(s.peak_bytes):>11} {s.rate / 1e9:8.1f} {s.intensity:8.2f}  "
            f"{s.verdict.label}"
            for name, s in self.stages.items()
        ]
        roofs = (f"{rate / 1e9:.0f} from {n}" for n, rate in self.roofline.bandwidths.items())
        lines.append(
            f"{self.timing} in all; the machine's ceilings are {self.roofline.peak / 1e9:.0f} "
            f"Gop/s and, in GB/s, {', '.join(roofs)}"
        )
        return "\n".join(lines)

    __repr__ = __str__


def _operations(store: Store) -> float:
    """For one point. A plain copy counts as one, so that it has a place under the roofs."""
    computed = (e for e in operations(store) if e.op is not Op.BITCAST)
    count = sum((1 + (e.op is Op.FMA)) * e.args[-1].type.bytes / 4 for e in computed)
    return count or sum(storage.type.bytes for storage in store.storages) / 4


def _peak_bytes(program: Program, cores: int) -> Counter[str]:
    """For each Func, the sum over its tuple's elements of the largest storage of each."""
    sizes = {s: s.bytes for s in program.storages if s.role is not Role.INPUT}
    sizes |= memory.local_bytes(program.steps, cores)
    largest = {(s.name, s.element): sizes[s] for s in sorted(sizes, key=sizes.__getitem__)}
    totals: Counter[str] = Counter()
    for (name, _), size in largest.items():
        totals[name] += size
    return totals


class StageShare(NamedTuple):
    share: float
    threads: float
    samples: float


def stage_shares(
    plan: Planned, call: Call, seconds: float, checkpoint: Checkpoint
) -> dict[StageId, StageShare]:
    """What sampling alone tells, for each stage that has loops."""
    if plan.target.gpu is not None:
        raise HalideError("The profiler samples CPU threads. On a GPU, see Kernel.resources.")
    marked, groups = with_marks(call.executable.program)
    executable = executable_type(marked)(marked, plan.target, plan.cores, checkpoint)
    if marked.sizes.varying is not None:
        executable = executable.at(cast(Executable, call.executable).values)
    samples = sample(executable, call.arguments, timing.checked_seconds(seconds), checkpoint)
    stored, shares = _stores(marked), {}
    for function in marked.algorithm.functions.values():
        for stage in (stage for stage in function.stages if stage in stored):
            # Stages that share their loops have one mark, and share its time equally.
            marks = {mark: len(group) for mark, group in enumerate(groups, 1) if stage in group}
            weight = sum(samples.weight.get(mark, 0) / n for mark, n in marks.items())
            seen = sum(samples.thread_looks[mark] / n for mark, n in marks.items())
            share, threads = weight / max(samples.looks, 1), seen / weight if weight else 0.0
            shares[stage] = StageShare(share, threads, weight)
    return shares


def _stores(program: Program) -> dict[StageId, Store]:
    every = [s for s in statements(program.steps) if isinstance(s, Store)]
    return {store.stage: store for store in reversed(every)}


def profile(plan: Planned, call: Call, seconds: float, checkpoint: Checkpoint) -> Profile:
    shares = stage_shares(plan, call, seconds, checkpoint)
    whole = timing.benchmark(call.run, seconds / 3, checkpoint)
    # Code for any size is what is sampled, and its work is counted at the plan's sizes.
    program = plan._program if plan.any_size else call.executable.program
    given = plan._snapshot.inputs if plan.any_size else call.inputs
    misses = simulate(program, given, plan.target, host().caches, checkpoint)
    stores, peaks = _stores(program), _peak_bytes(program, plan.cores)
    model = CpuModel(plan._info, machine_of(plan.target, plan.cores))

    def stage_profile(stage: StageId, own: StageShare, ceilings: Roofline) -> StageProfile:
        name, taken = str(stage), own.share * whole.median
        count = plan.features[name].points_computed_total
        work = count and _operations(stores[stage]) * count
        served = misses.served(name, capacities(plan.cores))
        lines = sum(traffic.misses[0] for traffic in misses.stages.get(name, {}).values())
        roofs = (work / size * ceilings.bandwidths[level] for level, size in served.items() if size)
        measured = Measured(taken, own.threads) if own.samples >= FEWEST_SAMPLES else None
        limits = Limits(ceilings.peak, ceilings.bandwidths)
        return StageProfile(
            *(own.share, taken, own.threads, peaks[stage.func], work, lines * LINE_BYTES),
            attainable=min([ceilings.peak, *roofs]),
            served=served,
            verdict=verdict(model, stage, served, limits, measured),
        )

    for remeasure in (False, True):
        ceilings = roofline(
            plan.target, plan.cores, misses.footprint, checkpoint, remeasure=remeasure
        )
        stages = {str(stage): stage_profile(stage, own, ceilings) for stage, own in shares.items()}
        if all(stage.rate <= stage.attainable for stage in stages.values()):
            break
    return Profile(stages, whole, ceilings, round(sum(own.samples for own in shares.values())))
