"""With one Func pinned as `autoschedule` had it, how much slower is the answer than with none?

Each Func is pinned in turn, with its hosts, as the explorer pins it. Answers that compile to the
same code count as 1, and the others are timed in turns with the free one.
"""

import time
from pathlib import Path

import click
import numpy as np
from measuring import fastest
from pools import builders

import loopc
from loopc import _tooling
from loopc.auto.pins import pinning

SUITES = [Path(__file__).with_name(name) for name in ("classic.py", "awkward.py", "kernels.py")]
MOST_FUNCS = 8


def ratio(workload, pinned, free):
    sizes, array = workload.shape[::-1], np.empty(workload.shape, workload.dtype)
    plans = [loopc.lower(workload.output, sizes, schedule) for schedule in (pinned, free)]
    if len(set(map(_tooling.lowered_text, plans))) == 1:
        return 1.0
    kernels = [plan.compile() for plan in plans]
    turns = [[fastest(lambda k=k: k(out=array), 0.05) for k in kernels] for _ in range(4)]
    return float(np.divide(*np.min(turns, axis=0)))


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--suite", "suites", multiple=True, default=SUITES)
def main(names, suites):
    known, ratios, longest = builders(suites), [], 0.0
    for name in names or known:
        workload = known[name](loopc)
        out, sizes = workload.output, workload.shape[::-1]
        free = loopc.autoschedule(out, sizes)
        algorithm = loopc.lower(out, sizes, free)._resolved.algorithm
        funcs = list(algorithm.functions)
        own = []
        for func in funcs[:: -(-len(funcs) // MOST_FUNCS)]:
            start = time.perf_counter()
            pinned = pinning(free, [func], algorithm.outputs)
            answer = loopc.autoschedule(out, sizes, pinned=pinned)
            longest = max(longest, time.perf_counter() - start)
            own.append(ratio(workload, answer, free))
        print(f"{name:20}{len(own):3} pins, worst {max(own):.2f}", flush=True)
        ratios += own
    print(f"{len(ratios)} pins, worst {max(ratios):.2f}. The longest answer took {longest:.1f} s.")


if __name__ == "__main__":
    main()
