"""The instructions for each operation, on scalars and vectors alike.

A node's range picks the cheap form where it can: a division whose operands cannot be negative
is unsigned, and a float that fits its integer is converted without a clamp.
"""

from functools import partial

from loopc.codegen.llvm.function import Function, Value, constant, scalar_type, suffix, vector_type
from loopc.ir.build import holds_value
from loopc.ir.expr import Expr
from loopc.ir.ops import Op
from loopc.ir.ranges import may_be_nan
from loopc.ir.types import BOOL, F16, I32, INDEX, LIMITS, Type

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
    return "i32" if e.type is INDEX and lanes and holds_value(e, I32) else scalar_type(e.type)


def literal(e: Expr) -> Value:
    if e.type.is_half:
        return constant("i16", e.type.dtype.type(e.value).view("int16"))
    return constant(scalar_type(e.type), e.value)


def combiner_name(op: Op, type_: Type) -> str:
    """As `llvm.vector.reduce` spells it, such as `fadd`, `add` or `umin`."""
    prefix = "f" if type_.is_float else "s" if type_.is_signed else "u"
    return (prefix if prefix == "f" or op in (Op.MIN, Op.MAX) else "") + op.name.lower()


def apply(f: Function, e: Expr, args: list[Value], lanes: int) -> Value:
    """Operands all have `lanes`, except that a select's test may be a scalar."""
    if e.op is Op.CAST:
        return _cast(f, e, args[0], lanes)
    if e.op is Op.BITCAST:
        return f.convert("bitcast", args[0], vector_type(scalar_type(e.type), lanes))
    operand = e.args[-1].type
    if operand is INDEX and lanes:
        return _on_coordinates(f, e, args, lanes)
    if e.op is Op.SELECT:
        return f.select(*args)
    if e.op is Op.MATH:
        return _maths(f, e, args)
    return _float(f, e, args) if operand.is_float else _integer(f, e, args, lanes)


def _on_coordinates(f: Function, e: Expr, args: list[Value], lanes: int) -> Value:
    """Work at the widest width among the operands and the result."""
    widths = {element_type(side, lanes) for side in (e, *e.args) if side.type is INDEX}
    pairs = zip(e.args, args, strict=True)
    args = [f.resize(v, max(widths), lanes) if a.type is INDEX else v for a, v in pairs]
    result = f.select(*args) if e.op is Op.SELECT else _integer(f, e, args, lanes)
    return f.resize(result, element_type(e, lanes), lanes)


def _float(f: Function, e: Expr, args: list[Value]) -> Value:
    a, b = args[0], args[1]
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


def _integer(f: Function, e: Expr, args: list[Value], lanes: int) -> Value:
    a, b = args[0], args[-1]
    sign = "s" if e.args[0].type.is_signed else "u"
    if e.op in _INTEGER:
        return f.binary(_INTEGER[e.op], a, b)
    match e.op:
        case Op.NOT:
            return f.binary("xor", a, constant(a.element, -1, lanes))
        case Op.MIN | Op.MAX:
            return f.intrinsic(sign + e.op.name.lower(), a, b)
        case Op.EQ | Op.NE:
            return f.compare(f"icmp {e.op.name.lower()}", a, b)
        case Op.LT | Op.LE:
            return f.compare(f"icmp {sign}{e.op.name.lower()}", a, b)
        case Op.DIV | Op.MOD:
            return _divide(f, e, a, b, lanes)
    return _shift(f, e, a, b, lanes)


def _shift(f: Function, e: Expr, a: Value, b: Value, lanes: int) -> Value:
    count, bits = e.args[1], e.type.bits
    number = partial(constant, a.element, lanes=lanes)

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


def _divide(f: Function, e: Expr, a: Value, b: Value, lanes: int) -> Value:
    """Euclidean. For a negative a, `a // b` is `~(~a // b)`, which needs no signed division."""
    (dividend, divisor), bits = e.args, int(a.element[1:])
    number = partial(constant, a.element, lanes=lanes)

    if divisor.op is Op.CONST and divisor.value > 0 and divisor.value.bit_count() == 1:
        if e.op is Op.MOD:
            return f.binary("and", a, number(divisor.value - 1))
        return f.binary(
            "ashr" if dividend.lo < 0 else "lshr", a, number(divisor.value.bit_length() - 1)
        )
    size = f.intrinsic("abs", b, Value("i1", "false")) if divisor.lo < 0 else b
    may_be_zero = divisor.lo <= 0 <= divisor.hi
    if may_be_zero:
        size = f.intrinsic("umax", size, number(1))
    if dividend.lo >= 0:
        quotient = _unsigned_quotient(f, a, size, dividend.hi, divisor, lanes)
    else:
        flip = f.binary("ashr", a, number(bits - 1))
        quotient = _unsigned_quotient(
            f, f.binary("xor", a, flip), size, max(dividend.hi, ~dividend.lo), divisor, lanes
        )
        quotient = f.binary("xor", quotient, flip)
    if e.op is Op.MOD:  # a divisor of 0 has become 1, so the remainder is 0
        return f.binary("sub", a, f.binary("mul", quotient, size))
    if divisor.lo < 0:
        negated = f.binary("sub", number(0), quotient)
        quotient = f.select(f.compare("icmp slt", b, number(0)), negated, quotient)
    if may_be_zero:
        quotient = f.select(f.compare("icmp eq", b, number(0)), number(0), quotient)
    return quotient


