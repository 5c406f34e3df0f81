"""Random GPU schedules of random algorithms, run under emulation against the plain schedule.

`PYTHONPATH=tests python -m support.gpu_fuzz START STOP` tries a range of seeds.
"""

import random
import sys
from collections import Counter
from dataclasses import replace

import numpy as np

import loopc
from loopc.ir.directives import LoopKind, MemoryType
from loopc.ir.errors import RaceError
from loopc.ir.snapshot import snapshot
from loopc.schedule.plain import plain_schedule
from loopc.schedule.resolved import ROOT
from support.fuzz import Verdict, difference, isolated
from support.generator import hard_case, laid_out, random_case
from support.random_schedules import Scheduler

TARGET = "host-cuda"


class GpuScheduler(Scheduler):
    def kinds(self, stage):
        rng, at_root = self.rng, self.resolved.funcs[stage.func].compute == ROOT
        atomic = self.reorderable(stage) and self.chance(0.4) and self.add(stage, "atomic")

        def free():
            dims = [d for d in self.dims(stage) if d.kind is LoopKind.SERIAL]
            return [d.name for d in dims if atomic or not d.reduction]

        def some(names, most):
            return rng.sample(names, rng.randint(min(len(names), 1), min(len(names), most)))

        if self.chance(0.2) and (names := free()):
            self.add(stage, rng.choice(["vectorize", "unroll"]), names[0], rng.choice([2, 3, 4]))
        if at_root and self.chance(0.5) and (olds := sorted(some(free(), 2), key=free().index)):
            new = [next(self.names) for _ in range(2 * len(olds))]
            self.add(stage, "gpu_tile", *olds, *new, *(self.factor() for _ in olds), *self.tail())
        elif self.chance(0.85):
            names = free()
            cut = rng.randint(0, len(names)) if at_root or self.chance(0.1) else len(names)
            for name in some(names[:cut], 2):
                self.add(stage, "gpu_threads", name)
            for name in some(names[cut:], 3):
                self.add(stage, "gpu_blocks", name)

    def storage(self, name):
        super().storage(name)
        if self.resolved.funcs[name].compute != ROOT and self.chance(0.15):
            self.add(name, "store_in", self.rng.choice([MemoryType.GPUShared, MemoryType.Register]))


def gpu_case(seed, *, hard=False):
    case = hard_case(seed, odd=False) if hard else random_case(seed)
    algorithm = snapshot(case.define()["out"]).algorithm
    directives = GpuScheduler(random.Random(seed), algorithm, case.regions).write()
    return replace(case, directives=tuple(directives))


def _run(plan, case):
    algorithm, rng = plan._snapshot.algorithm, np.random.default_rng(case.seed)
    arrays = [
        laid_out(np.zeros([n for _, n in reversed(region)], type_.dtype), rng)
        for name, region in zip(algorithm.outputs, case.regions, strict=True)
        for type_ in algorithm.functions[name].types
    ]
    plan.compile(emulate=True)(out=arrays)
    return arrays


def judge(seed, chip=None, *, automatic=False):
    """With a `chip`, the kernels are also compiled for that target."""
    case = gpu_case(seed)
    out = case.build()
    if automatic:
        chosen = loopc.autoschedule(out, case.sizes, target=TARGET, reassociate=False)
        case = replace(case, directives=chosen.directives)
    plain = loopc.lower(out, case.sizes, plain_schedule(snapshot(out).algorithm), target=TARGET)
    try:
        plan = loopc.lower(out, case.sizes, case.schedule, target=TARGET)
        scheduled = _run(plan, case)
    except RaceError as error:
        return Verdict("raced", str(error))
    except loopc.HalideError as error:
        return Verdict("refused", str(error))
    if found := difference(scheduled, _run(plain, case)):
        return Verdict("differs from the plain schedule", found)
    if chip:
        launches = loopc.lower(out, case.sizes, case.schedule, target=chip).compile().resources
        for launch in launches:
            assert launch.registers >= (launch.pressure.peak if launch.pressure else 1)
    return Verdict("ok")


if __name__ == "__main__":
    seeds, tally = range(*map(int, sys.argv[1:3])), Counter()
    verdicts = isolated(lambda seed: judge(seed, *sys.argv[3:]), seeds)
    for seed, verdict in zip(seeds, verdicts, strict=True):
        tally[verdict.status] += 1
        if verdict.failed:
            print(seed, verdict.status, verdict.detail, flush=True)
    print(dict(tally))
