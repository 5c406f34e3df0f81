"""From a Program for a GPU target to something that runs, and to what its kernels use.

`executable` goes through the tasks on a device: an NVIDIA card (`card`), a WebGPU adapter (`webgpu`
and `queue`) or the CPU (`emulator`).
`assembler` compiles kernels in a child process, and `resources` and `pressure` read the result.
"""
