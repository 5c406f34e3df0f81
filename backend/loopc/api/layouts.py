"""From arrays to the Layouts that a program is specialised on, and back."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from loopc.api.arguments import Number, declared_region
from loopc.ir.algorithm import Algorithm, Dimension
from loopc.ir.errors import HalideError
from loopc.ir.layout import Layout, Region, Sizes, dense
from loopc.ir.snapshot import Binding
from loopc.ir.text import size_text
from loopc.ir.types import I32, LIMITS, Type
from loopc.runtime.memory import POISON, Switches
from loopc.runtime.resources import memory_limit, memory_limit_text

Array = np.ndarray[Any, Any]

_BYTE = np.dtype(np.uint8)
_word_at = ctypes.c_size_t.from_address
_OBJECT_HEADER = object.__basicsize__


def address_of(array: Array) -> int:
    """`array.ctypes.data`, six times as fast: it is the first field of NumPy's C struct."""
    return _word_at(id(array) + _OBJECT_HEADER).value


def identify(arrays: Sequence[Binding]) -> tuple[tuple[Any, ...], list[int]]:
    """The signature that code is specialised on, and the address of each array."""
    signature, addresses = [], []
    for array, mins in arrays:
        signature.append((array.shape, array.strides, array.dtype, mins))
        addresses.append(address_of(array))
    return tuple(signature), addresses


def check_array(name: str, type_: Type, dimensions: int, binding: Binding) -> None:
    array = binding.array
    if array.dtype.newbyteorder("=") != type_.dtype:
        raise HalideError(
            f"{name} holds {type_}, but its array holds {array.dtype}. "
            f"Convert it with .astype(np.{type_})."
        )
    if array.ndim != dimensions:
        raise HalideError(
            f"{name} has {dimensions} dimensions, but its array has the shape {array.shape}."
        )
    ends = (max(low, 0) + n for low, n in zip(binding.mins, reversed(array.shape), strict=True))
    if max(ends, default=0) > LIMITS[I32][1]:
        raise HalideError(
            f"The array for {name} has the shape {array.shape}, which does not fit in 32-bit "
            "coordinates. Spread it over more dimensions."
        )


def is_native(array: Array) -> bool:
    """Whether generated code can use the array without a copy."""
    size = array.itemsize
    steps = [s for s, n in zip(array.strides, array.shape, strict=True) if n > 1]
    return array.dtype.isnative and not any(n % size for n in (address_of(array), *steps))


def _canonical(layout: Layout) -> Layout:
    """The stride along an extent of 1 is never used. Make it dense, so that equal arrays match."""
    if min(layout.extents, default=2) > 1:
        return layout
    packed = dense(layout.mins, layout.extents)
    if 0 in layout.extents:
        return packed
    choices = zip(layout.extents, layout.strides, packed.strides, strict=True)
    return layout._replace(strides=tuple(own if n > 1 else other for n, own, other in choices))


