"""A 3×3 median filter, which sorts each column once and shares it among three pixels."""

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    def middle(a: hl.Expr, b: hl.Expr, c: hl.Expr) -> hl.Expr:
        return hl.max(hl.min(a, b), hl.min(hl.max(a, b), c))

    x, y, c = hl.vars("x y c")
    columns, out = hl.funcs("columns out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(photo(zoom=2), name="src"))
    three = [hl.Expr(src[x, y + d, c]) for d in (-1, 0, 1)]
    columns[x, y, c] = hl.min(*three), middle(*three), hl.max(*three)
    lows, mids, highs = ([columns[x + d, y, c][n] for d in (-1, 0, 1)] for n in range(3))
    out[x, y, c] = middle(hl.max(*lows), middle(*mids), hl.min(*highs))
    out.set_estimates([(0, 1200), (0, 800), (0, 3)])
    return out
