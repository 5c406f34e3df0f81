"""What bounds a stage, and the evidence for it.

Each of a core's resources needs some time for the stage's work, and they overlap, so the one that
needs the most is the bound. The model counts the instructions, and the simulated caches the bytes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from loopc.analysis.features import native_lanes
from loopc.cost.cpu import CpuModel
from loopc.cost.instructions import Instructions
from loopc.cost.rates import Rates
from loopc.ir.algorithm import StageId
from loopc.ir.hardware import LINE_BYTES
from loopc.ir.text import size_text

Bound = Literal["memory", "arithmetic", "chain", "shuffles", "threads"]

_LABELS = {
    "arithmetic": "arithmetic",
    "chain": "a chain of dependent operations",
    "shuffles": "gathers or shuffles",
    "threads": "too few threads",
}
#: Below this gain, or on a stage this short, more threads would not repay waking them.
_LEAST_GAIN, _SHORTEST = 1.4, 2e-5
_LEAST_EXPLAINED = 0.33
_CLOSE = 0.75  # of the bound's time; the rates are too rough to rank resources that are nearer
_TO_GO_ROUND = 3  # instructions: a loop's step, test and branch


class Limits(NamedTuple):
    """Of all the cores: float32 operations a second, and bytes a second from each level."""

    peak: float
    bandwidths: Mapping[str, float]


class Measured(NamedTuple):
    seconds: float
    threads: float


@dataclass(frozen=True)
class Verdict:
    bound: Bound
    level: str  # such as "L2" or "memory", if the bound is memory
    evidence: str
    remedy: str
    #: About the seconds that each resource needs: each level, "arithmetic", "chain", "shuffles".
    needs: dict[str, float]

    @property
    def label(self) -> str:
        if self.bound == "memory":
            return "main memory" if self.level == "memory" else f"memory at {self.level}"
        return _LABELS[self.bound]

    def __str__(self) -> str:
        return f"Bound by {self.label}. {self.evidence} {self.remedy}"


class _Work(NamedTuple):
    """One stage in a whole run."""

    instructions: Instructions
    points: int
    lanes: int
    native_lanes: int
    served: Mapping[str, int]


def verdict(
    model: CpuModel,
    stage: StageId,
    served: Mapping[str, int],
    limits: Limits,
    measured: Measured | None = None,
) -> Verdict:
    """`served` has the bytes that the stage takes from each level."""
    runs, machine = model.info.by_stage.get(stage, []), model.machine
    counts = Instructions()
    for run in runs:
        counts.add(model.demands[run].instructions, 1)
    widest = native_lanes(model.info.algorithm.definition(stage), machine.vector_bytes)
    points = max(sum(run.points for run in runs), 1)
    work = _Work(counts, points, runs[0].lanes if runs else 1, widest, served)
    offered = model.demands[runs[0]].threads if runs else 1
    threads = min(offered, measured.threads if measured else offered)
    # The peak is two operations in each float32 lane, at the model's rate for a multiply.
    cycle = machine.cores * machine.vector_bytes / 2 / limits.peak / Rates().multiply
    needs = {name: count * cycle / threads for name, count in _cycles(counts).items()}
    waits = Rates().row_1, Rates().row_2, Rates().row_3
    for n, (level, size) in enumerate(list(served.items())[1:]):
        share = 1 if level == "memory" else threads / machine.cores
        # No prefetcher foresees a line that starts a row, so each of those is also waited for.
        rows = min(sum(model.demands[run].misses.rows[n] for run in runs), size / LINE_BYTES)
        needs[level] = size / (limits.bandwidths[level] * share) + rows * waits[n] * cycle / threads
    first, second, *_ = sorted(needs, key=needs.__getitem__, reverse=True)
    own = _explained(first, work, needs)
    if needs[second] > _CLOSE * needs[first]:
        own = _with_runner_up(own, _explained(second, work, needs))
    if measured and (known := sum(needs.values()) / measured.seconds) < _LEAST_EXPLAINED:
        doubt = f"This is in doubt, as the model accounts for only {known:.0%} of its time."
        own = replace(own, evidence=f"{own.evidence} {doubt}")
    with_all = max(needs[first] * threads / machine.cores, needs["memory"], 1e-12)
    if first in ("arithmetic", "L1"):
        if_mended = work.native_lanes / work.lanes
    else:
        others = (needs[name] for name in _cycles(counts) if name != first)
        if_mended = needs[first] / max(*others, 1e-12)
    if needs[first] < _SHORTEST or needs[first] / with_all < max(if_mended, _LEAST_GAIN):
        return own
    cause = "its tasks are too few" if offered - threads < 0.25 else "its tasks are uneven"
    evidence = f"It keeps {threads:.2g} of {machine.cores} threads busy, since "
    evidence += "it is in no parallel loop" if offered == 1 else cause
    remedy = "Parallelize an outer loop, with several tasks for each thread."
    return Verdict("threads", "", f"{evidence}. Next comes {own.label}.", remedy, needs)


def _with_runner_up(bound: Verdict, other: Verdict) -> Verdict:
    evidence = f"{bound.evidence} Close behind comes {other.label}."
    if other.remedy == bound.remedy:
        return replace(bound, evidence=evidence)
    remedy = f"{bound.remedy} For {other.label}: {other.remedy[0].lower()}{other.remedy[1:]}"
    return replace(bound, evidence=evidence, remedy=remedy)


def _cycles(n: Instructions) -> dict[str, float]:
    rates = Rates()
    units = n.multiplies * rates.multiply, n.arithmetic * rates.arithmetic, n.divides * rates.divide
    loops = n.iterations * rates.iteration + n.entries * rates.entry
    lanes = n.gathered * rates.gathered + n.scattered * rates.scattered
    return {
        "arithmetic": max(*units, n.total * rates.issue + loops),
        "chain": n.latency * rates.latency,
        "shuffles": n.shuffles * rates.shuffle + lanes,
        "L1": max(n.loads * rates.load, n.stores * rates.store) + n.spills * rates.spill,
    }


def _explained(resource: str, work: _Work, needs: dict[str, float]) -> Verdict:
    n, unit = work.instructions, f"vector of {work.lanes}" if work.lanes > 1 else "point"
    narrow = (
        "Vectorize a loop whose steps are independent." if work.lanes == 1 else "Widen its vectors."
    )
    narrow *= work.lanes < work.native_lanes

    total = n.total + _TO_GO_ROUND * n.iterations

    def each(count: float) -> str:
        count *= work.lanes / work.points
        return f"{count:,.0f}" if count >= 100 else f"{count:.2g}"

    def tally(kinds: dict[str, float]) -> str:
        listed = ", ".join(f"{kind} {each(count)}" for kind, count in kinds.items() if count)
        return f"For each {unit}: {listed}."

    if resource == "arithmetic":
        slow = f", and divides or takes a root in {each(n.divides)}" * bool(n.divides)
        evidence = f"Each {unit} takes about {each(total)} instructions{slow}."
        remedy = narrow or "Recompute less, or use narrower types."
        return Verdict("arithmetic", "", evidence, remedy, needs)
    if resource == "chain":
        evidence = (
            f"Each {unit} waits about {each(n.latency)} cycles for the result before it, and has "
            f"only {each(total)} instructions to run meanwhile."
        )
        remedy = "Vectorize or unroll a pure loop inside the reduction, or rfactor it."
        return Verdict("chain", "", evidence, remedy, needs)
    if resource == "shuffles":
        kinds = {"lanes gathered": n.gathered, "lanes scattered": n.scattered}
        kinds["shuffles and conversions"] = n.shuffles
        evidence = tally(kinds | {"other arithmetic": n.multiplies + n.simple})
        remedy = "Vectorize along the dimension that is dense in memory, or store the data so."
        return Verdict("shuffles", "", evidence, remedy, needs)
    if resource == "L1":
        kinds = {"loads": n.loads, "stores": n.stores, "spills": n.spills}
        evidence = tally(kinds | {"arithmetic": n.arithmetic + n.integers})
        remedy = "Unroll less, so that its values fit the registers." if n.spills > n.loads else ""
        remedy = narrow or remedy or "Unroll a loop whose steps load the same values, or inline."
        return Verdict("memory", "L1", evidence, remedy, needs)
    fetched, touched = work.served[resource], work.served["L1"]
    evidence = (
        f"It fetches {size_text(fetched)} from {resource} to load and store {size_text(touched)}."
    )
    if fetched > 2 * touched:
        remedy = "Most of each line goes unused: reorder or tile its loops to walk along rows."
    else:
        remedy = "Tile it, or compute its producers inside it, so that data is used while near."
    return Verdict("memory", resource, evidence, remedy, needs)
