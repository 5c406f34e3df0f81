"""Tasks for a worker process, after which Halide fails there."""

import os
import resource

from loopc.interop import halide_compiler


def forbid_compiling(state):
    halide_compiler.compiling = None


def abort_when_compiling(state):
    import halide

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    halide.Pipeline.compile_to_object = lambda *_: os.abort()
