"""Replay directives on an algorithm, and make every check that needs no sizes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from loopc.ir.algorithm import Algorithm, Function, StageId
from loopc.ir.directives import Directive, LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr
from loopc.ir.layout import Sizes
from loopc.ir.types import BOOL
from loopc.schedule import branches, factors, wrappers
from loopc.schedule.associativity import monoid_of
from loopc.schedule.binding import bind_names
from loopc.schedule.canonical import canonical
from loopc.schedule.draft import FuncBuilder
from loopc.schedule.errors import DirectiveError, blame, listing, unknown_func
from loopc.schedule.fusion import check_fusions
from loopc.schedule.levels import LevelTree, Sites, level_text
from loopc.schedule.loops import KINDS
from loopc.schedule.order import ordered_rvars, reordered_or_concurrent
from loopc.schedule.resolved import INLINE, ROOT, FuncSchedule, Level, Resolved, StorageDim
from loopc.schedule.rfactor import rfactor
from loopc.schedule.signatures import arguments
from loopc.schedule.table import Argument


@dataclass
class Replay:
    """Each Func's own directives, applied. How the Funcs nest is not yet checked."""

    algorithm: Algorithm
    drafts: dict[str, FuncBuilder]
    wrappings: list[Directive] = field(default_factory=list)
    reassociated: set[StageId] = field(default_factory=set)

    @classmethod
    def of(
        cls, algorithm: Algorithm, directives: Iterable[Directive], funcs: Mapping[str, Function]
    ) -> "Replay":
        """`directives` must be in canonical order, where a Func is made before it is scheduled."""
        self = cls(algorithm, {name: FuncBuilder.of(function) for name, function in funcs.items()})
        for name, run in groupby(directives, lambda directive: directive.stage.func):
            own = list(run)
            if name in self.drafts:
                self.drafts[name].expect(own)
            for directive in own:
                try:
                    self.apply(directive)
                except ScheduleError as error:
                    raise blame(directive, str(error)) from None
        return self

    def factor(self, value: Any) -> Expr:
        return factors.bind(value, self.algorithm)

    def apply(self, directive: Directive) -> None:
        algorithm, name, made = self.algorithm, directive.stage.func, directive.result
        draft = self.drafts.get(name)
        if draft is None and name not in algorithm.inputs:
            raise ScheduleError(unknown_func(name, self.drafts))
        if made in self.drafts or made in algorithm.inputs or made in algorithm.parameters:
            raise ScheduleError(f"the name {made} is taken. Write another before an = sign.")
        if draft is None:
            if made is None or directive.name != "in_":
                raise ScheduleError(
                    f"{name} is an input, so it has no loops. {name}.in_() makes a Func that "
                    "copies it, and that can be scheduled."
                )
            self.drafts[made] = FuncBuilder.of(wrappers.wrapper(algorithm.inputs[name], made))
        elif made is None:
            draft.apply(directive, self.factor)
        elif directive.name == "in_":
            self.drafts[made] = FuncBuilder.of(wrappers.wrapper(draft.function, made))
        elif directive.name == "clone_in":
            self.drafts[made] = draft.clone(wrappers.clone(draft.function, made))
            self.reassociated |= {
                s._replace(func=made) for s in self.reassociated if s.func == name
            }
        else:
            self._rfactor(draft, directive, made)
        if directive.name in ("in_", "clone_in"):
            self.wrappings.append(directive)

    def _rfactor(self, draft: FuncBuilder, directive: Directive, made: str) -> None:
        stage = directive.stage
        result = rfactor(draft.function, draft.stage(stage), directive.args[0], made)
        draft.function, draft.loops[stage.number] = result.source, result.merge_loops
        draft.factored.add(stage.number)
        self.drafts[made] = partial = FuncBuilder.of(result.partial)
        partial.loops[1] = result.partial_loops
        partial.storage[: len(draft.storage)] = (StorageDim(dim.var) for dim in draft.storage)
        partial.factored.add(1)
        if not result.exact:
            self.reassociated.update((stage, StageId(made, 1)))

    def finish(self) -> tuple[Algorithm, dict[str, FuncSchedule]]:
        algorithm = self.algorithm
        if len(self.drafts) > len(algorithm.functions):
            functions = {name: draft.function for name, draft in self.drafts.items()}
            algorithm = wrappers.rewire(algorithm, functions, self.wrappings)
        funcs = {name: self.drafts[name].finish(self.factor) for name in algorithm.functions}
        for name in algorithm.outputs:
            if funcs[name].compute == INLINE:
                funcs[name] = replace(funcs[name], compute=ROOT)
        return algorithm, funcs


