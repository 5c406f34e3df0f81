"""Twelve jobs that the autoscheduler was not developed on, each beside a library's call for it.

A builder takes `loopc` and returns a Job. `libraries.py` times both sides.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))  # a suite is run by path, from anywhere
from workload import padded, random_array, wrap

WIDTH, HEIGHT = 1920, 1080


@dataclass
class Job:
    output: Any
    library: str
    call: Callable[[], np.ndarray]  # gives the library's answer
    tolerance: float = 1e-4  # as a share of the largest output value


def opencv(output, name, *arguments, tolerance=0.0, **options):
    """It writes into one array, as our kernels do."""
    import cv2

    function = getattr(cv2, name)
    result = function(*arguments, **options)
    return Job(output, "OpenCV", lambda: function(*arguments, dst=result, **options), tolerance)


def onnx_runtime(output, operators, data, **constants):
    """A chain of (operator, further inputs, attributes), each applied to the last one's result."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    names = [f"value{n}" for n in range(len(operators) + 1)]
    nodes = [
        helper.make_node(operator, [before, *others], [after], **attributes)
        for (operator, others, attributes), before, after in zip(
            operators, names, names[1:], strict=False
        )
    ]
    shapes = {names[0]: data.shape, names[-1]: None}
    ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in shapes.items()]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "chain", *ends, weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return Job(output, "ONNX Runtime", lambda: session.run(None, {names[0]: data})[0])


def signed(shape, seed):
    return random_array(shape, np.float32, seed=seed) - np.float32(0.5)


def grey_from_rgb(hl):
    import cv2

    image, (x, y), out = random_array((HEIGHT, WIDTH, 3), np.uint8, 256), hl.vars("x y"), hl.Func()
    photo, weights = wrap(hl, image, "photo"), (9798, 19235, 3735)
    total = sum(hl.i32(photo[c, x, y]) * weight for c, weight in enumerate(weights))
    out[x, y] = hl.u8((total + (1 << 14)) >> 15)
    return opencv(out, "cvtColor", image, cv2.COLOR_RGB2GRAY, tolerance=0.005)


def median(hl):
    image, (x, y) = random_array((HEIGHT, WIDTH), np.uint8, 256), hl.vars("x y")
    photo, (low, middle, high, out) = padded(hl, image, "photo"), hl.funcs("low middle high out")

    def of_three(a, b, c):
        return hl.max(hl.min(a, b), hl.min(hl.max(a, b), c))

    column = [photo[x, y + d] for d in (-1, 0, 1)]
    low[x, y], middle[x, y], high[x, y] = hl.min(*column), of_three(*column), hl.max(*column)
    lows, middles, highs = ([f[x + d, y] for d in (-1, 0, 1)] for f in (low, middle, high))
    out[x, y] = of_three(hl.max(*lows), of_three(*middles), hl.min(*highs))
    return opencv(out, "medianBlur", image, 3)


def pyramid_down(hl):
    image, (x, y) = random_array((2 * HEIGHT, 2 * WIDTH), np.uint8, 256), hl.vars("x y")
    photo = hl.BoundaryConditions.mirror_interior(wrap(hl, image, "photo"))
    (short, out), taps = hl.funcs("short out"), list(enumerate((1, 4, 6, 4, 1), -2))
    short[x, y] = sum(hl.u16(photo[x, 2 * y + d]) * weight for d, weight in taps)
    out[x, y] = hl.u8((sum(short[2 * x + d, y] * weight for d, weight in taps) + 128) >> 8)
    return opencv(out, "pyrDown", image)


def filter_7x7(hl):
    import cv2

    image, taps = signed((HEIGHT, WIDTH), 1), signed((7, 7), 2)
    (x, y), out, r = hl.vars("x y"), hl.Func("out"), hl.RDom([(0, 7), (0, 7)], "r")
    photo = padded(hl, image, "photo")
    out[x, y] = hl.sum(wrap(hl, taps, "taps")[r.x, r.y] * photo[x + r.x - 3, y + r.y - 3])
    border = cv2.BORDER_REPLICATE
    return opencv(out, "filter2D", image, -1, taps, borderType=border, tolerance=1e-4)


def remap(hl):
    """Bilinear samples of a float image, at positions that come from two maps."""
    import cv2

    image, (x, y), out = random_array((HEIGHT, WIDTH), np.float32), hl.vars("x y"), hl.Func("out")
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    waves = columns + 9 * np.sin(rows / 40), rows + 9 * np.cos(columns / 50)
    maps = [np.float32(np.round(wave * 32) / 32) for wave in waves]  # as fine as OpenCV's steps
    photo, u, v = (
        padded(hl, image, "photo"),
        *(wrap(hl, m, n)[x, y] for m, n in zip(maps, "uv", strict=True)),
    )
    i, j = hl.i32(hl.floor(u)), hl.i32(hl.floor(v))
    above, below = (hl.lerp(photo[i, j + d], photo[i + 1, j + d], u - hl.floor(u)) for d in (0, 1))
    out[x, y] = hl.lerp(above, below, v - hl.floor(v))
    options = {"borderMode": cv2.BORDER_REPLICATE, "tolerance": 1e-4}
    return opencv(out, "remap", image, *maps, cv2.INTER_LINEAR, **options)


