"""Restate a schedule so that Halide runs it at any size, and list the limits that remain.

loopc compiles for known sizes, and its default tail works at all of them. Halide compiles for
every size at once, and its default tails compute past the end of a small or uneven region. Those
get guards, which are slow, so large outputs take a specialization that has none:

    out.vectorize(x, 8)  ->  out.specialize(out.dim(0).extent() >= 8).vectorize(x, 8)
                             out.vectorize(x, 8, TailStrategy.GuardWithIf)
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Any

from loopc.interop.extents import deciding_outputs
from loopc.interop.overcompute import Extents, LeastExtents, all_of, exact_dimensions
from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import GPU_KINDS, Directive, LoopKind, Partition, TailStrategy
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr, const, evaluate, node
from loopc.ir.layout import Sizes
from loopc.ir.ops import Op
from loopc.ir.types import BOOL, I32
from loopc.schedule import factors
from loopc.schedule.branches import all_branches, flattened
from loopc.schedule.canonical import canonical
from loopc.schedule.loops import SHORT_FORMS
from loopc.schedule.order import ordered_rvars, reordered_or_concurrent
from loopc.schedule.resolve import Replay, resolve
from loopc.schedule.resolved import Resolved
from loopc.schedule.signatures import arguments, aspect, without_tail
from loopc.schedule.table import DIRECTIVES, Argument, Aspect
from loopc.schedule.text import factor_text
from loopc.schedule.transforms import Split, Transform

_SHIFTING = (TailStrategy.ShiftInwards, TailStrategy.ShiftInwardsAndBlend)
_CONSTANT_EXTENT = (LoopKind.VECTOR, LoopKind.UNROLLED)  # Halide needs that of these loops
_GUARDED = (TailStrategy.GuardWithIf, TailStrategy.Predicate)
#: Halide takes these only for a stage's one split, and only if none of its loops is parallel.
_SINGLE_SPLIT_ONLY = (
    TailStrategy.PredicateLoads,
    TailStrategy.PredicateStores,
    TailStrategy.ShiftInwardsAndBlend,
    TailStrategy.RoundUpAndBlend,
)


class Adapted:
    """`directives` are those to give Halide. `limits` are sentences for the export's header.

    `promised` are least extents that need no test. `fast_from` are those that the fast path tests.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        directives: Sequence[Directive],
        resolved: Resolved,
        sizes: Sizes,
        folds: Mapping[tuple[str, str], int],
        promised: Extents,
    ) -> None:
        self.folds, self.promised = folds, promised
        self.resolved, self.sizes = resolved, sizes
        self.exact = exact_dimensions(resolved)
        self.named_loops = {
            name
            for directive in directives
            for name in arguments(directive, Argument.LOOP, Argument.HOST_LOOP)
        }
        fusions = [d for d in directives if d.name == "compute_with"]
        hosts = (d.args[0] for d in fusions)
        self.fused = {d.stage for d in fusions} | {
            StageId(h) if isinstance(h, str) else h for h in hosts
        }
        self.limits: dict[str, None] = {}
        each = {
            (stage, branch): resolve(algorithm, flattened(directives, {stage: branch}))
            for stage, branch in all_branches(directives)
        }
        self.branching = {stage for stage, _ in each}
        default = resolve(algorithm, directives) if each else resolved
        self.least = LeastExtents(default, self.fused | self.branching)
        self.unshifted = self._unshifted(directives)
        self.relied_on: Extents = {}
        self.fast_from: Extents = {}
        replay = Replay.of(algorithm, (), algorithm.functions)
        adapted: list[Directive] = []
        fast: list[Directive] = []
        for func, run in groupby(directives, lambda directive: directive.stage.func):
            own = list(run)
            if func in replay.drafts:
                replay.drafts[func].expect(own)
            for directive in own:
                self.resolved = each.get((directive.stage, directive.branch), default)
                for_any, for_large = self._restated(directive, replay)
                adapted += for_any
                fast += for_large
        adapted = [*self._fast_path(adapted, fast), *adapted]
        for (func, var), extent in self.relied_on.items():
            self.limits[f"The extent of {func} along {var} must be at least {extent}."] = None
        for one in (default, *each.values()):
            for extra, limit in (*_constant_extents(one, sizes), *_race_waivers(one)):
                adapted.append(extra)
                self.limits[limit] = None
        self.limits |= dict.fromkeys(_stated_bounds(resolved))
        self.directives = canonical(adapted)
        if own_joins := list(filter(_joins_its_own_func, fusions)):
            self._check_without(own_joins, algorithm)

    def _check_without(self, joins: list[Directive], algorithm: Algorithm) -> None:
        stages = ", ".join(str(join.stage) for join in joins)
        text = f"Halide cannot compute {stages} with another stage of the same Func"
        try:
            resolve(algorithm, self.directives)
        except ScheduleError:
            raise ScheduleError(f"{text}, and other directives rest on that. Remove it.") from None
        self.limits[f"{text}, so those stages run one after the other."] = None

    def _unshifted(self, directives: Sequence[Directive]) -> set[str]:
        """The Funcs that keep their guards at every size."""
        functions = self.resolved.algorithm.functions
        definitions = (definition for f in functions.values() for definition in f.definitions)
        if any(e.op is Op.PRINT for definition in definitions for e in definition.nodes):
            return set(functions)  # a point that is repeated would print twice
        clones = [d for d in directives if d.name == "clone_in"]  # they copy their source's tails
        return {stage.func for stage in (*self.fused, *(d.stage for d in clones))} | {
            str(d.result) for d in clones
        }

    def _fast_path(self, adapted: list[Directive], fast: list[Directive]) -> Iterator[Directive]:
        """All stages test one condition, so that Halide settles it once for those that nest."""
        if not self.fast_from:
            return
        functions, tests = self.resolved.algorithm.functions, []
        for (func, var), extent in sorted(self.fast_from.items()):
            shape = node(Op.SHAPE, I32, (), (func, functions[func].args.index(var), "extent"))
            tests.append(node(Op.LE, BOOL, (const(I32, extent), shape)))
        condition = reduce(lambda a, b: node(Op.AND, BOOL, (a, b)), tests)
        for stage in dict.fromkeys(f.stage for f, d in zip(fast, adapted, strict=True) if f != d):
            yield Directive(stage, "specialize", (condition,))
            own = (d for d in fast if d.stage == stage and aspect(d) is Aspect.LOOPS)
            yield from (replace(d, branch=(condition,)) for d in own)

    def _restated(
        self, directive: Directive, replay: Replay
    ) -> tuple[list[Directive], list[Directive]]:
        """For any size, and for the fast path. The two differ only in their tails."""
        stage, name = directive.stage, directive.name
        if not (DIRECTIVES[name].splits and arguments(directive, Argument.FACTOR)):
            replay.apply(directive)
            kept = [] if self._is_left_out(directive) else [directive]
            if name == "fold_storage_at_least":
                size = self.folds.get((stage.func, var := directive.args[0]))
                kept = [Directive(stage, "fold_storage", (var, size))] if size else []
            return kept, kept
        loops = replay.drafts[stage.func].stage(stage, directive.branch)
        earlier = [*loops.transforms]
        pure = {dim.name: dim.variables for dim in loops.dims if not dim.reduction}
        replay.apply(directive)
        splits = [t for t in loops.transforms[len(earlier) :] if isinstance(t, Split)]
        uneven = [split for split in splits if split.old in pure and not divides(split, earlier)]
        exact = [s for s in uneven if any((stage.func, v) in self.exact for v in pure[s.old])]
        args, chosen = without_tail(directive)
        if any(self._needs_constant(stage, split) for split in splits):
            args = tuple(map(self._value, args))
        tail = fast_tail = self._tail(stage, uneven, exact, chosen)
        if tail is not chosen and chosen in (TailStrategy.Auto, TailStrategy.ShiftInwards):
            needs = self._needs_to_shift(stage, exact, earlier)
            if needs is not None and all(self.promised.get(k, 1) >= n for k, n in needs.items()):
                self.relied_on = all_of([self.relied_on, needs]) or {}
                tail = fast_tail = chosen
            elif needs is not None and self._can_test(stage, needs):
                self.fast_from = all_of([self.fast_from, needs]) or {}
                fast_tail = chosen
        call, first = replace(directive, args=args), splits[0]
        return self._spelled(call, first, tail), self._spelled(call, first, fast_tail)

    def _spelled(self, directive: Directive, split: Split, tail: TailStrategy) -> list[Directive]:
        name, args, old, inner = directive.name, directive.args, split.old, split.inner
        ending = () if tail is TailStrategy.Auto else (tail,)
        named = inner in self.named_loops or directive.stage in self.fused
        if name not in SHORT_FORMS or not named:
            return [replace(directive, args=(*args, *ending))]
        # Halide's `vectorize(x, 8)` makes an anonymous inner loop, so split it under our name.
        return [
            replace(directive, name="split", args=(old, old, inner, args[1], *ending)),
            replace(directive, args=(old if name == "parallel" else inner,)),
        ]

    def _needs_to_shift(
        self, stage: StageId, splits: list[Split], earlier: list[Transform]
    ) -> Extents | None:
        """None for an update, which must not repeat a point."""
        if stage.number or stage.func in self.unshifted:
            return None
        return all_of(self.least.of_split(stage.func, split, earlier) for split in splits)

    def _can_test(self, stage: StageId, needs: Extents) -> bool:
        """Whether a fast path can be written, and would serve the sizes that were tuned for."""
        functions = self.resolved.algorithm.functions
        stages = (stage for schedule in self.resolved.funcs.values() for stage in schedule.stages)
        if stage in self.branching or any(d.kind in GPU_KINDS for s in stages for d in s.dims):
            return False
        return all(
            len(functions[func].types) == 1  # a Tuple has no `output_buffer()`
            and self.sizes.outputs[func][0].extents[functions[func].args.index(var)] >= extent
            for (func, var), extent in needs.items()
        )

    def _is_left_out(self, directive: Directive) -> bool:
        match directive.name:
            case "atomic":  # Halide reorders float sums without it
                return directive.stage not in self.branching and not _has_concurrent_rvar(
                    self.resolved, directive.stage
                )
            case "compute_with":
                return _joins_its_own_func(directive)
            case "reorder" | "reorder_storage":
                return len(directive.args) < 2
            case "always_partition" | "always_partition_all":  # Halide fails if it finds no way
                return True
        return Partition.Always in directive.args

    def _needs_constant(self, stage: StageId, split: Split) -> bool:
        schedule = self.resolved.funcs.get(stage.func)
        dims = schedule.stages[stage.number].dims if schedule else ()
        return stage in self.branching or any(
            dim.name == split.inner and dim.kind in _CONSTANT_EXTENT for dim in dims
        )

    def _value(self, arg: Any) -> Any:
        """A factor as the number that it is at these sizes. Any factor gives the same answer."""
        if type(arg) is tuple:
            return tuple(map(self._value, arg))
        if not isinstance(arg, Expr):
            return arg
        return self.sizes.value_of(factors.bind(arg, self.resolved.algorithm))

    def _tail(
        self, stage: StageId, uneven: list[Split], exact: list[Split], tail: TailStrategy
    ) -> TailStrategy:
        """A tail that the user chose stays if it surely works in Halide at these sizes.

        `exact` are those of the `uneven` splits that must keep within their region.
        """
        if tail in _SINGLE_SPLIT_ONLY and stage.func in self.resolved.funcs:
            schedule = self.resolved.funcs[stage.func].stages[stage.number]
            parallel = any(dim.kind is LoopKind.PARALLEL for dim in schedule.dims)
            if parallel or len(schedule.transforms) > 1 or stage in self.branching:
                return TailStrategy.GuardWithIf
        func = self.resolved.funcs.get(stage.func)
        if uneven and stage in self.fused and func and len(func.stages) > 1:
            return TailStrategy.GuardWithIf  # a point that is repeated could undo an update
        if tail in _GUARDED or not exact:
            return tail
        if tail is TailStrategy.Auto or stage.func not in self.sizes.outputs:
            return TailStrategy.GuardWithIf
        args = self.resolved.algorithm.functions[stage.func].args
        extents = dict(zip(args, self.sizes.outputs[stage.func][0].extents, strict=True))
        transforms = self.resolved.funcs[stage.func].stages[stage.number].transforms
        limits = []
        for split in exact:
            factor, extent = evaluate(split.factor), extents.get(split.old)
            is_first = next((t for t in transforms if split.old in t.sources), None) == split
            if not (factor and extent and is_first):
                return TailStrategy.GuardWithIf
            if extent < factor if tail in _SHIFTING else extent % factor:
                return TailStrategy.GuardWithIf
            need = "at least" if tail in _SHIFTING else "a multiple of"
            limits.append(f"The extent of {stage.func} along {split.old} must be {need} {factor}.")
        self.limits |= dict.fromkeys(limits)
        return tail


