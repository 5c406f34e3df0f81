"""The functions that a GPU has no library for."""

import math

import numpy as np
import pytest

import loopc as hl
from support.gpu_pipelines import emulated, x

REFERENCES = {
    **{name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "tan")},
    **{name: getattr(np, name) for name in ("sinh", "cosh", "tanh")},
    **{f"a{n}": getattr(np, f"arc{n}") for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "erf": np.vectorize(math.erf),
    "pow": np.power,
    "atan2": np.arctan2,
}
SPECIAL = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-310, 710, -745, np.inf, -np.inf, np.nan]


def operands(count):
    random = np.random.default_rng(0)
    wide = random.normal(size=(2, 2000)) * 10 ** random.uniform(-12, 12, (2, 2000))
    near = random.normal(size=(2, 4000)) * random.choice([0.5, 3, 30], (2, 4000))
    pairs = np.array(np.meshgrid(SPECIAL, SPECIAL)).reshape(2, -1)
    return np.hstack([wide, near, pairs])[:count]


def computed(name, arrays, schedule="out.gpu_tile(x, xi, 64)"):
    out = hl.Func("out")
    out[x] = getattr(hl, name)(*(hl.Buffer(a, name=f"a{n}")[x] for n, a in enumerate(arrays)))
    return emulated(out, [arrays.shape[1]], schedule)()


@pytest.mark.parametrize("name", REFERENCES)
def test_float64_is_within_1e_14_of_the_c_library(name):
    arrays = operands(2 if name in ("pow", "atan2") else 1)
    with np.errstate(all="ignore"):
        expected = REFERENCES[name](*arrays)
    np.testing.assert_allclose(computed(name, arrays), expected, rtol=1e-14, atol=1e-320)


def test_float32_is_rounded_from_float64_and_the_host_agrees_bit_for_bit():
    arrays = operands(1)[:, :6000].astype(np.float32)
    on_gpu = computed("sin", arrays)
    np.testing.assert_array_max_ulp(on_gpu, np.sin(arrays[0], dtype=float).astype(np.float32), 1)
    assert np.array_equal(on_gpu, computed("sin", arrays, "out.vectorize(x, 8)"))


def test_whole_powers_are_exact():
    bases, powers = np.array(np.meshgrid([2.0, -2, 3, 10], range(16))).reshape(2, -1)
    assert np.array_equal(computed("pow", np.array([bases, powers])), bases**powers)
