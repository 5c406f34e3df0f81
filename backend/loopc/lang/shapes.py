"""The shapes of inputs and outputs: queries, constraints and estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from loopc.ir.errors import HalideError
from loopc.ir.ops import Op
from loopc.ir.types import I32
from loopc.ir.types import Type as Scalar
from loopc.lang.absent import ARGUMENTS, lacking
from loopc.lang.coercion import also_named, listed
from loopc.lang.expr import Expr, Type, make, optional_expr, public_type
from loopc.lang.recording import Named, mark_changed
from loopc.lang.variables import as_range, invariant_int

T = TypeVar("T", int, Expr)


@dataclass(eq=False)
class Declared:
    """The constraints and the estimate that the user gave one dimension."""

    constraints: dict[str, Expr] = field(default_factory=dict)  # of "min", "extent" and "stride"
    estimate: tuple[Expr, Expr] | None = None
    any_stride: bool = False


def shape(owner: Named, index: int, part: str) -> Expr:
    return make(Op.SHAPE, I32, (), (owner, index, part))


def check_dimension(name: str, index: int, count: int) -> int:
    if not 0 <= index < count:
        raise HalideError(f"{name} has {count} dimensions, so it has none at index {index}.")
    return index


class Dimension:
    """One dimension of an input or output. A constraint is checked before the pipeline runs."""

    def __init__(self, image: "OutputImageParam", index: int) -> None:
        self._image = image
        self._index = check_dimension(image.name(), index, image.dimensions())
        self._declared = image._declared[index]

    def min(self) -> Expr:
        return shape(self._image._owner, self._index, "min")

    def extent(self) -> Expr:
        return shape(self._image._owner, self._index, "extent")

    def stride(self) -> Expr:
        return shape(self._image._owner, self._index, "stride")

    def max(self) -> Expr:
        last: Expr = self.min() + self.extent() - 1
        return last

    def _constrain(self, part: str, value: Any) -> Self:
        if (e := optional_expr(value)) is None:
            self._declared.constraints.pop(part, None)
            self._declared.any_stride |= part == "stride"
        else:
            self._declared.constraints[part] = invariant_int(
                e, f"The {part} of {self._image.name()}"
            )
        mark_changed()
        return self

    def set_min(self, min: Any) -> Self:
        return self._constrain("min", min)

    def set_extent(self, extent: Any) -> Self:
        return self._constrain("extent", extent)

    def set_stride(self, stride: Any) -> Self:
        return self._constrain("stride", stride)

    def set_bounds(self, min: Any, extent: Any) -> Self:
        return self.set_min(min).set_extent(extent)

    def set_estimate(self, min: Any, extent: Any) -> Self:
        """The region to plan for when no data is given."""
        what = f"An estimate of {self._image.name()}"
        self._declared.estimate = invariant_int(min, what), invariant_int(extent, what)
        mark_changed()
        return self

    @also_named(dimension="index")
    def dim(self, index: int) -> "Dimension":
        return Dimension(self._image, index)


class ShapeQueries(Generic[T]):
    """The first dimensions by name. A Buffer answers with numbers, and an ImageParam with Exprs."""

    def dim(self, index: int, /) -> Any:
        raise NotImplementedError

    def _query(self, index: int, part: str) -> T:
        answer: T = getattr(self.dim(index), part)()
        return answer

    def width(self) -> T:
        return self._query(0, "extent")

    def height(self) -> T:
        return self._query(1, "extent")

    def channels(self) -> T:
        return self._query(2, "extent")

    def left(self) -> T:
        return self._query(0, "min")

    def right(self) -> T:
        return self._query(0, "max")

    def top(self) -> T:
        return self._query(1, "min")

    def bottom(self) -> T:
        return self._query(1, "max")


class OutputImageParam(ShapeQueries[Expr]):
    """The shape of an output, as `Func.output_buffer` gives it, or of an ImageParam."""

    def __init__(self, owner: Named, type_: Scalar, declared: list[Declared]) -> None:
        self._owner, self._scalar, self._declared = owner, type_, declared
        self._alignment = type_.bytes

    def name(self) -> str:
        return self._owner._name

    def type(self) -> Type:
        return public_type(self._scalar)

    def defined(self) -> bool:
        return True

    def dimensions(self) -> int:
        return len(self._declared)

    @also_named(dimension="index")
    def dim(self, index: int) -> Dimension:
        return Dimension(self, index)

    def set_estimates(self, estimates: Sequence[Any]) -> Self:
        if len(estimates := listed(estimates)) != self.dimensions():
            raise HalideError(
                f"{self.name()} has {self.dimensions()} dimensions, but {len(estimates)} "
                "estimates were given. Give a (min, extent) pair for each."
            )
        for index, estimate in enumerate(map(as_range, estimates)):
            self.dim(index).set_estimate(estimate.min, estimate.extent)
        return self

    def host_alignment(self) -> int:
        return self._alignment

    def set_host_alignment(self, alignment: int) -> Self:
        """Accepted and not needed: generated code assumes no alignment of its arrays."""
        self._alignment = alignment
        return self

    def _region(self) -> list[tuple[Expr, Expr]]:
        return [(self.dim(n).min(), self.dim(n).extent()) for n in range(self.dimensions())]

    parameter = lacking("Parameter", ARGUMENTS)
    store_in = lacking("store_in for inputs and outputs", "Stage the data with `in_`.")

    def __repr__(self) -> str:
        kind = type(self).__name__
        return f"<loopc.{kind} {self.name()!r}, dims: {self.dimensions()}, type: {self._scalar}>"