def layout_of(binding: Binding) -> Layout:
    array = binding.array
    strides = tuple([stride // array.itemsize for stride in reversed(array.strides)])
    return _canonical(Layout(tuple(binding.mins), array.shape[::-1], strides))


def _byte_span(layout: Layout, item_bytes: int) -> tuple[int, int]:
    """The bytes that an array reaches, counted from its first element."""
    if 0 in layout.extents:
        return 0, 0
    steps = [s * (n - 1) for s, n in zip(layout.strides, layout.extents, strict=True)]
    low, high = sum(s for s in steps if s < 0), sum(s for s in steps if s > 0)
    return low * item_bytes, (high + 1) * item_bytes


def span_of(binding: Binding) -> tuple[int, int, int]:
    """The `_byte_span` of an array, and the size of its elements."""
    return *_byte_span(layout_of(binding), binding.array.itemsize), binding.array.itemsize


def overlaps_itself(layout: Layout) -> bool:
    reach = 0
    for stride, extent in sorted(zip(map(abs, layout.strides), layout.extents, strict=True)):
        if extent > 1 and stride <= reach:
            return 0 not in layout.extents
        reach += stride * max(extent - 1, 0)
    return False


def declared_layout(
    name: str, dimensions: Sequence[Dimension], region: Region, known: Sizes
) -> Layout:
    """A layout that has the declared strides, and packs the other dimensions around them.

    extents (640, 480, 3), with a stride of 3 declared for x  ->  strides (3, 1920, 1)
    """
    layout = dense(tuple([low for low, _ in region]), tuple([extent for _, extent in region]))
    if all(dimension.stride is None for dimension in dimensions):
        return layout
    sizes = Sizes(known.outputs, {**known.inputs, name: layout}, known.parameters)
    strides = [None if d.stride is None else sizes.value_of(d.stride) for d in dimensions]
    if strides == [1, *[None] * (len(strides) - 1)]:
        return layout
    for d, extent in enumerate(layout.extents):
        if strides[d] is None:
            pairs = [(abs(s), n) for s, n in zip(strides, layout.extents, strict=True) if s]
            inside = min(s for s, _ in pairs) if pairs else 1
            strides[d] = 1 if extent <= inside > 1 else max((s * n for s, n in pairs), default=1)
    return _canonical(layout._replace(strides=tuple(s or 0 for s in strides)))


def planned_sizes(
    algorithm: Algorithm,
    regions: Sequence[Region],
    inputs: Mapping[str, Binding],
    parameters: Mapping[str, Number],
) -> Sizes:
    """The layouts of a run that makes its own outputs. Estimates stand in for what is unbound."""
    values = {n: p.estimate for n, p in algorithm.parameters.items() if p.estimate is not None}
    layouts: dict[str, Layout] = {}
    outputs: dict[str, tuple[Layout, ...]] = {}
    sizes = Sizes(outputs, layouts, values | dict(parameters))
    for name, source in algorithm.inputs.items():
        if name in inputs:
            array, mins = binding = inputs[name]
            check_array(name, source.type, len(source.dimensions), binding)
            copied = dense(tuple(mins), array.shape[::-1])
            layouts[name] = layout_of(binding) if is_native(array) else copied
        elif len(region := declared_region(source.dimensions)) == len(source.dimensions):
            layouts[name] = declared_layout(name, source.dimensions, region, sizes)
    for name, region in zip(algorithm.outputs, regions, strict=True):
        function = algorithm.functions[name]
        layout = declared_layout(name, function.dimensions, region, sizes)
        outputs[name] = (layout,) * len(function.types)
    return sizes


def with_declared_strides(algorithm: Algorithm, found: Sizes, planned: Sizes) -> Sizes:
    """Add to `planned` each input whose region lowering `found`, if it declares other strides.

    Lowering takes such an input to be dense, so the pipeline must then be lowered again.
    """
    inputs = dict(planned.inputs)
    for name in found.inputs.keys() - inputs.keys():
        dimensions, read = algorithm.inputs[name].dimensions, found.inputs[name]
        region = tuple(zip(read.mins, read.extents, strict=True))
        if (layout := declared_layout(name, dimensions, region, found)) != read:
            inputs[name] = layout
    return Sizes(planned.outputs, inputs, planned.parameters)


def array_maker(name: str, dtype: np.dtype[Any], layout: Layout) -> Callable[[], Array]:
    """Makes fresh arrays with this layout, aligned to a cache line."""
    shape = layout.extents[::-1]
    strides = tuple(stride * dtype.itemsize for stride in reversed(layout.strides))
    low, high = _byte_span(layout, dtype.itemsize)
    fits = high - low <= memory_limit()

    def make() -> Array:
        try:
            if not fits:
                raise MemoryError
            memory = np.empty(high - low + 64, _BYTE)
        except MemoryError:
            raise HalideError(
                f"{name} needs {size_text(high - low)} at the sizes {list(layout.extents)}, and "
                f"{memory_limit_text()}. Realize it in pieces, with "
                "(min, extent) pairs."
            ) from None
        if Switches.poison:
            memory.fill(POISON)
        return np.ndarray(shape, dtype, memory, -address_of(memory) % 64 - low, strides)

    return make


def new_array(name: str, dtype: np.dtype[Any], layout: Layout) -> Array:
    return array_maker(name, dtype, layout)()
