"""The enums of a Target. Each member's value is its word in a target string."""

from enum import Enum, EnumType, auto
from typing import Any

from loopc.ir.errors import HalideError


class TargetOS(Enum):
    """An operating system."""

    OSUnknown = "os_unknown"
    Linux = "linux"
    Windows = "windows"
    OSX = "osx"
    Android = "android"
    IOS = "ios"
    QuRT = "qurt"
    NoOS = "noos"
    wasmrt = "wasmrt"


class TargetArch(Enum):
    """A family of CPUs. Code is generated for X86 and ARM, with 64 bits."""

    ArchUnknown = "arch_unknown"
    X86 = "x86"
    ARM = "arm"
    Hexagon = "hexagon"
    POWERPC = "powerpc"
    RISCV = "riscv"
    WebAssembly = "wasm"


class TargetProcessorTune(Enum):
    """The CPU model to order instructions for."""

    TuneGeneric = "tune_generic"
    TuneK8 = "tune_k8"
    TuneK8_SSE3 = "tune_k8_sse3"
    TuneAMDFam10 = "tune_amdfam10"
    TuneBtVer1 = "tune_btver1"
    TuneBtVer2 = "tune_btver2"
    TuneBdVer1 = "tune_bdver1"
    TuneBdVer2 = "tune_bdver2"
    TuneBdVer3 = "tune_bdver3"
    TuneBdVer4 = "tune_bdver4"
    TuneZnVer1 = "tune_znver1"
    TuneZnVer2 = "tune_znver2"
    TuneZnVer3 = "tune_znver3"
    TuneZnVer4 = "tune_znver4"
    TuneZnVer5 = "tune_znver5"


class _LackingFeature(HalideError, AttributeError):
    pass


class _Features(EnumType):
    def __getattr__(cls, name: str) -> Any:
        if name[0] == "_" or name not in cls.__members__:
            raise _LackingFeature(f"loopc lacks TargetFeature.{name}. Leave it out of the Target.")
        return cls.__members__[name]


class TargetFeature(Enum, metaclass=_Features):
    """An instruction set, a kind of GPU or a mode of compilation."""

    JIT = "jit"
    Debug = "debug"
    NoAsserts = "no_asserts"
    NoBoundsQuery = "no_bounds_query"
    NoRuntime = "no_runtime"
    UserContext = "user_context"
    LargeBuffers = "large_buffers"
    StrictFloat = "strict_float"
    Profile = "profile"
    ProfileByTimer = "profile_by_timer"
    TraceLoads = "trace_loads"
    TraceStores = "trace_stores"
    TraceRealizations = "trace_realizations"
    TracePipeline = "trace_pipeline"

    SSE41 = "sse41"
    AVX = "avx"
    AVX2 = "avx2"
    AVXVNNI = "avxvnni"
    FMA = "fma"
    FMA4 = "fma4"
    F16C = "f16c"
    AVX512 = "avx512"
    AVX512_KNL = "avx512_knl"
    AVX512_Skylake = "avx512_skylake"
    AVX512_Cannonlake = "avx512_cannonlake"
    AVX512_SapphireRapids = "avx512_sapphirerapids"
    AVX512_Zen4 = "avx512_zen4"
    AVX512_Zen5 = "avx512_zen5"

    NoNEON = "no_neon"
    ARMDotProd = "arm_dot_prod"
    ARMFp16 = "arm_fp16"
    SVE = "sve"
    SVE2 = "sve2"

    CUDA = "cuda"
    CUDACapability30 = "cuda_capability_30"
    CUDACapability32 = "cuda_capability_32"
    CUDACapability35 = "cuda_capability_35"
    CUDACapability50 = "cuda_capability_50"
    CUDACapability61 = "cuda_capability_61"
    CUDACapability70 = "cuda_capability_70"
    CUDACapability75 = "cuda_capability_75"
    CUDACapability80 = "cuda_capability_80"
    CUDACapability86 = "cuda_capability_86"
    CUDACapability89 = "cuda_capability_89"
    CUDACapability90 = "cuda_capability_90"
    CUDACapability100 = "cuda_capability_100"
    CUDACapability120 = "cuda_capability_120"

    OpenCL = "opencl"
    Metal = "metal"
    Vulkan = "vulkan"
    D3D12Compute = "d3d12compute"
    WebGPU = "webgpu"
    HVX = "hvx"
    FeatureEnd = "feature_end"


class DeviceAPI(Enum):
    """Where a loop runs."""

    Host = auto()
    Default_GPU = auto()
    CUDA = auto()
    Vulkan = auto()
    OpenCL = auto()
    Metal = auto()
    Hexagon = auto()
