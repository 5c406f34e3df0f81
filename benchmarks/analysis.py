"""How long a Plan takes to give its loop nest, features and advice, beside lowering itself.

Each figure is the best of several fresh Plans of the workload's tuned schedule.
"""

import runpy
from functools import partial
from pathlib import Path

import click
from measuring import seconds

import loopc

SUITES = [Path(__file__).with_name(name) for name in ("classic.py", "awkward.py")]
MEMBERS = ("features", "loop_nest", "advice")  # the first also pays for what all three share


@click.command(help=__doc__)
@click.option("--suite", "suites", multiple=True, default=SUITES, type=click.Path(exists=True))
@click.option("--rounds", default=3, type=click.IntRange(1))
def main(suites, rounds):
    print("| Workload | Stages | Lowering, ms | Features, ms | Loop nest, ms | Advice, ms |")
    print("|---" * 6 + "|")
    for suite in suites:
        for name, build in runpy.run_path(str(suite))["WORKLOADS"].items():
            workload, times = build(loopc), []
            workload.tune()
            lower = partial(loopc.lower, workload.output, workload.shape[::-1])
            for _ in range(rounds):
                plan = lower()
                asks = [partial(getattr, plan, member) for member in MEMBERS]
                times.append([seconds(action) for action in (lower, *asks)])
            cells = [f"{min(column) * 1e3:.1f}" for column in zip(*times, strict=True)]
            print("|", " | ".join([name, str(len(plan.features)), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
