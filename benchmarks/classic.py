"""The kernels that loop schedules are usually judged on: stencils, products, scans and pyramids."""

import itertools
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))  # a suite is run by path, from anywhere
from workload import Workload, padded, random_array, shifts, wrap

WIDTH, HEIGHT = 2560, 1440
BINOMIAL = {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}


def gaussian(hl):
    """A separable 5×5 blur of 12-bit samples, with a sliding window of rows."""
    image = random_array((HEIGHT, WIDTH), np.uint16, 4096)
    x, y, band, line = hl.vars("x y band line")
    across, out = hl.funcs("across out")
    source = padded(hl, image, "image")
    across[x, y] = sum(source[x + d, y] * k for d, k in BINOMIAL.items()) >> 4
    out[x, y] = sum(across[x, y + d] * k for d, k in BINOMIAL.items()) >> 4

    def tune():
        out.split(y, band, line, 48).vectorize(x, 32).parallel(band)
        across.compute_at(out, line).store_at(out, band).vectorize(x, 32)

    def numpy():
        at = shifts(image, 2)
        at = shifts(sum(at(d, 0) * k for d, k in BINOMIAL.items()) >> 4, 2)
        return sum(at(0, d) * k for d, k in BINOMIAL.items()) >> 4

    return Workload(output=out, shape=image.shape, dtype=np.uint16, tune=tune, numpy=numpy)


def corners(hl):
    """The smaller eigenvalue of the structure tensor over 3×3 windows."""
    image = random_array((HEIGHT, WIDTH), np.float32)
    window = list(itertools.product((-1, 0, 1), repeat=2))

    def score(dx, dy, sqrt):
        xx, xy, yy = (
            sum(f(i, j) * g(i, j) for i, j in window) for f, g in ((dx, dx), (dx, dy), (dy, dy))
        )
        return xx + yy - sqrt((xx - yy) * (xx - yy) + 4 * xy * xy)

    x, y, band, line = hl.vars("x y band line")
    dx, dy, out = hl.funcs("dx dy out")
    source = padded(hl, image, "image")
    dx[x, y] = source[x + 1, y] - source[x - 1, y]
    dy[x, y] = source[x, y + 1] - source[x, y - 1]
    out[x, y] = score(lambda i, j: dx[x + i, y + j], lambda i, j: dy[x + i, y + j], hl.sqrt)

    def tune():
        out.split(y, band, line, 48).vectorize(x, 8).parallel(band)
        for gradient in (dx, dy):
            gradient.compute_at(out, line).store_at(out, band).vectorize(x, 8)

    def numpy():
        at = shifts(image, 2)
        return score(
            lambda i, j: at(i + 1, j) - at(i - 1, j),
            lambda i, j: at(i, j + 1) - at(i, j - 1),
            np.sqrt,
        )

    return Workload(
        output=out,
        shape=image.shape,
        dtype=np.float32,
        tune=tune,
        tolerance=1e-4,
        numpy=numpy,
        flops=25 * image.size,
    )


def product(hl, size=960):
    """A matrix product in 16×6 register tiles, over a packed strip of the right-hand side."""
    left, right = (random_array((size, size), np.float32, seed=seed) for seed in (1, 2))
    j, i, jt, it, jj, ii = hl.vars("j i jt it jj ii")
    packed, dot, out = hl.funcs("packed dot out")
    k = hl.RDom([(0, size)], "k").x
    packed[j, i] = wrap(hl, right, "right")[j, i]
    dot[j, i] = 0.0
    dot[j, i] += wrap(hl, left, "left")[k, i] * packed[j, k]
    out[j, i] = dot[j, i]

    def tune():
        out.tile(j, i, jt, it, jj, ii, 16, 6).reorder(it, jt).vectorize(jj).unroll(ii).parallel(jt)
        packed.compute_at(out, jt).vectorize(j, 16)
        dot.compute_at(out, it).vectorize(j, 16).unroll(i)
        dot.update().reorder(j, i, k).vectorize(j, 16).unroll(i)

    return Workload(
        output=out,
        shape=left.shape,
        dtype=np.float32,
        tune=tune,
        tolerance=1e-4,
        numpy=lambda: left @ right,
        flops=2 * size**3,
    )


def convolution(hl, side=60, depth=96):
    """A 3×3 layer of a neural network with a ReLU, channels innermost."""
    maps = random_array((side + 2, side + 2, depth), np.float32)
    filters = random_array((3, 3, depth, depth), np.float32, 2, seed=1) - 1
    n, x, y, nt, xt, nn, xx = hl.vars("n x y nt xt nn xx")
    response, out = hl.funcs("response out")
    tap = hl.RDom([(0, depth), (0, 3), (0, 3)], "tap")
    response[n, x, y] = 0.0
    response[n, x, y] += (
        wrap(hl, maps, "maps")[tap.x, x + tap.y, y + tap.z]
        * wrap(hl, filters, "filters")[n, tap.x, tap.y, tap.z]
    )
    out[n, x, y] = hl.max(0.0, response[n, x, y])

    def tune():
        out.tile(n, x, nt, xt, nn, xx, 24, 4).vectorize(nn, 8).unroll(nn).unroll(xx).parallel(y)
        response.compute_at(out, nt)
        for stage in (response, response.update().reorder(n, x, tap.x, tap.y, tap.z)):
            stage.vectorize(n, 8).unroll(n).unroll(x)

    def numpy():
        taps = itertools.product(range(3), repeat=2)
        return np.maximum(0, sum(maps[v : v + side, u : u + side] @ filters[v, u] for v, u in taps))

    return Workload(
        output=out,
        shape=(side, side, depth),
        dtype=np.float32,
        tune=tune,
        tolerance=1e-4,
        numpy=numpy,
        flops=2 * side * side * filters.size,
    )


