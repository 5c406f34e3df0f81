"""The one description of the machine that a schedule is priced for."""

from dataclasses import dataclass

from loopc.ir.target import Target
from loopc.lowering.gpu.chips import Chip, chip_of

#: A last cache that is larger is shared by so many cores that ours cannot count on more of it.
_LARGEST_SHARE = 32 << 20


@dataclass(frozen=True)
class Machine:
    cores: int
    vector_bytes: int
    registers: int  # of that size
    l1: int  # bytes of cache
    l2: int
    l3: int = 8 << 20
    dot_terms: int = 2  # products that one instruction adds into a lane
    masked_bytes: int = 4  # of the narrowest type that it can store under a mask
    chip: Chip | None = None  # the GPU


def machine_of(target: Target, cores: int) -> Machine:
    cpu, sizes = target.machine, [cache.bytes for cache in target.caches]
    registers = 32 if cpu.arch == "arm" or cpu.vector_bytes == 64 else 16
    l1, l2, l3 = (sizes + 2 * sizes[-1:])[:3]
    masked = next((size for size in (1, 4) if cpu.has_masks(size)), 16)
    chip = chip_of(target.gpu) if target.gpu else None
    l3 = max(min(l3, _LARGEST_SHARE), l2)
    return Machine(cores, cpu.vector_bytes, registers, l1, l2, l3, cpu.dot_terms, masked, chip)
