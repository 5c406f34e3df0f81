"""Restate a schedule so that Halide runs it at any size, and list the limits that remain.

loopc compiles for known sizes, and its default tail works at all of them. Halide compiles for
every size at once, and its default tails compute past the end of a small or uneven region.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from loopc.interop.extents import open_extents
from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import Directive, LoopKind, TailStrategy
from loopc.ir.expr import Expr, evaluate, walk
from loopc.ir.layout import Sizes
from loopc.ir.ops import Op
from loopc.schedule.canonical import canonical
from loopc.schedule.forms import arguments, roles, without_tail
from loopc.schedule.loops import SUFFIXES, Change, ends
from loopc.schedule.order import disturbances, ordered_rvars
from loopc.schedule.resolve import Replay
from loopc.schedule.resolved import Resolved, Split
from loopc.schedule.text import factor_text

_ROUNDING = (
    TailStrategy.RoundUp,
    TailStrategy.RoundUpAndBlend,
    TailStrategy.PredicateLoads,
    TailStrategy.PredicateStores,
)
_SHIFTING = (TailStrategy.ShiftInwards, TailStrategy.ShiftInwardsAndBlend)


@dataclass
class Adapted:
    directives: list[Directive] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)  # sentences, for the header


def adapt(
    algorithm: Algorithm, directives: tuple[Directive, ...], resolved: Resolved, sizes: Sizes
) -> Adapted:
    adapted = Adapted()
    tight = _tight_funcs(resolved)
    named = {name for directive in directives for name in arguments(directive, "vh")}
    own = {func: [*run] for func, run in groupby(directives, lambda d: d.stage.func)}
    replay = Replay.of(algorithm, (), algorithm.functions)
    for directive in directives:
        stage = directive.stage
        draft = replay.drafts.get(stage.func)
        if draft is not None:
            draft.expect(own[stage.func])
        if draft is None or "f" not in roles(directive).lower() or "d" in roles(directive):
            replay.apply(directive)
            if directive.name != "atomic" or _runs_at_once(resolved, stage):
                adapted.directives.append(directive)  # Halide reorders floats unasked
            continue
        loops = draft.stage(stage)
        count, pure = len(loops.changes), {dim.name for dim in loops.dims if not dim.reduction}
        replay.apply(directive)
        splits = [change for change in loops.changes[count:] if isinstance(change, Split)]
        uneven = [s for s in splits if s.old in pure and not divides(s, loops.changes[:count])]
        args, tail = without_tail(directive)
        if uneven and stage.func in tight:
            if tail is TailStrategy.Auto:
                tail = TailStrategy.GuardWithIf
            adapted.limits += (limit for split in uneven if (limit := _limit(stage, split, tail)))
        ending = () if tail is TailStrategy.Auto else (tail,)
        if directive.name in SUFFIXES and splits[0].inner in named:
            # Halide gives the inner loop of a short form no name that could be referred to.
            old, inner = splits[0].old, splits[0].inner
            adapted.directives += (
                Directive(stage, "split", (old, old, inner, args[1], *ending)),
                Directive(stage, directive.name, (old if directive.name == "parallel" else inner,)),
            )
        else:
            adapted.directives.append(replace(directive, args=(*args, *ending)))
    for extra, limit in (*_constant_extents(resolved, sizes), *_proven_races(resolved)):
        adapted.directives.append(extra)
        adapted.limits.append(limit)
    adapted.limits += _stated_bounds(resolved)
    return Adapted(list(canonical(adapted.directives)), list(dict.fromkeys(adapted.limits)))


def _tight_funcs(resolved: Resolved) -> set[str]:
    """The Funcs that cannot be computed over more than is needed of them."""
    algorithm = resolved.algorithm
    tight = set(algorithm.outputs) | set(algorithm.inputs)
    for name, function in algorithm.functions.items():
        for e in (e for definition in function.definitions for e in definition.nodes):
            source = e.value[0] if e.op is Op.CALL else e.value if e.op is Op.READ else None
            has_effect = e.op is Op.PRINT or e.op is Op.REQUIRE
            if has_effect or (source in tight and not all(map(_is_confined, e.args))):
                tight.add(name)
        schedule = resolved.funcs[name]
        if schedule.bounds or any(dim.bound or dim.fold for dim in schedule.storage):
            tight.add(name)
    return tight


def _is_confined(coordinate: Expr) -> bool:
    """Whether a coordinate keeps within one range, whatever the region of its Func."""

    def fixed(root: Expr) -> bool:
        return not any(e.op is Op.VAR for e in walk([root]))

    limits = set()
    while coordinate.op in (Op.MIN, Op.MAX) and any(map(fixed, coordinate.args)):
        limits.add(coordinate.op)
        coordinate = coordinate.args[fixed(coordinate.args[0])]
    return len(limits) == 2 or fixed(coordinate)


def divides(split: Split, earlier: list[Change]) -> bool:
    """Whether a split is of an inner loop whose extent is a multiple of its factor."""
    extents: dict[str, int | None] = {}
    for change in (*earlier, split):
        sources, made = ends(change)
        known = [extents.pop(name, None) for name in sources]
        if isinstance(change, Split):
            factor = evaluate(change.factor)
            even = factor == 1 or bool(factor and known[0] and known[0] % factor == 0)
            if change is split:
                return even
            extents[change.inner] = factor
            extents[change.outer] = known[0] // factor if even and known[0] else None
        else:
            extents[made[0]] = known[0] if len(known) == 1 else None
    return False


def _limit(stage: StageId, split: Split, tail: TailStrategy) -> str | None:
    if tail not in (*_ROUNDING, *_SHIFTING):
        return None
    need = "at least" if tail in _SHIFTING else "a multiple of"
    return (
        f"With {tail.name}, the extent of {stage} along {split.old} must be {need} "
        f"{factor_text(split.factor)}, unless its inputs and storage have room to spare."
    )


def _runs_at_once(resolved: Resolved, stage: StageId) -> bool:
    if stage.func not in resolved.funcs:
        return False
    rvars = ordered_rvars(stage.func, resolved.algorithm.definition(stage))
    return disturbances(rvars, resolved.funcs[stage.func].stages[stage.number])[1]


def _proven_races(resolved: Resolved) -> Iterator[tuple[Directive, str]]:
    """Parallel RVars that exact dependences allowed, and that Halide's simpler test may not."""
    for name, function in resolved.algorithm.functions.items():
        for stage, schedule in zip(function.stages, resolved.funcs[name].stages, strict=True):
            if not (schedule.atomic or schedule.allow_races) and _runs_at_once(resolved, stage):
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
                if dim.kind not in (LoopKind.VECTOR, LoopKind.UNROLLED):
                    continue
                for func, var in open_extents(resolved, stage, dim.name):
                    layout, place = (
                        sizes.outputs[func][0],
                        algorithm.functions[func].args.index(var),
                    )
                    low, extent = layout.mins[place], layout.extents[place]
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
