"""The instructions for each operation, on scalars and vectors alike.

A node's range picks the cheap form where it can: a division whose operands cannot be negative
is unsigned, and a float that fits its integer is converted without a clamp.
"""

from loopc.codegen.llvm.function import Function, Value, constant, scalar_type, suffix, vector_type
from loopc.ir.expr import Expr
from loopc.ir.ops import Op
from loopc.ir.ranges import may_be_nan
from loopc.ir.types import BOOL, F32, I32, INDEX, LIMITS

_INTEGER = {Op.ADD: "add", Op.SUB: "sub", Op.MUL: "mul", Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_FLOAT = {Op.ADD: "fadd", Op.SUB: "fsub", Op.MUL: "fmul", Op.DIV: "fdiv"}
_FLOAT_TESTS = {Op.EQ: "oeq", Op.NE: "une", Op.LT: "olt", Op.LE: "ole"}
_INTRINSICS = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc")},
    "abs": "fabs",
    "round": "roundeven",
    "popcount": "ctpop",
}
_ZERO_COUNTS = {"count_leading_zeros": "ctlz", "count_trailing_zeros": "cttz"}


def element_type(e: Expr, lanes: int) -> str:
    """A vector of coordinates has 32-bit lanes if they fit."""
    if e.type is INDEX and lanes and e.lo >= LIMITS[I32][0] and e.hi <= LIMITS[I32][1]:
        return "i32"
    return scalar_type(e.type)


def saturating_addends(e: Expr) -> tuple[Expr, Expr] | None:
    """For an unsigned `min(a, ~b) + b`, which is one instruction, a and b."""
    first, b = e.args
    if e.type.code == "uint" and first.op is Op.MIN and first.args[1].op is Op.NOT:
        return (first.args[0], b) if first.args[1].args[0] is b else None
    return None


def _element(value: Value) -> str:
    return value.type[value.type.index("x") + 2 : -1] if value.type[0] == "<" else value.type


