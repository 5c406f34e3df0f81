"""A 3×3 convolution layer of a neural network, from 32 channels to 64, with a ReLU."""

import numpy as np

import loopc as hl


def build() -> hl.Func:
    rng = np.random.default_rng(0)
    src = hl.Buffer(rng.standard_normal((50, 50, 32), np.float32), name="src")
    weights = hl.Buffer(rng.standard_normal((3, 3, 32, 64), np.float32), name="weights")
    c, x, y = hl.vars("c x y")
    acc, out = hl.funcs("acc out")
    r = hl.RDom([(0, 32), (0, 3), (0, 3)], "r")
    acc[c, x, y] = 0.0
    acc[c, x, y] += src[r.x, x + r.y, y + r.z] * weights[c, r.x, r.y, r.z]
    out[c, x, y] = hl.max(acc[c, x, y], 0)
    out.set_estimates([(0, 64), (0, 48), (0, 48)])
    return out
