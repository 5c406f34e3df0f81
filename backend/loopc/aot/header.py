"""A library's header, for C and C++."""

import re
from string import Template

from loopc.aot import abi
from loopc.aot.description import describe
from loopc.aot.library import Kind, Library
from loopc.aot.templates import template
from loopc.ir.target import TargetFeature
from loopc.ir.types import Type, passed_as

_RULES = """
Returns 0, or a negative halide_error_code_t after it has given halide_error a message. The
arguments are checked before anything is written. The stride along an extent of 1 may be
anything. Data must be aligned to its element, and an output must not overlap another buffer.
Any number of threads may call it at once. Link with -lpthread -lm."""
_QUERIES = """
If a buffer's host is null, the call is a bounds query. It computes nothing, and gives each such
buffer the type and a shape that it needs, for outputs of the shapes given."""


def c_type(type_: Type) -> str:
    """Of a scalar argument."""
    type_ = passed_as(type_)
    return {"bool": "bool", "float32": "float", "float64": "double"}.get(str(type_), f"{type_}_t")


def header_text(library: Library) -> str:
    name = library.name
    errors = ",\n".join(f"    halide_error_code_{e.name.lower()} = {e.value}" for e in abi.Error)
    # The suffixes keep the user's names apart from C's keywords and macros.
    parameters = ["const void *user_context"] * library.has(TargetFeature.UserContext)
    for argument, variable in library.variables().items():
        if argument.kind is Kind.SCALAR:
            parameters.append(f"{c_type(argument.type)} {variable}_value")
        else:
            parameters.append(f"struct halide_buffer_t *{variable}_buffer")
    lines = describe(library) + _RULES.splitlines()
    if not library.has(TargetFeature.NoBoundsQuery):
        lines += _QUERIES.splitlines()
    separator = ",\n" + " " * len(f"int {name}(")
    return f"""\
#ifndef LOOPC_LIBRARY_{name}_H
#define LOOPC_LIBRARY_{name}_H

{Template(template("halide_types.h")).substitute(errors=errors)}
#ifdef __cplusplus
extern "C" {{
#endif

{_comment(lines)}
int {name}({separator.join(parameters)});

/* The same, given the address of each argument's buffer or value. */
int {name}_argv(void **args);

/* As {name}_argv, but a failure's message goes to `message`, and not to halide_error. */
int {name}_try_argv(void **args, char message[{abi.MESSAGE_BYTES}]);

const struct halide_filter_metadata_t *{name}_metadata(void);

#ifdef __cplusplus
}}
#endif

#endif
"""


def _comment(lines: list[str]) -> str:
    """A space goes inside whatever would end the comment, start another, or make a trigraph."""
    safe = (re.sub(r"(\*(?=/)|/(?=\*)|\?(?=\?))", r"\1 ", line) for line in lines)
    return "\n".join(["/*", *(f" * {line}".rstrip() for line in safe), " */"])
