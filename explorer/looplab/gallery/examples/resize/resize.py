"""Shrink a picture to two fifths with a tent filter, one axis at a time."""

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    x, y, c, at, tap = hl.vars("x y c at tap")
    weights, short, out = hl.funcs("weights short out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(photo(zoom=3), name="src"))

    def first(position: hl.Var) -> hl.Expr:
        return hl.i32((position * 5 + 1) // 2 - 2)

    # Output pixel n has its centre at 2.5 * n + 0.75 in the input.
    tent = [hl.max(2.5 - hl.abs(first(at) + n - (2.5 * at + 0.75)), 0) for n in range(6)]
    weights[at, tap] = hl.mux(tap, tent) / sum(tent)
    short[x, y, c] = sum(weights[y, n] * src[x, first(y) + n, c] for n in range(6))
    total = sum(weights[x, n] * short[first(x) + n, y, c] for n in range(6))
    out[x, y, c] = hl.u8(hl.clamp(total + 0.5, 0, 255))
    out.set_estimates([(0, 720), (0, 480), (0, 3)])
    return out
