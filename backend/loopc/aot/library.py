"""What a library holds: its function's arguments, and the programs that it chooses among."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from loopc.interop.identifiers import _CPP_WORDS
from loopc.ir.algorithm import Algorithm, Dimension
from loopc.ir.errors import HalideError
from loopc.ir.expr import Expr
from loopc.ir.ops import FLOAT_MATHS
from loopc.ir.program import Program, Role, Storage
from loopc.ir.snapshot import Binding
from loopc.ir.target import Target, TargetFeature
from loopc.ir.types import Type
from loopc.lang.naming import NameTable
from loopc.schedule.text import identifier

#: LLVM may call these where the IR does not, so no declaration would show the clash.
_IMPLICIT = {"memcpy", "memmove", "memset"} | {
    name + suffix for name in (*FLOAT_MATHS, "fma", "roundeven") for suffix in ("", "f")
}
_RESERVED = {*_CPP_WORDS.split(), "restrict", "typeof", "main", *_IMPLICIT}


class Kind(IntEnum):
    """As `halide_argument_kind_t` numbers them."""

    SCALAR = 0
    INPUT = 1
    OUTPUT = 2


@dataclass(frozen=True, eq=False)
class Argument:
    label: str  # for messages; element 1 of a tuple `f` is "f.1"
    name: str | None  # in the algorithm, or None if the algorithm does not use it
    kind: Kind
    type: Type
    dimensions: tuple[Dimension, ...] = ()
    element: int = 0


class Version(NamedTuple):
    """The code for one target and one choice of `specialize` branches."""

    target: Target
    condition: Expr  # over SHAPE and PARAM nodes
    program: Program


@dataclass(frozen=True, eq=False)
class Library:
    """A call runs the first version whose target the CPU supports and whose condition holds."""

    name: str
    arguments: tuple[Argument, ...]  # the outputs come last
    embedded: Mapping[str, Binding]
    versions: tuple[Version, ...]

    @property
    def algorithm(self) -> Algorithm:
        return self.versions[0].program.algorithm

    @cached_property
    def targets(self) -> list[Target]:
        return list(dict.fromkeys(version.target for version in self.versions))

    def has(self, feature: TargetFeature) -> bool:
        """For a feature that changes the interface, on which all the targets agree."""
        return self.targets[0].has_feature(feature)

    @cached_property
    def buffers(self) -> list[Argument]:
        """The arrays that are passed and used."""
        return [a for a in self.arguments if a.kind is not Kind.SCALAR and a.name is not None]

    @cached_property
    def outputs(self) -> list[Argument]:
        return [a for a in self.arguments if a.kind is Kind.OUTPUT]

    def argument(self, name: str, element: int = 0) -> Argument:
        return next(a for a in self.arguments if (a.name, a.element) == (name, element))

    def position(self, argument: Argument) -> int:
        """Among the function's parameters, of which a user context is the first."""
        return self.has(TargetFeature.UserContext) + self.arguments.index(argument)

    def variables(self, *reserved: str) -> dict[Argument, str]:
        """A distinct identifier for each argument, legal in C and in Python."""
        names = NameTable(reserved)
        return {a: names.claim(a, identifier(a.label)) for a in self.arguments}


def output_arguments(algorithm: Algorithm) -> list[Argument]:
    arguments = []
    for name in algorithm.outputs:
        function = algorithm.functions[name]
        dimensions = function.dimensions or (Dimension(),) * len(function.args)
        for element, type_ in enumerate(function.types):
            label = f"{name}.{element}" if len(function.types) > 1 else name
            arguments.append(Argument(label, name, Kind.OUTPUT, type_, dimensions, element))
    return arguments


def storage_of(program: Program, argument: Argument) -> Storage:
    """How a program lays out one of the function's arrays."""
    wanted = argument.name, argument.element
    return next(
        s for s in program.storages if s.role is not Role.ROOT and (s.name, s.element) == wanted
    )


def check_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name)):
        raise HalideError(
            f"{name!r} cannot name a C function. Use ASCII letters, digits and underscores, "
            "and do not start with a digit."
        )
    if name in _RESERVED:
        raise name_is_taken(name, "C or C++")


def name_is_taken(name: str, user: str) -> HalideError:
    return HalideError(
        f"{name!r} cannot name the library's function, since {user} already uses that name. "
        f"Choose another, such as {name + '_image'!r}."
    )
