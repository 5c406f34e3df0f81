"""An algorithm as an immutable value: what is computed, with no schedule and no sizes.

Everything is referred to by name, and it pickles, so it can be sent to another process.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from loopc.ir.expr import TRUE, Expr, walk
from loopc.ir.ops import Op
from loopc.ir.packets import unpacked
from loopc.ir.types import Type


class StageId(NamedTuple):
    """Definition number `number` of a Func: 0 is the pure one, and 1 is `update(0)`."""

    func: str
    number: int = 0

    def __str__(self) -> str:
        return f"{self.func}.update({self.number - 1})" if self.number else self.func


#: The extent of a ragged Axis. It leaves room in an int32 for the tail of a split.
ENDLESS = (1 << 31) - (1 << 20)
#: A guess of its real extent, where nothing suggests another.
USUAL_ROW = 16


@dataclass(frozen=True)
class Axis:
    """A reduction variable. Its bounds depend on shapes and Params alone.

    A `ragged` one counts from zero, and a test in the predicate ends it: see `Definition.rows`.
    """

    name: str
    min: Expr
    extent: Expr
    ragged: bool = field(default=False, repr=False)


class Assignment(NamedTuple):
    """One point that is written, and a value for each element of its tuple."""

    at: tuple[Expr, ...]
    values: tuple[Expr, ...]


@dataclass(frozen=True)
class Definition:
    """`f[args] = values`, for each point of `rvars` (innermost first) where `predicate` holds.

    A pure variable that an update uses stands alone in `args`, in its own place, and so it does
    in each call of the update to its own Func.
    """

    args: tuple[Expr, ...]
    values: tuple[Expr, ...]
    rvars: tuple[Axis, ...] = ()
    predicate: Expr = TRUE

    @cached_property
    def nodes(self) -> list[Expr]:
        return walk([*self.args, *self.values, self.predicate])

    @cached_property
    def has_packets(self) -> bool:
        return any(e.op is Op.PACKET for e in self.nodes)

    @cached_property
    def assignments(self) -> tuple[Assignment, ...]:
        """What one step writes, in order, after all its reads. `scatter` makes it several."""
        if not self.has_packets:
            return (Assignment(self.args, self.values),)
        count = len(self.args)
        return tuple(Assignment(e[:count], e[count:]) for e in unpacked(self.args + self.values))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The loops of the unscheduled stage, innermost first."""
        pure = (arg.value for arg in self.args if arg.op is Op.VAR)
        return (*(axis.name for axis in self.rvars), *pure)

    @cached_property
    def rows(self) -> dict[str, tuple[Expr, Expr]]:
        """For each ragged RVar, both sides of the test `position < length` that ends it."""
        ragged = [axis.name for axis in self.rvars if axis.ragged]
        tests = [self.predicate] if ragged else []
        while any(e.op is Op.AND for e in tests):
            tests = [part for e in tests for part in (e.args if e.op is Op.AND else (e,))]
        return {
            name: next(
                (test.args[0], test.args[1])
                for test in tests
                if test.op is Op.LT
                if any(e.op is Op.RVAR and e.value == name for e in walk(test.args[:1]))
            )
            for name in ragged
        }

    @cached_property
    def callees(self) -> list[str]:
        """The Func or input of each distinct call."""
        calls = (e for e in self.nodes if e.op in (Op.CALL, Op.READ))
        return [e.value[0] if e.op is Op.CALL else e.value for e in calls]

    def __reduce__(self) -> tuple[Any, ...]:
        return Definition, (self.args, self.values, self.rvars, self.predicate)


@dataclass(frozen=True)
class Dimension:
    """What the user declared about one dimension of an input or output."""

    min: Expr | None = None
    extent: Expr | None = None
    stride: Expr | None = None
    estimate: tuple[int, int] | None = None  # (min, extent)
    #: `set_stride(Expr())`, which lifts the stride of 1 that a library assumes in dimension 0.
    any_stride: bool = field(default=False, repr=False)


#: Each boundary condition, and what it adds to its source's name to name its Func.
BOUNDARY_SUFFIXES = {
    "repeat_edge": "edge",
    "constant_exterior": "padded",
    "repeat_image": "tiled",
    "mirror_image": "mirrored",
    "mirror_interior": "reflected",
}


@dataclass(frozen=True)
class Function:
    name: str
    args: tuple[str, ...]
    definitions: tuple[Definition, ...]  # the pure one, then the updates
    boundary: str = ""  # the boundary condition that made it, if one did
    dimensions: tuple[Dimension, ...] = ()  # empty if nothing was declared
    label: str | None = None  # its name before any suffix, or "" if it was given none

    @property
    def types(self) -> tuple[Type, ...]:
        return tuple(value.type for value in self.definitions[0].values)

    @property
    def stages(self) -> tuple[StageId, ...]:
        return tuple(StageId(self.name, number) for number in range(len(self.definitions)))

    @cached_property
    def starts_undefined(self) -> bool:
        """Whether `undef` leaves some points as they were. An output is then updated in place."""
        return any(e.op is Op.UNDEF for e in self.definitions[0].nodes)

    @cached_property
    def producers(self) -> tuple[str, ...]:
        """The other Funcs that it calls, in order of first use."""
        calls = (e.value[0] for d in self.definitions for e in d.nodes if e.op is Op.CALL)
        return tuple(dict.fromkeys(name for name in calls if name != self.name))


@dataclass(frozen=True)
class Input:
    """A Buffer or an ImageParam."""

    name: str
    type: Type
    dimensions: tuple[Dimension, ...]
    embedded: bool = False  # a Buffer, whose data came with the algorithm
    trace_loads: bool = False


@dataclass(frozen=True)
class Parameter:
    """A scalar Param."""

    name: str
    type: Type
    estimate: int | float | None = None
    min: Expr | None = None
    max: Expr | None = None


@dataclass(frozen=True, eq=False)
class Algorithm:
    """Funcs, inputs and Params share one space of names."""

    functions: dict[str, Function]  # producers before their consumers
    outputs: tuple[str, ...]
    inputs: dict[str, Input]
    parameters: dict[str, Parameter]
    requirements: tuple[Expr, ...] = ()  # REQUIRE nodes over shapes and Params

    @cached_property
    def consumers(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, list[str]] = {name: [] for name in self.functions}
        for function in self.functions.values():
            for name in function.producers:
                found[name].append(function.name)
        return {name: tuple(names) for name, names in found.items()}

    @cached_property
    def is_ragged(self) -> bool:
        return any(d.rows for function in self.functions.values() for d in function.definitions)

    def definition(self, stage: StageId) -> Definition:
        return self.functions[stage.func].definitions[stage.number]


def rvar_name(domain: str, dimension: int) -> str:
    return f"{domain}.{'xyzw'[dimension] if dimension < 4 else f'x{dimension}'}"
