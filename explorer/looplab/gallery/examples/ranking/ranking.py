"""One round of ranking pages by their links: a sparse matrix, in CSR form, times a vector."""

import numpy as np

import loopc as hl

PAGES = 100_000


def build() -> hl.Func:
    page, out, rng = hl.Var("page"), hl.Func("out"), np.random.default_rng(0)
    offsets = np.append(0, rng.geometric(1 / 20, PAGES).cumsum()).astype(np.int32)
    count = int(offsets[-1])
    first = hl.Buffer(offsets, name="first")
    links = hl.Buffer(rng.integers(0, PAGES, count, np.int32), name="links")
    rank = hl.Buffer(rng.random(PAGES, np.float32), name="rank")
    r = hl.RDom([(first[page], first[page + 1] - first[page])], "r")
    out[page] = 0.15
    out[page] += 0.85 * rank[hl.clamp(links[hl.clamp(r.x, 0, count - 1)], 0, PAGES - 1)]
    out.set_estimates([(0, PAGES)])
    return out
