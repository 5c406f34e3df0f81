"""Histogram equalisation: count the levels, add the counts up, and look each pixel up."""

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    x, y, level = hl.vars("x y level")
    counts, below, curve, out = hl.funcs("counts below curve out")
    src = hl.Buffer(photo(gray=True, zoom=2), name="src")
    pixel, step = hl.RDom([(0, 1200), (0, 800)], "pixel"), hl.RDom([(1, 255)], "step")
    counts[level] = 0
    counts[hl.i32(src[pixel.x, pixel.y])] += 1
    below[level] = counts[level]
    below[step.x] += below[step.x - 1]
    curve[level] = hl.u8(below[level] * 255 // (1200 * 800))
    out[x, y] = curve[hl.i32(src[x, y])]
    out.set_estimates([(0, 1200), (0, 800)])
    return out
