"""What Halide's `compile_to_*` methods do: write a library for any size, in one of its forms."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal

from loopc.aot.compiled import Compiled
from loopc.aot.header import header_text
from loopc.aot.library import Library, Version, check_name
from loopc.aot.targets import checked_targets
from loopc.api.any_size import variants
from loopc.api.signature import signature
from loopc.ir.files import write_file
from loopc.ir.snapshot import snapshot
from loopc.ir.target import Target, get_target_from_environment
from loopc.lang.capture import capture
from loopc.schedule.resolve import resolve
from loopc.schedule.text import identifier

Form = Literal["header", "object", "archive", "assembly", "llvm_ir"]


def compile_to(
    out: Any, paths: Mapping[Form, str | PathLike[str]], arguments: Any, name: str, targets: Any
) -> None:
    """At most one form beside the header. As in Halide, no target means that of `HL_TARGET`."""
    taken = snapshot(out)
    name = name or identifier(taken.algorithm.outputs[0])
    check_name(name)
    if isinstance(targets, list | tuple):
        targets = [get_target_from_environment() if t in (None, Target()) else t for t in targets]
    passed, embedded = signature(taken, arguments, capture(out).names)
    resolved = resolve(taken.algorithm, taken.directives)
    versions = [
        Version(target, *variant)
        for target in checked_targets(targets)
        for variant in variants(taken, resolved, None, target, embedded)
    ]
    library = Library(name, passed, embedded, tuple(versions))
    contents = {path: _content(library, form) for form, path in paths.items()}
    for path, content in contents.items():
        write_file(path, content)


def _content(library: Library, form: Form) -> str | bytes:
    match form:
        case "header":
            return header_text(library)
        case "object":
            return Compiled(library).object_code
        case "archive":
            return Compiled(library).archive()
        case "assembly":
            return Compiled(library).assembly()
        case "llvm_ir":
            return Compiled(library).llvm_ir()
