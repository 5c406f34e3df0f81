"""Programs in, running machine code out: the JIT, its cache, the thread pool and timing.

LLVM is imported by `llvm.py` alone, and only when code is first compiled or loaded.
"""
