"""Halide's binary interface: the layout of a `halide_buffer_t`, its types and its error codes."""

from enum import IntEnum

from loopc.ir.types import Type

#: The byte offsets of a `halide_buffer_t`'s fields.
DEVICE, HOST, FLAGS, TYPE, RANK, DIMENSIONS = 0, 16, 24, 32, 36, 40
#: A `halide_dimension_t` is a min, an extent, a stride and flags, of 32 bits each.
DIMENSION_BYTES = 16
DEVICE_DIRTY = 2

#: In the order of `halide_type_code_t`.
TYPE_CODES = ("int", "uint", "float", "handle", "bfloat")
#: The room for an error's message, with its final zero.
MESSAGE_BYTES = 1024


class Error(IntEnum):
    """The members of `halide_error_code_t` that a library returns."""

    GENERIC_ERROR = -1
    EXPLICIT_BOUNDS_TOO_SMALL = -2
    BAD_TYPE = -3
    ACCESS_OUT_OF_BOUNDS = -4
    BUFFER_EXTENTS_TOO_LARGE = -6
    CONSTRAINT_VIOLATED = -8
    PARAM_TOO_SMALL = -9
    PARAM_TOO_LARGE = -10
    OUT_OF_MEMORY = -11
    BUFFER_ARGUMENT_IS_NULL = -12
    UNALIGNED_HOST_PTR = -24
    REQUIREMENT_FAILED = -27
    BUFFER_EXTENTS_NEGATIVE = -28
    HOST_IS_NULL = -34
    BAD_DIMENSIONS = -43
    DEVICE_DIRTY_WITH_NO_DEVICE_SUPPORT = -44


def type_word(type_: Type) -> int:
    """The 32 bits of a `halide_type_t`: a code, the bits, and one lane. A bool is a uint1."""
    code = TYPE_CODES.index("uint" if type_.code == "bool" else type_.code)
    return code | type_.bits << 8 | 1 << 16
