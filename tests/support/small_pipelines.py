"""Pipelines whose counts can be worked out by hand. Each takes `loopc` or `halide`.

Their inputs have no data, so they are laid out over exactly what is read.
"""

import loopc


def box_blur(hl=loopc):
    """3×3, as `rows` and then `out`, of 16-bit `src`."""
    x, y = hl.vars("x y")
    src, (rows, out) = hl.ImageParam(hl.UInt(16), 2, "src"), hl.funcs("rows out")
    rows[x, y] = src[x, y] + src[x + 1, y] + src[x + 2, y]
    out[x, y] = (rows[x, y] + rows[x, y + 1] + rows[x, y + 2]) // 9
    return out


def product(depth, hl=loopc):
    """A matrix product, summed in `dot` and copied to `out`."""
    j, i = hl.vars("j i")
    left, right = (hl.ImageParam(hl.Float(32), 2, name) for name in ("left", "right"))
    k, (dot, out) = hl.RDom([(0, depth)], "k"), hl.funcs("dot out")
    dot[j, i] = hl.f32(0)
    dot[j, i] += left[k.x, i] * right[j, k.x]
    out[j, i] = dot[j, i]
    return out


def histogram(width, height, hl=loopc):
    level = hl.Var("level")
    src, (counts, out) = hl.ImageParam(hl.UInt(8), 2, "src"), hl.funcs("counts out")
    r = hl.RDom([(0, width), (0, height)], "r")
    counts[level] = 0
    counts[hl.i32(src[r.x, r.y])] += 1
    out[level] = counts[level]
    return out


def reading(place, hl=loopc):
    """`out` doubles `copy` at `place(x, y)`, and `copy` is one more than the float `src`."""
    x, y = hl.vars("x y")
    src, (copy, out) = hl.ImageParam(hl.Float(32), 2, "src"), hl.funcs("copy out")
    copy[x, y] = src[x, y] + 1
    out[x, y] = copy[place(x, y)] * 2
    return out
