"""A 5×5 Gaussian blur, as a pass along the rows and a pass down the columns."""

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    x, y, c = hl.vars("x y c")
    rows, out = hl.funcs("rows out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(photo(zoom=2), name="src"))
    taps = list(enumerate((1, 4, 6, 4, 1), -2))
    rows[x, y, c] = sum(hl.u16(src[x + d, y, c]) * weight for d, weight in taps)
    out[x, y, c] = hl.u8((sum(rows[x, y + d, c] * weight for d, weight in taps) + 128) >> 8)
    out.set_estimates([(0, 1200), (0, 800), (0, 3)])
    return out
