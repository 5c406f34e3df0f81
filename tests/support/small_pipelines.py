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


def transpose(hl=loopc):
    (x, y), out = hl.vars("x y"), hl.Func("out")
    out[x, y] = hl.ImageParam(hl.Float(32), 2, "src")[y, x]
    return out


def pyramid(levels=8, hl=loopc):
    """Blends the Laplacian pyramids of two images, in 14 * levels - 11 Funcs from `f_0` on."""
    (x, y), made = hl.vars("x y"), []
    src = hl.ImageParam(hl.Float(32), 2, "src")

    def func(value):
        made.append(hl.Func(f"f_{len(made)}"))
        made[-1][x, y] = value
        return made[-1]

    def down(f):
        across = func((f[2 * x - 1, y] + 2 * f[2 * x, y] + f[2 * x + 1, y]) / 4)
        return func((across[x, 2 * y - 1] + 2 * across[x, 2 * y] + across[x, 2 * y + 1]) / 4)

    def up(f):
        across = func((f[x // 2, y] + f[(x + 1) // 2, y]) / 2)
        return func((across[x, y // 2] + across[x, (y + 1) // 2]) / 2)

    sides = [func(src[x, y])], [func(hl.sqrt(src[x, y]))]
    for _ in range(levels - 1):
        for side in sides:
            side.append(down(side[-1]))
    out = func(sides[0][-1][x, y] + sides[1][-1][x, y])
    for n in reversed(range(levels - 1)):
        a, b = (func(side[n][x, y] - up(side[n + 1])[x, y])[x, y] for side in sides)
        out = func(func(hl.select(hl.abs(a) > hl.abs(b), a, b))[x, y] + up(out)[x, y])
    return out
