"""Run a small copy of a Plan, and record the order in which it works."""

from dataclasses import replace

from loopc.analysis.order.caption import differences, scaling
from loopc.analysis.order.excerpt import excerpt
from loopc.analysis.order.miniature import LARGEST_SIDE, Original, miniature, reuse, work
from loopc.analysis.order.probes import accesses, instrumented, nearest
from loopc.analysis.order.record import Order, Recorder
from loopc.api import layouts
from loopc.api.plan import Plan
from loopc.ir.errors import HalideError
from loopc.ir.layout import dense
from loopc.ir.snapshot import Binding
from loopc.ir.target import as_target
from loopc.lowering.driver import lower_resolved
from loopc.lowering.ragged import with_typical_rows

#: Stores and loads in one trace. A longer run gets a smaller grid, and at last is cut short.
MOST_ACCESSES = 60_000
MOST_TRACED = 5


def evaluation_order(
    plan: Plan, *, side: int = 48, threads: int = 4, focus: str | None = None
) -> Order:
    """Trace the Plan's schedule on a grid of at most `side` × `side` points.

    A Plan that fits the grid is traced as it is, and any other in a miniature of the same shape.
    Of a large pipeline, only the root stage around `focus` is traced, or with no `focus` the Funcs
    nearest to the output. It compiles and runs code.
    """
    if not 1 <= side <= LARGEST_SIDE or threads < 1:
        raise HalideError(f"side must be from 1 to {LARGEST_SIDE}, and threads at least 1.")
    plan, stubs = _with_all_inputs(plan), list[str]()
    stored = nearest(plan._lowered, focus)
    if focus is not None and len(stored) > MOST_TRACED:
        plan, stubs = _around(plan, stored[0])
    sizes = replace(plan._program.sizes, parameters=plan._snapshot.parameters)
    typical = with_typical_rows(plan._resolved, sizes)
    original = Original(typical, plan._regions, plan._info, sizes, plan.target)
    funcs = [name for name in nearest(plan._lowered, focus) if name not in stubs][:MOST_TRACED]
    small = miniature(original, side, funcs, MOST_ACCESSES)
    while len(funcs) > 2 and accesses(small.info, funcs) > MOST_ACCESSES:
        funcs.pop()
    program = instrumented(small.info, funcs, MOST_ACCESSES)
    recorder = Recorder(program, threads)
    copy = replace(plan, _resolved=small.resolved, _regions=small.regions, target=as_target("host"))
    copy._call(program).run(1, recorder.receive)
    complete = accesses(small.info, funcs) <= MOST_ACCESSES
    notes = [*scaling(original, small, funcs), *differences(original, small, funcs)]
    if not complete:
        notes.append(f"Only the start is shown: a trace holds {MOST_ACCESSES:,} loads and stores.")
    real = {name: work(plan._info, name) for name in funcs}
    # Recomputation that only the miniature has is not drawn.
    unmarked = [n for n in funcs if real[n] <= 1 and (r := reuse(small.info, n)) and r.recomputes]
    inlined = (
        name
        for name, consumers in plan._info.inlined.items()
        if plan._info.does_work(name) and any(run.nest.stage.func in funcs for run in consumers)
    )
    return recorder.order(real, unmarked)._replace(
        inlined=tuple(inlined),
        complete=complete,
        gpu=plan.target.gpu is not None,
        omitted=tuple(name for name in stored if name not in funcs),
        note=" ".join(notes),
    )


def _around(plan: Plan, focus: str) -> tuple[Plan, list[str]]:
    """An excerpt with its stubs, or the whole plan if it has none that can be lowered."""
    if (found := excerpt(plan._resolved, plan._info, focus)) is None:
        return plan, []
    resolved, region, stubs = found
    (host,) = resolved.algorithm.outputs
    layout = dense(tuple(low for low, _ in region), tuple(extent for _, extent in region))
    outputs = {host: (layout,) * len(resolved.algorithm.functions[host].types)}
    sizes = replace(plan._program.sizes, outputs=outputs)
    try:
        lowered = lower_resolved(resolved, sizes, plan.target)
    except HalideError:
        return plan, []
    return replace(plan, _resolved=resolved, _regions=(region,), _sizes=sizes, _made=lowered), stubs


def _with_all_inputs(plan: Plan) -> Plan:
    """Zeros stand in for whatever has no data."""
    taken = plan._snapshot
    arrays = dict(taken.inputs)
    for name, source in taken.algorithm.inputs.items():
        if name not in arrays:
            layout = plan._program.sizes.inputs[name]
            arrays[name] = Binding(layouts.new_array(name, source.type.dtype, layout), layout.mins)
            arrays[name].array.fill(0)
    values = {**dict.fromkeys(taken.algorithm.parameters, 0), **plan._program.sizes.parameters}
    return replace(plan, _snapshot=replace(taken, inputs=arrays, parameters=values))
