"""Join the texts of LLVM modules into one."""

import re
from collections.abc import Mapping

from loopc.codegen.llvm.function import Module

_GLOBAL = re.compile(r"@([\w.]+)")
_DEFINITION = re.compile(r"^(?:define [^@\n]*@([\w.]+)\(|@([\w.]+) =)", re.M)
_FUNCTION = re.compile(r"^define (?:internal )?(?P<head>[^@\n]*@(?P<name>[\w.]+)\(.*) \{$", re.M)
_VARIABLE = re.compile(r"^@(?P<name>[\w.]+) = (?:internal )?global ", re.M)
_DECLARATION = re.compile(r"^declare [^@\n]*@([\w.]+)\(.*\n", re.M)


def defined(text: str) -> list[str]:
    return [function or variable for function, variable in _DEFINITION.findall(text)]


def variables(text: str) -> list[str]:
    """Without the constants."""
    return _VARIABLE.findall(text)


def include(
    module: Module, text: str, prefix: str, shared: Mapping[str, str], attributes: str = ""
) -> None:
    """Add a module's text, with `attributes` on its functions.

    A name in `shared` becomes the one that it maps to, and its definition is weak, so that the
    linker keeps one copy for a whole program. Whatever else the text defines becomes internal, and
    gets `prefix` and a dot, which no C name has.
    """
    names = {name: f"{prefix}.{name}" for name in defined(text)} | dict(shared)

    def linkage(found: re.Match[str]) -> str:
        return "weak" if found["name"] in shared else "internal"

    text, count = _FUNCTION.subn(lambda m: f"define {linkage(m)} {m['head']} {attributes} {{", text)
    # One that lacked its caller's attributes would take vectors in other registers.
    assert count == f"\n{text}".count("\ndefine ")
    text = _VARIABLE.sub(lambda m: f"@{m['name']} = {linkage(m)} global ", text)
    text = _GLOBAL.sub(lambda found: f"@{names.get(found[1], found[1])}", text)
    for found in _DECLARATION.finditer(text):
        module.declarations.setdefault(found[1], found[0].rstrip())
    module.functions.append(_DECLARATION.sub("", text))


def linked_text(module: Module) -> str:
    """Without the declarations of what another part has defined."""
    for name in defined("\n".join(module.functions)):
        module.declarations.pop(name, None)
    return module.text()
