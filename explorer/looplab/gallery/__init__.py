"""Material to try looplab on."""

from looplab.gallery.photos import photo

__all__ = ["photo"]