def resolve(algorithm: Algorithm, directives: Iterable[Directive]) -> Resolved:
    """The loops and levels that directives come to. Raises a ScheduleError that teaches.

    Every specialization is checked, and none is taken. `specialized` takes those that hold.
    """
    directives = bind_names(algorithm, canonical(directives))
    if not (others := branches.all_branches(directives)):
        return _resolve_flat(algorithm, directives)
    for directive in (d for d in directives if d.name == "specialize"):
        try:
            factors.bind(directive.args[0], algorithm, BOOL)
        except ScheduleError as error:
            raise blame(directive, str(error)) from None
    each = [_flattened(algorithm, directives, dict(one)) for one in ([], *([o] for o in others))]
    Replay.of(algorithm, directives, algorithm.functions)  # each must be of a stage that exists
    reassociated = frozenset().union(*(resolved.reassociated for resolved in each))
    return replace(each[0], reassociated=reassociated, source=(algorithm, directives))


def tests_at(
    algorithm: Algorithm, directives: Iterable[Directive], sizes: Sizes
) -> dict[StageId, branches.Tests]:
    return branches.tested(
        directives, lambda condition: bool(sizes.value_of(factors.bind(condition, algorithm, BOOL)))
    )


def specialized(resolved: Resolved, sizes: Sizes) -> Resolved:
    """With the loops of the specializations that hold for these sizes and Params."""
    if resolved.source is None:
        return resolved
    return in_branches(resolved, tests_at(*resolved.source, sizes))


def in_branches(resolved: Resolved, tests: Mapping[StageId, branches.Tests]) -> Resolved:
    """With the loops of the specializations that these outcomes choose."""
    if resolved.source is None:
        return resolved
    algorithm, directives = resolved.source
    chosen = {stage: branches.taken(own) for stage, own in tests.items()}
    found = _flattened(algorithm, directives, chosen)
    for (name, number), own in tests.items():
        if name in found.funcs:
            stages = list(found.funcs[name].stages)
            bound = tuple((factors.bind(e, algorithm, BOOL), holds) for e, holds in own)
            stages[number] = replace(stages[number], tests=bound)
            found.funcs[name] = replace(found.funcs[name], stages=tuple(stages))
    return replace(found, source=resolved.source)


def _flattened(
    algorithm: Algorithm, directives: Sequence[Directive], chosen: Mapping[StageId, branches.Branch]
) -> Resolved:
    flat = branches.flattened(directives, chosen)
    try:
        return _resolve_flat(algorithm, canonical(flat))
    except DirectiveError as error:
        if error.directive in flat:
            error.directive = directives[
                branches.in_force(directives, chosen)[flat.index(error.directive)]
            ]
        raise


def _resolve_flat(algorithm: Algorithm, directives: Sequence[Directive]) -> Resolved:
    replay = Replay.of(algorithm, directives, algorithm.functions)
    algorithm, funcs = replay.finish()
    late = [directive for name in funcs for directive in replay.drafts[name].late]
    check_fusions(algorithm, funcs, [d for d in late if d.name == "compute_with"])
    tree = LevelTree(algorithm, funcs)
    for name in reversed(funcs):
        funcs[name] = _placed(tree, name, replay.drafts[name], directives)
    for directive in late:
        if directive.name == "prefetch":
            _check_prefetch(tree, funcs, directive, replay)
        elif directive.name == "atomic" and algorithm.definition(directive.stage).has_packets:
            raise blame(directive, "a scatter writes several points, so it cannot be one step.")
        elif directive.name == "atomic" and _rounds_anew(algorithm, funcs, directive):
            replay.reassociated.add(directive.stage)
    return Resolved(algorithm, funcs, frozenset(s for s in replay.reassociated if s.func in funcs))


