"""The parts of Halide that loopc lacks. Using one says so, and what to do instead."""

from collections.abc import Callable
from typing import Any, NoReturn

from loopc.ir.errors import HalideError

AHEAD_OF_TIME = "It compiles just in time; `loopc.export` writes the schedule for Halide to build."
DEVICE_MEMORY = "Data moves to and from a GPU by itself, when a kernel runs."
SPECIALISED = "Code is already specialised on sizes and strides; keep a Schedule for each case."
EXTERN = "Write the stage as a Func, or run it in Python between two pipelines."
TRACING = "Use `trace_stores`, `trace_loads` or `print`, or realize the Func by itself."
ARGUMENTS = "Pass the ImageParams and Params themselves."


def lacking(name: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **keywords: Any) -> NoReturn:
        raise HalideError(f"loopc lacks Halide's {name}. {advice}")

    refuse.__doc__ = f"Not in loopc. {advice}"
    return refuse
