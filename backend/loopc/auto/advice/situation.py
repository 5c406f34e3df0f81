"""What the rules look at, what they give back, and the edits that they share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from loopc.analysis.features import native_lanes, root_stage
from loopc.analysis.program_info import StageRun
from loopc.auto.design import SchedulingProblem
from loopc.auto.scheduling import rescheduled
from loopc.cost.cpu import CpuModel
from loopc.cost.gpu import GpuModel
from loopc.ir.algorithm import StageId
from loopc.ir.directives import Directive, LoopKind
from loopc.ir.ops import Op
from loopc.lowering.tree import Loop, Nest, Realization
from loopc.schedule import edits, loop_edits
from loopc.schedule.draft import level_directive
from loopc.schedule.loops import StageLoops
from loopc.schedule.names import Names
from loopc.schedule.resolved import ROOT, Level
from loopc.schedule.signatures import arguments, aspect
from loopc.schedule.table import Argument, Aspect
from loopc.schedule.transforms import Split
from loopc.schedule.value import Schedule

Kind = Literal[
    "recomputation",
    "scalar",
    "gather",
    "narrow_vector",
    "stride",
    "conflict",
    "reload",
    "few_tasks",
    "small_tasks",
    "working_set",
    "allocation",
    "slide",
    "fold",
    "uncoalesced",
    "bank_conflict",
    "idle_lanes",
    "spill",
    "occupancy",
    "launches",
    "on_host",
]

#: A stage with less of the time than this is not worth a word.
_LEAST_SHARE = 0.002
_MOST_NAMES = 3
Model = TypeVar("Model", CpuModel, GpuModel)


class Remedy(NamedTuple):
    action: str
    build: Callable[[], Schedule]  # may raise, or give a schedule that lowering refuses
    is_automatic: bool = False  # tried only if no single edit helps


@dataclass(frozen=True)
class Finding:
    kind: Kind
    stage: StageId
    text: str
    cited: tuple[str, ...]  # features of the stage
    stake: float  # the cycles that a remedy might save, which decides what is tried first
    remedies: Sequence[Remedy]
    severity: float | None = None  # if it is given, a remedy must lower it


class Situation(Generic[Model]):
    """`source` is the algorithm as its author wrote it, to which `schedule` refers."""

    def __init__(self, problem: SchedulingProblem, schedule: Schedule, model: Model) -> None:
        self.problem, self.source, self.schedule = problem, problem.algorithm, schedule
        self.model: Model = model
        self.info, self.cores, self.trips = (
            model.info,
            problem.cores,
            model.info.footprints.trips,
        )
        self.algorithm, self.root = self.info.algorithm, self.info.lowered.root

    @cached_property
    def runs(self) -> list[StageRun]:
        """One for each stage that matters, the slowest first."""
        firsts = (runs[0] for runs in self.info.by_stage.values())
        found = [run for run in firsts if self.time(run) > _LEAST_SHARE * self.model.time]
        return sorted(found, key=lambda run: -self.time(run))

    def time(self, run: StageRun) -> float:
        return self.model.times[run]

    def time_of(self, realizations: Iterable[Realization]) -> float:
        nests = (nest for r in realizations for nest in r.nests)
        return sum(self.time(self.info.runs[nest]) for nest in nests if nest in self.info.runs)

    @cached_property
    def under(self) -> dict[Nest, list[StageRun]]:
        """Each root stage with all that runs inside it."""
        found: dict[Nest, list[StageRun]] = {}
        for run in self.info.runs.values():
            found.setdefault(root_stage(run.nest), []).append(run)
        return found

    def native_lanes(self, run: StageRun) -> int:
        definition = self.algorithm.definition(run.nest.stage)
        return native_lanes(definition, self.problem.target.machine.vector_bytes)

    def automatic(self, funcs: Iterable[str], *, threads: bool = False) -> Remedy:
        """Let the autoscheduler design some Funcs, while all the others keep their directives.

        It uses threads if they already run on some, or if `threads` are the point.
        """
        names = list(dict.fromkeys(funcs))
        for nest in self.info.runs:
            if nest.stage.func in names or not nest.body.inlined.keys().isdisjoint(names):
                threads |= any(loop.kind is LoopKind.PARALLEL for loop in nest.loops[-1].path)
        problem = self.problem if threads else replace(self.problem, cores=1)
        build = partial(rescheduled, problem, self.schedule, names)
        return Remedy(f"Autoschedule {listed(names)}", build, is_automatic=True)

    def remedy(
        self,
        action: str,
        directives: Iterable[Directive],
        *,
        dropping: Callable[[Directive], bool] = lambda directive: False,
    ) -> Remedy:
        kept = (d for d in self.schedule.directives if not dropping(d))
        return Remedy(action, cache(partial(self.schedule._with, chain(kept, tuple(directives)))))

    def resized(
        self, nest: Nest, loops: Iterable[Loop], *factors: Callable[[int], int]
    ) -> list[Remedy]:
        """For the split that made each loop, other factors as functions of the present one."""
        made = dict.fromkeys(loop.origin for loop in loops)
        splits = [s for s in made if isinstance(s, Split) and s.factor.op is Op.CONST]
        return [
            self.edit(
                f"Split {nest.stage}.{s.old} by {new}, not {s.factor.value}",
                loop_edits.set_split,
                nest.stage,
                s.inner,
                factor=new,
            )
            for other in factors
            for s in splits
            if 0 < (new := other(s.factor.value)) != s.factor.value
        ]

    def stored_along(self, r: Realization, var: str) -> list[Remedy]:
        """Make a dimension the innermost of a buffer, unless it is."""
        order = [dim.var for dim in r.schedule.storage]
        layout = call(r.function.stages[0], "reorder_storage", var, *order[: order.index(var)])
        action = f"Store {r.function.name} with {var} innermost"
        return [self.remedy(action, [layout])] if order[0] != var else []

    def edit(self, action: str, how: Callable[..., Schedule], *args: Any, **named: Any) -> Remedy:
        """A remedy that is one function of `edits`."""
        return Remedy(action, lambda: how(self.schedule, *args, **named))

    def implied_inner(self, nest: Nest, directive: str, loop: Loop) -> str:
        """What a directive such as `vectorize(x, 8)` would call its inner loop, if added."""
        own = (d for d in self.schedule.directives if d.stage.func == nest.stage.func)
        given = {name for d in own for name in arguments(d, Argument.NEW_LOOP)}
        loops = StageLoops(nest.stage, list(nest.schedule.dims), avoid=lambda: given)
        return loops.implied_inner(directive, loop.name)

    def placed(self, func: str, verb: Literal["compute", "store"], site: Loop) -> Directive:
        level = ROOT
        if site.nest is not None:
            host = site.nest.stage
            staged = len(self.algorithm.functions[host.func].stages) > 1
            level = Level(host.func, site.name, host.number if staged else None)
        return level_directive(func, f"{verb}_at", level)

    def moved(self, group: Sequence[Realization], compute: Loop, store: Loop) -> Remedy:
        """Give some Funcs new levels. Those that they displace go to the innermost legal one."""
        names = [r.function.name for r in group]
        directives = [self.placed(name, "compute", compute) for name in names]
        if store is not compute:
            directives += [self.placed(name, "store", store) for name in names]
        if all(r.compute is compute for r in group):
            action = f"Store {listed(names)} at {store.label}"
        else:
            stored = f", stored at {store.label}" * (store is not compute)
            action = f"Compute {listed(names)} at {compute.label}{stored}"
        plain = self.remedy(
            action,
            directives,
            dropping=lambda d: d.stage.func in names and aspect(d) is Aspect.STORE_LEVEL,
        )
        return Remedy(action, lambda: edits.repaired(plain.build()))


CpuSituation = Situation[CpuModel]
GpuSituation = Situation[GpuModel]


def call(stage: StageId, name: str, *args: Any) -> Directive:
    return Directive(stage, name, args)


def loop_names(nest: Nest) -> Names:
    """Makes names for new loops of a stage, clear of all that it has or once had."""
    taken = {loop.name for loop in nest.loops} | set(nest.realization.function.args)
    taken |= {name for t in nest.schedule.transforms for name in (*t.sources, *t.results)}
    return Names(taken)


def holds_others(nest: Nest) -> bool:
    return any(loop.computed or loop.stored or loop.shared for loop in nest.loops)


def listed(names: Iterable[object]) -> str:
    """`a`, `a and b`, or `a, b and 5 more`."""
    texts = [str(name) for name in names]
    if len(texts) > _MOST_NAMES:
        texts[_MOST_NAMES - 1 :] = [f"{len(texts) - _MOST_NAMES + 1} more"]
    return " and ".join(filter(None, (", ".join(texts[:-1]), *texts[-1:])))
