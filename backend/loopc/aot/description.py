"""What a library accepts, in words, for its header and its Python module."""

from collections.abc import Iterator

from loopc.aot.call import shape_of
from loopc.aot.library import Argument, Kind, Library, storage_of
from loopc.ir.expr import Expr
from loopc.ir.layout import SHAPE_FIELDS
from loopc.ir.ops import Op
from loopc.ir.text import show
from loopc.ir.types import I32, LIMITS


def describe(library: Library) -> list[str]:
    """Lines of printable ASCII."""
    lines = ["Built by loopc for " + ", or else ".join(map(str, library.targets)) + ".", ""]
    for argument in library.arguments:
        lines += _argument(library, argument)
    lines += [f"Required: {show(e.args[1])}" for e in library.algorithm.requirements]
    return [line.encode("unicode_escape").decode() for line in lines]


def _argument(library: Library, argument: Argument) -> Iterator[str]:
    head = f"{argument.label}: {argument.type}"
    program = library.versions[-1].program
    if argument.name is None:
        yield f"{head}, not used"
    elif argument.name in program.fixed:
        yield f"{head}, exactly {program.fixed[argument.name]}"
    elif argument.kind is Kind.SCALAR:
        declared = library.algorithm.parameters[argument.name]
        ends = ("least", declared.min), ("most", declared.max)
        yield head + "".join(f", at {word} {show(end)}" for word, end in ends if end is not None)
    else:
        yield f"{head} {argument.kind.name.lower()}"
        shape = shape_of(storage_of(program, argument))
        for d, dimension in enumerate(argument.dimensions):
            fields = (
                f"{field} {_accepted(side[d], getattr(dimension, field))}"
                for field, side in zip(SHAPE_FIELDS, shape, strict=True)
            )
            yield f"  dim[{d}]: {', '.join(fields)}"


def _accepted(own: Expr, declared: Expr | None) -> str:
    if own.op is Op.CONST:
        return str(own.value)
    if declared is not None:
        return show(declared)
    low, high = LIMITS[I32]
    return "any" if own.lo <= low and high <= own.hi else f"{own.lo} to {own.hi}"
