"""A static library of one object file, with the index of symbols that a linker looks in."""

import struct
from collections.abc import Sequence
from itertools import accumulate

_MAGIC = b"!<arch>\n"
_HEADER_BYTES = 60


def _member(name: str, content: bytes) -> bytes:
    """The date and the owner are zero, so that one source always gives the same bytes."""
    header = f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
    return header.encode() + content + b"\n" * (len(content) % 2)


def gnu_archive(name: str, object_code: bytes, symbols: Sequence[str]) -> bytes:
    """For ELF. The member "/" is the index, and "//" holds names too long for a header."""
    strings = "".join(f"{symbol}\0" for symbol in symbols).encode()
    names = _member("//", f"{name}/\n".encode())

    def index(offset: int) -> bytes:
        numbers = struct.pack(f">{1 + len(symbols)}I", len(symbols), *[offset] * len(symbols))
        return _member("/", numbers + strings)

    start = len(_MAGIC) + len(index(0)) + len(names)
    return _MAGIC + index(start) + names + _member("/0", object_code)


def bsd_archive(name: str, object_code: bytes, symbols: Sequence[str]) -> bytes:
    """For Mach-O, whose symbols start with an underscore and whose members are aligned to 8."""
    strings = [f"_{symbol}\0".encode() for symbol in sorted(symbols)]
    table = _padded(b"".join(strings))
    starts = list(accumulate(map(len, strings), initial=0))[:-1]

    def index(offset: int) -> bytes:
        entries = b"".join(struct.pack("<2I", start, offset) for start in starts)
        sized = (struct.pack("<I", len(part)) + part for part in (entries, table))
        return _bsd_member("__.SYMDEF SORTED", b"".join(sized))

    return _MAGIC + index(len(_MAGIC) + len(index(0))) + _bsd_member(name, object_code)


def _bsd_member(name: str, content: bytes) -> bytes:
    """The name follows the header, and is padded so that the content is aligned."""
    label = _padded(name.encode(), after=_HEADER_BYTES)
    return _member(f"#1/{len(label)}", label + _padded(content))


def _padded(content: bytes, after: int = 0) -> bytes:
    return content + bytes(-(after + len(content)) % 8)
