"""From a Program's steps to text for other compilers.

`passes` rewrites statements: flat addresses, edge-free loop interiors, unrolling. `llvm` writes
them as LLVM IR that is already vectorized and needs no optimiser. `cpu` joins the two.
"""
