"""Refuse a stage whose unrolled and vector loops would take LLVM more than seconds."""

from collections import Counter
from collections.abc import Sequence

from loopc.ir.directives import EXPANDED_KINDS, LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import COORDS, MEMORY, Expr, walk
from loopc.ir.extremes import greatest
from loopc.ir.ops import MATHS_INSTRUCTIONS, Op
from loopc.ir.types import F64
from loopc.lowering.tree import Loop, Nest

#: Operations in one stage once its unrolled loops and wide vectors are written out.
UNROLLING_LIMIT = 50_000
_REGISTER = 16  # lanes that count as one operation
#: Code for large angles seldom runs, but is compiled. In float32 and in float64.
_LARGE_ANGLES = 90, 370
#: What is done lane by lane, for each lane.
_DIVISION, _LOOKUP, _ACCESS = 20, 8, 2


def check_size(nest: Nest, totals: Counter[Loop]) -> None:
    """`totals` has the operations so far in each outermost loop that is written out."""
    loops = [x for x in nest.loops[-1].path if x.kind in EXPANDED_KINDS]
    vector = next((loop for loop in reversed(loops) if loop.kind is LoopKind.VECTOR), None)
    lanes, copies = greatest(vector.extent) if vector else 1, 1
    for loop in loops:  # a vector loop around another is written out too
        copies *= 1 if loop is vector else greatest(loop.extent)
    if copies * max(lanes // _REGISTER, 1) <= 2:  # no schedule could make it much smaller
        return
    size = copies * _operations(nest, lanes)
    totals[loops[0]] += size
    if size <= UNROLLING_LIMIT and totals[loops[0]] > 2 * UNROLLING_LIMIT:
        raise ScheduleError(
            f"The stages inside {loops[0].label} come to over {2 * UNROLLING_LIMIT:,} operations "
            f"once it is written out. Make it shorter, or compute {nest.stage.func} outside it."
        )
    if size > UNROLLING_LIMIT:
        longest = max(loops, key=lambda loop: loop.extent.hi)
        raise ScheduleError(
            f"Unrolled and vectorized loops turn the {nest.body.nodes:,} operations of "
            f"{nest.stage} into {size:,}, and the limit is {UNROLLING_LIMIT:,}. "
            f"Split {longest.label} and unroll or vectorize only the inner part."
        )


def _operations(nest: Nest, lanes: int) -> int:
    body, across = nest.body, nest.schedule.vectorized_variables
    registers = max(lanes // _REGISTER, 1)

    def access(at: Sequence[Expr]) -> int:
        """It is a gather or a scatter if data moves it, or if lanes move it along another row."""
        moves = [
            any(e.op is Op.COORD and e.value.label in across for e in walk([c], _has_coordinates))
            for c in at
        ]
        if any(c.uses & MEMORY for c in at):
            return _LOOKUP * (lanes if any(moves) else 1)
        return _ACCESS * lanes * any(moves[1:])

    total = body.nodes * registers + sum(access(at) for at, _ in body.assignments)
    for e in walk(body.roots):
        if e.op is Op.LOAD:
            total += access(e.args)
        elif e.op in (Op.DIV, Op.MOD) and not e.type.is_float and e.args[1].op is not Op.CONST:
            total += _DIVISION * lanes
        elif e.op is Op.MATH and e.value in MATHS_INSTRUCTIONS:
            wide, is_periodic = e.type == F64, e.value in ("sin", "cos", "tan")
            count = MATHS_INSTRUCTIONS[e.value][wide] + _LARGE_ANGLES[wide] * is_periodic
            total += 2 * count * registers
    return total


def _has_coordinates(e: Expr) -> int:
    return e.uses & COORDS