def _joins_its_own_func(compute_with: Directive) -> bool:
    return arguments(compute_with, Argument.HOST) == [compute_with.stage.func]


def divides(split: Split, earlier: list[Transform]) -> bool:
    """Whether a split is of an inner loop whose extent is a multiple of its factor."""
    extents: dict[str, int | None] = {}
    for transform in (*earlier, split):
        known = [extents.pop(name, None) for name in transform.sources]
        if isinstance(transform, Split):
            factor = evaluate(transform.factor)
            even = factor == 1 or bool(factor and known[0] and known[0] % factor == 0)
            if transform is split:
                return even
            extents[transform.inner] = factor
            extents[transform.outer] = known[0] // factor if even and known[0] else None
        else:
            extents[transform.results[0]] = known[0] if len(known) == 1 else None
    return False


def _has_concurrent_rvar(resolved: Resolved, stage: StageId) -> bool:
    if stage.func not in resolved.funcs:
        return False
    rvars = ordered_rvars(stage.func, resolved.algorithm.definition(stage))
    return reordered_or_concurrent(rvars, resolved.funcs[stage.func].stages[stage.number])[1]


def _race_waivers(resolved: Resolved) -> Iterator[tuple[Directive, str]]:
    """Parallel RVars that exact dependences allowed, and that Halide's simpler test may not."""
    for name, function in resolved.algorithm.functions.items():
        for stage, schedule in zip(function.stages, resolved.funcs[name].stages, strict=True):
            if not (schedule.atomic or schedule.allow_races) and _has_concurrent_rvar(
                resolved, stage
            ):
                yield (
                    Directive(stage, "allow_race_conditions"),
                    f"{stage} was proved free of races only for its RDom at these sizes.",
                )


