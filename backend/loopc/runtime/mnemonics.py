"""The kind of an x86 or AArch64 instruction, from its text as LLVM prints it."""

import re

KINDS = (
    *("vector arithmetic", "scalar arithmetic", "loads", "stores"),
    *("shuffles", "gathers", "spills", "copies", "branches"),
)

_X86_MOVE = r"[vk]?p?(mov|maskmov|broadcast|lddqu)\w*"
_X86_LANE = r"v?(pinsr|pextr|insertps|extractps|mov[hl]p[sd])\w*"
#: The first pattern that matches the start of an instruction gives its kind.
_PATTERNS = {
    "x86": (
        ("branches", r"j|call|ret"),
        ("gathers", rf"vp?(gather|scatter)|{_X86_LANE}\s.*\("),
        ("stores", rf"push|({_X86_MOVE}|vextract\w+)\s.*\)( \{{%k\d\}})?$"),
        ("loads", rf"pop[ql]|prefetch|{_X86_MOVE}\s.*\("),
        ("shuffles", rf"{_X86_LANE}|v?p?(shuf|perm|unpck|pack|align|insert|extract|broadcast)"),
        ("shuffles", r"v?pmov(?!msk)|v?mov(hl|lh|s[hl]dup|ddup)|v?ps[lr]ldq|vp?(compress|expand)"),
        ("copies", r"[vk]?mov"),
        ("scalar arithmetic", r"(?!v?p)\w+s[sd](2\w+)?\s|v?cvtsi2"),
        ("vector arithmetic", r".*%([xyz]mm|k\d)"),
    ),
    "arm": (
        ("branches", r"(b|bl|br|blr|b\.\w+|[ct]bn?z|ret)(\s|$)"),
        ("gathers", r"(ld|st)[1-4](\.\w+)?\s.*\}\["),
        ("stores", r"st"),
        ("loads", r"ld|prfm"),
        ("shuffles", r"tb[lx]|zip|uzp|trn|ext[.\s]|ins|dup|rev\d+(\.|\s+v)|\w*xtn|[su]?mov.*\]"),
        ("copies", r"f?mov"),
        ("vector arithmetic", r"\w+\.\d*[bhsd]\s|.*\bv\d+\."),
    ),
}


def kind_of(instruction: str, comment: str, arch: str) -> str:
    """An operand in memory does not make arithmetic a load, but one that was spilled counts."""
    if re.search("Spill|Reload", comment):
        return "spills"
    found = (kind for kind, pattern in _PATTERNS[arch] if re.match(pattern, instruction.strip()))
    return next(found, "scalar arithmetic")
