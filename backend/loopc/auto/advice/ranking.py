"""Try the remedies of every finding, and rank those that are legal by what they should gain."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from loopc.analysis.fields import ScheduleFeatures
from loopc.analysis.program_info import ProgramInfo
from loopc.auto.advice import conflicts, gpu, locality, reuse, strides, threads, vectors, windows
from loopc.auto.advice.situation import Finding, Kind, Remedy, Situation, listed
from loopc.auto.design import SchedulingProblem
from loopc.cost.estimate import estimate
from loopc.cost.gpu import GpuModel
from loopc.ir.errors import HalideError
from loopc.schedule.resolve import resolve
from loopc.schedule.value import Schedule

_CPU_RULES = (
    vectors.scalar_stages,
    vectors.scalar_sweeps,
    vectors.narrow_vectors,
    vectors.gathers,
    strides.strided_loops,
    strides.reloads,
    conflicts.conflicts,
    threads.few_tasks,
    threads.small_tasks,
    reuse.inlined_too_often,
    reuse.stored_too_often,
    reuse.hot_allocations,
    locality.large_buffers,
    windows.declined_windows,
)

#: A smaller gain than this would be lost in the noise of a timing.
_LEAST_GAIN = 1.04
#: These explain a directive that had no effect, so they are given whatever the gain.
_EXPLANATIONS = ("slide", "fold")
#: These say something new even if another item has the same fix.
_MAY_SHARE_A_FIX = (*_EXPLANATIONS, "conflict")
#: Each remedy is lowered, so a larger pipeline gets fewer tries. The budget counts stages.
_BUDGET, _FEWEST_TRIES, _MOST_TRIES = 100, 3, 16
_NODES_IN_A_STAGE = 150
_PLACING = ("compute_at", "compute_root")
_NOTABLE = ("skew", "rfactor", "in_", *_PLACING, "gpu_blocks", "gpu_threads", "unroll", "parallel")


@dataclass(frozen=True, repr=False)
class Advice:
    """One thing that holds a schedule back, and a legal schedule that mends it."""

    kind: Kind
    stage: str
    text: str
    features: dict[str, float]  # those of the stage that show it
    action: str  # what the fix does
    fix: Schedule
    gain: float  # the speed-up that a rough model expects of the fix

    def __str__(self) -> str:
        cited = ", ".join(f"{name} = {value:,.10g}" for name, value in self.features.items())
        return f"{self.text}\n  {self.stage}: {cited}\n  Fix: {self.action}."

    def __repr__(self) -> str:
        return str(self)


def advise(
    problem: SchedulingProblem,
    schedule: Schedule,
    info: ProgramInfo,
    features: Mapping[str, ScheduleFeatures],
) -> tuple[Advice, ...]:
    """Best first."""
    time, found = _look(problem, schedule, info)
    least = time * (1 - 1 / _LEAST_GAIN)
    findings = [f for f in found() if f.stake >= least / 2 or f.kind in _EXPLANATIONS]
    findings.sort(key=lambda finding: -finding.stake)
    size = sum(1 + nest.body.nodes / _NODES_IN_A_STAGE for nest in info.runs)
    tries = min(max(int(_BUDGET / max(size, 1)), _FEWEST_TRIES), _MOST_TRIES)
    reassociates = bool(resolve(problem.algorithm, schedule.directives).reassociated)
    tried: dict[Schedule, _Look] = {schedule: _Look(math.inf, list)}
    best: dict[int, Advice] = {}
    edited: set[int] = set()  # the findings that one edit mends
    designs = 1 + tries // 4
    for number, remedy in _in_turn(findings):
        finding = findings[number]
        explains = finding.kind in _EXPLANATIONS and number not in best
        if remedy.is_automatic:
            # It would undo a float sum's new order, or take the credit for vectorizing.
            scalar = any(x.kind == "scalar" and x.gain > 2 for x in best.values())
            if reassociates or scalar or number in edited or (designs := designs - 1) < 0:
                continue
        elif len(tried) > tries * (3 if explains else 1 if best else 2):
            continue  # past the budget, go on only for want of anything to say
        try:
            if (fix := remedy.build()) not in tried:
                tried[fix] = tried[schedule]
                tried[fix] = _look(problem, fix, ProgramInfo(problem.lower(fix.directives)))
        except HalideError:
            continue
        gain = time / tried[fix].time
        floor = best[number].gain if number in best else 0 if explains else _LEAST_GAIN
        if gain <= floor or not _mends(finding, tried[fix]):
            continue
        edited.update([number] * (not remedy.is_automatic))
        is_new = all(fix != x.fix for x in best.values() if x.kind not in _MAY_SHARE_A_FIX)
        if is_new or finding.kind in _MAY_SHARE_A_FIX:
            stage = str(finding.stage)
            cited = {name: features[stage][name] for name in finding.cited}
            action = remedy.action + (_changes(schedule, fix) if remedy.is_automatic else "")
            best[number] = Advice(finding.kind, stage, finding.text, cited, action, fix, gain)
    return tuple(sorted(best.values(), key=lambda advice: -advice.gain))


class _Look(NamedTuple):
    time: float
    findings: Callable[[], list[Finding]]


def _look(problem: SchedulingProblem, schedule: Schedule, info: ProgramInfo) -> _Look:
    model = estimate(info, problem.target, problem.cores)
    if isinstance(model, GpuModel):
        return _Look(
            model.time, cache(lambda: list(gpu.findings(Situation(problem, schedule, model))))
        )
    situation = Situation(problem, schedule, model)
    return _Look(model.time, lambda: [found for rule in _CPU_RULES for found in rule(situation)])


def _mends(finding: Finding, after: _Look) -> bool:
    return finding.severity is None or not any(
        (f.cited, f.stage) == (finding.cited, finding.stage)
        and (f.severity or 0) > 0.8 * finding.severity
        for f in after.findings()
    )


def _changes(schedule: Schedule, fix: Schedule) -> str:
    """What stands out in an automatic remedy, such as ", with rfactor and parallel"."""
    added = {d.name for d in set(fix.directives).difference(schedule.directives)}
    stored = ({d.stage.func for d in s.directives if d.name in _PLACING} for s in (schedule, fix))
    names = ["inlining"] * bool(set.difference(*stored)) + [n for n in _NOTABLE if n in added]
    return f", with {listed(names[:3])}" if names else ""


def _in_turn(findings: list[Finding]) -> Iterator[tuple[int, Remedy]]:
    """Single edits first, by what is at stake. Each counts for less than the one before it."""
    ranked = [
        (remedy.is_automatic, -finding.stake / (1 + turn), number, turn)
        for number, finding in enumerate(findings)
        for turn, remedy in enumerate(finding.remedies)
    ]
    return ((number, findings[number].remedies[turn]) for *_, number, turn in sorted(ranked))
