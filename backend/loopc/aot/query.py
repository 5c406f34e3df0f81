"""Answer a bounds query: give each buffer that has no data a shape that the program accepts."""

from loopc.aot import abi
from loopc.aot.call import CallWriter, given_shape, shape_of
from loopc.aot.library import Argument, Kind, storage_of
from loopc.codegen.llvm.function import constant
from loopc.ir import build, index
from loopc.ir.expr import Expr, const, node
from loopc.ir.intervals import union
from loopc.ir.layout import SHAPE_FIELDS, Shape
from loopc.ir.ops import Op
from loopc.ir.program import Program
from loopc.ir.symbols import Let
from loopc.ir.types import I32, INDEX, LIMITS


def answer_query(w: CallWriter, program: Program) -> None:
    f, buffers = w.f, w.library.buffers
    for buffer in buffers:
        pairs = zip(shape_of(storage_of(program, buffer)), given_shape(buffer), strict=True)
        for own, given in (pair for sides in pairs for pair in zip(*sides, strict=True)):
            if own.op is Op.SYMBOL and own.value.id not in w.symbols:
                _define(w, own, given)
    for line in program.prologue:
        if isinstance(line, Let):
            _define(w, line.symbol, line.value)
    # Every answer is worked out from the shapes as they came, before any is overwritten.
    answers = [
        [[f.resize(w.value(e), "i32") for e in side] for side in _proposal(w, program, buffer)]
        for buffer in buffers
    ]
    for buffer, answer in zip(buffers, answers, strict=True):
        with w.when(w.is_query(buffer)):
            type_ = f.offset(w.address(buffer), "i8", constant("i64", abi.TYPE))
            f.store(constant("i32", abi.type_word(buffer.type)), type_, 4, buffer)
            for field, values in zip(SHAPE_FIELDS, answer, strict=True):
                for d, value in enumerate(values):
                    f.store(value, w.shape_field(buffer, field, d), 4, buffer)


def _define(w: CallWriter, symbol: Expr, value: Expr) -> None:
    """No Check has put the value in the symbol's range, on which later arithmetic relies."""
    if symbol.type is INDEX:
        # `value.lo` and `value.hi` can be trusted, since earlier symbols were clamped too.
        value = index.clamp(value, symbol.lo, symbol.hi)
    else:
        for op, end in ((Op.MAX, symbol.lo), (Op.MIN, symbol.hi)):
            value = node(op, symbol.type, (value, const(symbol.type, end)))
    w.symbols[symbol.value.id] = w.value(value)


def _proposal(w: CallWriter, program: Program, buffer: Argument) -> Shape:
    """The region that is needed, widened to what is constant or declared, and densely packed."""
    assert buffer.name is not None
    storage = storage_of(program, buffer)
    box = program.regions.get(buffer.name, storage.box)
    if buffer.kind is Kind.OUTPUT:
        box = tuple(map(union, box, storage.box))
    mins, extents = [], []
    for own_min, own_extent, side in zip(storage.mins, storage.extent_exprs, box, strict=True):
        mins.append(own_min if own_min.op is Op.CONST else side.lo)
        needed = index.maximum(
            index.plus(index.sub(side.hi, mins[-1]), 1), index.number(own_extent.lo)
        )
        extents.append(own_extent if own_extent.op is Op.CONST else needed)
    if buffer.kind is Kind.OUTPUT:  # an empty one stays so, unless the program needs more of it
        for d, given in enumerate(given_shape(buffer)[1]):
            empty = index.equal(given, index.ZERO), index.equal(extents[d], index.ONE)
            if extents[d].op is not Op.CONST:
                extents[d] = build.select(build.all_of(empty), index.ZERO, extents[d])
    for field, values in (("min", mins), ("extent", extents)):
        shape = tuple(mins), tuple(extents), _packed(storage.stride_exprs, extents)
        values[:] = _as_declared(w, buffer, shape, field)
    shape = tuple(mins), tuple(extents), _packed(storage.stride_exprs, extents)
    return shape[0], shape[1], _as_declared(w, buffer, shape, "stride")


def _packed(strides: tuple[Expr, ...], extents: list[Expr]) -> tuple[Expr, ...]:
    """Each stride that is free steps over the constant ones, and over the free ones before it.

    extents (w, h, 3) and strides (3, any, 1)  ->  (3, 3 * w, 1)
    """
    reach = index.ONE
    for stride, extent in zip(strides, extents, strict=True):
        if stride.op is Op.CONST:
            reach = index.maximum(reach, index.times(extent, abs(stride.value)))
    packed = []
    for stride, extent in zip(strides, extents, strict=True):
        if stride.op is not Op.CONST:
            stride = _in_32_bits(reach)
            reach = index.mul(stride, index.maximum(extent, index.ONE))
        packed.append(stride)
    return tuple(packed)


def _as_declared(w: CallWriter, buffer: Argument, shape: Shape, field: str) -> tuple[Expr, ...]:
    """One field of each dimension. A constraint that names its own buffer sees `shape`."""
    assert buffer.name is not None
    mins, extents, strides = (tuple(map(_in_32_bits, side)) for side in shape)
    shapes = {buffer.name: (mins, extents, strides)}
    declared = (getattr(dimension, field) for dimension in buffer.dimensions)
    return tuple(
        own if e is None else build.cast(INDEX, w.lowered(e, shapes))
        for e, own in zip(declared, shape[SHAPE_FIELDS.index(field)], strict=True)
    )


def _in_32_bits(e: Expr) -> Expr:
    return index.clamp(e, *LIMITS[I32])
