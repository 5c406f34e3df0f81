"""The buffers of a realization: their extents, order, alignment and folding."""

import math
import os

from loopc.ir import index
from loopc.ir.build import implies
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import COORDS, FALSE, TRUE, Expr, walk
from loopc.ir.intervals import Box, Interval, contains
from loopc.ir.ops import Op
from loopc.ir.program import Role, Storage
from loopc.ir.symbols import LARGE, SymbolId
from loopc.ir.text import show
from loopc.lowering import regions
from loopc.lowering.context import Context
from loopc.lowering.footprints import bound_at_entry, known_at_entry
from loopc.lowering.sliding import Window
from loopc.lowering.tree import Realization
from loopc.schedule.resolved import StorageDim

MEMORY_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
_MOST_POINTS = 1 << 48  # so that no sum of sizes in bytes overflows


def allocate(context: Context, r: Realization, window: Window) -> tuple[Storage, ...]:
    name, root = r.function.name, r.compute.path[0]
    box = regions.touched(r, r.store)
    if name in context.outputs and _fits_output(context, r, box):
        return context.outputs[name]
    whole = box if r.store is root else regions.touched(r, root)
    extents = _extents(box, known_at_entry(whole))
    _fold(context, r, window, extents)
    regions.check_bounded(context, r, tuple(Interval(index.ONE, extent) for extent in extents))
    strides, stride = [index.ONE] * len(box), index.ONE
    for dim in r.schedule.storage:
        d, what = r.function.args.index(dim.var), f"The storage of {name} along {dim.var}"
        if dim.bound is not None and d not in r.folds:
            bound = context.size(dim.bound, what, positive=True)
            needed = index.minimum(extents[d], whole[d].extent)
            text = f"{name}.bound_storage({dim.var}, ", bound, "): ", needed, " points are needed."
            context.prologue.check(implies(r.needed, index.at_most(needed, bound)), "bound", *text)
            extents[d] = bound
        align = 1 if dim.align is None else context.integer(dim.align, what, positive=True)
        strides[d] = context.prologue.named(SymbolId(name, "stride", d), stride)
        extents[d] = context.prologue.named(SymbolId(name, "extent", d), extents[d])
        padded = index.times(index.div(index.plus(extents[d], align - 1), align), align)
        stride = index.mul(strides[d], padded)
    _check_memory(context, r, extents, stride)
    role = Role.ROOT if r.store is root and r.compute is root else Role.LOCAL
    shape = tuple(side.lo for side in box), tuple(extents), tuple(strides)
    return tuple(
        Storage(name, type_, role, *shape, element, frozenset(r.folds), r.schedule.memory)
        for element, type_ in enumerate(r.function.types)
    )


def _fits_output(context: Context, r: Realization, box: Box) -> bool:
    """If not, the Func is computed elsewhere and then cropped. Halide would refuse."""
    name, own = r.function.name, context.outputs[r.function.name][0].box
    if box == own or not context.any_size or 0 in context.sizes.outputs[name][0].extents:
        return box == own
    inside = contains(own, box)
    if not (context.prologue.holds(inside) or (context.sizes.nominal and inside is not FALSE)):
        return False
    text = f"The output {name} is too small: it is computed over ", *regions.spans(box)
    context.prologue.check(inside, "output", *text, ", but covers ", *regions.spans(own), ".")
    context.output_regions[name] = box
    return True


def _extents(box: Box, whole: Box) -> list[Expr]:
    """The most that any iteration needs. Constants are best, unless they would waste much room."""
    most = [bound_at_entry(a.extent, b.extent) for a, b in zip(box, whole, strict=True)]
    ample = math.prod(n.value for n in most if n.op is Op.CONST) > LARGE
    return [
        index.minimum(n, side.extent if ample or n.uses else index.number(side.extent.hi))
        for n, side in zip(most, whole, strict=True)
    ]


def _check_memory(context: Context, r: Realization, extents: list[Expr], points: Expr) -> None:
    name, size = r.function.name, points.lo * sum(t.bytes for t in r.function.types)
    if size > MEMORY_BYTES:
        shape = " × ".join(str(extent.lo) for extent in extents)
        raise ScheduleError(
            f"{name} needs {size / 2**30:,.1f} GiB for {shape} points at "
            f"{r.store.label}, and this machine has {MEMORY_BYTES / 2**30:.1f} GiB. "
            f"Compute it further in, or inline it.{regions.wide_read(context, r)}"
        )
    fits = index.at_most(points, index.number(_MOST_POINTS))
    context.prologue.check(fits, "overflow", f"{name} would need room for ", points, " points.")


def _fold(context: Context, r: Realization, window: Window, extents: list[Expr]) -> None:
    name, args = r.function.name, r.function.args
    for dim in r.schedule.storage:
        d = args.index(dim.var)
        if r.ring and r.ring.time == d:
            continue
        if dim.fold is not None and name not in context.algorithm.outputs:
            size = _asked_fold(context, r, dim, window.live.get(d), extents[d])
        elif d not in window.live:
            continue
        elif window.live[d].hi > 1 and _is_vectorized(context, r, d):
            context.note(name, "fold", False, f"is not folded: {dim.var} is vectorized")
            continue
        else:
            size = _fold_for(window.live[d])
        if index.below(size, extents[d]) is not FALSE:
            r.folds, extents[d] = {**r.folds, d: size.hi}, size
            context.note(name, "fold", True, f"is folded to {show(size)} along {dim.var}")
        else:
            context.note(name, "fold", False, f"is not folded: its window spans all of {dim.var}")
    if r.slides and not window.live and not r.folds:
        text = f"is not folded: it comes back to old points; store it inside {r.slides[0][0].label}"
        context.note(name, "fold", False, text)


def _fold_for(live: Expr) -> Expr:
    """A power of two, so that `%` is a mask."""
    return index.number(1 << (live.value - 1).bit_length()) if live.op is Op.CONST else live


def _asked_fold(
    context: Context, r: Realization, dim: StorageDim, live: Expr | None, extent: Expr
) -> Expr:
    name, d = r.function.name, r.function.args.index(dim.var)
    assert dim.fold is not None
    size = context.size(dim.fold, f"The fold of {name} along {dim.var}", positive=True)
    live = live or bound_at_entry(regions.touched(r, r.compute)[d].extent, extent)
    used = index.minimum(live, extent)
    enough = index.at_most(used, size)
    if dim.may_widen:
        return size if enough is TRUE else index.maximum(size, _fold_for(live))
    context.prologue.check(
        implies(r.needed, enough),
        "bound",
        *(f"{name}.fold_storage({dim.var}, ", size, "): ", used, f" points along {dim.var} are "),
        f"in use at once. Fold by at least that, or compute {name} further in.",
    )
    return size


def _is_vectorized(context: Context, r: Realization, dimension: int) -> bool:
    """Whether a vector of this Func or of a consumer runs along a dimension."""
    accesses = [(nest, nest.body.writes) for nest in r.nests]
    accesses += [(use, use.body.reads[r.function.name]) for use in r.uses]
    return any(
        e.op is Op.COORD and e.value.label in nest.schedule.vectorized_variables
        for nest, sides in accesses
        for e in walk(sides[dimension], lambda e: e.uses & COORDS)
    )
