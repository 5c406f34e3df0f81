"""What to compile for: Halide's Target, and what it comes to for lowering and LLVM."""

import copy
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

from loopc.ir.adapter import adapter
from loopc.ir.errors import HalideError
from loopc.ir.hardware import USUAL_CACHES, Cache, checked_caches, checked_count
from loopc.ir.host import host
from loopc.ir.target_names import DeviceAPI as DeviceAPI
from loopc.ir.target_names import TargetArch as TargetArch
from loopc.ir.target_names import TargetFeature as TargetFeature
from loopc.ir.target_names import TargetOS as TargetOS
from loopc.ir.target_names import TargetProcessorTune as TargetProcessorTune
from loopc.ir.types import Type

_F = TargetFeature
_WORDS: dict[str, Any] = {
    member.value: member
    for kind in (TargetOS, TargetArch, TargetProcessorTune, TargetFeature)
    for member in kind
}
_AVX512 = frozenset(f for f in _F if f.value.startswith("avx512"))
_DEVICES = {
    DeviceAPI.CUDA: _F.CUDA,
    DeviceAPI.OpenCL: _F.OpenCL,
    DeviceAPI.Metal: _F.Metal,
    DeviceAPI.Vulkan: _F.Vulkan,
    DeviceAPI.Hexagon: _F.HVX,
}
_WIDE_ZENS = ("znver4", "znver5")
_OTHER_GPUS = frozenset({_F.OpenCL, _F.Metal, _F.Vulkan, _F.D3D12Compute})
_LACKING = _OTHER_GPUS | {_F.HVX, _F.NoNEON, _F.AVX512_KNL}
_TRIPLES = {
    (TargetArch.X86, TargetOS.Linux): "x86_64-unknown-linux-gnu",
    (TargetArch.X86, TargetOS.OSX): "x86_64-apple-macosx11.0",
    (TargetArch.ARM, TargetOS.Linux): "aarch64-unknown-linux-gnu",
    (TargetArch.ARM, TargetOS.OSX): "arm64-apple-macosx11.0",
}
_EXAMPLES = (
    '"host", "x86-64-linux-avx2", "x86-64-linux-sse41", "arm-64-linux", "arm-64-osx", '
    '"host-webgpu", "host-cuda" or "amdgpu-gfx90a"'
)


@dataclass(frozen=True)
class Cpu:
    """A CPU in LLVM's terms. `features` is a list such as "+avx2,+fma"."""

    arch: Literal["x86", "arm"]
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    fma: bool
    #: What instruction selection may use: "ssse3", "avx2", "avx512", "vbmi", "vnni", "neon" and
    #: "dotprod"; "float16" for conversions; "gather" if that is fast, and "masks" if masked
    #: accesses of every type are.
    extensions: frozenset[str] = frozenset()

    @property
    def dot_terms(self) -> int:
        """How many products one instruction adds into a lane: four of bytes, or two of 16 bits."""
        return 2 if self.extensions.isdisjoint(("vnni", "dotprod")) else 4

    def has_masks(self, element_bytes: int) -> bool:
        """Whether it can load and store some lanes of a vector without touching the others."""
        return "masks" in self.extensions or ("avx2" in self.extensions and element_bytes >= 4)


@dataclass(frozen=True)
class Gpu:
    vendor: Literal["nvidia", "amd", "webgpu"]
    chip: str  # "sm_80" or "gfx90a". WebGPU's is whichever adapter this machine has.


