"""A launch as an LLVM module for NVPTX or AMDGPU. Its kernel takes the slots in order."""

from collections.abc import Mapping
from typing import Any

from loopc.codegen.gpu.kernel import GLOBAL_ALIGNMENT, GpuKernel, refuse_events
from loopc.codegen.gpu.thread import ThreadWriter, thread_code
from loopc.codegen.llvm.function import Module, Value, constant, scalar_type
from loopc.ir.arithmetic import round_up
from loopc.ir.expr import Expr
from loopc.ir.program import Allocate, Barrier, Statement, Storage, statements
from loopc.lowering.gpu.chips import Chip
from loopc.lowering.gpu.shared import ALIGNMENT
from loopc.lowering.gpu.tasks import BLOCK_DEPTH, THREAD_DEPTH

KERNEL_NAME = "kernel"
TRIPLES = {"nvidia": "nvptx64-nvidia-cuda", "amd": "amdgcn-amd-amdhsa"}

_GLOBAL, _SHARED = "ptr addrspace(1)", "ptr addrspace(3)"
_INDICES = {
    "nvidia": ("llvm.nvvm.read.ptx.sreg.tid", "llvm.nvvm.read.ptx.sreg.ctaid"),
    "amd": ("llvm.amdgcn.workitem.id", "llvm.amdgcn.workgroup.id"),
}
#: Unless it is told that they are unused, the AMD back end spends registers on each of these.
_UNUSED_ON_AMD = (
    *("dispatch-ptr", "dispatch-id", "queue-ptr", "implicitarg-ptr", "heap-ptr", "hostcall-ptr"),
    *("multigrid-sync-arg", "default-queue", "completion-action", "lds-kernel-id"),
    "flat-scratch-init",
)


def device_ir(kernel: GpuKernel, chip: Chip, options: Mapping[str, Any], *, fma: bool) -> str:
    refuse_events(kernel)
    module = Module()
    writer = _DeviceWriter(module, kernel, chip)
    writer.block(thread_code(kernel.launch, fma=fma, has_float16=True))
    writer.f.line("  ret void")
    attributes = " ".join(f'"{k}"="{v}"' for k, v in _attributes(kernel, chip, options).items())
    convention = "ptx_kernel" if chip.vendor == "nvidia" else "amdgpu_kernel"
    head = f"define {convention} void @{KERNEL_NAME}({', '.join(writer.parameters)})"
    writer.f.finish(f"{head} convergent nounwind {attributes}")
    return module.text()


def _attributes(kernel: GpuKernel, chip: Chip, options: Mapping[str, Any]) -> dict[str, Any]:
    """The back end needs the block's size to know how many registers each thread may use."""
    launch = kernel.launch
    if chip.vendor == "nvidia":
        return {"nvvm.reqntid": ",".join(map(str, launch.threads))}
    unused = list(_UNUSED_ON_AMD)
    for name, shape in (("workitem", launch.threads), ("workgroup", launch.grid)):
        unused += [f"{name}-id-{axis}" for axis, n in zip("xyz", shape, strict=True) if n == 1]
    found = {f"amdgpu-no-{name}": "" for name in unused}
    found["amdgpu-flat-work-group-size"] = f"{launch.block_size},{launch.block_size}"
    found["uniform-work-group-size"] = "true"
    return found | {f"amdgpu-{name}": value for name, value in options.items()}


class _DeviceWriter(ThreadWriter):
    def __init__(self, module: Module, kernel: GpuKernel, chip: Chip) -> None:
        super().__init__(module, kernel.launch)
        self.vendor = chip.vendor
        self.contended = True  # lowering has left `atomic` only on contended stores
        self.values: dict[Storage | str | int, Value] = {}
        self.parameters: list[str] = []
        has_barriers = any(isinstance(s, Barrier) for s in statements(kernel.launch.body))
        for number, slot in enumerate(kernel.slots):
            if isinstance(slot, str):
                type_ = scalar_type(kernel.parameter_types[slot])
                passed = Value("i8" if type_ == "i1" else type_, f"%arg{number}")
                self.parameters.append(str(passed))
                self.values[slot] = self.f.convert("trunc", passed, type_)
                continue
            assert isinstance(slot, Storage)
            # `noalias` on what other threads write would let LLVM move accesses past a barrier.
            promise = (
                "noalias readonly" if slot not in kernel.written else "noalias" * (not has_barriers)
            )
            self.parameters.append(f"{_GLOBAL} {promise} align {GLOBAL_ALIGNMENT} %arg{number}")
            self.values[slot] = Value(_GLOBAL, f"%arg{number}")

    def given(self, thing: Storage | Expr | int) -> Value:
        key = thing.value if isinstance(thing, Expr) else thing
        if key not in self.values:
            self.values[key] = self._index(key) if isinstance(key, int) else self._buffer(key)
        return self.values[key]

    def _index(self, depth: int) -> Value:
        of_block = depth >= BLOCK_DEPTH
        axis = depth - (BLOCK_DEPTH if of_block else THREAD_DEPTH)
        count = (self.launch.grid if of_block else self.launch.threads)[axis]
        text = self.f.call_text("i32", f"{_INDICES[self.vendor][of_block]}.{'xyz'[axis]}")
        return self.f.at_entry("i32", text.replace("call", f"call range(i32 0, {count})", 1))

    def _buffer(self, storage: Storage) -> Value:
        if storage not in self.launch.shared:
            return self.private_array(storage, 5 if self.vendor == "amd" else 0)
        size = round_up(self.launch.shared_bytes, 4)  # a narrow atomic works on the whole word
        self.f.module.declarations["shared"] = (
            f"@shared = internal addrspace(3) global [{size} x i8] undef, align {ALIGNMENT}"
        )
        start = self.launch.shared[storage].start
        return self.f.at_entry(_SHARED, f"getelementptr i8, {_SHARED} @shared, i32 {start}")

    def other(self, statement: Statement) -> None:
        if isinstance(statement, Allocate):
            self.block(statement.body)
        else:
            self._barrier()
            self.forget_loads()

    def _barrier(self) -> None:
        f, kind = self.f, "convergent nounwind"
        if self.vendor == "nvidia":
            name = "llvm.nvvm.barrier.cta.sync.aligned.all"
            f.call(name, constant("i32", 0), attributes=kind)
        else:
            f.line('  fence syncscope("workgroup") release')
            f.call("llvm.amdgcn.s.barrier", attributes=kind)
            f.line('  fence syncscope("workgroup") acquire')
