"""Material to try looplab on: a photograph, and pipelines with schedules from plain to best.

Each folder of `examples` has a Python file, whose `build()` gives the output, and `.sched` files.
"""

from looplab.gallery.catalogue import Example, load, names, open
from looplab.gallery.photos import photo

__all__ = ["Example", "load", "names", "open", "photo"]
