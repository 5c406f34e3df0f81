"""Run the passes of lowering, and check the inputs against what they find is read."""

from collections.abc import Iterator
from dataclasses import replace

from loopc.ir import index
from loopc.ir.build import implies
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.expr import TRUE
from loopc.ir.intervals import Box, between, contains
from loopc.ir.layout import Sizes, dense
from loopc.ir.program import Program, Role, Storage
from loopc.ir.target import Target
from loopc.lowering import bounds, regions
from loopc.lowering.context import Context, Restart, with_restarts
from loopc.lowering.gpu.host import check_target, device_program
from loopc.lowering.gpu.shared import SharedMemoryError
from loopc.lowering.placement import Placement
from loopc.lowering.statements import Writer, crop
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
    for name, box in read.items():
        if name not in layouts:
            ends = [(side.lo.lo, side.hi.hi - side.lo.lo + 1) for side in box]
            at = layouts[name] = dense(tuple(m for m, _ in ends), tuple(n for _, n in ends))
            context.inputs[name] = Storage(name, algorithm.inputs[name].type, Role.INPUT, *at.exprs)
    writer = Writer(context, placement)
    steps = writer.steps()
    storages = [*context.inputs.values()]
    storages += [s for r in placement.root.computed[::-1] for s in r.storages]
    for name in algorithm.outputs:
        made = next((r.storages for r in placement.realizations.get(name, ())), ())
        if not made or made[0].role is not Role.OUTPUT:
            outputs = context.outputs[name]
            storages += outputs
            if index.ZERO not in outputs[0].extent_exprs:
                function = algorithm.functions[name]
                steps.append(crop(function.stages[-1], made, outputs, outputs[0]))
                if function.starts_undefined:
                    steps.insert(0, crop(function.stages[0], outputs, made, outputs[0]))
    sizes = replace(context.sizes, inputs=layouts)
    memoized = tuple(_memoized(context, placement))
    boxes = read | context.output_regions
    rest = context.fixed, tuple(context.notes), memoized, boxes, tuple(context.prologue.lines)
    program = Program(tuple(steps), tuple(storages), algorithm, sizes, *rest)
    if context.target.gpu is not None:
        try:
            device_program(program, context.target)  # checks each launch against the GPU's limits
        except SharedMemoryError as error:
            cause = regions.wide_read(context, placement.realizations[error.func][0])
            raise ScheduleError(f"{error}{cause}") from None
    return Lowered(program, placement.root, placement.realizations, writer.nests)


def _memoized(context: Context, placement: Placement) -> Iterator[str]:
    """The Funcs that ask for it, and that have steps of their own to skip."""
    for name in (name for name, schedule in context.resolved.funcs.items() if schedule.memoize):
        r = next(iter(placement.realizations.get(name, ())), None)
        if context.target.gpu is not None:
            reason = "the target is a GPU"
        elif context.any_size:
            reason = "the code is for any size"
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


def _input_region(context: Context, placement: Placement, name: str) -> Box:
    root, uses = placement.root, placement.uses[name]
    box = bounds.read_by(name, ((u.body, regions.padded(u, u.domains[root])) for u in uses))
    if box is None:
        return (between(0, -1),) * len(context.algorithm.inputs[name].dimensions)
    if name not in context.inputs or (inside := contains(context.inputs[name].box, box)) is TRUE:
        return box
    # Room for padding also loosens the bounds of a coordinate such as x * x, in any consumer.
    if padded := {use.stage for use in uses if any(use.padding)} or placement.rounded:
        raise Restart(no_padding=padded)
    users = ", ".join(dict.fromkeys(use.stage.func for use in uses))
    if any(map(context.is_unbounded, box)):
        raise HalideError(
            f"Nothing bounds the coordinates at which {users} reads {name}. "
            f"Clamp them, or read {name} through a boundary condition."
        )
    context.prologue.check(
        implies(bounds.any_runs(use.body for use in uses), inside),
        "input",
        *(f"The input {name} is too small: {users} needs ", *regions.spans(box)),
        *(", but it covers ", *regions.spans(context.inputs[name].box), " (in Var order). Give a "),
        f"larger input, ask for a smaller output, or read {name} through a boundary condition.",
    )
    return box
