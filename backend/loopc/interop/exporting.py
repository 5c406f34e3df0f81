"""A schedule as source text: a header, `apply_schedule`, and if asked the algorithm and `run`."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from loopc.interop.adapting import Adapted
from loopc.interop.algorithm_code import AlgorithmCode, number_text, renames
from loopc.interop.dialects import Cpp, Python, type_text
from loopc.interop.overcompute import Extents
from loopc.interop.schedule_code import ScheduleCode
from loopc.ir.algorithm import Algorithm
from loopc.ir.errors import HalideError
from loopc.ir.layout import Sizes
from loopc.schedule.resolved import Resolved
from loopc.schedule.text import WIDTH, quoted
from loopc.schedule.value import Schedule

FORMATS = ("loopc", "halide", "cpp")
_IMPORTS = "import re\n\nimport halide as hl\n"


@dataclass(frozen=True)
class Export:
    """A legal schedule, and what it was chosen for."""

    algorithm: Algorithm
    schedule: Schedule
    resolved: Resolved
    sizes: Sizes
    folds: dict[tuple[str, str], int]  # the size of each folded dimension, by Func and Var
    rings: frozenset[tuple[str, str]]  # each Func and Var along which a recurrence is folded
    target: str
    cores: int
    promised: Extents  # by `min_sizes`

    def adapted(self) -> Adapted:
        _check_halide_has(self)
        chosen = self.algorithm, self.schedule.directives, self.resolved, self.sizes
        return Adapted(*chosen, self.folds, self.promised)


def _check_halide_has(export: Export) -> None:
    way = 'Ship it as a library with Plan.build, or export it with format="loopc".'
    for directive in export.schedule.directives:
        if directive.name == "skew":
            raise HalideError(f"Halide has no skew, which {directive.stage} uses. {way}")
    for function in export.algorithm.functions.values():
        for stage, definition in zip(function.stages, function.definitions, strict=True):
            for rvar in definition.rows:
                raise HalideError(
                    f"Halide has no ragged RDoms, and the extent of {rvar} in {stage} varies. {way}"
                )
    for name, var in export.rings:
        (dim,) = (dim for dim in export.resolved.funcs[name].storage if dim.var == var)
        if dim.fold is not None and not dim.may_widen:
            raise HalideError(
                f"Halide cannot fold {name} along {var}, which its update steps through. {way} "
                "Without that fold_storage, Halide would store every step."
            )


def _indented(lines: Iterable[str]) -> str:
    return "".join(f"    {line}\n" if line else "\n" for line in lines)


def _header(export: Export, comment: str, notes: Iterable[str]) -> str:
    def size(low: int, extent: int) -> str:
        return f"({low}, {extent})" if low else str(extent)

    shapes = ", ".join(
        f"{name}[{', '.join(map(size, layouts[0].mins, layouts[0].extents))}]"
        for name, layouts in export.sizes.outputs.items()
    )
    cores = f"{export.cores} core{'s' * (export.cores != 1)}"
    lines = []
    for note in (
        f"A schedule from looplab for {shapes}.",
        f"Target: {export.target}, {cores}.",
        *notes,
    ):
        # A name must not end the comment's line, nor carry it on with a backslash.
        plain = "".join(c if c.isprintable() and c != "\\" else "?" for c in note)
        lines += textwrap.wrap(plain, WIDTH - 3, subsequent_indent="  " * note.startswith("- "))
    return "".join(f"{comment} {line}\n" for line in lines)


def loopc_source(export: Export, *, algorithm: bool) -> str:
    first = [*renames(export.algorithm)] if algorithm else []
    schedule = Schedule([*first, *export.schedule.directives]) if first else export.schedule
    text = str(schedule).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    imports = "import numpy as np\n\n" * algorithm + "import loopc as hl\n"
    parts = [
        f'{_header(export, "#", [])}\n{imports}\nSCHEDULE = """\\\n{text}"""\n',
        "def apply_schedule(out):\n"
        '    """Replace the directives of `out`, and of every Func that it calls."""\n'
        "    hl.Schedule.parse(SCHEDULE).apply(out)\n",
    ]
    return "\n\n".join(parts + (_module(export, (), halide=False) if algorithm else []))


def halide_source(export: Export, *, algorithm: bool, cpp: bool) -> str:
    dialect = Cpp() if cpp else Python()
    adapted = export.adapted()
    code = ScheduleCode(export.algorithm, adapted.directives, dialect, as_written=not algorithm)
    strided = [] if algorithm else _strided_inputs(export)
    limits = [f"- {limit}" for limit in adapted.limits]
    notes = ["Limits on sizes:", *limits] if limits else ["It sets no limit on sizes."]
    if adapted.fast_from:
        least = (f"{n} along {var} of {f}" for (f, var), n in sorted(adapted.fast_from.items()))
        notes.append(f"Its fast path takes at least {', '.join(least)}. Smaller sizes get guards.")
    if not algorithm:
        notes.append("Call apply_schedule in place of the pipeline's own directives.")
    if strided:
        notes.append(f"Call allow_strides too: the first stride of {', '.join(strided)} is not 1.")
    header = _header(export, dialect.comment, notes)
    images = [code.names.of(("argument", name), name) for name in strided]
    undefined = "Halide::Expr()" if cpp else "hl.Expr()"
    allow = [f"{name}.dim(0).set_stride({undefined})" for name in images]
    if cpp:
        return header + _cpp_functions(export, code, images, allow)
    parts = [f"{header}\n{_IMPORTS}" + "import numpy as np\n" * algorithm, *python_functions(code)]
    if images:
        parts.append(f"def allow_strides({', '.join(images)}):\n{_indented(allow)}")
    if algorithm:
        parts += _module(export, [*code.arguments], halide=True)
    return "\n\n".join(parts)


def python_functions(code: ScheduleCode) -> list[str]:
    """`find_funcs` and `apply_schedule`."""
    first = "pipeline" if "out" in code.arguments.values() else "out"
    body = [f"outputs, funcs = find_funcs({first})", *code.lines]
    head = f"def apply_schedule({', '.join([first, *code.arguments.values()])}):"
    return [Python.finder, f"{head}\n{_indented(body)}"]


def scheduled_pipeline(export: Export) -> str:
    """Python that sets `out` and `arguments`. It names no size, so it serves as a cache's key."""
    code = ScheduleCode(export.algorithm, export.adapted().directives, Python(), as_written=False)
    calls = f"out, arguments = define()\n{_application([*code.arguments])}\n"
    return "\n".join([_IMPORTS, *python_functions(code), _define(export, halide=True), calls])


