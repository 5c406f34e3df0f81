"""A pipeline as immutable data, and the way back to the user's objects."""

from loopc.lang.buffer import Binding
from loopc.lang.capture import Snapshot, capture, current_bindings, snapshot
from loopc.lang.changes import epoch
from loopc.lang.restore import replace_directives, restore

__all__ = [
    "Binding",
    "Snapshot",
    "capture",
    "current_bindings",
    "epoch",
    "replace_directives",
    "restore",
    "snapshot",
]
