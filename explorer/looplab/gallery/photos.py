"""A photograph to run pipelines on.

`coffee.png` is by Rachel Michetti, courtesy of Pikolo Espresso Bar. She released it under CC0,
and it is among scikit-image's sample data.
"""

from importlib.resources import files

import imageio.v3 as iio
import numpy as np
from numpy.typing import NDArray


def photo(*, gray: bool = False, zoom: int = 1) -> NDArray[np.uint8]:
    """A cup of coffee, 600×400 before `zoom` repeats each pixel along both axes.

    Its shape is (3, height, width), which a pipeline reads as `[x, y, c]`, or (height, width)
    in gray.
    """
    data = files(__package__).joinpath("coffee.png").read_bytes()
    pixels = iio.imread(data, mode="L") if gray else iio.imread(data).transpose(2, 0, 1)
    return np.ascontiguousarray(pixels.repeat(zoom, axis=-1).repeat(zoom, axis=-2), np.uint8)
