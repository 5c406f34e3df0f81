"""Unsharp masking: add the detail that a blur of the brightness would remove."""

import numpy as np

import loopc as hl
from looplab.gallery import photo


def build() -> hl.Func:
    x, y, c = hl.vars("x y c")
    light, down, detail, out = hl.funcs("light down detail out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(photo(zoom=2), name="src"))
    amount = hl.Param(hl.Float(32), "amount", 1.5)
    bell = np.exp(-(np.arange(-4, 5) ** 2) / 8)
    taps = list(enumerate((bell / bell.sum()).tolist(), -4))
    light[x, y] = sum(hl.f32(src[x, y, n]) * share for n, share in enumerate((0.3, 0.59, 0.11)))
    down[x, y] = sum(light[x, y + d] * weight for d, weight in taps)
    detail[x, y] = light[x, y] - sum(down[x + d, y] * weight for d, weight in taps)
    out[x, y, c] = hl.u8(hl.clamp(src[x, y, c] + amount * detail[x, y], 0, 255))
    out.set_estimates([(0, 1200), (0, 800), (0, 3)])
    return out