def histogram(hl):
    """Counts of 8-bit values, made for bands of rows in parallel and then added."""
    image = random_array((HEIGHT, WIDTH), np.uint8, 256)
    value, band = hl.vars("value band")
    counts, out = hl.funcs("counts out")
    pixel = hl.RDom([(0, WIDTH), (0, HEIGHT)], "pixel")
    counts[value] = hl.u32(0)
    counts[hl.i32(wrap(hl, image, "image")[pixel.x, pixel.y])] += 1
    out[value] = counts[value]

    def tune():
        bands, lines = hl.RVar("bands"), hl.RVar("lines")
        partial = counts.update().split(pixel.y, bands, lines, 90).rfactor(bands, band)
        partial.compute_root().update().parallel(band)
        for f in (partial, counts.compute_root(), out):
            f.vectorize(value, 8)

    return Workload(
        output=out,
        shape=(256,),
        dtype=np.uint32,
        tune=tune,
        numpy=lambda: np.bincount(image.ravel(), minlength=256),
    )


def summed_area(hl):
    """Running sums down the columns, which vectorise, and then along the rows, which do not."""
    image = random_array((HEIGHT, WIDTH), np.uint8, 256)
    x, y, band, column = hl.vars("x y band column")
    out = hl.Func("out")
    down, along = hl.RDom([(1, HEIGHT - 1)], "down").x, hl.RDom([(1, WIDTH - 1)], "along").x
    out[x, y] = hl.u32(wrap(hl, image, "image")[x, y])
    out[x, down] += out[x, down - 1]
    out[along, y] += out[along - 1, y]

    def tune():
        out.vectorize(x, 16).parallel(y, 16)
        columns = out.update(0).split(x, band, column, 640).reorder(column, down, band)
        columns.vectorize(column, 16).parallel(band)
        out.update(1).parallel(y, 16)

    return Workload(
        output=out,
        shape=image.shape,
        dtype=np.uint32,
        tune=tune,
        numpy=lambda: image.cumsum(0, np.uint32).cumsum(1, np.uint32),
    )


def diffusion(hl, steps=12):
    """Steps of a four-neighbour average, all fused into one pass over each band of rows."""
    field = random_array((HEIGHT, WIDTH), np.float32)
    x, y, band, line = hl.vars("x y band line")
    states = [padded(hl, field, "field")]
    for step in range(steps):
        old, new = states[-1], hl.Func(f"step{step}")
        new[x, y] = (old[x - 1, y] + old[x + 1, y] + old[x, y - 1] + old[x, y + 1]) * 0.25
        states.append(new)
    out = states[-1]

    def tune():
        out.split(y, band, line, 360).vectorize(x, 16).parallel(band)
        for state in states[1:-1]:
            state.compute_at(out, line).store_at(out, band).vectorize(x, 16)

    def numpy():
        u = np.pad(field, steps, "edge")
        for _ in range(steps):
            u = (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1]) * 0.25
        return u

    return Workload(
        output=out,
        shape=field.shape,
        dtype=np.float32,
        tune=tune,
        tolerance=1e-5,
        numpy=numpy,
        flops=4 * steps * field.size,
    )


def bloom(hl, levels=6):
    """A glow: halve the image again and again, then add each level into the one above."""
    image = random_array((1536, WIDTH), np.float32)
    x, y = hl.vars("x y")
    quad = list(itertools.product((0, 1), repeat=2))
    halves = [padded(hl, image, "image")]
    for level in range(1, levels + 1):
        half = hl.Func(f"half{level}")
        half[x, y] = sum(halves[-1][2 * x + i, 2 * y + j] for i, j in quad) * 0.25
        halves.append(half)
    glows = [halves[-1]]
    for level in reversed(range(levels)):
        glow = hl.Func(f"glow{level}")
        glow[x, y] = halves[level][x, y] + 0.5 * glows[-1][x // 2, y // 2]
        glows.append(glow)

    def tune():
        for f in halves[1:] + glows[1:]:
            f.compute_root().vectorize(x, 8).parallel(y, 8)

    def numpy():
        sizes = [image]
        for _ in range(levels):
            sizes.append(sum(sizes[-1][j::2, i::2] for i, j in quad) * 0.25)
        total = sizes.pop()
        while sizes:
            total = sizes.pop() + 0.5 * total.repeat(2, 0).repeat(2, 1)
        return total

    return Workload(
        output=glows[-1],
        shape=image.shape,
        dtype=np.float32,
        tune=tune,
        tolerance=1e-5,
        edit=lambda: halves[2].unroll(x, 2),
        numpy=numpy,
        flops=4 * image.size,
    )


WORKLOADS = {
    build.__name__: build
    for build in (gaussian, corners, product, convolution, histogram, summed_area, diffusion, bloom)
}
