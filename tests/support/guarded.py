"""Arrays that touch an unreadable page, so that a stray access ends the process."""

import ctypes
import mmap

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
GUARD = 16 * mmap.PAGESIZE


def guarded(array, *, at_end=True):
    """A copy whose last byte, or else whose first, is next to a guard."""
    room = -(-max(array.nbytes, 1) // mmap.PAGESIZE) * mmap.PAGESIZE
    block = np.frombuffer(mmap.mmap(-1, room + 2 * GUARD), np.uint8)
    block[GUARD:-GUARD] = 0xA5
    for start in (0, GUARD + room):
        if _libc.mprotect(block.ctypes.data + start, GUARD, 0):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    start = GUARD + (room - array.nbytes if at_end else 0)
    copy = block[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
