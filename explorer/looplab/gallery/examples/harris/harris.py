"""Harris's measure of corners, from the gradients in a window around each pixel."""

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    x, y = hl.vars("x y")
    gx, gy, moments, out = hl.funcs("gx gy moments out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(photo(gray=True, zoom=2), name="src"))
    gx[x, y] = (hl.f32(src[x + 1, y]) - src[x - 1, y]) * (1 / 255)
    gy[x, y] = (hl.f32(src[x, y + 1]) - src[x, y - 1]) * (1 / 255)
    pairs = (gx, gx), (gx, gy), (gy, gy)
    moments[x, y] = tuple(sum(f[x, y + d] * g[x, y + d] for d in (-1, 0, 1)) for f, g in pairs)
    a, b, c = (sum(moments[x + d, y][n] for d in (-1, 0, 1)) for n in range(3))
    out[x, y] = a * c - b * b - 0.05 * (a + c) * (a + c)
    out.set_estimates([(0, 1200), (0, 800)])
    return out
