"""Directives as the user gave them. They are checked when a pipeline is lowered."""

from dataclasses import dataclass, field
from typing import Any

from loopc.ir.errors import HalideError
from loopc.ir.ops import Op
from loopc.lang.changes import touch
from loopc.lang.expr import Expr, as_expr
from loopc.lang.variables import checked_name, fixed_int


class Named:
    """A Func, an input or a Param: something that gets a name in a snapshot."""

    __iter__ = None  # or Python would try f[0], f[1] and so on without end

    def __init__(self, name: str, default: str) -> None:
        self._given = checked_name(name, type(self).__name__)
        self._name = name or default
        self._entries: list[Entry] = []  # its directives, and those of the Funcs made from it

    def name(self) -> str:
        return self._name

    def _origin(self) -> "Named":
        """The part of the algorithm that directives made this from, or else itself."""
        return self

    def _note(self, number: int, name: str, args: tuple[Any, ...], result: Any = None) -> None:
        self._origin()._entries.append(Entry(self, number, name, args, result))
        touch()


@dataclass(frozen=True, eq=False)
class Entry:
    """A Directive, with objects in the places of Funcs, inputs, stages and LoopLevels."""

    owner: Named
    number: int
    name: str
    args: tuple[Any, ...]
    result: Named | None
    serial: int = field(default_factory=touch)


def amount(value: Any, directive: str) -> int | Expr:
    """A factor, extent or bound."""
    e = as_expr(value)
    if e.scalar.is_float:
        given = f"{value!r}" if isinstance(value, float) else "a float"
        raise HalideError(f"{directive} takes a whole number, not {given}. Divide with //.")
    e = fixed_int(e, f"The argument of {directive}")
    return int(e.value) if e.op is Op.CONST else e


def member(value: Any, enum: type) -> Any:
    if not isinstance(value, enum):
        raise TypeError(f"Expected a {enum.__name__}, not {value!r}.")
    return value


def unless(value: Any, default: Any) -> tuple[Any, ...]:
    """A trailing argument, which is left out if it is the default."""
    return () if member(value, type(default)) is default else (value,)
