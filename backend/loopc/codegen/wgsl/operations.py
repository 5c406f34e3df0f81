"""Each operation in WGSL, with our meaning.

WGSL's differs: division truncates, and by zero gives the dividend; a shift's count wraps; a float
that is too large converts to less than the greatest integer, and NaN to anything. Where a node's
range does not rule those cases out, it calls a function that handles them.
"""

import numpy as np

from loopc.codegen.wgsl.values import (
    Value,
    bitcast,
    call,
    held_as,
    hidden,
    infix,
    literal,
    prefix,
    resized,
    type_name,
    unsigned,
    wrapped,
)
from loopc.ir.build import holds_value
from loopc.ir.expr import Expr
from loopc.ir.ops import BIT_MATHS, Op
from loopc.ir.ranges import may_be_nan, unwrapped_range
from loopc.ir.types import BOOL, LIMITS, U32, Type

_SIGNS = {
    Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.DIV: "/", Op.MOD: "%",
    Op.EQ: "==", Op.NE: "!=", Op.LT: "<", Op.LE: "<=",
    Op.AND: "&", Op.OR: "|", Op.XOR: "^", Op.SHL: "<<", Op.SHR: ">>",
}  # fmt: skip
_ON_BOOLS = {
    Op.AND: "&",
    Op.MIN: "&",
    Op.OR: "|",
    Op.MAX: "|",
    Op.XOR: "!=",
    Op.EQ: "==",
    Op.NE: "!=",
}
_BIT_COUNTS = {
    "popcount": "countOneBits",
    "count_leading_zeros": "countLeadingZeros",
    "count_trailing_zeros": "countTrailingZeros",
}
_A = Value("a")


