"""What a miniature changed, in words."""

from collections.abc import Collection, Iterator

from loopc.analysis.order.miniature import Miniature, Original, reuse
from loopc.ir.algorithm import StageId
from loopc.ir.layout import Region
from loopc.schedule.transforms import Split


def scaling(original: Original, small: Miniature, funcs: Collection[str]) -> list[str]:
    """Such as "Scaled: out 1200×800 → 24×35, y by 32 → 7; rows x by 16 → 6."."""
    algorithm = original.resolved.algorithm
    parts = []
    for name, function in reversed(algorithm.functions.items()):
        for stage in function.stages:
            changes = list(_changes(original, small, stage)) if name in funcs else []
            if name in algorithm.outputs and not stage.number:
                i = algorithm.outputs.index(name)
                was, now = original.regions[i], small.regions[i]
                changes[:0] = [f"{_shape(was)} → {_shape(now)}"] * (was != now)
            parts += [f"{stage} {', '.join(changes)}"] * bool(changes)
    return [f"Scaled: {'; '.join(parts)}."] * bool(parts)


def differences(original: Original, small: Miniature, funcs: Collection[str]) -> Iterator[str]:
    """What the real plan does that no miniature could be found to do, and the reverse."""
    for name in funcs:
        real, drawn = reuse(original.info, name), reuse(small.info, name)
        if real is None or drawn is None:
            continue
        if (ring := original.info.lowered.realizations[name][0].ring) and ring.forgets:
            yield f"All steps of {name} are drawn, but only the last {ring.size} are kept."
        if real.recomputes and not drawn.recomputes:
            yield f"At full size, some of {name} is also computed again."
        for verb, was, now in (
            ("slide", real.slides, drawn.slides),
            ("fold", real.folds, drawn.folds),
        ):
            if was - now:
                yield f"At full size {name} {verb}s, which this grid is too small to show."
            elif now - was:
                yield f"At full size {name} does not {verb} as it does here."


def _shape(region: Region) -> str:
    return "×".join(str(extent) for _, extent in region)


def _changes(original: Original, small: Miniature, stage: StageId) -> Iterator[str]:
    resolved, constant = (original.resolved, small.resolved), original.constant
    for was, now in zip(*(r.algorithm.definition(stage).rvars for r in resolved), strict=True):
        if (before := constant(was.extent)) != (after := constant(now.extent)):
            yield f"{was.name} {before} → {after}"
    transforms = (r.funcs[stage.func].stages[stage.number].transforms for r in resolved)
    for a, b in zip(*transforms, strict=True):
        if isinstance(a, Split) and isinstance(b, Split):
            before, after = constant(a.factor), constant(b.factor)
            if before != after:
                yield f"{a.old} by {before} → {after}"
    both = [s.lowered.realizations.get(stage.func) for s in (original.info, small.info)]
    if both[0] and both[1] and not stage.number:
        for d, size in both[0][0].folds.items():
            if (fold := both[1][0].folds.get(d, size)) != size:
                yield f"ring of {size} → {fold}"
