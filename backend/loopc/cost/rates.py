"""From what a stage does to its cycles, at rates that `benchmarks/calibrate.py` fitted.

The units of a core work side by side, so the busiest one nearly decides the time. Here "nearly" is
a p-norm, whose p is fitted too. The formulas take arrays as well as numbers, for the fit.
"""

from typing import NamedTuple

from loopc.cost.instructions import Instructions
from loopc.cost.traffic import Misses


class Rates(NamedTuple):
    """Cycles for each of something."""

    multiply: float = 0.5
    arithmetic: float = 0.24  # of any kind, on the ports for vectors
    shuffle: float = 0.5
    divide: float = 2.8
    load: float = 0.4
    store: float = 0.76
    issue: float = 0.098  # any instruction at all
    latency: float = 0.43
    gathered: float = 0.69
    scattered: float = 1.2
    spill: float = 0.42
    undecoded: float = 0.094
    iteration: float = 0.45
    entry: float = 3.6
    long_entry: float = 10.0
    production: float = 0.69
    units: float = 2.0  # the p with which they overlap
    #: For a line that is not in each cache, and more if it starts a row that was not foreseen.
    line_1: float = 0.61
    line_2: float = 4.5
    line_3: float = 4.9
    row_1: float = 1.6
    row_2: float = 11.0
    row_3: float = 16.0
    waiting: float = 1.2  # the p with which memory overlaps with the rest
    task: float = 250.0
    fork: float = 3000.0
    allocation: float = 400.0
    sharing: float = 0.15  # the share by which busy cores slow each other


class Demand(NamedTuple):
    """All that the model knows of one stage in a whole run."""

    instructions: Instructions
    misses: Misses
    tasks: float  # for each core
    forks: float
    allocations: float
    threads: float


class Cost(NamedTuple):
    """Cycles of one stage in a whole run. The first three are as if on one thread."""

    arithmetic: float
    memory: float
    work: float
    overhead: float  # of tasks and allocations
    threads: float

    @property
    def time(self) -> float:
        return self.work / self.threads + self.overhead


def _overlapped(p: float, *parts: float) -> float:
    return sum(part**p for part in parts) ** (1 / p)  # type: ignore[no-any-return]


def cost_of(demand: Demand, rates: Rates) -> Cost:
    n, (lines, rows) = demand.instructions, demand.misses
    arithmetic = _overlapped(
        rates.units,
        n.multiplies * rates.multiply,
        n.arithmetic * rates.arithmetic,
        n.shuffles * rates.shuffle,
        n.divides * rates.divide,
        n.loads * rates.load,
        n.stores * rates.store,
        n.total * rates.issue + n.iterations * rates.iteration,
        n.latency * rates.latency,
    )
    arithmetic += n.gathered * rates.gathered + n.scattered * rates.scattered
    arithmetic += n.spills * rates.spill + n.undecoded * rates.undecoded
    arithmetic += n.entries * rates.entry + n.long_entries * rates.long_entry
    arithmetic += n.productions * rates.production
    memory = lines[0] * rates.line_1 + lines[1] * rates.line_2 + lines[2] * rates.line_3
    memory += rows[0] * rates.row_1 + rows[1] * rates.row_2 + rows[2] * rates.row_3
    overhead = demand.tasks * rates.task + demand.forks * rates.fork
    overhead += demand.allocations * rates.allocation
    threads = demand.threads / (1 + rates.sharing * (1 - 1 / demand.threads))
    work = _overlapped(rates.waiting, arithmetic, memory)
    return Cost(arithmetic, memory, work, overhead, threads)