def _unsigned_quotient(
    f: Function, a: Value, b: Value, most: int, divisor: Expr, lanes: int
) -> Value:
    """A small numerator needs only a plain multiplication and a shift."""
    element = a.element
    if divisor.op is Op.CONST and divisor.value > 0 and element not in ("i8", "i16"):
        for shift in range(divisor.value.bit_length(), int(element[1:])):
            factor = -(-(1 << shift) // divisor.value)
            exact = most * (factor * divisor.value - (1 << shift)) < 1 << shift
            if exact and most * factor < 1 << int(element[1:]):
                product = f.binary("mul", a, constant(element, factor, lanes))
                return f.binary("lshr", product, constant(element, shift, lanes))
    small = element == "i32" and max(most, -divisor.lo, divisor.hi) < 1 << 31
    if lanes and small and divisor.op is not Op.CONST:  # it would go lane by lane; this is exact
        sides = (f.convert("sitofp", side, vector_type("double", lanes)) for side in (a, b))
        return f.convert("fptosi", f.binary("fdiv", *sides), a.type)
    return f.binary("udiv", a, b)


def _maths(f: Function, e: Expr, args: list[Value]) -> Value:
    if e.value in _INTRINSICS:
        return f.intrinsic(_INTRINSICS[e.value], *args)
    return f.intrinsic(_ZERO_COUNTS[e.value], args[0], Value("i1", "false"))


def _cast(f: Function, e: Expr, a: Value, lanes: int) -> Value:
    source, element = e.args[0], element_type(e, lanes)
    type_ = vector_type(element, lanes)
    if e.type == BOOL:
        test = "fcmp une" if source.type.is_float else "icmp ne"
        return f.compare(test, a, constant(a.element, 0, lanes))
    if source.type == F16:
        return f.convert("fpext", f.convert("bitcast", a, vector_type("half", lanes)), type_)
    if e.type == F16:
        return f.convert("bitcast", f.convert("fptrunc", a, vector_type("half", lanes)), type_)
    if source.type.is_float:
        if e.type.is_float:
            return f.convert("fpext" if e.type.bits == 64 else "fptrunc", a, type_)
        return _float_to_integer(f, e, a, lanes)
    if not e.type.is_float:
        return f.resize(a, element, lanes, signed=source.type.is_signed)
    if holds_value(source, I32):
        return f.convert("sitofp", f.resize(a, "i32", lanes, signed=source.type.is_signed), type_)
    return f.convert("sitofp" if source.type.is_signed else "uitofp", a, type_)


def _float_to_integer(f: Function, e: Expr, a: Value, lanes: int) -> Value:
    source, element = e.args[0], scalar_type(e.type)
    low, high = LIMITS[e.type]
    least, most = max(source.lo, low), min(source.hi, high)
    if least < -(2**31) or (most >= 2**31 - 1 and e.type != I32):
        type_ = vector_type(element, lanes)
        name = f"llvm.fpto{'s' if e.type.is_signed else 'u'}i.sat.{suffix(type_)}.{suffix(a.type)}"
        return f.pure(type_, f.call_text(type_, name, a), a.level)

    def number(value: float) -> Value:
        return constant(a.element, float(value), lanes)

    # A float32 cannot hold the greatest int32, so that end is put right after the conversion.
    exact, clamped = e.type != I32 or source.type.bits == 64, a
    if low and may_be_nan(source):
        clamped = f.select(f.compare("fcmp ord", a, a), a, number(0))
    if source.lo < low:  # also turns NaN into `low`
        clamped = f.select(f.compare("fcmp ogt", clamped, number(low)), clamped, number(low))
    if source.hi > high and exact:
        clamped = f.select(f.compare("fcmp olt", clamped, number(high)), clamped, number(high))
    result = f.convert("fptosi", clamped, vector_type("i32", lanes))
    if source.hi > high and not exact:
        result = f.select(
            f.compare("fcmp oge", a, number(2**31)), constant("i32", high, lanes), result
        )
    return f.resize(result, element, lanes, signed=e.type.is_signed)
