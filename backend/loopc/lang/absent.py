"""The parts of Halide that loopc lacks. Using one says so, and what to do instead."""

from collections.abc import Callable
from typing import Any, NoReturn

from loopc.ir.errors import HalideError

AHEAD_OF_TIME = "Use `compile_to_static_library` or `Plan.build`. Each library has the runtime."
DEVICE_MEMORY = "Data moves to and from a GPU by itself, when a kernel runs."
EXTERN = "Write the stage as a Func, or run it in Python between two pipelines."
TRACING = "Use `trace_stores`, `trace_loads` or `print`, or realize the Func by itself."
ARGUMENTS = "Pass the ImageParams and Params themselves."

#: The top-level names that are lacking, under what to do instead.
_GROUPS = {
    "Give the Generator to `looplab.explore`, or to a command as FILE.py:CLASS.": """
        main ArgInfo ArgInfoDirection ArgInfoKind""",
    AHEAD_OF_TIME: """
        Module LinkageType NameMangling OutputFileType compile_standalone_runtime link_modules
        install_dir""",
    ARGUMENTS: "Argument ArgumentEstimates ArgumentKind Parameter",
    EXTERN: "ExternFuncArgument user_context_value",
    "Use `loopc.autoschedule(out, sizes)`.": "AutoSchedulerResults load_plugin",
    "Use `loopc.from_halide` to read a .hlpipe file, and `loopc.export` to write source.": """
        serialize_pipeline deserialize_pipeline deserialize_parameters""",
    "Write the derivative as a pipeline of its own.": "Derivative propagate_adjoints",
    "Ask the Target in Python, as in `get_host_target().natural_vector_size(type)`.": """
        target_arch_is target_bits target_has_feature target_natural_vector_size target_os_is""",
}
ADVICE = {name: advice for advice, names in _GROUPS.items() for name in names.split()}


def lacking(name: str, advice: str) -> Callable[..., NoReturn]:
    """A method that only raises."""

    def refuse(*args: Any, **keywords: Any) -> NoReturn:
        raise HalideError(f"loopc lacks Halide's {name}. {advice}")

    refuse.__doc__ = f"Not in loopc. {advice}"
    return refuse


class Absent:
    """A top-level name. It refuses to be called, subclassed or asked for a member."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise HalideError(f"loopc lacks Halide's {self._name}. {ADVICE[self._name]}")

    __mro_entries__ = __call__

    def __getattr__(self, member: str) -> NoReturn:
        if member.startswith("_"):
            raise AttributeError(member)
        self()

    def __repr__(self) -> str:
        return f"<Halide's {self._name}, which loopc lacks>"
