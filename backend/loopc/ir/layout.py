"""The sizes that a program is specialised on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

from loopc.ir import index
from loopc.ir.expr import Expr, evaluate
from loopc.ir.intervals import Box, between
from loopc.ir.ops import Op
from loopc.ir.symbols import SymbolId

#: The (min, extent) of each dimension.
Region = tuple[tuple[int, int], ...]
#: A Layout whose parts are INDEX expressions.
Shape = tuple[tuple[Expr, ...], tuple[Expr, ...], tuple[Expr, ...]]
SHAPE_FIELDS = ("min", "extent", "stride")  # in a Layout's order


class Layout(NamedTuple):
    """The shape of an array in Var order. Strides count elements and may be zero or negative."""

    mins: tuple[int, ...]
    extents: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def box(self) -> Box:
        return tuple(between(m, m + n - 1) for m, n in zip(self.mins, self.extents, strict=True))

    @property
    def exprs(self) -> "Shape":
        return index.numbers(self.mins), index.numbers(self.extents), index.numbers(self.strides)


def dense(mins: tuple[int, ...], extents: tuple[int, ...]) -> Layout:
    return Layout(mins, extents, tuple(accumulate((1, *extents), mul))[:-1])


@dataclass(frozen=True)
class Sizes:
    """Layouts and Params by name. An output has a layout for each element of its tuple."""

    outputs: Mapping[str, tuple[Layout, ...]]
    inputs: Mapping[str, Layout]
    parameters: Mapping[str, int | float] = field(default_factory=dict)
    #: For code for any size: the parts of the layouts that are only typical, as the Params are.
    varying: frozenset[SymbolId] | None = None
    nominal: bool = False  # made up, for want of typical ones

    def layout(self, name: str) -> Layout | None:
        """Of an input, or of an output's first element."""
        return self.outputs[name][0] if name in self.outputs else self.inputs.get(name)

    def value_of(self, root: Expr) -> Any:
        """An expression over shapes and Params, or None if one of those is unknown."""

        def leaf(e: Expr) -> Any:
            if e.op is Op.SHAPE and (layout := self.layout(e.value[0])):
                return layout[SHAPE_FIELDS.index(e.value[2])][e.value[1]]
            return self.parameters.get(e.value) if e.op is Op.PARAM else None

        return evaluate(root, leaf)
