"""Programs in, a library out: ahead-of-time compilation, with Halide's calling convention.

A `Library` becomes one LLVM module, which holds the steps as the JIT has them, an entry that checks
the arguments and runs those steps, and the runtime in `native/`. Beside its object code go a C
header, a Python module and a benchmark program, which start from `templates/`.
"""
