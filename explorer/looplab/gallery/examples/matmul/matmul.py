"""The product of two 384×384 matrices of float32."""

import numpy as np

import loopc as hl


def build() -> hl.Func:
    rng = np.random.default_rng(0)
    a, b = (hl.Buffer(rng.random((384, 384), np.float32), name=name) for name in "ab")
    x, y = hl.vars("x y")
    acc, out = hl.funcs("acc out")
    k = hl.RDom([(0, 384)], "k")
    acc[x, y] = 0.0
    acc[x, y] += a[k.x, y] * b[x, k.x]
    out[x, y] = acc[x, y]
    out.set_estimates([(0, 384), (0, 384)])
    return out
