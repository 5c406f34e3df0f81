"""From a Program's steps to code that makes their memory accesses to a simulated cache.

The steps go through the same passes as real code, so a sum that stays in registers touches no
memory here either. `accesses` lists what each statement touches, `sampling` chooses the iterations
that a long program skips, and `writer` writes the LLVM IR.
"""
