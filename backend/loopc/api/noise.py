"""Data for an input that the user gave none."""

import zlib
from typing import Any

import numpy as np

from loopc.api.layouts import new_array
from loopc.ir.layout import Layout
from loopc.ir.snapshot import Binding


def noise(name: str, dtype: np.dtype[Any], layout: Layout) -> Binding:
    """Floats in [0, 1) and small integers, like the images that most pipelines expect."""
    random = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
    array = new_array(name, dtype, layout)
    if dtype.kind not in "biu":
        array[...] = random.random(array.shape, np.float32)
    else:
        most = 1 if dtype.kind == "b" else min(255, np.iinfo(dtype).max)
        array[...] = random.integers(most, size=array.shape, dtype=np.uint8, endpoint=True)
    return Binding(array, layout.mins)
