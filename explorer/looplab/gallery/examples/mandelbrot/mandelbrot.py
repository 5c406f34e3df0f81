"""The Mandelbrot set: much arithmetic, and no input at all."""

import loopc as hl


def build() -> hl.Func:
    x, y = hl.vars("x y")
    orbit, out = hl.funcs("orbit out")
    step = hl.RDom([(0, 48)], "step")
    cx, cy = (x - 450) * (1 / 200), (y - 240) * (1 / 200)
    orbit[x, y] = 0.0, 0.0, 0
    re, im, escaped = (orbit[x, y][n] for n in range(3))
    inside = re * re + im * im < 4
    orbit[x, y] = re * re - im * im + cx, 2 * re * im + cy, hl.select(inside, step.x, escaped)
    out[x, y] = hl.u8(orbit[x, y][2] * 5)
    out.set_estimates([(0, 640), (0, 480)])
    return out
