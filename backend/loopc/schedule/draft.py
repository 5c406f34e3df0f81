"""The schedule of one Func while its directives are replayed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from loopc.ir.algorithm import Function, StageId
from loopc.ir.directives import AT_ROOT, Directive, LoopAlignStrategy, MemoryType
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr
from loopc.schedule.branches import Branch, branch_made_by
from loopc.schedule.errors import blame, listing, nearest
from loopc.schedule.loops import StageLoops
from loopc.schedule.resolved import (
    INLINE,
    ROOT,
    Bound,
    ComputeWith,
    FuncSchedule,
    Level,
    PrefetchRequest,
    StageSchedule,
    StorageDim,
)
from loopc.schedule.signatures import arguments
from loopc.schedule.table import DIRECTIVES, LEVELS, Argument, Aspect

MEMORY_TYPES = (
    MemoryType.Auto,
    MemoryType.Heap,
    MemoryType.Stack,
    MemoryType.Register,
    MemoryType.GPUShared,
)
_LEVEL_FIELDS = dict(zip(LEVELS, ("hoist", "store", "compute"), strict=True))
_STORAGE_FIELDS = {"fold_storage": "fold", "align_storage": "align", "bound_storage": "bound"}
_STORAGE_FIELDS["fold_storage_at_least"] = "fold"

Factor = Callable[[Any], Expr]


def level_of(directive: Directive) -> Level:
    if not directive.args:
        return INLINE if directive.name == "compute_inline" else ROOT
    host, var = directive.args
    return Level(host, var) if isinstance(host, str) else Level(host.func, var, host.number)


def level_directive(func: str, at: str, level: Level) -> Directive:
    """The inverse of `level_of`. `at` is "compute_at", "store_at" or "hoist_storage"."""
    if level in (ROOT, INLINE):
        return Directive(StageId(func), AT_ROOT[at] if level == ROOT else "compute_inline")
    host = level.func if level.number is None else StageId(level.func, level.number)
    return Directive(StageId(func), at, (host, level.var))


@dataclass
class FuncBuilder:
    function: Function
    loops: list[StageLoops]
    storage: list[StorageDim]
    levels: dict[str, Directive] = field(default_factory=dict)  # "compute", "store" and "hoist"
    bounds: list[Bound] = field(default_factory=list)
    flags: dict[str, Any] = field(default_factory=dict)  # other fields of its FuncSchedule
    late: list[Directive] = field(default_factory=list)  # those that name a stage's final loops
    factored: set[int] = field(default_factory=set)
    #: The loops of each specialization. `finish` describes the stages themselves.
    branches: dict[tuple[int, Branch], StageLoops] = field(default_factory=dict)

    @classmethod
    def of(cls, function: Function) -> "FuncBuilder":
        loops = list(map(StageLoops.of, function.stages, function.definitions))
        return cls(function, loops, [StorageDim(arg) for arg in function.args])

    def clone(self, function: Function) -> "FuncBuilder":
        def moved(stage: StageId) -> StageId:
            return stage._replace(func=function.name)

        return FuncBuilder(
            function,
            [replace(old.copy(), stage=moved(old.stage), avoid=tuple) for old in self.loops],
            [*self.storage],
            {what: replace(d, stage=moved(d.stage)) for what, d in self.levels.items()},
            [*self.bounds],
            dict(self.flags),
            [replace(d, stage=moved(d.stage)) for d in self.late],
            set(self.factored),
        )

    def expect(self, directives: Sequence[Directive]) -> None:
        """Keep the names that we make for loops clear of those that these directives give."""
        for loops in self.loops:
            loops.avoid = lambda: {
                name for d in directives for name in arguments(d, Argument.NEW_LOOP)
            }

    def stage(self, stage: StageId, branch: Branch = ()) -> StageLoops:
        if not 0 <= stage.number < len(self.loops):
            stages = listing(map(str, self.function.stages))
            raise ScheduleError(f"there is no {stage}. The stages of {stage.func} are: {stages}.")
        return self.branches[stage.number, branch] if branch else self.loops[stage.number]

    def apply(self, directive: Directive, factor: Factor) -> None:
        name, args, spec = directive.name, directive.args, DIRECTIVES[directive.name]
        loops = self.stage(directive.stage, directive.branch)
        if name == "specialize":
            self.branches[directive.stage.number, branch_made_by(directive)] = loops.copy()
        elif spec.aspect in LEVELS:
            self.levels[_LEVEL_FIELDS[spec.aspect]] = directive
        elif spec.deferred:
            self.late += [] if directive.branch else [directive]
        elif spec.aspect is Aspect.LOOPS:
            loops.apply(directive, factor)
        elif spec.aspect is Aspect.LAYOUT:
            self._lay_out(name, args, factor)
        elif spec.aspect is Aspect.BOUNDS:
            self._bound(name, args, factor)
        elif name == "store_in":
            if args[0] not in MEMORY_TYPES:
                kinds = listing(kind.name for kind in MEMORY_TYPES)
                raise ScheduleError(f"loopc has no such memory. It has: {kinds}.")
            self.flags["memory"] = args[0]
        else:
            self.flags[name] = True

    def _dimension(self, var: str) -> int:
        names = [dim.var for dim in self.storage]
        if var not in names:
            raise ScheduleError(
                f"{var} is not a dimension of {self.function.name}.{nearest(var, names)}\n"
                f"Its dimensions are: {listing(self.function.args)}."
            )
        return names.index(var)

    def _lay_out(self, name: str, args: tuple[Any, ...], factor: Factor) -> None:
        if name in _STORAGE_FIELDS:
            i = self._dimension(args[0])
            setting: dict[str, Any] = {_STORAGE_FIELDS[name]: factor(args[1])}
            if "fold" in setting:
                setting["may_widen"] = name == "fold_storage_at_least"
            self.storage[i] = replace(self.storage[i], **setting)
            return
        indices = [self._dimension(var) for var in args]
        if len(set(indices)) < len(indices):
            raise ScheduleError("a dimension is named twice.")
        for i, dim in zip(sorted(indices), [self.storage[p] for p in indices], strict=True):
            self.storage[i] = dim

    def _bound(self, name: str, args: tuple[Any, ...], factor: Factor) -> None:
        var, first, last = args[0], factor(args[1]), factor(args[-1])
        self._dimension(var)
        if name.startswith("bound") and last.hi < 0:
            raise ScheduleError("an extent cannot be negative.")
        if name == "bound":
            self.bounds.append(Bound(var, min=first, extent=last))
        elif name == "bound_extent":
            self.bounds.append(Bound(var, extent=first))
        elif name == "align_extent":
            self.bounds.append(Bound(var, modulus=first))
        else:
            remainder = last if len(args) == 3 else factor(0)
            self.bounds.append(Bound(var, modulus=first, remainder=remainder))

    def finish(self, factor: Factor) -> FuncSchedule:
        stages = [
            StageSchedule(
                tuple(loops.dims), tuple(loops.transforms), factored=number in self.factored
            )
            for number, loops in enumerate(self.loops)
        ]
        for directive in self.late:
            number = directive.stage.number
            try:
                stages[number] = _with_late(stages[number], self.loops[number], directive, factor)
            except ScheduleError as error:
                raise blame(directive, str(error)) from None
        levels: dict[str, Any] = {what: level_of(d) for what, d in self.levels.items()}
        bounds = tuple(self.bounds)
        return FuncSchedule(
            tuple(stages), tuple(self.storage), bounds=bounds, **levels, **self.flags
        )


def _with_late(
    schedule: StageSchedule, loops: StageLoops, directive: Directive, factor: Factor
) -> StageSchedule:
    def loop(name: str) -> str:
        return loops.dim(name).name

    args = directive.args
    if directive.name == "atomic":
        return replace(schedule, atomic=True, trusted=bool(args))
    if directive.name == "allow_race_conditions":
        return replace(schedule, allow_races=True)
    if directive.name == "prefetch":
        source, at, ahead = args[:3]
        if loops.find(ahead) < loops.find(at):
            raise ScheduleError(f"{ahead} must be {at} or a loop around it.")
        request = PrefetchRequest(source, loop(at), loop(ahead), factor(args[3] if args[3:] else 1))
        return replace(schedule, prefetches=(*schedule.prefetches, request))
    parent = args[0] if isinstance(args[0], StageId) else StageId(args[0])
    align = args[2] if args[2:] else ()
    if isinstance(align, LoopAlignStrategy):
        align = [(dim.name, align) for dim in loops.dims[loops.find(args[1]) :]]
    fusion = ComputeWith(parent, loop(args[1]), tuple((loop(var), how) for var, how in align))
    return replace(schedule, compute_with=fusion)
