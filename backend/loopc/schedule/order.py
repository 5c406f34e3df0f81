"""Whether an update's loops plainly keep its answer, judged without a solver or any sizes."""

from collections.abc import Sequence

from loopc.ir.algorithm import Definition
from loopc.ir.directives import LoopKind
from loopc.ir.expr import Expr, walk
from loopc.ir.ops import Op
from loopc.ir.packets import unpacked
from loopc.schedule.resolved import StageSchedule
from loopc.schedule.transforms import Skew, Transform

IN_ORDER = (LoopKind.SERIAL, LoopKind.UNROLLED)


def natural_order(rvars: Sequence[str], transforms: Sequence[Transform]) -> list[str] | None:
    """The loops that come from `rvars`, innermost first, nested so as to run as the RDom does.

    None if a fuse or a skew may have broken that order.
    """
    order = list(rvars)
    for transform in transforms:
        indices = [order.index(name) for name in transform.sources if name in order]
        if indices and isinstance(transform, Skew):
            return None
        if len(indices) == 2 and indices[1] != indices[0] + 1:
            return None
        if indices:
            order[indices[0] : indices[-1] + 1] = transform.results
    return order


def own_calls(name: str, definition: Definition) -> list[Expr]:
    return [e for e in definition.nodes if e.op is Op.CALL and e.value[0] == name]


def own_reads(name: str, definition: Definition) -> list[tuple[Expr, ...]]:
    """The points of its own Func that one step of an update reads."""
    calls = own_calls(name, definition)
    return list(dict.fromkeys(point for call in calls for point in unpacked(call.args)))


def ordered_rvars(name: str, definition: Definition) -> list[str]:
    """The RVars whose iterations may meet at a point. In f[r.x] += g[r.x, r.y] that is r.y."""
    calls = own_calls(name, definition)
    distinct = {
        _sole_rvar(arg)
        for i, arg in enumerate(definition.args)
        if all(call.args[i] is arg for call in calls)
    }
    return [axis.name for axis in definition.rvars if axis.name not in distinct]


def _sole_rvar(e: Expr) -> str | None:
    """The RVar r, if `e` is r scaled by constants and moved by what no iteration changes."""
    for _ in range(8):
        if e.op is Op.RVAR:
            return str(e.value)
        if e.op not in (Op.ADD, Op.SUB, Op.MUL):
            break
        fixed = [arg for arg in e.args if _is_fixed(arg)]
        if len(fixed) != 1 or (e.op is Op.MUL and not (fixed[0].op is Op.CONST and fixed[0].value)):
            break
        e = e.args[e.args[0] is fixed[0]]
    return None


def _is_fixed(root: Expr) -> bool:
    return not any(e.op in (Op.RVAR, Op.CALL, Op.PACKET) for e in walk([root]))


def reordered_or_concurrent(rvars: Sequence[str], schedule: StageSchedule) -> tuple[bool, bool]:
    """Whether the iterations of `rvars` are reordered, and whether some of them run at once."""
    descendants = set(rvars)
    for transform in schedule.transforms:
        if not descendants.isdisjoint(transform.sources):
            descendants = descendants.difference(transform.sources).union(transform.results)
    dims = [dim for dim in schedule.dims if dim.name in descendants]
    reordered = natural_order(rvars, schedule.transforms) != [dim.name for dim in dims]
    return reordered, any(dim.kind not in IN_ORDER for dim in dims)
