"""The buffers of a realization: their extents, order, alignment and folding."""

import os

from loopc.ir import index
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import COORDS, walk
from loopc.ir.extremes import greatest
from loopc.ir.intervals import between
from loopc.ir.ops import Op
from loopc.ir.program import Role, Storage
from loopc.lowering import regions
from loopc.lowering.context import Context
from loopc.lowering.sliding import Window
from loopc.lowering.tree import Realization

MEMORY_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def output_storages(context: Context, name: str) -> tuple[Storage, ...]:
    types, layouts = context.algorithm.functions[name].types, context.sizes.outputs[name]
    return tuple(
        Storage(name, type_, Role.OUTPUT, *at.exprs, element)
        for element, (type_, at) in enumerate(zip(types, layouts, strict=True))
    )


def allocate(context: Context, r: Realization, window: Window) -> tuple[Storage, ...]:
    name, root = r.function.name, r.compute.path[0]
    box = regions.touched(r, r.store)
    if name in context.sizes.outputs and box == context.sizes.outputs[name][0].box:
        return output_storages(context, name)
    whole = box if r.store is root else regions.touched(r, root)
    extents = [min(greatest(a.extent), b.extent.hi) for a, b in zip(box, whole, strict=True)]
    _fold(context, r, window, extents)
    regions.check_bounded(r, tuple(between(0, extent - 1) for extent in extents))
    strides, stride = [0] * len(box), 1
    for dim in r.schedule.storage:
        d, what = r.function.args.index(dim.var), f"The storage of {name} along {dim.var}"
        if dim.bound is not None and d not in r.folds:
            if (bound := context.integer(dim.bound, what, positive=True)) < extents[d]:
                raise ScheduleError(
                    f"{name}.bound_storage({dim.var}, {bound}): {extents[d]} points are needed."
                )
            extents[d] = bound
        align = 1 if dim.align is None else context.integer(dim.align, what, positive=True)
        strides[d] = stride
        stride *= -(-extents[d] // align) * align
    if (size := stride * sum(t.bytes for t in r.function.types)) > MEMORY_BYTES:
        raise ScheduleError(
            f"{name} needs {size / 2**30:,.1f} GiB for {' × '.join(map(str, extents))} points at "
            f"{r.store.label}, and this machine has {MEMORY_BYTES / 2**30:.1f} GiB. "
            f"Compute it further in, or inline it.{regions.wide_read(context, r)}"
        )
    role = Role.ROOT if r.store is root and r.compute is root else Role.LOCAL
    shape = tuple(side.lo for side in box), index.numbers(extents), index.numbers(strides)
    return tuple(
        Storage(name, type_, role, *shape, element, frozenset(r.folds), r.schedule.memory)
        for element, type_ in enumerate(r.function.types)
    )


def _fold(context: Context, r: Realization, window: Window, extents: list[int]) -> None:
    name, args = r.function.name, r.function.args
    for dim in r.schedule.storage:
        d = args.index(dim.var)
        if dim.fold is not None and name not in context.algorithm.outputs:
            size = context.integer(dim.fold, f"The fold of {name} along {dim.var}", positive=True)
            live = window.live.get(d) or greatest(regions.touched(r, r.compute)[d].extent)
            if size < min(live, extents[d]) and dim.may_widen:
                size = 1 << (live - 1).bit_length()
            elif size < min(live, extents[d]):
                raise ScheduleError(
                    f"{name}.fold_storage({dim.var}, {size}): {min(live, extents[d])} points along "
                    f"{dim.var} are in use at once. Fold by at least that, or compute {name} "
                    f"further in."
                )
        elif d not in window.live:
            continue
        elif window.live[d] > 1 and _is_vectorized(context, r, d):
            context.note(name, "fold", False, f"is not folded: {dim.var} is vectorized")
            continue
        else:
            size = 1 << (window.live[d] - 1).bit_length()  # so that `%` is a mask
        if size < extents[d]:
            r.folds, extents[d] = {**r.folds, d: size}, size
            context.note(name, "fold", True, f"is folded to {size} along {dim.var}")
        else:
            context.note(name, "fold", False, f"is not folded: its window spans all of {dim.var}")
    if r.slides and not window.live and not r.folds:
        text = f"is not folded: it comes back to old points; store it inside {r.slides[0][0].label}"
        context.note(name, "fold", False, text)


def _is_vectorized(context: Context, r: Realization, dimension: int) -> bool:
    """Whether a vector of this Func or of a consumer runs along a dimension."""
    accesses = [(nest, nest.body.writes) for nest in r.nests]
    accesses += [(use, use.body.reads[r.function.name]) for use in r.uses]
    return any(
        e.op is Op.COORD and e.value.label in nest.schedule.vectorized_variables
        for nest, sides in accesses
        for e in walk(sides[dimension], lambda e: e.uses & COORDS)
    )
