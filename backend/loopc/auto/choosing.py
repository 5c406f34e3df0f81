"""Make several whole designs, and keep the one that the cost model prices lowest.

The first follows the designer's rules. Each further one overrules one decision of the best so far,
or the same decision for every Func, and designs the rest again. The decisions that change the
most are tried first, for the stages that take the longest. The effort is counted and not timed, so
the answer is the same on every machine and under any load.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from loopc.analysis.features import root_stage
from loopc.analysis.program_info import ProgramInfo
from loopc.auto.decisions import Overrides, Question
from loopc.auto.design import Design, Designer
from loopc.auto.pins import Pins, named
from loopc.cost.estimate import estimate
from loopc.ir.errors import HalideError
from loopc.lowering.tree import Nest
from loopc.schedule.value import Schedule

#: The effort of a design is the operations in its stages, and this much more for each stage.
_EFFORT, _STAGE_EFFORT = 14_000, 100
#: A design must be priced this far below the best: the rules know things that the model does not.
_MARGIN = 0.95
#: In cycles. A pipeline that takes less is not worth a second design.
_BRIEF = 100_000
#: How much a decision tends to change, by the first word of its topic. The rest count as 1.
_WEIGHTS = {
    **dict.fromkeys(("interleave", "vectors", "blocks", "compute"), 16),
    **dict.fromkeys(("pack", "wrap", "scan", "turn", "parallel"), 6),
    **dict.fromkeys(("inline", "place", "other", "strips"), 4),
}


class Choice(NamedTuple):
    """`overrides` design the schedule, or with pins perhaps only one like it."""

    schedule: Schedule
    overrides: Overrides


class _Priced(NamedTuple):
    cycles: float
    effort: int
    shares: dict[str, float]  # of the time, that each Func may affect


def _priced(designer: Designer, schedule: Schedule) -> _Priced:
    problem = designer.problem
    info = ProgramInfo(problem.lower(schedule.directives))
    model = estimate(info, problem.target, problem.cores)
    groups: defaultdict[Nest, float] = defaultdict(float)
    for run, cycles in model.times.items():
        groups[root_stage(run.nest)] += cycles
    shares: dict[str, float] = {}
    for run, cycles in model.times.items():
        host = run.nest.realization.compute.nest or run.nest  # whose loops it runs in
        share = max(cycles, groups[root_stage(run.nest)] / 4) / model.time
        for name in (run.nest.stage.func, host.stage.func, *run.nest.body.inlined):
            shares[name] = max(shares.get(name, 0), share)
    effort = sum(_STAGE_EFFORT + run.nest.body.nodes for run in info.runs.values())
    return _Priced(model.time, effort + _STAGE_EFFORT * len(info.algorithm.functions) // 4, shares)


def _alternatives(design: Design, shares: dict[str, float]) -> Iterator[dict[Question, str]]:
    """The most promising first."""
    found: list[tuple[float, dict[Question, str]]] = []
    together: dict[tuple[str, str], dict[Question, str]] = {}

    def promise(question: Question) -> float:
        subject = question.subject  # a Func, which may have any name, or one of its updates
        func = subject if subject in shares else subject.rpartition(".update(")[0]
        return _WEIGHTS.get(question.topic.split()[0], 1) * shares.get(func, 0.25)

    for question, (chosen, options) in design.answers.items():
        for rank, option in enumerate(other for other in options if other != chosen):
            found.append((promise(question) / (1 + rank / 4), {question: option}))
            together.setdefault((question.topic, option), {})[question] = option
    found += [(0.8 * sum(map(promise, own)), own) for own in together.values() if len(own) > 1]
    return (changes for _, changes in sorted(found, key=lambda pair: -pair[0]))


def _searched(designer: Designer, effort: float) -> tuple[Choice, float]:
    design = designer.first()
    best, overrides = _priced(designer, design.schedule), dict[Question, str]()
    seen, tried = {design.schedule}, set[frozenset[tuple[Question, str]]]()
    pending = _alternatives(design, best.shares)
    effort -= best.effort
    while effort > best.effort and best.cycles > _BRIEF and (changes := next(pending, None)):
        if (key := frozenset(changes.items())) in tried:
            continue
        tried.add(key)
        effort -= best.effort / 2  # to design it; the other half is to lower and price it
        try:
            other = designer.design(overrides | changes)
            if other.schedule in seen:
                continue
            seen.add(other.schedule)
            price = _priced(designer, other.schedule)
        except HalideError:
            continue
        effort -= price.effort / 2
        if price.cycles < _MARGIN * best.cycles:
            design, best, overrides = other, price, overrides | changes
            pending = _alternatives(design, best.shares)
    return Choice(design.schedule, overrides), best.cycles


def choose(designer: Designer) -> Choice:
    """With pins, the answer that there would be without them is one more candidate."""
    problem = designer.problem
    effort = 0 if problem.target.gpu else _EFFORT  # its model has not been calibrated
    if not problem.pins.given:
        return _searched(designer, effort)[0]
    try:
        free, unpinned = _searched(type(designer)(replace(problem, pins=Pins())), effort)
        pinned = named(problem.pins.given)
        rest = (d for d in free.schedule.directives if d.stage.func not in pinned)
        merged = Schedule([*problem.pins.given, *rest], algorithm=problem.algorithm)
        cycles = _priced(designer, merged).cycles
    except HalideError:
        return _searched(designer, effort / 2)[0]
    if cycles <= unpinned:  # they are its own choices, or as good
        return Choice(merged, free.overrides)
    own, least = _searched(designer, effort / 4)
    return own if least < _MARGIN * cycles else Choice(merged, own.overrides)
