"""Pieces of WGSL: types, literals, operators and names.

An integer narrower than 32 bits is held in 32, extended by its sign. A 16-bit float is its bits.
"""

import math
import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from loopc.ir.types import BOOL, F32, I32, I64, LIMITS, U16, U32, U64, Type

#: A zero that the driver's compiler cannot see, and so cannot fold.
ZERO = "params.zero"
_SUFFIXES = {"i32": "", "u32": "u", "i64": "li", "u64": "lu", "f32": "f", "f64": "lf"}


class Binds(IntEnum):
    """How tightly. WGSL wants brackets wherever other operators are mixed."""

    ATOM = 0
    PRODUCT = 1
    SUM = 2
    LOOSELY = 3


class Value(NamedTuple):
    text: str
    binds: Binds = Binds.ATOM

    def __str__(self) -> str:
        return self.text

    def within(self, loosest: int) -> str:
        return self.text if self.binds <= loosest else f"({self.text})"


def held_as(type_: Type) -> Type:
    if type_ == BOOL or type_.bits >= 32:
        return type_
    return I32 if type_.is_signed else U32


def type_name(type_: Type) -> str:
    held = held_as(type_)
    return "bool" if held == BOOL else f"{held.code[0]}{held.bits}"


def unsigned(type_: Type) -> Type:
    """The type of its bits, as held."""
    return U64 if type_.bits == 64 else U32


def call(function: str, *args: Value | str) -> Value:
    return Value(f"{function}({', '.join(map(str, args))})")


def infix(a: Value, operator: str, b: Value) -> Value:
    if operator in ("+", "-", "*", "/", "%"):
        binds = Binds.SUM if operator in "+-" else Binds.PRODUCT
        return Value(f"{a.within(binds)} {operator} {b.within(binds - 1)}", binds)
    loosest = Binds.SUM if operator in ("==", "!=", "<", "<=") else Binds.ATOM
    return Value(f"{a.within(loosest)} {operator} {b.within(loosest)}", Binds.LOOSELY)


def prefix(operator: str, a: Value) -> Value:
    return Value(operator + a.within(Binds.ATOM), Binds.PRODUCT)


def literal(type_: Type, value: int | float) -> Value:
    if type_ == BOOL:
        return Value("true" if value else "false")
    if type_.is_half:
        return literal(U16, int(type_.dtype.type(value).view("uint16")))
    if not math.isfinite(value):  # a constant may not be infinite or NaN
        bits = literal(unsigned(type_), int(type_.dtype.type(value).view(unsigned(type_).dtype)))
        return hidden(bits, type_)
    if type_ in (I32, I64) and value == LIMITS[type_][0]:  # its magnitude is no literal
        return infix(literal(type_, value + 1), "-", literal(type_, 1))
    # The shortest digits of the greatest float32 are above it.
    text = str(np.float32(value)) if type_ == F32 and abs(value) < 1e38 else repr(value)
    suffix = _SUFFIXES[type_name(type_)]
    if text[0] == "-":  # a bare integer has no width, and so no bits to cast
        return Value(text + (suffix or "i"), Binds.PRODUCT)
    return Value(text + suffix)


def hidden(bits: Value, type_: Type) -> Value:
    """The float with these bits, of which the compiler then knows nothing."""
    zero = resized(Value(ZERO), U32, unsigned(type_))
    return bitcast(infix(bits, "|", zero), unsigned(type_), type_)


def bitcast(a: Value, source: Type, target: Type) -> Value:
    same = held_as(source) == held_as(target)
    return a if same else call(f"bitcast<{type_name(target)}>", a)


def resized(a: Value, source: Type, target: Type) -> Value:
    """An integer in the type that holds another, extended by its own sign or cut."""
    source, target = held_as(source), held_as(target)
    if source.bits != target.bits:
        source = Type(source.code, target.bits)
        a = call(type_name(source), a)
        if source == I64:  # Mesa 22 compares a plain i64(a) with a constant wrongly
            a = infix(infix(a, "<<", literal(U32, 32)), ">>", literal(U32, 32))
    return a if source == target else call(type_name(target), a)


def wrapped(a: Value, type_: Type) -> Value:
    """The narrow value in the lowest bits of a word."""
    if type_.bits >= 32:
        return a
    if not type_.is_signed:
        return infix(a, "&", literal(U32, (1 << type_.bits) - 1))
    spare = literal(U32, 32 - type_.bits)
    return infix(infix(a, "<<", spare), ">>", spare)


def identifier(name: str, number: int) -> str:
    """After a user's name. No word of WGSL's ends as these do."""
    words = re.findall("[A-Za-z][A-Za-z0-9]*", name)
    return f"{'_'.join(words)[:32] or 'i'}_{number}"


def comment(text: str) -> str:
    return "// " + "".join(letter if letter.isprintable() else " " for letter in text)
