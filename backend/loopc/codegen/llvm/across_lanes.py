"""The code for the vector operations that do not work lane by lane."""

from itertools import zip_longest

from loopc.codegen.llvm.function import Function, Value, constant, scalar_type, suffix, vector_type
from loopc.codegen.llvm.operations import combiner_name
from loopc.ir.expr import Expr
from loopc.ir.ops import Op

_WIDEST_MASK_SHUFFLE = 32


def apply(f: Function, e: Expr, args: list[Value]) -> Value:
    type_ = vector_type(scalar_type(e.type), e.lanes)
    match e.op:
        case Op.SHUFFLE:
            return _shuffle(f, e, args) if e.args[0].lanes else f.broadcast(args[0], e.lanes)
        case Op.REINTERPRET:
            return f.convert("bitcast", args[0], type_)
        case Op.REDUCE:
            return _reduce(f, e, args[0])
    return f.pure(type_, f.call_text(type_, e.value[0], *args), max(arg.level for arg in args))


def _shuffle(f: Function, e: Expr, parts: list[Value]) -> Value:
    """LLVM's takes two vectors, so more are first joined in pairs."""
    width = e.args[0].lanes
    while len(parts) > 2:
        parts = [f.shuffle(a, b, range(2 * width)) for a, b in zip_longest(parts[::2], parts[1::2])]
        width *= 2
    picks, is_wide = e.value, max(width, e.lanes) > _WIDEST_MASK_SHUFFLE
    is_slice = picks == tuple(range(picks[0], picks[0] + e.lanes))
    # A mask with as many lanes as a vector register has bits is shuffled as bytes. LLVM would take
    # lanes that move in twos or fours for integers of that many bits, and abort on extending them.
    as_bytes = parts[0].element == "i1" and is_wide and not is_slice
    if as_bytes:
        parts = [f.resize(part, "i8", width) for part in parts]
    value = f.shuffle(parts[0], parts[1] if len(parts) > 1 else None, picks)
    return f.compare("icmp slt", value, constant("i8", 0, e.lanes)) if as_bytes else value


def _reduce(f: Function, e: Expr, vector: Value) -> Value:
    name, element = combiner_name(e.value, e.type), vector.element
    start = {"fadd": -0.0, "fmul": 1.0}.get(name)
    args = [vector] if start is None else [constant(element, start), vector]
    text = f.call_text(element, f"llvm.vector.reduce.{name}.{suffix(vector.type)}", *args)
    return f.pure(element, text.replace("call", "call reassoc", start is not None), vector.level)
