"""Conversions between float32 and the 16-bit floats, as arithmetic on their bits.

They round to nearest, with ties to even, as the machines' own instructions do.
"""

from loopc.codegen.maths.numbers import Number, binary, select
from loopc.ir.expr import Expr
from loopc.ir.ops import Op
from loopc.ir.types import BF16, F16, F32, I32, U16

_INFINITY = 0x7F800000
_REBIAS = (127 - 15) << 23  # between the exponents of float16 and float32
_LEAST_NORMAL = _REBIAS + (1 << 23)  # of float16, in the bits of a float32


def converted(e: Expr, *, has_float16: bool) -> Expr:
    """A CAST as arithmetic, if it is one that the machine has no instruction for."""
    source = e.args[0]
    if BF16 not in (e.type, source.type) and (has_float16 or F16 not in (e.type, source.type)):
        return e
    if e.type == F32:
        bits = Number(source).cast(U16, Op.BITCAST).cast(I32)
        wide = binary(Op.SHL, bits, 16) if source.type == BF16 else _from_float16(bits)
        return wide.cast(F32, Op.BITCAST).e
    bits = (_to_bfloat16 if e.type == BF16 else _to_float16)(Number(source))
    return bits.cast(U16).cast(e.type, Op.BITCAST).e


def _bits(x: Number) -> Number:
    return x.cast(I32, Op.BITCAST)


def _shortened(bits: Number, count: int) -> Number:
    odd = binary(Op.AND, binary(Op.SHR, bits, count), 1)
    return binary(Op.SHR, bits + odd + ((1 << count - 1) - 1), count)


def _to_bfloat16(x: Number) -> Number:
    return select(x.equals(x), _shortened(_bits(x), 16), 0x7FC0)


def _to_float16(x: Number) -> Number:
    size = _bits(abs(x))
    normal = binary(Op.MIN, _shortened(size - _REBIAS, 13), 0x7C00)
    # The last bit of 0.5 is worth float16's least denormal, so this addition does the rounding.
    denormal = _bits(abs(x) + 0.5) - 0x3F000000
    unsigned = select(size > _INFINITY, 0x7E00, select(size < _LEAST_NORMAL, denormal, normal))
    return binary(Op.OR, unsigned, binary(Op.AND, binary(Op.SHR, _bits(x), 16), 0x8000))


def _from_float16(bits: Number) -> Number:
    size = binary(Op.AND, bits, 0x7FFF)
    moved = binary(Op.SHL, size, 13)
    finite = select(size < 0x400, _bits(size.cast(F32) * 2.0**-24), moved + _REBIAS)
    unsigned = select(size < 0x7C00, finite, binary(Op.OR, moved, _INFINITY))
    return binary(Op.OR, unsigned, binary(Op.SHL, bits - size, 16))
