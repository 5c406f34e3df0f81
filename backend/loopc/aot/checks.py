"""What every version of a library asks of its arguments. They mirror those of `api.constraints`."""

from loopc.aot import abi
from loopc.aot.abi import Error
from loopc.aot.call import NULL, CallWriter, either, given_shape, is_empty, is_unused, parameter
from loopc.aot.constants import Number, string
from loopc.aot.library import Argument
from loopc.codegen.llvm.function import Value, constant
from loopc.ir import build, index
from loopc.ir.expr import Expr, node
from loopc.ir.layout import SHAPE_FIELDS
from loopc.ir.ops import Op
from loopc.ir.program import Message
from loopc.ir.types import BOOL, I32, INDEX, U8, U16
from loopc.runtime.events import line_parts


def check_readable(w: CallWriter) -> None:
    """After this the buffers' shapes can be read, which even a bounds query needs."""
    for buffer in w.library.buffers:
        label, rank = buffer.label, len(buffer.dimensions)
        there = w.f.compare("icmp ne", w.address(buffer), NULL)
        w.require(there, Error.BUFFER_ARGUMENT_IS_NULL, f"The buffer for {label} is null.")
        given = w.field(buffer, "i32", abi.RANK)
        w.require(
            w.f.compare("icmp eq", given, constant("i32", rank)),
            Error.BAD_DIMENSIONS,
            *(f"{label} has {rank} dimensions, but its buffer has ", Number(given, I32), "."),
        )
        if rank:
            there = w.f.compare("icmp ne", w.field(buffer, "ptr", abi.DIMENSIONS), NULL)
            w.require(there, Error.BAD_DIMENSIONS, f"The buffer for {label} has a null dim.")


def check_data(w: CallWriter, buffer: Argument) -> None:
    f, label = w.f, buffer.label
    _check_type(w, buffer)
    flags = f.binary("and", w.field(buffer, "i64", abi.FLAGS), constant("i64", abi.DEVICE_DIRTY))
    w.require(
        f.compare("icmp eq", flags, constant("i64", 0)),
        Error.DEVICE_DIRTY_WITH_NO_DEVICE_SUPPORT,
        f"The data of {label} is on a device. Copy it to the host first.",
    )
    host = w.field(buffer, "i64", abi.HOST)
    there = f.compare("icmp ne", host, constant("i64", 0))
    w.require(there, Error.HOST_IS_NULL, f"The buffer for {label} has a null host pointer.")
    if (size := buffer.type.bytes) > 1:
        rest = f.binary("and", host, constant("i64", size - 1))
        w.require(
            f.compare("icmp eq", rest, constant("i64", 0)),
            Error.UNALIGNED_HOST_PTR,
            f"The host pointer of {label} must be aligned to {size} bytes.",
        )
    for d, extent in enumerate(given_shape(buffer)[1]):
        w.require(
            index.at_most(index.ZERO, extent),
            Error.BUFFER_EXTENTS_NEGATIVE,
            *(f"{label}.dim({d}) has the negative extent ", extent, "."),
        )


def _check_type(w: CallWriter, buffer: Argument) -> None:
    f, wanted = w.f, constant("i32", abi.type_word(buffer.type))
    with w.when(f.compare("icmp ne", w.field(buffer, "i32", abi.TYPE), wanted)):
        code, word = w.field(buffer, "i8", abi.TYPE), string(f.module, "unknown")
        for number, name in enumerate(abi.TYPE_CODES):
            matches = f.compare("icmp eq", code, constant("i8", number))
            word = f.select(matches, string(f.module, name), word)
        bits = Number(w.field(buffer, "i8", abi.TYPE + 1), U8)
        lanes = w.field(buffer, "i16", abi.TYPE + 2)
        start = f"{buffer.label} holds {buffer.type}, but its buffer holds ", word, bits
        with w.when(f.compare("icmp ne", lanes, constant("i16", 1))):
            w.refuse(Error.BAD_TYPE, *start, " in ", Number(lanes, U16), " lanes. Set lanes to 1.")
        w.refuse(Error.BAD_TYPE, *start, ".")


def has_nothing_to_do(w: CallWriter) -> Value:
    """Whether every output is empty."""
    return w.value(build.all_of(map(is_empty, w.library.outputs)))


def check_declared(w: CallWriter) -> None:
    """The ranges of Params, the constraints on buffers, and the requirements."""
    algorithm = w.library.algorithm
    for name, declared in algorithm.parameters.items():
        value = parameter(name, declared.type)
        for word, limit, error, in_order in (
            ("least", declared.min, Error.PARAM_TOO_SMALL, (declared.min, value)),
            ("most", declared.max, Error.PARAM_TOO_LARGE, (value, declared.max)),
        ):
            if limit is not None:
                holds = node(Op.LE, BOOL, tuple(filter(None, in_order)))
                parts = f"The Param {name} is ", w.lowered(value), f", but must be at {word} "
                w.require(w.lowered(holds), error, *parts, w.lowered(limit), ".")
    for buffer in w.library.buffers:
        shape = given_shape(buffer)
        for d, dimension in enumerate(buffer.dimensions):
            for field, given in zip(SHAPE_FIELDS, shape, strict=True):
                if (e := getattr(dimension, field)) is not None:
                    wanted = build.cast(INDEX, w.lowered(e))
                    w.require(
                        either(is_unused(buffer, field, d), index.equal(given[d], wanted)),
                        Error.CONSTRAINT_VIOLATED,
                        f"{buffer.label}.dim({d}) is declared to have the {field} ",
                        *(wanted, ", but has ", given[d], "."),
                    )
    for requirement in algorithm.requirements:
        _, condition, *shown = map(w.lowered, requirement.args)
        said = line_parts(Message("require", requirement.value), shown)
        w.require(condition, Error.REQUIREMENT_FAILED, *said)


def check_no_overlap(w: CallWriter, output: Argument) -> None:
    """As `api.layouts.overlaps_itself`: each stride must step over all that smaller ones reach."""
    _, extents, signed = given_shape(output)
    strides = [index.maximum(stride, index.times(stride, -1)) for stride in signed]
    for d, stride in enumerate(strides):
        reach: list[tuple[Expr, int]] = []
        for other, (step, extent) in enumerate(zip(strides, extents, strict=True)):
            if other != d:
                inside = (index.at_most if other < d else index.below)(step, stride)
                span = index.mul(step, index.plus(extent, -1))
                reach.append((build.select(inside, span, index.ZERO), 1))
        w.require(
            either(is_unused(output, "stride", d), index.below(index.weighted(reach), stride)),
            Error.CONSTRAINT_VIOLATED,
            *(f"The output {output.label} overlaps itself: the stride ", signed[d]),
            f" of its dimension {d} is too small for the other dimensions.",
        )
