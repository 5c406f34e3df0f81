"""The Python module that calls a shared library."""

import builtins
import contextlib
import keyword
import re
import sys
from pathlib import Path

from loopc.aot.description import describe
from loopc.aot.library import Argument, Kind, Library, name_is_taken
from loopc.aot.shared import shared_name
from loopc.aot.templates import module, template
from loopc.ir.errors import HalideError
from loopc.ir.target import TargetFeature
from loopc.ir.types import passed_as

_USAGE = """\
Fill the output arrays, or else allocate them at `sizes`, and return them.

`sizes` and the dimensions below are in Var order, the reverse of a NumPy shape. Each size is an
extent or a (min, extent) tuple. A call that the library refuses raises Error.
"""


def check_module_name(name: str) -> None:
    """The module must not hide another, nor its function anything that the module's code uses."""
    words = set(re.findall(r"\w+", template("module.py")))
    taken = {*vars(module), "_library", *words.intersection(vars(builtins))}
    if name in taken or name in (*sys.stdlib_module_names, "numpy") or keyword.iskeyword(name):
        raise name_is_taken(name, "Python")


def check_replaceable(path: Path) -> None:
    """A pipeline's own source often has the name that its library gets."""
    first_line = template("module.py").partition("\n")[0].encode()
    with contextlib.suppress(OSError, ValueError):  # writing will say what is wrong
        if path.is_file() and not path.read_bytes().startswith(first_line):
            raise HalideError(
                f"The library's Python module would replace {path}, which loopc did not write. "
                "Choose another folder or name."
            )


def module_text(library: Library) -> str:
    variables = library.variables("sizes", "_library")
    inputs = [variables[a] for a in library.arguments if a.kind is not Kind.OUTPUT]
    outputs = [variables[a] for a in library.outputs]
    parameters = [*inputs, *(f"{output}=None" for output in outputs), "*", "sizes=None"]
    rows = "".join(f"        {_row(library, a)!a},\n" for a in library.arguments)
    text = "\n".join([*_USAGE.splitlines(), "", *describe(library)])
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    docstring = re.sub(r"\n(?=.)", "\n    ", text)
    return f'''{template("module.py")}

_library = _Library(
    "{shared_name(library)}",
    "{library.name}_try_argv",
    {library.has(TargetFeature.UserContext)},
    [
{rows}    ],
)


def {library.name}({", ".join(parameters)}):
    """{docstring}
    """
    return _library.run([{", ".join(inputs)}], [{", ".join(outputs)}], sizes)
'''


def _row(library: Library, argument: Argument) -> tuple[object, ...]:
    """An array starts where the Plan's does, as in a call of a Kernel."""
    program = library.versions[0].program
    layout = None if argument.name is None else program.sizes.layout(argument.name)
    mins = layout.mins if layout else (0,) * len(argument.dimensions)
    type_ = passed_as(argument.type) if argument.kind is Kind.SCALAR else argument.type
    outputs = program.algorithm.outputs
    func = outputs.index(argument.name) if argument.name in outputs else 0
    return argument.label, argument.kind.value, str(type_), tuple(map(int, mins)), func
