"""From a Launch to a compute shader in WGSL, for WebGPU.

`shader` writes the statements, `expressions` names their values, and `operations` gives each
operation our meaning where WGSL's differs. `memory` declares the buffers, and `maths` writes the
functions that kernels call. `values` has the pieces of text that they all pass around.
"""
