"""Run the passes of lowering, and check the inputs against what they find is read."""

from collections.abc import Iterator
from dataclasses import replace

from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.intervals import Box, between
from loopc.ir.layout import Layout, Region, Sizes, dense
from loopc.ir.program import Program, Role, Storage
from loopc.ir.target import Target
from loopc.lowering import bounds, regions
from loopc.lowering.context import Context, Restart, with_restarts
from loopc.lowering.gpu.host import check_target, device_program
from loopc.lowering.gpu.shared import SharedMemoryError
from loopc.lowering.placement import Placement
from loopc.lowering.statements import Writer, crop
from loopc.lowering.storage import output_storages
from loopc.lowering.tree import Lowered
from loopc.schedule.resolved import Resolved


def lower_resolved(
    resolved: Resolved, sizes: Sizes, target: Target, *, every_site: bool = False
) -> Lowered:
    """With `every_site`, regions are found at all loops, not only where the schedule asks."""
    check_target(resolved, target)
    return with_restarts(resolved, sizes, target, lambda context: _attempt(context, every_site))


def _attempt(context: Context, every_site: bool) -> Lowered:
    placement = Placement(context, every_site=every_site)
    algorithm = context.algorithm
    read = {name: _input_region(context, placement, name) for name in algorithm.inputs}
    layouts = dict(context.sizes.inputs)
    for name, region in read.items():
        if name not in layouts:
            at = layouts[name] = dense(tuple(m for m, _ in region), tuple(n for _, n in region))
            context.inputs[name] = Storage(name, algorithm.inputs[name].type, Role.INPUT, *at.exprs)
    writer = Writer(context, placement)
    steps = writer.steps()
    storages = [*context.inputs.values()]
    storages += [s for r in placement.root.computed[::-1] for s in r.storages]
    for name in algorithm.outputs:
        made = next((r.storages for r in placement.realizations.get(name, ())), ())
        if not made or made[0].role is not Role.OUTPUT:
            outputs = output_storages(context, name)
            storages += outputs
            if outputs[0].bytes:
                function = algorithm.functions[name]
                steps.append(crop(function.stages[-1], made, outputs, outputs[0]))
                if function.starts_undefined:
                    steps.insert(0, crop(function.stages[0], outputs, made, outputs[0]))
    sizes = replace(context.sizes, inputs=layouts)
    memoized = tuple(_memoized(context, placement))
    boxes = {name: tuple(between(m, m + n - 1) for m, n in own) for name, own in read.items()}
    boxes |= {name: own[0].box for name, own in sizes.outputs.items()}
    rest = context.fixed, tuple(context.notes), memoized, boxes
    program = Program(tuple(steps), tuple(storages), algorithm, sizes, *rest)
    if context.target.gpu is not None:
        try:
            device_program(program, context.target)  # checks each launch against the GPU's limits
        except SharedMemoryError as error:
            cause = regions.wide_read(context, placement.realizations[error.func][0])
            raise ScheduleError(f"{error}{cause}") from None
    return Lowered(program, placement.root, placement.realizations, writer.nests, read)


def _memoized(context: Context, placement: Placement) -> Iterator[str]:
    """The Funcs that ask for it, and that have steps of their own to skip."""
    for name in (name for name, schedule in context.resolved.funcs.items() if schedule.memoize):
        r = next(iter(placement.realizations.get(name, ())), None)
        if context.target.gpu is not None:
            reason = "the target is a GPU"
        elif name in context.algorithm.outputs:
            reason = "it is an output"
        elif r is None or r.compute is not placement.root:
            reason = "it is not computed at root"
        elif any(nest.loops[0].shared for nest in r.nests):
            reason = "it shares its loops"
        else:
            context.note(name, "memoize", True, "memoized, so computed only when its inputs change")
            yield name
            continue
        context.note(name, "memoize", False, f"not memoized, since {reason}")


def _input_region(context: Context, placement: Placement, name: str) -> Region:
    root, uses = placement.root, placement.uses[name]
    box = bounds.read_by(name, ((u.body, regions.padded(u, u.domains[root])) for u in uses))
    if box is None:
        return ((0, 0),) * len(context.algorithm.inputs[name].dimensions)
    region = tuple((side.lo.lo, side.hi.hi - side.lo.lo + 1) for side in box)
    layout = context.sizes.inputs.get(name)
    if layout is None or _contains(layout, box):
        return region
    # Room for padding also loosens the bounds of a coordinate such as x * x, in any consumer.
    if padded := {use.stage for use in uses if any(use.padding)} or placement.rounded:
        raise Restart(no_padding=padded)
    users = ", ".join(dict.fromkeys(use.stage.func for use in uses))
    if any(extent >= 1 << 31 for _, extent in region):
        raise HalideError(
            f"Nothing bounds the coordinates at which {users} reads {name}. "
            f"Clamp them, or read {name} through a boundary condition."
        )
    raise HalideError(
        f"The input {name} is too small: {users} needs {_spans(region)}, but it covers "
        f"{_spans(tuple(zip(layout.mins, layout.extents, strict=True)))} (in Var order). Give a "
        f"larger input, ask for a smaller output, or read {name} through a boundary condition."
    )


def _contains(layout: Layout, box: Box) -> bool:
    sides = zip(layout.mins, layout.extents, box, strict=True)
    return all(start <= side.lo.lo and side.hi.hi < start + extent for start, extent, side in sides)


def _spans(region: Region) -> str:
    return " × ".join(f"[{start}, {start + extent - 1}]" for start, extent in region)
