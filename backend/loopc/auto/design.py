"""One pass from an algorithm to a schedule for a CPU."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from loopc.auto.dag import FunctionDag, Vectors, function_dag
from loopc.auto.decisions import Answer, Decisions, Overrides, Question
from loopc.auto.inlining import choose_inlined, terms_of_sums
from loopc.auto.pins import Pins, named, replayed
from loopc.auto.placing import Placer
from loopc.auto.rewrites import FuncMaker
from loopc.auto.sweeping import Sweeper
from loopc.cost.machine import machine_of
from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import Directive
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.layout import Sizes
from loopc.ir.target import Target
from loopc.lowering.driver import lower_resolved
from loopc.lowering.ragged import with_typical_rows
from loopc.lowering.tree import Lowered, Nest
from loopc.schedule.draft import level_directive
from loopc.schedule.names import func_names
from loopc.schedule.plain import unbounded_funcs
from loopc.schedule.resolve import resolve, specialized
from loopc.schedule.resolved import INLINE, ROOT, Resolved
from loopc.schedule.value import Schedule


@dataclass(frozen=True, eq=False)
class SchedulingProblem:
    """What is to be scheduled. `reassociate` lets rfactor change the order of float sums."""

    algorithm: Algorithm
    sizes: Sizes
    target: Target
    cores: int
    pins: Pins
    reassociate: bool

    def lower(self, directives: Iterable[Directive], *, every_site: bool = False) -> Lowered:
        """To be priced, and not run."""
        resolved = specialized(resolve(self.algorithm, directives), self.sizes)
        resolved = with_typical_rows(resolved, self.sizes)
        return lower_resolved(resolved, self.sizes, self.target, every_site=every_site)


class Design(NamedTuple):
    schedule: Schedule
    answers: dict[Question, Answer]


class _Rewritten(NamedTuple):
    resolved: Resolved  # whose levels are not yet checked
    inlined: frozenset[str]  # by a pin, or because nothing bounds them


class Designer:
    """Keeps its DAGs, since a search designs the same pipeline many times."""

    def __init__(self, problem: SchedulingProblem) -> None:
        self.problem, self.machine = problem, machine_of(problem.target, problem.cores)
        self._rewritten = lru_cache(maxsize=16)(self._rewrite)
        self._dag = lru_cache(maxsize=32)(self._build_dag)
        self._around = lru_cache(maxsize=8)(self._pinning)

    def _rewrite(self, directives: tuple[Directive, ...]) -> _Rewritten:
        pins = self.problem.pins
        algorithm, funcs = replayed(self.problem.algorithm, [*pins.directives, *directives])
        inlined = {name for name in pins.frozen if name in funcs and funcs[name].compute == INLINE}
        inlined |= unbounded_funcs(algorithm) - pins.frozen
        pure = (name for name in inlined if len(algorithm.functions[name].definitions) == 1)
        resolved = with_typical_rows(Resolved(algorithm, funcs), self.problem.sizes)
        return _Rewritten(resolved, frozenset(pure))

    def _build_dag(
        self, directives: tuple[Directive, ...], inlined: frozenset[str], vectors: Vectors
    ) -> FunctionDag:
        (resolved, always), problem = self._rewritten(directives), self.problem
        return function_dag(resolved, problem.sizes, problem.target, always | inlined, vectors)

    def plain(self) -> Schedule:
        """The pins, with every other Func as the plain schedule has it."""
        pins, algorithm = self.problem.pins, self._rewritten(()).resolved.algorithm
        skipped = unbounded_funcs(algorithm) | pins.frozen | {*algorithm.outputs}
        stored = (n for n, f in algorithm.functions.items() if not (f.boundary or n in skipped))
        roots = (level_directive(name, "compute_at", ROOT) for name in stored)
        return Schedule([*pins.directives, *roots], algorithm=self.problem.algorithm)

    @cached_property
    def _pinned_nests(self) -> dict[StageId, Nest]:
        if not self.problem.pins.frozen:
            return {}
        try:
            lowered = self.problem.lower(self.plain().directives, every_site=True)
        except ScheduleError:  # the free Funcs may be too large to store, and will not all be
            return {}
        return {nest.stage: nest for r in lowered.root.computed for nest in r.nests}

    def design(self, overrides: Overrides | None = None, *, fuse: bool = True) -> Design:
        """Without `fuse`, no Func is made and each one is inlined or at root."""
        decisions = Decisions(overrides)
        swept = tuple(self._swept(decisions))
        return (self._around(swept) if swept else self)._designed(decisions, fuse=fuse)

    def _swept(self, decisions: Decisions) -> Iterator[Directive]:
        problem, funcs = self.problem, self._dag((), frozenset(), Vectors())
        names = func_names(self._rewritten(()).resolved.algorithm)
        sweeper = Sweeper(self.machine, problem.sizes, decisions, names, problem.reassociate)
        for name, func in funcs.items():
            if name not in problem.pins.frozen and len(func.stages) > 1:
                yield from sweeper.directives(func)

    def _pinning(self, directives: tuple[Directive, ...]) -> "Designer":
        pins = self.problem.pins
        more = Pins((*pins.directives, *directives), pins.frozen | named(directives), pins.given)
        return Designer(replace(self.problem, pins=more))

    def _designed(self, decisions: Decisions, *, fuse: bool) -> Design:
        problem, machine = self.problem, self.machine
        frozen, algorithm = problem.pins.frozen, self._rewritten(()).resolved.algorithm
        rewriter = FuncMaker(algorithm, frozen, machine, decisions, reassociate=problem.reassociate)
        made = rewriter.made
        terms = terms_of_sums(self._dag((), frozenset(), Vectors()), frozen)
        for rewrite in rewriter.passes if fuse else ():
            rewrite(self._dag(tuple(made.directives), terms, made.vectors))
        rewrites = tuple(made.directives)
        funcs = self._dag(rewrites, terms, made.vectors)
        inlined = choose_inlined(funcs, frozen | made.kept, machine, decisions)
        placer = Placer(
            self._rewritten(rewrites).resolved,
            self._dag(rewrites, terms | inlined, made.vectors),
            machine,
            decisions,
            frozen=frozen,
            pinned=self._pinned_nests,
            made=made,
            fuse=fuse,
        )
        directives = [*problem.pins.directives, *rewrites, *placer.directives]
        return Design(Schedule(directives, algorithm=problem.algorithm), decisions.answers)

    def first(self) -> Design:
        """The first design that lowers, of ever plainer ones. The plainest may raise."""
        for fuse in (True, False):
            try:
                design = self.design(fuse=fuse)
                self.problem.lower(design.schedule.directives)
                return design
            except HalideError:  # a stored Func's box may also need more of an input than it has
                continue
        self.problem.lower(self.plain().directives)
        return Design(self.plain(), {})
