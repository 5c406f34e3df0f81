"""The arguments of a library's function, from the user's list of objects or names."""

from typing import Any

from loopc.aot.library import Argument, Kind, output_arguments
from loopc.ir.algorithm import Algorithm, Dimension
from loopc.ir.errors import HalideError
from loopc.ir.snapshot import Binding, Snapshot
from loopc.lang.buffer import Buffer
from loopc.lang.coercion import is_sequence, listed
from loopc.lang.naming import NameTable
from loopc.lang.parameters import ImageParam, Param

_Source = ImageParam | Buffer | Param


def signature(
    taken: Snapshot, given: Any, names: NameTable | None = None
) -> tuple[tuple[Argument, ...], dict[str, Binding]]:
    """The function's arguments, and the Buffers that are embedded instead.

    `names` has the algorithm's name for each of the user's objects, where that is still known.
    """
    algorithm = taken.algorithm
    if given is None:  # as `infer_arguments`
        passed = (name for name, source in algorithm.inputs.items() if not source.embedded)
        given = [*sorted(passed), *sorted(algorithm.parameters)]
    if isinstance(given, str) or not is_sequence(given):
        raise HalideError(
            f"arguments is a list of ImageParams, Buffers and Params or of their names, not "
            f"{given!r}. The pipeline has: {_known(algorithm)}."
        )
    arguments = [_argument(taken, item, names) for item in listed(given)]
    used = [a.name for a in arguments if a.name is not None]
    if twice := next((name for name in used if used.count(name) > 1), None):
        raise HalideError(
            f"Two of the arguments are called {twice}. List each once, or list these names "
            f"instead of the objects: {_known(algorithm)}."
        )
    embedded = {}
    for name in (*algorithm.inputs, *algorithm.parameters):
        if name not in used:
            if name in algorithm.parameters or not algorithm.inputs[name].embedded:
                raise HalideError(f"The pipeline uses {name}. List it as an argument.")
            embedded[name] = taken.inputs[name]
    return (*arguments, *output_arguments(algorithm)), embedded


def _argument(taken: Snapshot, item: Any, names: NameTable | None) -> Argument:
    algorithm = taken.algorithm
    if not isinstance(item, str | _Source):
        raise HalideError(
            f"An argument is an ImageParam, a Buffer, a Param or the name of one, not {item!r}. "
            "Leave the outputs out: they always come last."
        )
    name = item if isinstance(item, str) else _name_of(taken, item, names)
    if source := algorithm.inputs.get(name or ""):
        return Argument(source.name, name, Kind.INPUT, source.type, source.dimensions)
    if parameter := algorithm.parameters.get(name or ""):
        return Argument(parameter.name, name, Kind.SCALAR, parameter.type)
    if isinstance(item, str):
        raise HalideError(
            f"The pipeline has no input or Param named {item!r}. It has: {_known(algorithm)}."
        )
    if isinstance(item, Param):  # as in Halide, one that is not used is still passed
        return Argument(item.name(), None, Kind.SCALAR, item._scalar)
    return Argument(item.name(), None, Kind.INPUT, item._scalar, (Dimension(),) * item.dimensions())


def _name_of(taken: Snapshot, item: _Source, names: NameTable | None) -> str | None:
    if names is not None:
        return names.get(item)
    if isinstance(item, Buffer):  # most have no name of their own
        for name, source in taken.algorithm.inputs.items():
            if source.embedded and taken.inputs[name].array is item.binding.array:
                return name
    same_kind = taken.algorithm.parameters if isinstance(item, Param) else taken.algorithm.inputs
    return item.name() if item.name() in same_kind else None


def _known(algorithm: Algorithm) -> str:
    return ", ".join([*algorithm.inputs, *algorithm.parameters]) or "none"
