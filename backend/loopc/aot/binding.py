"""Check the arguments against what one program was compiled for, and give its symbols values."""

from loopc.aot.abi import Error
from loopc.aot.call import CallWriter, either, given_shape, is_unused, parameter, shape_of
from loopc.aot.library import Argument, Kind, storage_of
from loopc.ir import build, index
from loopc.ir.expr import Expr, const, node
from loopc.ir.layout import SHAPE_FIELDS
from loopc.ir.ops import Op
from loopc.ir.program import Program
from loopc.ir.symbols import Let
from loopc.ir.types import BOOL, Type

_ERRORS = {
    "input": Error.ACCESS_OUT_OF_BOUNDS,
    "output": Error.ACCESS_OUT_OF_BOUNDS,
    "bound": Error.EXPLICIT_BOUNDS_TOO_SMALL,
    "param": Error.CONSTRAINT_VIOLATED,
    "overflow": Error.BUFFER_EXTENTS_TOO_LARGE,
}


def bind(w: CallWriter, program: Program) -> None:
    for name, value in program.fixed.items():
        _check_fixed(w, name, value)
    for buffer in w.library.buffers:
        own = shape_of(storage_of(program, buffer))
        for field, side in zip(SHAPE_FIELDS, own, strict=True):
            for d, e in enumerate(side):
                _bind_field(w, buffer, field, d, e)
    for line in program.prologue:
        if isinstance(line, Let):
            w.symbols[line.symbol.value.id] = w.value(line.value)
        else:
            w.require(line.condition, _ERRORS[line.kind], *line.parts)


def _check_fixed(w: CallWriter, name: str, value: int | float) -> None:
    type_ = w.library.algorithm.parameters[name].type
    sides = given, wanted = parameter(name, type_), const(type_, value)
    if type_.is_float:  # by their bits, since 0.0 == -0.0 and NaN != NaN
        bits = Type("uint", type_.bits)
        sides = node(Op.BITCAST, bits, (given,)), node(Op.BITCAST, bits, (wanted,))
    w.require(
        w.lowered(node(Op.EQ, BOOL, sides)),
        Error.CONSTRAINT_VIOLATED,
        *(f"The Param {name} is ", w.lowered(given), ", but the library was built for ", wanted),
        ". Build it for this value, or for any size.",
    )


def _bind_field(w: CallWriter, buffer: Argument, field: str, d: int, own: Expr) -> None:
    given = given_shape(buffer)[SHAPE_FIELDS.index(field)][d]
    unused = is_unused(buffer, field, d)
    start = f"{buffer.label}.dim({d}) has the {field} ", given
    if own.op is Op.CONST or own.value.id in w.symbols:
        cause = "the library was built for " if own.op is Op.CONST else "the rest of its tuple has "
        same = either(unused, index.equal(given, own))
        w.require(same, Error.CONSTRAINT_VIOLATED, *start, f", but {cause}", own, ".")
        return
    too_small = too_large = Error.BUFFER_EXTENTS_TOO_LARGE
    if field == "stride":
        given = build.select(unused, index.clamp(given, own.lo, own.hi), given)
    elif field == "extent":
        is_input = buffer.kind is Kind.INPUT
        too_small = Error.ACCESS_OUT_OF_BOUNDS if is_input else Error.CONSTRAINT_VIOLATED
    low, high = index.number(own.lo), index.number(own.hi)
    w.require(index.at_most(low, given), too_small, *start, f", but the least is {own.lo}.")
    w.require(index.at_most(given, high), too_large, *start, f", but the most is {own.hi}.")
    w.symbols[own.value.id] = w.value(given)
