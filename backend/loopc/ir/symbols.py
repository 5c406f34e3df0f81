"""Sizes that are known only when a program is called, and what it works out and checks at entry.

A symbol is either given by an array, as its min, extent or stride, or is defined by a `Let`.
"""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from loopc.ir.expr import Expr, evaluate, node
from loopc.ir.ops import Op
from loopc.ir.types import INDEX, Type

#: A constant bound as large as this comes from the range of a symbol, and not from the program.
LARGE = 1 << 20
#: The guess for an extent or a stride. It is beyond any loop's counter.
HUGE = 1 << 50
#: What a program for any size takes of an array. Coordinates then fit in 32 bits, with room.
GIVEN_RANGES = {
    "min": (-(1 << 28), 1 << 28),
    "extent": (1, 1 << 29),
    "stride": (1 - (1 << 31), (1 << 31) - 1),
}


class SymbolId(NamedTuple):
    name: str  # of the array, Func or Param that it belongs to
    field: str  # "min", "extent" or "stride"; or "value", as of a Param
    dimension: int = 0
    element: int = 0  # of an output's tuple, each of which has its own strides
    serial: int = 0  # 0 if an array gives it; else it counts the Lets

    def __str__(self) -> str:
        shown = self.name if self.field == "value" else f"{self.name}.{self.field}{self.dimension}"
        return shown + f"#{self.serial}" * bool(self.serial)


class Symbol(NamedTuple):
    """The value of a SYMBOL node. The range holds once the Checks before its use have passed."""

    id: SymbolId
    lo: Any
    hi: Any
    guess: Any  # for choosing a loop's steady state: sizes are taken to be large, and mins zero


class Let(NamedTuple):
    symbol: Expr
    value: Expr  # over earlier symbols and ARG nodes


class Check(NamedTuple):
    """The call is refused unless `condition` holds. `parts` are joined to say why."""

    condition: Expr
    kind: Literal["input", "output", "bound", "param", "overflow"]
    parts: tuple[str | Expr, ...]


Prologue = tuple[Let | Check, ...]
#: The value of each symbol, and of each Param by its name.
Values = Mapping[SymbolId | str, Any]
NO_SYMBOLS: Values = MappingProxyType({})


def symbol(id_: SymbolId, lo: Any, hi: Any, guess: Any, type_: Type = INDEX) -> Expr:
    return node(Op.SYMBOL, type_, (), Symbol(id_, lo, hi, guess))


def value_of(e: Expr, values: Values) -> Any:
    """None if a value that it needs is missing."""
    if e.op is Op.CONST:
        return e.value
    return evaluate(e, lambda leaf: values.get(argument_of(leaf)))


def argument_of(leaf: Expr) -> SymbolId | str:
    """What a SYMBOL or an ARG is passed as."""
    passed: SymbolId | str = leaf.value.id if leaf.op is Op.SYMBOL else leaf.value
    return passed


def run_prologue(prologue: Iterable[Let | Check], values: dict[Any, Any]) -> Check | None:
    """Add what the Lets define to `values`, up to the first Check that fails, which is returned."""
    for line in prologue:
        if isinstance(line, Let):
            values[line.symbol.value.id] = value_of(line.value, values)
        elif not value_of(line.condition, values):
            return line
    return None


def message(parts: Iterable[str | Expr], values: Values) -> str:
    return "".join(part if isinstance(part, str) else str(value_of(part, values)) for part in parts)
