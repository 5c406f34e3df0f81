"""What a suite file is made of.

A suite defines `WORKLOADS`, a dict from names to builders. A builder takes `halide` or `loopc`
and returns a Workload, so both compilers get the same algorithm, schedule and data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_arrays = []  # Halide's Buffer holds no reference to its array


@dataclass(kw_only=True)
class Workload:
    """`shape` is the output's, in NumPy's order. The fields after `edit` are ours alone."""

    output: Any
    shape: tuple[int, ...]
    dtype: type
    tune: Callable[[], None]  # gives the Funcs their schedule
    tolerance: float = 0.0  # as a share of the largest output value
    edit: Callable[[], None] | None = None  # a small change to that schedule
    numpy: Callable[[], np.ndarray] | None = None  # the same result, as one would write it there
    flops: int = 0  # the float operations that the algorithm cannot do without


def random_array(shape, dtype, top=1.0, seed=7):
    """Seeded values from 0 up to `top`."""
    return np.random.default_rng(seed).uniform(0, top, shape).astype(dtype)


def wrap(hl, array, name):
    _arrays.append(array)
    return hl.Buffer(array, name=name)


def padded(hl, array, name):
    """An input that repeats its edges."""
    return hl.BoundaryConditions.repeat_edge(wrap(hl, array, name))


def shifts(array, radius):
    """NumPy's `padded`: gives `at(dx, dy)`, the image moved by up to `radius` each way."""
    wide = np.pad(array, [(0, 0)] * (array.ndim - 2) + [(radius, radius)] * 2, "edge")
    height, width = array.shape[-2:]
    return lambda dx, dy: wide[..., radius + dy :, radius + dx :][..., :height, :width]
