"""Edit distances from a text to each prefix of another: every cell needs three neighbours."""

import numpy as np

import loopc as hl

LENGTH = 4000


def build() -> hl.Func:
    i, j = hl.vars("i j")
    cost, out = hl.funcs("cost out")
    r = hl.RDom([(1, LENGTH), (1, LENGTH)], "r")
    letters = np.random.default_rng(0).integers(0, 4, (2, LENGTH), np.uint8)
    texts = hl.Buffer(letters, name="texts")
    cost[i, j] = i + j
    change = cost[r.x - 1, r.y - 1] + hl.i32(texts[r.x - 1, 0] != texts[r.y - 1, 1])
    cost[r.x, r.y] = hl.min(change, hl.min(cost[r.x - 1, r.y], cost[r.x, r.y - 1]) + 1)
    out[i] = cost[i, LENGTH]
    out.set_estimates([(0, LENGTH + 1)])
    return out
