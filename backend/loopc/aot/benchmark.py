"""A C program that checks and times a library, and the data that it reads."""

import hashlib
import struct
from collections.abc import Mapping, Sequence
from string import Template
from typing import NamedTuple

import numpy as np

from loopc.aot import abi
from loopc.aot.images import Image, memory_image
from loopc.aot.library import Argument, Kind, Library
from loopc.aot.templates import template
from loopc.ir.layout import Layout, Sizes
from loopc.ir.snapshot import Binding
from loopc.ir.target import TargetFeature
from loopc.runtime.events import cell_format


class Case(NamedTuple):
    """One call, and each set of outputs that counts as right."""

    sizes: Sizes
    inputs: Mapping[str, Binding]
    answers: Sequence[Sequence[Binding]]


def benchmark_files(library: Library, case: Case) -> tuple[str, bytes]:
    """The program's source, and its data."""
    rows, blocks = [], []
    if library.has(TargetFeature.UserContext):
        rows.append("{0, halide_type_handle, 64, 0, 8, 0, {{0, 0, 0, 0}}}")
        blocks.append(bytes(8))
    for argument in library.arguments:
        layout = _layout(argument, case.sizes)
        content, start = _before(library, argument, layout, case)
        word = abi.type_word(argument.type)
        numbers = argument.kind.value, word & 255, word >> 8 & 255, len(layout.mins), len(content)
        dimensions = [f"{{{m}, {n}, {s}, 0}}" for m, n, s in zip(*layout, strict=True)]
        shape = ", ".join(dimensions or ["{0, 0, 0, 0}"])
        rows.append(f"{{{', '.join(map(str, numbers))}, {start}, {{{shape}}}}}")
        blocks.append(content)
    for answer in case.answers:
        for output, (array, _) in zip(library.outputs, answer, strict=True):
            blocks.append(memory_image(array, output.type, _layout(output, case.sizes)).content)
    data = b"".join(blocks)
    stamp = hashlib.blake2b("".join(rows).encode() + data, digest_size=8).hexdigest()
    source = Template(template("benchmark.c")).substitute(
        name=library.name,
        stamp=stamp,
        answers=len(case.answers),
        rank=max(1, *(len(a.dimensions) for a in library.arguments)),
        arguments="\n".join(f"    {row}," for row in rows),
    )
    return source, stamp.encode() + data


def _layout(argument: Argument, sizes: Sizes) -> Layout:
    if argument.kind is Kind.SCALAR or argument.name is None:
        return Layout((), (), ())
    if argument.kind is Kind.INPUT:
        return sizes.inputs[argument.name]
    return sizes.outputs[argument.name][argument.element]


def _before(library: Library, argument: Argument, layout: Layout, case: Case) -> Image:
    """What an argument holds before the call."""
    if argument.name is None:
        return Image(bytes(8), 0)
    if argument.kind is Kind.SCALAR:
        value = case.sizes.parameters[argument.name]
        return Image(struct.pack("<" + cell_format([argument.type]), value), 0)
    if argument.kind is Kind.INPUT:
        return memory_image(case.inputs[argument.name].array, argument.type, layout)
    # The complement of the answer shows up a point that is never written. Under `undef` some are
    # meant to be left, and the answer has zeros there.
    answer = case.answers[0][library.outputs.index(argument)].array
    bits = np.asarray(answer).view(f"u{argument.type.bytes}")
    leaves_some = library.algorithm.functions[argument.name].starts_undefined
    unlike = np.zeros_like(bits) if leaves_some else np.asarray(~bits)
    return memory_image(unlike.view(answer.dtype), argument.type, layout)
