"""Updates that step through time: each writes every point once, from points a few steps back.

    u[r.x, r.y] = u[r.x - 1, r.y - 1] + u[r.x + 1, r.y - 2]   ->   time is r.y, and it looks back 2

Time is the outermost RVar. It may run forwards or backwards along its dimension.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from loopc.ir.algorithm import Definition, Function
from loopc.ir.expr import TRUE, Expr, const, rewrite, walk, with_args
from loopc.ir.ops import Op
from loopc.ir.types import I32
from loopc.schedule.order import own_reads

#: Coordinates and distances below this cannot wrap when they are added.
FARTHEST = 1 << 30
_KNOWN = (Op.CONST, Op.PARAM, Op.SHAPE)


class Sweep(NamedTuple):
    """An update writes one dimension at `sign * rvar + start`. With no RVar it is one plane."""

    rvar: str | None
    sign: int
    start: Expr  # over shapes and Params


#: By dimension. One that is written at a Var is left out.
Sweeps = dict[int, Sweep]


class Recurrence(NamedTuple):
    """The last update of a Func. The definitions before it only give the starting values."""

    sweeps: tuple[Sweeps, ...]  # of each update
    time: int  # the dimension
    steps: int  # how many a point must be kept for, when the iterations run in the RDom's order


def is_invariant(e: Expr) -> bool:
    """Whether it is made from shapes and Params, by arithmetic on integers."""
    return all((p.op in _KNOWN or p.op.is_foldable) and not p.type.is_float for p in walk([e]))


def _terms(root: Expr) -> dict[Expr | None, int]:
    """An int32 as a sum of multiples of other nodes. The constant is under None."""
    found: dict[Expr, Counter[Expr | None]] = {}
    for e in walk([root], lambda e: e.type == I32):
        parts: list[tuple[Expr, int]] = []
        if e.op in (Op.ADD, Op.SUB):
            parts = [(e.args[0], 1), (e.args[1], 1 if e.op is Op.ADD else -1)]
        elif e.op is Op.MUL:
            parts = [(a, k.value) for a, k in (e.args, e.args[::-1]) if k.op is Op.CONST][:1]
        found[e] = Counter({} if parts else {None: e.value} if e.op is Op.CONST else {e: 1})
        for arg, factor in parts:
            found[e].update({atom: k * factor for atom, k in found[arg].items()})
    return {atom: k for atom, k in found[root].items() if k}


def lags(definition: Definition, sweeps: Sweeps, at: tuple[Expr, ...]) -> dict[int, int | None]:
    """In each dimension, how many steps behind the point written another is, if that is fixed."""
    found = {}
    for d, sweep in sweeps.items():
        written, read = _terms(definition.args[d]), _terms(at[d])
        gap = written.pop(None, 0) - read.pop(None, 0)
        found[d] = gap * sweep.sign if written == read and abs(gap) < FARTHEST else None
    return found


@lru_cache(maxsize=256)
def sweeps_of(definition: Definition) -> Sweeps | None:
    """None unless the update writes a box, and each point of it once."""
    if definition.predicate is not TRUE or definition.has_packets:
        return None
    found: Sweeps = {}
    for d, arg in enumerate(definition.args):
        if arg.op is Op.VAR:
            continue
        moving = [(a, k) for a, k in _terms(arg).items() if a is not None and not is_invariant(a)]
        (start,) = rewrite(
            [arg], lambda e, args: const(I32, 0) if e.op is Op.RVAR else with_args(e, args)
        )
        match moving:
            case _ if not is_invariant(start):
                return None
            case []:
                found[d] = Sweep(None, 1, start)
            case [(rvar, 1 | -1 as sign)] if rvar.op is Op.RVAR:
                found[d] = Sweep(rvar.value, sign, start)
            case _:
                return None
    swept = sorted(sweep.rvar for sweep in found.values() if sweep.rvar)
    return found if swept == sorted(axis.name for axis in definition.rvars) else None


def recurrence_of(function: Function) -> Recurrence | None:
    name, (*starting, update) = function.name, function.definitions
    if not update.rvars or any(own_reads(name, definition) for definition in starting):
        return None
    sweeps = [own for own in map(sweeps_of, function.definitions[1:]) if own is not None]
    if len(sweeps) < len(starting):
        return None
    dimensions = {sweep.rvar: d for d, sweep in sweeps[-1].items()}
    order = [dimensions[axis.name] for axis in reversed(update.rvars)]
    steps = 0
    for at in own_reads(name, update):
        if at == update.args:  # not yet written, so it has its starting value
            continue
        behind = lags(update, sweeps[-1], at)
        leading = next((behind[d] for d in order if behind[d] != 0), 0)
        if (lag := behind[order[0]]) is None or leading is None or leading <= 0:
            return None
        # A step may overwrite the oldest point that it reads only if no other step needs that.
        steps = max(steps, lag + any(n != 0 for d, n in behind.items() if d != order[0]))
    return Recurrence(tuple(sweeps), order[0], steps) if steps else None
