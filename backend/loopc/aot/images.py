"""An array as the bytes that it takes in memory, under a layout that may have gaps."""

from typing import Any, NamedTuple

import numpy as np

from loopc.ir.layout import Layout
from loopc.ir.types import Type


class Image(NamedTuple):
    content: bytes  # with zeros in the gaps
    start: int  # the offset of the element at the mins


def memory_image(array: np.ndarray[Any, Any], type_: Type, layout: Layout) -> Image:
    if array.size == 0:
        return Image(b"", 0)
    strides = [type_.bytes * stride for stride in reversed(layout.strides)]
    ends = [stride * (extent - 1) for stride, extent in zip(strides, array.shape, strict=True)]
    content = bytearray(sum(map(abs, ends)) + type_.bytes)
    start = -sum(end for end in ends if end < 0)
    np.ndarray(array.shape, type_.dtype, content, start, strides)[...] = array
    return Image(bytes(content), start)