def _strided_inputs(export: Export) -> list[str]:
    """The ImageParams whose first stride is not the 1 that Halide assumes."""
    return [
        name
        for name, given in export.algorithm.inputs.items()
        if given.dimensions and not given.embedded and given.dimensions[0].stride is None
        if export.sizes.inputs[name].strides[0] != 1 and export.sizes.inputs[name].extents[0] > 1
    ]


def _cpp_functions(export: Export, code: ScheduleCode, images: list[str], allow: list[str]) -> str:
    arguments = ["Halide::Pipeline pipeline"]
    for name, variable in code.arguments.items():
        if name in export.algorithm.parameters:
            arguments.append(f"Halide::Expr {variable}")
        elif export.algorithm.inputs[name].embedded:
            arguments.append(f"const Halide::Buffer<> &{variable}")
        else:
            arguments.append(f"Halide::ImageParam {variable}")
    body = ["using namespace Halide;", "auto outputs = pipeline.outputs();"]
    body += ["auto funcs = find_funcs(pipeline);", *code.lines]
    headers = ("map", "regex", "set", "string", "vector")
    parts = [
        "\n" + "".join(f"#include <{name}>\n" for name in headers),
        '#include "Halide.h"\n',
        Cpp.finder,
        f"inline void apply_schedule({', '.join(arguments)}) {{\n{_indented(body)}}}\n",
    ]
    if images:
        given = ", ".join(f"Halide::ImageParam {name}" for name in images)
        lines = _indented(f"{line};" for line in allow)
        parts.append(f"inline void allow_strides({given}) {{\n{lines}}}\n")
    return "\n".join(parts)


_LAID_OUT = """
def laid_out(name, type_, extents):  # with the strides that the pipeline declares
    order, least = {}.get(name, (range(len(extents)), extents))
    buffer = hl.Buffer(type_, list(map(max, extents, least)), list(order))
    buffer.crop([(0, extent) for extent in extents])
    return buffer

"""


