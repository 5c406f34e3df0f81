"""Does the cost model choose better than chance, with the same number of trials?

A pool of schedules is made by random moves and measured once. Searches are then replayed on those
times, so many seeds cost no more machine time than one. With --pools the measurements are kept.
"""

import json
import math
import random
import runpy
from pathlib import Path
from statistics import geometric_mean

import click
import numpy as np
from measuring import fastest

import loopc
from loopc import _tooling
from looplab.trials.cost_model import CostModel, describe

FOLDER = Path(__file__).parent
#: Not the workloads on which the model's prices were set.
USUAL = ("gaussian", "row_norm", "convolution", "summed_area")


def wander(out, sizes, count):
    """Distinct plans, each a few random moves from the autoscheduler's."""
    moves = _tooling.Moves(_tooling.designer_for(_tooling.scheduling_task(out, sizes)))
    start, plans = moves.start(), {}
    for _ in range(20 * count):
        candidate = start
        for _ in range(moves.random.randint(1, 5)):
            candidate = moves.neighbour(candidate) or candidate
        try:
            plans[candidate.schedule] = loopc.lower(out, sizes, candidate.schedule)
        except loopc.HalideError:
            continue
        if len(plans) == count:
            break
    return list(plans.values())


def measure(workload, count):
    """Each schedule's features and best time. Rounds are spread out, since the machine drifts."""
    plans = wander(workload.output, workload.shape[::-1], count)
    kernels, array = [plan.compile() for plan in plans], np.empty(workload.shape, workload.dtype)
    times = [math.inf] * len(plans)
    for _ in range(4):
        for place, kernel in enumerate(kernels):
            if times[place] == math.inf or times[place] < 5 * min(times):
                once = fastest(lambda kernel=kernel: kernel(out=array), budget=0.01, least=1)
                times[place] = min(times[place], once)
    return [
        {"seconds": seconds, "features": {s: f.as_dict() for s, f in plan.features.items()}}
        for plan, seconds in zip(plans, times, strict=True)
    ]


def replay(descriptions, times, trials, seed, way):
    """The times that a search would meet, in order, from the same first one whatever the way."""
    left = random.Random(seed).sample(range(len(times)), len(times))
    left = left[: 3 * len(left) // 4]  # so that seeds differ in more than their start
    least, model, met = min(times[n] for n in left), CostModel(), []
    for _ in range(trials):
        place = 0
        if met and way != "random":
            if way == "model":
                model.fit()
            place = model.choose([descriptions[n] for n in left])[0]
        met.append(times[chosen := left.pop(place)])
        model.add(descriptions[chosen], met[-1])
    return [seconds / least for seconds in met]


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--suite", "suites", multiple=True, help="[default: classic.py and awkward.py]")
@click.option("--pool", default=48, show_default=True, help="Schedules for each workload.")
@click.option("--trials", default=8, show_default=True)
@click.option("--seeds", default=20, show_default=True)
@click.option("--pools", type=click.Path(file_okay=False, path_type=Path), help="A folder.")
def main(names, suites, pool, trials, seeds, pools):
    suites = suites or (FOLDER / "classic.py", FOLDER / "awkward.py")
    workloads = {n: b for s in suites for n, b in runpy.run_path(str(s))["WORKLOADS"].items()}
    ways = ("model", "unlearnt", "random")
    print("Time over the pool's best: of the best schedule found, and (of the typical one tried)")
    print(f"{'':16}" + "".join(f"{way:>16}" for way in ways))
    bests = {way: [] for way in ways}
    for name in names or USUAL:
        kept = pools and pools / f"{name}.json"
        if kept and kept.exists():
            rows = json.loads(kept.read_text())
        else:
            rows = measure(workloads[name](loopc), pool)
            if kept:
                pools.mkdir(parents=True, exist_ok=True)
                kept.write_text(json.dumps(rows))
        descriptions = [describe(row["features"], _tooling.default_cores()) for row in rows]
        times, line = [row["seconds"] for row in rows], f"{name:16}"
        for way in ways:
            runs = [replay(descriptions, times, trials, seed, way) for seed in range(seeds)]
            bests[way] += map(min, runs)
            typical = geometric_mean(ratio for run in runs for ratio in run[1:])
            line += f"{geometric_mean(map(min, runs)):9.3f} ({typical:4.2f})"
        print(line, flush=True)
    print(f"{'geomean':16}" + "".join(f"{geometric_mean(bests[w]):9.3f}{'':7}" for w in ways))
    pairs = list(zip(bests["model"], bests["random"], strict=True))
    wins, losses = sum(a < b for a, b in pairs), sum(a > b for a, b in pairs)
    print(f"Of {len(pairs)} searches the model won {wins}, and random choice won {losses}.")


if __name__ == "__main__":
    main()