class Target:
    """A machine to compile for, such as `Target("host")` or `Target("x86-64-linux-avx2")`.

    `Target(os, arch, bits, [tune], [features])` works too. `options` go to a GPU's back end.
    `caches` and `cores` describe another machine to the autoscheduler. Each of one to three caches
    is its bytes, or `(bytes, ways)`.
    """

    __module__ = "loopc"

    def __init__(
        self,
        *parts: Any,
        options: Mapping[str, Any] | None = None,
        caches: Sequence[int | tuple[int, int]] | None = None,
        cores: int | None = None,
    ) -> None:
        self.os, self.arch, self.bits = TargetOS.OSUnknown, TargetArch.ArchUnknown, 0
        self.processor_tune = TargetProcessorTune.TuneGeneric
        self._features: frozenset[TargetFeature] = frozenset()
        self._amd_chip = ""
        self._caches: tuple[Cache, ...] = ()
        self._cores: int | None = None
        if not isinstance(options, Mapping | None):
            raise HalideError(f"A Target's options are a dict of names to values, not {options!r}.")
        self._options = tuple(sorted((options or {}).items()))
        if len(parts) == 1 and isinstance(parts[0], str):
            self._parse(parts[0])
        elif len(parts) == 1 and isinstance(parts[0], Target):
            vars(self).update(vars(parts[0]), _options=self._options or parts[0]._options)
        else:
            for part in parts:
                for item in part if isinstance(part, list | tuple) else [part]:
                    self._take(item)
        if caches is not None:
            self._caches = checked_caches(caches)
        if cores is not None:
            self._cores = checked_count(cores)

    def _take(self, item: Any) -> None:
        match item:
            case TargetOS():
                self.os = item
            case TargetArch():
                self.arch = item
            case TargetProcessorTune():
                self.processor_tune = item
            case TargetFeature():
                self._features |= {item}
            case 0 | 32 | 64:
                self.bits = item
            case _:
                raise HalideError(f"{item!r} is no part of a Target. Try {_EXAMPLES}.")

    def _parse(self, name: str) -> None:
        words = name.strip().split("-") if name.strip() else ["host"]
        here = host()
        self.os, self.arch, self.bits = here.os, here.arch, 64
        if not any(isinstance(_WORDS.get(word), TargetArch) for word in words):
            self.processor_tune, self._features = here.tune, here.features
        for before, word in zip(["", *words], words, strict=False):
            if before == "amdgpu" and re.fullmatch("gfx[0-9][0-9a-f]{2,3}", word):
                self._amd_chip = word
            elif word in ("0", "32", "64"):
                self.bits = int(word)
            elif word in _WORDS:
                self._take(_WORDS[word])
            elif word != "amdgpu" and (word != "host" or before):
                raise HalideError(f"{word!r} in the target {name!r} is unknown. Try {_EXAMPLES}.")
        if "amdgpu" in words and not self._amd_chip:
            raise HalideError(f'The target {name!r} needs a chip, as in "amdgpu-gfx90a".')

    def _state(self) -> tuple[Any, ...]:
        return self.os, self.arch, self.bits, self.processor_tune, self._features, self._amd_chip

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Target):
            return NotImplemented
        return self._state() == other._state() and self._extras() == other._extras()

    def _extras(self) -> dict[str, Any]:
        """The keyword arguments that it was given, which its string leaves out."""
        caches = [tuple(cache) for cache in self._caches]
        given = {"options": dict(self._options), "caches": caches, "cores": self._cores}
        return {name: value for name, value in given.items() if value}

    def __hash__(self) -> int:
        return hash(self._state())

    def to_string(self) -> str:
        words = [self.arch.value, str(self.bits), self.os.value]
        if self.processor_tune is not TargetProcessorTune.TuneGeneric:
            words.append(self.processor_tune.value)
        words += sorted(feature.value for feature in self._features)
        return "-".join([*words, "amdgpu", self._amd_chip] if self._amd_chip else words)

    __str__ = to_string

    def __repr__(self) -> str:
        extras = "".join(f", {name}={value!r}" for name, value in self._extras().items())
        return f"Target({self.to_string()!r}{extras})"

    @staticmethod
    def validate_target_string(name: str) -> bool:
        try:
            Target(name)
        except HalideError:
            return False
        return True

    def has_feature(self, feature: TargetFeature) -> bool:
        return feature in self._features

    def features_any_of(self, features: Iterable[TargetFeature]) -> bool:
        return not self._features.isdisjoint(features)

    def features_all_of(self, features: Iterable[TargetFeature]) -> bool:
        return self._features.issuperset(features)

    def set_feature(self, f: TargetFeature, value: bool = True) -> None:
        self.set_features([f], value)

    def set_features(self, features: Iterable[TargetFeature], value: bool = True) -> None:
        chosen = frozenset(features)
        self._features = self._features | chosen if value else self._features - chosen

    def with_feature(self, feature: TargetFeature) -> "Target":
        changed = copy.copy(self)
        changed.set_feature(feature)
        return changed

    def without_feature(self, feature: TargetFeature) -> "Target":
        changed = copy.copy(self)
        changed.set_feature(feature, False)
        return changed

    def has_gpu_feature(self) -> bool:
        return self.gpu is not None or self.features_any_of(_OTHER_GPUS)

    def has_large_buffers(self) -> bool:
        """Always so with 64 bits: no feature is needed."""
        return self.bits == 64

    def maximum_buffer_size(self) -> int:
        return 2**63 - 1 if self.has_large_buffers() else 2**31 - 1

    def supported(self) -> bool:
        """Whether code can be generated for it."""
        known = (self.arch, self.os) in _TRIPLES and self.bits == 64
        two_gpus = self.has_feature(_F.WebGPU) and (self.has_feature(_F.CUDA) or self._amd_chip)
        return known and not two_gpus and not self.features_any_of(_LACKING)

    def supports_type(self, type: Any, device: DeviceAPI | None = None) -> bool:
        """True of every type that the language has, but for 64 bits on some WebGPU adapters."""
        if self.has_feature(_F.WebGPU) and device is not DeviceAPI.Host:
            bits, is_float = (x() if callable(x) else x for x in (type.bits, type.is_float))
            return not adapter().lacks(Type("float" if is_float else "int", bits))
        return True

    def supports_device_api(self, device: DeviceAPI) -> bool:
        if device is DeviceAPI.Default_GPU:
            return self.has_gpu_feature()
        return device is DeviceAPI.Host or self.has_feature(_DEVICES[device])

    def natural_vector_size(self, type: Any) -> int:
        """How many values of `type` fill one vector register."""
        size: int = type.bytes() if callable(type.bytes) else type.bytes
        is_float = type.is_float() if callable(type.is_float) else type.is_float
        if is_float and self.machine.vector_bytes == 16 and self.has_feature(_F.AVX):
            return 32 // size  # AVX widens floats alone
        return self.machine.vector_bytes // size

    @property
    def options(self) -> Mapping[str, Any]:
        return MappingProxyType(dict(self._options))

    @property
    def caches(self) -> tuple[Cache, ...]:
        """As `(bytes, ways)`. Unless given, they are this machine's only if the target is."""
        here = host()
        same = (self.arch, self.os, self.processor_tune) == (here.arch, here.os, here.tune)
        is_host = same and self.features_all_of(here.features)
        return self._caches or (here.caches if is_host else USUAL_CACHES)

    @property
    def cores(self) -> int | None:
        """The default for every `cores` argument that goes with this target."""
        return self._cores

    @property
    def machine(self) -> Cpu:
        if not self.supported():
            raise HalideError(
                f"loopc cannot generate code for {self}. It has 64-bit x86 and ARM on Linux and "
                f"macOS, with one of WebGPU, CUDA and AMD GPUs: try {_EXAMPLES}."
            )
        return _machine(self.arch, self.os, self.processor_tune, self._features)

    @property
    def gpu(self) -> Gpu | None:
        if self._amd_chip:
            return Gpu("amd", self._amd_chip)
        if _F.CUDA not in self._features:
            return Gpu("webgpu", "") if _F.WebGPU in self._features else None
        names = (f.value for f in self._features if f.value.startswith("cuda_capability_"))
        # The driver compiles PTX for any newer card, so the least capability named is the one.
        return Gpu("nvidia", f"sm_{min((int(n.split('_')[-1]) for n in names), default=70)}")

    def _missing_here(self) -> list[str]:
        """What this machine lacks to run the target's CPU code."""
        here = host()
        if (self.arch, self.os) != (here.arch, here.os):
            return [f"an {self.arch.value}-64-{self.os.value} system"]
        missing = _instruction_sets(self.arch, self._features) - here.features
        cpu = self.machine.cpu if self.supported() else ""
        if cpu in _WIDE_ZENS and not missing and not here.ice_lake:
            missing.add(_F.AVX512_Zen4)
        return sorted(feature.value for feature in missing)


