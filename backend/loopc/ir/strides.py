"""How fast coordinates move with each variable, away from the edges: the Jacobian of an access.

src[clamp(2*x + 1, 0, 99), y // 2]  ->  {x: 2} and {y: 0.5}
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from loopc.ir.expr import Expr, walk
from loopc.ir.ops import Op
from loopc.ir.types import INDEX

#: The slope of a coordinate that is not linear in a variable.
NONLINEAR = math.inf
#: Up to this stride the code generator loads whole vectors and shuffles them.
SHUFFLED_STRIDE = 4
#: A remainder by more than this wraps round an edge. One by less picks a phase.
_LONGEST_PHASE = 16

#: By a stage variable's name, or by a loop's depth.
Slopes = dict[Any, float]


def elements_in_word(element_bytes: int) -> int:
    """How many neighbouring elements the code generator will gather as one."""
    return max(4 // element_bytes, 2) if element_bytes < 8 else 1


def slopes_of(roots: Iterable[Expr]) -> dict[Expr, Slopes]:
    """For every node under the roots."""
    table: dict[Expr, Slopes] = {}
    for e in walk(roots):
        parts = [table[arg] for arg in e.args]
        found = {var: NONLINEAR for part in parts for var in part}
        by_constant = e.op in (Op.DIV, Op.MOD) and e.args[1].op is Op.CONST and e.args[1].value
        if e.op is Op.COORD or e.op is Op.LOOP:
            found = {e.value.label if e.op is Op.COORD else e.value.depth: 1}
        elif e.type is not INDEX:
            pass
        elif e.op is Op.LINEAR:
            pairs = list(zip(parts, e.value[0], strict=True))
            sums = {var: sum(part.get(var, 0) * k for part, k in pairs) for var in found}
            found = {var: k if math.isfinite(k) else NONLINEAR for var, k in sums.items()}
        elif by_constant and e.op is Op.DIV:
            found = {var: slope / e.args[1].value for var, slope in parts[0].items()}
        elif by_constant:
            wraps = e.args[1].value > _LONGEST_PHASE
            found = {v: k if wraps or k == NONLINEAR else 0 for v, k in parts[0].items()}
        elif e.op in (Op.MIN, Op.MAX, Op.SELECT):
            sides = parts[-2:]
            found = {
                var: max((side[var] for side in sides if var in side), key=abs, default=NONLINEAR)
                for var in found
            }
        table[e] = found
    return table


def stride_along(var: Hashable, slopes: Sequence[Slopes], strides: Sequence[int]) -> float:
    """How many elements apart an access lands for neighbouring values of a variable."""
    pairs = zip(slopes, strides, strict=True)
    return sum(abs(own[var]) * max(abs(step), 1) for own, step in pairs if var in own)
