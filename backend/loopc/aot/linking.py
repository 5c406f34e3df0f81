"""Join the texts of LLVM modules into one."""

import re
from collections.abc import Mapping

from loopc.codegen.llvm.function import Module

_GLOBAL = re.compile(r"@([\w.]+)")
_DEFINITION = re.compile(r"^(?:define [^@\n]*@([\w.]+)\(|@([\w.]+) =)", re.M)
_DECLARATION = re.compile(r"^declare [^@\n]*@([\w.]+)\(.*\n", re.M)


def defined(text: str) -> list[str]:
    return [function or variable for function, variable in _DEFINITION.findall(text)]


def include(
    module: Module, text: str, prefix: str, shared: Mapping[str, str], attributes: str = ""
) -> None:
    """Add a module's text, with `attributes` on its functions.

    A name in `shared` becomes the one that it maps to, and its definition is weak, so that the
    linker keeps one copy for a whole program. Whatever else the text defines becomes internal, and
    gets `prefix` and a dot, which no C name has.
    """
    names = {name: f"{prefix}.{name}" for name in defined(text)} | dict(shared)

    def function(found: re.Match[str]) -> str:
        linkage = "weak" if found[2] in shared else "internal"
        return f"define {linkage} {found[1]} {attributes} {{"

    text = re.sub(r"(?m)^define (?:internal )?([^@\n]*@([\w.]+)\(.*) \{$", function, text)
    text = re.sub(r"(?m)^(@[\w.]+ =) (global|constant) ", r"\1 internal \2 ", text)
    text = _GLOBAL.sub(lambda found: f"@{names.get(found[1], found[1])}", text)
    for found in _DECLARATION.finditer(text):
        module.declarations.setdefault(found[1], found[0].rstrip())
    module.functions.append(_DECLARATION.sub("", text))


def linked_text(module: Module) -> str:
    """Without the declarations of what another part has defined."""
    for name in defined("\n".join(module.functions)):
        module.declarations.pop(name, None)
    return module.text()
