"""Constant data in an LLVM module, and messages that are formatted from it at run time."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from loopc.codegen.llvm.function import Function, Module, Value, constant
from loopc.ir.types import BOOL, Type

_WIDEST_NUMBER = 320  # the largest float64, written out by %f


class Number(NamedTuple):
    value: Value
    type: Type


#: A plain Value is the address of a C string.
Part = str | Number | Value


def data(module: Module, content: bytes, align: int = 1) -> Value:
    """Every byte is escaped, so that nothing in it can be taken for IR."""
    name = f"data.{hashlib.blake2b(content, digest_size=8).hexdigest()}.{align}"
    if name not in module.declarations:
        escaped = "\\" + content.hex("\\") if content else ""
        array = f'[{len(content)} x i8] c"{escaped}"'
        module.declarations[name] = f"@{name} = private constant {array}, align {align}"
    return Value("ptr", f"@{name}")


def string(module: Module, text: str) -> Value:
    return data(module, _encoded(text) + b"\0")


def _encoded(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="replace")


def room_for(parts: Sequence[Part]) -> int:
    return 1 + sum(len(_encoded(p)) if isinstance(p, str) else _WIDEST_NUMBER for p in parts)


def write_message(f: Function, buffer: Value, size: int, parts: Sequence[Part]) -> None:
    """Numbers are shown as `runtime.events` shows them."""
    pattern, values = "", []
    for part in parts:
        if isinstance(part, str):
            pattern += part.replace("%", "%%")
        else:
            conversion, value = _promoted(f, part) if isinstance(part, Number) else ("%s", part)
            pattern += conversion
            values.append(value)
    f.module.declarations["snprintf"] = "declare i32 @snprintf(ptr, i64, ptr, ...)"
    args = buffer, constant("i64", size), string(f.module, pattern), *values
    f.effect("i32", f"call i32 (ptr, i64, ptr, ...) @snprintf({', '.join(map(str, args))})")


def _promoted(f: Function, number: Number) -> tuple[str, Value]:
    value, type_ = number
    if type_ == BOOL:
        return "%s", f.select(value, string(f.module, "true"), string(f.module, "false"))
    if type_.is_float:
        return "%f", f.convert("fpext", value, "double")
    return "%lld" if type_.is_signed else "%llu", f.resize(value, "i64", signed=type_.is_signed)
