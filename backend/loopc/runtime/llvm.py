"""LLVM IR in, object code out, and object code into this process. The one user of llvmlite here."""

import ctypes
import functools
import os
import threading
from typing import Any

import llvmlite.binding as binding
from llvmlite.binding import ffi

from loopc.ir.target import Cpu

# llvmlite leaks 1.4 kB with each pass builder, while each use of one slows the next a little.
_USES_OF_A_PASS_BUILDER = 64

#: Append this to IR that will be loaded. LLVM's loader leaves the GOT out of the memory that it
#: reserves, and then aborts. One writable global makes it reserve a page, in which the GOT fits.
ROOM_FOR_LINKING = "\n@loopc_room_for_linking = global i64 0\n"

# Take llvmlite's lock over a fork, or a thread that the child lacks might hold it for ever.
os.register_at_fork(
    before=ffi.lib._lock.__enter__,
    after_in_parent=lambda: ffi.lib._lock.__exit__(None, None, None),
    after_in_child=lambda: ffi.lib._lock.__exit__(None, None, None),
)
binding.initialize_all_targets()
binding.initialize_all_asmprinters()
# A tight loop that happens to straddle a cache line can run at half the speed.
binding.set_option("loopc", "--x86-experimental-pref-innermost-loop-alignment=6")


class _Toolchain:
    """LLVM's objects for one CPU. They cache tables without a lock, so each thread has its own."""

    def __init__(self, machine: Cpu, for_jit: bool) -> None:
        # An AArch64 call reaches 128 MiB, and the C library may be further off. LLVM's loader
        # makes stubs for such calls in ELF but not in Mach-O, where the large model avoids them.
        model = "large" if for_jit and "apple" in machine.triple else "small"
        self.machine = binding.Target.from_triple(machine.triple).create_target_machine(
            cpu=machine.cpu, features=machine.features, opt=2, reloc="pic", codemodel=model
        )
        layout = self.machine.target_data
        self.header = f'target datalayout = "{layout}"\ntarget triple = "{machine.triple}"\n'
        # The IR is already vectorised and unrolled as scheduled; more passes would undo that.
        self._passes = binding.create_new_module_pass_manager()
        self._passes.add_sroa_pass()
        self._passes.add_simplify_cfg_pass()
        self._uses = 0

    def run_passes(self, module: Any) -> None:
        if self._uses % _USES_OF_A_PASS_BUILDER == 0:
            options = binding.create_pipeline_tuning_options(0)
            self._builder = binding.create_pass_builder(self.machine, options)
        self._uses += 1
        self._passes.run(module, self._builder)


_per_thread = threading.local()


def _toolchain(machine: Cpu, for_jit: bool) -> _Toolchain:
    made: dict[tuple[Cpu, bool], _Toolchain] = vars(_per_thread).setdefault("toolchains", {})
    if (machine, for_jit) not in made:
        made[machine, for_jit] = _Toolchain(machine, for_jit)
    return made[machine, for_jit]


class ParsedModule:
    """IR after SROA and simplifycfg, in a context of its own so that any thread may emit it."""

    def __init__(self, ir: str, machine: Cpu, *, for_jit: bool = True) -> None:
        self._target = machine, for_jit
        toolchain = _toolchain(machine, for_jit)
        self._module = binding.parse_assembly(toolchain.header + ir, binding.create_context())
        self._module._owned = True  # it goes with its context, whichever is collected first
        self._module.verify()  # instruction selection aborts the process on invalid IR
        toolchain.run_passes(self._module)

    def object_code(self) -> bytes:
        # llvmlite serialises all calls, but LLVM is safe across contexts and target machines.
        # This call is nearly all of a compile, so it goes round that lock.
        emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
        with ffi.OutputString() as error:
            buffer = emit(_toolchain(*self._target).machine, self._module, 1, error)
            if not buffer:
                raise RuntimeError(str(error))
        try:
            start, size = ffi.lib.LLVMPY_GetBufferStart, ffi.lib.LLVMPY_GetBufferSize
            return ctypes.string_at(start(buffer), size(buffer))
        finally:
            ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)

    def assembly(self, *, commented: bool = False) -> str:
        """LLVM's comments name each block's loop, and mark spills."""
        machine = _toolchain(*self._target).machine
        machine.set_asm_verbosity(commented)
        return str(machine.emit_assembly(self._module))

    def llvm_ir(self) -> str:
        return str(self._module)


@functools.cache
def _loader_context() -> Any:
    context = binding.create_context()
    context._owned = True  # never disposed of, since code may outlive this module at exit
    return context


class Code:
    """Object code in executable memory, which is given back when this is dropped."""

    def __init__(self, object_code: bytes) -> None:
        empty = binding.parse_assembly("", _loader_context())
        machine = binding.Target.from_default_triple().create_target_machine()
        # llvmlite's memory manager keeps all sections together, as the small code model needs.
        self._engine = binding.create_mcjit_compiler(empty, machine, use_lmm=True)
        self._engine.remove_module(empty)  # compiling even this would triple the cost of loading
        empty.close()
        self._engine.add_object_file(binding.ObjectFileRef.from_data(object_code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_global_value_address(name))

    def publish(self, names: list[str]) -> None:
        """Keep this code for the life of the process, and let later code call these functions."""
        self._engine._owned = True
        for name in names:
            binding.add_symbol(name, self.address(name))
