"""Expressions with Python's operators, for writing formulas on floats and on their bits."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypeVar

from loopc.ir import build
from loopc.ir.expr import Expr, const
from loopc.ir.ops import RARELY, Op
from loopc.ir.types import F32, F64, U32, U64, Type

T = TypeVar("T")


class Format(NamedTuple):
    bits: Type  # the unsigned integer of the same width
    mantissa_bits: int
    bias: int

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to a whole one, which is left in the lowest bits."""
        return 1.5 * 2.0**self.mantissa_bits


FORMATS = {F32: Format(U32, 23, 127), F64: Format(U64, 52, 1023)}


class Number:
    """Comparisons give a plain Expr. `fma` says whether the machine has that instruction."""

    def __init__(self, e: Expr, fma: bool = False) -> None:
        self.e, self.fma = e, fma

    @property
    def format(self) -> Format:
        return FORMATS[self.e.type]

    def choose(self, single: T, double: T) -> T:
        return single if self.e.type == F32 else double

    def __add__(self, other: "Operand") -> "Number":
        return binary(Op.ADD, self, other)

    def __sub__(self, other: "Operand") -> "Number":
        return binary(Op.SUB, self, other)

    def __rsub__(self, other: float) -> "Number":
        return binary(Op.SUB, other, self)

    def __mul__(self, other: "Operand") -> "Number":
        return binary(Op.MUL, self, other)

    def __truediv__(self, other: "Operand") -> "Number":
        return binary(Op.DIV, self, other)

    def __rtruediv__(self, other: float) -> "Number":
        return binary(Op.DIV, other, self)

    def __and__(self, other: "Operand") -> "Number":
        return binary(Op.AND, self, other)

    def __xor__(self, other: "Operand") -> "Number":
        return binary(Op.XOR, self, other)

    def __lshift__(self, count: int) -> "Number":
        return binary(Op.SHL, self, count)

    def __rshift__(self, count: int) -> "Number":
        return binary(Op.SHR, self, count)

    def __neg__(self) -> "Number":
        return self * -1.0

    def __lt__(self, other: "Operand") -> Expr:
        return binary(Op.LT, self, other).e

    def __gt__(self, other: "Operand") -> Expr:
        return binary(Op.LT, other, self).e

    def __abs__(self) -> "Number":
        return self.call("abs")

    def equals(self, other: "Operand") -> Expr:
        return binary(Op.EQ, self, other).e

    def call(self, name: str) -> "Number":
        return Number(build.apply(Op.MATH, self.e.type, (self.e,), name), self.fma)

    def cast(self, type_: Type, op: Op = Op.CAST) -> "Number":
        return Number(build.apply(op, type_, (self.e,)), self.fma)

    def like(self, value: float) -> "Number":
        return Number(const(self.e.type, value), self.fma)

    @property
    def bits(self) -> "Number":
        return self.cast(self.format.bits, Op.BITCAST)

    @property
    def as_float(self) -> "Number":
        """The inverse of `bits`."""
        return self.cast(F32 if self.e.type.bits == 32 else F64, Op.BITCAST)


Operand = Number | float


def _apply(op: Op, operands: Sequence[Operand], *first: Expr, value: str | None = None) -> Number:
    """A Python number takes the type of the other operands."""
    model = next(each for each in operands if isinstance(each, Number))
    args = [(each if isinstance(each, Number) else model.like(each)).e for each in operands]
    made = build.apply(op, op.result_type(model.e.type), (*first, *args), value)
    return Number(made, model.fma)


def binary(op: Op, a: Operand, b: Operand) -> Number:
    return _apply(op, (a, b))


def select(test: Expr, yes: Operand, no: Operand) -> Number:
    return _apply(Op.SELECT, (yes, no), test)


def rarely(test: Expr, yes: Number, no: Number) -> Number:
    """A select whose first side is worked out only if some lane takes it."""
    return _apply(Op.SELECT, (yes, no), test, value=RARELY)


def multiply_add(a: Number, b: Operand, c: Operand) -> Number:
    return _apply(Op.FMA, (a, b, c)) if a.fma else a * b + c


def polynomial(x: Number, coefficients: Sequence[float]) -> Number:
    """Lowest power first."""
    *lower, highest = coefficients
    return reduce(lambda total, term: multiply_add(total, x, term), lower[::-1], x.like(highest))


def at_most(x: Number, hi: float) -> Number:
    """A NaN stays a NaN, here and in `clamp`."""
    return binary(Op.MIN, hi, x)


def clamp(x: Number, lo: float, hi: float) -> Number:
    return binary(Op.MAX, lo, at_most(x, hi))


def sign_bit(x: Number) -> Number:
    return x.bits & 1 << x.e.type.bits - 1


def flipped(x: Number, sign: Number) -> Number:
    """Negated where `sign`, which has no other bit, has its highest."""
    return (x.bits ^ sign).as_float


def nearest(x: Number, scale: float) -> tuple[Number, Number]:
    """The whole number nearest to a small `x * scale`, and an integer that has its low bits."""
    shifted = multiply_add(x, scale, x.format.rounder)
    return shifted - x.format.rounder, shifted.bits


def two_sum(a: Number, b: Number) -> tuple[Number, Number]:
    """The sum, and its rounding error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def halves(x: Number) -> tuple[Number, Number]:
    """Two numbers with half of the mantissa each, whose sum is x."""
    high = (x.bits & -1 << x.format.mantissa_bits // 2 + 1).as_float
    return high, x - high


def two_product(a: Number, b: Number) -> tuple[Number, Number]:
    """The product, and its rounding error."""
    product = a * b
    if a.fma:
        return product, multiply_add(a, b, -product)
    (p, q), (r, s) = halves(a), halves(b)
    return product, p * r - product + p * s + q * r + q * s
