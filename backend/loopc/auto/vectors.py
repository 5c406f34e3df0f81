"""Which way the vectors of each sum run, and whether channels share them.

c[x, y] += a[k, y] * b[x, k] can have its lanes along x or along y. It can also have them along k,
and add them up at the end, which needs no transpose of a `b[k, x]`. With narrow integers, a few
neighbouring k can go into each lane along x, by a dot product instruction.
"""

from loopc.auto import patterns
from loopc.auto.dag import SMALL, DagFunc, DagStage, FunctionDag, LaneSum
from loopc.auto.decisions import Decisions
from loopc.cost.machine import Machine
from loopc.ir import build
from loopc.ir.arithmetic import floor_power
from loopc.ir.expr import TRUE
from loopc.ir.ops import COMBINERS, Op


def interleaved_channels(funcs: FunctionDag, decisions: Decisions) -> frozenset[str]:
    """The names of the short dimensions that are to stay inside the vectors, as in RGBRGB."""
    found = set()
    for func in funcs.values():
        for var in func.order if func.is_output else func.function.args:
            if var == func.vector or func.extents[var] > SMALL:
                break
            if func.vector and func.extents[var] > 1:
                found.add(var)
    chosen = found and decisions.whether(next(iter(funcs)), "interleave channels", False)
    return frozenset(found if chosen else ())


def direction(
    stage: DagStage, machine: Machine, decisions: Decisions, *, any_order: bool
) -> str | LaneSum | None:
    """Another Var for a sum's vectors, or terms to be taken together. None leaves it as it is."""
    func, x = stage.func, stage.func.vector
    product = patterns.contraction(stage)
    ways: dict[str, str | LaneSum | None] = {x or "": None}
    if not func.is_output and len(func.stages) == 2:
        longer = (var for var in stage.pure if var != x and stage.extents[var] > SMALL)
        ways |= {var: var for var in longer if patterns.contraction(stage, var)}
    best, narrow = x or "", _narrow_bytes(stage)
    if any_order and _combines_simply(stage):
        rvar = next(r for r in stage.rvars if stage.extents[r] > 1)
        dense = patterns.is_dense(stage, rvar)
        lanes = _lanes(func, narrow, machine, one_register=product is not None)
        lanes = min(lanes, floor_power(stage.extents[rvar] / 2))
        if lanes > SMALL and (product or (dense and not (x and patterns.is_dense(stage, x)))):
            ways[rvar] = LaneSum(rvar, lanes)
            best = rvar if narrow else best
        if narrow and x and _multiplies(stage) and patterns.accumulation(func):
            terms = stage.extents[rvar] if stage.extents[rvar] in (2, 4) else 0
            terms = terms or (machine.dot_terms if narrow == 1 else 2)
            if stage.extents[rvar] % terms == 0:
                ways[name := f"{x} by {terms} of {rvar}"] = LaneSum(rvar, terms)
                best = name if product and best != rvar else best
    return ways[decisions.pick(stage.id, "vectors along", best, ways)]


def _lanes(func: DagFunc, narrow: int, machine: Machine, *, one_register: bool) -> int:
    """A product's tile has many sums to hide each step's latency. Others need a wider vector."""
    if one_register:
        size = max(narrow, 4 // machine.dot_terms) if narrow else func.point_bytes
        return machine.vector_bytes // size
    return (
        machine.vector_bytes * 2 // narrow
        if narrow
        else machine.vector_bytes * 4 // func.point_bytes
    )


def _narrow_bytes(stage: DagStage) -> int:
    """The size of its operands, if it reduces integers of 8 or 16 bits, and otherwise 0."""
    sizes = [access.load.type.bytes for access in patterns.streamed(stage)]
    floats = any(e.type.is_float for e in stage.slopes)
    return max(sizes) if sizes and max(sizes) <= 2 and not floats else 0


def _multiplies(stage: DagStage) -> bool:
    value = stage.body.values[0]
    is_sum = value.op is Op.ADD and value.type.bytes == 4
    return is_sum and any(build.uncast(arg).op is Op.MUL for arg in value.args)


def _combines_simply(stage: DagStage) -> bool:
    """Whether it is `f = op(f, term)` for every term, which can be reduced across lanes."""
    value, *others = stage.body.values
    own = (a.load for a in stage.accesses if a.source == stage.id.func)
    plain = not others and stage.body.predicate is TRUE and not stage.body.effects
    halves = value.type.is_float and value.type.bytes == 2
    return (
        plain and not halves and value.op in (*COMBINERS, Op.FMA) and next(own, None) in value.args
    )