def gram(hl, samples=100_000, size=96):
    """A product whose summed dimension is by far the longest."""
    a, b = signed((samples, size), 1), signed((samples, size), 2)
    (j, i), out, k = hl.vars("j i"), hl.Func("out"), hl.RDom([(0, samples)], "k")
    out[j, i] += wrap(hl, a, "a")[i, k.x] * wrap(hl, b, "b")[j, k.x]
    result = np.empty((size, size), np.float32)
    return Job(out, "OpenBLAS", lambda: np.matmul(a.T, b, out=result))


def matrix_vector(hl, size=4096):
    matrix, vector = signed((size, size), 1).astype(float), signed(size, 2).astype(float)
    i, out, k = hl.Var("i"), hl.Func("out"), hl.RDom([(0, size)], "k")
    out[i] = hl.sum(wrap(hl, matrix, "matrix")[k.x, i] * wrap(hl, vector, "vector")[k.x])
    result = np.empty(size)
    return Job(out, "OpenBLAS", lambda: np.matmul(matrix, vector, out=result))


def layer_norm(hl, tokens=2048, size=768):
    data, gain, shift = signed((tokens, size), 1), signed(size, 2), signed(size, 3)
    (x, y), (mean, scale, out) = hl.vars("x y"), hl.funcs("mean scale out")
    source, r = wrap(hl, data, "source"), hl.RDom([(0, size)], "r")
    mean[y] = hl.sum(source[r.x, y]) / size
    scale[y] = 1 / hl.sqrt(hl.sum((source[r.x, y] - mean[y]) ** 2) / size + hl.f32(1e-5))
    scaled = (source[x, y] - mean[y]) * scale[y]
    out[x, y] = scaled * wrap(hl, gain, "gain")[x] + wrap(hl, shift, "shift")[x]
    chain = [("LayerNormalization", ["gain", "shift"], {})]
    return onnx_runtime(out, chain, data, gain=gain, shift=shift)


def depthwise(hl, channels=96, side=112):
    data, weights = signed((2, channels, side, side), 1), signed((channels, 1, 3, 3), 2)
    (x, y, c, n), out, r = hl.vars("x y c n"), hl.Func("out"), hl.RDom([(0, 3), (0, 3)], "r")
    source = hl.BoundaryConditions.constant_exterior(wrap(hl, data, "source"), hl.f32(0))
    taps = wrap(hl, weights, "weights")[r.x, r.y, 0, c]
    out[x, y, c, n] = hl.sum(taps * source[x + r.x - 1, y + r.y - 1, c, n])
    chain = [("Conv", ["weights"], {"group": channels, "pads": [1] * 4})]
    return onnx_runtime(out, chain, data, weights=weights)


def max_pool(hl, channels=64, side=112):
    data = signed((4, channels, side + 1, side + 1), 1)
    (x, y, c, n), out, r = hl.vars("x y c n"), hl.Func("out"), hl.RDom([(0, 3), (0, 3)], "r")
    out[x, y, c, n] = hl.maximum(wrap(hl, data, "source")[2 * x + r.x, 2 * y + r.y, c, n])
    return onnx_runtime(out, [("MaxPool", [], {"kernel_shape": [3, 3], "strides": [2, 2]})], data)


def perceptron(hl, batch=256, size=512, hidden=2048):
    data, up, down = signed((batch, size), 1), signed((size, hidden), 2), signed((hidden, size), 3)
    (unit, n), (middle, out) = hl.vars("unit n"), hl.funcs("middle out")
    first, second = hl.RDom([(0, size)], "first"), hl.RDom([(0, hidden)], "second")
    term = wrap(hl, data, "source")[first.x, n] * wrap(hl, up, "up")[unit, first.x]
    middle[unit, n] = hl.max(hl.sum(term), 0)
    out[unit, n] = hl.sum(middle[second.x, n] * wrap(hl, down, "down")[unit, second.x])
    chain = [("MatMul", ["up"], {}), ("Relu", [], {}), ("MatMul", ["down"], {})]
    return onnx_runtime(out, chain, data, up=up, down=down)


def late_convolution(hl, channels=256, side=14):
    """A late layer of a network: many channels, and rows that no vector divides."""
    data, weights = (
        signed((2, channels, side + 2, side + 2), 1),
        signed((channels, channels, 3, 3), 2),
    )
    (x, y, c, n), out = hl.vars("x y c n"), hl.Func("out")
    r = hl.RDom([(0, 3), (0, 3), (0, channels)], "r")
    taps = wrap(hl, weights, "weights")[r.x, r.y, r.z, c]
    out[x, y, c, n] = hl.sum(taps * wrap(hl, data, "source")[x + r.x, y + r.y, r.z, n])
    return onnx_runtime(out, [("Conv", ["weights"], {})], data, weights=weights)


JOBS = {
    build.__name__: build
    for build in (
        *(grey_from_rgb, median, pyramid_down, filter_7x7, remap, gram, matrix_vector),
        *(layer_norm, depthwise, max_pool, perceptron, late_convolution),
    )
}