def _declared_layouts(export: Export) -> dict[str, tuple[list[int], list[int]]]:
    """For arrays with declared strides: the dimensions from the innermost, and padded extents."""
    algorithm, found = export.algorithm, {}
    for name in (*algorithm.inputs, *export.sizes.outputs):
        dimensions = (algorithm.inputs.get(name) or algorithm.functions[name]).dimensions
        if any(d.stride is not None for d in dimensions) and (at := export.sizes.layout(name)):
            order = sorted(range(len(dimensions)), key=lambda d: (at.strides[d], at.extents[d]))
            least = [0] * len(order)
            for inner, outer in pairwise(order):
                padded = at.strides[outer] // max(at.strides[inner], 1)
                least[inner] = padded if padded > at.extents[inner] else 0
            found[name] = order, least
    return found


def _define(export: Export, *, halide: bool) -> str:
    code = AlgorithmCode(export.algorithm, halide=halide)
    named = [*export.algorithm.inputs, *export.algorithm.parameters]
    table = ", ".join(f"{quoted(name)}: {code.name(name)}" for name in named)
    body = [
        '"""The output, unscheduled, and its inputs and Params by name."""',
        *code.lines,
        f"return {code.result}, {{{table}}}",
    ]
    return f"def define():\n{_indented(body)}"


def _application(passed_in: Sequence[str]) -> str:
    passed = "".join(f", arguments[{quoted(name)}]" for name in passed_in)
    return f"apply_schedule(out{passed})"


def _module(export: Export, passed_in: Sequence[str], *, halide: bool) -> list[str]:
    """`define`, which builds the algorithm afresh, and `run`."""
    algorithm, sizes = export.algorithm, export.sizes
    defaults = ", ".join(
        f"{quoted(name)}: {number_text(algorithm.parameters[name].type, value)}"
        for name, value in sizes.parameters.items()
    )
    mins = {name: list(layout.mins) for name, layout in sizes.inputs.items() if any(layout.mins)}
    outputs = [(name, sizes.outputs[name][0]) for name in algorithm.outputs]
    own = [[(a, b) if a else b for a, b in zip(o.mins, o.extents, strict=True)] for _, o in outputs]
    types = ", ".join(
        "[" + ", ".join(type_text(t, "hl.") for t in algorithm.functions[name].types) + "]"
        for name in algorithm.outputs
    )
    each = "sizes" if len(own) > 1 else "[sizes]"
    layouts = _declared_layouts(export)

    def buffer(name: str, *arguments: str) -> str:
        given = ", ".join(arguments)
        return f"laid_out({name}, {given})" if layouts else f"hl.Buffer({given})"

    run = [
        '"""`inputs` maps names to arrays and numbers. `sizes` are in Var order."""',
        *(_LAID_OUT.format(layouts).splitlines() if layouts else []),
        "out, arguments = define()",
        _application(passed_in),
        *([f"inputs = {{{defaults}, **inputs}}"] if defaults else []),
        "if missing := arguments.keys() - inputs.keys():",
        '    raise ValueError(f"run needs these inputs: {sorted(missing)}")',
        "for name, argument in arguments.items():",
        "    value = inputs[name]",
        "    if isinstance(argument, hl.ImageParam):",
        f"        value = {buffer('name', 'argument.type()', 'list(np.shape(value))[::-1]')}",
        '        np.copyto(np.asarray(value), inputs[name], casting="equiv")',
        *([f"        value.set_min({mins}.get(name, [0] * value.dimensions()))"] if mins else []),
        "    argument.set(value)",
        f"sizes = {own if len(own) > 1 else own[0]} if sizes is None else sizes",
        "buffers = []",
        f"for name, types, own in zip({list(algorithm.outputs)}, [{types}], {each}):"
        if layouts
        else f"for types, own in zip([{types}], {each}):",
        "    spans = [size if np.ndim(size) else (0, size) for size in own]",
        "    for type_ in types:",
        f"        buffers.append({buffer('name', 'type_', '[extent for _, extent in spans]')})",
        "        buffers[-1].set_min([low for low, _ in spans])",
        "out.realize(buffers)",
        "arrays = tuple(np.array(buffer) for buffer in buffers)",
        "return arrays if len(arrays) > 1 else arrays[0]",
    ]
    return [
        _define(export, halide=halide),
        f"def run(inputs, sizes=None):\n{_indented(run)}",
    ]
