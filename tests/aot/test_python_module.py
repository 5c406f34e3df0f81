"""The module that `shared=True` writes."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import loopc as hl
from support.libraries import build_module, pixels, run, shade, shaded

pytestmark = pytest.mark.xdist_group("aot-python")
x, y = hl.vars("x y")

ALONE = """
import importlib.util, sys
sys.path[:0] = sys.argv[1:]
assert not any(map(importlib.util.find_spec, ["loopc", "looplab", "llvmlite"]))
import numpy as np
from shade import shade
print(shade(np.ones((3, 4), np.uint16), 2, sizes=[3, 2]).tolist())
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    plan = hl.lower(shade()[0], [13, 7], any_size=True)
    return build_module(plan, tmp_path_factory.mktemp("module"), "shade")


def test_it_needs_only_numpy(module, tmp_path):
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / path.name).symlink_to(path)
    paths = tmp_path, Path(module.__file__).parent
    done = run(sys.executable, "-I", "-S", "-c", ALONE, *paths, cwd="/")
    assert done.stdout == "[[32, 32, 32], [32, 32, 32]]\n"


def test_it_fills_an_output_or_allocates_one(module):
    src, out = pixels(21, 6), np.zeros((5, 20), np.int32)
    assert module.shade(src, 3, out) is out and (out == shaded(src, 3)).all()
    part = module.shade(gain=np.int8(3), src=src, sizes=[(2, 9), 4])
    assert part.flags.c_contiguous and (part == out[:4, 2:11]).all()
    assert module.shade(src, 3, sizes=[0, 4]).shape == (4, 0)


def test_an_input_that_overlaps_the_output_is_read_as_it_was(module):
    out = np.zeros((6, 20), np.int32)
    src = out.view(np.uint16)[:, :21]
    src[...] = before = pixels(21, 6)
    assert (module.shade(src, 1, out[:5]) == shaded(before, 1)).all()


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        (
            "src.astype('f4'), 1, out",
            RuntimeError,
            "src holds uint16, but its buffer holds float32",
        ),
        ("src[:5], 1, out", RuntimeError, "src is too small"),
        ("src.astype('>u2'), 1, out", TypeError, "src cannot be an array of >u2"),
        ("src, 1.5, out", TypeError, "gain takes one int32, not 1.5"),
        ("src, 2**32, out", ValueError, "cannot hold 4294967296"),
        ("src, 1", TypeError, r"Give an array for shade, or sizes=\[...\]"),
        ("src, 1, sizes=[20]", ValueError, "shade needs 2 sizes"),
        ("src, 1, sizes=[2**31, 1]", ValueError, "do not fit in 32 bits"),
        ("src, 1, out, sizes=[5, 20]", ValueError, "reverse of a NumPy shape"),
        ("src, 1, out.tolist()", TypeError, "shade must be an array to fill"),
        ("src, 1, np.broadcast_to(out, out.shape)", ValueError, "read-only"),
    ],
)
def test_a_mistake_is_an_exception(module, arguments, error, said):
    names = {"src": pixels(21, 6), "out": np.zeros((5, 20), np.int32), "np": np}
    with pytest.raises(error, match=said):
        eval(f"shade({arguments})", names | {"shade": module.shade})


def test_each_thread_gets_its_own_answer_or_message(module):
    def attempt(gain):
        src = pixels(gain + 2, 9)
        try:
            return (module.shade(src, gain, sizes=[gain + 1, 8]) == shaded(src, gain)).all()
        except module.Error as error:
            return gain > 100 and f"gain is {gain}," in str(error) and error.code == -10

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(attempt, [n * 37 % 200 for n in range(200)]))


def test_every_kind_of_scalar_and_output_and_any_name(tmp_path):
    """The names would end a comment or a string, or be taken for code, if they were not escaped."""
    names = ["*/ @run", 'a"""\\', "%s%n", "lambda", "sizes", "é??/\n#error", "I", "a b", "a_b"]
    types = [hl.Bool(), hl.Int(8), hl.UInt(16), hl.UInt(64), hl.Int(64)]
    types += [hl.Float(16), hl.Float(32), hl.Float(64), hl.UInt(8)]
    values = [True, -128, 65535, 2**64 - 1, -(2**63), 0.1, 0.1, 0.1, 255]
    params = [hl.Param(type_, name) for type_, name in zip(types, names, strict=True)]
    params[2].set_min_value(1)
    every, grid = hl.funcs("every grid")
    every[()] = tuple(params)
    data = np.arange(24, dtype=np.int16).reshape(4, 6)[::-1, ::2]
    grid[x, y] = hl.Buffer(data)[x, y]
    plan = hl.lower(hl.Pipeline([every, grid]), [[], [(1, 2), 4]])
    module = build_module(plan, tmp_path, "kinds", arguments=params)
    *scalars, copied = module.kinds(*values)
    assert [s.item() for s in scalars] == [
        s.dtype.type(v) for s, v in zip(scalars, values, strict=True)
    ]
    assert (copied == data[:, 1:]).all()
    with pytest.raises(module.Error, match="The Param %s%n is 0"):
        module.kinds(*values[:2], 0, *values[3:])
    run("cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", "-xc", "kinds.h", cwd=tmp_path)
