"""Six kinds of work beyond stencils and matrix products, at sizes that no vector divides."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))  # a suite is run by path, from anywhere
from workload import Workload, padded, random_array, shifts, wrap

WIDTH, HEIGHT = 2003, 1499


def colour_matrix(hl):
    """Interleaved 8-bit RGB in and out, mixed in 8.8 fixed point."""
    image = random_array((HEIGHT, WIDTH, 3), np.uint8, 256)
    matrix = ((101, 118, 37), (72, 160, 24), (45, 83, 128))
    c, x, y = hl.vars("c x y")
    photo, out = wrap(hl, image, "photo"), hl.Func("out")
    mixed = [
        hl.u8((sum(hl.u16(photo[n, x, y]) * k for n, k in enumerate(row)) + 128) >> 8)
        for row in matrix
    ]
    out[c, x, y] = hl.mux(c, mixed)

    def tune():
        out.output_buffer().dim(1).set_stride(3)
        out.bound(c, 0, 3).unroll(c).vectorize(x, 32).parallel(y, 16)

    def numpy():
        planes = [image[..., n].astype(np.uint16) for n in range(3)]
        sums = [sum(plane * k for plane, k in zip(planes, row, strict=True)) for row in matrix]
        return np.stack([((s + 128) >> 8).astype(np.uint8) for s in sums], axis=-1)

    return Workload(output=out, shape=image.shape, dtype=np.uint8, tune=tune, numpy=numpy)


def resample(hl, width=1283, height=961):
    """A separable cubic resize by 1.56, with its positions and weights in tables."""
    image = random_array((HEIGHT, WIDTH), np.float32)

    def table(old, new):
        centre = (np.arange(new) + 0.5) * old / new - 0.5
        first = np.clip(np.floor(centre).astype(np.int32) - 1, 0, old - 4)
        d = np.abs(first + np.arange(4)[:, None] - centre)
        weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
        return first, np.where(d < 2, weights, 0).astype(np.float32)

    left, across = table(WIDTH, width)
    top, down = table(HEIGHT, height)
    x, y, strip, row = hl.vars("x y strip row")
    squashed, out = hl.funcs("squashed out")
    source = wrap(hl, image, "source")
    x0 = hl.clamp(wrap(hl, left, "left")[x], 0, WIDTH - 4)
    y0 = hl.clamp(wrap(hl, top, "top")[y], 0, HEIGHT - 4)
    wx, wy = wrap(hl, across, "across"), wrap(hl, down, "down")
    squashed[x, y] = sum(source[x, y0 + tap] * wy[y, tap] for tap in range(4))
    out[x, y] = sum(squashed[x0 + tap, y] * wx[x, tap] for tap in range(4))

    def tune():
        out.split(y, strip, row, 8).parallel(strip).vectorize(x, 8)
        squashed.compute_at(out, row).vectorize(x, 16)

    def numpy():
        rows = sum(image[top + tap] * down[tap, :, None] for tap in range(4))
        return sum(rows[:, left + tap] * across[tap] for tap in range(4))

    return Workload(
        output=out,
        shape=(height, width),
        dtype=np.float32,
        tune=tune,
        tolerance=1e-5,
        numpy=numpy,
        flops=7 * height * (WIDTH + width),
    )


def tone_curve(hl):
    """12-bit samples to 8 bits, through a table that the pipeline computes first."""
    raw = random_array((HEIGHT, WIDTH), np.uint16, 4500)
    level, x, y = hl.vars("level x y")
    curve, out = hl.funcs("curve out")
    curve[level] = hl.u8(level * 1275 // (level * 4 + 4095))
    out[x, y] = curve[hl.i32(hl.min(wrap(hl, raw, "raw")[x, y], 4095))]

    def tune():
        curve.compute_root().vectorize(level, 8)
        out.vectorize(x, 16).parallel(y, 16)

    def numpy():
        levels = np.arange(4096)
        return (levels * 1275 // (levels * 4 + 4095)).astype(np.uint8)[np.minimum(raw, 4095)]

    return Workload(output=out, shape=raw.shape, dtype=np.uint8, tune=tune, numpy=numpy)


def sobel(hl):
    """8-bit edges by way of 16-bit sums, absolute differences and a saturating cast."""
    image = random_array((HEIGHT, WIDTH), np.uint8, 96)
    x, y = hl.vars("x y")
    wide, along_x, along_y, out = hl.funcs("wide along_x along_y out")
    wide[x, y] = hl.u16(padded(hl, image, "image")[x, y])
    along_x[x, y] = wide[x - 1, y] + 2 * wide[x, y] + wide[x + 1, y]
    along_y[x, y] = wide[x, y - 1] + 2 * wide[x, y] + wide[x, y + 1]
    horizontal = hl.absd(along_x[x, y - 1], along_x[x, y + 1])
    vertical = hl.absd(along_y[x - 1, y], along_y[x + 1, y])
    out[x, y] = hl.u8(hl.min(horizontal + vertical, 255))

    def tune():
        out.vectorize(x, 32).parallel(y, 32)

    def numpy():
        at, taps = shifts(image.astype(np.int16), 1), ((-1, 1), (0, 2), (1, 1))
        gx = sum((at(1, d) - at(-1, d)) * k for d, k in taps)
        gy = sum((at(d, 1) - at(d, -1)) * k for d, k in taps)
        return np.minimum(abs(gx) + abs(gy), 255).astype(np.uint8)

    return Workload(output=out, shape=image.shape, dtype=np.uint8, tune=tune, numpy=numpy)


def transpose(hl):
    """16-bit values, by 8×8 blocks that are read by rows, turned in registers and written."""
    matrix = random_array((HEIGHT, WIDTH), np.uint16, 65536)
    x, y, xo, yo, xi, yi, xt, yt = hl.vars("x y xo yo xi yi xt yt")
    block, out = hl.funcs("block out")
    block[x, y] = wrap(hl, matrix, "matrix")[x, y]
    out[x, y] = block[y, x]

    def tune():
        out.tile(x, y, xo, yo, x, y, 64, 64).tile(x, y, xt, yt, xi, yi, 8, 8)
        out.vectorize(xi).unroll(yi).parallel(yo)
        block.compute_at(out, xt).vectorize(x, 8).unroll(y)

    return Workload(
        output=out, shape=(WIDTH, HEIGHT), dtype=np.uint16, tune=tune, numpy=matrix.T.copy
    )


def row_norm(hl):
    """Each row less its mean, over its standard deviation: two sums along the vector dimension."""
    data = random_array((HEIGHT, WIDTH), np.float32)
    x, y, lane = hl.vars("x y lane")
    total, spread, scale, out = hl.funcs("total spread scale out")
    values, r = wrap(hl, data, "values"), hl.RDom([(0, WIDTH)], "r")
    total[y] = 0.0
    total[y] += values[r.x, y]
    mean = total[y] / WIDTH
    spread[y] = 0.0
    spread[y] += (values[r.x, y] - mean) * (values[r.x, y] - mean)
    scale[y] = 1.0 / hl.sqrt(spread[y] / WIDTH + 2**-16)
    out[x, y] = (values[x, y] - mean) * scale[y]

    def tune():
        strip, row = hl.vars("strip row")
        out.split(y, strip, row, 8).parallel(strip).vectorize(x, 16)
        scale.compute_at(out, row)
        for f in (total, spread):
            outer, inner = hl.RVar("outer"), hl.RVar("inner")
            lanes = (
                f.compute_at(out, row).update().split(r.x, outer, inner, 32).rfactor(inner, lane)
            )
            lanes.compute_at(out, row).vectorize(lane, 32)
            lanes.update().reorder(lane, outer).vectorize(lane, 32)

    def numpy():
        centred = data - data.mean(axis=1, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + 2**-16)

    return Workload(
        output=out,
        shape=data.shape,
        dtype=np.float32,
        tune=tune,
        tolerance=1e-4,
        numpy=numpy,
        flops=6 * data.size,
    )


WORKLOADS = {
    build.__name__: build
    for build in (colour_matrix, resample, tone_curve, sobel, transpose, row_norm)
}
