"""Pools of random schedules with their measured times, to fit the cost model to and to test it."""

import json
import math
import runpy
from pathlib import Path

import numpy as np
from measuring import fastest

import loopc
from loopc import _tooling

#: A schedule priced at more times the autoscheduler's is left out, since it may run for hours.
DEAREST = 50
ROUNDS = 6


def builders(suites):
    return {n: b for s in suites for n, b in runpy.run_path(str(s))["WORKLOADS"].items()}


def wander(out, sizes, count):
    """Distinct plans, each from one to twelve random moves from the autoscheduler's."""
    moves = _tooling.BoundPipeline.of(out, sizes, None, "host", None).moves()
    start, plans = moves.start(), {}
    most = DEAREST * _tooling.estimate(loopc.lower(out, sizes, start.schedule)).time
    for _ in range(20 * count):
        candidate, steps = start, moves.random.randint(1, 12)
        designed = moves.random.randint(0, steps)  # the rest are edits, as a person would make
        for step in range(steps):
            parent = candidate if step < designed else candidate._replace(recipe=None)
            candidate = moves.neighbour(parent) or candidate
        try:
            plan = loopc.lower(out, sizes, candidate.schedule)
        except loopc.HalideError:
            continue
        if _tooling.estimate(plan).time <= most:
            plans[candidate.schedule] = plan
        if len(plans) == count:
            break
    return plans


def measure(workload, count):
    """Each schedule's text and best time. Rounds are spread out, since the machine drifts."""
    plans = wander(workload.output, workload.shape[::-1], count)
    kernels = [plan.compile() for plan in plans.values()]
    array, times = np.empty(workload.shape, workload.dtype), [math.inf] * len(plans)
    for turn in range(ROUNDS):
        for place, kernel in enumerate(kernels):
            if turn < 2 or times[place] < max(3 * min(times), 0.01):
                once = fastest(lambda kernel=kernel: kernel(out=array), budget=0.004, least=1)
                times[place] = min(times[place], once)
    return dict(zip(map(str, plans), times, strict=True))


def pool(name, workload, count, folder):
    """Each schedule's model and seconds. Times that `folder` has are not measured again."""
    path = folder and Path(folder, f"{name}.json")
    times = json.loads(path.read_text()) if path and path.exists() else measure(workload, count)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(times))
    plans = (loopc.lower(workload.output, workload.shape[::-1], text) for text in times)
    return list(zip(map(_tooling.estimate, plans), times.values(), strict=True))