class Operations:
    def __init__(self, function: Function) -> None:
        self.f = function

    def apply(self, e: Expr, args: list[Value], lanes: int) -> Value:
        """Operands all have `lanes`, except that a select's test may be a scalar."""
        if e.op is Op.CAST:
            return self.cast(e, args[0], lanes)
        if e.op is Op.BITCAST:
            return self.f.convert("bitcast", args[0], vector_type(scalar_type(e.type), lanes))
        operand = e.args[-1].type
        if operand is INDEX and lanes:
            return self._on_coordinates(e, args, lanes)
        if e.op is Op.SELECT:
            return self.f.select(*args)
        if e.op is Op.MATH:
            return self._maths(e, args, lanes)
        return self._float(e, args) if operand.code == "float" else self._integer(e, args, lanes)

    def resize(self, a: Value, element: str, lanes: int, *, signed: bool) -> Value:
        grows = int(element[1:]) > int(_element(a)[1:])
        name = ("sext" if signed else "zext") if grows else "trunc"
        return self.f.convert(name, a, vector_type(element, lanes))

    def _on_coordinates(self, e: Expr, args: list[Value], lanes: int) -> Value:
        """Work at the widest width among the operands and the result."""
        widths = {element_type(side, lanes) for side in (e, *e.args) if side.type is INDEX}
        pairs = zip(e.args, args, strict=True)
        args = [
            self.resize(v, max(widths), lanes, signed=True) if a.type is INDEX else v
            for a, v in pairs
        ]
        result = self.f.select(*args) if e.op is Op.SELECT else self._integer(e, args, lanes)
        return self.resize(result, element_type(e, lanes), lanes, signed=True)

    def _float(self, e: Expr, args: list[Value]) -> Value:
        f, a, b = self.f, args[0], args[1]
        if e.op is Op.FMA:
            return f.intrinsic("fma", *args)
        if e.op is Op.MUL and e.args[1].lo == e.args[1].hi == -1:
            return f.pure(a.type, f"fneg {a}", a.level)
        if e.op in _FLOAT:
            return f.binary(_FLOAT[e.op], a, b)
        if e.op is Op.MOD:
            whole = f.intrinsic("floor", f.binary("fdiv", a, b))
            return f.binary("fsub", a, f.binary("fmul", b, whole))
        if e.op is Op.MIN or e.op is Op.MAX:
            return f.select(f.compare("fcmp olt" if e.op is Op.MIN else "fcmp ogt", a, b), a, b)
        return f.compare(f"fcmp {_FLOAT_TESTS[e.op]}", a, b)

    def _integer(self, e: Expr, args: list[Value], lanes: int) -> Value:
        f, a, b = self.f, args[0], args[-1]
        sign = "s" if e.args[0].type.is_signed else "u"
        if e.op in _INTEGER:
            return f.binary(_INTEGER[e.op], a, b)
        match e.op:
            case Op.NOT:
                return f.binary("xor", a, constant(_element(a), -1, lanes))
            case Op.MIN | Op.MAX:
                return f.intrinsic(sign + e.op.name.lower(), a, b)
            case Op.EQ | Op.NE:
                return f.compare(f"icmp {e.op.name.lower()}", a, b)
            case Op.LT | Op.LE:
                return f.compare(f"icmp {sign}{e.op.name.lower()}", a, b)
            case Op.DIV | Op.MOD:
                return self._divide(e, a, b, lanes)
        return self._shift(e, a, b, lanes)

    def _shift(self, e: Expr, a: Value, b: Value, lanes: int) -> Value:
        f, count, bits = self.f, e.args[1], e.type.bits

        def number(value: int) -> Value:
            return constant(_element(a), value, lanes)

        def shifted(left: bool, by: Value, *, small: bool) -> Value:
            name = "shl" if left else "ashr" if e.args[0].lo < 0 else "lshr"
            if small:
                return f.binary(name, a, by)
            result = f.binary(name, a, f.intrinsic("umin", by, number(bits - 1)))
            in_range = f.compare("icmp ult", by, number(bits))
            return result if name == "ashr" else f.select(in_range, result, number(0))

        forward = shifted(e.op is Op.SHL, b, small=count.lo >= 0 and count.hi < bits)
        if count.lo >= 0:
            return forward
        backward = shifted(e.op is Op.SHR, f.binary("sub", number(0), b), small=False)
        return f.select(f.compare("icmp slt", b, number(0)), backward, forward)

    def _divide(self, e: Expr, a: Value, b: Value, lanes: int) -> Value:
        """Euclidean. For a negative a, `a // b` is `~(~a // b)`, which needs no signed division."""
        f, (top, bottom), bits = self.f, e.args, int(_element(a)[1:])

        def number(value: int) -> Value:
            return constant(_element(a), value, lanes)

        if bottom.op is Op.CONST and bottom.value > 0 and bottom.value.bit_count() == 1:
            if e.op is Op.MOD:
                return f.binary("and", a, number(bottom.value - 1))
            return f.binary(
                "ashr" if top.lo < 0 else "lshr", a, number(bottom.value.bit_length() - 1)
            )
        size = f.intrinsic("abs", b, Value("i1", "false")) if bottom.lo < 0 else b
        may_be_zero = bottom.lo <= 0 <= bottom.hi
        if may_be_zero:
            size = f.intrinsic("umax", size, number(1))
        if top.lo >= 0:
            quotient = self._unsigned_quotient(a, size, top.hi, bottom, lanes)
        else:
            flip = f.binary("ashr", a, number(bits - 1))
            quotient = self._unsigned_quotient(
                f.binary("xor", a, flip), size, max(top.hi, ~top.lo), bottom, lanes
            )
            quotient = f.binary("xor", quotient, flip)
        if e.op is Op.MOD:  # by zero, the divisor is now 1, which leaves nothing over
            return f.binary("sub", a, f.binary("mul", quotient, size))
        if bottom.lo < 0:
            negated = f.binary("sub", number(0), quotient)
            quotient = f.select(f.compare("icmp slt", b, number(0)), negated, quotient)
        if may_be_zero:
            quotient = f.select(f.compare("icmp eq", b, number(0)), number(0), quotient)
        return quotient

    def _unsigned_quotient(self, a: Value, b: Value, most: int, bottom: Expr, lanes: int) -> Value:
        """A small numerator needs only a plain multiplication and a shift."""
        element = _element(a)
        if bottom.op is Op.CONST and bottom.value > 0 and (element != "i8" and element != "i16"):
            for shift in range(bottom.value.bit_length(), int(element[1:])):
                factor = -(-(1 << shift) // bottom.value)
                exact = most * (factor * bottom.value - (1 << shift)) < 1 << shift
                if exact and most * factor < 1 << int(element[1:]):
                    product = self.f.binary("mul", a, constant(element, factor, lanes))
                    return self.f.binary("lshr", product, constant(element, shift, lanes))
        return self.f.binary("udiv", a, b)

    def _maths(self, e: Expr, args: list[Value], lanes: int) -> Value:
        f = self.f
        if e.value in _INTRINSICS:
            return f.intrinsic(_INTRINSICS[e.value], *args)
        if e.value in _ZERO_COUNTS:
            return f.intrinsic(_ZERO_COUNTS[e.value], args[0], Value("i1", "false"))
        if not lanes:
            return self.library_call(e, args)
        return f.from_lanes(
            [self.library_call(e, [f.lane(a, n) for a in args]) for n in range(lanes)]
        )

    def library_call(self, e: Expr, args: list[Value]) -> Value:
        """`nobuiltin` stops LLVM from folding a call with another library's rounding."""
        name = e.value + "f" * (e.type == F32)
        text = self.f.call_text(args[0].type, name, *args, attributes="nounwind nobuiltin")
        return self.f.pure(args[0].type, text, max(arg.level for arg in args))

    def cast(self, e: Expr, a: Value, lanes: int) -> Value:
        f, source, element = self.f, e.args[0], element_type(e, lanes)
        type_ = vector_type(element, lanes)
        if e.type == BOOL:
            test = "fcmp une" if source.type.is_float else "icmp ne"
            return f.compare(test, a, constant(_element(a), 0, lanes))
        if source.type.is_float:
            if e.type.is_float:
                return f.convert("fpext" if e.type.bits == 64 else "fptrunc", a, type_)
            return self._float_to_integer(e, a, lanes)
        if not e.type.is_float:
            return self.resize(a, element, lanes, signed=source.type.is_signed)
        if source.lo >= LIMITS[I32][0] and source.hi <= LIMITS[I32][1]:
            return f.convert(
                "sitofp", self.resize(a, "i32", lanes, signed=source.type.is_signed), type_
            )
        return f.convert("sitofp" if source.type.is_signed else "uitofp", a, type_)

    def _float_to_integer(self, e: Expr, a: Value, lanes: int) -> Value:
        f, source, element = self.f, e.args[0], scalar_type(e.type)
        low, high = LIMITS[e.type]
        least, most = max(source.lo, low), min(source.hi, high)
        if least < -(2**31) or (most >= 2**31 - 1 and e.type != I32):
            type_ = vector_type(element, lanes)
            name = (
                f"llvm.fpto{'s' if e.type.is_signed else 'u'}i.sat.{suffix(type_)}.{suffix(a.type)}"
            )
            return f.pure(type_, f.call_text(type_, name, a), a.level)

        def number(value: float) -> Value:
            return constant(_element(a), float(value), lanes)

        clamped = a
        if source.lo < low:  # also turns NaN into `low`
            clamped = f.select(f.compare("fcmp ogt", clamped, number(low)), clamped, number(low))
        if source.hi > high and e.type != I32:
            clamped = f.select(f.compare("fcmp olt", clamped, number(high)), clamped, number(high))
        result = f.convert("fptosi", clamped, vector_type("i32", lanes))
        if source.hi > high and e.type == I32:
            result = f.select(
                f.compare("fcmp oge", a, number(2**31)), constant("i32", high, lanes), result
            )
        if low and may_be_nan(source):
            result = f.select(f.compare("fcmp ord", a, a), result, constant("i32", 0, lanes))
        return self.resize(result, element, lanes, signed=e.type.is_signed)
