"""A library as object code, an archive, assembly or LLVM IR."""

from functools import cached_property

from loopc.aot.archive import bsd_archive, gnu_archive
from loopc.aot.entry import library_module
from loopc.aot.library import Library
from loopc.ir.target import TargetOS
from loopc.runtime.quiet import compiling


class Compiled:
    """Generating code changes the module, so take just one of object code, assembly and IR."""

    def __init__(self, library: Library) -> None:
        self._library = library
        with compiling(waits_for_timing=False):
            self._module, self._symbols = library_module(library)

    @cached_property
    def object_code(self) -> bytes:
        with compiling(waits_for_timing=False):
            return self._module.object_code()

    def archive(self) -> bytes:
        write = bsd_archive if self._library.targets[0].os is TargetOS.OSX else gnu_archive
        return write(f"{self._library.name}.o", self.object_code, self._symbols)

    def assembly(self) -> str:
        with compiling(waits_for_timing=False):
            return self._module.assembly()

    def llvm_ir(self) -> str:
        return self._module.llvm_ir()
