"""What generated code hands to Python while it runs: prints, failed requirements and traces."""

import ctypes
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from loopc.ir.errors import HalideError
from loopc.ir.program import Event, Message
from loopc.ir.types import Type, passed_as

T = TypeVar("T")
Handler = Callable[[Any, tuple[Any, ...]], object]

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int32, ctypes.c_void_p)
_INTEGERS = {8: "b", 16: "h", 32: "i", 64: "q"}


def cell_format(types: Iterable[Type]) -> str:
    """The `struct` format of 8-byte cells, each with a value in its low bytes."""
    cells = []
    for type_ in map(passed_as, types):
        if type_.is_float:
            letter = "f" if type_.bits == 32 else "d"
        elif type_.code == "bool":
            letter = "?"
        else:
            letter = _INTEGERS[type_.bits] if type_.is_signed else _INTEGERS[type_.bits].upper()
        cells.append(letter + "x" * (8 - type_.bytes))
    return "".join(cells)


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"{value:f}" if isinstance(value, float) else str(value)


def line_parts(message: Message, values: Sequence[T]) -> list[str | T]:
    """The texts and values that are joined to make an event's line, here and in a library."""
    if message.kind in ("load", "store"):
        name, element = message.parts
        point = _separated(values[:-1], ", ")
        return [f"{message.kind.capitalize()} {name}.{element}(", *point, ") = ", values[-1]]
    rest = iter(values)
    said = _separated([next(rest) if part is None else part for part in message.parts], " ")
    return said if message.kind == "print" else ["Requirement failed: ", *(said or ["no message"])]


def _separated(items: Sequence[T], separator: str) -> list[str | T]:
    return [part for item in items for part in (separator, item)][1:]


def _line(message: Message, values: Sequence[Any]) -> str:
    return "".join(map(_shown, line_parts(message, values)))


def requirement_failed(parts: Iterable[str | None], values: Iterable[Any]) -> HalideError:
    return HalideError(_line(Message("require", tuple(parts)), list(values)))


def requirements_only(label: Any, values: tuple[Any, ...]) -> None:
    """The handler for runs that are repeated for timing, which would flood the screen."""
    if isinstance(label, Message) and label.kind == "require":
        raise requirement_failed(label.parts, values)


def report(label: Any, values: tuple[Any, ...]) -> None:
    """Handle the events that a user's own pipeline asks for."""
    requirements_only(label, values)
    if isinstance(label, Message):
        sys.stdout.write(_line(label, values) + "\n")


class Listener:
    """The callbacks of one run. An exception cannot cross native code, so `close` raises it."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler
        self.error: BaseException | None = None
        self._callbacks: list[Any] = []

    def context(self, events: Sequence[Event]) -> int:
        """The address that a step with these events takes as its context."""
        cells = [struct.Struct("=" + cell_format(a.type for a in e.args)) for e in events]

        def receive(number: int, address: int) -> None:
            if self.error is None:
                try:
                    size = cells[number].size
                    data = ctypes.string_at(address, size) if size else b""
                    self.handler(events[number].label, cells[number].unpack(data))
                except BaseException as error:
                    self.error = error

        self._callbacks.append(_CALLBACK(receive))
        return ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0

    def close(self) -> None:
        self._callbacks.clear()
        error, self.error = self.error, None
        if error is not None:
            raise error
