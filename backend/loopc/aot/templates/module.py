"""Calls a library that loopc built. It needs only NumPy, and the shared library beside it."""

import ctypes
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_SCALAR, _INPUT, _OUTPUT = range(3)
_TYPE_CODES = {"b": 1, "i": 0, "u": 1, "f": 2}


class Error(RuntimeError):
    """The library refused a call. `code` is its halide_error_code_t."""

    code = -1


class _Argument(NamedTuple):
    label: str
    kind: int
    dtype: str
    mins: tuple[int, ...]  # the coordinates of an array's first element, in Var order
    func: int  # for an output, which of the pipeline's Funcs it belongs to


class _Buffer(ctypes.Structure):
    """A halide_buffer_t. Its dimensions are in Var order, the reverse of NumPy's."""

    _fields_ = (
        ("device", ctypes.c_uint64),
        ("device_interface", ctypes.c_void_p),
        ("host", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("type", ctypes.c_uint32),
        ("dimensions", ctypes.c_int32),
        ("dim", ctypes.POINTER(ctypes.c_int32)),
        ("padding", ctypes.c_void_p),
    )


def _buffer(label: str, rows: Sequence[tuple[int, int, int]]) -> _Buffer:
    """From each dimension's min, extent and stride."""
    numbers = [number for row in rows for number in (*row, 0)]
    if any(not -(2**31) <= number < 2**31 for number in numbers):
        raise ValueError(f"The shape or strides of {label} do not fit in 32 bits.")
    return _Buffer(dimensions=len(rows), dim=(ctypes.c_int32 * len(numbers))(*numbers))


def _array_buffer(label: str, array: Any, mins: Sequence[int]) -> _Buffer:
    dtype, size = array.dtype, array.itemsize
    code = 4 if dtype.name == "bfloat16" else _TYPE_CODES.get(dtype.kind)
    if code is None or not dtype.isnative:
        raise TypeError(f"{label} cannot be an array of {dtype}. Convert it with .astype.")
    axes = list(zip(array.shape, array.strides, strict=True))[::-1]
    if any(stride % size for extent, stride in axes if extent > 1):
        raise ValueError(f"The strides of {label} are not whole elements. Pass a copy.")
    mins = mins if len(mins) == array.ndim else [0] * array.ndim
    rows = [(low, n, stride // size) for low, (n, stride) in zip(mins, axes, strict=True)]
    buffer = _buffer(label, rows)
    buffer.host = array.ctypes.data
    buffer.type = code | (1 if dtype.kind == "b" else 8 * size) << 8 | 1 << 16
    return buffer


def _scalar(argument: _Argument, value: Any) -> Any:
    dtype = np.dtype(argument.dtype)
    try:
        number = value.item() if isinstance(value, np.generic) else value
        if dtype.kind == "f" and isinstance(number, int | float):
            return np.ctypeslib.as_ctypes_type(dtype)(number)
        cell = np.ctypeslib.as_ctypes_type(dtype)(operator.index(number))
    except TypeError:
        raise TypeError(f"{argument.label} takes one {dtype}, not {value!r}.") from None
    if cell.value != number:
        raise ValueError(f"{argument.label} is a {dtype}, which cannot hold {value!r}.")
    return cell


class _Library:
    def __init__(self, file: str, name: str, context: bool, rows: list[tuple[Any, ...]]) -> None:
        # A CDLL lets other threads run during a call.
        self._function = ctypes.CDLL(str(Path(__file__).resolve().with_name(file)))[name]
        self._context = [ctypes.c_void_p()] if context else []
        arguments = [_Argument(*row) for row in rows]
        self._inputs = [a for a in arguments if a.kind != _OUTPUT]
        self._outputs = [a for a in arguments if a.kind == _OUTPUT]

    def _call(self, cells: list[Any]) -> None:
        cells = self._context + cells
        message = ctypes.create_string_buffer(1024)
        addresses = (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))
        if code := self._function(addresses, message):
            error = Error(message.value.decode(errors="replace"))
            error.code = code
            raise error

    def run(self, inputs: list[Any], outputs: list[Any], sizes: Any) -> Any:
        given = [
            self._writable(argument, output)
            for argument, output in zip(self._outputs, outputs, strict=True)
            if output is not None
        ]
        if given and len(given) < len(outputs):
            raise TypeError("Give an array for every output, or for none.")
        if any(np.shares_memory(a, b) for n, a in enumerate(given) for b in given[:n]):
            raise ValueError("Two outputs overlap. Give each an array of its own.")
        cells, arrays = [], []  # `arrays` keeps the copies alive
        for argument, value in zip(self._inputs, inputs, strict=True):
            if argument.kind == _SCALAR:
                cells.append(_scalar(argument, value))
                continue
            array = np.asarray(value)
            if any(np.may_share_memory(array, output) for output in given):
                array = array.copy(order="K")
            arrays.append(array)
            cells.append(_array_buffer(argument.label, array, argument.mins))
        regions = [self._region(argument, sizes) for argument in self._outputs]
        if not given:
            given, regions = self._allocate(cells, regions, sizes is not None)
        for argument, array, region in zip(self._outputs, given, regions, strict=True):
            shape = tuple(extent for _, extent in reversed(region))
            if sizes is not None and array.shape != shape:
                raise ValueError(
                    f"sizes asks for the shape {shape} of {argument.label}, but its array has "
                    f"{array.shape}. Sizes are in Var order, the reverse of a NumPy shape."
                )
            cells.append(_array_buffer(argument.label, array, [low for low, _ in region]))
        self._call(cells)
        return given[0] if len(given) == 1 else tuple(given)

    def _writable(self, argument: _Argument, output: Any) -> Any:
        try:
            array = output if isinstance(output, np.ndarray) else np.asarray(memoryview(output))
        except TypeError:
            raise TypeError(f"{argument.label} must be an array to fill, not {output!r}.") from None
        if not array.flags.writeable:
            raise ValueError(f"The array for the output {argument.label} is read-only.")
        return array

    def _region(self, output: _Argument, sizes: Any) -> list[tuple[int, int]]:
        """A (min, extent) for each Var. With no sizes, the extents are zero."""
        if sizes is None:
            return [(low, 0) for low in output.mins]
        try:
            each = len(sizes) > 0 and all(isinstance(size, list) for size in sizes)
            own = sizes[output.func] if each else sizes
            pairs = [size if isinstance(size, tuple) else (0, size) for size in own]
            region = [(operator.index(low), operator.index(extent)) for low, extent in pairs]
        except (TypeError, ValueError, IndexError):
            region = [(0, -1)]
        if len(region) != len(output.mins) or any(extent < 0 for _, extent in region):
            raise ValueError(
                f"{output.label} needs {len(output.mins)} sizes in Var order, each an extent or a "
                f"(min, extent) tuple, not {sizes!r}."
            )
        return region

    def _allocate(
        self, cells: list[Any], regions: list[list[tuple[int, int]]], sized: bool
    ) -> tuple[list[Any], list[list[tuple[int, int]]]]:
        """A bounds query gives the outputs' strides, and any extents that the library fixes."""
        queries = [
            _buffer(output.label, [(low, extent, 0) for low, extent in region])
            for output, region in zip(self._outputs, regions, strict=True)
        ]
        self._call(cells + queries)
        arrays, found = [], []
        for output, query, region in zip(self._outputs, queries, regions, strict=True):
            rows = [query.dim[4 * d : 4 * d + 3] for d in range(query.dimensions)]
            answer = [(low, extent) for low, extent, _ in rows]
            if not sized and any(extent == 0 for _, extent in answer):
                raise TypeError(f"Give an array for {output.label}, or sizes=[...] in Var order.")
            # Sizes that the library cannot compute are kept, so that the call says why.
            found.append(region if sized else answer)
            shape = [extent for _, extent in reversed(found[-1])]
            arrays.append(_zeros(output.dtype, shape, [row[2] for row in reversed(rows)]))
        return arrays, found


def _zeros(name: str, shape: list[int], strides: list[int]) -> Any:
    """Aligned to a cache line, as the arrays are that loopc times."""
    dtype = np.dtype(name)
    strides = [stride * dtype.itemsize for stride in strides]
    ends = [stride * max(extent - 1, 0) for stride, extent in zip(strides, shape, strict=True)]
    memory = np.zeros(sum(map(abs, ends)) + dtype.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64 - sum(end for end in ends if end < 0)
    return np.ndarray(shape, dtype, memory, start, strides)
