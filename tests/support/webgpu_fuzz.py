"""The GPU fuzzer's cases on a WebGPU adapter, against the plain schedule on the CPU.

`PYTHONPATH=tests python -m support.webgpu_fuzz START STOP [hard] [auto]` tries a range of seeds,
with the main fuzzer's harder algorithms or with automatic schedules.

An algorithm with no floats must give the same bits. One with floats must be within `TOLERANCE`,
or else be so under `strict_float`: random algorithms turn a last bit into any difference at all.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np

import loopc
from loopc.ir.snapshot import snapshot
from loopc.schedule.plain import plain_schedule
from looplab.trials import checking
from support.fuzz import Verdict, difference, isolated
from support.fuzz.judges import run_plan
from support.gpu_fuzz import gpu_case

#: With no FMA, as a driver may have none, so the maths functions have the same formulas.
_SSE = "x86-64-linux-sse41"
HOST = _SSE if loopc.host_supports_target_device(_SSE) else "host"
TOLERANCE = 1e-4


def _compared(out, case, features):
    target, plain = HOST + features, plain_schedule(snapshot(out).algorithm)
    plan = loopc.lower(out, case.sizes, case.schedule, target=f"{target}-webgpu")
    expected = run_plan(loopc.lower(out, case.sizes, plain, target=target), case.seed)
    found = run_plan(plan, case.seed)
    return plan, found, expected


def _is_close(found, expected):
    """WGSL promises nothing of a value that is NaN or infinite on the CPU."""
    pairs = [(np.where(np.isfinite(b), a, b), b) for a, b in zip(found, expected, strict=True)]
    return all(
        checking.difference([a], [b]).error <= TOLERANCE * (a.dtype.kind == "f") for a, b in pairs
    )


def judge(seed, *, hard=False, auto=False):
    case = gpu_case(seed, hard=hard)
    out = case.build()
    if auto:
        chosen = loopc.autoschedule(out, case.sizes, target=f"{HOST}-webgpu", reassociate=False)
        case = replace(case, directives=chosen.directives)
    try:
        plan, found, expected = _compared(out, case, "")
    except loopc.HalideError as error:
        return Verdict("failed in the driver" if error.__cause__ else "refused", str(error))
    if not plan.compile().resources:
        return Verdict("ok", made=("no launch",))
    if not (unequal := difference(found, expected, signed_zeros=False)):
        return Verdict("ok", made=("equal",))
    definitions = [d for f in plan._program.algorithm.functions.values() for d in f.definitions]
    if any(e.type.is_float for definition in definitions for e in definition.nodes):
        if _is_close(found, expected):
            return Verdict("ok", made=("within the tolerance",))
        if _is_close(*_compared(out, case, "-strict_float")[1:]):
            return Verdict("ok", made=("within it under strict_float",))
        if not np.isfinite(list(map(float, plan._snapshot.parameters.values()))).all():
            return Verdict("ok", made=("not judged: a Param is NaN or infinite",))
    return Verdict("differs from the CPU", unequal)


def main(start, stop, *modes):
    """This process must not have used WebGPU, since the cases run in forks of it."""
    seeds, tally = range(int(start), int(stop)), Counter()
    verdicts = isolated(lambda seed: judge(seed, **dict.fromkeys(modes, True)), seeds)
    for seed, verdict in zip(seeds, verdicts, strict=True):
        tally.update(verdict.made or [verdict.status])
        if verdict.failed:
            print(seed, verdict.status, verdict.detail, flush=True)
    return dict(tally)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
