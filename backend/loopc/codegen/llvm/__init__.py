"""From flattened statements to the text of an LLVM module.

LLVM's optimiser is never run, so this does its useful work as it writes: equal instructions are
written once, and each goes in the outermost loop where its operands are known.
"""
