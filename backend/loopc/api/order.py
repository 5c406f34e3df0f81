"""Run a small copy of a Plan, and record the order in which it works."""

from dataclasses import replace

from loopc.analysis.order.miniature import miniature, small_region
from loopc.analysis.order.probes import accesses, instrumented
from loopc.analysis.order.record import Order, Recorder
from loopc.api import constraints, layouts
from loopc.api.kernel import run_program
from loopc.api.plan import Plan
from loopc.ir.errors import HalideError
from loopc.ir.expr import Expr
from loopc.ir.target import as_target
from loopc.lang.snapshot import Binding
from loopc.lower import lower_detailed

#: Stores and loads in one trace. A longer run gets a smaller grid, and at last is cut short.
MOST_ACCESSES = 60_000
LARGEST_SIDE = 64
_SMALLEST_SIDE = 8


def evaluation_order(plan: Plan, *, side: int = 16, threads: int = 4) -> Order:
    """Trace the Plan's schedule on a grid of at most `side` × `side` points.

    A Plan that fits the grid is traced as it is. Otherwise its split factors shrink too, so that
    tiles, vectors and tasks stay in view. This compiles and runs code.
    """
    if not 1 <= side <= LARGEST_SIDE or threads < 1:
        raise HalideError(f"side must be from 1 to {LARGEST_SIDE}, and threads at least 1.")
    bound = _with_all_inputs(plan)
    small = _shrunk(bound, side)
    while accesses(small.survey) > MOST_ACCESSES and side > _SMALLEST_SIDE:
        small = _shrunk(bound, side := max(side // 2, _SMALLEST_SIDE))
    program = instrumented(small.survey, MOST_ACCESSES)
    recorder = Recorder(program, threads)
    run_program(replace(small, target=as_target("host")), program, recorder.receive)
    complete, notes = accesses(small.survey) <= MOST_ACCESSES, []
    if small.regions != plan.regions:
        shapes = ", ".join("×".join(str(n) for _, n in region) for region in small.regions)
        notes.append(f"Traced at {shapes}, with split factors scaled down to match.")
    definitions = (d for f in plan.resolved.algorithm.functions.values() for d in f.definitions)
    if any(_constant(bound, axis.extent) > side for d in definitions for axis in d.rvars):
        notes.append(f"Reductions stop after {side} steps.")
    if not complete:
        notes.append(f"Only the start is shown: a trace holds {MOST_ACCESSES:,} loads and stores.")
    return recorder.order(complete=complete, note=" ".join(notes))


def _constant(plan: Plan, e: Expr) -> int:
    return int(constraints.value_of(e, plan.program.sizes) or 0)


def _with_all_inputs(plan: Plan) -> Plan:
    """Zeros stand in for whatever has no data."""
    taken = plan.snapshot
    arrays = dict(taken.inputs)
    for name, source in taken.algorithm.inputs.items():
        if name not in arrays:
            layout = plan.input_layouts[name]
            arrays[name] = Binding(layouts.new_array(name, source.type.dtype, layout), layout.mins)
            arrays[name].array.fill(0)
    values = {**dict.fromkeys(taken.algorithm.parameters, 0), **plan.program.sizes.parameters}
    return replace(plan, snapshot=replace(taken, inputs=arrays, parameters=values))


def _shrunk(plan: Plan, side: int) -> Plan:
    fits = all(extent <= side for region in plan.regions for _, extent in region)
    regions = plan.regions if fits else tuple(small_region(r, side) for r in plan.regions)
    resolved = miniature(plan.resolved, side, lambda e: _constant(plan, e), factors=not fits)
    taken = plan.snapshot
    sizes = layouts.planned_sizes(resolved.algorithm, regions, taken.inputs, taken.parameters)
    lowered = lower_detailed(resolved, sizes, plan.target)
    return replace(plan, resolved=resolved, regions=regions, lowered=lowered)
