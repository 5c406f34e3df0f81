"""Select instructions for the saturating and rounding arithmetic that LLVM does not find itself.

It goes by what is computed, so `saturating_add(a, b)` and `u8(min(u16(a) + b, 255))` both count.
LLVM's own selection finds averages, saturating casts, absolute differences and high products.
"""

from loopc.codegen.vectors.registers import by_registers
from loopc.ir import build, vectors
from loopc.ir.expr import FALSE, TRUE, Expr, const
from loopc.ir.ops import Op
from loopc.ir.target import Cpu
from loopc.ir.types import I16, I32, I64, LIMITS, U16, U32, Type

_PMULHRSW = {
    16: "llvm.x86.ssse3.pmul.hr.sw.128",
    32: "llvm.x86.avx2.pmul.hr.sw",
    64: "llvm.x86.avx512.pmul.hr.sw.512",
}


def selected(e: Expr, scalar: Expr, machine: Cpu) -> Expr:
    """`scalar` is what the vector `e` was made from, whose range may be known better."""
    if e.op in (Op.MIN, Op.MAX, Op.LT, Op.LE) and (signed := _compared_as_signed(e, machine)):
        return signed
    if e.type.code not in ("int", "uint"):
        return e
    found = None
    if e.op is Op.ADD or e.op is Op.SUB:
        found = _saturating_in_place(e)
    elif e.op is Op.CAST:
        found = _saturating_when_widened(e) or _saturating_pack(e, scalar, machine)
    elif (operand := build.abs_operand(e)) is not None:
        name = f"llvm.abs.v{e.lanes}i{e.type.bits}"
        found = vectors.intrinsic(name, e.type, e.lanes, operand, FALSE)
    elif e.op in (Op.SHL, Op.SHR) and not e.args[1].lanes:
        found = _uniform_shift(e)
    if e.op in (Op.ADD, Op.SHR, Op.MIN) and e.type in (I32, I64):
        found = found or _rounding_high_product(e, machine)
    return found or e


def _compared_as_signed(e: Expr, machine: Cpu) -> Expr | None:
    """Flip the top bits, as LLVM would for a machine that has no unsigned `max` of this width.

    Left to itself it finds absolute differences, and where it can prove `a >= b` it takes
    `abs(a - b)` as a signed number, which is wrong if that has its top bit set.
    """
    type_, needs = e.args[0].type, {32: ("ssse3", "neon"), 64: ("avx512",)}
    if type_.code != "uint" or type_.bits not in needs:
        return None
    top = 1 << type_.bits - 1
    if not machine.extensions.isdisjoint(needs[type_.bits]) or all(a.hi < top for a in e.args):
        return None
    signed, flip = type_._replace(code="int"), const(type_, top)
    made = build.binary(e.op, *(build.cast(signed, build.binary(Op.XOR, a, flip)) for a in e.args))
    return build.binary(Op.XOR, build.cast(type_, made), flip) if e.type == type_ else made


def _uniform_shift(e: Expr) -> Expr | None:
    """Bring a count that all lanes share into range as a scalar, so that they shift as one."""
    (value, count), bits, binary = e.args, e.type.bits, build.binary
    if count.lo >= 0 and count.hi < bits:
        return None

    def number(n: int) -> Expr:
        return const(count.type, n)

    steps = [(e.op, binary(Op.MAX, count, number(0)))]
    if count.lo < 0:
        back = binary(Op.MIN, binary(Op.MAX, count, number(-bits)), number(0))
        steps.append((Op.SHL if e.op is Op.SHR else Op.SHR, binary(Op.SUB, number(0), back)))
    kept = TRUE
    for op, by in steps:
        if op is Op.SHL or not e.type.is_signed:
            kept = build.all_of([kept, binary(Op.LT, by, number(bits))])
        value = binary(op, value, binary(Op.MIN, by, number(bits - 1)))
    return (
        value if kept is TRUE else binary(Op.AND, value, build.select(kept, number(-1), number(0)))
    )


def _saturating(op: Op, a: Expr, b: Expr, lanes: int) -> Expr:
    name = f"llvm.{'s' if a.type.is_signed else 'u'}{op.name.lower()}.sat.v{lanes}i{a.type.bits}"
    return vectors.intrinsic(name, a.type, lanes, *(vectors.broadcast(e, lanes) for e in (a, b)))


def _saturating_in_place(e: Expr) -> Expr | None:
    """`clamp(a, ...) + b`, where the clamp leaves just room for b."""
    a, b = e.args
    for _ in range(2):
        if a.op is not Op.MIN and a.op is not Op.MAX:
            break
        if _with_room(e.op, a := a.args[0], b) is e.args[0]:
            return _saturating(e.op, a, b, e.lanes)
    return None