def _constant_extents(resolved: Resolved, sizes: Sizes) -> Iterator[tuple[Directive, str]]:
    """A whole loop can be a vector or unrolled only if its extent is a constant."""
    algorithm = resolved.algorithm
    for name, function in algorithm.functions.items():
        for stage, schedule in zip(function.stages, resolved.funcs[name].stages, strict=True):
            for dim in schedule.dims:
                if dim.kind not in _CONSTANT_EXTENT:
                    continue
                for func, var in deciding_outputs(resolved, stage, dim.name):
                    layout, d = sizes.outputs[func][0], algorithm.functions[func].args.index(var)
                    low, extent = layout.mins[d], layout.extents[d]
                    yield (
                        Directive(StageId(func), "bound", (var, low, extent)),
                        f"{func} must have min {low} and extent {extent} along {var}.",
                    )


def _stated_bounds(resolved: Resolved) -> Iterator[str]:
    for name, schedule in resolved.funcs.items():
        for bound in schedule.bounds:
            if bound.extent is not None:
                most = "" if name in resolved.algorithm.outputs else "at most "
                extent = factor_text(bound.extent)
                yield f"The extent of {name} along {bound.var} must be {most}{extent}."
            elif bound.modulus is not None and name in resolved.algorithm.outputs:
                yield f"{name} must be aligned to {factor_text(bound.modulus)} along {bound.var}."
