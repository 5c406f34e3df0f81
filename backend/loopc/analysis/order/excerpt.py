"""The part of a large pipeline that one root stage computes, as a pipeline of its own.

In a miniature of a whole pyramid, a coarse level has one point and a fine one is nearly all halo.
"""

from dataclasses import replace

from loopc.analysis.features import root_stage
from loopc.analysis.program_info import ProgramInfo
from loopc.ir.algorithm import Algorithm, Definition, Function
from loopc.ir.expr import Expr, const, walk
from loopc.ir.layout import Region
from loopc.ir.ops import Op
from loopc.schedule.resolve import resolve
from loopc.schedule.resolved import ROOT, FuncSchedule, Resolved


def excerpt(
    resolved: Resolved, info: ProgramInfo, focus: str
) -> tuple[Resolved, Region, list[str]] | None:
    """Around a stored Func: the schedule, its one output's region, and the Funcs made of zeros.

    Those stand for its producers at root, unless values decide where anything is read or written.
    None if the part cannot stand alone.
    """
    algorithm = resolved.algorithm
    host = root_stage(info.lowered.realizations[focus][0].nests[0]).stage.func
    kept = _upstream(resolved, host, past_roots=False)
    stubs = [name for name in kept if name != host and resolved.funcs[name].compute == ROOT]
    if any(_is_steered_by_funcs(algorithm.functions[name]) for name in kept - {*stubs}):
        kept, stubs = _upstream(resolved, host, past_roots=True), []
    functions = {name: f for name, f in algorithm.functions.items() if name in kept}
    funcs = {name: resolved.funcs[name] for name in functions}
    for name in stubs:
        functions[name], funcs[name] = _zeros(functions[name])
    nodes = (e for f in functions.values() for d in f.definitions for e in walk(_roots(d)))
    if any(e.op is Op.SHAPE and e.value[0] not in algorithm.inputs for e in nodes):
        return None
    fused = (stage.compute_with for f in funcs.values() for stage in f.stages)
    if any(other and other.parent.func not in kept - {*stubs} for other in fused):
        return None
    funcs[host] = replace(funcs[host], memoize=False)
    part = replace(algorithm, functions=functions, outputs=(host,), requirements=())
    region = tuple((lo, hi - lo + 1) for lo, hi in info.root_boxes[host])
    return replace(resolved, algorithm=part, funcs=funcs, source=None), region, stubs


def _roots(definition: Definition) -> list[Expr]:
    return [*definition.nodes, *(e for axis in definition.rvars for e in (axis.min, axis.extent))]


def _upstream(resolved: Resolved, host: str, *, past_roots: bool) -> set[str]:
    found = {host}
    for name, function in reversed(resolved.algorithm.functions.items()):
        if name in found and (past_roots or name == host or resolved.funcs[name].compute != ROOT):
            found.update(function.producers)
    return found


def _is_steered_by_funcs(function: Function) -> bool:
    for definition in function.definitions:
        reads = (e for e in definition.nodes if e.op in (Op.CALL, Op.READ))
        deciding = [*definition.args, definition.predicate, *(a for e in reads for a in e.args)]
        if any(e.op is Op.CALL for e in walk(deciding)):
            return True
    return False


def _zeros(function: Function) -> tuple[Function, FuncSchedule]:
    values = tuple(const(type_, 0) for type_ in function.types)
    definition = Definition(function.definitions[0].args, values)
    stub = Function(function.name, function.args, (definition,))
    return stub, resolve(Algorithm({stub.name: stub}, (stub.name,), {}, {}), ()).funcs[stub.name]
