"""The function that takes a step's Events in a library, where Python does in the JIT."""

from collections.abc import Sequence

from loopc.aot import abi, runtime
from loopc.aot.constants import Number, room_for, write_message
from loopc.codegen.llvm.function import Function, Module, Value, constant, scalar_type
from loopc.ir.program import Event
from loopc.ir.types import passed_as
from loopc.runtime.events import line_parts

_CELLS = Value("ptr", "%cells")


def event_handler(module: Module, library_name: str, events: Sequence[Event]) -> Value:
    """Prints and traces go to `halide_print`. The first requirement to fail is the call's error."""
    f, name = Function(module), f"events.{len(module.functions)}"
    cases = " ".join(f"i32 {number}, label %event{number}" for number in range(len(events)))
    f.line(f"  switch i32 %number, label %done [{cases}]")
    for number, event in enumerate(events):
        with f.branch(f"event{number}", "done"):
            values = []
            for cell, type_ in enumerate(passed_as(e.type) for e in event.args):
                pointer = f.offset(_CELLS, "i64", constant("i64", cell))
                values.append(Number(f.load(scalar_type(type_), pointer, 8, _CELLS), type_))
            parts = line_parts(event.label, values)
            if event.label.kind == "require":
                parts, size = [f"{library_name}: ", *parts], abi.MESSAGE_BYTES
            else:
                size = room_for(parts := [*parts, "\n"])
            text = f.at_entry("ptr", f"alloca [{size} x i8]")
            write_message(f, text, size, parts)
            if event.label.kind == "require":
                error = constant("i32", abi.Error.REQUIREMENT_FAILED.value)
                f.call(runtime.symbol("fail"), error, text)
            else:
                f.call(runtime.symbol("print"), text)
    f.line("done:\n  ret void")
    f.finish(f"define internal void @{name}(i32 %number, {_CELLS}) nounwind")
    return Value("ptr", f"@{name}")
