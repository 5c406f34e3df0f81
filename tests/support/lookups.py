"""Small pipelines whose bounds and indices are, in turn, affine, clamped and loaded."""

import numpy as np

import loopc as hl

x, y = hl.vars("x y")


def noise(name, *shape, high=50, dtype=np.int32):
    rng = np.random.default_rng(list(name.encode()))
    return hl.Buffer((rng.random(shape) * high).astype(dtype), name=name)


def matmul(size=24):
    a, b = (noise(name, size, size, high=1, dtype=np.float32) for name in "ab")
    k, product = hl.RDom([(0, size)], "k"), hl.Func("product")
    product[x, y] = 0.0
    product[x, y] += a[k.x, y] * b[x, k.x]
    return product


def shifted_rows():
    """Each row of `out` is a row of `f`, which a table chooses and another shifts."""
    table, shift = noise("table", 6, high=9), noise("shift", 6, high=5)
    f, out = hl.funcs("f out")
    f[x, y] = 3 * x + y * y
    out[x, y] = f[x + hl.clamp(shift[y], 0, 4), hl.clamp(table[y], 0, 8)]
    return out


def ragged():
    """At `out.y`, the part of `f` that is needed has a length that is loaded."""
    lengths = noise("lengths", 6, high=12)
    f, out = hl.funcs("f out")
    f[x, y] = x * x + y
    out[x, y] = f[hl.min(x, hl.clamp(lengths[y], 0, 11)), y]
    return out


def histogram():
    image, r, bins = noise("image", 8, 8, high=16), hl.RDom([(0, 8), (0, 8)], "r"), hl.Func("bins")
    bins[x] = 0
    bins[hl.clamp(image[r.x, r.y], 0, 15)] += 1
    return bins


def wavefront(size=30):
    r, f = hl.RDom([(1, size), (1, size)], "r"), hl.Func("f")
    f[x, y] = x + y
    f[r.x, r.y] = f[r.x - 1, r.y] + f[r.x + 1, r.y - 1]
    return f
