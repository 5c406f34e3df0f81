"""Small pipelines, each written once for loopc and for Halide."""

from dataclasses import dataclass, field

import numpy as np
import pytest


@dataclass
class Example:
    out: object
    sizes: list
    tune: object
    inputs: dict = field(default_factory=dict)


def noise(shape, dtype):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


def image(hl, name, array):
    kind = {"u": hl.UInt, "i": hl.Int, "f": hl.Float}[array.dtype.kind]
    param = hl.ImageParam(kind(8 * array.itemsize), array.ndim, name)
    buffer = hl.Buffer(param.type(), list(array.shape[::-1]))
    np.asarray(buffer)[...] = array
    param.set(buffer)
    return param


def sharpen(hl):
    """Its Funcs are made in a helper, so their names repeat, and one has no name."""
    x, y, c, yo, yi = hl.vars("x y c yo yi")
    data = noise((3, 30, 40), np.uint16)
    src = hl.BoundaryConditions.mirror_interior(image(hl, "src", data))
    passes = []

    def smooth(f, dx, dy):
        g = hl.Func("smooth")
        g[x, y, c] = (f[x - dx, y - dy, c] + 2 * f[x, y, c] + f[x + dx, y + dy, c]) // 4
        passes.append(g)
        return g

    gain, out = hl.Func(), hl.Func("out")
    gain[x, y, c] = hl.absd(smooth(smooth(src, 1, 0), 0, 1)[x, y, c], src[x, y, c])
    out[x, y, c] = hl.u8_sat(src[x, y, c] + gain[x, y, c])

    def tune():
        out.bound(c, 0, 3).split(y, yo, yi, 8).reorder(x, c, yi, yo).parallel(yo).vectorize(x, 16)
        passes[0].store_at(out, yo).compute_at(out, yi).vectorize(x, 16).unroll(c)
        gain.compute_at(out, yi)
        src.in_(passes[0]).compute_at(out, yo)

    return Example(out, [40, 30, 3], tune, {"src": data})


def product(hl):
    x, y, xo, yo, xi, yi = hl.vars("x y xo yo xi yi")
    acc, out = hl.funcs("acc out")
    arrays = {"a": noise((32, 9), np.float32), "b": noise((9, 32), np.float32)}
    a, b = (image(hl, name, array) for name, array in arrays.items())
    k = hl.RDom([(0, a.width())])
    acc[x, y] = 0.0
    acc[x, y] += a[k.x, y] * b[x, k.x]
    out[x, y] = acc[x, y]

    def tune():
        out.tile(x, y, xo, yo, xi, yi, 16, 4).vectorize(xi, 8).unroll(yi).parallel(yo)
        acc.compute_at(out, xo).vectorize(x, 8).unroll(y)
        acc.update().reorder(x, y, k.x).vectorize(x, 8).unroll(x).unroll(y)
        b.in_(acc).compute_at(out, xo)

    return Example(out, [32, 32], tune, arrays)


def histogram(hl):
    i, u = hl.vars("i u")
    ro, ri = hl.RVar("ro"), hl.RVar("ri")
    hist, out = hl.funcs("hist out")
    data = noise((23, 10), np.uint8)
    src, floor = image(hl, "src", data), hl.Param(hl.UInt(8), "floor", 20)
    r = hl.RDom([(0, src.width()), (0, src.height())], "r")
    r.where(src[r.x, r.y] >= floor)
    hist[i] = (0, 0)
    at = hl.i32(src[r.x, r.y]) // 8
    hist[at] = (hist[at][0] + 1, hl.max(hist[at][1], r.y))
    out[i] = (hist[i][0], hist[i][1] + hl.sum(hl.RDom([(0, 3)]).x * i))

    def tune():
        part = hist.compute_root().update().split(r.y, ro, ri, 5).rfactor(ro, u)
        part.compute_root().vectorize(i, 8).update().parallel(u)
        hist.update().vectorize(i, 8)

    return Example(out, [13], tune, {"src": data})


@pytest.fixture(params=[sharpen, product, histogram])
def example(request):
    return request.param


@pytest.fixture
def examples():
    return {f.__name__: f for f in (sharpen, product, histogram)}


@pytest.fixture
def realized():
    def run(out, sizes):
        result = out.realize(sizes)
        parts = result if isinstance(result, tuple) else [result]
        return [np.array(part).tolist() for part in parts]

    return run
