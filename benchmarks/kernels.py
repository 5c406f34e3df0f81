"""Work of the kinds that the other suites lack, for fitting the cost model. None has a schedule."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))  # a suite is run by path, from anywhere
from workload import Workload, padded, random_array, wrap


def unscheduled(output, shape, dtype):
    return Workload(output=output, shape=shape, dtype=dtype, tune=lambda: None, tolerance=1e-4)


def byte_layer(hl, batch=96, features=768, units=384):
    """A quantized dense layer, whose weights have each unit's together."""
    (unit, n), out, k = hl.vars("unit n"), hl.Func("out"), hl.RDom([(0, features)], "k")
    data = wrap(hl, random_array((batch, features), np.uint8, 256), "data")
    weights = wrap(hl, random_array((units, features), np.int8, 100), "weights")
    out[unit, n] = hl.u8_sat(hl.sum(hl.i32(data[k.x, n]) * hl.i32(weights[k.x, unit])) >> 14)
    return unscheduled(out, (batch, units), np.uint8)


def word_filter(hl, length=1 << 19, taps=32):
    """A long filter over 16-bit sound."""
    t, out, k = hl.Var("t"), hl.Func("out"), hl.RDom([(0, taps)], "k")
    sound = wrap(hl, random_array((length + taps,), np.int16, 9000), "sound")
    shape = wrap(hl, random_array((taps,), np.int16, 900), "shape")
    out[t] = hl.i16(hl.sum(hl.i32(sound[t + k.x]) * hl.i32(shape[k.x])) >> 15)
    return unscheduled(out, (length,), np.int16)


def lens(hl, width=960, height=640):
    """Barrel distortion of interleaved RGBA, to the nearest pixel."""
    (c, x, y), out = hl.vars("c x y"), hl.Func("out")
    photo = padded(hl, random_array((height, width, 4), np.uint8, 256), "photo")
    u, v = hl.f32(x - width // 2), hl.f32(y - height // 2)
    scale = 1 - (u * u + v * v) * hl.f32(2e-7)
    out[c, x, y] = photo[c, hl.i32(u * scale) + width // 2, hl.i32(v * scale) + height // 2]
    return unscheduled(out, (height, width, 4), np.uint8)


def ripples(hl, width=1024, height=768):
    """Maths functions, one of which the neighbours share."""
    (x, y), (level, out) = hl.vars("x y"), hl.funcs("level out")
    depth = padded(hl, random_array((height, width), np.float32, 3), "depth")
    level[x, y] = hl.exp(-depth[x, y]) * hl.sin(depth[x, y] * 5)
    out[x, y] = hl.atan2(level[x + 1, y] - level[x - 1, y], level[x, y + 1] - level[x, y - 1])
    return unscheduled(out, (height, width), np.float32)


def power_step(hl, size=3072):
    """A matrix that the caches cannot hold, times a vector, and then its transpose."""
    i, (first, out), k = hl.Var("i"), hl.funcs("first out"), hl.RDom([(0, size)], "k")
    matrix = wrap(hl, random_array((size, size), np.float32), "matrix")
    first[i] = hl.sum(matrix[k.x, i] * wrap(hl, random_array((size,), np.float32), "start")[k.x])
    out[i] = hl.sum(matrix[i, k.x] * first[k.x])
    return unscheduled(out, (size,), np.float32)


def large_blur(hl, width=4096, height=3000):
    """Three light passes in float64, over more data than the caches hold."""
    (x, y), (across, down, out) = hl.vars("x y"), hl.funcs("across down out")
    field = wrap(hl, random_array((height + 2, width // 2 + 2), np.float64), "field")
    across[x, y] = field[x, y] + field[x + 1, y] + field[x + 2, y]
    down[x, y] = across[x, y] + across[x, y + 1] + across[x, y + 2]
    out[x, y] = field[x + 1, y + 1] * 2 - down[x, y] / 9
    return unscheduled(out, (height, width // 2), np.float64)


WORKLOADS = {
    build.__name__: build
    for build in (byte_layer, word_filter, lens, ripples, power_step, large_blur)
}
