"""A Program as an MLIR module: `affine` where its rules allow, `scf` and `memref` elsewhere.

`function` holds the text of one `func.func`. `operations`, `values` and `accesses` write
expressions into it, `maps` writes affine maps, and `statements` and `module` write the rest.
"""