def _instruction_sets(arch: TargetArch, named: frozenset[TargetFeature]) -> set[TargetFeature]:
    """The features that generated code may use, with those that they imply."""
    if arch is TargetArch.ARM:
        return set(named & {_F.ARMDotProd, _F.ARMFp16})
    used = set(named & {_F.SSE41, _F.AVX, _F.AVX2, _F.FMA, _F.F16C})
    if named & _AVX512:
        used |= {_F.AVX512, _F.AVX2}
    if named & _AVX512 - {_F.AVX512, _F.AVX512_Skylake}:
        used.add(_F.AVX512_Cannonlake)
    if _F.AVX2 in used:
        used |= {_F.FMA, _F.F16C}
    if used & {_F.FMA, _F.F16C}:
        used.add(_F.AVX)
    if _F.AVX in used:
        used.add(_F.SSE41)
    return used


@functools.cache
def _machine(
    arch: TargetArch, system: TargetOS, tune: TargetProcessorTune, named: frozenset[TargetFeature]
) -> Cpu:
    triple, used = _TRIPLES[arch, system], _instruction_sets(arch, named)
    if arch is TargetArch.ARM:
        extras = {_F.ARMDotProd: ",+dotprod", _F.ARMFp16: ",+fullfp16"}
        features = "+neon" + "".join(word for f, word in extras.items() if f in used)
        cpu = "apple-m1" if system is TargetOS.OSX else "generic"
        dots = ["dotprod"] * (_F.ARMDotProd in used or system is TargetOS.OSX)
        return Cpu("arm", triple, cpu, features, 16, True, frozenset(["neon", "float16", *dots]))
    # A model's name also turns its instructions on. Those that Intel's chips may lack are put off.
    zen = tune.value.removeprefix("tune_") if tune.value.startswith("tune_znver") else ""
    if _F.AVX512 in used:
        newer = _F.AVX512_Cannonlake in used
        cpu = "cannonlake" if newer else "skylake-avx512"
        cpu = zen if newer and zen in _WIDE_ZENS else cpu
        extensions = {"ssse3", "avx2", "avx512", "float16", "masks", *["vbmi"] * newer}
        extensions.add("vnni" if cpu in _WIDE_ZENS else "gather")  # a Zen gathers slowly
        features = "-prefer-256-bit,-sse4a,-avxvnni"
        return Cpu("x86", triple, cpu, features, 64, True, frozenset(extensions))
    if _F.AVX2 in used:
        cpu = min(zen, "znver3") or "haswell"
        return Cpu("x86", triple, cpu, "-sse4a", 32, True, frozenset({"ssse3", "avx2", "float16"}))
    extras = {_F.SSE41: "+sse4.1", _F.AVX: "+avx", _F.FMA: "+fma", _F.F16C: "+f16c"}
    features = ",".join(word for f, word in extras.items() if f in used)
    extensions = {"ssse3"} if _F.SSE41 in used else set()
    extensions |= {"float16"} if _F.F16C in used else set()
    return Cpu("x86", triple, "x86-64", features, 16, _F.FMA in used, frozenset(extensions))


def as_target(target: "Target | str | None") -> Target:
    """A private copy of what the user gave. None stands for `HL_JIT_TARGET`, or else the host."""
    if target is None:
        return get_jit_target_from_environment().without_feature(_F.JIT)
    if not isinstance(target, Target | str):
        raise HalideError(f"A target is a Target or a string such as {_EXAMPLES}, not {target!r}.")
    made = Target(target)
    if made._state() == Target()._state():
        return Target(as_target(None), **made._extras())
    return made


def get_host_target() -> Target:
    """This machine's CPU."""
    return Target("host")


def get_target_from_environment() -> Target:
    """The target that `HL_TARGET` names, or else the host."""
    return Target(os.environ.get("HL_TARGET", "host"))


def get_jit_target_from_environment() -> Target:
    """The target that `HL_JIT_TARGET` names, or else the host."""
    return Target(os.environ.get("HL_JIT_TARGET", "host")).with_feature(_F.JIT)


def target_feature_for_device_api(device: DeviceAPI) -> TargetFeature:
    """The feature that a target needs to run loops on `device`."""
    return _DEVICES.get(device, _F.FeatureEnd)
