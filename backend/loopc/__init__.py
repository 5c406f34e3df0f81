"""loopc: a compiler for Halide's language that is made for trying one schedule after another.

`import loopc as hl` gives the names of Halide's Python bindings, and a few more that treat a
schedule as a value.
"""

from loopc.lang import public as _halide
from loopc.lang.public import *  # noqa: F403

__all__: list[str] = []
__all__ += _halide.__all__
