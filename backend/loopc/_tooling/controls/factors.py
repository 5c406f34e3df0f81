"""A schedule's directives as controls: each factor with the values worth trying, and the rest."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from loopc._tooling.controls.loops import Edit, bound, repairing
from loopc.analysis.footprints import as_extents, lengths
from loopc.api.plan import Plan
from loopc.ir.algorithm import StageId
from loopc.ir.directives import Directive, TailStrategy
from loopc.schedule import edits
from loopc.schedule.loops import StageLoops, legal_tails
from loopc.schedule.resolved import ROOT
from loopc.schedule.signatures import parameters, without_tail
from loopc.schedule.table import DIRECTIVES, Argument
from loopc.schedule.text import method_text
from loopc.schedule.transforms import Split, extents_through
from loopc.schedule.value import Schedule

_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_MOST_DIVISORS = 8
_POWERS = (2, 4, 8, 16, 32, 64, 128)
_VALUES: dict[str, tuple[int, ...]] = {
    "vectorize": _POWERS,
    "unroll": (2, 3, 4, 5, 6, 8, 12, 16),
    "align_storage": _POWERS,
}
_VALUES["skew"] = (1, 2, 3, 4)
#: These have controls of their own, unless they come with a factor.
_SHOWN_ELSEWHERE = frozenset(
    {"compute_at", "compute_root", "compute_inline", "store_at", "store_root", "reorder"}
    | {"serial", "parallel", "vectorize", "unroll", "gpu_blocks", "gpu_threads"}
)


@dataclass(frozen=True)
class FactorKey:
    """Where a factor is written, in terms that last while other directives come and go."""

    stage: StageId
    name: str
    occurrence: int  # among the stage's directives of that name
    argument: int

    def __str__(self) -> str:
        return f"{self.stage} {self.name} {self.occurrence} {self.argument}"

    def find(self, schedule: Schedule) -> int | None:
        own = (self.stage, self.name)
        found = [at for at, d in enumerate(schedule.directives) if (d.stage, d.name) == own]
        return found[self.occurrence] if self.occurrence < len(found) else None

    def set(
        self, schedule: Schedule, value: int | None = None, tail: TailStrategy | None = None
    ) -> Schedule:
        if (at := self.find(schedule)) is None:
            return schedule
        directives = list(schedule.directives)
        given, old_tail = without_tail(directives[at])
        args: list[Any] = list(given)
        if value is not None:
            args[self.argument] = value
        if (tail := tail or old_tail) is not TailStrategy.Auto:
            args.append(tail)
        directives[at] = replace(directives[at], args=tuple(args))
        return schedule._with(directives)


@dataclass(frozen=True)
class Factor:
    key: FactorKey
    loop: str
    value: int
    values: tuple[int, ...]
    extent: int  # of the loop that it splits, over the whole run, or 0 if it splits none
    repeated: int  # iterations that are done twice, because the last piece is shifted inwards
    tail: TailStrategy
    tails: tuple[TailStrategy, ...]  # none if it splits no loop
    remove: Edit

    @property
    def label(self) -> str:
        return f"{self.key.name} {self.loop}"


def factors(plan: Plan, only: StageId | None = None) -> list[Factor]:
    """The whole-number factors of one stage, or of all, in the order of the text."""
    found = []
    whole = plan.schedule.directives
    splits: dict[StageId, list[tuple[Split, int, tuple[TailStrategy, ...]]]] = {}
    for index, at in enumerate(plan._chosen.indices):
        directive = whole[at]
        stage, name = directive.stage, directive.name
        if only not in (None, stage) or stage.func not in plan._resolved.funcs:
            continue
        if stage not in splits:
            splits[stage] = _splits(plan, stage)
        for argument, loop in _factor_arguments(directive):
            value = directive.args[argument]
            remove, extent, repeated = repairing(bound(edits.without, index)), 0, 0
            tails: tuple[TailStrategy, ...] = ()
            for candidate in splits[stage] if DIRECTIVES[name].splits else ():
                if (candidate[0].old, candidate[0].factor.value) == (loop, value):
                    splits[stage].remove(candidate)
                    split, extent, tails = candidate
                    repeated = (
                        -extent % value if extent > value and _shifts(plan, stage, split) else 0
                    )
                    break
            values = tuple(sorted({*_values(name, extent), value}))
            earlier = sum((d.stage, d.name) == (stage, name) for d in whole[:at])
            key = FactorKey(stage, name, earlier, argument)
            tail = without_tail(directive)[1]
            found.append(Factor(key, loop, value, values, extent, repeated, tail, tails, remove))
    return found


def other_directives(plan: Plan, stage: StageId) -> list[tuple[str, Edit]]:
    """The text of each directive that no other control shows, and the edit that removes it."""
    found: list[tuple[str, Edit]] = []
    for at, directive in enumerate(plan.schedule.directives):
        if directive.stage == stage and directive.name == "specialize":
            found.append((method_text(directive)[1:], partial(_removing, at)))
    for index, directive in enumerate(plan._chosen.flat.directives):
        shown = directive.name in _SHOWN_ELSEWHERE or _factor_arguments(directive)
        if directive.stage == stage and not shown:
            remove = bound(edits.without, index)
            found.append((method_text(directive)[1:], repairing(remove)))
    return found


def _removing(index: int, plan: Plan) -> Schedule:
    return edits.remove(plan.schedule, index)


def _shifts(plan: Plan, stage: StageId, split: Split) -> bool:
    """Only at root is a loop's extent over the whole run also its extent each time."""
    pure_at_root = not stage.number and plan._resolved.funcs[stage.func].compute == ROOT
    return pure_at_root and split.tail in (TailStrategy.Auto, TailStrategy.ShiftInwards)


