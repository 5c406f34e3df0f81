"""A small pipeline to build libraries of, and ways to call them."""

import ctypes
import importlib.util
import subprocess
from pathlib import Path

import numpy as np

import loopc as hl

PROGRAMS = Path(__file__).parents[1] / "aot" / "programs"
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
WEIGHTS = np.int32([3, 5])


def shade():
    """The output and its arguments. It has a Func at root, a parallel loop, and a Buffer."""
    x, y = hl.vars("x y")
    src, gain = hl.ImageParam(hl.UInt(16), 2, "src"), hl.Param(hl.Int(32), "gain", 2)
    gain.set_range(0, 100)
    weights, (rows, out) = hl.Buffer(WEIGHTS, "weights"), hl.funcs("rows shade")
    rows[x, y] = src[x, y] * weights[hl.Expr(0)] + src[x + 1, y] * weights[hl.Expr(1)]
    out[x, y] = (rows[x, y] + rows[x, y + 1]) * gain
    rows.compute_root()
    out.parallel(y).vectorize(x, 4)
    return out, [src, gain]


def shaded(src, gain):
    rows = src[:, :-1] * WEIGHTS[0] + src[:, 1:] * WEIGHTS[1]
    return (rows[:-1] + rows[1:]) * gain


def pixels(width, height):
    return np.random.default_rng(width).integers(0, 1000, (height, width), np.uint16)


def build_module(plan, folder, name, **options):
    """Build the shared form, and import it."""
    plan.build(folder, name, shared=True, **options)
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def buffer_of(module, array, mins=None):
    """A halide_buffer_t that a test can spoil."""
    buffer = module._array_buffer("", array, mins or [0] * array.ndim)
    buffer.array = array
    return buffer


def query_of(module, *extents):
    return module._buffer("", [(0, extent, 0) for extent in extents])


def shape_of(buffer):
    """The min, extent and stride of each dimension."""
    return [tuple(buffer.dim[4 * d : 4 * d + 3]) for d in range(buffer.dimensions)]


def call(module, *cells):
    """The status and the message of `name_try_argv`. None is a null pointer."""
    addresses = [cell if cell is None else ctypes.addressof(cell) for cell in cells]
    message = ctypes.create_string_buffer(1024)
    status = module._library._function((ctypes.c_void_p * len(cells))(*addresses), message)
    return status, message.value.decode()


def run(*command, cwd, **options):
    """What a command prints, once it has ended well."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