class Operations:
    """`functions` collects the definitions of those that were called, by name."""

    def __init__(self) -> None:
        self.functions: dict[str, str] = {}

    def apply(self, e: Expr, args: list[Value]) -> Value:
        operand = e.args[-1].type
        if e.op is Op.CAST:
            return self._cast(e.args[0], e.type, args[0])
        if e.op is Op.BITCAST:
            made = bitcast(args[0], operand, e.type)
            return made if operand.is_signed == e.type.is_signed else wrapped(made, e.type)
        if e.op is Op.SELECT:
            return call("select", args[2], args[1], args[0])
        if operand == BOOL:
            return self._logic(e, args)
        return self._float(e, args) if operand.is_float else self._integer(e, args)

    def rounded(self, a: Value, type_: Type) -> Value:
        """A float that the driver may neither reassociate nor fuse with what uses it."""
        body = f"return {hidden(bitcast(_A, type_, unsigned(type_)), type_)};"
        return self._call("rounded", type_, type_, [a], body)

    def _call(self, name: str, type_: Type, result: Type, args: list[Value], *body: str) -> Value:
        """The body's parameters are `a` and `b`."""
        name = f"{name}_{type_name(type_)}"
        parameters = ", ".join(f"{letter}: {type_name(type_)}" for letter in "ab"[: len(args)])
        lines = "".join(f"  {line}\n" for line in body)
        self.functions[name] = f"fn {name}({parameters}) -> {type_name(result)} {{\n{lines}}}"
        return call(name, *args)

    def _is_nan(self, a: Value, type_: Type) -> Value:
        """By its bits, since a driver may take `a != a` to be false."""
        word = unsigned(type_)
        infinity = literal(word, int(type_.dtype.type(np.inf).view(word.dtype)))
        size = infix(bitcast(_A, type_, word), "&", literal(word, LIMITS[word][1] >> 1))
        return self._call("is_nan", type_, BOOL, [a], f"return {infix(infinity, '<', size)};")

    def _logic(self, e: Expr, args: list[Value]) -> Value:
        if e.op is Op.NOT:
            return prefix("!", args[0])
        if e.op in _ON_BOOLS:
            return infix(args[0], _ON_BOOLS[e.op], args[1])
        made = infix(call("u32", args[0]), _SIGNS[e.op], call("u32", args[1]))
        return made if e.op.is_comparison else call("bool", wrapped(made, BOOL))

    def _float(self, e: Expr, args: list[Value]) -> Value:
        type_ = e.args[0].type
        match e.op:
            case Op.MATH:
                return call(e.value, *args)
            case Op.FMA:
                return call("fma", *args)
            case Op.MOD:
                return self._call("mod", type_, type_, args, "return a - b * floor(a / b);")
            case Op.MIN | Op.MAX if any(map(may_be_nan, e.args)):
                body = f"return select(b, a, {'a < b' if e.op is Op.MIN else 'b < a'});"
                return self._call(e.op.name.lower(), type_, type_, args, body)
            case Op.MIN | Op.MAX:
                return call(e.op.name.lower(), *args)
            case Op.EQ | Op.NE if e.args[0] is e.args[1]:
                test = self._is_nan(args[0], type_)
                return test if e.op is Op.NE else prefix("!", test)
            case Op.NE:  # on Vulkan, `!=` is false of a NaN
                return prefix("!", infix(args[0], "==", args[1]))
        return infix(args[0], _SIGNS[e.op], args[1])

    def _integer(self, e: Expr, args: list[Value]) -> Value:
        match e.op:
            case Op.MIN | Op.MAX:
                return call(e.op.name.lower(), *args)
            case Op.MATH:
                assert e.value in BIT_MATHS
                return self._count_bits(e.value, e.type, args[0])
            case Op.NOT:
                made = prefix("~", args[0])
                return made if e.type.is_signed else wrapped(made, e.type)
            case Op.DIV | Op.MOD:
                return self._divide(e, args)
            case Op.SHL | Op.SHR:
                return self._shift(e, args)
        made = infix(args[0], _SIGNS[e.op], args[1])
        if e.op in (Op.ADD, Op.SUB, Op.MUL):
            ends, (low, high) = unwrapped_range(e.op, e.type, e.args, None), LIMITS[e.type]
            return made if ends and low <= ends[0] and ends[1] <= high else wrapped(made, e.type)
        return made

    def _divide(self, e: Expr, args: list[Value]) -> Value:
        """Euclidean. For a negative a, `a // b` is `~(~a // b)`, which needs no signed division."""
        (dividend, divisor), type_, word = e.args, e.type, unsigned(e.type)
        if divisor.op is Op.CONST and divisor.value > 0 and divisor.value.bit_count() == 1:
            if e.op is Op.MOD:
                return infix(args[0], "&", literal(type_, divisor.value - 1))
            return infix(args[0], ">>", literal(U32, divisor.value.bit_length() - 1))
        if dividend.lo >= 0 and divisor.lo > 0:
            a, b = (resized(arg, type_, word) for arg in args)
            return resized(infix(a, _SIGNS[e.op], b), word, type_)
        own, bits, zero = type_name(type_), type_name(word), literal(type_, 0)
        if type_.is_signed:
            lines = [
                f"let size = max({bits}(select(b, -b, b < {zero})), {literal(word, 1)});",
                f"let flip = a >> {held_as(type_).bits - 1}u;",
                f"let whole = {own}({bits}(a ^ flip) / size) ^ flip;",
            ]
            quotient = f"select(whole, -whole, b < {zero})"
        else:
            lines = [f"let size = max(b, {literal(word, 1)});", "let whole = a / size;"]
            quotient = "whole"
        if e.op is Op.MOD:  # a divisor of 0 has become 1, so the remainder is 0
            return self._call("mod", type_, type_, args, *lines, f"return a - whole * {own}(size);")
        lines.append(f"return select({quotient}, {zero}, b == {zero});")
        made = self._call("div", type_, type_, args, *lines)
        return wrapped(made, type_) if divisor.lo < 0 else made

    def _shift(self, e: Expr, args: list[Value]) -> Value:
        count, type_, word = e.args[1], e.type, unsigned(e.type)
        if count.lo >= 0 and count.hi < word.bits:
            by = literal(U32, count.value) if count.op is Op.CONST else resized(args[1], type_, U32)
            made = infix(args[0], _SIGNS[e.op], by)
            return wrapped(made, type_) if e.op is Op.SHL else made
        zero, width = literal(type_, 0), literal(word, word.bits)
        size = f"{type_name(word)}(select(b, -b, b < {zero}))" if type_.is_signed else "b"
        lines = [
            f"let size = {size};",
            f"let steps = u32(min(size, {literal(word, word.bits - 1)}));",
        ]
        shifted = {
            op: f"select({zero}, a {_SIGNS[op]} steps, size < {width})" for op in (Op.SHL, Op.SHR)
        }
        result = shifted[e.op]
        if type_.is_signed:
            shifted[Op.SHR] = "a >> steps"  # which ends as the sign
            forward, backward = shifted.pop(e.op), *shifted.values()
            result = f"select({forward}, {backward}, b < {zero})"
        made = self._call(e.op.name.lower(), type_, type_, args, *lines, f"return {result};")
        return wrapped(made, type_)

    def _count_bits(self, name: str, type_: Type, a: Value) -> Value:
        """WGSL counts in 32 bits only."""
        count, word = _BIT_COUNTS[name], unsigned(type_)
        bits = resized(a, type_, word)
        if type_.bits == 64:
            near, far = ("high", "low") if name == "count_leading_zeros" else ("low", "high")
            rest = far if name == "popcount" else f"select(0u, {far}, {near} == 32u)"
            lines = f"let low = {count}(u32(a));", f"let high = {count}(u32(a >> 32u));"
            return resized(
                self._call(name, word, U32, [bits], *lines, f"return {near} + {rest};"), U32, type_
            )
        made = call(count, wrapped(bits, Type("uint", type_.bits)))
        if type_.bits < 32 and name == "count_leading_zeros":
            made = infix(made, "-", literal(U32, 32 - type_.bits))
        elif type_.bits < 32 and name == "count_trailing_zeros":
            made = call("min", made, literal(U32, type_.bits))
        return resized(made, U32, type_)

    def _cast(self, source: Expr, target: Type, a: Value) -> Value:
        if target == BOOL:
            return a if source.type == BOOL else infix(a, "!=", literal(source.type, 0))
        if source.type == BOOL:
            return call("select", literal(target, 0), literal(target, 1), a)
        if target.is_float:
            return call(type_name(target), a)
        if source.type.is_float:
            return self._saturated(source, target, a)
        made = resized(a, source.type, target)
        return made if holds_value(source, target) else wrapped(made, target)

    def _saturated(self, source: Expr, target: Type, a: Value) -> Value:
        """The driver's rounding may take a float a little beyond its known range."""
        (low, high), type_, own = LIMITS[target], source.type, type_name(target)
        if target.bits >= 32 and low <= source.lo and source.hi <= high // 2:
            return call(own, a)
        beyond = type_.dtype.type(high + 1)
        top = int(np.nextafter(beyond, -beyond))
        made = call(own, call("clamp", _A, literal(type_, float(low)), literal(type_, float(top))))
        if top < high:
            made = call(
                "select", literal(target, high), made, infix(_A, "<", literal(type_, float(beyond)))
            )
        made = call("select", made, literal(target, 0), self._is_nan(_A, type_))
        return self._call(f"{target}_of", type_, target, [a], f"return {made};")