def _values(directive: str, extent: int) -> set[int]:
    """A plain split also gets the extent's halves, quarters and so on, which leave no tail.

    800 -> 1, 2, 3, 4, 6, ... 512, 768 and 50, 80, 100, 160, 200, 400, 800
    """
    ladder = {v for v in _VALUES.get(directive, _LADDER) if not extent or v <= max(extent, 4)}
    if directive in _VALUES or not extent:
        return ladder
    divisors = [extent // pieces for pieces in range(1, 17) if extent % pieces == 0]
    return ladder.union(divisors[:_MOST_DIVISORS])


def _factor_arguments(directive: Directive) -> list[tuple[int, str]]:
    """The index of each factor that is a plain number, and the loop that it is for."""
    indices = [at for at, p in enumerate(parameters(directive)) if p.kind is Argument.FACTOR]
    pairs = zip(indices, directive.args, strict=False)
    return [(at, loop) for at, loop in pairs if isinstance(directive.args[at], int)]


def _splits(plan: Plan, stage: StageId) -> list[tuple[Split, int, tuple[TailStrategy, ...]]]:
    """Each split, with the extent of its loop over the whole run and the tails that it may have."""
    definition = plan._resolved.algorithm.definition(stage)
    extents = dict.fromkeys(definition.variables, _LADDER[-1])
    for nest in plan._lowered.nests_of(stage)[:1]:
        sides = lengths(as_extents(nest.domains[nest.realization.compute]))
        extents = dict(zip(definition.variables, sides, strict=True))
    transforms = plan._resolved.funcs[stage.func].stages[stage.number].transforms
    known = [t.specialized(plan._program.sizes.value_of) for t in transforms]
    loops, found = StageLoops.of(stage, definition), []
    for transform, before in zip(transforms, extents_through(known, extents), strict=False):
        if isinstance(transform, Split) and transform.old in (dim.name for dim in loops.dims):
            tails = legal_tails(stage, loops.dim(transform.old))
            found.append((transform, before[transform.old], tails))
        loops.add(transform)
    return found
