"""What this machine's CPU is, found without loading LLVM."""

import contextlib
import ctypes
import functools
import importlib
import platform
import sys
from pathlib import Path
from typing import NamedTuple

from loopc.ir.hardware import USUAL_CACHES, Cache
from loopc.ir.target_names import TargetArch, TargetFeature, TargetOS, TargetProcessorTune

# NumPy has already asked the CPU what it has and the system what it allows. These are its names.
_NUMPY_FLAGS = {
    TargetFeature.SSE41: "SSE41",
    TargetFeature.AVX: "AVX",
    TargetFeature.AVX2: "AVX2",
    TargetFeature.FMA: "FMA3",
    TargetFeature.F16C: "F16C",
    TargetFeature.AVX512: "AVX512_SKX",
    TargetFeature.AVX512_Skylake: "AVX512_SKX",
    TargetFeature.AVX512_Cannonlake: "AVX512_CNL",
    TargetFeature.ARMDotProd: "ASIMDDP",
    TargetFeature.ARMFp16: "ASIMDHP",
}
_ARCHES = {"x86_64": TargetArch.X86, "aarch64": TargetArch.ARM, "arm64": TargetArch.ARM}
_SYSTEMS = {"linux": TargetOS.Linux, "darwin": TargetOS.OSX, "win32": TargetOS.Windows}


class Host(NamedTuple):
    os: TargetOS
    arch: TargetArch
    tune: TargetProcessorTune
    features: frozenset[TargetFeature]
    model: str  # histories store it, to keep the times of unlike machines apart
    caches: tuple[Cache, ...]  # that one core's data goes through, nearest first
    ice_lake: bool  # has AVX-512 as of Ice Lake and Zen 4, for which Halide has no one feature


Fields = dict[str, str]


def _processors(path: Path) -> list[Fields]:
    """The paragraphs of Linux's cpuinfo. Those of an x86 are alike, and slow to read."""
    found: list[Fields] = [{}]
    with contextlib.suppress(OSError), path.open(errors="replace") as lines:
        for line in lines:
            key, colon, value = line.partition(":")
            if colon:
                found[-1][key.strip()] = value.strip()
            elif "vendor_id" in found[0]:
                break
            else:
                found.append({})
    return found


def _linux_model(processors: list[Fields]) -> str:
    """An ARM core has numbers for its maker and design, and one chip may mix several designs."""
    cores = {f"{p.get('CPU implementer')}:{p['CPU part']}" for p in processors if "CPU part" in p}
    return f"ARM {' + '.join(sorted(cores))}" if cores else processors[0].get("model name", "")


def _linux_caches(folder: Path) -> tuple[Cache, ...]:
    found = dict(enumerate(USUAL_CACHES, 1))
    for cache in folder.glob("index*"):
        try:
            level, kind, size = ((cache / n).read_text().strip() for n in ("level", "type", "size"))
            if kind != "Instruction":
                found[int(level)] = own = Cache(int(size.removesuffix("K")) << 10)
                ways = int((cache / "ways_of_associativity").read_text())
                found[int(level)] = own._replace(ways=ways or own.ways)
        except (OSError, ValueError):  # virtual machines leave some of these out
            continue
    return found[1], found[2], found[3]


def _sysctl(name: str) -> bytes:
    """One of macOS's facts about the machine, or no bytes if it has none of that name."""
    value, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
    ask = ctypes.CDLL(None).sysctlbyname
    failed = ask(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0))
    return b"" if failed else value.raw[: size.value]


def _macos_caches() -> tuple[Cache, ...]:
    """Performance level 0 has the fastest cores, and a cluster of them shares its second cache."""
    l1, l2, sharing = (
        int.from_bytes(_sysctl(f"hw.perflevel0.{name}"), "little")
        for name in ("l1dcachesize", "l2cachesize", "cpusperl2")
    )
    return (
        (Cache(l1), Cache(l2 // sharing), Cache(l2, 16)) if l1 and l2 and sharing else USUAL_CACHES
    )


def _tune(fields: Fields, features: frozenset[TargetFeature]) -> TargetProcessorTune:
    if fields.get("vendor_id") != "AuthenticAMD" or TargetFeature.AVX2 not in features:
        return TargetProcessorTune.TuneGeneric
    wide = TargetFeature.AVX512 in features
    return {
        "23": TargetProcessorTune.TuneZnVer1,
        "25": TargetProcessorTune.TuneZnVer4 if wide else TargetProcessorTune.TuneZnVer3,
        "26": TargetProcessorTune.TuneZnVer5 if wide else TargetProcessorTune.TuneZnVer3,
    }.get(fields.get("cpu family", ""), TargetProcessorTune.TuneGeneric)


def describe(system: str, machine: str, root: Path = Path("/")) -> Host:
    """`system` and `machine` are as `sys.platform` and `platform.machine()` give them."""
    flags = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    features = frozenset(feature for feature, flag in _NUMPY_FLAGS.items() if flags.get(flag))
    processors = _processors(root / "proc/cpuinfo")
    if system == "darwin":
        model = _sysctl("machdep.cpu.brand_string").rstrip(b"\0").decode(errors="replace")
        caches = _macos_caches()
    else:
        model = _linux_model(processors)
        caches = _linux_caches(root / "sys/devices/system/cpu/cpu0/cache")
    return Host(
        _SYSTEMS.get(system, TargetOS.OSUnknown),
        _ARCHES.get(machine, TargetArch.ArchUnknown),
        _tune(processors[0], features),
        features,
        model or machine,
        caches,
        bool(flags.get("AVX512_ICL")),
    )


@functools.cache
def host() -> Host:
    return describe(sys.platform, platform.machine())