def _placed(
    tree: LevelTree, name: str, draft: FuncBuilder, directives: Iterable[Directive]
) -> FuncSchedule:
    """Check a Func's levels, and spell each of their loops as its stage does."""
    schedule = tree.funcs[name]
    try:
        tree.add(name, schedule.compute)
    except ScheduleError as error:
        legal = tree.compute_levels(name)
        levels = listing(map(level_text, legal))
        usual = [level for level in legal if not tree.is_vectorized(name, level)]
        inline = "" if name in tree.algorithm.outputs else ", or inline"
        reason = f"{error}\n{name} can be computed at: {levels}{inline}."
        raise blame(draft.levels["compute"], reason, usual) from None
    if schedule.compute == INLINE:
        _check_inlined(tree, name, draft, directives)
        return schedule
    sites = tree.sites[name]
    spelled: dict[str, Any] = {"compute": _spelled(tree, schedule.compute, sites)}
    for what, done, can_be in (
        ("store", "computed", "stored at"),
        ("hoist", "stored", "hoisted to"),
    ):
        if (level := getattr(schedule, what)) is not None:
            try:
                sites = tree.stored_at(name, sites, level, done)
            except ScheduleError as error:
                levels = listing(map(level_text, tree.store_levels(name, sites)))
                reason = f"{error}\n{name} can be {can_be}: {levels}."
                raise blame(draft.levels[what], reason) from None
            spelled[what] = _spelled(tree, level, sites)
    same = all(getattr(schedule, what) is level for what, level in spelled.items())
    return schedule if same else replace(schedule, **spelled)


def _spelled(tree: LevelTree, level: Level, sites: Sites) -> Level:
    if sites[0] is None:
        return level
    dims = tree.dims(sites[0].stage)[sites[0].depth :]
    return level if not dims or dims[0].name == level.var else level._replace(var=dims[0].name)


def _check_inlined(
    tree: LevelTree, name: str, draft: FuncBuilder, directives: Iterable[Directive]
) -> None:
    culprit = draft.levels.get("store") or draft.levels.get("hoist")
    lacks = "no buffer to place"
    if culprit is None and tree.is_substituted(name):
        dims = tree.funcs[name].stages[0].dims
        kinds = {dim.kind for dim in dims} - {LoopKind.SERIAL}
        if kinds:
            own = [d for d in directives if name in (d.stage.func, d.result)]
            marking = (d for d in own if KINDS.get(d.name) in kinds or d.name.startswith("gpu"))
            culprit, lacks = next(marking, own[0]), "no loops of its own"
    if culprit is not None:
        levels = listing(map(level_text, tree.compute_levels(name)))
        raise blame(
            culprit,
            f"{name} is inlined, so it has {lacks}. Add compute_root() or compute_at(...).\n"
            f"{name} can be computed at: {levels}.",
        )


def _check_prefetch(
    tree: LevelTree, funcs: dict[str, FuncSchedule], directive: Directive, replay: Replay
) -> None:
    (source,), (name, number) = arguments(directive, Argument.FUNC), directive.stage
    if source in tree.algorithm.inputs:
        return
    if source not in replay.drafts:
        raise blame(directive, unknown_func(source, [*tree.algorithm.inputs, *funcs]))
    if source not in funcs or funcs[source].compute == INLINE:  # no buffer, so nothing to fetch
        stages = list(funcs[name].stages)
        wanted = tuple(p for p in stages[number].prefetches if p.source != source)
        stages[number] = replace(stages[number], prefetches=wanted)
        funcs[name] = replace(funcs[name], stages=tuple(stages))


def _rounds_anew(algorithm: Algorithm, funcs: dict[str, FuncSchedule], atomic: Directive) -> bool:
    """Whether `atomic` lets the floats of an update combine in a new order."""
    name, number = atomic.stage
    definition = algorithm.definition(atomic.stage)
    rvars = ordered_rvars(name, definition)
    if not any(reordered_or_concurrent(rvars, funcs[name].stages[number])):
        return False
    monoid = monoid_of(name, definition)
    return any(v.type.is_float for v in definition.values) if monoid is None else not monoid.exact
