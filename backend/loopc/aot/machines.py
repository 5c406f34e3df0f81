"""Code for several CPUs in one module, and the test of which of them is running it."""

from loopc.aot.linking import include
from loopc.aot.runtime import native_text
from loopc.codegen.llvm.function import Function, Value, constant
from loopc.ir.target import Cpu, Target, TargetOS

# The words of native/x86.ll.
_BASIC, _EXTENDED_B, _EXTENDED_C, _AMD, _SAVED = range(5)
#: The bits that each of a Cpu's extensions needs. LLVM takes a CPU's model to bring the smaller
#: sets that came with the extension, so those are tested too.
_BITS: dict[str, dict[int, tuple[int, ...]]] = {
    "ssse3": {_BASIC: (0, 9, 19)},  # SSE3, SSSE3, SSE4.1
    "avx": {_BASIC: (20, 28), _SAVED: (1, 2)},  # SSE4.2, AVX
    "fma": {_BASIC: (12,)},
    "float16": {_BASIC: (29,)},
    "avx2": {_BASIC: (22, 23), _EXTENDED_B: (3, 5, 8), _AMD: (5,)},  # MOVBE, POPCNT, BMI, LZCNT
    "avx512": {_EXTENDED_B: (16, 17, 28, 30, 31)},  # F, DQ, CD, BW, VL
    "avx512 state": {_SAVED: (5, 6, 7)},
    "vbmi": {_EXTENDED_B: (21,), _EXTENDED_C: (1,)},  # IFMA, VBMI
    "vnni": {_EXTENDED_C: (6, 8, 11, 12, 14)},  # VBMI2, GFNI, VNNI, BITALG, VPOPCNTDQ
}


def baseline(target: Target) -> Cpu:
    """What the entry and the runtime are compiled for. On x86 they run before the CPU is known."""
    if target.machine.arch == "x86":
        return Target(target.os, target.arch, target.bits).machine
    return target.machine


def attributes(target: Target) -> str:
    """For a function that only this target runs."""
    return f'"target-cpu"="{target.machine.cpu}" "target-features"="{target.machine.features}"'


def needs(target: Target) -> set[str]:
    """What is tested of the CPU before a target's code is run."""
    machine = target.machine
    if machine.arch != "x86":
        return set()
    used = set(machine.extensions) | ({"fma"} if machine.fma else set())
    if "avx2" in used or "+avx" in machine.features:
        used.add("avx")
    if "avx512" in used and target.os is not TargetOS.OSX:  # which enables it at its first use
        used.add("avx512 state")
    return used & _BITS.keys()


def is_supported(f: Function, target: Target) -> Value:
    """Whether the CPU that is running has the instructions of a target."""
    masks: dict[int, int] = {}
    for need in sorted(needs(target)):
        for word, bits in _BITS[need].items():
            masks[word] = masks.get(word, 0) | sum(1 << bit for bit in bits)
    if masks and "x86.has" not in f.module.declarations:
        include(f.module, native_text("x86"), "x86", {})
    supported = constant("i1", 1)
    for word, mask in masks.items():
        call = f.call_text("i1", "x86.has", constant("i64", word), constant("i32", mask))
        supported = f.binary("and", supported, f.effect("i1", call))
    return supported