def _with_room(op: Op, a: Expr, b: Expr) -> Expr:
    """The nearest value to `a` that `b` can be added to, or taken from, without wrapping."""
    binary, (low, high, zero) = build.binary, (const(a.type, n) for n in (*LIMITS[a.type], 0))
    if not a.type.is_signed and op is Op.ADD:
        return binary(Op.MIN, a, build.apply(Op.NOT, b.type, (b,)))
    if not a.type.is_signed:
        return binary(Op.MAX, a, b)
    undo, (up, down) = (Op.SUB, (Op.MAX, Op.MIN)) if op is Op.ADD else (Op.ADD, (Op.MIN, Op.MAX))
    a = binary(Op.MIN, a, binary(undo, high, binary(up, b, zero)))
    return binary(Op.MAX, a, binary(undo, low, binary(down, b, zero)))


def _saturating_when_widened(e: Expr) -> Expr | None:
    """`narrow(clamp(wide(a) + wide(b), the narrow type's limits))`"""
    (low, high), inner = LIMITS[e.type], build.uncast(e.args[0])
    if inner.op not in (Op.MIN, Op.MAX) or not build.holds_value(inner, e.type):
        return None
    while inner.op in (Op.MIN, Op.MAX) and inner.args[1].op is Op.CONST:
        if inner.args[1].value != (high if inner.op is Op.MIN else low):
            return None
        inner = build.uncast(inner.args[0])
    if inner.op not in (Op.ADD, Op.SUB) or build.may_wrap(inner) or e.type.bits > 16:
        return None
    if not all(build.holds_value(side, e.type) for side in inner.args):
        return None
    a, b = (build.cast(e.type, side) for side in inner.args)
    return _saturating(inner.op, a, b, e.lanes)


def _saturating_pack(e: Expr, scalar: Expr, machine: Cpu) -> Expr | None:
    """`u8(min(a, 255))` where only we know that `a` is never negative. x86 packs by both ends."""
    wide, high = e.args[0], LIMITS[e.type][1]
    if e.type.is_signed or wide.type not in (I16, U16, I32, U32) or scalar.op is not Op.CAST:
        return None
    if not all(_is(cast.args[0], Op.MIN, high) for cast in (e, scalar)):
        return None
    value, known, bits = wide.args[0], scalar.args[0].args[0], wide.type.bits
    if bits <= e.type.bits or known.lo < 0 or known.hi >> bits - 1:
        return None
    ends = {"umin": high} if "neon" in machine.extensions else {"smax": 0, "smin": high}
    for op, end in ends.items():
        name, limit = f"llvm.{op}.v{e.lanes}i{bits}", const(wide.type, end)
        args = value, vectors.broadcast(limit, e.lanes)
        value = vectors.intrinsic(name, wide.type, e.lanes, *args)
    return build.cast(e.type, value)


def _is(e: Expr, op: Op, constant: int) -> bool:
    return e.op is op and e.args[1].op is Op.CONST and e.args[1].value == constant


def _rounded_from(e: Expr, count: int) -> Expr | None:
    """p, if `e` is `(p + half) >> count` or `(p >> count) + (p >> count - 1 & 1)`."""
    if _is(e, Op.SHR, count) and _is(e.args[0], Op.ADD, 1 << count - 1):
        return e.args[0].args[0]
    if e.op is Op.ADD and _is(e.args[0], Op.SHR, count) and _is(e.args[1], Op.AND, 1):
        whole, last = e.args[0].args[0], e.args[1].args[0]
        return whole if _is(last, Op.SHR, count - 1) and last.args[0] is whole else None
    return None


def _rounding_high_product(e: Expr, machine: Cpu) -> Expr | None:
    """`rounding_mul_shift_right(a, b, 15)`, and on ARM its 32-bit form too."""
    half = Type("int", e.type.bits // 2)
    low, high = LIMITS[half]
    product = _rounded_from(e.args[0] if _is(e, Op.MIN, high) else e, half.bits - 1)
    if product is None or product.op is not Op.MUL:
        return None
    if not all(build.holds_value(side, half) for side in product.args):
        return None
    overflows = all(side.lo == low for side in product.args)  # as -1.0 times -1.0 does
    if overflows and e.op is not Op.MIN:
        return None
    sides = [vectors.broadcast(build.cast(half, side), e.lanes) for side in product.args]
    if "neon" in machine.extensions:
        names = {16: f"llvm.aarch64.neon.sqrdmulh.v{16 // half.bytes}i{half.bits}"}
        found = by_registers(names, half, sides, machine)
    elif "ssse3" in machine.extensions and half == I16:
        found = by_registers(_PMULHRSW, half, sides, machine)
        if found and overflows:  # only then does it give the least value
            wrapped = build.binary(Op.EQ, found, const(half, low))
            found = build.select(wrapped, const(half, high), found)
    else:
        return None
    return found and build.cast(e.type, found)
