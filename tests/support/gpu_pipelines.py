"""Small pipelines with GPU schedules. Each gives (out, sizes, schedule, what NumPy computes)."""

import numpy as np

import loopc as hl

x, y, c = hl.vars("x y c")

TILED = "out.gpu_tile(x, y, xo, yo, xi, yi, 32, 8)"


def noise(*shape, dtype=np.float32):
    """Small whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(shape).integers(1, 16, shape).astype(dtype)


def blur(width=70, height=45):
    image = noise(height + 2, width + 2, dtype=np.uint16) * 99
    src, (rows, out) = hl.Buffer(image, name="src"), hl.funcs("rows out")
    rows[x, y] = (src[x, y] + src[x + 1, y] + src[x + 2, y]) // 3
    out[x, y] = (rows[x, y] + rows[x, y + 1] + rows[x, y + 2]) // 3
    across = sum(image[:, n : n + width] for n in range(3)) // 3
    schedule = """
        out.gpu_tile(x, y, xo, yo, xi, yi, 32, 8)
        rows.compute_at(out, xo).gpu_threads(x, y)
    """
    return out, [width, height], schedule, sum(across[n : n + height] for n in range(3)) // 3


def unsharp(width=50, height=37):
    image, taps = noise(3, height, width), {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(image, name="src"))
    grey, down, soft, out = hl.funcs("grey down soft out")
    grey[x, y] = src[x, y, 0] + 2 * src[x, y, 1] + src[x, y, 2]
    down[x, y] = sum(grey[x, y + d] * w for d, w in taps.items())
    soft[x, y] = sum(down[x + d, y] * w for d, w in taps.items()) / 256
    out[x, y, c] = (2 * grey[x, y] - soft[x, y]) * src[x, y, c]
    level = image[0] + 2 * image[1] + image[2]
    wide = np.pad(level, 2, mode="edge")
    tall = sum(wide[2 + d : 2 + d + height] * w for d, w in taps.items())
    smooth = sum(tall[:, 2 + d : 2 + d + width] * w for d, w in taps.items()) / 256
    schedule = """
        out.reorder(c, x, y).unroll(c).gpu_tile(x, y, xo, yo, xi, yi, 16, 16)
        soft.compute_at(out, xi)
        down.compute_at(out, xo).gpu_threads(x, y)
        grey.compute_at(out, xo).gpu_threads(x, y)
    """
    return out, [width, height, 3], schedule, (2 * level - smooth) * image


def matmul(n=64):
    left, right = noise(n, n), noise(n, n)[::-1].copy()
    a, b = hl.Buffer(left, name="a"), hl.Buffer(right, name="b")
    (acc, out), k = hl.funcs("acc out"), hl.RDom([(0, n)], "k")
    acc[x, y] = hl.f32(0)
    acc[x, y] += a[k.x, y] * b[x, k.x]
    out[x, y] = acc[x, y]
    schedule = """
        out.tile(x, y, xo, yo, x, y, 32, 32).tile(x, y, xi, yi, 4, 4)
        out.gpu_blocks(xo, yo).gpu_threads(x, y).unroll(xi).unroll(yi)
        acc.compute_at(out, xo).store_in(MemoryType.Register)
        acc.tile(x, y, xi, yi, 4, 4).gpu_threads(x, y).unroll(xi).unroll(yi)
        acc.update(0).tile(x, y, xi, yi, 4, 4).split(k.x, ko, ki, 8).reorder(xi, yi, ki, x, y, ko)
        acc.update(0).gpu_threads(x, y).unroll(xi).unroll(yi)
        tile_a = a.in_(acc)
        tile_a.compute_at(acc, ko).split(_1, _1, rest, 4).reorder(rest, _0, _1).gpu_threads(_0, _1)
        tile_b = b.in_(acc)
        tile_b.compute_at(acc, ko).split(_0, _0, rest, 4).vectorize(rest).gpu_threads(_0, _1)
    """
    return out, [n, n], schedule, left @ right


def conv_layer(channels=16, width=10, height=6):
    image, bias = noise(height + 2, width + 2, channels), noise(channels) * -1000
    filters = noise(3, 3, channels, channels)
    src, weights = hl.Buffer(image, name="src"), hl.Buffer(filters, name="weights")
    (conv, out), r = hl.funcs("conv out"), hl.RDom([(0, channels), (0, 3), (0, 3)], "r")
    conv[c, x, y] = hl.Buffer(bias, name="bias")[c]
    conv[c, x, y] += weights[c, r.x, r.y, r.z] * src[r.x, x + r.y, y + r.z]
    out[c, x, y] = hl.max(conv[c, x, y], 0.0)
    taps = (image[j : j + height, i : i + width] @ filters[j, i] for j, i in np.ndindex(3, 3))
    schedule = """
        out.tile(x, y, xo, yo, xi, yi, 4, 2).reorder(yi, c, xi, xo, yo)
        out.gpu_blocks(xo, yo).gpu_threads(c, xi).unroll(yi)
        conv.compute_at(out, c).unroll(y)
        conv.update(0).reorder(y, r.x, r.y, r.z).unroll(y)
        patch = src.in_(conv)
        patch.compute_at(out, xo).reorder(_2, _0, _1).gpu_threads(_0, _1)
    """
    return out, [channels, width, height], schedule, np.maximum(bias + sum(taps), 0)


def histogram(width=70, height=33):
    image = noise(height, width, dtype=np.uint8) ** 2
    src, out = hl.Buffer(image, name="src"), hl.Func("out")
    r = hl.RDom([(0, width), (0, height)], "r")
    out[x] = 0
    out[hl.i32(src[r.x, r.y])] += 1
    schedule = """
        out.gpu_tile(x, xo, xi, 64)
        out.update(0).atomic().gpu_tile(r.x, r.y, rxo, ryo, rxi, ryi, 32, 4)
    """
    return out, [256], schedule, np.bincount(image.ravel(), minlength=256)


def convolution(size=7, width=256, height=64):
    """Fully unrolled, so the instruction scheduler has many loads to place."""
    image, weights = noise(height + size - 1, width + size - 1), noise(size, size)
    src, out = hl.Buffer(image, name="src"), hl.Func("out")
    window = list(np.ndindex(size, size))
    out[x, y] = sum(src[x + i, y + j] * float(weights[j, i]) for j, i in window)
    expected = sum(image[j : j + height, i : i + width] * weights[j, i] for j, i in window)
    return out, [width, height], "out.gpu_tile(x, y, xo, yo, xi, yi, 64, 4)", expected


PIPELINES = [blur, unsharp, matmul, conv_layer, histogram]


def emulated(out, sizes, schedule, **keywords):
    return hl.lower(out, sizes, schedule, target="host-cuda", **keywords).compile(emulate=True)


def every_kind_of_argument():
    """Params of each width, a reversed input, a stage on the host and a loop of launches."""
    image = noise(2, 9, 40, dtype=np.int16)[:, ::-1]
    values = {"on": True, "tiny": -3, "short": 60_000, "long": -(2**40), "single": 0.5, "wide": 0.1}
    types = hl.Bool(), hl.Int(8), hl.UInt(16), hl.Int(64), hl.Float(32), hl.Float(64)
    params = [hl.Param(type_, name) for type_, name in zip(types, values, strict=True)]
    for param, value in zip(params, values.values(), strict=True):
        param.set(value)
    src, (doubled, shifted, out) = hl.Buffer(image, name="src"), hl.funcs("doubled shifted out")
    doubled[x, y, c] = src[x, y, c] * 2
    shifted[x, y, c] = doubled[x, y, c] + 1
    out[x, y, c] = hl.select(params[0], sum(map(hl.f64, params[1:]), hl.f64(shifted[x, y, c])), 0)
    schedule = f"""
        doubled.compute_root().gpu_tile(x, xi, 32).gpu_blocks(y, c)
        shifted.compute_root()
        {TILED}
    """
    return out, [40, 9, 2], schedule, sum(list(values.values())[1:], image * 2 + 1.0)


def bounded_by_shared_memory():
    """How often a loop runs, with the barriers in it, is a value that the block computed."""
    image, (steps, moved, total, out) = noise(64, dtype=np.int32), hl.funcs("steps moved total out")
    steps[x] = hl.Buffer(np.array([2], np.int32), name="half")[x] * 2
    moved[x, y] = hl.Buffer(image, name="src")[x] * y
    r = hl.RDom([(0, hl.clamp(steps[0], 0, 9))], "r")
    total[x] = 0
    total[x] += moved[63 - x, r.x]
    out[x] = total[x]
    schedule = """
        out.gpu_tile(x, xo, xi, 32)
        steps.compute_at(out, xo)
        total.compute_at(out, xo).gpu_threads(x).update(0).reorder(x, r.x).gpu_threads(x)
        moved.compute_at(total, r.x).gpu_threads(x)
    """
    return out, [64], schedule, image[::-1] * (0 + 1 + 2 + 3)
