"""A wave that spreads from the photograph for 24 time steps, of which two are stored."""

import loopc as hl
from looplab.gallery import photo

WIDTH, HEIGHT, STEPS = 2400, 1600, 24


def build() -> hl.Func:
    x, y, t = hl.vars("x y t")
    u, out = hl.funcs("u out")
    r = hl.RDom([(1, WIDTH - 2), (1, HEIGHT - 2), (2, STEPS)], "r")
    u[x, y, t] = hl.f32(hl.Buffer(photo(gray=True, zoom=4), name="src")[x, y])
    around = sum(u[r.x + i, r.y + j, r.z - 1] for i, j in [(-1, 0), (1, 0), (0, -1), (0, 1)])
    u[r.x, r.y, r.z] = 0.5 * around - u[r.x, r.y, r.z - 2]
    out[x, y] = u[x, y, STEPS + 1]
    out.set_estimates([(0, WIDTH), (0, HEIGHT)])
    return out
