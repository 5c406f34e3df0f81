"""Fit the cost model's rates to the times of random schedules, and print them for `cost/rates.py`.

The fit is to the logarithms of the times. Most of each workload's mean error is forgiven, since the
model has only to rank its schedules. Each rate is drawn gently towards a first guess.
"""

from pathlib import Path

import click
import numpy as np
from pools import builders, pool
from scipy.optimize import least_squares

import loopc
from loopc.cost.instructions import Instructions
from loopc.cost.rates import Demand, Rates, cost_of
from loopc.cost.traffic import Misses

SUITES = [Path(__file__).with_name(name) for name in ("classic.py", "awkward.py", "kernels.py")]
FORGIVEN, PULL = 0.7, 0.8
#: A multiply sets the scale. Work that overlaps takes no longer than it would in turn.
FIXED = "multiply", "units", "waiting"
START = Rates(
    *(0.5, 0.3, 0.5, 3.5, 0.5, 1, 0.25, 1),  # the units
    *(1, 1.2, 0.5, 0.1, 0.4, 3, 10, 5, 2),
    *(1, 2, 4, 1.5, 8, 20, 1.2),  # memory
    *(400, 12_000, 400, 0.1),
)


def stacked(demands):
    """One Demand of arrays."""
    counts = np.array([list(vars(d.instructions).values()) for d in demands], float).T
    misses = np.array([d.misses for d in demands], float).transpose(1, 2, 0)
    rest = np.array([d[2:] for d in demands], float).T
    return Demand(Instructions(*counts), Misses(*misses), *rest)


def fit(pools):
    schedules = [pair for own in pools for pair in own]
    demand = stacked([d for model, _ in schedules for d in model.demands.values()])
    owner = np.repeat(np.arange(len(schedules)), [len(model.demands) for model, _ in schedules])
    workload = np.repeat(np.arange(len(pools)), [len(own) for own in pools])
    measured, start = np.log([seconds for _, seconds in schedules]), np.log(START)

    def errors(logs):
        cycles = np.bincount(owner, cost_of(demand, Rates(*np.exp(logs))).time)
        error = np.log(cycles) - measured
        error -= error.mean()  # the clock's rate
        return error - FORGIVEN * (np.bincount(workload, error) / np.bincount(workload))[workload]

    pull = np.array([1000 if name in FIXED else PULL for name in Rates._fields])
    found = least_squares(
        lambda logs: np.concatenate([errors(logs), pull * (logs - start)]),
        start,
        loss="soft_l1",
        f_scale=0.3,
    )
    return Rates(*np.exp(found.x)), errors(start).std(), errors(found.x).std()


@click.command(help=__doc__)
@click.option("--suite", "suites", multiple=True, default=SUITES)
@click.option("--pool", "count", default=40, show_default=True, help="Schedules for each workload.")
@click.option("--keep", "folder", help="A folder that keeps the times, for another run.")
def main(suites, count, folder):
    pools = [pool(name, build(loopc), count, folder) for name, build in builders(suites).items()]
    rates, before, after = fit(pools)
    for name, value in rates._asdict().items():
        print(f"    {name}: float = {float(f'{value:.2g}')}")
    print(f"The error in log time was {before:.2f} at the start, and is {after:.2f}.")


if __name__ == "__main__":
    main()
